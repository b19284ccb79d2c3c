/* How a rank learns the addresses and nodes of the others in MPI_COMM_WORLD. */
#pragma once

#include "core/base/error.h"

/* The addresses of a communicator's processes, by rank. */
typedef struct {
    char *addresses; /* a block to free() */
    size_t stride;
} adjx_address_book_t;

/* Collective. */
adjx_status_t adjx_bootstrap_open(void);
void adjx_bootstrap_close(void);
adjx_status_t adjx_bootstrap_gather(MPI_Comm comm, adjx_address_book_t *book);

adjx_bootstrap_mode_t adjx_bootstrap_mode(void);

/* May block, so it is not for the progress thread. *address is a block to free(). */
adjx_status_t adjx_bootstrap_fetch(int rank, void **address);

bool adjx_bootstrap_is_on_node(int rank);
size_t adjx_bootstrap_place_on_node(void);
size_t adjx_bootstrap_ranks_on_node(void);

/* How many CPUs those ranks may run on, all together. */
size_t adjx_bootstrap_cpus_on_node(void);
