/* Whether every send meets a receive. Between two ranks and under one tag, the nth send pairs with
 * the nth receive or add. */
#pragma once

#include "core/plan/compiler/schedule.h"

/* What the other end must agree with. */
typedef struct {
    uint64_t count;
    int32_t peer;
    int32_t tag;
    uint32_t clause;
    uint32_t line : 24;
    uint32_t element : 7;
    uint32_t is_receive : 1;
} adjx_end_t;

/* One end for each clause: sends first, and then by peer, tag and clause. */
void adjx_ends_list(const adjx_schedule_t *schedule, adjx_end_t *ends);

/* Summed over all ranks it is 0 if all ends pair up, and otherwise only by a 2^-64 chance. */
uint64_t adjx_ends_fingerprint(int rank, const adjx_end_t *ends, size_t count);

/* Rank r's ends are those from firsts[r] up to firsts[r + 1]. Names the first pair that differs. */
adjx_status_t adjx_ends_pair(const char *source, int ranks, const size_t *firsts,
                             const adjx_end_t *ends);
