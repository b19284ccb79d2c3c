#include "core/fortran/constants.h"

#include "adjx.h"

/* Open MPI gives mpif.h, mpi and mpi_f08 the same symbols. They are weak because an Open MPI that
 * was built without Fortran lacks them. */
#define MPI_SYMBOL __attribute__((weak, visibility("default")))
extern int mpi_fortran_in_place_ MPI_SYMBOL;
extern int mpi_fortran_bottom_ MPI_SYMBOL;
extern int mpi_fortran_status_ignore_ MPI_SYMBOL;
extern int mpi_fortran_statuses_ignore_ MPI_SYMBOL;
extern int mpi_fortran_errcodes_ignore_ MPI_SYMBOL;
extern int mpi_fortran_unweighted_ MPI_SYMBOL;
extern int mpi_fortran_weights_empty_ MPI_SYMBOL;

static const struct {
    const void *address;
    const char *name;
} constants[] = {
    {&mpi_fortran_in_place_, "MPI_IN_PLACE"},
    {&mpi_fortran_bottom_, "MPI_BOTTOM"},
    {&mpi_fortran_status_ignore_, "MPI_STATUS_IGNORE"},
    {&mpi_fortran_statuses_ignore_, "MPI_STATUSES_IGNORE"},
    {&mpi_fortran_errcodes_ignore_, "MPI_ERRCODES_IGNORE"},
    {&mpi_fortran_unweighted_, "MPI_UNWEIGHTED"},
    {&mpi_fortran_weights_empty_, "MPI_WEIGHTS_EMPTY"},
};

const char *adjx_fortran_constant_name(const void *address)
{
    for (size_t i = 0; address != NULL && i < sizeof constants / sizeof *constants; i++)
        if (address == constants[i].address)
            return constants[i].name;
    return NULL;
}

void *adjx_fortran_translate(void *address)
{
    if (adjx_fortran_constant_name(address) == NULL)
        return address;
    return address == &mpi_fortran_in_place_ ? ADJX_IN_PLACE : NULL;
}
