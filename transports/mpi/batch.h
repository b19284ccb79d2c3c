/* MPI collectives that start together and end together, and whatever must last until they do. */
#pragma once

#include "core/base/error.h"

typedef struct adjx_batch_resource adjx_batch_resource_t;

typedef struct {
    adjx_batch_resource_t *resources;
    bool is_blocking;
} adjx_batch_t;

/* How MPI combines operands of `bytes` bytes. */
typedef struct {
    MPI_Datatype type;
    MPI_Op op;
    size_t bytes;
} adjx_mpi_reduction_t;

/* Sets right[i] to left[i] combined with right[i]. */
typedef void (*adjx_combine_t)(const void *context, const char *left, char *right, size_t count);

adjx_status_t adjx_batches_open(void);
void adjx_batches_close(void);

/* Everything that these return belongs to the batch. Memory is zeroed. */
adjx_status_t adjx_batch_memory(adjx_batch_t *batch, size_t bytes, void **memory);
adjx_status_t adjx_batch_request(adjx_batch_t *batch, MPI_Request **request);
adjx_status_t adjx_batch_reduction(adjx_batch_t *batch, adjx_combine_t combine, const void *context,
                                   size_t bytes, bool commutes, adjx_mpi_reduction_t *reduction);

/* A type of `bytes` bytes that begin at `offset`, both of any size. */
adjx_status_t adjx_batch_block_type(adjx_batch_t *batch, size_t offset, size_t bytes,
                                    MPI_Datatype *type);

/* Calls MPI. After a failure the batch counts as done. */
adjx_status_t adjx_batch_test(const adjx_batch_t *batch, bool *is_done);
void adjx_batch_release(adjx_batch_t *batch);
