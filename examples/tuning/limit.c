/* Finds the most accurate step for integrating a pendulum, within a limit on the steps taken. */
#include <plansmith.h>
#include <stdio.h>
#include <stdlib.h>

static plansmith_error *error;

static void check(plansmith_code code) {
  if (!code) return;
  fprintf(stderr, "%s\n", plansmith_error_message(error));
  exit(1);
}

/* Euler's method adds energy to the swing. */
static void measure(double step, char *result, size_t size) {
  double angle = 1, speed = 0;
  int steps = 0;
  for (; steps * step < 10; ++steps) {
    const double before = angle;
    angle += step * speed;
    speed -= step * before;
  }
  snprintf(result, size, "{\"drift\": %g, \"steps\": %d}", angle * angle + speed * speed - 1, steps);
}

int main(void) {
  const char *parameters =
      "{\"plansmith_space\": 2, \"parameters\": {\"step\": {\"low\": 1e-4, \"high\": 0.5, \"log\": true}}}";
  const char *options =
      "{\"objectives\": {\"drift\": \"min\"}, \"limits\": [\"steps <= 2000\"], \"max_trials\": 15}";
  plansmith_tuning_space *space;
  plansmith_tuning_tuner *tuner;
  plansmith_report *report;
  char *config, result[100];
  double step;
  check(plansmith_tuning_space_parse(parameters, &space, &error));
  check(plansmith_tuning_space_tuner(space, options, &tuner, &error));
  for (check(plansmith_tuning_tuner_suggest(tuner, &config, &error)); *config;
       check(plansmith_tuning_tuner_suggest(tuner, &config, &error))) {
    check(plansmith_report_parse(config, &report, &error));
    check(plansmith_report_f64(report, "/step", &step, &error));
    measure(step, result, sizeof result);
    check(plansmith_tuning_tuner_observe(tuner, config, result, &error));
    plansmith_report_free(report);
    plansmith_string_free(config);
  }
  check(plansmith_tuning_tuner_report(tuner, &report, &error));
  check(plansmith_report_f64(report, "/best/config/step", &step, &error));
  printf("the best step is %.4f\n", step);
  plansmith_report_free(report);
  plansmith_string_free(config);
  plansmith_tuning_tuner_free(tuner);
  plansmith_tuning_space_free(space);
  return 0;
}
