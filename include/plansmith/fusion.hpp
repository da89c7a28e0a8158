// Cascades of einsums, whole models and uneven tiles. plansmith.h documents each call.
#pragma once

#include <string>

#include "mapper.hpp"
#include "report.hpp"

namespace plansmith::mapping {

// Options are a JSON object, such as {"objective": "energy", "curve": true}.
inline Report fuse(const Inputs &inputs, const std::string &options = "{}", const Control &control = {}) {
  return detail::with_control(control, [&](const plansmith_control *limits) {
    return Report(Report::made(plansmith_mapping_inputs_fuse, inputs.get(), options.c_str(), limits));
  });
}

// The chart of a result of fuse.
inline std::string fused_to_svg(const Report &fused) {
  return detail::text(plansmith_mapping_fused_to_svg, fused.json().c_str());
}

inline Report search_uneven(const Problem &problem, const Options &options = {},
                            const Control &control = {}) {
  const auto raw = options.raw();
  return detail::with_control(control, [&](const plansmith_control *limits) {
    return Report(Report::made(plansmith_mapping_problem_search_uneven, problem.get(), &raw, limits));
  });
}

}  // namespace plansmith::mapping
