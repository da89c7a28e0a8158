// Tunes a real number, the factor of successive over-relaxation, by suggest and observe.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <plansmith.hpp>

// The error that is left after 100 sweeps of Laplace's equation on 50 points.
static double error_left(double factor) {
  std::vector<double> values(50, 1.0);
  values.front() = values.back() = 0;
  for (int sweep = 0; sweep < 100; ++sweep)
    for (std::size_t at = 1; at + 1 < values.size(); ++at)
      values[at] += factor * ((values[at - 1] + values[at + 1]) / 2 - values[at]);
  double error = 0;
  for (const double value : values) error = std::max(error, std::abs(value));
  return error;
}

int main() {
  namespace tuning = plansmith::tuning;
  const auto space = tuning::Space::parse(
      R"({"plansmith_space": 2, "parameters": {"factor": {"type": "float", "low": 1, "high": 2}}})");
  auto tuner = tuning::Tuner::with_options(space, R"({"goal": "min", "max_trials": 15})");
  while (const auto config = tuner.suggest())
    tuner.observe(*config, error_left(plansmith::Report::parse(*config).f64("/factor")));
  const auto report = tuner.report();
  std::cout << "factor " << report.f64("/best/config/factor") << " leaves " << report.f64("/objective")
            << "\n";
}
