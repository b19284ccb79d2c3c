/* The check across ranks that a binding makes. */
#pragma once

#include "core/plan/pairing.h"
#include "transports/mpi/group.h"

/* Collective. One small reduction if all ends pair up; otherwise rank 0 gathers them, to name the
 * pair that does not. */
adjx_status_t adjx_ends_agree(const adjx_group_t *group, const char *source, const adjx_end_t *ends,
                              size_t count);
