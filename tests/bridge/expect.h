#pragma once

#include <mpi.h>
#include <stdio.h>

#define EXPECT(condition) expect_that(condition, #condition, __LINE__)

static inline void expect_that(int holds, const char *condition, int line)
{
    if (holds != 0)
        return;
    (void)fprintf(stderr, "line %d: %s is false\n", line, condition);
    MPI_Abort(MPI_COMM_WORLD, 3);
}
