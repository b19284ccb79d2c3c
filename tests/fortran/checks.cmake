if(NOT TARGET adjx_fortran)
  return()
endif()

add_library(fortran_checking OBJECT fortran/checking.f90)
target_link_libraries(fortran_checking PUBLIC adjx::fortran)
target_link_libraries(fortran_calls PRIVATE fortran_checking)
target_link_libraries(fortran_sections PRIVATE fortran_checking)

add_executable(release_tapenade release/0.3/tapenade.f90)
target_link_libraries(release_tapenade PRIVATE fortran_checking)
add_job(release_tapenade 2 borrowed release_tapenade)

# The checks that the module makes with gfortran's descriptors.
if(NOT fortran_link_flag)
  add_skipped(fortran_checks "they need gfortran 12 or later")
  return()
endif()

add_executable(fortran_arguments fortran/arguments.f90)
target_link_libraries(fortran_arguments PRIVATE fortran_checking)
add_job(fortran_arguments 2 borrowed fortran_arguments)

# Where gfortran puts a section's copy depends on the optimisation.
foreach(level O0 O2)
  add_executable(fortran_wrappers_${level} fortran/wrappers.f90)
  target_link_libraries(fortran_wrappers_${level} PRIVATE fortran_checking)
  target_compile_options(fortran_wrappers_${level} PRIVATE -${level})
  target_include_directories(fortran_wrappers_${level} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  set_target_properties(fortran_wrappers_${level} PROPERTIES Fortran_MODULE_DIRECTORY wrappers_${level})
endforeach()
add_job(fortran_wrappers_O0 2 own-tcp-checked fortran_wrappers_O0)
add_job(fortran_wrappers_O2 2 borrowed fortran_wrappers_O2)
