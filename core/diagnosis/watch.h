/* Waits that may never end: what they are for, and ADJX_TIMEOUT. */
#pragma once

#include "core/comm.h"
#include "progress/driver.h"

/* Each is the same on all ranks. While either is set, no collective blocks inside MPI. */
extern bool adjx_is_checking;
extern bool adjx_is_watching; /* for ADJX_CHECK or for ADJX_TIMEOUT */

/* What a wait or a request is for. */
typedef struct adjx_subject {
    const char *what; /* such as "a message from"; the rank and tag follow */
    const adjx_comm_object_t *comm;
    int rank; /* ADJX_PROC_NULL for a collective */
    int tag;  /* ADJX_PROC_NULL if there is none */
    /* Of a collective: how many had begun with it, counted apart for adjoints. */
    uint64_t collectives;
    bool is_adjoint;
    uint64_t token;       /* of an adjoint's message */
    bool needs_that_rank; /* nothing but a further call there can end the wait */
} adjx_subject_t;

/* For ADJX_WAIT_FOR, where the object is a subject itself. */
void adjx_subject_copy(const void *object, adjx_subject_t *subject);

const char *adjx_mode_name(bool is_recorded, uint32_t width);

/* A message in the making. What does not fit is cut off. */
typedef struct {
    char text[ADJX_MESSAGE_BYTES - 256];
    size_t length;
} adjx_text_t;

void adjx_text_add(adjx_text_t *text, const char *format, ...) ADJX_PRINTF(2, 3);
void adjx_text_add_subject(adjx_text_t *text, const adjx_subject_t *subject);

/* Adds the first few active requests other than `except`, and returns how many there are. */
size_t adjx_text_add_requests(adjx_text_t *text, const char *heading, const void *except);

/* Collective. */
adjx_status_t adjx_watch_open(void);

/* For a loop of tests, without the lock. *since starts at 0. */
adjx_status_t adjx_watch_polling(uint64_t *since);

/* Collective, under the lock. An OR of all ranks' flags that ADJX_TIMEOUT can end. */
adjx_status_t adjx_watch_combine(MPI_Comm mpi, const char *what, int *flags);

/* Collective, under the lock, before MPI calls that block. While watching, waits for all ranks. */
adjx_status_t adjx_watch_gather(adjx_comm_object_t *comm);
