/* A host may move two virtual cores nearer or further apart, and message times change severalfold.
 * The time in which a cache line crosses between them tells which it is now. */
#pragma once

typedef enum {
    NEAR,
    FAR,
    MOVED /* between the two looks round a turn */
} placement_t;

/* Collective over two ranks on one node, which get the same answer. */
placement_t find_placement(double boundary_nanoseconds);

void placement_close(void);
