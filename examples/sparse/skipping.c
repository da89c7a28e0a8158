/* The work that a sparse design skips, at two densities. Run it from the repository's root. */
#include <inttypes.h>
#include <plansmith.h>
#include <stdio.h>

static int report(const plansmith_mapping_problem *given, double density, plansmith_error **error) {
  plansmith_mapping_problem *problem = NULL;
  plansmith_mapping_evaluation *evaluation = NULL;
  plansmith_mapping_summary summary;

  const int failed =
      plansmith_mapping_problem_with_density(given, "A", "hypergeometric", density, &problem, error) ||
      plansmith_mapping_problem_evaluate(problem, NULL, &evaluation, error) ||
      plansmith_mapping_evaluation_summary(evaluation, &summary, sizeof summary, error);
  if (!failed) {
    printf("at %.1f: %" PRIu64 " of %" PRIu64 " computes run, in %" PRIu64 " cycles\n", density,
           summary.computes, summary.algorithmic_computes, summary.cycles);
  }
  plansmith_mapping_evaluation_free(evaluation);
  plansmith_mapping_problem_free(problem);
  return failed;
}

int main(void) {
  const char *files[] = {"examples/sparse/accelerator.yaml", "examples/sparse/gemm.yaml",
                         "examples/sparse/mapping.yaml"};
  plansmith_mapping_problem *problem = NULL;
  plansmith_error *error = NULL;

  const int failed = plansmith_mapping_problem_load(files, 3, &problem, &error) ||
                     report(problem, 0.1, &error) || report(problem, 0.5, &error);
  if (failed) fprintf(stderr, "%s\n", plansmith_error_message(error));
  plansmith_error_free(error);
  plansmith_mapping_problem_free(problem);
  return failed;
}
