// Layouts for pretraining, fine-tuning and LoRA.
#pragma once

#include "report.hpp"

namespace plansmith::train {

// Options are a JSON object, such as {"plans": 3}.
class Job : public detail::Owner<plansmith_train_job, plansmith_train_job_free> {
 public:
  using Owner::Owner;
  static Job parse(const std::string &yaml) { return Job(made(plansmith_train_job_parse, yaml.c_str())); }
  static Job load(const std::string &file) { return Job(made(plansmith_train_job_load, file.c_str())); }

  Report search(const std::string &options = "{}", const Control &control = {}) const {
    return report(control, plansmith_train_job_search, options.c_str());
  }
  Report sweep(const Control &control = {}) const { return report(control, plansmith_train_job_sweep); }
  // A tuner's space at "/configs", and its prior at "/prior".
  Report tuning(const Control &control = {}) const { return report(control, plansmith_train_job_tuning); }
  std::string to_html(const std::string &options = "{}", const Control &control = {}) const {
    return detail::with_control(control, [&](const plansmith_control *running) {
      return detail::text(plansmith_train_job_to_html, get(), options.c_str(), running);
    });
  }

 private:
  template <class Function, class... Arguments>
  Report report(const Control &control, Function function, Arguments... arguments) const {
    return detail::with_control(control, [&](const plansmith_control *running) {
      return Report(Report::made(function, get(), arguments..., running));
    });
  }
};

}  // namespace plansmith::train
