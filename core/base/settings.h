/* Settings, from the caller's configuration, the environment and the defaults, in that order. */
#pragma once

#include "adjx.h"

/* A larger `size` means that the struct was never initialised. */
#define ADJX_LARGEST_SIZED_STRUCT 4096

/* Every choice is resolved. Written by adjx_init, and constant afterwards; its texts, but for the
 * plan cache, are valid only during that call. */
extern adjx_config_t adjx_settings;

adjx_status_t adjx_settings_load(const adjx_config_t *config);
