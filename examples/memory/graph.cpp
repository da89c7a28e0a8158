// Plans a small kernel graph with a workspace and an in-place activation.
#include <iostream>
#include <plansmith.hpp>

int main() {
  using namespace plansmith::memory;
  Graph graph("gpu", 256);
  const auto x = graph.add_tensor({"x", 4096, Role::input});
  const auto hidden = graph.add_tensor({"hidden", 16384});
  const auto active = graph.add_tensor({"active", 16384, Role::intermediate, hidden});
  const auto y = graph.add_tensor({"y", 4096, Role::output});
  graph.add_kernel({"up", {x}, {hidden}, {8192}});
  graph.add_kernel({"relu", {hidden}, {active}});
  graph.add_kernel({"down", {active}, {y}});

  const Plan plan = graph.plan();
  std::cout << plan.arena_bytes() << " bytes; y is at " << plan.offset(y) << '\n';
  std::cout << graph.plan({20000}).reason() << '\n';
  return graph.check(plan.offsets()).empty() ? 0 : 1;
}
