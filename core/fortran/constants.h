/* MPI's own constants, such as MPI_IN_PLACE. In Fortran each is a variable whose address gives it
 * its meaning, so it would otherwise pass for a buffer that holds one integer. */
#pragma once

#include "core/base/compiler.h"

/* The name of the constant at this address, or NULL if it is an ordinary variable's. */
const char *adjx_fortran_constant_name(const void *address);

#pragma GCC visibility push(default)

/* The address that the C calls take: ADJX_IN_PLACE for MPI_IN_PLACE, NULL for MPI's other
 * constants, and otherwise `address` itself. */
void *adjx_fortran_translate(void *address);

#pragma GCC visibility pop
