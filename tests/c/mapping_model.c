/* The cost model through the C interface: building, failing and scoring. */
#include <math.h>
#include <plansmith.h>
#include <string.h>

#include "check.h"

/* A dot product of 8 terms, from a buffer of 5 words under DRAM. */
static plansmith_mapping_problem *dot_product(void) {
  plansmith_mapping_workload *workload;
  plansmith_mapping_architecture *architecture;
  plansmith_mapping_problem *problem;
  plansmith_mapping_level buffer;
  const char *k[] = {"K"};
  CHECK_OK(plansmith_mapping_workload_new(&workload, NULL));
  CHECK_OK(plansmith_mapping_workload_add_dimension(workload, "K", 8, NULL));
  CHECK_OK(plansmith_mapping_workload_add_tensor(workload, "A", false, NULL));
  CHECK_OK(plansmith_mapping_workload_add_tensor(workload, "Z", true, NULL));
  CHECK_OK(plansmith_mapping_workload_add_rank(workload, "A", k, NULL, 1, NULL));
  CHECK(plansmith_mapping_workload_add_rank(workload, "B", k, NULL, 1, NULL) != PLANSMITH_OK);
  CHECK_OK(plansmith_mapping_level_init(&buffer, sizeof buffer));
  buffer.entries = 5;
  CHECK_OK(plansmith_mapping_architecture_new("MAC", NULL, &architecture, NULL));
  CHECK_OK(plansmith_mapping_architecture_add_level(architecture, "Buffer", &buffer, NULL));
  CHECK_OK(plansmith_mapping_architecture_add_level(architecture, "DRAM", NULL, NULL));
  CHECK_OK(plansmith_mapping_problem_new(architecture, workload, &problem, NULL));
  plansmith_mapping_architecture_free(architecture);
  plansmith_mapping_workload_free(workload);
  return problem;
}

static plansmith_mapping_nest *tiled(uint64_t inner) {
  plansmith_mapping_nest *nest;
  const int32_t time = PLANSMITH_MAPPING_AXIS_TIME;
  CHECK_OK(plansmith_mapping_nest_new(&nest, NULL));
  CHECK_OK(plansmith_mapping_nest_add_loop(nest, "Buffer", "K", inner, time, NULL));
  CHECK_OK(plansmith_mapping_nest_add_loop(nest, "DRAM", "K", 8 / inner, time, NULL));
  return nest;
}

int main(void) {
  plansmith_mapping_problem *problem = dot_product();
  plansmith_mapping_nest *fits = tiled(4), *too_large = tiled(8);
  plansmith_mapping_evaluation *evaluation;
  plansmith_mapping_summary summary;
  plansmith_mapping_accesses accesses;
  plansmith_error *error = NULL;

  CHECK_OK(plansmith_mapping_problem_evaluate(problem, fits, &evaluation, NULL));
  CHECK_OK(plansmith_mapping_evaluation_summary(evaluation, &summary, sizeof summary, NULL));
  CHECK(summary.invalid == PLANSMITH_MAPPING_VALID && summary.cycles == 8);
  CHECK_OK(
      plansmith_mapping_evaluation_accesses(evaluation, "Buffer", "Z", &accesses, sizeof accesses, NULL));
  CHECK(accesses.reads == 7 && accesses.updates == 8);
  plansmith_mapping_evaluation_free(evaluation);

  CHECK_OK(plansmith_mapping_problem_evaluate(problem, too_large, &evaluation, NULL));
  CHECK_OK(plansmith_mapping_evaluation_summary(evaluation, &summary, sizeof summary, NULL));
  CHECK(summary.invalid == PLANSMITH_MAPPING_INVALID_CAPACITY);
  CHECK(summary.needed == 9 && summary.available == 5);
  plansmith_mapping_evaluation_free(evaluation);

  CHECK(plansmith_mapping_problem_evaluate(problem, NULL, &evaluation, &error) != PLANSMITH_OK);
  CHECK(evaluation == NULL && strstr(plansmith_error_message(error), "mapping"));
  plansmith_error_free(error);

  plansmith_mapping_evaluator *evaluator;
  plansmith_mapping_score scores[2];
  uint32_t rows[2][12];
  size_t length;
  CHECK_OK(plansmith_mapping_evaluator_new(problem, &evaluator, NULL));
  CHECK_OK(plansmith_mapping_evaluator_row_length(evaluator, &length, NULL));
  CHECK(length == 12);
  CHECK_OK(plansmith_mapping_evaluator_encode(evaluator, fits, rows[0], length, NULL));
  CHECK_OK(plansmith_mapping_evaluator_encode(evaluator, too_large, rows[1], length, NULL));
  CHECK_OK(plansmith_mapping_evaluator_score(evaluator, &rows[0][0], 2, 0, scores, NULL));
  CHECK(scores[0].cycles == 8 && scores[0].invalid == PLANSMITH_MAPPING_VALID);
  CHECK(isinf(scores[1].energy_pj) && scores[1].invalid == PLANSMITH_MAPPING_INVALID_CAPACITY);
  plansmith_mapping_evaluator_free(evaluator);

  char *files, *mapping, *result, both[4096];
  CHECK_OK(plansmith_mapping_problem_to_yaml(problem, &files, NULL));
  CHECK_OK(plansmith_mapping_problem_nest_to_yaml(problem, fits, &mapping, NULL));
  snprintf(both, sizeof both, "%s%s", files, mapping);
  CHECK_OK(plansmith_map_eval_json(both, &result, NULL));
  CHECK(strstr(result, "\"cycles\":8,"));
  plansmith_string_free(files);
  plansmith_string_free(mapping);
  plansmith_string_free(result);

  plansmith_mapping_nest_free(fits);
  plansmith_mapping_nest_free(too_large);
  plansmith_mapping_problem_free(problem);
  return 0;
}
