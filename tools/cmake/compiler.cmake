set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions(_GNU_SOURCE)

if(ADJX_SANITIZE)
  add_compile_options(-fsanitize=${ADJX_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ADJX_SANITIZE})
  # GCC warns that ThreadSanitizer ignores fences, which can only add reports.
  add_compile_options($<$<COMPILE_LANG_AND_ID:C,GNU>:-Wno-tsan>)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  # A small message crosses every layer, so inline across them.
  include(CheckIPOSupported)
  check_ipo_supported(RESULT adjx_has_lto)
endif()

function(adjx_strict_warnings target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wcast-qual -Wstrict-prototypes
    -Wmissing-prototypes -Wwrite-strings -Wformat=2 -Wundef -Wvla -Wdouble-promotion
    $<$<BOOL:${ADJX_WERROR}>:-Werror>)
endfunction()

function(adjx_library_options target)
  adjx_strict_warnings(${target})
  # Structs that begin with another are reached through pointers to either.
  target_compile_options(${target} PRIVATE -fno-strict-aliasing -fno-plt)
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64"
     AND adjx_has_lto)
    # GCC would clear a small struct with `rep stos`, which takes longer than the rest of a post.
    target_compile_options(${target} PRIVATE -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign
                                             -mmemcpy-strategy=vector_loop:512:noalign,libcall:-1:noalign)
  endif()
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON
    INTERPROCEDURAL_OPTIMIZATION "${adjx_has_lto}")
endfunction()
