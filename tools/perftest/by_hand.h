/* The steps of an adjoint as an expert writes it, and the seeds that every variant gets. */
#pragma once

#include "perftest.h"

#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif

enum {
    OWNED_PER_GHOST = 4
};

/* A sum over the ranks, and its adjoint. */
typedef struct {
    double part; /* this rank's term */
    double dpart;
    double total;
    double dtotal;
} global_sum_t;

/* The initial values and the seeds of a linear program's gradient. */
static inline double initial_value(const bench_t *bench, size_t i)
{
    return (double)(1 + (i + 3 * (size_t)bench->rank) % 13);
}

static inline double seed_value(const bench_t *bench, size_t i)
{
    return (double)(1 + (i + 2 * (size_t)bench->rank) % 7);
}

/* These enclose the timed part of a gradient. The first waits for all ranks and returns the time,
 * and the second returns the ticks since then. instructions.py counts between the two,
 * which it finds by name. */
uint64_t start_gradient(void);
uint64_t stop_gradient(uint64_t start);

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

/* Collective. The two terms have the same sum over the ranks, up to rounding. */
void expect_equal_sums(double got, double wanted);

/* For an unstructured halo: one item in OWNED_PER_GHOST, in random order. The caller frees it. */
int *draw_sources(size_t count);
