// From models, a batch and a cluster to a placement.
#pragma once

#include "placement.hpp"
#include "report.hpp"

namespace plansmith::placement {

// A framework to which the search is kept, and whose settings are written.
enum class Target : std::int32_t {
  none = PLANSMITH_PLACEMENT_TARGET_NONE,
  areal = PLANSMITH_PLACEMENT_TARGET_AREAL,
  verl = PLANSMITH_PLACEMENT_TARGET_VERL,
  realhf = PLANSMITH_PLACEMENT_TARGET_REALHF,
  nemo_rl = PLANSMITH_PLACEMENT_TARGET_NEMO_RL,
};

using CallEstimate = plansmith_placement_call_estimate;
using Size = plansmith_placement_size;

// Plans go by rank; 0 is the best.
class Answer : public detail::Owner<plansmith_placement_answer, plansmith_placement_answer_free> {
 public:
  using Owner::Owner;
  Solution solution() const { return Solution(Solution::made(plansmith_placement_answer_solution, get())); }
  Score score() const { return Score(Score::made(plansmith_placement_answer_score, get())); }
  Problem problem() const { return Problem(Problem::made(plansmith_placement_answer_problem, get())); }
  double step_time_s(std::size_t rank = 0) const {
    return detail::value<double>(plansmith_placement_answer_step_time_s, get(), rank);
  }
  CallEstimate call_estimate(const std::string &call, std::size_t rank = 0) const {
    return detail::value<CallEstimate>(plansmith_placement_answer_call_estimate, get(), rank, call.c_str());
  }
  double speedup_over_all_gpus() const {
    return detail::value<double>(plansmith_placement_answer_speedup_over_all_gpus, get());
  }
  double speedup_over_current() const {
    return detail::value<double>(plansmith_placement_answer_speedup_over_current, get());
  }
  Report report() const { return Report(Report::made(plansmith_placement_answer_report, get())); }
  std::string settings() const { return detail::text(plansmith_placement_answer_settings, get()); }
  std::string to_html() const { return detail::text(plansmith_placement_answer_to_html, get()); }
  std::string to_json() const { return detail::text(plansmith_placement_answer_to_json, get()); }
};

class Sweep : public detail::Owner<plansmith_placement_sweep, plansmith_placement_sweep_free> {
 public:
  using Owner::Owner;
  std::uint32_t fewest_nodes() const {
    return detail::value<std::uint32_t>(plansmith_placement_sweep_fewest_nodes, get());
  }
  std::vector<Size> sizes() const {
    return list<Size>(plansmith_placement_sweep_size_count, plansmith_placement_sweep_size);
  }
  std::string to_json() const { return detail::text(plansmith_placement_sweep_to_json, get()); }
};

class Job : public detail::Owner<plansmith_placement_job, plansmith_placement_job_free> {
 public:
  using Owner::Owner;
  static Job parse(const std::string &yaml) { return Job(made(plansmith_placement_job_parse, yaml.c_str())); }
  static Job load(const std::string &file) { return Job(made(plansmith_placement_job_load, file.c_str())); }
  // From a framework's resolved config, overrides or log. `given` is a part of a job, with what the run does
  // not say.
  static Job from_run(const std::string &run, const std::string &given = "") {
    return Job(made(plansmith_placement_job_from_run, run.c_str(), given.c_str()));
  }
  static Job from_run_file(const std::string &file, const std::string &given = "") {
    return Job(made(plansmith_placement_job_from_run_file, file.c_str(), given.c_str()));
  }

  std::string to_json() const { return detail::text(plansmith_placement_job_to_json, get()); }
  Job with_current(const Plan &plan) const {
    return Job(made(plansmith_placement_job_with_current, get(), plan.get()));
  }
  Answer search(Target target = Target::none, const Options &options = {},
                const Control &control = {}) const {
    const plansmith_placement_options raw = options.raw();
    return detail::with_control(control, [&](const plansmith_control *running) {
      return Answer(Answer::made(plansmith_placement_job_search, get(), static_cast<std::int32_t>(target),
                                 &raw, running));
    });
  }
  Sweep sweep(Target target = Target::none, const Control &control = {}) const {
    return detail::with_control(control, [&](const plansmith_control *running) {
      return Sweep(
          Sweep::made(plansmith_placement_job_sweep, get(), static_cast<std::int32_t>(target), running));
    });
  }
};

}  // namespace plansmith::placement
