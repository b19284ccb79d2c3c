#include "transports/mpi/bootstrap.h"

#include "core/base/settings.h"
#include "transports/mpi/host.h"
#include "transports/mpi/pmix_store.h"
#include "transports/ucx/worker.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static adjx_address_book_t world_book; /* empty under PMIx */
static int *local_ranks;               /* ascending */
static size_t local_count;
static size_t local_cpus;

static int compare_ranks(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

adjx_status_t adjx_bootstrap_gather(MPI_Comm comm, adjx_address_book_t *book)
{
    int rank = 0;
    int size = 0;
    int stride = (int)adjx_worker.address_bytes;
    (void)MPI_Comm_rank(comm, &rank);
    (void)MPI_Comm_size(comm, &size);
    ADJX_TRY(ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, &stride, 1, MPI_INT, MPI_MAX, comm));
    book->stride = (size_t)stride;
    book->addresses = calloc((size_t)size, book->stride);
    if (book->addresses == NULL)
        return adjx_host_agree(comm, ADJX_FAIL_MEMORY((size_t)size * book->stride, "addresses"));
    ADJX_TRY(adjx_host_agree(comm, ADJX_OK));
    memcpy(book->addresses + (size_t)rank * book->stride, adjx_worker.address,
           adjx_worker.address_bytes);
    return ADJX_MPI(MPI_Allgather, MPI_IN_PLACE, 0, MPI_BYTE, book->addresses, stride, MPI_BYTE,
                    comm);
}

static adjx_status_t list_local_ranks(MPI_Comm node)
{
    int size = 0;
    (void)MPI_Comm_size(node, &size);
    local_ranks = calloc((size_t)size, sizeof *local_ranks);
    ADJX_TRY(adjx_host_agree(
        node, local_ranks != NULL
                  ? ADJX_OK
                  : ADJX_FAIL_MEMORY((size_t)size * sizeof *local_ranks, "this node's ranks")));
    local_count = (size_t)size;
    return ADJX_MPI(MPI_Allgather, &adjx_host.rank, 1, MPI_INT, local_ranks, 1, MPI_INT, node);
}

/* A launcher often binds each rank to one CPU, so only the union says what a cpuset has left. */
static adjx_status_t count_local_cpus(MPI_Comm node)
{
    cpu_set_t allowed[8]; /* for 8,192 CPUs, as many as Linux takes */
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        memset(allowed, UCHAR_MAX, sizeof allowed);
    ADJX_TRY(
        ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, allowed, sizeof allowed, MPI_BYTE, MPI_BOR, node));
    local_cpus = (size_t)CPU_COUNT_S(sizeof allowed, allowed);
    return ADJX_OK;
}

static adjx_status_t open_over_mpi(MPI_Comm node)
{
    ADJX_TRY(adjx_bootstrap_gather(adjx_host.world, &world_book));
    return adjx_host_agree(adjx_host.world, list_local_ranks(node));
}

static adjx_status_t open_over_pmix(void)
{
    /* Agreeing is also the barrier between publishing and fetching. */
    ADJX_TRY(adjx_host_agree(adjx_host.world,
                             adjx_pmix_open(adjx_worker.address, adjx_worker.address_bytes,
                                            &local_ranks, &local_count)));
    qsort(local_ranks, local_count, sizeof *local_ranks, compare_ranks);

    /* Some servers cannot fetch a late key from another node. Find out while all can fall back. */
    void *address = NULL;
    const adjx_status_t status = adjx_pmix_fetch((adjx_host.rank + 1) % adjx_host.size, &address);
    free(address);
    return adjx_host_agree(adjx_host.world, status);
}

static adjx_status_t exchange_addresses(MPI_Comm node)
{
    /* Ranks may have different settings, and must still take the same path. */
    int demanded[] = {adjx_settings.bootstrap == ADJX_BOOTSTRAP_MPI,
                      adjx_settings.bootstrap == ADJX_BOOTSTRAP_PMIX};
    ADJX_TRY(ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, demanded, 2, MPI_INT, MPI_LOR, adjx_host.world));
    if (demanded[0] && demanded[1])
        return ADJX_FAIL(ADJX_ERR_SETTING,
                         "ADJX_BOOTSTRAP is mpi on some ranks and pmix on others; choose one");
    if (!demanded[0]) {
        const adjx_status_t status = open_over_pmix();
        if (status == ADJX_OK || demanded[1])
            return status;
        adjx_bootstrap_close();
        adjx_error_clear();
    }
    return open_over_mpi(node);
}

adjx_status_t adjx_bootstrap_open(void)
{
    MPI_Comm node = MPI_COMM_NULL;
    ADJX_TRY(ADJX_MPI(MPI_Comm_split_type, adjx_host.world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL,
                      &node));
    adjx_status_t status = exchange_addresses(node);
    if (status == ADJX_OK)
        status = count_local_cpus(node);
    (void)MPI_Comm_free(&node);
    return status;
}

void adjx_bootstrap_close(void)
{
    adjx_pmix_close();
    free(world_book.addresses);
    free(local_ranks);
    world_book.addresses = NULL;
    local_ranks = NULL;
    local_count = 0;
}

adjx_bootstrap_mode_t adjx_bootstrap_mode(void)
{
    return world_book.addresses != NULL ? ADJX_BOOTSTRAP_MPI : ADJX_BOOTSTRAP_PMIX;
}

adjx_status_t adjx_bootstrap_fetch(int rank, void **address)
{
    if (world_book.addresses == NULL)
        return adjx_pmix_fetch(rank, address);
    *address = malloc(world_book.stride);
    if (*address == NULL)
        return ADJX_FAIL_MEMORY(world_book.stride, "an address");
    memcpy(*address, world_book.addresses + (size_t)rank * world_book.stride, world_book.stride);
    return ADJX_OK;
}

bool adjx_bootstrap_is_on_node(int rank)
{
    return bsearch(&rank, local_ranks, local_count, sizeof rank, compare_ranks) != NULL;
}

/* The daemon has no bootstrap, and asks the launcher. */
static size_t ask_launcher(const char *variable)
{
    const char *const answer = getenv(variable);
    return answer != NULL ? strtoul(answer, NULL, 10) : 0;
}

size_t adjx_bootstrap_ranks_on_node(void)
{
    return local_count != 0 ? local_count : ask_launcher("OMPI_COMM_WORLD_LOCAL_SIZE");
}

size_t adjx_bootstrap_cpus_on_node(void)
{
    return local_count != 0 ? local_cpus : (size_t)sysconf(_SC_NPROCESSORS_ONLN);
}

size_t adjx_bootstrap_place_on_node(void)
{
    size_t place = local_count == 0 ? ask_launcher("OMPI_COMM_WORLD_NODE_RANK") : 0;
    while (place < local_count && local_ranks[place] != adjx_host.rank)
        place++;
    return place;
}
