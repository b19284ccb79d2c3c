/* Usage: duplicates [PART...], on 2 or more ranks. Legal uses of MPI_Comm_idup beside other calls.
 * With no argument, every part runs. */
#include "parts.h"

#define WORLD MPI_COMM_WORLD

enum {
    ROUNDS = 50
};

static int rank;
static int size;

/* Each communicator carries its own number round a ring. A receive on the wrong one would get
 * another's, because all are sent with one tag before any is received. */
static void use_and_free(int count, MPI_Comm *comms)
{
    for (int i = 0; i < count; i++)
        MPI_Send(&i, 1, MPI_INT, (rank + 1) % size, 0, comms[i]);
    for (int i = count - 1; i >= 0; i--) {
        int number = -1;
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[i], MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_SUM, comms[i]);
        EXPECT(number == i * size);
        MPI_Comm_free(&comms[i]);
    }
}

static void then_dup(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comms[2];
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Comm_idup(WORLD, &comms[0], &request);
        MPI_Comm_dup(WORLD, &comms[1]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        use_and_free(2, comms);
    }
}

/* Every other time, one rank has made a copy of its own, so the ranks first propose
 * different contexts, and each wants one that a sibling has taken. */
static void several_at_once(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm own = MPI_COMM_NULL;
        MPI_Comm comms[3];
        MPI_Request requests[3];
        if (round % (2 * size) == 2 * rank) {
            MPI_Comm_idup(MPI_COMM_SELF, &own, requests);
            MPI_Wait(requests, MPI_STATUS_IGNORE);
            MPI_Comm_free(&own);
        }
        for (int i = 0; i < 3; i++)
            MPI_Comm_idup(WORLD, &comms[i], &requests[i]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        use_and_free(3, comms);
    }
}

/* Rank 0 waits at once. The others first wait for a message that it sends afterwards. */
static void waited_for_late(void)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(WORLD, &comm, &request);
    if (rank != 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int other = 1; other < size && rank == 0; other++)
        MPI_Send(NULL, 0, MPI_INT, other, 1, WORLD);
    use_and_free(1, &comm);
}

/* Only rank 0 begins its copy before the split. The two calls have different parents, so the ranks
 * may make them in any order. */
static void beside_a_split(void)
{
    MPI_Comm comms[3];
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_dup(WORLD, &comms[0]);
    if (rank == 0)
        MPI_Comm_idup(comms[0], &comms[1], &request);
    MPI_Comm_split(WORLD, 0, 0, &comms[2]);
    if (rank != 0)
        MPI_Comm_idup(comms[0], &comms[1], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    use_and_free(3, comms);
}

/* The ranks of the copy are not those of MPI_COMM_WORLD, and the copy outlives its parent. */
static void of_reordered_ranks(void)
{
    MPI_Comm reversed = MPI_COMM_NULL;
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    int theirs = -1;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_idup(reversed, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&reversed);
    MPI_Sendrecv(&rank, 1, MPI_INT, rank, 0, &theirs, 1, MPI_INT, rank, 0, copy, MPI_STATUS_IGNORE);
    EXPECT(theirs == size - 1 - rank);
    MPI_Comm_free(&copy);
}

/* Rank 0 faces the others. */
static void between_groups(void)
{
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm between = MPI_COMM_NULL;
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    int theirs = -1;
    MPI_Comm_split(WORLD, rank == 0, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &between);
    MPI_Comm_idup(between, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    const int peer = rank == 0 ? size - 2 : rank == size - 1 ? 0 : MPI_PROC_NULL;
    MPI_Sendrecv(&rank, 1, MPI_INT, peer, 0, &theirs, 1, MPI_INT, peer, 0, copy, MPI_STATUS_IGNORE);
    EXPECT(theirs == (peer == MPI_PROC_NULL ? -1 : size - 1 - rank));
    MPI_Comm_free(&copy);
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);
}

static void with_a_window(void)
{
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win win = MPI_WIN_NULL;
    int *own = NULL;
    MPI_Comm_idup(WORLD, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_allocate(sizeof *own, sizeof *own, MPI_INFO_NULL, copy, &own, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EXPECT(own != NULL && *own == (rank + size - 1) % size);
    MPI_Win_free(&win);
    use_and_free(1, &copy);
}

int main(int argc, char **argv)
{
    static const part_t parts[] = {PART(then_dup),        PART(several_at_once),
                                   PART(waited_for_late), PART(of_reordered_ranks),
                                   PART(beside_a_split),  PART(between_groups),
                                   PART(with_a_window)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    run_parts(parts, sizeof parts / sizeof *parts, argc, argv);
    return MPI_Finalize();
}
