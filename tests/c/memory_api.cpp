// The memory planner through the C++ layer and the one-call form.
#include <plansmith.hpp>

#include "check.h"

using namespace plansmith::memory;

template <class Call>
static bool refused(Call call, const std::string &expected) {
  try {
    call();
  } catch (const plansmith::Error &error) {
    return std::string(error.what()).find(expected) != std::string::npos;
  }
  return false;
}

static void buffers() {
  Problem problem;
  problem.add_buffer({"paused", 0, 9, 8, 1, {}, {}, {{3, 6, 0, 2}}});
  problem.add_buffer({"guest", 3, 6, 6});
  problem.add_buffer({"pinned", 0, 9, 4, 4, 8});
  const Plan plan = problem.plan();
  CHECK(plan.status() == plansmith::Status::optimal && plan.arena_bytes() == 12);
  CHECK((plan.offsets() == std::vector<std::uint64_t>{0, 2, 8}));
  CHECK(problem.check(plan.offsets()).empty() && !problem.check({0, 1, 8}).empty());
  CHECK(Problem::parse(problem.to_csv(plan)).plan().offsets() == plan.offsets());
  CHECK(!problem.plan({11}).fits() && problem.plan({11}).reason().find("pinned") != std::string::npos);
  CHECK(refused([&] { problem.add_buffer({"guest", 0, 1, 1}); }, "\"guest\""));
  CHECK(refused([&] { plan.offset(3); }, "no placement 3"));
  CHECK(refused([] { Problem::load("absent.csv"); }, "absent.csv"));
}

static void graphs() {
  Graph graph = Graph::load("examples/memory/graph.json");
  const Plan plan = graph.plan();
  CHECK(plan.offset(graph.tensor("x")) == PLANSMITH_MEMORY_NONE);
  CHECK(plan.offset(graph.tensor("right")) == plan.offset(graph.tensor("left")) + 4096);
  CHECK(plan.device_bytes("gpu") == plan.arena_bytes() && graph.check(plan.offsets()).empty());
  CHECK(plan.to_svg().find("</svg>") != std::string::npos);

  char *result = nullptr;
  CHECK_OK(plansmith_memory_json(graph.to_json().c_str(), nullptr, nullptr, &result, nullptr));
  CHECK(plan.to_json() == result);
  plansmith_string_free(result);
  CHECK(plansmith_memory_json(nullptr, nullptr, nullptr, &result, nullptr) == PLANSMITH_ERROR_INVALID);
  CHECK(result == nullptr);

  graph.add_contiguous({graph.tensor("y"), graph.tensor("left")});
  CHECK(refused([&] { graph.plan(); }, "\"left\" is in two contiguous groups"));
}

int main() {
  buffers();
  graphs();
}
