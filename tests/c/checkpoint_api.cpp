// The checkpoint planner through C++, and the edges of its C interface.
#include <cmath>
#include <plansmith.hpp>

#include "check.h"

namespace checkpoint = plansmith::checkpoint;

template <class Work>
static bool fails_with(const std::string &cause, Work work) {
  try {
    work();
  } catch (const plansmith::Error &error) {
    return std::string(error.what()).find(cause) != std::string::npos;
  }
  return false;
}

int main() {
  checkpoint::Lists lists{{1, 2, 1},        {2, 4, 2, 0}, {10, 10, 10, 10},
                          {10, 80, 80, 80}, {0, 0, 0},    {10, 10, 10, 0}};
  const auto chain = checkpoint::Chain::parse(checkpoint::Chain(lists).to_json());

  const auto solution = checkpoint::solve(chain, 200);
  CHECK(solution.status() == plansmith::Status::optimal && solution.summary().time_s == 13);
  CHECK(solution.regions().size() == 1 && solution.regions()[0].last == 0);
  auto schedule = solution.schedule();
  CHECK(schedule.front().op == PLANSMITH_CHECKPOINT_FORWARD_INPUT &&
        schedule[3].op == PLANSMITH_CHECKPOINT_LOSS);
  CHECK(checkpoint::replay(chain, schedule).memory_bytes == solution.summary().peak_memory_bytes);
  schedule[0].op = -3;
  CHECK(fails_with("no op", [&] { checkpoint::replay(chain, schedule); }));

  const auto refused = checkpoint::solve(chain, 50);
  CHECK(refused.status() == plansmith::Status::infeasible && std::isnan(refused.summary().time_s));
  CHECK(refused.summary().smallest_budget_bytes == 120 && checkpoint::smallest_budget(chain) == 120u);
  CHECK(!checkpoint::smallest_budget(chain, {2}));
  CHECK(checkpoint::Curve(chain).points().front().memory_bytes == 120);

  const checkpoint::Table table(chain.in_units(10), 20);
  CHECK(table.cost(19, 0, 3) == 13 && table.choice(19, 0, 3) == 1 && std::isinf(table.cost(0, 0, 3)));
  CHECK(table.costs()[19 * 16 + 3] == 13 && table.choices()[20 * 16 + 1] == PLANSMITH_CHECKPOINT_KEEP);
  CHECK(fails_with("memory 21", [&] { table.cost(21, 0, 0); }));
  CHECK(fails_with("1000001 slots", [&] { checkpoint::Table(chain, 1000001); }));
  plansmith::Control cancelling;
  cancelling.progress = [](const plansmith::Progress &) { return false; };
  CHECK(fails_with("cancelled", [&] { checkpoint::Table(chain, 20, cancelling); }));

  const auto optional = checkpoint::Chain::load("tests/stored/chain-options.json");
  const auto chosen = checkpoint::solve(optional, 18);
  CHECK(chosen.options() == std::vector<std::size_t>({1, 0}));
  CHECK(checkpoint::replay_json(optional, chosen.to_json()).f64("/time_s") == 12.5);

  lists.btmp.pop_back();
  CHECK(fails_with("btmp: the list has 3", [&] { checkpoint::Chain{lists}; }));

  char *json = nullptr;
  CHECK_OK(plansmith_checkpoint_json(chain.to_json().c_str(), 200, nullptr, nullptr, &json, nullptr));
  CHECK(json == solution.to_json());
  plansmith_string_free(json);
  plansmith_checkpoint_chain *none = nullptr;
  CHECK(plansmith_checkpoint_chain_new(nullptr, &none, nullptr) == PLANSMITH_ERROR_INVALID && !none);
}
