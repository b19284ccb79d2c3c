/* What adjx tells about itself: its choices, limits and counts. */
#pragma once

/* On stderr, for ADJX_STATS. */
void adjx_report_counters(void);
