/* Ranks that reverse a plan's exchanges differently. */
#include "hear_of.h"

static adjx_binding_t binding;

/* Rank 0 sends one number to rank 1, and both record that. */
static void record_exchange(void)
{
    static const char text[] = "field u: f64[1]\n"
                               "if rank == 0 { send u to 1 }\n"
                               "if rank == 1 { recv u from 0 }\n";
    adjx_plan_t plan = ADJX_PLAN_NULL;
    OK(adjx_plan_compile(text, sizeof text - 1, "pair", comm, &plan));
    OK(adjx_plan_bind(plan, 0, NULL, comm, &binding));
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_apply(binding, (void *[]){y}, (void *[]){y + 1}));
}

/* The sender misses the first of two sweeps, and so takes that one's adjoint in the second. */
SCENARIO(plain_plan_adjoint_is_left_over)
{
    record_exchange();
    if (rank == 1) {
        OK(adjx_tape_reverse(tapes[0]));
        OK(adjx_tape_reverse(tapes[0]));
    }
    /* Once rank 0 has this, both adjoints have arrived. */
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    OK(adjx_sendrecv(x, NULL, 1, ADJX_F64, previous, 2, x + 1, NULL, 1, ADJX_F64, next, 2, comm,
                     NULL));
    MPI_Barrier(referee);
    if (rank == 0) {
        OK(adjx_tape_reverse(tapes[0]));
        heard = adjx_tape_truncate(tapes[0], 0);
    }
    hear_of("rank 1 reversed a plan's exchange more often");
}

SCENARIO(plain_plan_adjoint_meets_a_freed_binding)
{
    record_exchange();
    if (rank == 0) {
        OK(adjx_tape_truncate(tapes[0], 0));
        OK(adjx_binding_free(&binding));
    }
    MPI_Barrier(referee);
    if (rank == 1)
        heard = adjx_tape_reverse(tapes[0]);
    hear_of("rank 1 reversed a plan's exchange more often");
}
