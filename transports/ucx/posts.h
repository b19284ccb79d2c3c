/* For the daemon alone: it cannot see the program's requests, so it watches Open MPI post them. */
#pragma once

/* `on_post` runs whenever UCX has left an operation of Open MPI's unfinished. */
void adjx_posts_observe(void (*on_post)(void));
