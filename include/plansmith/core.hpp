// What every module's C++ layer shares: errors, handles and the control of a search.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "../plansmith.h"

namespace plansmith {

inline std::string version() { return plansmith_version(); }

// Thrown when a call fails. code() is a PLANSMITH_ERROR_ value.
class Error : public std::runtime_error {
 public:
  Error(plansmith_code code, const std::string &message) : std::runtime_error(message), code_(code) {}
  plansmith_code code() const noexcept { return code_; }

 private:
  plansmith_code code_;
};

enum class Status : std::int32_t {
  unknown = PLANSMITH_STATUS_UNKNOWN,
  optimal = PLANSMITH_STATUS_OPTIMAL,
  feasible = PLANSMITH_STATUS_FEASIBLE,
  infeasible = PLANSMITH_STATUS_INFEASIBLE,
};

using Progress = plansmith_progress;

// As plansmith_control. An exception from `progress` cancels the search and is thrown again
// once the library has returned.
struct Control {
  double seconds = 5;
  std::uint64_t evaluations = 0;
  std::uint64_t seed = 0;
  std::size_t threads = 0;
  std::function<bool(const Progress &)> progress;
};

namespace detail {

template <auto Free>
struct Deleter {
  template <class T>
  void operator()(T *handle) const noexcept {
    Free(handle);
  }
};

template <class T, auto Free>
using Handle = std::unique_ptr<T, Deleter<Free>>;

// Calls function(arguments..., &error) and throws the error.
template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  plansmith_error *raw = nullptr;
  const plansmith_code code = function(arguments..., &raw);
  const Handle<plansmith_error, plansmith_error_free> error(raw);
  if (code != PLANSMITH_OK) throw Error(code, plansmith_error_message(raw));
}

// Calls a function whose last output is a T.
template <class T, class Function, class... Arguments>
T value(Function function, Arguments... arguments) {
  T output{};
  call(function, arguments..., &output);
  return output;
}

// Calls a function whose last output is a handle, owned by the Handle type H.
template <class H, class Function, class... Arguments>
H make(Function function, Arguments... arguments) {
  return H(value<typename H::pointer>(function, arguments...));
}

// Calls a function whose last output is text.
template <class Function, class... Arguments>
std::string text(Function function, Arguments... arguments) {
  return make<Handle<char, plansmith_string_free>>(function, arguments...).get();
}

// The base of a class that owns one handle. It moves and does not copy.
template <class T, auto Free>
class Owner {
 public:
  // Takes over a handle from the C interface.
  explicit Owner(T *handle) noexcept : handle_(handle) {}
  T *get() noexcept { return handle_.get(); }
  const T *get() const noexcept { return handle_.get(); }

  // Calls a function whose last output is a new handle of this type.
  template <class Function, class... Arguments>
  static T *made(Function function, Arguments... arguments) {
    return value<T *>(function, arguments...);
  }

 protected:
  template <class Function, class... Arguments>
  std::uint64_t figure(Function function, Arguments... arguments) const {
    return value<std::uint64_t>(function, get(), arguments...);
  }

  template <class Item, class Count, class Read>
  std::vector<Item> list(Count count, Read read) const {
    std::vector<Item> items(value<std::size_t>(count, get()));
    for (std::size_t index = 0; index < items.size(); ++index) call(read, get(), index, &items[index]);
    return items;
  }

 private:
  Handle<T, Free> handle_;
};

// Returns search(const plansmith_control *), unless the progress callback threw.
template <class Search>
auto with_control(const Control &control, Search search) {
  struct State {
    const Control &control;
    std::exception_ptr thrown;
  } state{control, nullptr};

  plansmith_control raw;
  plansmith_control_init(&raw, sizeof raw);
  raw.seconds = control.seconds;
  raw.evaluations = control.evaluations;
  raw.seed = control.seed;
  raw.threads = control.threads;
  if (control.progress) {
    raw.user = &state;
    raw.progress = [](const plansmith_progress *progress, void *user) noexcept {
      auto &running = *static_cast<State *>(user);
      try {
        return running.control.progress(*progress);
      } catch (...) {
        running.thrown = std::current_exception();
        return false;
      }
    };
  }
  try {
    auto result = search(static_cast<const plansmith_control *>(&raw));
    if (!state.thrown) return result;
  } catch (const Error &) {
    if (!state.thrown) throw;
  }
  std::rethrow_exception(state.thrown);
}

}  // namespace detail
}  // namespace plansmith
