// Tunes a hash table's load factor and reserve on this machine, by ask and tell.
#include <chrono>
#include <iostream>
#include <plansmith.hpp>
#include <unordered_set>

int main() {
  namespace tuning = plansmith::tuning;
  const float loads[] = {0.25f, 0.5f, 1, 2, 4, 8};
  const auto space = tuning::Space::parse(R"({"load": [0.25, 0.5, 1, 2, 4, 8], "reserve": [false, true]})");
  tuning::Options options;
  options.goal = tuning::Goal::min;
  options.early_stopping = 4;
  tuning::Tuner tuner(space, options);
  while (const auto index = tuner.ask()) {
    const auto started = std::chrono::steady_clock::now();
    std::unordered_set<unsigned> keys;
    keys.max_load_factor(loads[*index / 2]);
    if (*index % 2) keys.reserve(10000);
    for (unsigned key = 0; key < 10000; ++key) keys.insert(key * 2654435761u);
    tuner.tell(*index, std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count());
  }
  std::cout << space.config(tuner.best()->index) << " after " << tuner.trials().size() << " trials\n";
}
