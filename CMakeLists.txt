cmake_minimum_required(VERSION 3.22)

file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(plansmith VERSION ${version} LANGUAGES C)

option(PLANSMITH_TESTS "Add the C and C++ tests and examples to ctest" OFF)
option(PLANSMITH_CLI "Build and install the plansmith command" ${PROJECT_IS_TOP_LEVEL})
set(PLANSMITH_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
set(PLANSMITH_PREBUILT "" CACHE PATH "A folder that holds what cargo has built; cargo is then not run")

include(bindings/cmake/Library.cmake)
include(bindings/cmake/Install.cmake)

if(PLANSMITH_TESTS)
  enable_language(CXX)
  enable_testing()
  include(bindings/cmake/Tests.cmake)
endif()
