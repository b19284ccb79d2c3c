/* Reversing a run of sends' and receives' entries. The adjoints of adjacent completions leave
 * together, and the usual cases take no call of a rule. */
#pragma once

#include "core/object/tape.h"

/* A rule's reverse_run. */
adjx_entry_t adjx_messages_reverse(adjx_sweep_t *sweep, adjx_entry_t end);
