/* Takes the place of pmix_store.c where PMIx has no headers. */
#include "transports/mpi/pmix_store.h"

#define FAIL_ABSENT() \
    ADJX_FAIL(ADJX_ERR_UNSUPPORTED, "adjx was built without PMIx; set ADJX_BOOTSTRAP=auto")

const char *adjx_pmix_version(void)
{
    return "none";
}

adjx_status_t adjx_pmix_open(const void *address, size_t bytes, int **local_ranks,
                             size_t *local_count)
{
    (void)address, (void)bytes;
    *local_ranks = NULL;
    *local_count = 0;
    return FAIL_ABSENT();
}

void adjx_pmix_close(void)
{
}

adjx_status_t adjx_pmix_fetch(int rank, void **address)
{
    (void)rank;
    *address = NULL;
    return FAIL_ABSENT();
}
