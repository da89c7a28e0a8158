// The mapper through the C++ layer, and the C calls that it leaves out.
#include <cstring>
#include <plansmith.hpp>

#include "check.h"

using namespace plansmith;

static bool holds(const std::string &text, const char *part) { return text.find(part) != std::string::npos; }

template <class Call>
static bool fails_with(const char *part, Call call) {
  try {
    call();
  } catch (const std::exception &error) {
    return holds(error.what(), part);
  }
  return false;
}

int main() {
  mapping::Inputs inputs;
  inputs.file("examples/mapping/accelerator.yaml").file("examples/mapper/layers/4-classifier.yaml");
  const mapping::Problem problem(inputs);
  Control control;
  control.seconds = 500;
  control.evaluations = 500;

  mapping::Options options;
  options.objectives = "latency,energy";
  options.pareto = true;
  const auto solution = mapping::search(problem, options, control);
  CHECK(solution.status() == Status::feasible && solution.outcome().evaluations == 500);
  const auto cycles = solution.evaluation().summary().cycles;
  CHECK(problem.evaluate(solution.mapping()).summary().cycles == cycles);
  CHECK(problem.evaluate(solution.front(0)).summary().cycles == cycles);
  CHECK(holds(solution.to_svg(), "<svg"));
  CHECK(fails_with("point", [&] { solution.front(solution.outcome().front_size); }));
  options.objectives = "speed";
  CHECK(fails_with("no objective `speed`", [&] { mapping::search(problem, options); }));

  const mapping::Study study(inputs, {}, {"size:Global=64,64,128"});
  const mapping::Study same(inputs, {}, {R"({"size": "Global", "values": [64, 64, 128]})"});
  CHECK(same.search({}, control).to_json() == study.search({}, control).to_json());
  CHECK(holds(study.search({}, control).to_json(), "\"searches\":2"));
  plansmith_mapping_survey *survey = nullptr;
  CHECK(plansmith_mapping_study_survey(study.get(), nullptr, 0, &survey, nullptr) != PLANSMITH_OK);
  CHECK(survey == nullptr);

  inputs.text("rule", "constraints: [{target: Registers, type: temporal, factors: K=3}]");
  const mapping::Problem hopeless(inputs);
  const auto none = mapping::search(hopeless);
  CHECK(none.status() == Status::infeasible && fails_with("K=3", [&] { none.mapping(); }));
  char *json = nullptr;
  CHECK_OK(plansmith_map_search_json(hopeless.to_yaml().c_str(), nullptr, &json, nullptr));
  CHECK(std::strstr(json, "\"status\":\"infeasible\""));
  plansmith_string_free(json);
}
