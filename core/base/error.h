/* A failure is a status for the program and a message for the person. */
#pragma once

#include "adjx.h"
#include "core/base/compiler.h"

#define ADJX_MESSAGE_BYTES 1024

/* The public call that this thread is in, for messages. */
extern ADJX_THREAD_LOCAL const char *adjx_current_call;

/* The MPI call that the bridge is running in this thread, or NULL. */
extern ADJX_THREAD_LOCAL const char *adjx_bridged_call;

/* What adjx_name_calls has set for this thread, or NULL. */
extern ADJX_THREAD_LOCAL const char *adjx_given_name;

/* The call that the user wrote. */
ADJX_INLINE const char *adjx_call_name(void)
{
    if (adjx_bridged_call != NULL)
        return adjx_bridged_call;
    return adjx_given_name != NULL ? adjx_given_name : adjx_current_call;
}

/* Chooses the words that this user knows. */
#define ADJX_OR_MPI(adjx_words, mpi_words) (adjx_bridged_call != NULL ? (mpi_words) : (adjx_words))

/* The rank in MPI_COMM_WORLD that messages name. */
void adjx_error_set_rank(int rank);

/* Sets this thread's message to "rank R: call: <text>". */
void adjx_error_describe(const char *format, ...) ADJX_COLD ADJX_PRINTF(1, 2);

/* For a failure that was recovered from. */
void adjx_error_clear(void);

/* A macro, so that compilers and analysers see which status comes out. */
#define ADJX_FAIL(status, ...) (adjx_error_describe(__VA_ARGS__), (adjx_status_t)(status))

#define ADJX_FAIL_NULL(name) ADJX_FAIL(ADJX_ERR_ARGUMENT, "%s is NULL; pass a valid address", name)

/* Set by the pool when it refuses a block, until the refusal has been described. */
extern ADJX_THREAD_LOCAL bool adjx_staging_is_full;

void adjx_error_describe_memory(size_t bytes, const char *purpose) ADJX_COLD;
#define ADJX_FAIL_MEMORY(bytes, purpose) \
    (adjx_error_describe_memory(bytes, purpose), (adjx_status_t)ADJX_ERR_NO_MEMORY)

#define ADJX_TRY(expression)                           \
    do {                                               \
        const adjx_status_t adjx_tried = (expression); \
        if (ADJX_UNLIKELY(adjx_tried != ADJX_OK))      \
            return adjx_tried;                         \
    } while (0)

#define ADJX_REQUIRE(pointer)                 \
    do {                                      \
        if (ADJX_UNLIKELY((pointer) == NULL)) \
            return ADJX_FAIL_NULL(#pointer);  \
    } while (0)

/* The first failure of work that goes on after it, or that another thread will report. */
typedef struct {
    adjx_status_t status;
    char message[ADJX_MESSAGE_BYTES];
} adjx_failure_t;

/* Keeps `status` with this thread's message, unless `failure` already holds one. */
void adjx_failure_keep(adjx_failure_t *failure, adjx_status_t status) ADJX_COLD;

/* Makes the kept message this thread's, and returns the kept status. */
adjx_status_t adjx_failure_raise(const adjx_failure_t *failure) ADJX_COLD;
