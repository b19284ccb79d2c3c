/* Whether the ranks on this node outnumber the CPUs that they may use, so that a rank that spins
 * delays another. */
#pragma once

#include <stdbool.h>

/* Valid once the bootstrap is open. It reads files, so keep the answer. */
bool adjx_node_is_crowded(void);
