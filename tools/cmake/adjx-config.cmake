include(CMakeFindDependencyMacro)
# MPI for each language that the project has enabled.
set(MPI_CXX_SKIP_MPICXX TRUE)
find_dependency(MPI)
# A C++ or Fortran project need not enable C.
if(NOT TARGET MPI::MPI_C)
  add_library(MPI::MPI_C INTERFACE IMPORTED)
  target_link_libraries(MPI::MPI_C INTERFACE $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX>)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/adjx-targets.cmake)
