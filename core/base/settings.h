/* Settings, from the caller's configuration, the environment and the defaults, in that order. */
#pragma once

#include "adjx.h"
#include "core/base/compiler.h"

/* Every choice is resolved. Written by adjx_init, and constant afterwards; its texts, but for the
 * plan cache, are valid only during that call. */
extern adjx_config_t adjx_settings;

adjx_status_t adjx_settings_load(const adjx_config_t *config);

/* Whether a wait of so many nanoseconds has outlasted ADJX_TIMEOUT. */
ADJX_INLINE bool adjx_is_overdue(uint64_t elapsed)
{
    return adjx_settings.timeout != 0 && (double)elapsed > 1e9 * adjx_settings.timeout;
}
