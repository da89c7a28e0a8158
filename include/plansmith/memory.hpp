// The memory planner: an offset for every buffer, in the smallest arena.
#pragma once

#include <optional>
#include <vector>

#include "core.hpp"
#include "report.hpp"

namespace plansmith::memory {

using Gap = plansmith_memory_gap;

struct Options {
  // With it the search ends as soon as every arena fits; without it, it looks for the smallest.
  std::optional<std::uint64_t> capacity;

  plansmith_memory_options raw() const {
    plansmith_memory_options options;
    plansmith_memory_options_init(&options, sizeof options);
    options.capacity = capacity.value_or(options.capacity);
    return options;
  }
};

// As plansmith_memory_buffer.
struct Buffer {
  std::string id;
  std::int64_t lower = 0, upper = 0;
  std::uint64_t size = 0, alignment = 1;
  std::optional<std::uint64_t> offset = {}, hint = {};
  std::vector<Gap> gaps = {};
  std::string device = {};
  std::uint64_t uses = 1;
};

enum class Role : std::int32_t {
  intermediate = PLANSMITH_MEMORY_INTERMEDIATE,
  input = PLANSMITH_MEMORY_INPUT,
  weight = PLANSMITH_MEMORY_WEIGHT,
  output = PLANSMITH_MEMORY_OUTPUT,
  lifelong = PLANSMITH_MEMORY_LIFELONG,
};

// As plansmith_memory_tensor; an empty device is the default one.
struct Tensor {
  std::string name;
  std::uint64_t bytes = 0;
  Role role = Role::intermediate;
  std::optional<std::size_t> base = {};
  std::uint64_t base_offset = 0, alignment = 1;
  std::string device = {};
};

// As plansmith_memory_kernel; an empty device is the graph's.
struct Kernel {
  std::string name;
  std::vector<std::size_t> inputs = {}, outputs = {};
  std::vector<std::uint64_t> workspaces = {};
  std::vector<std::size_t> shape_inputs = {}, after = {};
  std::uint32_t stream = 0;
  std::string device = {};
};

class Plan : public detail::Owner<plansmith_memory_plan, plansmith_memory_plan_free> {
 public:
  Status status() const { return static_cast<Status>(summary_.status); }
  bool fits() const { return status() == Status::optimal || status() == Status::feasible; }
  std::uint64_t arena_bytes() const { return summary_.arena_bytes; }
  std::uint64_t lower_bound_bytes() const { return summary_.lower_bound_bytes; }
  std::uint64_t evaluations() const { return summary_.evaluations; }

  std::uint64_t device_bytes(const std::string &device) const {
    return detail::value<std::uint64_t>(plansmith_memory_plan_device_bytes, get(), device.c_str());
  }

  // PLANSMITH_MEMORY_NONE for memory that the host owns.
  std::uint64_t offset(std::size_t index) const {
    return detail::value<std::uint64_t>(plansmith_memory_plan_offset, get(), index);
  }

  // Of the buffers; for a graph, of its tensors and then of each kernel's workspaces.
  std::vector<std::uint64_t> offsets() const {
    std::vector<std::uint64_t> all;
    for (std::size_t index = 0; index < summary_.placements; ++index) all.push_back(offset(index));
    return all;
  }

  // Why it does not fit; empty if it does.
  std::string reason() const { return detail::text(plansmith_memory_plan_reason, get()); }
  std::string to_json() const { return detail::text(plansmith_memory_plan_to_json, get()); }
  Report report() const { return Report::parse(to_json()); }
  std::string to_svg() const { return detail::text(plansmith_memory_plan_to_svg, get()); }

 private:
  friend class Problem;
  friend class Graph;

  template <class Function, class Source>
  Plan(Function plan, const Source *source, const Options &options, const Control &control)
      : Owner(detail::with_control(control, [&](const plansmith_control *limits) {
          const auto raw = options.raw();
          return Owner(made(plan, source, &raw, limits));
        })) {
    detail::call(plansmith_memory_plan_summary, get(), &summary_, sizeof summary_);
  }

  plansmith_memory_summary summary_{};
};

// Buffers that share one arena.
class Problem : public detail::Owner<plansmith_memory_problem, plansmith_memory_problem_free> {
 public:
  using Owner::Owner;
  Problem() : Owner(made(plansmith_memory_problem_new)) {}

  static Problem load(const std::string &file) {
    return Problem(made(plansmith_memory_problem_load, file.c_str()));
  }

  static Problem parse(const std::string &text) {
    return Problem(made(plansmith_memory_problem_parse, text.c_str()));
  }

  std::size_t add_buffer(const Buffer &buffer) {
    plansmith_memory_buffer raw;
    plansmith_memory_buffer_init(&raw, sizeof raw);
    raw.id = buffer.id.c_str();
    raw.lower = buffer.lower, raw.upper = buffer.upper;
    raw.bytes = buffer.size, raw.alignment = buffer.alignment;
    raw.offset = buffer.offset.value_or(raw.offset), raw.hint = buffer.hint.value_or(raw.hint);
    raw.gaps = buffer.gaps.data(), raw.gap_count = buffer.gaps.size();
    raw.device = buffer.device.c_str(), raw.uses = buffer.uses;
    return detail::value<std::size_t>(plansmith_memory_problem_add_buffer, get(), &raw);
  }

  Plan plan(const Options &options = {}, const Control &control = {}) const {
    return Plan(plansmith_memory_problem_plan, get(), options, control);
  }

  // The first rule that the offsets break; empty if they are valid.
  std::string check(const std::vector<std::uint64_t> &offsets, const Options &options = {}) const {
    const auto raw = options.raw();
    return detail::text(plansmith_memory_problem_check, get(), offsets.data(), offsets.size(), &raw);
  }

  // As plansmith_memory_problem_set_banks.
  void set_banks(const std::string &json) {
    detail::call(plansmith_memory_problem_set_banks, get(), json.c_str());
  }

  // As check, for a plan's JSON or table.
  std::string check_plan(const std::string &stored, const Options &options = {}) const {
    const auto raw = options.raw();
    return detail::text(plansmith_memory_problem_check_plan, get(), stored.c_str(), &raw);
  }

  std::string to_csv() const { return detail::text(plansmith_memory_problem_to_csv, get(), nullptr); }

  std::string to_csv(const Plan &plan) const {
    return detail::text(plansmith_memory_problem_to_csv, get(), plan.get());
  }

  void save(const std::string &file) const {
    detail::call(plansmith_memory_problem_save, get(), file.c_str());
  }
};

// Kernels in the order of their launch, and the tensors between them.
class Graph : public detail::Owner<plansmith_memory_graph, plansmith_memory_graph_free> {
 public:
  using Owner::Owner;
  explicit Graph(const std::string &device = "cpu", std::uint64_t alignment = 64)
      : Owner(made(plansmith_memory_graph_new, device.c_str(), alignment)) {}

  static Graph load(const std::string &file) {
    return Graph(made(plansmith_memory_graph_load, file.c_str()));
  }

  // An ONNX model or a graph's file, with settings as for plansmith_memory_report.
  static Graph load(const std::string &file, const std::string &settings) {
    return Graph(made(plansmith_memory_graph_import, file.c_str(), settings.c_str()));
  }

  static Graph parse(const std::string &text) {
    return Graph(made(plansmith_memory_graph_parse, text.c_str()));
  }

  std::size_t add_tensor(const Tensor &tensor) {
    plansmith_memory_tensor raw;
    plansmith_memory_tensor_init(&raw, sizeof raw);
    raw.name = tensor.name.c_str();
    raw.bytes = tensor.bytes, raw.alignment = tensor.alignment;
    raw.base = tensor.base.value_or(raw.base), raw.base_offset = tensor.base_offset;
    raw.role = static_cast<std::int32_t>(tensor.role);
    if (!tensor.device.empty()) raw.device = tensor.device.c_str();
    return detail::value<std::size_t>(plansmith_memory_graph_add_tensor, get(), &raw);
  }

  std::size_t add_kernel(const Kernel &kernel) {
    plansmith_memory_kernel raw;
    plansmith_memory_kernel_init(&raw, sizeof raw);
    raw.name = kernel.name.c_str();
    raw.inputs = kernel.inputs.data(), raw.input_count = kernel.inputs.size();
    raw.shape_inputs = kernel.shape_inputs.data(), raw.shape_input_count = kernel.shape_inputs.size();
    raw.outputs = kernel.outputs.data(), raw.output_count = kernel.outputs.size();
    raw.workspaces = kernel.workspaces.data(), raw.workspace_count = kernel.workspaces.size();
    raw.after = kernel.after.data(), raw.after_count = kernel.after.size();
    raw.stream = kernel.stream;
    if (!kernel.device.empty()) raw.device = kernel.device.c_str();
    return detail::value<std::size_t>(plansmith_memory_graph_add_kernel, get(), &raw);
  }

  void add_contiguous(const std::vector<std::size_t> &tensors) {
    detail::call(plansmith_memory_graph_add_contiguous, get(), tensors.data(), tensors.size());
  }

  std::size_t tensor(const std::string &name) const {
    return detail::value<std::size_t>(plansmith_memory_graph_find_tensor, get(), name.c_str());
  }

  std::size_t kernel(const std::string &name) const {
    return detail::value<std::size_t>(plansmith_memory_graph_find_kernel, get(), name.c_str());
  }

  Plan plan(const Options &options = {}, const Control &control = {}) const {
    return Plan(plansmith_memory_graph_plan, get(), options, control);
  }

  // The first rule that the offsets break; empty if they are valid.
  std::string check(const std::vector<std::uint64_t> &offsets, const Options &options = {}) const {
    const auto raw = options.raw();
    return detail::text(plansmith_memory_graph_check, get(), offsets.data(), offsets.size(), &raw);
  }

  // As check, for a plan's JSON or table, with its order and its banks.
  std::string check_plan(const std::string &stored, const Options &options = {}) const {
    const auto raw = options.raw();
    return detail::text(plansmith_memory_graph_check_plan, get(), stored.c_str(), &raw);
  }

  std::string to_json() const { return detail::text(plansmith_memory_graph_to_json, get()); }

  void save(const std::string &file) const { detail::call(plansmith_memory_graph_save, get(), file.c_str()); }
};

}  // namespace plansmith::memory
