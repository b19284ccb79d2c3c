/* The steps of an adjoint as an expert writes it, and the seeds that every variant gets. */
#pragma once

#include "perftest.h"

/* Writes every cache line of dy, as the computation before a reversed exchange would. */
void write_seeds(const bench_t *bench, size_t count);

/* Vectorised for the processor that it runs on. */
void add_into(double *restrict sum, const double *restrict term, size_t count);

/* dx += staging, and dy = 0. */
void add_and_clear(const bench_t *bench, size_t count);

/* Writes the seeds, and returns the ticks that reversing the tape takes. */
uint64_t time_reverse(const bench_t *bench, size_t count);

/* dx has gained `terms` copies of the seeds in every step, and dy is 0. */
void verify_adjoint(const bench_t *bench, size_t count, double terms);
