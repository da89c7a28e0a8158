// Placing the calls of an RLHF graph on GPUs.
#pragma once

#include <vector>

#include "core.hpp"

namespace plansmith::placement {

enum class Kind : std::int32_t {
  generate = PLANSMITH_PLACEMENT_GENERATE,
  inference = PLANSMITH_PLACEMENT_INFERENCE,
  train = PLANSMITH_PLACEMENT_TRAIN,
};

using Entry = plansmith_placement_entry;
using Improvement = plansmith_placement_improvement;
using Task = plansmith_placement_task;
// A row for each layout of the sending call, a column for each of the receiving one.
using Matrix = std::vector<std::vector<std::uint64_t>>;

struct Layout {
  std::uint32_t dp = 1, tp = 1, pp = 1;
  std::uint64_t time_us = 0, memory_bytes = 0, static_memory_bytes = 0;
  // Unless empty, the indices of the only meshes on which it may run.
  std::vector<std::size_t> meshes = {};
};

struct Options {
  std::size_t plans = 1;
  bool prove = true;
  bool distinct_layouts = false;

  plansmith_placement_options raw() const {
    plansmith_placement_options options;
    plansmith_placement_options_init(&options, sizeof options);
    options.plans = plans;
    options.prove = prove;
    options.distinct_layouts = distinct_layouts;
    return options;
  }
};

class Plan : public detail::Owner<plansmith_placement_plan, plansmith_placement_plan_free> {
 public:
  using Owner::Owner;
  Plan() : Owner(made(plansmith_placement_plan_new)) {}
  static Plan parse(const std::string &json) {
    return Plan(made(plansmith_placement_plan_parse, json.c_str()));
  }
  static Plan load(const std::string &file) {
    return Plan(made(plansmith_placement_plan_load, file.c_str()));
  }

  void set(const std::string &call, const std::vector<std::uint32_t> &gpu_ids, std::uint32_t dp,
           std::uint32_t tp, std::uint32_t pp) {
    detail::call(plansmith_placement_plan_set, get(), call.c_str(), gpu_ids.data(), gpu_ids.size(), dp, tp,
                 pp);
  }
  Entry at(const std::string &call) const {
    return detail::value<Entry>(plansmith_placement_plan_get, get(), call.c_str());
  }
  std::vector<std::uint32_t> gpu_ids(const std::string &call) const {
    std::vector<std::uint32_t> ids(at(call).gpus);
    detail::call(plansmith_placement_plan_gpu_ids, get(), call.c_str(), ids.data(), ids.size());
    return ids;
  }
  std::string to_json() const { return detail::text(plansmith_placement_plan_to_json, get()); }
};

class Score : public detail::Owner<plansmith_placement_score, plansmith_placement_score_free> {
 public:
  using Owner::Owner;
  std::uint64_t makespan_us() const { return figure(plansmith_placement_score_makespan_us); }
  std::uint64_t peak_memory_bytes() const { return figure(plansmith_placement_score_peak_memory_bytes); }
  std::uint64_t excess_bytes() const { return figure(plansmith_placement_score_excess_bytes); }
  std::uint64_t gpu_memory_bytes(std::uint32_t gpu) const {
    return figure(plansmith_placement_score_gpu_memory_bytes, gpu);
  }
  std::vector<Task> timeline() const {
    return list<Task>(plansmith_placement_score_task_count, plansmith_placement_score_task);
  }
  std::string to_json() const { return detail::text(plansmith_placement_score_to_json, get()); }
  std::string to_svg() const { return detail::text(plansmith_placement_score_to_svg, get()); }
  std::string chrome_trace() const { return detail::text(plansmith_placement_score_chrome_trace, get()); }
};

// Plans go by rank; 0 is the best.
class Solution : public detail::Owner<plansmith_placement_solution, plansmith_placement_solution_free> {
 public:
  using Owner::Owner;
  Status status() const {
    return static_cast<Status>(detail::value<plansmith_status>(plansmith_placement_solution_status, get()));
  }
  std::uint64_t lower_bound_us() const { return figure(plansmith_placement_solution_lower_bound_us); }
  std::uint64_t evaluations() const { return figure(plansmith_placement_solution_evaluations); }
  std::size_t plan_count() const {
    return detail::value<std::size_t>(plansmith_placement_solution_plan_count, get());
  }
  std::uint64_t makespan_us(std::size_t rank = 0) const {
    return figure(plansmith_placement_solution_makespan_us, rank);
  }
  std::uint64_t peak_memory_bytes(std::size_t rank = 0) const {
    return figure(plansmith_placement_solution_peak_memory_bytes, rank);
  }
  Plan plan(std::size_t rank = 0) const {
    return Plan(Plan::made(plansmith_placement_solution_plan, get(), rank));
  }
  std::vector<Improvement> improvements() const {
    return list<Improvement>(plansmith_placement_solution_improvement_count,
                             plansmith_placement_solution_improvement);
  }
  std::uint64_t excess_bytes() const { return figure(plansmith_placement_solution_excess_bytes); }
  std::string reason() const { return detail::text(plansmith_placement_solution_reason, get()); }
  std::string to_json() const { return detail::text(plansmith_placement_solution_to_json, get()); }
};

class Problem : public detail::Owner<plansmith_placement_problem, plansmith_placement_problem_free> {
 public:
  using Owner::Owner;
  static Problem parse(const std::string &json) {
    return Problem(made(plansmith_placement_problem_parse, json.c_str()));
  }
  static Problem load(const std::string &file) {
    return Problem(made(plansmith_placement_problem_load, file.c_str()));
  }

  void save(const std::string &file) const {
    detail::call(plansmith_placement_problem_save, get(), file.c_str());
  }
  std::string to_json() const { return detail::text(plansmith_placement_problem_to_json, get()); }
  std::vector<std::string> calls() const {
    std::vector<std::string> names(detail::value<std::size_t>(plansmith_placement_problem_call_count, get()));
    for (std::size_t index = 0; index < names.size(); ++index) {
      names[index] = detail::text(plansmith_placement_problem_call_name, get(), index);
    }
    return names;
  }
  Score score(const Plan &plan) const {
    return Score(Score::made(plansmith_placement_problem_score, get(), plan.get()));
  }
  Solution search(const Options &options = {}, const Control &control = {}) const {
    const plansmith_placement_options raw = options.raw();
    return detail::with_control(control, [&](const plansmith_control *running) {
      return Solution(Solution::made(plansmith_placement_problem_search, get(), &raw, running));
    });
  }
};

class Builder : public detail::Owner<plansmith_placement_builder, plansmith_placement_builder_free> {
 public:
  Builder(std::uint32_t nodes, std::uint32_t gpus_per_node, std::uint64_t gpu_memory_bytes)
      : Owner(made(plansmith_placement_builder_new, nodes, gpus_per_node, gpu_memory_bytes)) {}
  explicit Builder(const Problem &problem)
      : Owner(made(plansmith_placement_problem_to_builder, problem.get())) {}

  Builder &set_iterations(std::uint32_t count) {
    return then(plansmith_placement_builder_set_iterations, count);
  }
  Builder &add_mesh(std::uint32_t first_gpu, std::uint32_t gpus) {
    return then(plansmith_placement_builder_add_mesh, first_gpu, gpus);
  }
  Builder &add_mesh_of(const std::vector<std::uint32_t> &gpu_ids) {
    return then(plansmith_placement_builder_add_mesh_of, gpu_ids.data(), gpu_ids.size());
  }
  Builder &add_call(const std::string &name, const std::string &model, Kind kind) {
    return then(plansmith_placement_builder_add_call, name.c_str(), model.c_str(),
                static_cast<std::int32_t>(kind));
  }
  Builder &add_layout(const std::string &call, const Layout &layout) {
    plansmith_placement_layout raw;
    plansmith_placement_layout_init(&raw, sizeof raw);
    raw.dp = layout.dp;
    raw.tp = layout.tp;
    raw.pp = layout.pp;
    raw.time_us = layout.time_us;
    raw.memory_bytes = layout.memory_bytes;
    raw.static_memory_bytes = layout.static_memory_bytes;
    raw.meshes = layout.meshes.empty() ? nullptr : layout.meshes.data();
    raw.mesh_count = layout.meshes.size();
    return then(plansmith_placement_builder_add_layout, call.c_str(), &raw);
  }
  Builder &add_edge(const std::string &from, const std::string &to, std::uint32_t lag = 0) {
    return then(plansmith_placement_builder_add_edge, from.c_str(), to.c_str(), lag);
  }
  Builder &add_instance(const std::string &call, std::uint32_t iteration,
                        const std::vector<std::pair<std::string, std::uint32_t>> &after = {}) {
    std::vector<const char *> calls;
    std::vector<std::uint32_t> iterations;
    for (const auto &parent : after) {
      calls.push_back(parent.first.c_str());
      iterations.push_back(parent.second);
    }
    return then(plansmith_placement_builder_add_instance, call.c_str(), iteration, calls.data(),
                iterations.data(), after.size());
  }
  Builder &add_reallocation(const std::string &from, const std::string &to, const Matrix &time_us,
                            const Matrix &time_us_apart = {}) {
    const std::size_t rows = time_us.size(), columns = rows ? time_us[0].size() : 0;
    const auto flatten = [&](const Matrix &matrix) {
      std::vector<std::uint64_t> cells;
      for (const auto &row : matrix) {
        if (matrix.size() != rows || row.size() != columns) {
          throw Error(PLANSMITH_ERROR_INVALID, "reallocation " + from + " -> " + to + ": a matrix is ragged");
        }
        cells.insert(cells.end(), row.begin(), row.end());
      }
      return cells;
    };
    const auto together = flatten(time_us), apart = flatten(time_us_apart);
    return then(plansmith_placement_builder_add_reallocation, from.c_str(), to.c_str(), together.data(),
                apart.empty() ? nullptr : apart.data(), rows, columns);
  }
  Builder &pin(const Plan &plan) { return then(plansmith_placement_builder_pin, plan.get()); }
  Problem build() const { return Problem(Problem::made(plansmith_placement_builder_build, get())); }

 private:
  template <class Function, class... Arguments>
  Builder &then(Function function, Arguments... arguments) {
    detail::call(function, get(), arguments...);
    return *this;
  }
};

}  // namespace plansmith::placement
