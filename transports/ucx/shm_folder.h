/* Where UCX's posix transport keeps its queues. The shim uses this too. */
#pragma once

/* Call it before creating a UCX context. If /dev/shm is small, as it is in most containers, it
 * points UCX_POSIX_DIR at the folder for temporary files, unless the user has set that variable. */
void adjx_choose_shm_folder(void);
