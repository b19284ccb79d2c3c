# libadjx.a. Its objects are linked into one first, so that it holds machine code with the same
# inlining as the shared library, and no name but the public ones.
if(adjx_has_lto)
  set(merge_options ${CMAKE_C_COMPILE_OPTIONS_IPO})
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    list(APPEND merge_options -flinker-output=nolto-rel)
  endif()
endif()
add_custom_command(OUTPUT adjx.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib ${merge_options} $<TARGET_OBJECTS:adjx_objects> -o adjx.o
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden adjx.o
  DEPENDS adjx_objects $<TARGET_OBJECTS:adjx_objects>
  COMMAND_EXPAND_LISTS VERBATIM)

set(static_modules ucx zlib)
if(ADJX_WITH_PMIX AND PMIX_FOUND)
  list(APPEND static_modules pmix)
endif()
pkg_check_modules(ADJX_STATIC REQUIRED QUIET IMPORTED_TARGET GLOBAL ${static_modules})
list(JOIN static_modules " " static_modules)

add_library(adjx_static STATIC ${PROJECT_BINARY_DIR}/adjx.o)
add_library(adjx::static ALIAS adjx_static)
set_target_properties(adjx_static PROPERTIES OUTPUT_NAME adjx EXPORT_NAME static LINKER_LANGUAGE C
                      ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(adjx_static INTERFACE MPI::MPI_C PkgConfig::ADJX_STATIC -pthread ${CMAKE_DL_LIBS} m)
target_include_directories(adjx_static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
