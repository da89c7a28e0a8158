// The tuner: which configuration to measure next.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <sstream>
#include <vector>

#include "core.hpp"
#include "report.hpp"

namespace plansmith::tuning {

using Trial = plansmith_tuning_trial;

enum class Goal : std::int32_t { max = PLANSMITH_TUNING_MAX, min = PLANSMITH_TUNING_MIN };

enum class Strategy : std::int32_t {
  gaussian = PLANSMITH_TUNING_GAUSSIAN,
  trees = PLANSMITH_TUNING_TREES,
  random = PLANSMITH_TUNING_RANDOM,
  grid = PLANSMITH_TUNING_GRID,
};

// As plansmith_tuning_options; what is empty is not used.
struct Options {
  Goal goal = Goal::max;
  Strategy strategy = Strategy::gaussian;
  std::uint64_t seed = 0;
  std::size_t max_trials = 0, early_stopping = 0;
  std::vector<double> prior = {};
  std::string journal = {}, label = {};

  plansmith_tuning_options raw() const {
    plansmith_tuning_options raw;
    plansmith_tuning_options_init(&raw, sizeof raw);
    raw.goal = static_cast<std::int32_t>(goal);
    raw.strategy = static_cast<std::int32_t>(strategy);
    raw.seed = seed;
    raw.max_trials = max_trials;
    raw.early_stopping = early_stopping;
    if (!prior.empty()) raw.prior = prior.data();
    raw.prior_count = prior.size();
    if (!journal.empty()) raw.journal = journal.c_str();
    raw.label = label.c_str();
    return raw;
  }
};

// As plansmith_tuning_command.
struct Command {
  std::vector<std::string> words;
  std::string folder;
  std::string metric = {};
  double timeout_s = std::numeric_limits<double>::infinity();
  std::size_t parallel = 1;
};

class Space : public detail::Owner<plansmith_tuning_space, plansmith_tuning_space_free> {
 public:
  using Owner::Owner;
  // JSON in any form that `plansmith tune` reads.
  static Space parse(const std::string &json) {
    return Space(made(plansmith_tuning_space_parse, json.c_str()));
  }
  static Space load(const std::string &file) {
    return Space(made(plansmith_tuning_space_load, file.c_str()));
  }

  // 0 if the configurations are not counted.
  std::size_t size() const { return detail::value<std::size_t>(plansmith_tuning_space_config_count, get()); }
  std::string config(std::size_t index) const {
    return detail::text(plansmith_tuning_space_config, get(), index);
  }
};

class Tuner : public detail::Owner<plansmith_tuning_tuner, plansmith_tuning_tuner_free> {
 public:
  explicit Tuner(const Space &space, const Options &options = {}) : Owner(from(space, options.raw())) {}
  // The options are one JSON object, which may also have "objectives", "limits" and "noise".
  static Tuner with_options(const Space &space, const std::string &options) {
    return Tuner(made(plansmith_tuning_space_tuner, space.get(), options.c_str()));
  }

  // The configuration to try next, as JSON. Empty once the search is over.
  std::optional<std::string> suggest() {
    const auto config = detail::text(plansmith_tuning_tuner_suggest, get());
    return config.empty() ? std::nullopt : std::optional(config);
  }
  // The result is JSON: a number, an object of named metrics, the cause of a failure, or null.
  void observe(const std::string &config, const std::string &result) {
    detail::call(plansmith_tuning_tuner_observe, get(), config.c_str(), result.c_str());
  }
  // A value that is not finite is a failure.
  void observe(const std::string &config, double value) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(std::numeric_limits<double>::max_digits10);
    text << value;
    observe(config, std::isfinite(value) ? text.str() : "null");
  }
  std::string config(std::size_t index) const {
    return detail::text(plansmith_tuning_tuner_config, get(), index);
  }
  std::size_t index_of(const std::string &config) {
    return detail::value<std::size_t>(plansmith_tuning_tuner_index_of, get(), config.c_str());
  }
  // Makes a configuration pending, as if it had been asked for.
  void claim(std::size_t index) { detail::call(plansmith_tuning_tuner_claim, get(), index); }

  // Empty when all configurations are spent or a limit is reached.
  std::optional<std::size_t> ask() {
    const auto index = detail::value<std::size_t>(plansmith_tuning_tuner_ask, get());
    return index == SIZE_MAX ? std::nullopt : std::optional(index);
  }
  // A value that is not finite is a failure.
  void tell(std::size_t index, double value) {
    detail::call(plansmith_tuning_tuner_tell, get(), index, value);
  }
  void tell_metrics(std::size_t index, const std::string &result) {
    detail::call(plansmith_tuning_tuner_tell_metrics, get(), index, result.c_str());
  }
  void fail(std::size_t index, const std::string &cause) {
    detail::call(plansmith_tuning_tuner_fail, get(), index, cause.c_str());
  }
  // Takes back a pending trial that will give no result.
  void release(std::size_t index) { detail::call(plansmith_tuning_tuner_release, get(), index); }

  // Runs a program for each trial. Of the control only `progress` applies.
  void run(const Command &command, const Control &control = {}) {
    std::vector<const char *> words;
    for (const auto &word : command.words) words.push_back(word.c_str());
    plansmith_tuning_command raw;
    plansmith_tuning_command_init(&raw, sizeof raw);
    raw.words = words.data();
    raw.word_count = words.size();
    raw.folder = command.folder.c_str();
    if (!command.metric.empty()) raw.metric = command.metric.c_str();
    raw.timeout_s = command.timeout_s;
    raw.parallel = command.parallel;
    detail::with_control(control, [&](const plansmith_control *limits) {
      detail::call(plansmith_tuning_tuner_run, get(), &raw, limits);
      return true;
    });
  }

  // Empty until a trial succeeds.
  std::optional<Trial> best() const {
    const auto trial = detail::value<Trial>(plansmith_tuning_tuner_best, get());
    return trial.index == SIZE_MAX ? std::nullopt : std::optional(trial);
  }
  std::vector<Trial> trials() const {
    return list<Trial>(plansmith_tuning_tuner_trial_count, plansmith_tuning_tuner_trial);
  }
  // What `plansmith tune --json` prints: /best/config, /best/interval, /front and the rest.
  Report report() const { return Report(Report::made(plansmith_tuning_tuner_report, get())); }
  std::string to_html() const { return detail::text(plansmith_tuning_tuner_to_html, get()); }
  std::string to_json() const { return detail::text(plansmith_tuning_tuner_to_json, get()); }
  std::string to_svg() const { return detail::text(plansmith_tuning_tuner_to_svg, get()); }

 private:
  explicit Tuner(plansmith_tuning_tuner *tuner) : Owner(tuner) {}
  static plansmith_tuning_tuner *from(const Space &space, const plansmith_tuning_options &options) {
    return made(plansmith_tuning_tuner_new, space.get(), &options);
  }
};

}  // namespace plansmith::tuning
