/* Tunes the tile of a matrix transpose on this machine, by ask and tell. */
#include <plansmith.h>
#include <stdio.h>
#include <time.h>

enum { SIDE = 512 };
static float from[SIDE][SIDE];
static volatile float to[SIDE][SIDE];

static double seconds_with(int rows, int columns) {
  const clock_t started = clock();
  for (int top = 0; top < SIDE; top += rows)
    for (int left = 0; left < SIDE; left += columns)
      for (int row = top; row < top + rows; ++row)
        for (int column = left; column < left + columns; ++column) to[column][row] = from[row][column];
  return (double)(clock() - started) / CLOCKS_PER_SEC;
}

int main(void) {
  static const char *tiles =
      "{\"rows\": [2, 4, 8, 16, 32, 64, 128], \"columns\": [2, 4, 8, 16, 32, 64, 128]}";
  plansmith_error *error = NULL;
  plansmith_tuning_space *space = NULL;
  plansmith_tuning_tuner *tuner = NULL;
  plansmith_tuning_trial best;
  plansmith_tuning_options options;
  size_t index;

  plansmith_tuning_options_init(&options, sizeof options);
  options.goal = PLANSMITH_TUNING_MIN;
  options.max_trials = 12;
  if (plansmith_tuning_space_parse(tiles, &space, &error)) goto done;
  if (plansmith_tuning_tuner_new(space, &options, &tuner, &error)) goto done;
  while (!plansmith_tuning_tuner_ask(tuner, &index, &error) && index != SIZE_MAX) {
    /* The last list varies fastest. */
    if (plansmith_tuning_tuner_tell(tuner, index, seconds_with(2 << index / 7, 2 << index % 7), &error))
      break;
  }
  if (error || plansmith_tuning_tuner_best(tuner, &best, &error)) goto done;
  printf("%d by %d: %.0f us\n", 2 << best.index / 7, 2 << best.index % 7, best.value * 1e6);

done:
  plansmith_tuning_tuner_free(tuner);
  plansmith_tuning_space_free(space);
  if (!error) return 0;
  fprintf(stderr, "%s\n", plansmith_error_message(error));
  plansmith_error_free(error);
  return 1;
}
