#include <plansmith.h>
#include <string.h>

#include "check.h"

int main(void) {
  plansmith_control control;
  CHECK(strchr(plansmith_version(), '.') != NULL);
  CHECK_OK(plansmith_control_init(&control, sizeof control));
  CHECK(control.size == sizeof control && control.seconds == 5 && control.progress == NULL);

  /* A program built with a shorter struct keeps the bytes after it. */
  control.seed = 77;
  CHECK_OK(plansmith_control_init(&control, offsetof(plansmith_control, seed)));
  CHECK(control.size == offsetof(plansmith_control, seed) && control.seed == 77);

  CHECK(plansmith_control_init(NULL, sizeof control) == PLANSMITH_ERROR_INVALID);
  CHECK(plansmith_control_init(&control, 1) == PLANSMITH_ERROR_INVALID);
  plansmith_error_free(NULL);
  plansmith_string_free(NULL);
  return 0;
}
