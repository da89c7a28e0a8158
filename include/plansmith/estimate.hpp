// Estimating the time and memory of LLM training and generation runs.
#pragma once

#include "core.hpp"

namespace plansmith::estimate {

using Estimate = plansmith_estimate_row;

// An estimate for each row of a CSV table.
class Estimates : public detail::Owner<plansmith_estimate_table, plansmith_estimate_table_free> {
 public:
  using Owner::Owner;
  static Estimates parse(const std::string &csv) {
    return Estimates(made(plansmith_estimate_table_parse, csv.c_str()));
  }
  static Estimates load(const std::string &file) {
    return Estimates(made(plansmith_estimate_table_load, file.c_str()));
  }

  std::vector<Estimate> rows() const {
    return list<Estimate>(plansmith_estimate_table_row_count, plansmith_estimate_table_row);
  }
  std::string to_json() const { return detail::text(plansmith_estimate_table_to_json, get()); }
};

}  // namespace plansmith::estimate
