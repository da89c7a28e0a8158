#include <plansmith.h>
#include <string.h>

#include "check.h"

static void add_layout(plansmith_placement_builder *builder, const char *call, uint32_t dp,
                       uint64_t time_us) {
  plansmith_placement_layout layout;
  CHECK_OK(plansmith_placement_layout_init(&layout, sizeof layout));
  layout.dp = dp;
  layout.time_us = time_us;
  layout.memory_bytes = 6;
  layout.static_memory_bytes = 3;
  CHECK_OK(plansmith_placement_builder_add_layout(builder, call, &layout, NULL));
}

static plansmith_placement_builder *two_calls(uint64_t gpu_memory_bytes) {
  const uint32_t even[] = {2, 0};
  const uint64_t move[] = {7};
  plansmith_placement_builder *builder = NULL;
  CHECK_OK(plansmith_placement_builder_new(1, 4, gpu_memory_bytes, &builder, NULL));
  CHECK_OK(plansmith_placement_builder_set_iterations(builder, 2, NULL));
  CHECK_OK(plansmith_placement_builder_add_mesh(builder, 0, 4, NULL));
  CHECK_OK(plansmith_placement_builder_add_mesh_of(builder, even, 2, NULL));
  CHECK_OK(plansmith_placement_builder_add_call(builder, "gen", "m", PLANSMITH_PLACEMENT_GENERATE, NULL));
  CHECK_OK(plansmith_placement_builder_add_call(builder, "train", "m", PLANSMITH_PLACEMENT_TRAIN, NULL));
  add_layout(builder, "gen", 2, 100);
  add_layout(builder, "train", 4, 20);
  CHECK_OK(plansmith_placement_builder_add_edge(builder, "gen", "train", 0, NULL));
  CHECK_OK(plansmith_placement_builder_add_edge(builder, "train", "gen", 1, NULL));
  CHECK_OK(plansmith_placement_builder_add_reallocation(builder, "train", "gen", move, NULL, 1, 1, NULL));
  return builder;
}

static void searches_and_scores(void) {
  plansmith_placement_builder *builder = two_calls(9);
  plansmith_placement_problem *problem = NULL;
  plansmith_placement_solution *solution = NULL;
  plansmith_placement_plan *plan = NULL;
  plansmith_placement_score *score = NULL;
  plansmith_placement_task task;
  plansmith_status status;
  uint64_t figure;
  uint32_t ids[2];

  CHECK_OK(plansmith_placement_builder_build(builder, &problem, NULL));
  CHECK_OK(plansmith_placement_problem_search(problem, NULL, NULL, &solution, NULL));
  CHECK_OK(plansmith_placement_solution_status(solution, &status, NULL));
  CHECK_OK(plansmith_placement_solution_makespan_us(solution, 0, &figure, NULL));
  CHECK(status == PLANSMITH_STATUS_OPTIMAL && figure == 254);
  CHECK(plansmith_placement_solution_plan(solution, 1, &plan, NULL) == PLANSMITH_ERROR_INVALID);
  CHECK_OK(plansmith_placement_solution_plan(solution, 0, &plan, NULL));
  CHECK_OK(plansmith_placement_plan_gpu_ids(plan, "gen", ids, 2, NULL));
  CHECK(ids[0] == 0 && ids[1] == 2);
  CHECK_OK(plansmith_placement_problem_score(problem, plan, &score, NULL));
  plansmith_placement_problem_free(problem);
  CHECK_OK(plansmith_placement_score_task(score, 2, &task, NULL));
  CHECK(task.call == 0 && task.weights_from == 1 && task.start_us == 120 && task.end_us == 127);
  CHECK_OK(plansmith_placement_score_gpu_memory_bytes(score, 1, &figure, NULL));
  CHECK(figure == 6);

  plansmith_placement_score_free(score);
  plansmith_placement_plan_free(plan);
  plansmith_placement_solution_free(solution);
  plansmith_placement_builder_free(builder);
}

static void says_what_does_not_fit(void) {
  plansmith_placement_builder *builder = two_calls(7);
  plansmith_placement_problem *problem = NULL;
  plansmith_error *error = NULL;
  char *text = NULL, *result = NULL;

  CHECK_OK(plansmith_placement_builder_build(builder, &problem, NULL));
  CHECK_OK(plansmith_placement_problem_to_json(problem, &text, NULL));
  CHECK_OK(plansmith_place_json(text, NULL, &result, &error));
  CHECK(error == NULL && strstr(result, "\"infeasible\"") && strstr(result, "\"excess_bytes\":2"));
  plansmith_string_free(result);
  plansmith_string_free(text);
  plansmith_placement_problem_free(problem);

  CHECK_OK(plansmith_placement_builder_add_edge(builder, "train", "gen", 0, NULL));
  CHECK(plansmith_placement_builder_build(builder, &problem, &error) == PLANSMITH_ERROR_INVALID);
  CHECK(problem == NULL && strstr(plansmith_error_message(error), "cycle"));
  plansmith_error_free(error);
  plansmith_placement_builder_free(builder);
}

int main(void) {
  searches_and_scores();
  says_what_does_not_fit();
  return 0;
}
