include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/adjx)
install(TARGETS adjx adjx_mpi adjx_medi EXPORT adjx-targets)
install(TARGETS ${preloaded_libraries} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(EXPORT adjx-targets NAMESPACE adjx:: DESTINATION ${package_dir})
if(TARGET adjx_static)
  install(TARGETS adjx_static EXPORT adjx-static)
  install(EXPORT adjx-static NAMESPACE adjx:: DESTINATION ${package_dir})
endif()

write_basic_package_version_file(adjx-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(tools/cmake/adjx-config.cmake.in adjx-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/adjx-config.cmake ${PROJECT_BINARY_DIR}/adjx-config-version.cmake
        tools/cmake/adjx-enzyme.cmake DESTINATION ${package_dir})

# Paths are relative to the file, so the installation can move.
set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pkgconfig_to_include ${pkgconfig_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(target adjx adjx_mpi adjx_medi adjx_static adjx_fortran)
  string(REPLACE _ - module ${target})
  if(TARGET ${target})
    configure_file(tools/cmake/${module}.pc.in ${module}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  endif()
endforeach()
