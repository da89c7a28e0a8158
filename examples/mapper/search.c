/* The mapping with the least energy. Run it from the repository's root. */
#include <inttypes.h>
#include <plansmith.h>
#include <stdio.h>

int main(void) {
  const char *files[] = {"examples/mapping/accelerator.yaml", "examples/mapping/tables.yaml",
                         "examples/mapper/layers/4-classifier.yaml"};
  plansmith_mapping_problem *problem = NULL;
  plansmith_mapping_solution *solution = NULL;
  plansmith_mapping_evaluation *evaluation = NULL;
  plansmith_error *error = NULL;
  plansmith_mapping_outcome outcome;
  plansmith_mapping_summary summary;

  plansmith_mapping_options options;
  plansmith_mapping_options_init(&options, sizeof options);
  options.objectives = "energy";
  plansmith_control control;
  plansmith_control_init(&control, sizeof control);
  control.seconds = 1;

  const int failed = plansmith_mapping_problem_load(files, 3, &problem, &error) ||
                     plansmith_mapping_problem_search(problem, &options, &control, &solution, &error) ||
                     plansmith_mapping_solution_outcome(solution, &outcome, sizeof outcome, &error) ||
                     plansmith_mapping_solution_evaluation(solution, &evaluation, &error) ||
                     plansmith_mapping_evaluation_summary(evaluation, &summary, sizeof summary, &error);
  if (failed) {
    fprintf(stderr, "%s\n", plansmith_error_message(error));
  } else {
    printf("%.2f uJ in %" PRIu64 " cycles, %s\n", summary.energy_pj / 1e6, summary.cycles,
           outcome.status == PLANSMITH_STATUS_OPTIMAL ? "proved optimal" : "not proved");
  }
  plansmith_error_free(error);
  plansmith_mapping_evaluation_free(evaluation);
  plansmith_mapping_solution_free(solution);
  plansmith_mapping_problem_free(problem);
  return failed;
}
