/* Any MPI topology, as a pair of directed graphs: itself and its transpose. */
#pragma once

#include "transports/mpi/group.h"

/* Collective. Replaces group->mpi, and fills in group->transposed and the neighbours. `topology` is
 * what MPI_Topo_test says of `from`. */
adjx_status_t adjx_topology_adopt(MPI_Comm from, int topology, adjx_group_t *group);
