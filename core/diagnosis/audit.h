/* Under ADJX_CHECK, an all-to-all of descriptions goes ahead of each collective. It is the same MPI
 * call whatever the collective, so it matches even where they do not. A difference is a fault. */
#pragma once

#include "core/collective/collective.h"

typedef struct {
    uint64_t number; /* of the collective on its communicator, or of the one being reversed */
    uint32_t width;
    bool is_recorded;
    bool is_adjoint;
} adjx_audit_mode_t;

/* A blocking collective's audit has passed when this returns. Any other holds up `request`, unless
 * that is NULL. Release *audit in any case. */
adjx_status_t adjx_audit_begin(adjx_comm_object_t *comm, const adjx_collective_t *collective,
                               adjx_audit_mode_t mode, adjx_request_object_t *request,
                               adjx_audit_t **audit);

/* Both take NULL. */
adjx_status_t adjx_audit_wait(const adjx_audit_t *audit);
void adjx_audit_release(adjx_audit_t *audit);

/* Stands in for the MPI calls that make a window or a plan. */
adjx_status_t adjx_audit_set_up(adjx_comm_object_t *comm);
