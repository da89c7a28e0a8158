// The tuner through C++, and the edges of its C interface.
#include <cmath>
#include <filesystem>
#include <plansmith.hpp>
#include <random>

#include "check.h"

namespace tuning = plansmith::tuning;

int main() {
  const char *text = R"([{"a": 1}, {"a": 2}, {"a": 3, "b": "x"}])";
  const auto space = tuning::Space::parse(text);
  CHECK(space.size() == 3 && space.config(1) == R"({"a": 2})");
  const auto folder =
      std::filesystem::temp_directory_path() / ("plansmith-" + std::to_string(std::random_device{}()));
  std::filesystem::create_directory(folder);

  tuning::Options options;
  options.goal = tuning::Goal::min;
  options.prior = {3, 1, NAN};
  options.journal = (folder / "journal.jsonl").string();
  {
    tuning::Tuner tuner(space, options);
    CHECK(!tuner.best() && tuner.ask() == 1u);
    tuner.release(1);
    tuner.fail(1, "out of memory");
    tuner.tell(2, 7);
  }
  tuning::Tuner resumed(space, options);
  CHECK(std::isnan(resumed.trials().at(0).value) && resumed.best()->index == 2);
  CHECK(resumed.to_json().find("out of memory") != std::string::npos);
  resumed.run({{"echo", "time=5", "{config}"}, folder.string(), "time"});
  CHECK(!resumed.ask() && resumed.best()->value == 5);
  CHECK(resumed.to_json().find("out of memory") == std::string::npos);
  CHECK(resumed.to_svg().find("Convergence") != std::string::npos);

  const char *words[] = {"false"};
  plansmith_tuning_command command;
  CHECK_OK(plansmith_tuning_command_init(&command, sizeof command));
  command.words = words;
  command.word_count = 1;
  command.folder = folder.c_str();
  char *json = nullptr;
  CHECK_OK(plansmith_tune_json(text, &command, nullptr, nullptr, &json, nullptr));
  CHECK(std::string(json).find(R"("status":"infeasible")") != std::string::npos);
  plansmith_string_free(json);
  CHECK(plansmith_tune_json(text, nullptr, nullptr, nullptr, &json, nullptr) == PLANSMITH_ERROR_INVALID &&
        !json);
  std::filesystem::remove_all(folder);

  const auto ranges = tuning::Space::parse(
      R"({"plansmith_space": 2, "parameters": {"x": {"type": "float", "low": 0, "high": 1}}})");
  auto pair =
      tuning::Tuner::with_options(ranges, R"({"objectives": {"a": "max", "b": "min"}, "max_trials": 2})");
  const auto known = pair.index_of(R"({"x": 0.25})");
  pair.claim(known);
  pair.observe(*pair.suggest(), R"({"a": 2, "b": 2})");
  pair.tell_metrics(known, R"({"a": 1, "b": 1})");
  CHECK(ranges.size() == 0 && !pair.suggest() && pair.config(known) == R"({"x":0.25})");
  CHECK(pair.report().f64("/front/1/config/x") == 0.25);
  CHECK(pair.to_html().find("Pareto front") != std::string::npos);

  plansmith_tuning_options raw;
  plansmith_tuning_options_init(&raw, sizeof raw);
  raw.strategy = -1;
  plansmith_tuning_tuner *none = nullptr;
  CHECK(plansmith_tuning_tuner_new(space.get(), &raw, &none, nullptr) == PLANSMITH_ERROR_INVALID && !none);
}
