/* A small collective that goes ahead of another, and shows whether all ranks make the same call. It
 * is the same MPI call whatever the collective, so it matches even where they do not.
 *
 * Under ADJX_CHECK it is an all-to-all of descriptions, ahead of every collective. Otherwise it
 * compares only the terms, and only ahead of derivatives. A difference is a fault, except in the
 * terms of a blocking collective, which all ranks can still leave together. */
#pragma once

#include "core/collective/collective.h"
#include "core/collective/seeds.h"

typedef struct {
    uint64_t number; /* of the collective on its communicator, or of the one being reversed */
    uint32_t width;
    int32_t label;
    bool is_recorded;
    bool has_failed;          /* this rank's sweep */
    adjx_seed_sketch_t seeds; /* of a replicated result, under ADJX_CHECK */
} adjx_collective_check_mode_t;

/* A blocking collective's check has passed when this returns. Any other must hold up the job of
 * its collective. Release *created in any case. */
adjx_status_t adjx_collective_check_begin(const adjx_wait_reason_t *reason,
                                          const adjx_collective_t *collective,
                                          adjx_collective_check_mode_t mode,
                                          adjx_collective_check_t **created);

/* These take NULL. The first is for a check that is over. */
bool adjx_collective_check_finds_failure(const adjx_collective_check_t *check);
const adjx_job_t *adjx_collective_check_job(const adjx_collective_check_t *check);
void adjx_collective_check_release(adjx_collective_check_t *check);

/* Stands in for the MPI calls that make a window or a plan. */
adjx_status_t adjx_collective_check_set_up(adjx_comm_object_t *comm);
