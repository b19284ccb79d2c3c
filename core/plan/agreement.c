#include "core/plan/agreement.h"

#include "core/base/array.h"
#include "transports/mpi/host.h"

#include <limits.h>

#define PURPOSE "finding the send and the receive that disagree"

/* On rank 0. Counts are in words, for MPI. */
typedef struct {
    int *counts;
    int *displacements;
    size_t *firsts;
    adjx_end_t *ends;
} gathering_t;

enum {
    WORDS = sizeof(adjx_end_t) / sizeof(uint64_t)
};

static adjx_status_t prepare_counts(size_t ranks, gathering_t *all)
{
    ADJX_TRY(adjx_array_create(&all->counts, ranks, sizeof(int), PURPOSE));
    ADJX_TRY(adjx_array_create(&all->displacements, ranks, sizeof(int), PURPOSE));
    return adjx_array_create(&all->firsts, ranks + 1, sizeof(size_t), PURPOSE);
}

static adjx_status_t prepare_ends(const char *source, size_t ranks, gathering_t *all)
{
    for (size_t rank = 0; rank < ranks; rank++) {
        all->displacements[rank] = (int)(all->firsts[rank] * WORDS);
        all->firsts[rank + 1] = all->firsts[rank] + (size_t)all->counts[rank] / WORDS;
    }
    if (all->firsts[ranks] > INT_MAX / WORDS)
        return ADJX_FAIL(ADJX_ERR_MISMATCH,
                         "%s: some send meets no receive of its size and type; adjx_plan check "
                         "names it",
                         source);
    return adjx_array_create(&all->ends, all->firsts[ranks], sizeof *all->ends, PURPOSE);
}

static adjx_status_t name_the_pair(const adjx_group_t *group, const char *source,
                                   const adjx_end_t *ends, size_t count, gathering_t *all)
{
    const bool is_root = group->rank == 0;
    const size_t ranks = (size_t)group->size;
    const int words = (int)(count * WORDS);
    const adjx_status_t prepared = is_root ? prepare_counts(ranks, all) : ADJX_OK;
    ADJX_TRY(adjx_host_share_failure(group->mpi, prepared));
    ADJX_TRY(prepared); /* a failure has returned above, which clang-tidy cannot see */
    ADJX_TRY(ADJX_MPI(MPI_Gather, &words, 1, MPI_INT, all->counts, 1, MPI_INT, 0, group->mpi));
    ADJX_TRY(
        adjx_host_share_failure(group->mpi, is_root ? prepare_ends(source, ranks, all) : ADJX_OK));
    ADJX_TRY(ADJX_MPI(MPI_Gatherv, ends, words, MPI_UINT64_T, all->ends, all->counts,
                      all->displacements, MPI_UINT64_T, 0, group->mpi));
    return adjx_host_share_failure(
        group->mpi,
        is_root ? adjx_ends_pair(source, group->size, all->firsts, all->ends) : ADJX_OK);
}

adjx_status_t adjx_ends_agree(const adjx_group_t *group, const char *source, const adjx_end_t *ends,
                              size_t count)
{
    /* In halves, because Open MPI's vector sums may saturate. */
    const uint64_t print = adjx_ends_fingerprint(group->rank, ends, count);
    uint64_t halves[2] = {(uint32_t)print, print >> 32};
    ADJX_TRY(ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, halves, 2, MPI_UINT64_T, MPI_SUM, group->mpi));
    if (halves[0] + (halves[1] << 32) == 0)
        return ADJX_OK;
    gathering_t all = {0};
    const adjx_status_t status = name_the_pair(group, source, ends, count, &all);
    free(all.counts);
    free(all.displacements);
    free(all.firsts);
    free(all.ends);
    return status;
}
