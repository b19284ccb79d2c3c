/* An MPI operator that adds in quadrature, and its derivatives. */
#pragma once

#include <math.h>
#include <mpi.h>

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature */
static void hypotenuse(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((double *)inout)[i] = hypot(((double *)in)[i], ((double *)inout)[i]);
}

static void hypotenuse_tangent(const void *in, const void *din, const void *inout, void *dinout,
                               int count, MPI_Datatype type)
{
    const double *const a = (const double *)in;
    const double *const b = (const double *)inout;
    double *const db = (double *)dinout;
    (void)type;
    for (int i = 0; i < count; i++)
        db[i] = (a[i] * ((const double *)din)[i] + b[i] * db[i]) / hypot(a[i], b[i]);
}

static void hypotenuse_adjoint(const void *in, void *din, const void *inout, void *dinout,
                               int count, MPI_Datatype type)
{
    const double *const a = (const double *)in;
    const double *const b = (const double *)inout;
    double *const db = (double *)dinout;
    (void)type;
    for (int i = 0; i < count; i++) {
        ((double *)din)[i] = db[i] * a[i] / hypot(a[i], b[i]);
        db[i] *= b[i] / hypot(a[i], b[i]);
    }
}
