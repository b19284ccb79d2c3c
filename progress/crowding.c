#include "progress/crowding.h"

#include "transports/bootstrap.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool adjx_node_is_crowded(void)
{
    const char *const launcher_says = getenv("OMPI_MCA_mpi_oversubscribe");
    return (long)adjx_bootstrap_ranks_on_node() > sysconf(_SC_NPROCESSORS_ONLN) ||
           (launcher_says != NULL && strcmp(launcher_says, "1") == 0);
}
