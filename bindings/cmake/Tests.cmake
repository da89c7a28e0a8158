# Every tests/c/MODULE_*.c[pp] and examples/MODULE/*.c[pp] is a test, labelled with its module and
# run from the source folder.

option(PLANSMITH_VALGRIND "Run tests/c under valgrind" OFF)
if(PLANSMITH_VALGRIND)
  find_program(VALGRIND valgrind REQUIRED)
  # Rust's standard library keeps one "possibly lost" handle for the main thread.
  set(checker "${VALGRIND}" --quiet --error-exitcode=99 --fair-sched=yes --leak-check=full
      --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect)
endif()
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
  tests/c/*.c tests/c/*.cpp examples/*/*.c examples/*/*.cpp)
foreach(source IN LISTS sources)
  string(MAKE_C_IDENTIFIER "${source}" name)
  string(REGEX MATCH "^(tests/c|examples)/([a-z]+)" _ "${source}")
  set(module ${CMAKE_MATCH_2})
  set(runner "")
  if(CMAKE_MATCH_1 STREQUAL "tests/c")
    set(runner ${checker})
  endif()

  add_executable(${name} "${source}")
  set_target_properties(${name} PROPERTIES
    C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 17 CXX_EXTENSIONS OFF)
  target_compile_options(${name} PRIVATE -O1 -Wall -Wextra -Wpedantic -Werror)
  target_link_libraries(${name} PRIVATE plansmith::plansmith Threads::Threads m)
  add_test(NAME ${name} COMMAND ${runner} $<TARGET_FILE:${name}>
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES LABELS ${module} TIMEOUT 600)
endforeach()
