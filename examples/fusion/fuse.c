/* Attention with its scores kept on chip. Run it from the repository's root. */
#include <inttypes.h>
#include <plansmith.h>
#include <stdio.h>

int main(void) {
  plansmith_mapping_inputs *inputs = NULL;
  plansmith_report *report = NULL;
  plansmith_error *error = NULL;
  uint64_t fused = 0, unfused = 0;
  const char *options = "{\"objective\": \"last-level-accesses\"}";

  const int failed = plansmith_mapping_inputs_new(&inputs, &error) ||
                     plansmith_mapping_inputs_add_file(inputs, "examples/fusion/buffer.yaml", &error) ||
                     plansmith_mapping_inputs_add_file(inputs, "examples/fusion/attention.yaml", &error) ||
                     plansmith_mapping_inputs_fuse(inputs, options, NULL, &report, &error) ||
                     plansmith_report_u64(report, "/off_chip_words", &fused, &error) ||
                     plansmith_report_u64(report, "/unfused_off_chip_words", &unfused, &error);
  if (failed) {
    fprintf(stderr, "%s\n", plansmith_error_message(error));
  } else {
    printf("%" PRIu64 " words cross the chip's edge, and %" PRIu64 " without fusion\n", fused, unfused);
  }
  plansmith_error_free(error);
  plansmith_report_free(report);
  plansmith_mapping_inputs_free(inputs);
  return failed;
}
