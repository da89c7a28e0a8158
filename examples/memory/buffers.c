/* Packs four buffers into the smallest arena. */
#include <inttypes.h>
#include <plansmith.h>
#include <stdio.h>

int main(void) {
  static const struct {
    const char *id;
    int64_t lower, upper;
    uint64_t bytes;
  } rows[] = {{"input", 0, 2, 4096}, {"hidden", 1, 3, 16384}, {"mask", 1, 4, 500}, {"output", 2, 4, 4096}};

  plansmith_error *error = NULL;
  plansmith_memory_problem *problem = NULL;
  plansmith_memory_plan *plan = NULL;
  plansmith_memory_summary summary;

  if (plansmith_memory_problem_new(&problem, &error)) goto done;
  for (size_t row = 0; row < 4; ++row) {
    plansmith_memory_buffer buffer;
    size_t index;
    plansmith_memory_buffer_init(&buffer, sizeof buffer);
    buffer.id = rows[row].id;
    buffer.lower = rows[row].lower;
    buffer.upper = rows[row].upper;
    buffer.bytes = rows[row].bytes;
    buffer.alignment = 64;
    if (plansmith_memory_problem_add_buffer(problem, &buffer, &index, &error)) goto done;
  }

  if (plansmith_memory_problem_plan(problem, NULL, NULL, &plan, &error)) goto done;
  if (plansmith_memory_plan_summary(plan, &summary, sizeof summary, &error)) goto done;
  printf("arena: %" PRIu64 " bytes\n", summary.arena_bytes);
  for (size_t index = 0; index < summary.placements; ++index) {
    uint64_t offset;
    if (plansmith_memory_plan_offset(plan, index, &offset, &error)) goto done;
    printf("%-8s at %" PRIu64 "\n", rows[index].id, offset);
  }

done:;
  const int failed = error != NULL;
  if (failed) fprintf(stderr, "%s\n", plansmith_error_message(error));
  plansmith_error_free(error);
  plansmith_memory_plan_free(plan);
  plansmith_memory_problem_free(problem);
  return failed;
}
