# Builds the crate in release and gives plansmith::plansmith (shared) and plansmith::static.

set(shared_name libplansmith${CMAKE_SHARED_LIBRARY_SUFFIX})
if(APPLE)
  set(soname libplansmith.1.dylib)
  set(system_libraries iconv m)
  set(drop_unused -dead_strip)
else()
  set(soname libplansmith.so.1)
  set(system_libraries pthread dl m)
  set(drop_unused --gc-sections)
endif()

set(lib_dir "${PROJECT_BINARY_DIR}/lib")
if(PLANSMITH_PREBUILT)
  set(built "${PLANSMITH_PREBUILT}")
else()
  find_program(PLANSMITH_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" REQUIRED)
  set(built "${PLANSMITH_CARGO_TARGET_DIR}/release")
  set(run_cargo COMMAND "${PLANSMITH_CARGO}" build --release --locked
      --manifest-path "${PROJECT_SOURCE_DIR}/Cargo.toml" --target-dir "${PLANSMITH_CARGO_TARGET_DIR}")
  if(NOT PLANSMITH_CLI)
    list(APPEND run_cargo --no-default-features)
  endif()
endif()

# Always run, since cargo knows what is stale; unchanged copies keep their dates, so nothing relinks.
add_custom_target(plansmith_cargo ALL
  ${run_cargo}
  COMMAND "${CMAKE_COMMAND}" -E make_directory "${lib_dir}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/${shared_name}" "${lib_dir}/${soname}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libplansmith.a" "${lib_dir}"
  COMMAND "${CMAKE_COMMAND}" -E create_symlink ${soname} "${lib_dir}/${shared_name}"
  BYPRODUCTS "${lib_dir}/${soname}" "${lib_dir}/${shared_name}" "${lib_dir}/libplansmith.a"
  USES_TERMINAL VERBATIM)

include("${CMAKE_CURRENT_LIST_DIR}/plansmithTargets.cmake")
plansmith_import_targets("${lib_dir}" "${PROJECT_SOURCE_DIR}/include" ${soname} "${system_libraries}" GLOBAL)
add_dependencies(plansmith::plansmith plansmith_cargo)
add_dependencies(plansmith::static plansmith_cargo)
