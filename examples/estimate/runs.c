/* Estimates a table of runs. Usage: runs [RUNS.csv] */
#include <plansmith.h>
#include <stdio.h>

int main(int argc, char **argv) {
  const char *file = argc > 1 ? argv[1] : "examples/estimate/runs.csv";
  plansmith_estimate_table *table = NULL;
  plansmith_error *error = NULL;
  size_t rows = 0;

  bool failed = plansmith_estimate_table_load(file, &table, &error) ||
                plansmith_estimate_table_row_count(table, &rows, &error);
  for (size_t index = 0; !failed && index < rows; ++index) {
    plansmith_estimate_row row;
    failed = plansmith_estimate_table_row(table, index, &row, &error);
    if (!failed) {
      printf("line %llu: %.1f s, %.1f GiB, %s\n", (unsigned long long)row.line, row.time_s,
             (double)row.memory_bytes / (1 << 30), row.fits ? "fits" : "does not fit");
    }
  }
  if (failed) fprintf(stderr, "error: %s\n", plansmith_error_message(error));

  plansmith_error_free(error);
  plansmith_estimate_table_free(table);
  return failed;
}
