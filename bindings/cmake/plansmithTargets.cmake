# The same two targets serve a build tree and an installation. Further arguments go to add_library.
function(plansmith_import_targets lib_dir include_dir soname system_libraries)
  add_library(plansmith::plansmith SHARED IMPORTED ${ARGN})
  set_target_properties(plansmith::plansmith PROPERTIES
    IMPORTED_LOCATION "${lib_dir}/${soname}"
    IMPORTED_SONAME "${soname}"
    INTERFACE_INCLUDE_DIRECTORIES "${include_dir}")

  # A host that uses one planner then carries only that one.
  set(drop_unused "LINKER:--gc-sections")
  if(APPLE)
    set(drop_unused "LINKER:-dead_strip")
  endif()
  add_library(plansmith::static STATIC IMPORTED ${ARGN})
  set_target_properties(plansmith::static PROPERTIES
    IMPORTED_LOCATION "${lib_dir}/libplansmith.a"
    INTERFACE_LINK_OPTIONS "${drop_unused}"
    INTERFACE_LINK_LIBRARIES "${system_libraries}"
    INTERFACE_INCLUDE_DIRECTORIES "${include_dir}")

  # CMake applies this only to a consumer's C++ sources.
  set_target_properties(plansmith::plansmith plansmith::static PROPERTIES
    INTERFACE_COMPILE_FEATURES "$<$<BOOL:${CMAKE_CXX_COMPILER_LOADED}>:cxx_std_17>")
endfunction()
