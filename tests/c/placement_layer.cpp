#include <plansmith.hpp>
#include <thread>

#include "check.h"

using namespace plansmith::placement;

static Builder fork_graph() {
  Builder builder(1, 2, 100);
  builder.add_mesh(0, 1).add_mesh_of({1});
  for (const char *call : {"a", "b", "c"})
    builder.add_call(call, "m", Kind::inference).add_layout(call, {1, 1, 1, 10, 1, 0});
  builder.add_instance("a", 0).add_instance("b", 0, {{"a", 0}}).add_instance("c", 0, {{"a", 0}});
  return builder;
}

int main() {
  const Problem problem = fork_graph().build();
  std::vector<std::thread> threads;
  for (int index = 0; index < 3; ++index) {
    threads.emplace_back([&] { CHECK(problem.search().makespan_us() == 20); });
  }
  for (auto &thread : threads) thread.join();

  Plan pins;
  pins.set("b", {1}, 1, 1, 1);
  pins.set("c", {1}, 1, 1, 1);
  const Solution pinned = Builder(problem).pin(pins).build().search({2});
  CHECK(pinned.status() == plansmith::Status::optimal && pinned.plan_count() == 2);
  CHECK(pinned.makespan_us(1) == 30 && pinned.plan().at("c").first_gpu == 1);
  CHECK(problem.score(pinned.plan()).timeline().back().end_us == 30);

  plansmith::Control control;
  control.progress = [](const plansmith::Progress &) -> bool {
    throw std::out_of_range("from the callback");
  };
  try {
    problem.search({}, control);
    CHECK(false);
  } catch (const std::out_of_range &) {
  }
  try {
    Problem::load("no such file");
    CHECK(false);
  } catch (const plansmith::Error &error) {
    CHECK(error.code() == PLANSMITH_ERROR_IO);
  }
}
