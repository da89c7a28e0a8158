// The C++ layer of the cost model.
#include <plansmith.hpp>

#include "check.h"

using namespace plansmith::mapping;

int main() {
  Inputs inputs;
  for (const std::string name : {"accelerator", "tables", "conv", "mapping"}) {
    inputs.file("examples/mapping/" + name + ".yaml");
  }
  const Problem problem(inputs);
  const Evaluation evaluation = problem.evaluate();
  CHECK(evaluation.accesses("DRAM", "Weights").capacity == 64 * 32 * 9);
  CHECK(evaluation.to_svg().find("<svg") != std::string::npos);
  CHECK(Problem::parse(problem.to_yaml()).evaluate().summary().edp == evaluation.summary().edp);

  CHECK(problem.export_file("ert").find("system.DRAM") != std::string::npos);
  CHECK(problem.export_file("map", problem.mapping()) == problem.export_file("map"));

  const Evaluator evaluator(problem);
  const auto row = evaluator.encode(problem.parse_mapping(problem.to_yaml(problem.mapping())));
  Score score;
  evaluator.score(row.data(), 1, &score);
  CHECK(score.energy_pj == problem.evaluate(evaluator.decode(row.data())).summary().energy_pj);

  CHECK(!Problem(inputs.define("columns", "8")).evaluate().is_valid());
  try {
    Problem::load({"no-such-file.yaml"});
    CHECK(false);
  } catch (const plansmith::Error &error) {
    CHECK(error.code() == PLANSMITH_ERROR_IO);
  }
}
