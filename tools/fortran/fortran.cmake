# The Fortran module, where there is a compiler for it, MPI's module and Python to generate it.
include(CheckLanguage)
check_language(Fortran)
find_package(Python3 3.9 COMPONENTS Interpreter)
if(CMAKE_Fortran_COMPILER AND Python3_FOUND)
  enable_language(Fortran)
  find_package(MPI COMPONENTS C Fortran)
endif()
if(NOT MPI_Fortran_HAVE_F08_MODULE)
  message(STATUS "The Fortran module is left out: it needs a compiler, mpi_f08 and Python 3.9")
  return()
endif()

set(fortran_dir ${PROJECT_BINARY_DIR}/fortran)
set(generator ${CMAKE_CURRENT_LIST_DIR}/fortran_interfaces.py)
set(header ${PROJECT_SOURCE_DIR}/include/adjx.h)
file(MAKE_DIRECTORY ${fortran_dir})
execute_process(COMMAND ${Python3_EXECUTABLE} -B ${generator} ${header} ${fortran_dir}
                COMMAND_ERROR_IS_FATAL ANY)
# The installed sources suit any compiler. The library reads gfortran's array descriptors, whose
# bounds tell a temporary from a variable since GCC 12.
set(generated_dir ${fortran_dir})
if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU" AND CMAKE_Fortran_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
  set(generated_dir ${PROJECT_BINARY_DIR}/gfortran)
  file(MAKE_DIRECTORY ${generated_dir})
  execute_process(COMMAND ${Python3_EXECUTABLE} -B ${generator} ${header} ${generated_dir} --descriptors
                  COMMAND_ERROR_IS_FATAL ANY)
  # With these two, adjx sees the end of a section's temporary copy (core/fortran/lifetime.h): the
  # first has gfortran put the copy on the heap, and the second reports the program's frees.
  set(fortran_compile_flag -fno-inline-arg-packing)
  set(fortran_link_flag -Wl,--wrap=free,--wrap=realloc)
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${generator} ${header}
             ${CMAKE_CURRENT_LIST_DIR}/fortran_calls.py)

add_library(adjx_fortran SHARED tools/fortran/adjx.f90)
add_library(adjx::fortran ALIAS adjx_fortran)
set_target_properties(adjx_fortran PROPERTIES SOVERSION ${adjx_soversion} EXPORT_NAME fortran
                      Fortran_MODULE_DIRECTORY ${fortran_dir} INSTALL_RPATH $ORIGIN)
target_link_libraries(adjx_fortran PUBLIC MPI::MPI_Fortran PRIVATE adjx)
target_include_directories(adjx_fortran PRIVATE ${generated_dir})
target_include_directories(adjx_fortran PUBLIC $<BUILD_INTERFACE:${fortran_dir}>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/adjx/fortran>)
target_compile_options(adjx_fortran INTERFACE "$<$<COMPILE_LANGUAGE:Fortran>:${fortran_compile_flag}>")
target_link_options(adjx_fortran INTERFACE ${fortran_link_flag})
# The markers are misaligned on purpose.
target_compile_options(adjx_fortran PRIVATE $<$<Fortran_COMPILER_ID:GNU>:-std=f2018 -Wall -Wextra
                       -Wno-maybe-uninitialized -fno-sanitize=all $<$<BOOL:${ADJX_WERROR}>:-Werror>>)
install(TARGETS adjx_fortran EXPORT adjx-targets)
install(FILES tools/fortran/adjx.f90 DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/adjx)
install(DIRECTORY ${fortran_dir}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/adjx/fortran)
