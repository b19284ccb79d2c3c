/* Checks of an exchange's adjoint A': <Av,w> = <v,A'w> for random v and w. The dot-product test
 * takes Av from the tangent mode, and the finite-difference test from the values alone. */
#include "core/collective/setup.h"
#include "core/comm/comm.h"
#include "core/comm/wait_reason.h"
#include "core/types/layout.h"
#include "progress/call.h"
#include "transports/mpi/host.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    adjx_exchange_t exchange;
    void *data;
    const double *start;
    size_t count;
    adjx_comm_t comm;
    bool takes_differences;
    double step;
    MPI_Comm mpi;
    int rank;
    double *values;
    double *shadows;
    double *ahead; /* the result at start + step * v */
} trial_t;

typedef enum {
    DIRECTION,
    SEED
} vector_t;

/* Its size is in [1, 2), so that a lost term cannot hide behind a small weight. With differences,
 * seeds have random signs, so that the terms' own errors cancel. The mix is SplitMix64's. */
static double random_entry(const trial_t *trial, vector_t vector, size_t i)
{
    uint64_t bits =
        ((uint64_t)trial->rank << 43 ^ (2 * i + vector + 1)) * UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    bits ^= bits >> 31;
    const double size = 1 + (double)(bits >> 12) * 0x1p-52;
    return trial->takes_differences && vector == SEED && bits % 2 != 0 ? -size : size;
}

static void fill_shadows(const trial_t *trial, vector_t vector)
{
    for (size_t i = 0; i < trial->count; i++)
        trial->shadows[i] = random_entry(trial, vector, i);
}

/* sums[0] gains sign * <shadows, vector>, and sums[1] the size of its terms. With differences
 * that is their 2-norm, squared, so that one lost term among n still weighs 1/sqrt(n). */
static void add_product(const trial_t *trial, vector_t vector, int sign, long double *sums)
{
    for (size_t i = 0; i < trial->count; i++) {
        const long double term =
            (long double)trial->shadows[i] * (long double)random_entry(trial, vector, i);
        sums[0] += sign * term;
        sums[1] += trial->takes_differences ? term * term : fabsl(term);
    }
}

static adjx_status_t run_exchange(const trial_t *trial, adjx_tape_t tape, double step)
{
    for (size_t i = 0; i < trial->count; i++)
        trial->values[i] = step != 0 ? trial->start[i] + step * random_entry(trial, DIRECTION, i)
                                     : trial->start[i];
    const char *const call = adjx_current_call;
    adjx_error_clear();
    const adjx_status_t status =
        trial->exchange(trial->values, trial->shadows, trial->comm, tape, trial->data);
    adjx_current_call = call;
    if (status != ADJX_OK && *adjx_error_message() == '\0')
        return ADJX_FAIL(status, "the exchange returned %s", adjx_status_name(status));
    return status;
}

static adjx_status_t run_tangent(const trial_t *trial)
{
    fill_shadows(trial, DIRECTION);
    ADJX_TRY(adjx_comm_tangent(trial->comm, 1));
    const adjx_status_t status = run_exchange(trial, ADJX_TAPE_NULL, 0);
    (void)adjx_comm_tangent(trial->comm, 0);
    return status;
}

/* The cube root of the rounding error balances that error against the central difference's own. */
static adjx_status_t choose_step(const trial_t *trial, double *step)
{
    double largest = 0;
    for (size_t i = 0; i < trial->count; i++)
        largest = fmax(largest, fabs(trial->start[i]));
    ADJX_TRY(ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, trial->mpi));
    *step = trial->step != 0 ? trial->step : cbrt(DBL_EPSILON) * (largest != 0 ? largest : 1);
    return ADJX_OK;
}

static adjx_status_t run_differences(const trial_t *trial)
{
    double step = 0;
    ADJX_TRY(choose_step(trial, &step));
    ADJX_TRY(adjx_host_agree(trial->mpi, run_exchange(trial, ADJX_TAPE_NULL, step)));
    memcpy(trial->ahead, trial->values, trial->count * sizeof *trial->values);
    ADJX_TRY(run_exchange(trial, ADJX_TAPE_NULL, -step));
    for (size_t i = 0; i < trial->count; i++)
        trial->shadows[i] = (trial->ahead[i] - trial->values[i]) / (2 * step);
    return ADJX_OK;
}

static adjx_status_t run_adjoint(const trial_t *trial)
{
    adjx_tape_t tape = ADJX_TAPE_NULL;
    ADJX_TRY(adjx_tape_create(&tape));
    (void)adjx_comm_record(trial->comm, tape);
    adjx_status_t status = run_exchange(trial, tape, 0);
    (void)adjx_comm_record(trial->comm, ADJX_TAPE_NULL);
    fill_shadows(trial, SEED);
    if (status == ADJX_OK)
        status = adjx_tape_reverse(tape);
    (void)adjx_tape_free(&tape);
    return status;
}

/* The calls that a run makes must not be blamed for another rank's failure. */
static adjx_status_t run_on_all(const trial_t *trial, adjx_status_t (*run)(const trial_t *))
{
    const char *const call = adjx_current_call;
    const adjx_status_t status = run(trial);
    adjx_current_call = call;
    return adjx_host_agree(trial->mpi, status);
}

static adjx_status_t compare(const trial_t *trial, double *error)
{
    long double sums[2] = {0, 0};
    ADJX_TRY(run_on_all(trial, trial->takes_differences ? run_differences : run_tangent));
    add_product(trial, SEED, 1, sums);
    ADJX_TRY(run_on_all(trial, run_adjoint));
    add_product(trial, DIRECTION, -1, sums);
    ADJX_TRY(ADJX_MPI(MPI_Allreduce, MPI_IN_PLACE, sums, 2, MPI_LONG_DOUBLE, MPI_SUM, trial->mpi));
    const long double size = trial->takes_differences ? sqrtl(sums[1] / 2) : sums[1] / 2;
    *error = size == 0 ? 0 : (double)(fabsl(sums[0]) / size);
    if (isnan(*error))
        *error = (double)INFINITY; /* which fails both error < bound and !(error > bound) */
    return ADJX_OK;
}

static adjx_status_t check_arguments(trial_t *trial, const double *error)
{
    adjx_comm_object_t *comm = NULL;
    ADJX_TRY(adjx_comm_find(trial->comm, &comm));
    if (trial->exchange == NULL)
        return ADJX_FAIL_NULL("exchange");
    ADJX_REQUIRE(error);
    ADJX_TRY(adjx_check_buffer(trial->start, "values", trial->count,
                               adjx_handle_find(&adjx_layouts, ADJX_F64)));
    if (!isfinite(trial->step) || trial->step < 0)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "step is %g; use a positive step, or 0 for the default",
                         trial->step);
    if (comm->mode.tape != NULL || comm->mode.width != 0)
        return ADJX_FAIL(ADJX_ERR_STATE, "comm is recording or in tangent mode; pass a plain one");
    trial->rank = comm->group.members.rank;
    trial->mpi = comm->group.mpi;
    return adjx_setup_gather(comm);
}

static adjx_status_t run_trial(const char *call, trial_t *trial, double *error)
{
    const size_t room = trial->count + 1;
    const size_t vectors = trial->takes_differences ? 3 : 2;
    ADJX_TRY(adjx_call_begin(call));
    adjx_driver_enter();
    ADJX_TRY(adjx_call_end(check_arguments(trial, error)));

    trial->values = calloc(room, vectors * sizeof(double));
    adjx_status_t status = adjx_host_agree(
        trial->mpi, trial->values != NULL
                        ? ADJX_OK
                        : ADJX_FAIL_MEMORY(room * vectors * sizeof(double), "the test's vectors"));
    if (trial->values != NULL && status == ADJX_OK) {
        trial->shadows = trial->values + room;
        trial->ahead = trial->shadows + room;
        status = compare(trial, error);
    }
    free(trial->values);
    return status;
}

adjx_status_t adjx_dot_product_test(adjx_exchange_t exchange, void *data, const double *values,
                                    size_t count, adjx_comm_t comm, double *error)
{
    return run_trial(__func__, &(trial_t){exchange, data, values, count, .comm = comm}, error);
}

adjx_status_t adjx_finite_difference_test(adjx_exchange_t exchange, void *data,
                                          const double *values, size_t count, double step,
                                          adjx_comm_t comm, double *error)
{
    return run_trial(
        __func__,
        &(trial_t){exchange, data, values, count, comm, .takes_differences = true, .step = step},
        error);
}
