// Builds an asynchronous two-call graph, finds its best plan and prints the timeline.
#include <iostream>
#include <plansmith.hpp>

int main() try {
  using namespace plansmith::placement;
  constexpr std::uint64_t GiB = 1ull << 30, second = 1'000'000;

  Builder builder(1, 8, 80 * GiB);
  builder.set_iterations(4).add_mesh(0, 8).add_mesh(0, 4).add_mesh(4, 4);
  builder.add_call("generate", "actor", Kind::generate)
      .add_layout("generate", {2, 4, 1, 20 * second, 30 * GiB, 4 * GiB})
      .add_layout("generate", {1, 4, 1, 24 * second, 50 * GiB, 4 * GiB});
  builder.add_call("train", "actor", Kind::train)
      .add_layout("train", {8, 1, 1, 12 * second, 60 * GiB, 40 * GiB})
      .add_layout("train", {4, 1, 1, 23 * second, 70 * GiB, 50 * GiB});
  // Generation may use weights that are one step old.
  builder.add_edge("generate", "train").add_edge("train", "generate", 2);
  const Problem problem = builder.build();

  const Solution solution = problem.search();
  const auto calls = problem.calls();
  for (const Task &task : problem.score(solution.plan()).timeline()) {
    std::cout << calls[task.call] << ' ' << task.iteration << ": " << task.start_us / second << " to "
              << task.end_us / second << " s\n";
  }
  std::cout << solution.plan().to_json() << '\n';
} catch (const plansmith::Error &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
