/* The sizes of a model, read from a report by JSON pointer. */
#include <inttypes.h>
#include <plansmith.h>
#include <stdio.h>

int main(void) {
  plansmith_report *sizes = NULL;
  plansmith_error *error = NULL;
  uint64_t parameters, active, cache_bytes;
  int failed = plansmith_llm_sizes_load("Qwen/Qwen3-30B-A3B", 32768, &sizes, &error) ||
               plansmith_report_u64(sizes, "/parameters", &parameters, &error) ||
               plansmith_report_u64(sizes, "/active_parameters", &active, &error) ||
               plansmith_report_u64(sizes, "/cache_bytes", &cache_bytes, &error);
  if (failed) {
    fprintf(stderr, "%s\n", plansmith_error_message(error));
  } else {
    printf("%" PRIu64 " parameters, %" PRIu64 " active; %" PRIu64 " bytes of cache\n", parameters, active,
           cache_bytes);
  }
  plansmith_error_free(error);
  plansmith_report_free(sizes);
  return failed;
}
