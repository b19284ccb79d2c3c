/* A forked child gets a private copy of the shared heap. fork calls these three by itself. */
#pragma once

void adjx_snapshot_before_fork(void);
void adjx_snapshot_in_parent(void);
void adjx_snapshot_in_child(void);
