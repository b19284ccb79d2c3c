/* The unit of progress: handle one packet, or else poll the worker and do a slice of a task.
 * Returns ADJX_MOVED_ bits. */
#pragma once

unsigned adjx_dispatch(void);
