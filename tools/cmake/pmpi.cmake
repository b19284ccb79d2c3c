# A profiler replaces MPI's MPI_ functions, and must see only the calls that the program made. So
# every source of the libraries starts with a generated header, which gives each MPI_ function the
# symbol of its PMPI_ counterpart.
set(pmpi_dir ${PROJECT_BINARY_DIR}/pmpi)
file(CONFIGURE OUTPUT ${pmpi_dir}/declarations.c CONTENT "#include <mpi.h>\n")
list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE pmpi_includes)
execute_process(COMMAND ${CMAKE_C_COMPILER} -E ${pmpi_includes} ${pmpi_dir}/declarations.c
                OUTPUT_VARIABLE pmpi_declarations COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "PMPI_[A-Z][a-z][A-Za-z0-9_]*" pmpi_names "${pmpi_declarations}")
list(REMOVE_DUPLICATES pmpi_names)
list(TRANSFORM pmpi_names REPLACE "^P(.+)$" "#pragma redefine_extname \\1 P\\1\n")
list(JOIN pmpi_names "" pmpi_pragmas)
file(CONFIGURE OUTPUT ${pmpi_dir}/names.h
     CONTENT "#ifndef ADJX_KEEPS_MPI_NAMES\n@pmpi_pragmas@#endif\n" @ONLY)

foreach(library adjx_objects adjx_daemon)
  target_compile_options(${library} PRIVATE "SHELL:-include \"${pmpi_dir}/names.h\"")
endforeach()

# These two pass on calls of the program's own, such as MPI_Init.
set_property(SOURCE core/bridge/calls.c progress/daemon.c APPEND PROPERTY COMPILE_DEFINITIONS
             ADJX_KEEPS_MPI_NAMES)
