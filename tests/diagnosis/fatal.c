/* Usage: fatal SCENARIO, on 3 ranks. Mistakes after which a job can only be ended. Every rank
 * checks its error, and rank 0 then says "verified" and aborts the job. */
#include <adjx.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OK(call) expect(call, ADJX_OK, "", __LINE__)
#define FAILS(call, status, words) expect(call, status, words, __LINE__)
/* A rank either finds the mistake, or is told of it by one that has. */
#define ALL_HEAR(call, words) hear(call, words, __LINE__)

enum {
    LARGE = 1 << 18
};

static int rank;
static int next;
static int previous;
static MPI_Comm referee; /* no scenario leaves a collective open on it */
static adjx_comm_t comm;
static adjx_tape_t tapes[2];
static adjx_request_t request;
static adjx_status_t heard;
static double x[LARGE];
static double y[8];

static void expect(adjx_status_t got, adjx_status_t wanted, const char *words, int line)
{
    if (got == wanted && strstr(adjx_error_message(), words) != NULL)
        return;
    printf("fatal.c:%d on rank %d: %s: %s\n", line, rank, adjx_status_name(got),
           adjx_error_message());
    (void)fflush(stdout);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* The message also names the rank that made it, that rank's call, and a peer. */
static void hear(adjx_status_t got, const char *words, int line)
{
    heard = got == ADJX_ERR_PEER ? ADJX_ERR_MISMATCH : got;
    expect(heard, ADJX_ERR_MISMATCH, words, line);
    const char *const call = strstr(adjx_error_message(), ": adjx_");
    const int is_whole = strncmp(adjx_error_message(), "rank ", 5) == 0 && call != NULL &&
                         strstr(call, " rank ") != NULL;
    expect(is_whole ? ADJX_OK : got, ADJX_OK, "", line);
}

static adjx_status_t sum(size_t count, adjx_type_t type, adjx_op_t op)
{
    return adjx_allreduce(x, x + 4, y, y + 4, count, type, op, comm);
}

static void shift(int tag)
{
    OK(adjx_sendrecv(x, x + 1, 1, ADJX_F64, next, tag, y, y + 1, 1, ADJX_F64, previous, tag, comm,
                     NULL));
}

/* ---- ADJX_CHECK ---- */

static void check_order(void)
{
    ALL_HEAR(rank == 1 ? adjx_bcast(x, NULL, 1, ADJX_F64, 0, comm) : sum(1, ADJX_F64, ADJX_SUM),
             "in the same order");
}

static void check_root(void)
{
    ALL_HEAR(adjx_bcast(x, NULL, 1, ADJX_F64, rank == 2, comm),
             "adjx_bcast: in this rank's bcast, rank");
    FAILS(heard, heard, "use one root");
}

static void check_operator(void)
{
    OK(adjx_iallreduce(x, NULL, y, NULL, 1, ADJX_F64, rank == 1 ? ADJX_MAX : ADJX_SUM, comm,
                       &request));
    ALL_HEAR(adjx_wait(&request, NULL), "ADJX_MAX");
}

static void check_type(void)
{
    ALL_HEAR(sum(1, rank == 1 ? ADJX_I64 : ADJX_F64, ADJX_SUM), "use the same types");
}

static void check_counts(void)
{
    ALL_HEAR(adjx_allgatherv(x, NULL, 1, ADJX_F64, y, NULL, (size_t[]){1, 1, rank == 0 ? 2 : 1},
                             NULL, ADJX_F64, comm),
             "rank 0: adjx_allgatherv: in this rank's allgather (v), rank 2 gives 8 bytes, and "
             "this rank expects 16");
}

static void check_mode(void)
{
    OK(adjx_comm_record(comm, rank == 0 ? tapes[0] : ADJX_TAPE_NULL));
    ALL_HEAR(sum(1, ADJX_F64, ADJX_SUM), "recording");
}

static void check_collective_tapes(void)
{
    for (int i = 0; i < 2; i++) {
        OK(adjx_comm_record(comm, tapes[i]));
        OK(sum(1, ADJX_F64, ADJX_SUM));
    }
    ALL_HEAR(adjx_tape_reverse(tapes[rank == 1]), "reverse the same tapes");
}

/* Each rank waits for an adjoint that is on another tape than its neighbour reverses. */
static void check_message_tapes(void)
{
    adjx_tape_t third = ADJX_TAPE_NULL;
    OK(adjx_tape_create(&third));
    const adjx_tape_t all[] = {tapes[0], tapes[1], third};
    for (int i = 0; i < 3; i++) {
        OK(adjx_comm_record(comm, all[i]));
        shift(i);
    }
    ALL_HEAR(adjx_tape_reverse(all[rank]),
             "rank 1 waits in adjx_tape_reverse for the adjoint of the send to rank 2 with tag 1");
}

static void check_dropped_tape(void)
{
    OK(adjx_comm_record(comm, tapes[0]));
    shift(5);
    if (rank == 1)
        OK(adjx_tape_truncate(tapes[0], 0));
    ALL_HEAR(rank == 0 ? adjx_tape_reverse(tapes[0]) : adjx_probe(ADJX_ANY_SOURCE, 0, comm, NULL),
             "rank 1 has taken that receive off its tape");
}

/* Rank 0 sent tag 7 in an earlier segment, so rank 1 waits in vain when both run this one again. */
static void check_recomputation(void)
{
    OK(adjx_comm_record(comm, tapes[0]));
    if (rank == 0)
        OK(adjx_send(x, x + 1, 1, ADJX_F64, 1, 8, comm));
    ALL_HEAR(rank == 0 ? adjx_tape_reverse(tapes[0])
                       : adjx_recv(y, y + 1, 1, ADJX_F64, 0, 7, comm, NULL),
             "rank 1 waits in adjx_recv for a message from rank 0 with tag 7");
}

static void check_plan_directions(void)
{
    const adjx_cartesian_t block = {sizeof block, 1, {2}, {1}, {3}, .is_periodic = {1}};
    adjx_binding_t halo = ADJX_BINDING_NULL;
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &halo));
    ALL_HEAR((rank == 0 ? adjx_transpose : adjx_apply)(halo, (void *[]){x}, NULL),
             "a plan's transposed message from rank 1");
}

static void check_early_end(void)
{
    if (rank == 0)
        FAILS(adjx_recv(y, NULL, 1, ADJX_F64, 1, 3, comm, NULL), ADJX_ERR_MISMATCH,
              "rank 1 has called adjx_finalize");
    (void)adjx_finalize();
}

static void check_leaks(void)
{
    adjx_type_t type = ADJX_TYPE_NULL;
    void *memory = NULL;
    OK(adjx_type_contiguous(2, ADJX_F64, &type));
    OK(adjx_mem_alloc(8, &memory));
    OK(adjx_irecv(y, NULL, 1, ADJX_F64, ADJX_ANY_SOURCE, 3, comm, &request));
    FAILS(adjx_finalize(), ADJX_ERR_STATE,
          "adjx_finalize: never freed: 1 communicator(s), 2 tape(s), 1 type(s), 1 block(s) of adjx "
          "memory, 1 request(s); "
          "still open: a message from any rank with tag 3");
    OK(adjx_init(NULL));
    OK(adjx_finalize());
}

/* ---- ADJX_TIMEOUT ---- */

static void timeout_messages(void)
{
    OK(adjx_issend(x, NULL, 1, ADJX_F64, next, 1, comm, &request));
    char words[128];
    (void)snprintf(
        words, sizeof words,
        "for a message from rank %d with tag 2; open requests: a send to rank %d with tag 1",
        previous, next);
    FAILS(adjx_recv(y, NULL, 1, ADJX_F64, previous, 2, comm, NULL), ADJX_ERR_TIMEOUT, words);
    FAILS(adjx_wait(&request, NULL), ADJX_ERR_TIMEOUT, words);
}

static void timeout_sweep(void)
{
    OK(adjx_comm_record(comm, tapes[0]));
    shift(4);
    if (rank == 0)
        FAILS(adjx_tape_reverse(tapes[0]), ADJX_ERR_TIMEOUT,
              "the adjoint of the send to rank 1 with tag 4");
}

static void timeout_collective(void)
{
    if (rank == 0)
        FAILS(sum(1, ADJX_F64, ADJX_SUM), ADJX_ERR_TIMEOUT,
              "the allreduce; not yet in it: rank 1, 2");
}

static void timeout_fence(void)
{
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_win_create(y, NULL, sizeof y, 8, comm, &window));
    if (rank == 1)
        FAILS(adjx_win_fence(0, window), ADJX_ERR_TIMEOUT, "at a fence");
}

static void timeout_window_free(void)
{
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_win_create(y, NULL, sizeof y, 8, comm, &window));
    if (rank == 1)
        FAILS(adjx_win_free(&window), ADJX_ERR_TIMEOUT, "to free it");
}

static void timeout_other_waits(void)
{
    size_t index = 0;
    if (rank == 0) {
        FAILS(adjx_ssend(x, NULL, 1, ADJX_F64, 1, 1, comm), ADJX_ERR_TIMEOUT,
              "a send to rank 1 with tag 1");
    } else if (rank == 1) {
        FAILS(adjx_probe(2, 2, comm, NULL), ADJX_ERR_TIMEOUT, "rank 2 with tag 2");
    } else {
        OK(adjx_irecv(y, NULL, 1, ADJX_F64, 0, 3, comm, &request));
        FAILS(adjx_waitany(1, &request, &index, NULL), ADJX_ERR_TIMEOUT, "rank 0 with tag 3");
    }
}

static void timeout_reversals(void)
{
    const adjx_cartesian_t block = {sizeof block, 1, {2}, {1}, {3}, .is_periodic = {1}};
    adjx_binding_t halo = ADJX_BINDING_NULL;
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, comm, &halo));
    OK(adjx_comm_record(comm, tapes[0]));
    OK(sum(1, ADJX_F64, ADJX_SUM));
    OK(adjx_comm_record(comm, tapes[1]));
    OK(adjx_win_create(y, y + 4, sizeof y / 2, 8, comm, &window));
    OK(adjx_win_fence(0, window));
    OK(adjx_put(x, x + 1, 1, ADJX_F64, next, 0, 1, ADJX_F64, window));
    OK(adjx_win_fence(ADJX_MODE_NOSUCCEED, window));
    if (rank == 0)
        FAILS(adjx_tape_reverse(tapes[0]), ADJX_ERR_TIMEOUT, "the allreduce's adjoint");
    else if (rank == 1)
        FAILS(adjx_tape_reverse(tapes[1]), ADJX_ERR_TIMEOUT, "fence");
    else
        FAILS(adjx_transpose(halo, (void *[]){x}, NULL), ADJX_ERR_TIMEOUT,
              "a plan's transposed message from rank");
}

static void timeout_init(void)
{
    OK(adjx_finalize());
    if (rank == 2)
        FAILS(adjx_init(NULL), ADJX_ERR_TIMEOUT, "the other ranks to call adjx_init");
}

/* One way on each rank. */
static void timeout_set_up(void)
{
    MPI_Comm spare = MPI_COMM_NULL;
    adjx_plan_t plan = ADJX_PLAN_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &spare);
    if (rank == 0)
        FAILS(adjx_comm_from_mpi(spare, &comm), ADJX_ERR_TIMEOUT, "the communicator's other ranks");
    else if (rank == 1)
        FAILS(adjx_plan_compile("let a = 1", 9, NULL, comm, &plan), ADJX_ERR_TIMEOUT,
              "adjx_plan_compile");
    else
        FAILS(adjx_finalize(), ADJX_ERR_TIMEOUT, "the other ranks to finalize");
}

/* ---- Limits, and faults with neither setting ---- */

static void staging_limit(void)
{
    static char block[4000];
    if (rank == 0) {
        FAILS(adjx_bsend(x, NULL, LARGE, ADJX_F64, 1, 0, comm), ADJX_ERR_NO_MEMORY,
              "raise ADJX_STAGING_MIB");
        /* Rank 1 receives none of these, so it must keep them. */
        while ((heard = adjx_ssend(NULL, NULL, 0, ADJX_BYTE, 1, 1, comm)) == ADJX_OK)
            (void)adjx_send(block, NULL, sizeof block, ADJX_BYTE, 1, 0, comm);
    }
    while (rank != 0 &&
           (heard = adjx_recv(NULL, NULL, 0, ADJX_BYTE, 0, 1, comm, NULL)) == ADJX_OK) {
    }
    FAILS(heard, rank == 1 ? ADJX_ERR_NO_MEMORY : ADJX_ERR_PEER,
          "a message that came before its receive; raise ADJX_STAGING_MIB");
}

/* The other ranks join none of these, so a call that entered MPI would stay there. */
static void fault_before_collectives(void)
{
    const char *const cause = "raise ADJX_STAGING_MIB";
    adjx_win_t window = ADJX_WIN_NULL;
    adjx_plan_t plan = ADJX_PLAN_NULL;
    OK(adjx_comm_record(comm, tapes[0]));
    OK(adjx_win_create(y, y + 4, sizeof y / 2, 8, comm, &window));
    OK(adjx_win_fence(0, window));
    OK(adjx_put(x, x + 1, 1, ADJX_F64, next, 0, 1, ADJX_F64, window));
    OK(adjx_win_fence(ADJX_MODE_NOSUCCEED, window));
    OK(sum(1, ADJX_F64, ADJX_PROD));
    OK(sum(1, ADJX_F64, ADJX_SUM));
    OK(adjx_comm_record(comm, ADJX_TAPE_NULL));
    MPI_Barrier(referee);
    staging_limit();
    if (rank != 1)
        return;
    FAILS(adjx_tape_reverse(tapes[0]), ADJX_ERR_NO_MEMORY, cause);
    FAILS(sum(1, ADJX_F64, ADJX_SUM), ADJX_ERR_NO_MEMORY, cause);
    FAILS(sum(1, ADJX_F64, ADJX_MAX), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_barrier(comm), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_win_fence(0, window), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_win_free(&window), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_win_create(y, NULL, sizeof y, 8, comm, &window), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_plan_compile("let a = 1", 9, NULL, comm, &plan), ADJX_ERR_NO_MEMORY, cause);
    FAILS(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm), ADJX_ERR_NO_MEMORY, cause);
}

/* Rank 1 runs out of staging in the referee's barrier, which rank 0 reaches only when told so. */
static void fault_inside_mpi(void)
{
    static char block[4000];
    if (rank != 0)
        return;
    for (int i = 0; i < 400 && heard == ADJX_OK; i++)
        heard = adjx_send(block, NULL, sizeof block, ADJX_BYTE, 1, 0, comm);
    FAILS(adjx_recv(y, NULL, 1, ADJX_F64, 1, 0, comm, NULL), ADJX_ERR_PEER,
          "a message that came before its receive");
}

static void fault_fence_meets_free(void)
{
    adjx_win_t window = ADJX_WIN_NULL;
    OK(adjx_win_create(y, NULL, sizeof y, 8, comm, &window));
    heard = rank == 1 ? adjx_win_free(&window) : adjx_win_fence(0, window);
    FAILS(heard, heard == ADJX_ERR_PEER ? heard : ADJX_ERR_MISMATCH,
          "freeing a window while others are at a fence");
}

int main(int argc, char **argv)
{
#define SCENARIO(name) \
    {                  \
#name, name    \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(check_order),
        SCENARIO(check_root),
        SCENARIO(check_operator),
        SCENARIO(check_type),
        SCENARIO(check_counts),
        SCENARIO(check_mode),
        SCENARIO(check_collective_tapes),
        SCENARIO(check_message_tapes),
        SCENARIO(check_dropped_tape),
        SCENARIO(check_recomputation),
        SCENARIO(check_plan_directions),
        SCENARIO(check_early_end),
        SCENARIO(check_leaks),
        SCENARIO(timeout_messages),
        SCENARIO(timeout_sweep),
        SCENARIO(timeout_collective),
        SCENARIO(timeout_fence),
        SCENARIO(timeout_window_free),
        SCENARIO(timeout_other_waits),
        SCENARIO(timeout_reversals),
        SCENARIO(timeout_init),
        SCENARIO(timeout_set_up),
        SCENARIO(staging_limit),
        SCENARIO(fault_before_collectives),
        SCENARIO(fault_inside_mpi),
        SCENARIO(fault_fence_meets_free),
    };
    size_t chosen = 0;
    while (argc != 2 || strcmp(scenarios[chosen].name, argv[1]) != 0)
        if (++chosen == sizeof scenarios / sizeof *scenarios)
            return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &referee);
    next = (rank + 1) % 3;
    previous = (rank + 2) % 3;
    if (argv[1][0] == 's' || argv[1][0] == 'f')
        setenv("ADJX_STAGING_MIB", "1", 1);
    else if (rank == 2) /* one rank's wish counts for all */
        setenv(argv[1][0] == 'c' ? "ADJX_CHECK" : "ADJX_TIMEOUT", argv[1][0] == 'c' ? "1" : "1.5",
               1);
    OK(adjx_init(NULL));
    OK(adjx_comm_from_mpi(MPI_COMM_WORLD, &comm));
    OK(adjx_tape_create(&tapes[0]));
    OK(adjx_tape_create(&tapes[1]));
    scenarios[chosen].run();
    MPI_Barrier(referee);
    if (rank == 0 && puts("verified") >= 0 && fflush(stdout) == 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Barrier(referee);
}
