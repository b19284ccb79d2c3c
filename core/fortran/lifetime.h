/* Whether the variable at an address still exists.
 *
 * When a program passes a section such as du(2,:) to a procedure of its own, gfortran may copy it
 * to a temporary, and free that when the procedure returns. Inside the procedure the copy's
 * descriptor is like any variable's. Nor is the copy a mistake: it serves as long as it lasts,
 * which may be for a whole gradient. So adjx accepts the address, and notices when its memory ends:
 *
 *   - The module's link flags send the program's own calls of free and realloc to adjx.
 *   - An address on a thread's stack has ended once that thread calls adjx from a frame above it.
 *
 * Both are certain, so a right program never gets an error. Any thread may call these functions,
 * with or without the driver's lock. */
#pragma once

#include "core/types/layout.h"

typedef struct {
    uintptr_t address;
    size_t references;
    bool was_on_stack; /* set when it ends */
    _Atomic bool has_ended;
} adjx_lifetime_t;

/* Gives a reference to the lifetime of the variable that is at `address` now. */
adjx_status_t adjx_lifetime_find(const void *address, adjx_lifetime_t **lifetime);

/* Both accept NULL. */
void adjx_lifetime_retain(adjx_lifetime_t *lifetime);
void adjx_lifetime_release(adjx_lifetime_t *lifetime);

/* Whether some lifetime that is referred to has not ended, and whether some has. */
bool adjx_lifetimes_exist(void);
bool adjx_lifetimes_have_ended(void);

bool adjx_lifetimes_lie_in(adjx_span_t memory);

/* Ends the lifetimes in this memory, and says whether there were any. */
bool adjx_lifetimes_end(adjx_span_t memory, bool is_stack);

/* Ends the lifetimes on this thread's stack below `frame`, which lies in the current call. */
void adjx_lifetimes_end_below(const void *frame);

/* The causes and the remedy, for a message that begins with the argument's name. */
#define ADJX_LIFETIME_CAUSES                                                                       \
    "it was deallocated or resized, or was a local variable of a procedure that has returned, or " \
    "was the "                                                                                     \
    "compiler's temporary copy of a section that was passed to a procedure of yours; pass a "      \
    "contiguous variable that lasts, or a first element with a type such as adjx_type_vector's"
