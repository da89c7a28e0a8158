// A result of any planner, read by JSON pointer.
#pragma once

#include "core.hpp"

namespace plansmith {

// What the command prints with --json. A pointer is as in "/rows/0/time_s".
class Report : public detail::Owner<plansmith_report, plansmith_report_free> {
 public:
  using Owner::Owner;
  static Report parse(const std::string &json) { return Report(made(plansmith_report_parse, json.c_str())); }

  // Whether there is a value other than null.
  bool has(const std::string &pointer) const {
    return detail::value<bool>(plansmith_report_has, get(), pointer.c_str());
  }
  double f64(const std::string &pointer) const {
    return detail::value<double>(plansmith_report_f64, get(), pointer.c_str());
  }
  std::uint64_t u64(const std::string &pointer) const {
    return figure(plansmith_report_u64, pointer.c_str());
  }
  bool boolean(const std::string &pointer) const {
    return detail::value<bool>(plansmith_report_bool, get(), pointer.c_str());
  }
  std::string text(const std::string &pointer) const {
    return detail::text(plansmith_report_text, get(), pointer.c_str());
  }
  std::size_t length(const std::string &pointer) const {
    return detail::value<std::size_t>(plansmith_report_length, get(), pointer.c_str());
  }
  std::string json(const std::string &pointer = "") const {
    return detail::text(plansmith_report_json, get(), pointer.c_str());
  }
};

}  // namespace plansmith
