/* ADJX_STATS=frames prints each frame as it arrives, with a line for each of its packets. */
#pragma once

#include "transports/ucx/frame.h"

void adjx_dump_frame(const adjx_frame_head_t *head, const char *packets) ADJX_COLD;
