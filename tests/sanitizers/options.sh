# shellcheck shell=bash
# Options for the sanitizers. They do nothing to a build that has none.
suppressions=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")

# The shim is preloaded ahead of the sanitizer's runtime. With stacks of two frames, a suppression
# sees only who called malloc, so it cannot hide a leak of ours inside a call from MPI.
export ASAN_OPTIONS=verify_asan_link_order=0:malloc_context_size=2
export LSAN_OPTIONS=suppressions=$suppressions/leaks.txt:print_suppressions=0
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=suppressions=$suppressions/races.txt
# On a borrowed worker, UCX copies MPI's own messages on adjx's thread, and the sanitizer cannot see
# MPI hand them over. So memcpy is checked on an own worker only.
[[ ${EXPECT_WORKER-} != borrowed ]] || TSAN_OPTIONS+=:intercept_intrin=0
