#include "transports/mpi/batch.h"

#include "transports/mpi/host.h"
#include "transports/mpi/ordering.h"

#include <limits.h>
#include <stdlib.h>

struct adjx_batch_resource {
    adjx_batch_resource_t *next;
    MPI_Request request;
    MPI_Datatype type;
    adjx_combine_t combine;
    const void *context;
    _Alignas(max_align_t) char memory[];
};

/* An MPI operator gets no context but its operands' type, so the context hangs on the type. */
static int combiner_key = MPI_KEYVAL_INVALID;
static MPI_Op combiner_ops[2]; /* by whether it commutes */

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature */
static void combine_by_type(void *left, void *right, int *count, MPI_Datatype *type)
{
    const adjx_batch_resource_t *resource = NULL;
    int found = 0;
    (void)PMPI_Type_get_attr(*type, combiner_key, &resource, &found);
    if (found)
        resource->combine(resource->context, left, right, (size_t)*count);
    adjx_ordering_operator_ended();
}

adjx_status_t adjx_batches_open(void)
{
    combiner_ops[0] = combiner_ops[1] = MPI_OP_NULL;
    ADJX_TRY(ADJX_MPI(MPI_Type_create_keyval, MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN,
                      &combiner_key, NULL));
    ADJX_TRY(ADJX_MPI(MPI_Op_create, combine_by_type, 0, &combiner_ops[0]));
    return ADJX_MPI(MPI_Op_create, combine_by_type, 1, &combiner_ops[1]);
}

void adjx_batches_close(void)
{
    if (combiner_key == MPI_KEYVAL_INVALID)
        return;
    (void)MPI_Type_free_keyval(&combiner_key);
    for (size_t i = 0; i < ADJX_COUNT_OF(combiner_ops); i++)
        if (combiner_ops[i] != MPI_OP_NULL)
            (void)MPI_Op_free(&combiner_ops[i]);
}

/* The new resource is batch->resources. */
static adjx_status_t add_resource(adjx_batch_t *batch, size_t bytes)
{
    adjx_batch_resource_t *const resource = calloc(1, sizeof *resource + bytes);
    if (resource == NULL)
        return ADJX_FAIL_MEMORY(sizeof *resource + bytes, "a collective's arguments");
    resource->next = batch->resources;
    resource->request = MPI_REQUEST_NULL;
    resource->type = MPI_DATATYPE_NULL;
    batch->resources = resource;
    return ADJX_OK;
}

adjx_status_t adjx_batch_memory(adjx_batch_t *batch, size_t bytes, void **memory)
{
    ADJX_TRY(add_resource(batch, bytes));
    *memory = batch->resources->memory;
    return ADJX_OK;
}

adjx_status_t adjx_batch_request(adjx_batch_t *batch, MPI_Request **request)
{
    ADJX_TRY(add_resource(batch, 0));
    *request = &batch->resources->request;
    return ADJX_OK;
}

adjx_status_t adjx_batch_reduction(adjx_batch_t *batch, adjx_combine_t combine, const void *context,
                                   size_t bytes, bool commutes, adjx_mpi_reduction_t *reduction)
{
    if (bytes > INT_MAX)
        return ADJX_FAIL(
            ADJX_ERR_LIMIT,
            "one operand takes %zu bytes with its derivatives; reduce a count of smaller items",
            bytes);
    ADJX_TRY(add_resource(batch, 0));
    adjx_batch_resource_t *const resource = batch->resources;
    resource->combine = combine;
    resource->context = context;
    ADJX_TRY(ADJX_MPI(MPI_Type_contiguous, (int)bytes, MPI_BYTE, &resource->type));
    ADJX_TRY(ADJX_MPI(MPI_Type_commit, &resource->type));
    *reduction = (adjx_mpi_reduction_t){resource->type, combiner_ops[commutes], bytes};
    return ADJX_MPI(MPI_Type_set_attr, resource->type, combiner_key, resource);
}

adjx_status_t adjx_batch_block_type(adjx_batch_t *batch, size_t offset, size_t bytes,
                                    MPI_Datatype *type)
{
    enum {
        CHUNK = 1 << 30
    };
    ADJX_TRY(add_resource(batch, 0));
    MPI_Datatype fields[] = {MPI_DATATYPE_NULL, MPI_BYTE};
    ADJX_TRY(ADJX_MPI(MPI_Type_contiguous, CHUNK, MPI_BYTE, &fields[0]));
    const int lengths[] = {(int)(bytes / CHUNK), (int)(bytes % CHUNK)};
    const MPI_Aint offsets[] = {(MPI_Aint)offset, (MPI_Aint)(offset + bytes - bytes % CHUNK)};
    const adjx_status_t status =
        ADJX_MPI(MPI_Type_create_struct, 2, lengths, offsets, fields, &batch->resources->type);
    (void)MPI_Type_free(&fields[0]);
    ADJX_TRY(status);
    *type = batch->resources->type;
    return ADJX_MPI(MPI_Type_commit, &batch->resources->type);
}

adjx_status_t adjx_batch_test(const adjx_batch_t *batch, bool *is_done)
{
    int done = 1;
    *is_done = true;
    for (adjx_batch_resource_t *resource = batch->resources; resource != NULL && done;
         resource = resource->next)
        if (resource->request != MPI_REQUEST_NULL)
            ADJX_TRY(ADJX_MPI(PMPI_Test, &resource->request, &done, MPI_STATUS_IGNORE));
    if (done)
        adjx_ordering_request_ended();
    *is_done = done;
    return ADJX_OK;
}

void adjx_batch_release(adjx_batch_t *batch)
{
    while (batch->resources != NULL) {
        adjx_batch_resource_t *const resource = batch->resources;
        batch->resources = resource->next;
        if (resource->type != MPI_DATATYPE_NULL)
            (void)MPI_Type_free(&resource->type);
        free(resource);
    }
}
