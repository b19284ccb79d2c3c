function(_adjx_find_enzyme tool llvm)
  string(TOUPPER ADJX_ENZYME_${tool}_PLUGIN plugin)
  find_file(${plugin} ${tool}Enzyme-${llvm}.so HINTS ${Enzyme_ROOT} ENV Enzyme_ROOT
            PATH_SUFFIXES lib lib64 Enzyme DOC "Enzyme's plugin for ${tool}")
  if(NOT ${plugin})
    message(FATAL_ERROR "${tool}Enzyme-${llvm}.so was not found. Build it for LLVM ${llvm}, and "
            "give Enzyme's build folder or installation in -DEnzyme_ROOT.")
  endif()
endfunction()

# There the linker's plugin misses what is said of functions without a body, so the compiler's reads
# that. It makes each file's copy of a rule a global symbol that nothing refers to. And the linker
# loses a rule for a function without a body, so a last file leaves ours for its plugin.
macro(_adjx_enzyme_on_llvm_14)
  _adjx_find_enzyme(Clang ${llvm})
  if(NOT TARGET adjx_enzyme_rules)
    set(source ${CMAKE_BINARY_DIR}/adjx_enzyme_rules.$<LOWER_CASE:${language}>)
    file(GENERATE OUTPUT ${source} CONTENT "#include <adjx/enzyme.h>\n")
    add_library(adjx_enzyme_rules OBJECT ${source})
    target_compile_options(adjx_enzyme_rules PRIVATE -flto -fPIC)
    target_link_libraries(adjx_enzyme_rules PRIVATE adjx::adjx)
  endif()
  list(APPEND libraries $<TARGET_OBJECTS:adjx_enzyme_rules>)
  list(APPEND compile -fplugin=${ADJX_ENZYME_CLANG_PLUGIN} "SHELL:-mllvm -enzyme-enable=0")
  list(APPEND link -Wl,--lto-legacy-pass-manager,--allow-multiple-definition,--export-dynamic)
endmacro()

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
  _adjx_find_enzyme(LLD ${llvm})
  find_program(ADJX_ENZYME_LLD NAMES ld.lld-${llvm} ld.lld DOC "The linker that loads Enzyme")
  if(NOT ADJX_ENZYME_LLD)
    message(FATAL_ERROR "Enzyme runs in LLVM's linker. Install lld-${llvm}.")
  endif()

  # Enzyme needs the whole call tree, so it runs at the link step, on loops that are still simple.
  # It gives a global pointer a null shadow, whose use must crash and not be optimised away.
  set(compile -flto -fno-vectorize -fno-slp-vectorize -fno-unroll-loops
              -fno-delete-null-pointer-checks "SHELL:-include adjx/enzyme.h")
  # Where it recomputes a temporary array, and does not store it, its gradient can be wrong.
  set(link -flto -fuse-ld=lld --ld-path=${ADJX_ENZYME_LLD} -Wl,-mllvm=-load=${ADJX_ENZYME_LLD_PLUGIN}
           -Wl,-mllvm=-enzyme-global-activity=1 -Wl,-mllvm=-enzyme-rematerialize=0)
  set(libraries adjx::mpi)
  if(llvm LESS 15)
    _adjx_enzyme_on_llvm_14()
  else()
    list(APPEND link -Wl,--load-pass-plugin=${ADJX_ENZYME_LLD_PLUGIN})
  endif()
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:${compile}>")
    target_link_options(${target} PRIVATE ${link})
    # target_link_libraries would have to use the same signature as the project does.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${libraries})
  endforeach()
endfunction()
