/* The cost of a mapping, from Timeloop's files. Run it from the repository's root. */
#include <inttypes.h>
#include <plansmith.h>
#include <stdio.h>

int main(void) {
  const char *files[] = {"examples/mapping/accelerator.yaml", "examples/mapping/tables.yaml",
                         "examples/mapping/conv.yaml", "examples/mapping/mapping.yaml"};
  plansmith_mapping_problem *problem = NULL;
  plansmith_mapping_evaluation *evaluation = NULL;
  plansmith_error *error = NULL;
  plansmith_mapping_summary summary;
  plansmith_mapping_accesses inputs;

  const int failed =
      plansmith_mapping_problem_load(files, 4, &problem, &error) ||
      plansmith_mapping_problem_evaluate(problem, NULL, &evaluation, &error) ||
      plansmith_mapping_evaluation_summary(evaluation, &summary, sizeof summary, &error) ||
      plansmith_mapping_evaluation_accesses(evaluation, "DRAM", "Inputs", &inputs, sizeof inputs, &error);
  if (failed) {
    fprintf(stderr, "%s\n", plansmith_error_message(error));
  } else {
    printf("%" PRIu64 " cycles, %.1f uJ, %" PRIu64 " inputs read from DRAM\n", summary.cycles,
           summary.energy_pj / 1e6, inputs.reads);
  }
  plansmith_error_free(error);
  plansmith_mapping_evaluation_free(evaluation);
  plansmith_mapping_problem_free(problem);
  return failed;
}
