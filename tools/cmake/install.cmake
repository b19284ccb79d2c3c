include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/adjx)
install(TARGETS adjx EXPORT adjx-targets)
install(TARGETS adjx_ompi adjx_daemon LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(EXPORT adjx-targets NAMESPACE adjx:: DESTINATION ${package_dir})

write_basic_package_version_file(adjx-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES tools/cmake/adjx-config.cmake ${PROJECT_BINARY_DIR}/adjx-config-version.cmake
        DESTINATION ${package_dir})

# Paths are relative to the file, so the installation can move.
set(pkgconfig_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pkgconfig_to_include ${pkgconfig_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tools/cmake/adjx.pc.in adjx.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/adjx.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
if(TARGET adjx_fortran)
  configure_file(tools/cmake/adjx-fortran.pc.in adjx-fortran.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/adjx-fortran.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
