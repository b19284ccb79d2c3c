/* Whether the ranks on this node outnumber its cores, so that a rank that spins delays another. */
#pragma once

#include <stdbool.h>

/* Valid once the bootstrap is open. */
bool adjx_node_is_crowded(void);
