/* Long copies, done a slice at a time between packets by whoever drives. */
#pragma once

#include "core/base/list.h"
#include "progress/driver.h"

typedef struct adjx_task {
    adjx_link_t link;
    /* Does one slice. It may end the task, and free it. */
    void (*step)(struct adjx_task *task);
} adjx_task_t;

extern adjx_link_t adjx_tasks;

ADJX_INLINE void adjx_task_begin(adjx_task_t *task, void (*step)(adjx_task_t *task))
{
    task->step = step;
    adjx_list_append(&adjx_tasks, &task->link);
    adjx_expectations_begin(1);
}

ADJX_INLINE void adjx_task_end(const adjx_task_t *task)
{
    adjx_list_remove(&task->link);
    adjx_expectations_end(1);
}
