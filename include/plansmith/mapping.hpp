// The cost of a loop nest on an accelerator. plansmith.h documents each call.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core.hpp"

namespace plansmith::mapping {

using Summary = plansmith_mapping_summary;
using Accesses = plansmith_mapping_accesses;
using Score = plansmith_mapping_score;

enum class Axis : std::int32_t {
  time = PLANSMITH_MAPPING_AXIS_TIME,
  x = PLANSMITH_MAPPING_AXIS_X,
  y = PLANSMITH_MAPPING_AXIS_Y,
};

struct Compute : plansmith_mapping_compute {
  Compute() { plansmith_mapping_compute_init(this, sizeof(plansmith_mapping_compute)); }
};

struct Level : plansmith_mapping_level {
  Level() { plansmith_mapping_level_init(this, sizeof(plansmith_mapping_level)); }
};

class Workload : public detail::Owner<plansmith_mapping_workload, plansmith_mapping_workload_free> {
 public:
  struct Term {
    std::string dimension;
    std::int64_t coefficient = 1;
  };

  Workload() : Owner(made(plansmith_mapping_workload_new)) {}

  Workload &add_dimension(const std::string &name, std::uint64_t size) {
    detail::call(plansmith_mapping_workload_add_dimension, get(), name.c_str(), size);
    return *this;
  }

  Workload &add_tensor(const std::string &name, bool is_output = false) {
    detail::call(plansmith_mapping_workload_add_tensor, get(), name.c_str(), is_output);
    return *this;
  }

  // A rank indexed by a sum of terms: {{"R"}, {"P", 2}} is R + 2 * P.
  Workload &add_rank(const std::string &tensor, const std::vector<Term> &terms) {
    std::vector<const char *> dimensions;
    std::vector<std::int64_t> coefficients;
    for (const Term &term : terms) {
      dimensions.push_back(term.dimension.c_str());
      coefficients.push_back(term.coefficient);
    }
    detail::call(plansmith_mapping_workload_add_rank, get(), tensor.c_str(), dimensions.data(),
                 coefficients.data(), terms.size());
    return *this;
  }
};

class Architecture
    : public detail::Owner<plansmith_mapping_architecture, plansmith_mapping_architecture_free> {
 public:
  explicit Architecture(const std::string &compute_name, const Compute &compute = {})
      : Owner(made(plansmith_mapping_architecture_new, compute_name.c_str(), &compute)) {}

  // Adds a level above those added so far.
  Architecture &add_level(const std::string &name, const Level &level = {}) {
    detail::call(plansmith_mapping_architecture_add_level, get(), name.c_str(), &level);
    return *this;
  }
};

class Mapping : public detail::Owner<plansmith_mapping_nest, plansmith_mapping_nest_free> {
 public:
  using Owner::Owner;
  Mapping() : Owner(made(plansmith_mapping_nest_new)) {}

  // Adds a loop outside the level's earlier loops on the same axis.
  Mapping &add_loop(const std::string &level, const std::string &dimension, std::uint64_t factor,
                    Axis axis = Axis::time) {
    detail::call(plansmith_mapping_nest_add_loop, get(), level.c_str(), dimension.c_str(), factor,
                 static_cast<std::int32_t>(axis));
    return *this;
  }

  Mapping &bypass(const std::string &level, const std::string &tensor) {
    detail::call(plansmith_mapping_nest_bypass, get(), level.c_str(), tensor.c_str());
    return *this;
  }
};

class Evaluation : public detail::Owner<plansmith_mapping_evaluation, plansmith_mapping_evaluation_free> {
 public:
  using Owner::Owner;

  bool is_valid() const { return summary().invalid == PLANSMITH_MAPPING_VALID; }

  Summary summary() const {
    Summary summary;
    detail::call(plansmith_mapping_evaluation_summary, get(), &summary, sizeof summary);
    return summary;
  }

  Accesses accesses(const std::string &level, const std::string &tensor) const {
    Accesses accesses;
    detail::call(plansmith_mapping_evaluation_accesses, get(), level.c_str(), tensor.c_str(), &accesses,
                 sizeof accesses);
    return accesses;
  }

  std::string to_json() const { return detail::text(plansmith_mapping_evaluation_to_json, get()); }

  std::string to_svg() const { return detail::text(plansmith_mapping_evaluation_to_svg, get()); }
};

class Inputs : public detail::Owner<plansmith_mapping_inputs, plansmith_mapping_inputs_free> {
 public:
  Inputs() : Owner(made(plansmith_mapping_inputs_new)) {}

  Inputs &file(const std::string &path) {
    detail::call(plansmith_mapping_inputs_add_file, get(), path.c_str());
    return *this;
  }

  Inputs &text(const std::string &name, const std::string &yaml) {
    detail::call(plansmith_mapping_inputs_add_text, get(), name.c_str(), yaml.c_str());
    return *this;
  }

  // Lets the templates among the texts include files; without it they read none.
  Inputs &folder(const std::string &path) {
    detail::call(plansmith_mapping_inputs_set_folder, get(), path.c_str());
    return *this;
  }

  Inputs &define(const std::string &name, const std::string &value) {
    detail::call(plansmith_mapping_inputs_define, get(), name.c_str(), value.c_str());
    return *this;
  }

  Inputs &accelergy(bool run = true) {
    detail::call(plansmith_mapping_inputs_use_accelergy, get(), run);
    return *this;
  }
};

class Problem : public detail::Owner<plansmith_mapping_problem, plansmith_mapping_problem_free> {
 public:
  using Owner::Owner;
  explicit Problem(const Inputs &inputs) : Owner(made(plansmith_mapping_inputs_load, inputs.get())) {}
  Problem(const Architecture &architecture, const Workload &workload)
      : Owner(made(plansmith_mapping_problem_new, architecture.get(), workload.get())) {}

  static Problem load(const std::vector<std::string> &files) {
    Inputs inputs;
    for (const std::string &file : files) inputs.file(file);
    return Problem(inputs);
  }

  static Problem parse(const std::string &yaml) {
    return Problem(made(plansmith_mapping_problem_parse, yaml.c_str()));
  }

  // `distribution` is "fixed-structured", "hypergeometric" or "banded".
  Problem with_density(const std::string &tensor, const std::string &distribution, double value) const {
    return Problem(
        made(plansmith_mapping_problem_with_density, get(), tensor.c_str(), distribution.c_str(), value));
  }

  Problem with_sparse_optimizations(const std::string &yaml) const {
    return Problem(made(plansmith_mapping_problem_with_sparse_optimizations, get(), yaml.c_str()));
  }

  // The mapping that the files gave.
  Mapping mapping() const {
    return Mapping(detail::value<plansmith_mapping_nest *>(plansmith_mapping_problem_nest, get()));
  }

  Mapping parse_mapping(const std::string &yaml) const {
    return Mapping(
        detail::value<plansmith_mapping_nest *>(plansmith_mapping_problem_parse_nest, get(), yaml.c_str()));
  }

  Evaluation evaluate() const { return evaluate(Mapping(nullptr)); }

  Evaluation evaluate(const Mapping &mapping) const {
    return Evaluation(detail::value<plansmith_mapping_evaluation *>(plansmith_mapping_problem_evaluate, get(),
                                                                    mapping.get()));
  }

  std::string describe() const { return detail::text(plansmith_mapping_problem_describe, get()); }
  std::string to_yaml() const { return detail::text(plansmith_mapping_problem_to_yaml, get()); }

  // The text of the file "ert", "art", "stats" or "map"; the last two are of a mapping.
  std::string export_file(const std::string &kind) const { return export_file(kind, Mapping(nullptr)); }

  std::string export_file(const std::string &kind, const Mapping &mapping) const {
    return detail::text(plansmith_mapping_problem_export, get(), kind.c_str(), mapping.get());
  }

  std::string to_yaml(const Mapping &mapping) const {
    return detail::text(plansmith_mapping_problem_nest_to_yaml, get(), mapping.get());
  }
};

class Evaluator : public detail::Owner<plansmith_mapping_evaluator, plansmith_mapping_evaluator_free> {
 public:
  explicit Evaluator(const Problem &problem) : Owner(made(plansmith_mapping_evaluator_new, problem.get())) {}

  std::size_t row_length() const {
    return detail::value<std::size_t>(plansmith_mapping_evaluator_row_length, get());
  }

  std::vector<std::uint32_t> encode(const Mapping &mapping) const {
    std::vector<std::uint32_t> row(row_length());
    detail::call(plansmith_mapping_evaluator_encode, get(), mapping.get(), row.data(), row.size());
    return row;
  }

  Mapping decode(const std::uint32_t *row) const {
    return Mapping(detail::value<plansmith_mapping_nest *>(plansmith_mapping_evaluator_decode, get(), row,
                                                           row_length()));
  }

  // Scores `count` rows into `count` scores; 0 threads means one for each core.
  void score(const std::uint32_t *rows, std::size_t count, Score *scores, std::size_t threads = 0) const {
    detail::call(plansmith_mapping_evaluator_score, get(), rows, count, threads, scores);
  }
};

}  // namespace plansmith::mapping
