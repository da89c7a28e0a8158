// The graph runtime: the host's kernels, run inside the planned arena.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>

#include "memory.hpp"

namespace plansmith::runtime {

using View = plansmith_runtime_view;
using Call = plansmith_runtime_call;
using Transfer = plansmith_runtime_transfer;
using Shape = std::vector<std::int64_t>;

// Fails by throwing. The run stops, and the exception is thrown again once the library has
// returned.
using Callback = std::function<void(const Call &)>;

// For infer and settle.
inline void set_shape(View &view, std::initializer_list<std::int64_t> shape, std::uint64_t element_bytes) {
  if (shape.size() > PLANSMITH_RUNTIME_MAX_RANK) throw Error(PLANSMITH_ERROR_LIMIT, "too many dimensions");
  const bool is_empty = std::find(shape.begin(), shape.end(), 0) != shape.end();
  std::uint64_t bytes = is_empty ? 0 : element_bytes;
  for (const auto extent : shape) {
    if (extent < 0) throw Error(PLANSMITH_ERROR_INVALID, "a dimension is negative");
    if (bytes > 0 && static_cast<std::uint64_t>(extent) > UINT64_MAX / bytes)
      throw Error(PLANSMITH_ERROR_LIMIT, "the shape has more than 2^64 bytes");
    bytes *= static_cast<std::uint64_t>(extent);
  }
  view.rank = shape.size(), view.bytes = bytes;
  std::copy(shape.begin(), shape.end(), view.shape);
}

// As plansmith_runtime_kernel. With no launch it is skipped.
struct Kernel {
  Callback launch = {}, infer = {}, resize = {}, settle = {};
  bool reads_values = false;
};

// As plansmith_runtime_host; what is left empty has its default.
struct Host {
  std::function<void *(const char *device, std::uint64_t bytes, std::uint64_t alignment)> allocate = {};
  std::function<void(const char *device, void *data, std::uint64_t bytes)> free = {};
  std::function<void(const Transfer &)> copy = {};
  std::function<void(const char *device)> synchronize = {};
  std::function<void(const char *device, std::uint32_t stream, const char *on_device,
                     std::uint32_t on_stream)>
      wait = {};
};

// As plansmith_runtime_options.
struct Options {
  bool pipelined = true, replay = false;
  std::optional<std::uint64_t> capacity = {};
  std::string plan = {};
  bool separate_outputs = false;
};

// As plansmith_runtime_binding; an empty device is the tensor's own.
struct Binding {
  void *data = nullptr;
  std::uint64_t bytes = 0;
  Shape shape = {};
  std::string device = {};
  std::uint32_t format = 0;
};

// A graph and the host's code for it. Move it into a Runtime.
class Program {
 public:
  explicit Program(const memory::Graph &graph)
      : handle_(detail::make<Handle>(plansmith_runtime_program_new, graph.get())) {}

  void set_kernel(std::size_t index, Kernel kernel) { kernels_[index] = std::move(kernel); }
  void set_graph_launch(Callback launch) { whole_ = std::move(launch); }
  void set_debug(Callback debug) { debug_ = std::move(debug); }

  void describe(std::size_t tensor, const Shape &shape, std::uint32_t format = 0) {
    detail::call(plansmith_runtime_program_describe, handle_.get(), tensor, shape.data(), shape.size(),
                 format);
  }

 private:
  friend class Runtime;
  using Handle = detail::Handle<plansmith_runtime_program, plansmith_runtime_program_free>;
  Handle handle_;
  std::map<std::size_t, Kernel> kernels_;
  Callback whole_, debug_;
};

// A compiled program. See the C functions of the same names.
class Runtime {
 public:
  explicit Runtime(Program program, Host host = {}, const Options &options = {}, const Control &control = {})
      : state_(std::make_unique<State>(std::move(program), std::move(host))) {
    const auto raw_program = state_->raw_program();
    const auto raw_host = state_->raw_host();
    plansmith_runtime_options raw;
    plansmith_runtime_options_init(&raw, sizeof raw);
    raw.pipelined = options.pipelined, raw.replay = options.replay;
    raw.capacity = options.capacity.value_or(raw.capacity);
    if (!options.plan.empty()) raw.plan = options.plan.c_str();
    raw.separate_outputs = options.separate_outputs;
    state_->handle = detail::with_control(control, [&](const plansmith_control *limits) {
      return detail::make<Handle>(plansmith_runtime_program_compile, raw_program.get(), &raw_host, &raw,
                                  limits);
    });
  }

  void bind(std::size_t tensor, const Binding &binding) {
    plansmith_runtime_binding raw;
    plansmith_runtime_binding_init(&raw, sizeof raw);
    raw.data = binding.data, raw.bytes = binding.bytes, raw.format = binding.format;
    raw.shape = binding.shape.data(), raw.rank = binding.shape.size();
    if (!binding.device.empty()) raw.device = binding.device.c_str();
    detail::call(plansmith_runtime_bind, get(), tensor, &raw);
  }

  void run() {
    rethrowing([&] { detail::call(plansmith_runtime_run, get()); });
  }
  void run_traced() {
    rethrowing([&] { detail::call(plansmith_runtime_run_traced, get()); });
  }
  void release() {
    rethrowing([&] { detail::call(plansmith_runtime_release, get()); });
  }
  void release_arena() {
    rethrowing([&] { detail::call(plansmith_runtime_release_arena, get()); });
  }
  std::string plan_json() const { return detail::text(plansmith_runtime_plan_json, get()); }
  std::string chrome_trace() const { return detail::text(plansmith_runtime_chrome_trace, get()); }
  std::string dry_run() {
    return rethrowing([&] { return detail::text(plansmith_runtime_dry_run, get()); });
  }

  std::uint64_t dry_run_bytes(const std::string &device) {
    return rethrowing(
        [&] { return detail::value<std::uint64_t>(plansmith_runtime_dry_run_bytes, get(), device.c_str()); });
  }

  View output(std::size_t tensor) const {
    return detail::value<View>(plansmith_runtime_output, get(), tensor);
  }

  View take_output(std::size_t tensor) {
    return rethrowing([&] { return detail::value<View>(plansmith_runtime_take_output, get(), tensor); });
  }

  const plansmith_runtime *get() const { return state_->handle.get(); }

 private:
  using Handle = detail::Handle<plansmith_runtime, plansmith_runtime_free>;

  // What the callbacks point to, at an address that a move of the runtime does not change.
  struct State {
    State(Program given_program, Host given_host)
        : program(std::move(given_program)), host(std::move(given_host)) {}

    Program program;
    Host host;
    std::vector<Kernel> kernels;
    std::mutex mutex;
    std::exception_ptr thrown;
    Handle handle;  // Last, so that it goes first: freeing it calls the host.

    template <class Body>
    static std::int32_t guarded(void *user, Body body) noexcept {
      State &state = *static_cast<State *>(user);
      try {
        body(state);
        return 0;
      } catch (...) {
        const std::lock_guard<std::mutex> lock(state.mutex);
        if (!state.thrown) state.thrown = std::current_exception();
        return 1;
      }
    }

    template <Callback Kernel::*Stage>
    static plansmith_runtime_call_fn stage(const Kernel &kernel) {
      if (!(kernel.*Stage)) return nullptr;
      return [](const Call *call, void *user) {
        return guarded(user, [&](State &state) { (state.kernels[call->kernel].*Stage)(*call); });
      };
    }

    template <Callback Program::*Hook>
    plansmith_runtime_call_fn hook() const {
      if (!(program.*Hook)) return nullptr;
      return [](const Call *call, void *user) {
        return guarded(user, [&](State &state) { (state.program.*Hook)(*call); });
      };
    }

    Program::Handle raw_program() {
      auto made = std::move(program.handle_);
      for (auto &[index, kernel] : program.kernels_) {
        plansmith_runtime_kernel raw;
        plansmith_runtime_kernel_init(&raw, sizeof raw);
        raw.launch = stage<&Kernel::launch>(kernel), raw.infer = stage<&Kernel::infer>(kernel);
        raw.resize = stage<&Kernel::resize>(kernel), raw.settle = stage<&Kernel::settle>(kernel);
        raw.user = this, raw.reads_values = kernel.reads_values;
        detail::call(plansmith_runtime_program_set_kernel, made.get(), index, &raw);
        kernels.resize(index);
        kernels.push_back(std::move(kernel));
      }
      detail::call(plansmith_runtime_program_set_graph_launch, made.get(), hook<&Program::whole_>(), this);
      detail::call(plansmith_runtime_program_set_debug, made.get(), hook<&Program::debug_>(), this);
      return made;
    }

    plansmith_runtime_host raw_host() {
      plansmith_runtime_host raw;
      plansmith_runtime_host_init(&raw, sizeof raw);
      raw.user = this;
      if (host.allocate)
        raw.allocate = [](const char *device, std::uint64_t bytes, std::uint64_t alignment, void *user) {
          void *data = nullptr;
          guarded(user, [&](State &state) { data = state.host.allocate(device, bytes, alignment); });
          return data;
        };
      if (host.free)
        raw.free = [](const char *device, void *data, std::uint64_t bytes, void *user) {
          guarded(user, [&](State &state) { state.host.free(device, data, bytes); });
        };
      if (host.copy)
        raw.copy = [](const Transfer *transfer, void *user) {
          return guarded(user, [&](State &state) { state.host.copy(*transfer); });
        };
      if (host.synchronize)
        raw.synchronize = [](const char *device, void *user) {
          return guarded(user, [&](State &state) { state.host.synchronize(device); });
        };
      if (host.wait)
        raw.wait = [](const char *device, std::uint32_t stream, const char *on_device,
                      std::uint32_t on_stream, void *user) {
          return guarded(user, [&](State &state) { state.host.wait(device, stream, on_device, on_stream); });
        };
      return raw;
    }
  };

  // Throws what a callback threw during `body`, in place of the library's error.
  template <class Body>
  auto rethrowing(Body body) -> decltype(body()) {
    const auto rethrow = [&] {
      std::unique_lock<std::mutex> lock(state_->mutex);
      if (const auto thrown = std::exchange(state_->thrown, nullptr)) std::rethrow_exception(thrown);
    };
    try {
      if constexpr (std::is_void_v<decltype(body())>) {
        body();
        rethrow();
      } else {
        return body();
      }
    } catch (const Error &) {
      rethrow();
      throw;
    }
  }

  std::unique_ptr<State> state_;
};

}  // namespace plansmith::runtime
