/* The frame of a call that has a mode of its own. */
#pragma once

#include "core/object/mode.h"

typedef struct {
    adjx_mode_object_t mode;
    adjx_entry_t mark; /* of the mode's tape, when the call began */
} adjx_mode_call_t;

/* Unless NULL, this thread's next such call goes by this name: the one that the user wrote. */
extern ADJX_THREAD_LOCAL const char *adjx_adapted_call;

/* Takes the lock, unless it fails. */
adjx_status_t adjx_mode_call_begin(const char *name, const adjx_mode_t *mode,
                                   adjx_mode_call_t *call);

/* Gives the ids of the call's entries, lets go of the lock, and returns `status`. */
adjx_status_t adjx_mode_call_end(const adjx_mode_call_t *call, adjx_status_t status,
                                 adjx_entry_t *post, adjx_entry_t *completion);
