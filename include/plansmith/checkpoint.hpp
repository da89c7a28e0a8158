// The checkpoint planner: which activations of a chain to keep, and which to recompute.
#pragma once

#include <optional>
#include <vector>

#include "core.hpp"
#include "report.hpp"

namespace plansmith::checkpoint {

using Operation = plansmith_checkpoint_operation;
using Region = plansmith_checkpoint_region;
using Point = plansmith_checkpoint_point;
using Summary = plansmith_checkpoint_summary;

// As plansmith_checkpoint_lists. ftmp_nograd may be left empty.
struct Lists {
  std::vector<double> ftime, btime;
  std::vector<std::uint64_t> x, xbar, ftmp, btmp, ftmp_nograd = {};
};

// As plansmith_checkpoint_options.
struct Options {
  std::size_t slots = 0;

  plansmith_checkpoint_options raw() const {
    plansmith_checkpoint_options options;
    plansmith_checkpoint_options_init(&options, sizeof options);
    options.slots = slots;
    return options;
  }
};

class Chain : public detail::Owner<plansmith_checkpoint_chain, plansmith_checkpoint_chain_free> {
 public:
  using Owner::Owner;
  explicit Chain(const Lists &lists) : Owner(from(lists)) {}
  static Chain load(const std::string &file) {
    return Chain(made(plansmith_checkpoint_chain_load, file.c_str()));
  }
  static Chain parse(const std::string &json) {
    return Chain(made(plansmith_checkpoint_chain_parse, json.c_str()));
  }

  void save(const std::string &file) const {
    detail::call(plansmith_checkpoint_chain_save, get(), file.c_str());
  }
  std::string to_json() const { return detail::text(plansmith_checkpoint_chain_to_json, get()); }
  // Every size divided by `unit` and rounded up.
  Chain in_units(std::uint64_t unit) const {
    return Chain(made(plansmith_checkpoint_chain_in_units, get(), unit));
  }

 private:
  static plansmith_checkpoint_chain *from(const Lists &lists) {
    plansmith_checkpoint_lists raw;
    plansmith_checkpoint_lists_init(&raw, sizeof raw);
    raw.stages = lists.ftime.size();
    raw.ftime = lists.ftime.data();
    raw.btime = sized("btime", lists.btime, raw.stages + 1);
    raw.x = sized("x", lists.x, raw.stages + 1);
    raw.xbar = sized("xbar", lists.xbar, raw.stages + 1);
    raw.ftmp = sized("ftmp", lists.ftmp, raw.stages);
    raw.btmp = sized("btmp", lists.btmp, raw.stages + 1);
    if (!lists.ftmp_nograd.empty()) raw.ftmp_nograd = sized("ftmp_nograd", lists.ftmp_nograd, raw.stages);
    return made(plansmith_checkpoint_chain_new, &raw);
  }

  template <class T>
  static const T *sized(const std::string &name, const std::vector<T> &list, std::size_t wanted) {
    if (list.size() == wanted) return list.data();
    throw Error(PLANSMITH_ERROR_INVALID, name + ": the list has " + std::to_string(list.size()) +
                                             " entries; it needs " + std::to_string(wanted));
  }
};

// The fastest schedule within a budget: see plansmith_checkpoint_chain_solve.
class Solution : public detail::Owner<plansmith_checkpoint_solution, plansmith_checkpoint_solution_free> {
 public:
  explicit Solution(plansmith_checkpoint_solution *handle) : Owner(handle) {
    detail::call(plansmith_checkpoint_solution_summary, get(), &summary_, sizeof summary_);
  }

  Status status() const noexcept { return static_cast<Status>(summary_.status); }
  const Summary &summary() const noexcept { return summary_; }
  std::vector<Operation> schedule() const {
    return all<Operation>(plansmith_checkpoint_solution_operation, summary_.operations);
  }
  std::vector<Region> regions() const {
    return all<Region>(plansmith_checkpoint_solution_region, summary_.regions);
  }
  std::string to_json() const { return detail::text(plansmith_checkpoint_solution_to_json, get()); }
  // For each stage, the option by which it is kept.
  std::vector<std::size_t> options() const {
    const auto report = Report::parse(to_json());
    std::vector<std::size_t> chosen(report.length("/options"));
    for (std::size_t stage = 0; stage < chosen.size(); ++stage)
      chosen[stage] = report.u64("/options/" + std::to_string(stage));
    return chosen;
  }

 private:
  template <class T, class Function>
  std::vector<T> all(Function function, std::size_t count) const {
    std::vector<T> items;
    while (items.size() < count) items.push_back(detail::value<T>(function, get(), items.size()));
    return items;
  }

  Summary summary_;
};

inline Solution solve(const Chain &chain, std::uint64_t budget_bytes, const Options &options = {},
                      const Control &control = {}) {
  const auto raw = options.raw();
  return detail::with_control(control, [&](const plansmith_control *limits) {
    return Solution(
        Solution::made(plansmith_checkpoint_chain_solve, chain.get(), budget_bytes, &raw, limits));
  });
}

// Empty only if the slots are too few for any budget.
inline std::optional<std::uint64_t> smallest_budget(const Chain &chain, const Options &options = {}) {
  const auto raw = options.raw();
  const auto budget =
      detail::value<std::uint64_t>(plansmith_checkpoint_chain_smallest_budget, chain.get(), &raw);
  return budget == UINT64_MAX ? std::nullopt : std::optional(budget);
}

// The peak and the time of any operations; throws if one cannot run.
inline Point replay(const Chain &chain, const std::vector<Operation> &operations) {
  return detail::value<Point>(plansmith_checkpoint_chain_replay, chain.get(), operations.data(),
                              operations.size());
}

// The same for the schedule and the options of a JSON object, such as a solution's.
inline Report replay_json(const Chain &chain, const std::string &json) {
  return Report(Report::made(plansmith_checkpoint_chain_replay_json, chain.get(), json.c_str()));
}

// Time against memory: see plansmith_checkpoint_curve.
class Curve : public detail::Owner<plansmith_checkpoint_curve, plansmith_checkpoint_curve_free> {
 public:
  explicit Curve(const Chain &chain, const Control &control = {})
      : Owner(detail::with_control(control, [&](const plansmith_control *limits) {
          return Owner(made(plansmith_checkpoint_curve_new, chain.get(), limits));
        })) {}

  std::vector<Point> points() const {
    return list<Point>(plansmith_checkpoint_curve_point_count, plansmith_checkpoint_curve_point);
  }
  std::string to_svg() const { return detail::text(plansmith_checkpoint_curve_to_svg, get()); }
};

// Rotor's tables of a chain whose sizes are in slots: see plansmith_checkpoint_table.
class Table : public detail::Owner<plansmith_checkpoint_table, plansmith_checkpoint_table_free> {
 public:
  Table(const Chain &chain, std::size_t slots, const Control &control = {})
      : Owner(detail::with_control(control,
                                   [&](const plansmith_control *limits) {
                                     return Owner(
                                         made(plansmith_checkpoint_table_new, chain.get(), slots, limits));
                                   })),
        slots_(slots) {}

  std::size_t slots() const noexcept { return slots_; }
  std::size_t stages() const { return detail::value<std::size_t>(plansmith_checkpoint_table_stages, get()); }
  double cost(std::size_t memory, std::size_t first, std::size_t last) const {
    return detail::value<double>(plansmith_checkpoint_table_cost, get(), memory, first, last);
  }
  // PLANSMITH_CHECKPOINT_KEEP, PLANSMITH_CHECKPOINT_NO_CHOICE or the stage to split at.
  std::int32_t choice(std::size_t memory, std::size_t first, std::size_t last) const {
    return detail::value<std::int32_t>(plansmith_checkpoint_table_choice, get(), memory, first, last);
  }
  // Indexed by memory, first and last, in that order.
  std::vector<double> costs() const { return array<double>(plansmith_checkpoint_table_costs); }
  std::vector<std::int32_t> choices() const {
    return array<std::int32_t>(plansmith_checkpoint_table_choices);
  }

 private:
  template <class T, class Function>
  std::vector<T> array(Function function) const {
    std::vector<T> cells((slots_ + 1) * (stages() + 1) * (stages() + 1));
    detail::call(function, get(), cells.data(), cells.size());
    return cells;
  }

  std::size_t slots_;
};

}  // namespace plansmith::checkpoint
