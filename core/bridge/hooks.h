/* Open MPI's polling loop, which runs whenever a thread waits or tests in MPI or waits in adjx. */
#pragma once

#include "core/base/symbol.h"

/* Has the loop call `hook` from now on, or no longer. The loop is not part of MPI, so its functions
 * are looked up. Returns whether they were found. */
ADJX_INLINE bool adjx_bridge_set_hook(int (*hook)(void), bool is_wanted)
{
    int (*change)(int (*)(void)) = NULL;
    return adjx_find_function(RTLD_DEFAULT,
                              is_wanted ? "opal_progress_register" : "opal_progress_unregister",
                              &change) &&
           change(hook) == 0;
}
