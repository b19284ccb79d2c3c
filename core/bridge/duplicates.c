/* The twin of a communicator from MPI_Comm_idup. Nothing here may block, and Open MPI can deadlock
 * if adjx makes communicators of its own, or polls from another thread, while a duplication is
 * under way. So the twin starts with only what messages need: a context, on which the ranks agree
 * by nonblocking reductions. Open MPI's polling loop drives those, and the program's request
 * completes after the last. adjx_bridge_equip adds the private communicators when they are needed.
 */
#include "core/base/array.h"
#include "core/base/list.h"
#include "core/bridge/errors.h"
#include "core/bridge/hooks.h"
#include "core/comm/comm.h"
#include "transports/mpi/host.h"

#include <pthread.h>
#include <string.h>

enum {
    STRIDES = 61
};

/* The maximum of each member over the ranks is all that a round needs. */
typedef struct {
    int highest;
    int negated_lowest;
    /* How far the next proposal jumps if this one fails. Duplications that are under way together
     * jump by different amounts, or they could go on taking each other's contexts. */
    int stride;
} proposal_t;

typedef struct {
    adjx_link_t link;
    MPI_Comm made;
    MPI_Request awaited;  /* MPI's duplication, and then the latest reduction */
    MPI_Request adoption; /* what the program waits for */
    int result;
    adjx_comm_object_t *comm;
    adjx_comm_t handle;
    bool has_proposed;   /* comm->context, which is reserved on this rank meanwhile */
    bool has_wrapped;    /* the search has started again from context 0 */
    int reductions_left; /* in this round */
    proposal_t sent;
    proposal_t received;
} duplication_t;

/* Whoever holds this lock drives the duplications. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static adjx_link_t duplications = ADJX_LIST_INIT(duplications);

/* Far from where blocking constructors start, so that the two seldom want the same context. */
static int next_context = ADJX_MAX_COMMS / 2;

/* ---- Agreeing on a context ---- */

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Under the driver's lock. Proposes ADJX_MAX_COMMS if no context from `context` on is free. */
static void propose(duplication_t *duplication, int context)
{
    while (context < ADJX_MAX_COMMS && adjx_comm_by_context[context] != NULL)
        context++;
    duplication->has_proposed = context < ADJX_MAX_COMMS;
    if (duplication->has_proposed) {
        duplication->comm->context = (uint16_t)context;
        adjx_comm_by_context[context] = duplication->comm;
    }
    duplication->sent.highest = context;
    duplication->sent.negated_lowest = -context;
    duplication->received = duplication->sent;
    /* Between two groups, a rank hears of its own group only from the other's second reduction. */
    duplication->reductions_left = duplication->comm->group.is_inter ? 2 : 1;
}

/* Under the driver's lock, after a round. Returns whether that was the last. */
static bool conclude_round(duplication_t *duplication)
{
    const int highest = duplication->sent.highest;
    if (highest < ADJX_MAX_COMMS && highest == -duplication->sent.negated_lowest) {
        if (highest >= next_context || duplication->has_wrapped)
            next_context = highest + 1;
        return true;
    }
    if (duplication->has_proposed)
        adjx_comm_by_context[duplication->comm->context] = NULL;
    if (highest == ADJX_MAX_COMMS && duplication->has_wrapped) {
        duplication->result = MPI_ERR_INTERN;
        return true;
    }
    duplication->has_wrapped |= highest == ADJX_MAX_COMMS;
    propose(duplication, highest == ADJX_MAX_COMMS
                             ? 0
                             : smaller(highest + duplication->sent.stride, ADJX_MAX_COMMS));
    return false;
}

/* Does what it can without waiting, and returns whether the duplication has ended. */
static bool advance(duplication_t *duplication)
{
    int is_done = 0;
    duplication->result = PMPI_Test(&duplication->awaited, &is_done, MPI_STATUS_IGNORE);
    if (duplication->result != MPI_SUCCESS || !is_done)
        return duplication->result != MPI_SUCCESS;
    proposal_t *const sent = &duplication->sent;
    *sent = (proposal_t){larger(sent->highest, duplication->received.highest),
                         larger(sent->negated_lowest, duplication->received.negated_lowest),
                         larger(sent->stride, duplication->received.stride)};
    if (duplication->reductions_left == 0) {
        if (!adjx_lock_try())
            return false;
        const bool has_ended = conclude_round(duplication);
        adjx_lock_release();
        if (has_ended)
            return true;
    }
    duplication->reductions_left--;
    duplication->result = PMPI_Iallreduce(sent, &duplication->received, 3, MPI_INT, MPI_MAX,
                                          duplication->made, &duplication->awaited);
    return duplication->result != MPI_SUCCESS;
}

/* Runs in Open MPI's polling loop, which a test in `advance` enters again. */
static int on_poll(void)
{
    if (adjx_wire_is_driver || !adjx_is_running || pthread_mutex_trylock(&lock) != 0)
        return 0;
    ADJX_LIST_EACH (link, &duplications) {
        duplication_t *const duplication = (duplication_t *)link;
        if (!advance(duplication))
            continue;
        adjx_list_remove(link);
        if (duplication->result == MPI_SUCCESS)
            duplication->result = adjx_bridge_error_code(
                adjx_bridge_attach_twin(duplication->made, duplication->handle, false));
        (void)PMPI_Grequest_complete(duplication->adoption);
    }
    (void)pthread_mutex_unlock(&lock);
    return 0;
}

/* ---- The program's request ---- */

static int on_query(void *duplication, MPI_Status *status)
{
    adjx_bridge_fill_status(&(adjx_envelope_t){.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG},
                            status);
    return ((const duplication_t *)duplication)->result;
}

static int on_free(void *duplication)
{
    free(duplication);
    return MPI_SUCCESS;
}

static int on_cancel(void *duplication, int is_complete)
{
    (void)duplication, (void)is_complete;
    return MPI_SUCCESS;
}

/* ---- Starting ---- */

/* Under the driver's lock. The copy has the parent's members, and none of MPI's communicators. */
static adjx_status_t copy_comm(adjx_comm_t parent, duplication_t *duplication)
{
    adjx_comm_object_t *original = NULL;
    ADJX_TRY(adjx_comm_find(parent, &original));
    const adjx_group_t *const from = &original->group;
    adjx_group_t group = {
        ADJX_GROUP_WITHOUT_COMMS, .is_inter = from->is_inter,       .rank = from->rank,
        .size = from->size,       .remote_size = from->remote_size, .members = from->members};
    if (from->members.peers != NULL) {
        const size_t count = (size_t)from->members.size;
        ADJX_TRY(adjx_array_create(&group.members.peers, count, sizeof(uint32_t),
                                   "the communicator's ranks"));
        memcpy(group.members.peers, from->members.peers, count * sizeof(uint32_t));
        group.peers = group.members.peers + group.members.first_remote;
    }
    ADJX_TRY(adjx_comm_create(&group, &duplication->comm, &duplication->handle));
    duplication->comm->is_bridged = true;
    propose(duplication, next_context);
    return ADJX_OK;
}

/* Under this file's lock. */
static adjx_status_t start(adjx_comm_t parent, MPI_Comm made, MPI_Request *request)
{
    static uint64_t started;
    duplication_t *duplication = NULL;
    /* With the header and libadjx_mpi together, a call comes here twice. */
    ADJX_LIST_EACH (link, &duplications) {
        if (((const duplication_t *)link)->made == made)
            return ADJX_OK;
    }
    if (started == 0 && !adjx_bridge_set_hook(on_poll, true))
        return ADJX_FAIL(ADJX_ERR_UNSUPPORTED,
                         "Open MPI's polling loop cannot be found; use MPI_Comm_dup");
    ADJX_TRY(adjx_array_create(&duplication, 1, sizeof *duplication, "a communicator"));
    *duplication = (duplication_t){
        .made = made, .awaited = *request, .sent.stride = 1 + (int)(started++ % STRIDES)};
    adjx_list_append(&duplications, &duplication->link);
    adjx_driver_enter();
    ADJX_TRY(adjx_call_end(copy_comm(parent, duplication)));
    ADJX_TRY(ADJX_MPI(PMPI_Grequest_start, on_query, on_free, on_cancel, duplication,
                      &duplication->adoption));
    *request = duplication->adoption;
    return ADJX_OK;
}

int adjx_link_adopt_later(int result, MPI_Comm parent, const MPI_Comm *made, MPI_Request *request)
{
    if (result != MPI_SUCCESS || !adjx_link_carries_comm(parent) || adjx_link_carries_comm(*made))
        return result;
    adjx_current_call = "MPI_Comm_idup";
    (void)pthread_mutex_lock(&lock);
    /* The other ranks would wait for this one for good. */
    adjx_bridge_end_job_on(start(adjx_bridge_twin(parent)->comm, *made, request));
    (void)pthread_mutex_unlock(&lock);
    return MPI_SUCCESS;
}
