/* Usage: habits [PART...], on 2 ranks. A plain MPI program that prints what it observes where the
 * standard leaves room, or where Open MPI tolerates a mistake. Open MPI's own output is the right
 * answer. With no argument, every part runs. */
#include "journal.h"
#include "parts.h"

#include <math.h>

#if OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#define MPI_Gather_init MPIX_Gather_init
#endif

#define WORLD MPI_COMM_WORLD

enum {
    ROOM = 8,
    LARGE = 100000,
    UNTOUCHED = -77
};

static int rank;
static int peer;
static double x[ROOM];
static double y[ROOM];

/* Notes y, and fills both buffers afresh. */
static void note_y(const char *what)
{
    note("%s:", what);
    for (int i = 0; i < ROOM; i++) {
        note(" %a", y[i]);
        x[i] = 100 * rank + i;
        y[i] = -1;
    }
    note("\n");
}

/* ---- Values ---- */

static void extrema_of_nan(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    const double mine[] = {rank == 0 ? 1 : NAN, rank == 0 ? NAN : 1};
    MPI_Allreduce(mine, y, 2, MPI_DOUBLE, MPI_MAX, WORLD);
    MPI_Reduce(mine, y + 2, 2, MPI_DOUBLE, MPI_MIN, 1, WORLD);
    MPI_Iscan(mine, y + 4, 2, MPI_DOUBLE, MPI_MAX, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce_init(mine, y + 6, 2, MPI_DOUBLE, MPI_MIN, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    note_y("NaN");
}

static void signed_zeros_and_infinities(void)
{
    const double zeros[] = {rank == 0 ? 0.0 : -0.0, rank == 0 ? -0.0 : 0.0};
    const double factor[] = {rank == 0 ? INFINITY : 1, rank == 0 ? INFINITY : 0};
    MPI_Allreduce(zeros, y, 2, MPI_DOUBLE, MPI_MAX, WORLD);
    MPI_Allreduce(zeros, y + 2, 2, MPI_DOUBLE, MPI_MIN, WORLD);
    MPI_Allreduce(factor, y + 4, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
    note_y("zeros");
}

/* ---- Mistakes that Open MPI tolerates ---- */

static void aliased_buffers(void)
{
    y[rank] = 10 + rank;
    MPI_Allgather(y + rank, 1, MPI_DOUBLE, y, 1, MPI_DOUBLE, WORLD);
    note_y("allgather");
    y[rank] = 20 + rank;
    MPI_Gatherv(y + rank, 1, MPI_DOUBLE, y, (int[]){1, 1}, (int[]){0, 1}, MPI_DOUBLE, 1, WORLD);
    note_y("gatherv");
    y[0] = y[1] = 30 + rank;
    MPI_Scatter(y, 1, MPI_DOUBLE, y, 1, MPI_DOUBLE, 0, WORLD);
    note_y("scatter");
    y[0] = 40 + rank;
    MPI_Allreduce(y, y, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    note_y("allreduce");
}

static void generous_counts(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Gather(x, 1, MPI_DOUBLE, y, 2, MPI_DOUBLE, 0, WORLD);
    y[1] = y[3] = 0; /* Open MPI may leave anything after each part */
    note_y("gather");
    MPI_Scatterv(x, (int[]){1, 2}, (int[]){0, 4}, MPI_DOUBLE, y, ROOM, MPI_DOUBLE, 0, WORLD);
    note_y("scatterv");
    MPI_Alltoallv(x, (int[]){1, 1}, (int[]){0, 1}, MPI_DOUBLE, y,
                  (int[]){1 + 2 * rank, 1 + 2 * peer}, (int[]){0, 4}, MPI_DOUBLE, WORLD);
    note_y("alltoallv");
    MPI_Gather_init(x, 1, MPI_DOUBLE, y, 3, MPI_DOUBLE, 1, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    note_y("persistent gather");
}

/* A receive's type names one element twice, as a ghost list with a repeated index does. */
static void repeated_elements(void)
{
    MPI_Datatype repeating = MPI_DATATYPE_NULL;
    MPI_Type_create_indexed_block(3, 1, (int[]){2, 0, 2}, MPI_DOUBLE, &repeating);
    MPI_Type_commit(&repeating);
    MPI_Sendrecv(x, 3, MPI_DOUBLE, peer, 0, y, 1, repeating, peer, 0, WORLD, MPI_STATUS_IGNORE);
    note_y("repeated in a message");
    MPI_Bcast(rank == 0 ? x : y, 1, repeating, 0, WORLD);
    note_y("repeated in a bcast");
    MPI_Type_free(&repeating);
}

/* Open MPI 4.1 accepts the later starts, and Open MPI 5 refuses them. */
static void starts_without_waits(void)
{
    MPI_Comm lenient = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Send_init(x, 1, MPI_DOUBLE, peer, 0, lenient, &request);
    for (int i = 0; i < 3; i++) {
        x[0] = i;
        if (MPI_Start(&request) == MPI_SUCCESS)
            MPI_Recv(y + i, 1, MPI_DOUBLE, peer, 0, lenient, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_free(&lenient);
    note_y("starts");
}

/* ---- Statuses ---- */

static void note_whole_status(const char *what, int result, MPI_Status *status)
{
    note("%s: %d, error %d, ", what, result, status->MPI_ERROR);
    note_status(status, MPI_DOUBLE);
    status->MPI_ERROR = UNTOUCHED;
}

static MPI_Request post_and_send(int tag)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(y, ROOM, MPI_DOUBLE, peer, tag, WORLD, &request);
    MPI_Send(x, 2, MPI_DOUBLE, peer, tag, WORLD);
    return request;
}

/* Only a call that completes several requests may write MPI_ERROR. */
static void error_fields(void)
{
    MPI_Status status = {.MPI_ERROR = UNTOUCHED};
    int index = 0;
    int count = 0;
    int flag = 0;
    MPI_Request request = post_and_send(1);
    note_whole_status("wait", MPI_Wait(&request, &status), &status);
    note_whole_status("wait for null", MPI_Wait(&request, &status), &status);
    request = post_and_send(2);
    note_whole_status("waitany", MPI_Waitany(1, &request, &index, &status), &status);
    request = post_and_send(3);
    while (!flag)
        MPI_Testany(1, &request, &index, &flag, &status);
    note_whole_status("testany", index, &status);
    request = post_and_send(4);
    note_whole_status("waitall", MPI_Waitall(1, &request, &status), &status);
    request = post_and_send(5);
    note_whole_status("waitsome", MPI_Waitsome(1, &request, &count, &index, &status), &status);
    MPI_Recv_init(y, 1, MPI_DOUBLE, peer, 6, WORLD, &request);
    note_whole_status("wait for inactive", MPI_Wait(&request, &status), &status);
    note_whole_status("test inactive", MPI_Test(&request, &flag, &status), &status);
    note_whole_status("waitany inactive", MPI_Waitany(1, &request, &index, &status), &status);
    note_whole_status("waitall inactive", MPI_Waitall(1, &request, &status), &status);
    note_whole_status("peek inactive", MPI_Request_get_status(request, &flag, &status), &status);
    MPI_Request_free(&request);
    note_whole_status("null source", MPI_Recv(y, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD, &status),
                      &status);
    MPI_Irecv(y, 1, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD, &request);
    note_whole_status("posted null source", MPI_Wait(&request, &status), &status);
    MPI_Irecv(y, 1, MPI_DOUBLE, peer, 7, WORLD, &request);
    MPI_Cancel(&request);
    note_whole_status("cancelled", MPI_Wait(&request, &status), &status);
    note_y("statuses");
}

/* The same request is peeked at and then completed in a list, beside a request of MPI's own. */
static void mixed_lists(void)
{
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request list[3] = {MPI_REQUEST_NULL, post_and_send(1), post_and_send(2)};
    MPI_Status statuses[3];
    int indices[3] = {0};
    int seen = 0;
    for (int flag = 0; !flag;)
        MPI_Request_get_status(list[2], &flag, MPI_STATUS_IGNORE);
    MPI_Comm_idup(WORLD, &copy, &list[0]);
    for (int count = 0; count != MPI_UNDEFINED;) {
        MPI_Waitsome(3, list, &count, indices, statuses);
        for (int i = 0; i < count; i++)
            seen += indices[i] == 0 ? 1 : statuses[i].MPI_TAG * 10 * indices[i];
    }
    note("mixed: %d\n", seen);
    MPI_Comm_free(&copy);
}

/* ---- Failures ---- */

static MPI_Comm watched;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature */
static void on_error(MPI_Comm *comm, int *code, ...)
{
    int class = 0;
    MPI_Error_class(*code, &class);
    note("[handler of %s: %d] ", *comm == watched ? "the copy" : "another", class);
}

static void watch_errors(void)
{
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm_dup(WORLD, &watched);
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(watched, handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
}

static void stop_watching(void)
{
    MPI_Comm_free(&watched);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void truncate_message(int count, MPI_Datatype type)
{
    static double sent[LARGE];
    static double received[2 * LARGE];
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    double sum = 0;
    for (int i = 0; i < LARGE; i++) {
        sent[i] = i + 1;
        received[i] = received[LARGE + i] = 0;
    }
    MPI_Isend(sent, count, MPI_DOUBLE, peer, 1, watched, &request);
    note("%d ", MPI_Recv(received, count / 2, type, peer, 1, watched, &status));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    /* Between ranks of one node, Open MPI 4.1 writes all of a large message to a dense buffer. */
    for (int i = 0; i < (type == MPI_DOUBLE && count == LARGE ? count / 2 : 2 * LARGE); i++)
        sum += received[i] * (i + 1);
    note("%.0f ", sum);
    note_status(&status, MPI_DOUBLE);
}

static void truncated_receives(void)
{
    MPI_Datatype spaced = MPI_DATATYPE_NULL;
    watch_errors();
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &spaced);
    MPI_Type_commit(&spaced);
    truncate_message(6, MPI_DOUBLE);
    truncate_message(6, spaced);
    truncate_message(LARGE, MPI_DOUBLE);
    truncate_message(LARGE, spaced);
    MPI_Type_free(&spaced);
    stop_watching();
}

static MPI_Request post_too_little(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(y, 1, MPI_DOUBLE, peer, 0, watched, &request);
    MPI_Send(x, 2, MPI_DOUBLE, peer, 0, watched);
    return request;
}

#define NOTE_RESULT(call) note("%s: %d\n", #call, call)

static void failed_completions(void)
{
    MPI_Status status = {.MPI_ERROR = UNTOUCHED};
    int index = 0;
    int count = 0;
    watch_errors();
    MPI_Request request = post_too_little();
    note_whole_status("wait", MPI_Wait(&request, &status), &status);
    request = post_too_little();
    note_whole_status("waitany", MPI_Waitany(1, &request, &index, &status), &status);
    request = post_too_little();
    note_whole_status("waitall", MPI_Waitall(1, &request, &status), &status);
    request = post_too_little();
    note_whole_status("waitsome", MPI_Waitsome(1, &request, &count, &index, &status), &status);
    request = post_too_little();
    for (int flag = 0; !flag;)
        index = MPI_Request_get_status(request, &flag, &status);
    note_whole_status("peek", index, &status);
    NOTE_RESULT(MPI_Wait(&request, MPI_STATUS_IGNORE));
    note_y("truncated");
    stop_watching();
}

static void refused_arguments(void)
{
    MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    int flag = 0;
    watch_errors();
    MPI_Type_contiguous(2, MPI_DOUBLE, &uncommitted);
    NOTE_RESULT(MPI_Send(x, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, watched));
    NOTE_RESULT(MPI_Send(x, 1, MPI_DOUBLE, peer, MPI_ANY_TAG, watched));
    NOTE_RESULT(MPI_Send(x, -1, MPI_DOUBLE, 9, -4, watched));
    NOTE_RESULT(MPI_Send(x, 1, MPI_DOUBLE, 9, -4, watched));
    NOTE_RESULT(MPI_Send(x, 1, MPI_DOUBLE, peer, 0, MPI_COMM_NULL));
    NOTE_RESULT(MPI_Recv(y, 1, MPI_DOUBLE, 9, 0, watched, MPI_STATUS_IGNORE));
    NOTE_RESULT(MPI_Irecv(y, 1, MPI_DATATYPE_NULL, peer, 0, watched, &request));
    NOTE_RESULT(MPI_Isend(x, 1, MPI_DOUBLE, peer, 0, watched, NULL));
    NOTE_RESULT(MPI_Iprobe(9, 0, watched, &flag, MPI_STATUS_IGNORE));
    NOTE_RESULT(MPI_Bcast(y, -1, MPI_DOUBLE, 0, watched));
    NOTE_RESULT(MPI_Bcast(y, 1, uncommitted, 0, watched));
    NOTE_RESULT(MPI_Allreduce(x, y, 1, MPI_DOUBLE, MPI_OP_NULL, watched));
    NOTE_RESULT(MPI_Allreduce(x, MPI_IN_PLACE, 1, MPI_DOUBLE, MPI_SUM, watched));
    NOTE_RESULT(MPI_Igather(x, 1, MPI_DOUBLE, y, 1, MPI_DOUBLE, 9, watched, &request));
    NOTE_RESULT(MPI_Barrier(watched));
    MPI_Type_free(&uncommitted);
    stop_watching();
}

/* ---- Attributes ---- */

/* A library says goodbye on its communicator when that is freed. */
static int say_goodbye(MPI_Comm comm, int key, void *value, void *state)
{
    double heard = -1;
    (void)key, (void)value, (void)state;
    MPI_Recv(&heard, 1, MPI_DOUBLE, peer, 5, comm, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &heard, 1, MPI_DOUBLE, MPI_SUM, comm);
    note("goodbye %g\n", heard);
    return MPI_SUCCESS;
}

/* The attribute passes from a communicator to its copy, and on to a copy of that. */
static void free_copies(int (*copy)(MPI_Comm, MPI_Comm *), int (*release)(MPI_Comm *))
{
    MPI_Comm comms[3] = {MPI_COMM_NULL, MPI_COMM_NULL, MPI_COMM_NULL};
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, say_goodbye, &key, NULL);
    MPI_Comm_dup(WORLD, &comms[0]);
    MPI_Comm_set_attr(comms[0], key, NULL);
    copy(comms[0], &comms[1]);
    copy(comms[1], &comms[2]);
    for (int i = 0; i < 3; i++) {
        MPI_Send(&x[i], 1, MPI_DOUBLE, peer, 5, comms[i]);
        release(&comms[i]);
    }
    MPI_Comm_free_keyval(&key);
}

static int idup_and_wait(MPI_Comm comm, MPI_Comm *copy)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(comm, copy, &request);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void attributes_at_free(void)
{
    free_copies(MPI_Comm_dup, MPI_Comm_free);
    free_copies(idup_and_wait, MPI_Comm_free);
}

static void attributes_at_disconnect(void)
{
    free_copies(MPI_Comm_dup, MPI_Comm_disconnect);
}

int main(int argc, char **argv)
{
    static const part_t parts[] = {PART(extrema_of_nan),
                                   PART(signed_zeros_and_infinities),
                                   PART(aliased_buffers),
                                   PART(generous_counts),
                                   PART(repeated_elements),
                                   PART(starts_without_waits),
                                   PART(error_fields),
                                   PART(mixed_lists),
                                   PART(truncated_receives),
                                   PART(failed_completions),
                                   PART(refused_arguments),
                                   PART(attributes_at_free),
                                   PART(attributes_at_disconnect)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    peer = 1 - rank;
    note_y("start");
    run_parts(parts, sizeof parts / sizeof *parts, argc, argv);
    print_journals();
    return MPI_Finalize();
}
