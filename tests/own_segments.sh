# shellcheck shell=bash
# For tests that kill ranks. UCX unlinks a segment's file only after filling it, so a rank that dies
# in between leaves one. A folder of the test's own tells whose it is, and is removed at the end.
UCX_POSIX_DIR=$(mktemp -d -p /dev/shm)
export UCX_POSIX_DIR
trap 'rm -rf "$UCX_POSIX_DIR"' EXIT
