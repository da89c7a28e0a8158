/* Finds the fastest way to train a ResNet-50 in 300 MB. */
#include <inttypes.h>
#include <plansmith.h>
#include <stdio.h>

int main(void) {
  plansmith_error *error = NULL;
  plansmith_checkpoint_chain *chain = NULL;
  plansmith_checkpoint_solution *solution = NULL;
  plansmith_checkpoint_summary summary;

  if (plansmith_checkpoint_chain_load("examples/checkpoint/resnet50.json", &chain, &error)) goto done;
  if (plansmith_checkpoint_chain_solve(chain, 300000000, NULL, NULL, &solution, &error)) goto done;
  if (plansmith_checkpoint_solution_summary(solution, &summary, sizeof summary, &error)) goto done;
  printf("%.3f s a step, with a peak of %" PRIu64 " bytes\n", summary.time_s, summary.peak_memory_bytes);
  for (size_t index = 0; index < summary.regions; ++index) {
    plansmith_checkpoint_region region;
    if (plansmith_checkpoint_solution_region(solution, index, &region, &error)) goto done;
    printf("%*scheckpoint stages %zu to %zu\n", 2 * (int)region.depth, "", region.first, region.last);
  }

done:;
  const int failed = error != NULL;
  if (failed) fprintf(stderr, "%s\n", plansmith_error_message(error));
  plansmith_error_free(error);
  plansmith_checkpoint_solution_free(solution);
  plansmith_checkpoint_chain_free(chain);
  return failed;
}
