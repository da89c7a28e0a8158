/* Plans an ONNX model, and prints its arena and what made it smaller. */
#include <inttypes.h>
#include <plansmith.h>
#include <stdio.h>

int main(void) {
  plansmith_error *error = NULL;
  plansmith_report *report = NULL;
  uint64_t bytes = 0;
  char *savings = NULL;
  const int failed = plansmith_memory_report("examples/memory/fire.onnx", "{\"dims\": {\"batch\": 1}}", NULL,
                                             NULL, &report, &error) ||
                     plansmith_report_u64(report, "/arena_bytes", &bytes, &error) ||
                     plansmith_report_json(report, "/savings", &savings, &error);
  if (failed)
    fprintf(stderr, "%s\n", plansmith_error_message(error));
  else
    printf("%" PRIu64 " bytes; the peak, cause by cause: %s\n", bytes, savings);
  plansmith_string_free(savings);
  plansmith_report_free(report);
  plansmith_error_free(error);
  return failed;
}
