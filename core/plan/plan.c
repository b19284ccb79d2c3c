/* Compiling, on one rank or on each. */
#include "core/plan/plan.h"

#include "core/base/array.h"
#include "core/base/counters.h"
#include "core/base/settings.h"
#include "core/collective/setup.h"
#include "core/comm/comm.h"
#include "core/plan/compiler/cache.h"
#include "core/plan/compiler/parser.h"
#include "progress/call.h"
#include "transports/mpi/host.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* A text or an image: in a file if there is a path, and otherwise in memory. */
typedef struct {
    const char *path;
    const char *data;
    size_t bytes;
    const char *name;
    const char *cache; /* or NULL */
    bool was_compiled;
    bool was_cached;
} input_t;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static adjx_handle_table_t plans = ADJX_HANDLE_TABLE_INIT(ADJX_HANDLE_PLAN);

adjx_status_t adjx_plan_find(adjx_plan_t handle, adjx_plan_object_t **plan)
{
    (void)pthread_mutex_lock(&table_lock);
    *plan = adjx_handle_find(&plans, handle);
    (void)pthread_mutex_unlock(&table_lock);
    return *plan != NULL ? ADJX_OK : ADJX_FAIL_HANDLE(handle, "plan");
}

static void destroy(adjx_plan_object_t *plan)
{
    if (plan == NULL)
        return;
    (void)pthread_mutex_lock(&table_lock);
    if (plan->index != 0)
        adjx_handle_remove(&plans, plan->index);
    (void)pthread_mutex_unlock(&table_lock);
    adjx_program_destroy(&plan->program);
    free(plan->image.data);
    free(plan);
}

/* Takes over the image. *plan is the caller's to destroy in any case. */
static adjx_status_t publish(adjx_bytes_t *image, const char *name, adjx_plan_object_t **plan,
                             adjx_plan_t *handle)
{
    ADJX_TRY(adjx_array_create(plan, 1, sizeof **plan, "a plan"));
    (*plan)->image = *image;
    image->data = NULL;
    ADJX_TRY(adjx_image_read((*plan)->image.data, image->count, name, &(*plan)->program));
    (void)pthread_mutex_lock(&table_lock);
    const adjx_status_t status = adjx_handle_insert(&plans, *plan, &(*plan)->index);
    if (status == ADJX_OK)
        *handle = adjx_handle_of(&plans, (*plan)->index);
    (void)pthread_mutex_unlock(&table_lock);
    return status;
}

static adjx_status_t translate(input_t *input, const char *data, size_t bytes, adjx_bytes_t *image)
{
    if (adjx_is_image(data, bytes)) {
        image->count = adjx_min(bytes, ADJX_PLAN_MAX_IMAGE_BYTES + 1);
        ADJX_TRY(adjx_array_create(&image->data, image->count, 1, "a plan's image"));
        memcpy(image->data, data, image->count);
        return ADJX_OK;
    }
    const char *const cache = bytes <= ADJX_PLAN_MAX_TEXT_BYTES ? input->cache : NULL;
    input->was_cached = cache != NULL && adjx_cache_find(cache, input->name, data, bytes, image);
    if (input->was_cached)
        return ADJX_OK;
    /* The end of a long path says the most. */
    adjx_program_t program = {0};
    const size_t length = strlen(input->name);
    const size_t kept = adjx_min(length, sizeof program.source - 1);
    memcpy(program.source, input->name + length - kept, kept);
    input->was_compiled = true;
    adjx_status_t status = adjx_parse(data, bytes, &program);
    if (status == ADJX_OK)
        status = adjx_image_write(&program, image);
    adjx_program_destroy(&program);
    if (status == ADJX_OK && cache != NULL)
        adjx_cache_store(cache, input->name, data, bytes, image);
    return status;
}

static adjx_status_t make_image(input_t *input, adjx_bytes_t *image)
{
    if (input->path == NULL && input->data == NULL)
        return ADJX_FAIL_NULL("the text or its path");
    if (input->path == NULL)
        return translate(input, input->data, input->bytes, image);
    adjx_bytes_t contents = {0};
    adjx_status_t status = adjx_file_read(input->path, &contents);
    if (status == ADJX_OK)
        status = translate(input, contents.data, contents.count, image);
    free(contents.data);
    return status;
}

static adjx_status_t broadcast(const adjx_group_t *group, adjx_status_t made, adjx_bytes_t *image)
{
    ADJX_TRY(adjx_host_share_failure(group->mpi, made));
    ADJX_TRY(ADJX_MPI(MPI_Bcast, &image->count, 1, MPI_UINT64_T, 0, group->mpi));
    ADJX_TRY(adjx_host_share_failure(
        group->mpi, group->rank == 0
                        ? ADJX_OK
                        : adjx_array_create(&image->data, image->count, 1, "a plan's image")));
    return ADJX_MPI(MPI_Bcast, image->data, (int)image->count, MPI_BYTE, 0, group->mpi);
}

static adjx_status_t make_image_together(input_t *input, const adjx_group_t *group,
                                         adjx_bytes_t *image)
{
    /* A rank that asks for its own text must not get another's. */
    int is_distributed = adjx_settings.distributed_compilation == ADJX_DISTRIBUTED_COMPILATION_ON;
    ADJX_TRY(
        ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, &is_distributed, 1, MPI_INT, MPI_LAND, group->mpi));
    input->cache = adjx_settings.plan_cache;
    const adjx_status_t made =
        group->rank == 0 || !is_distributed ? make_image(input, image) : ADJX_OK;
    adjx_driver_enter();
    adjx_counters.plan_compiles += input->was_compiled;
    adjx_counters.plan_cache_hits += input->was_cached;
    adjx_driver_leave();
    return is_distributed ? broadcast(group, made, image) : made;
}

static adjx_status_t compile(const char *call, input_t *input, adjx_comm_t comm, adjx_plan_t *plan)
{
    adjx_comm_object_t *object = NULL;
    adjx_current_call = call;
    if (comm != ADJX_COMM_NULL)
        ADJX_TRY(adjx_setup_begin(call, comm, &object));
    adjx_bytes_t image = {0};
    adjx_plan_object_t *created = NULL;
    adjx_plan_t handle = ADJX_PLAN_NULL;
    adjx_status_t status = object != NULL ? make_image_together(input, &object->group, &image)
                                          : make_image(input, &image);
    if (status == ADJX_OK)
        status =
            plan != NULL ? publish(&image, input->name, &created, &handle) : ADJX_FAIL_NULL("plan");
    if (object != NULL)
        status = adjx_host_share_failure(object->group.mpi, status);
    free(image.data);
    if (status == ADJX_OK && plan != NULL)
        *plan = handle;
    else
        destroy(created);
    return status;
}

adjx_status_t adjx_plan_compile(const void *text, size_t bytes, const char *name, adjx_comm_t comm,
                                adjx_plan_t *plan)
{
    input_t input = {.data = text, .bytes = bytes, .name = name != NULL ? name : "plan"};
    return compile(__func__, &input, comm, plan);
}

adjx_status_t adjx_plan_compile_file(const char *path, adjx_comm_t comm, adjx_plan_t *plan)
{
    input_t input = {.path = path, .name = path != NULL ? path : "plan"};
    return compile(__func__, &input, comm, plan);
}

adjx_status_t adjx_plan_get_image(adjx_plan_t plan, const void **image, size_t *bytes)
{
    adjx_plan_object_t *object = NULL;
    adjx_current_call = __func__;
    ADJX_REQUIRE(image);
    ADJX_REQUIRE(bytes);
    ADJX_TRY(adjx_plan_find(plan, &object));
    *image = object->image.data;
    *bytes = object->image.count;
    return ADJX_OK;
}

adjx_status_t adjx_plan_free(adjx_plan_t *plan)
{
    adjx_plan_object_t *object = NULL;
    adjx_current_call = __func__;
    ADJX_REQUIRE(plan);
    ADJX_TRY(adjx_plan_find(*plan, &object));
    destroy(object);
    *plan = ADJX_PLAN_NULL;
    return ADJX_OK;
}
