/* Mistakes after which a job can only be ended, on 3 ranks. Every rank checks its error, and rank 0
 * then says "verified" and aborts the job. The first word of a scenario's name gives its setting:
 * check, sync, timeout, or none for fault and plain. tests/jobs.cmake shortens ADJX_STALL_DELAY.
 */
#pragma once

#include <adjx.h>

#include <stdio.h>
#include <string.h>

#define OK(call) expect(call, ADJX_OK, "", __FILE__, __LINE__)
#define FAILS(call, status, words) expect(call, status, words, __FILE__, __LINE__)
/* A rank either finds the mistake, or is told of it by one that has. */
#define ALL_HEAR(call, words) hear(call, words, __FILE__, __LINE__)

#define SCENARIO(name)                                             \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        register_scenario(#name, name);                            \
    }                                                              \
    static void name(void)

/* A scenario in which adjx itself must end the job. tests/jobs.cmake lists it, with the words. */
#define ENDING SCENARIO

enum {
    LARGE = 1 << 18
};

extern int rank;
extern int next;
extern int previous;
extern MPI_Comm referee; /* no scenario leaves a collective open on it */
extern adjx_comm_t comm;
extern adjx_tape_t tapes[2];
extern adjx_request_t request;
extern adjx_status_t heard;
extern double x[LARGE];
extern double y[8];

void register_scenario(const char *name, void (*run)(void));
void expect(adjx_status_t got, adjx_status_t wanted, const char *words, const char *file, int line);
void hear(adjx_status_t got, const char *words, const char *file, int line);

/* Ends the job as passed, where some ranks cannot reach the scenario's end. */
void declare_verified(void);

adjx_status_t sum(size_t count, adjx_type_t type, adjx_op_t op);
void shift(int tag);
