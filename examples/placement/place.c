/* Finds the best placement of a PPO graph. Usage: place [PROBLEM.json] */
#include <plansmith.h>
#include <stdio.h>

static bool report(const plansmith_progress *progress, void *user) {
  (void)user;
  fprintf(stderr, "%llu plans scored\n", (unsigned long long)progress->evaluations);
  return true;
}

static plansmith_code print_plan(const plansmith_placement_problem *problem,
                                 const plansmith_placement_plan *plan, plansmith_error **error) {
  size_t calls = 0;
  plansmith_code code = plansmith_placement_problem_call_count(problem, &calls, error);
  for (size_t index = 0; !code && index < calls; ++index) {
    char *name = NULL;
    plansmith_placement_entry entry;
    code = plansmith_placement_problem_call_name(problem, index, &name, error);
    if (!code) code = plansmith_placement_plan_get(plan, name, &entry, error);
    if (!code) {
      printf("%-13s %u GPUs from %u: dp %u, tp %u, pp %u\n", name, entry.gpus, entry.first_gpu, entry.dp,
             entry.tp, entry.pp);
    }
    plansmith_string_free(name);
  }
  return code;
}

int main(int argc, char **argv) {
  const char *file = argc > 1 ? argv[1] : "examples/placement/ppo-8gpu.json";
  plansmith_placement_problem *problem = NULL;
  plansmith_placement_solution *solution = NULL;
  plansmith_placement_plan *plan = NULL;
  plansmith_error *error = NULL;
  plansmith_status status = PLANSMITH_STATUS_UNKNOWN;
  uint64_t makespan_us = 0;

  plansmith_control control;
  plansmith_control_init(&control, sizeof control);
  control.seconds = 2;
  control.progress = report;

  const bool failed = plansmith_placement_problem_load(file, &problem, &error) ||
                      plansmith_placement_problem_search(problem, NULL, &control, &solution, &error) ||
                      plansmith_placement_solution_status(solution, &status, &error) ||
                      plansmith_placement_solution_makespan_us(solution, 0, &makespan_us, &error) ||
                      plansmith_placement_solution_plan(solution, 0, &plan, &error) ||
                      print_plan(problem, plan, &error);
  if (failed) {
    fprintf(stderr, "error: %s\n", plansmith_error_message(error));
  } else {
    printf("makespan %llu us, %s\n", (unsigned long long)makespan_us,
           status == PLANSMITH_STATUS_OPTIMAL ? "optimal" : "not proved best");
  }

  plansmith_error_free(error);
  plansmith_placement_plan_free(plan);
  plansmith_placement_solution_free(solution);
  plansmith_placement_problem_free(problem);
  return failed;
}
