// The best mapping of a layer, a network or a sweep of designs. plansmith.h documents each call.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "mapping.hpp"

namespace plansmith::mapping {

using Outcome = plansmith_mapping_outcome;

enum class Method : std::int32_t {
  both = PLANSMITH_MAPPING_METHOD_BOTH,
  genetic = PLANSMITH_MAPPING_METHOD_GENETIC,
  exact = PLANSMITH_MAPPING_METHOD_EXACT,
  given = PLANSMITH_MAPPING_METHOD_GIVEN,
};

// As plansmith_mapping_options.
struct Options {
  std::string objectives;
  Method method = Method::both;
  bool pareto = false;
  bool imperfect = false;

  plansmith_mapping_options raw() const {
    plansmith_mapping_options options;
    plansmith_mapping_options_init(&options, sizeof options);
    options.objectives = objectives.c_str();
    options.method = static_cast<std::int32_t>(method);
    options.pareto = pareto;
    options.imperfect = imperfect;
    return options;
  }
};

class Solution : public detail::Owner<plansmith_mapping_solution, plansmith_mapping_solution_free> {
 public:
  using Owner::Owner;

  Outcome outcome() const {
    Outcome outcome;
    detail::call(plansmith_mapping_solution_outcome, get(), &outcome, sizeof outcome);
    return outcome;
  }

  Status status() const { return static_cast<Status>(outcome().status); }

  // These two throw, with the cause, if no mapping was found.
  Mapping mapping() const {
    return Mapping(detail::value<plansmith_mapping_nest *>(plansmith_mapping_solution_nest, get()));
  }

  Evaluation evaluation() const {
    return Evaluation(
        detail::value<plansmith_mapping_evaluation *>(plansmith_mapping_solution_evaluation, get()));
  }

  Mapping front(std::size_t index) const {
    return Mapping(
        detail::value<plansmith_mapping_nest *>(plansmith_mapping_solution_front_nest, get(), index));
  }

  std::string to_json() const { return detail::text(plansmith_mapping_solution_to_json, get()); }
  std::string to_svg() const { return detail::text(plansmith_mapping_solution_to_svg, get()); }
};

inline Solution search(const Problem &problem, const Options &options = {}, const Control &control = {}) {
  const auto raw = options.raw();
  return detail::with_control(control, [&](const plansmith_control *limits) {
    return Solution(detail::value<plansmith_mapping_solution *>(plansmith_mapping_problem_search,
                                                                problem.get(), &raw, limits));
  });
}

class Survey : public detail::Owner<plansmith_mapping_survey, plansmith_mapping_survey_free> {
 public:
  using Owner::Owner;

  std::string to_json() const { return detail::text(plansmith_mapping_survey_to_json, get()); }
  std::string to_csv() const { return detail::text(plansmith_mapping_survey_to_csv, get()); }
  std::string to_svg() const { return detail::text(plansmith_mapping_survey_to_svg, get()); }
};

// Every layer of a network on every design of some sweeps, each a JSON object such as
// {"size": "Global", "values": [4096, 8192]}.
class Study : public detail::Owner<plansmith_mapping_study, plansmith_mapping_study_free> {
 public:
  Study(const Inputs &inputs, const std::vector<std::string> &layers,
        const std::vector<std::string> &sweeps = {})
      : Owner(made(plansmith_mapping_study_new, inputs.get(), pointers(layers).data(), layers.size(),
                   pointers(sweeps).data(), sweeps.size())) {}

  Survey search(const Options &options = {}, const Control &control = {}) const {
    const auto raw = options.raw();
    return detail::with_control(control, [&](const plansmith_control *limits) {
      return Survey(
          detail::value<plansmith_mapping_survey *>(plansmith_mapping_study_search, get(), &raw, limits));
    });
  }

 private:
  static std::vector<const char *> pointers(const std::vector<std::string> &texts) {
    std::vector<const char *> all;
    for (const std::string &text : texts) all.push_back(text.c_str());
    return all;
  }
};

}  // namespace plansmith::mapping
