# shellcheck shell=bash
# Options for the sanitizers. They do nothing to a build that has none.
suppressions=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")

# The shim is preloaded ahead of the sanitizer's runtime. With stacks of two frames, a suppression
# sees only who called malloc, so it cannot hide a leak of ours inside a call from MPI.
export ASAN_OPTIONS=verify_asan_link_order=0:malloc_context_size=2
# The runtime misreads a plugin's thread-local block that lies 16 bytes into a page, and crashes.
ASAN_OPTIONS+=:intercept_tls_get_addr=0
# Some tests ask for more than any machine has.
ASAN_OPTIONS+=:allocator_may_return_null=1
export LSAN_OPTIONS=suppressions=$suppressions/leaks.txt:print_suppressions=0
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=suppressions=$suppressions/races.txt
# On a borrowed worker, or with several threads in MPI, one thread copies another's MPI messages,
# and the sanitizer cannot see MPI hand them over. So libc's copies are checked in the other jobs.
if [[ ${EXPECT_WORKER-} == borrowed || ${TEST_THREAD_LEVEL-} == 3 ]]; then
    export TSAN_OPTIONS+=:intercept_intrin=0 TEST_HIDE_COPIES=1
fi
