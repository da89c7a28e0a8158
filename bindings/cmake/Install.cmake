# Installs the libraries, the headers, and relocatable files for find_package and pkg-config.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/plansmith")
configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/plansmithConfig.cmake.in"
  "${PROJECT_BINARY_DIR}/package/plansmithConfig.cmake"
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file("${PROJECT_BINARY_DIR}/package/plansmithConfigVersion.cmake"
  COMPATIBILITY AnyNewerVersion)

file(RELATIVE_PATH include_from_pc
  "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN system_libraries " -l" system_flags)
configure_file("${CMAKE_CURRENT_LIST_DIR}/plansmith.pc.in" plansmith.pc @ONLY)

install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE)
install(DIRECTORY "${lib_dir}/" TYPE LIB USE_SOURCE_PERMISSIONS)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package_dir}")
install(FILES "${CMAKE_CURRENT_LIST_DIR}/plansmithTargets.cmake" DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/plansmith.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
if(PLANSMITH_CLI)
  install(PROGRAMS "${built}/plansmith" TYPE BIN)
endif()
