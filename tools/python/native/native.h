/* Runs the calls of the Python package out of place, for ctypes and for XLA. A function that can
 * fail returns NULL, or its message, which lasts until this thread's next call. */
#pragma once

#include <adjx.h>

#include <stdbool.h>

#define EXPORT __attribute__((visibility("default")))

#define TRY(attempt)                            \
    do {                                        \
        const char *const failure_ = (attempt); \
        if (failure_ != NULL)                   \
            return failure_;                    \
    } while (0)

/* Beside those of adjx_kind_t. */
enum {
    KIND_COPY = 0 /* y is x, from `offset` */
};

enum {
    PHASE_WHOLE,
    PHASE_BEGIN, /* y is a float that names the exchange */
    PHASE_END    /* x is that float */
};

enum {
    ROUTE_NONE,
    ROUTE_READ,
    ROUTE_WRITE
};

/* What a call notes for its transpose. */
typedef struct {
    int32_t tag;       /* that was received */
    uint32_t sent;     /* the serial of the sent message, or of a collective */
    uint32_t received; /* that of the received message */
} route_t;

/* As adjx/_operation.py writes it. Any message has the kind ADJX_KIND_SEND, and both ends. */
typedef struct {
    int64_t kind;
    int64_t phase;
    int64_t comm;
    int64_t checks; /* the communicator on which ranks compare their calls */
    int64_t type;
    int64_t op;
    int64_t dest; /* or the root */
    int64_t source;
    int64_t send_tag;
    int64_t recv_tag;
    int64_t route;
    /* Hashes of how the call was differentiated, or 0 if it was not. */
    int64_t send_level;
    int64_t recv_level;
    int64_t signature; /* a hash of what else all ranks must agree on */
    int64_t binding;
    int64_t batch; /* of a binding's fields; 0 if they have none */
    int64_t offset;
    int64_t y_bytes;
    int64_t x_count; /* -1 if ragged */
    int64_t y_count;
    int64_t parts; /* that many counts for x follow the struct, and then those for y */
} call_t;

typedef struct {
    void *data;
    size_t bytes;
} buffer_t;

/* x and y have `fields` buffers each, but see the phases. Only a binding has more than one. */
EXPORT const char *adjx_python_run(const call_t *call, size_t fields, const buffer_t *x,
                                   const buffer_t *y, route_t *route);

/* From now on SIGINT also ends waits. */
EXPORT void adjx_python_catch_interrupts(void);

/* ---- wait.c ---- */

const char *describe(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *check(adjx_status_t status);
void note_start_of_call(void);
adjx_status_t await(adjx_request_t *request, adjx_envelope_t *envelope);
const char *check_wait(adjx_status_t status);

#define UNEQUAL_DERIVATIVES                                                                    \
    "so a derivative would be lost. Make the call depend on the differentiated arguments on "  \
    "every rank: pass tie(x, parameters) for a constant x or `like`, and in PyTorch give the " \
    "parameters to the @differentiable function as arguments"
#define UNEQUAL_SWEEPS                                                                       \
    "All ranks must run the backward pass of each forward pass, and in one order: backward " \
    "on a sum of losses takes the last one first"
#define UNEQUAL_BATCHES                                                                        \
    "Under vmap or a Jacobian, every rank needs the same batch: tie(x, batched) gives x one, " \
    "and tie(output, unused) covers a result that a rank does not use"

/* ---- serials.c ---- */

/* Calls that match in the order in which they are made. */
typedef struct {
    int64_t comm;
    int64_t level;
    int64_t dest; /* in a collective, both are ADJX_PROC_NULL */
    int64_t source;
    int64_t tag;
} stream_t;

const char *next_serial(const stream_t *stream, uint32_t *serial);

/* ---- messages.c ---- */

const char *message_start(const call_t *call, const void *x, void *y, route_t *route,
                          adjx_request_t *receive);
const char *message_finish(const call_t *call, adjx_request_t *receive, route_t *route);

/* ---- agreement.c ---- */

typedef struct {
    int64_t level;
    int64_t signature;
    int64_t history;
    int64_t serial;  /* of the call that a transpose reverses */
    int64_t verdict; /* what the sender knows to differ */
} claim_t;

typedef struct {
    claim_t mine;
    claim_t theirs;
    adjx_request_t request;
} comparison_t;

/* Every rank learns whether all make the same call, and that all have reached it. */
const char *agree(const call_t *call, route_t *route);

/* A rank compares with the one before it, and waits for no other. So some rank sees a difference.
 */
const char *comparison_start(const call_t *call, route_t *route, comparison_t *comparison);
const char *comparison_finish(comparison_t *comparison);

/* Ranks must begin and end in one order, or their transposes would meet the wrong ones. The first
 * returns what the second takes. */
int64_t note_begin(const call_t *call);
void note_end(const call_t *call, int64_t begun);
