/* Assertions for the C and C++ tests, which NDEBUG does not switch off. */
#ifndef PLANSMITH_TESTS_CHECK_H
#define PLANSMITH_TESTS_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                      \
  do {                                                                        \
    if (!(condition)) {                                                       \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      exit(1);                                                                \
    }                                                                         \
  } while (0)

#define CHECK_OK(call) CHECK((call) == PLANSMITH_OK)

#endif
