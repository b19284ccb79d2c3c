# adjx_enzyme(TARGET...) lets Enzyme differentiate across the files of these targets. Name the
# program, and each static or object library whose code is differentiated. See docs/enzyme.md.
function(adjx_enzyme)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(language C)
  if(CXX IN_LIST languages)
    set(language CXX)
  endif()
  if(NOT CMAKE_${language}_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "Enzyme needs the Clang that it was built for, and this is "
            "${CMAKE_${language}_COMPILER}. Configure a new build folder, as with "
            "CC=clang-16 CXX=clang++-16.")
  endif()
  string(REGEX MATCH "^[0-9]+" llvm ${CMAKE_${language}_COMPILER_VERSION})
  find_file(ADJX_ENZYME_LLD_PLUGIN LLDEnzyme-${llvm}.so HINTS ${Enzyme_ROOT} ENV Enzyme_ROOT
            PATH_SUFFIXES lib lib64 Enzyme DOC "Enzyme's plugin for the linker")
  if(NOT ADJX_ENZYME_LLD_PLUGIN)
    message(FATAL_ERROR "LLDEnzyme-${llvm}.so was not found. Build it for Clang ${llvm}, and give "
            "Enzyme's build folder or installation in -DEnzyme_ROOT.")
  endif()
  find_program(ADJX_ENZYME_LLD NAMES ld.lld-${llvm} ld.lld DOC "The linker that loads Enzyme")
  if(NOT ADJX_ENZYME_LLD)
    message(FATAL_ERROR "Enzyme runs in LLVM's linker. Install lld-${llvm}.")
  endif()

  # Enzyme needs the whole call tree, so it runs at the link step, on loops that are still simple.
  set(compile -flto -fno-vectorize -fno-slp-vectorize -fno-unroll-loops "SHELL:-include adjx/enzyme.h")
  set(link -flto -fuse-ld=lld --ld-path=${ADJX_ENZYME_LLD} -Wl,-mllvm=-load=${ADJX_ENZYME_LLD_PLUGIN}
           -Wl,-mllvm=-enzyme-global-activity=1)
  if(llvm LESS 15)
    list(APPEND link -Wl,--lto-legacy-pass-manager)
  else()
    list(APPEND link -Wl,--load-pass-plugin=${ADJX_ENZYME_LLD_PLUGIN})
  endif()
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:${compile}>")
    target_link_options(${target} PRIVATE ${link})
    # target_link_libraries would have to use the same signature as the project does.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES adjx::mpi)
  endforeach()
endfunction()
