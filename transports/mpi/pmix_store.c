#include "transports/mpi/pmix_store.h"

#include "transports/mpi/host.h"

#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FETCH_SECONDS 60

static pmix_proc_t self;
static bool is_open;
static char address_key[PMIX_MAX_KEYLEN + 1];

#define FAIL_PMIX(status, what)                                                       \
    ADJX_FAIL(ADJX_ERR_TRANSPORT, "PMIx cannot %s: %s; set ADJX_BOOTSTRAP=mpi", what, \
              PMIx_Error_string(status))

const char *adjx_pmix_version(void)
{
    return PMIx_Get_version();
}

static pmix_status_t get(pmix_rank_t rank, const char *key, pmix_data_type_t type,
                         pmix_value_t **value)
{
    pmix_proc_t owner = self;
    owner.rank = rank;
    const pmix_info_t timeout = {.key = PMIX_TIMEOUT,
                                 .value = {.type = PMIX_INT, .data.integer = FETCH_SECONDS}};
    const pmix_status_t status = PMIx_Get(&owner, key, &timeout, 1, value);
    return status == PMIX_SUCCESS && (*value)->type != type ? PMIX_ERR_TYPE_MISMATCH : status;
}

static adjx_status_t list_local_ranks(int **ranks, size_t *count)
{
    pmix_value_t *value = NULL;
    const pmix_status_t status = get(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, PMIX_STRING, &value);
    if (status != PMIX_SUCCESS)
        return FAIL_PMIX(status, "list this node's ranks");
    char *text = value->data.string;
    free(value);

    const size_t bytes = (strlen(text) / 2 + 1) * sizeof **ranks;
    *ranks = malloc(bytes);
    *count = 0;
    char *rest = NULL;
    for (const char *word = strtok_r(text, ",", &rest); word != NULL && *ranks != NULL;
         word = strtok_r(NULL, ",", &rest))
        (*ranks)[(*count)++] = (int)strtol(word, NULL, 10);
    free(text);
    return *ranks != NULL ? ADJX_OK : ADJX_FAIL_MEMORY(bytes, "this node's ranks");
}

adjx_status_t adjx_pmix_open(const void *address, size_t bytes, int **local_ranks,
                             size_t *local_count)
{
    /* Peers cache what they fetch, so each adjx_init publishes under a new key. */
    static unsigned epoch;
    (void)snprintf(address_key, sizeof address_key, "adjx.address.%u", epoch++);

    /* If Open MPI has not started this library, it embeds another copy or has no launcher. A second
     * client under the same name would confuse the server. */
    if (!PMIx_Initialized() || getenv("PMIX_NAMESPACE") == NULL)
        return ADJX_FAIL(
            ADJX_ERR_UNSUPPORTED,
            "no launcher serves this PMIx library; use mpirun, or set ADJX_BOOTSTRAP=mpi");
    pmix_status_t status = PMIx_Init(&self, NULL, 0);
    is_open = true; /* a failed PMIx_Init counts too */
    if (status != PMIX_SUCCESS)
        return FAIL_PMIX(status, "reach its server");
    if (self.rank != (pmix_rank_t)adjx_host.rank)
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                         "PMIx and MPI number the ranks differently; set ADJX_BOOTSTRAP=mpi");

    /* PMIx_Put copies the bytes, though its type does not say so. */
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)(uintptr_t)address, bytes}};
    status = PMIx_Put(PMIX_GLOBAL, address_key, &value);
    if (status == PMIX_SUCCESS)
        status = PMIx_Commit();
    if (status != PMIX_SUCCESS)
        return FAIL_PMIX(status, "publish the worker's address");
    return list_local_ranks(local_ranks, local_count);
}

void adjx_pmix_close(void)
{
    if (is_open)
        (void)PMIx_Finalize(NULL, 0);
    is_open = false;
}

adjx_status_t adjx_pmix_fetch(int rank, void **address)
{
    pmix_value_t *value = NULL;
    const pmix_status_t status = get((pmix_rank_t)rank, address_key, PMIX_BYTE_OBJECT, &value);
    if (status != PMIX_SUCCESS)
        return FAIL_PMIX(status, "fetch a peer's address");
    *address = value->data.bo.bytes;
    free(value);
    return ADJX_OK;
}
