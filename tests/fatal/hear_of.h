#pragma once

#include "fatal.h"

/* Checks the failure in `heard`. A rank that has had none waits to be told of another's fault. */
static inline void hear_of(const char *words)
{
    heard = heard != ADJX_OK ? heard : adjx_probe(ADJX_ANY_SOURCE, 0, comm, NULL);
    FAILS(heard == ADJX_OK ? ADJX_ERR_PEER : heard, heard, words);
}
