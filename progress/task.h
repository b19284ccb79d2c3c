/* Long copies, done a slice at a time between packets by whoever drives. */
#pragma once

#include "core/base/list.h"
#include "progress/driver.h"

typedef struct adjx_chore {
    adjx_link_t link;
    /* Does one slice. It may end the chore, and free it. */
    void (*step)(struct adjx_chore *chore);
} adjx_chore_t;

extern adjx_link_t adjx_chores;

ADJX_INLINE void adjx_chore_begin(adjx_chore_t *chore, void (*step)(adjx_chore_t *chore))
{
    chore->step = step;
    adjx_list_append(&adjx_chores, &chore->link);
    adjx_driver.expectations++;
}

ADJX_INLINE void adjx_chore_end(const adjx_chore_t *chore)
{
    adjx_list_remove(&chore->link);
    adjx_driver.expectations--;
}
