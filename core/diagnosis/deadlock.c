#include "core/diagnosis/deadlock.h"

#include "core/message/signature_check.h"
#include "core/object/attendance.h"
#include "core/object/unreceived.h"
#include "progress/call.h"
#include "progress/task.h"
#include "transports/host.h"
#include "transports/peer.h"

#include <string.h>

/* Without ADJX_CHECK, probes become rarer, up to this interval. */
#define LONGEST_INTERVAL (4 * ADJX_SECOND)

enum {
    MAILBOXES = 16
};

/* On one edge, the asker waits for the holder. What the asker needs may be on its way already,
 * behind any number of other packets. So the holder echoes the probe, which arrives after all of
 * those, and the edge counts only if the asker then confirms that it still waits. */
typedef enum {
    EMPTY,
    ASKED,
    ECHOED,
    CONFIRMED,
    VERDICT /* from a holder that will never act; it arrives last too */
} stage_t;

typedef struct {
    int32_t origin;
    int32_t hops;
    uint64_t origin_wait;
    uint64_t asker_wait;
    uint64_t holder_wait;
    /* What the asker needs, as in its subject. */
    uint64_t number;
    int32_t asker_rank;
    int32_t ranks_left; /* of the ring, for a collective */
    uint16_t context;
    uint8_t need;
    uint8_t series;
    uint8_t stage;
    uint8_t asker_is_in_mpi;
    adjx_text_t trail;
} probe_t;

typedef struct {
    probe_t probe;
    uint32_t peer;
} mail_t;

/* Callers act on probes, because only they know whether they still wait, and only they may connect.
 * New mail replaces the oldest, whose asker will ask again. */
static struct {
    mail_t mail[MAILBOXES];
    size_t arrivals;
    uint64_t waits;
    bool is_leaving;
} state;

void adjx_deadlock_open(void)
{
    memset(&state, 0, sizeof state);
}

/* A probe that cannot be sent only leaves the wait undiagnosed. */
static void send(uint32_t peer, probe_t *probe, stage_t stage)
{
    probe->stage = (uint8_t)stage;
    if (adjx_peer_try_connect(peer))
        (void)adjx_packet_ask(peer, ADJX_PACKET_PROBE, 0, probe, sizeof *probe);
}

/* ---- The asker ---- */

static uint32_t peer_needed_by(const adjx_subject_t *subject)
{
    return subject->need == ADJX_NEEDS_COLLECTIVE
               ? adjx_attendance_of(subject->comm->context).next_peer
               : adjx_group_peer(&subject->comm->group, subject->rank);
}

static void ask(probe_t *probe, const adjx_wait_t *wait, const adjx_subject_t *subject)
{
    adjx_text_add(&probe->trail, "%srank %d waits in %s for ", probe->hops++ == 0 ? "" : "; ",
                  adjx_host.rank, adjx_call_name());
    adjx_text_add_subject(&probe->trail, subject);
    probe->asker_wait = wait->id;
    probe->number = subject->number;
    probe->asker_rank = subject->comm->group.rank;
    probe->ranks_left = subject->comm->group.members.size - 1;
    probe->context = subject->comm->context;
    probe->need = (uint8_t)subject->need;
    probe->series = (uint8_t)subject->series;
    probe->asker_is_in_mpi = wait == adjx_wait_in_mpi;
    send(peer_needed_by(subject), probe, ASKED);
}

static adjx_status_t fail_for_good(const probe_t *probe)
{
    if (adjx_sends_synchronously)
        return ADJX_FAIL(
            ADJX_ERR_MISMATCH,
            "this wait can never end: %s. Under ADJX_CHECK=sync each send waits for its "
            "receive, as a large one always does; post the receives first",
            probe->trail.text);
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "this wait can never end: %s. Ranks may differ in their calls, their tapes or "
                     "their number of sweeps, or a message may cross a checkpoint boundary",
                     probe->trail.text);
}

/* A plan's wait needs one rank after another. */
static adjx_status_t read_answer(mail_t *mail, const adjx_subject_t *subject)
{
    if (subject->need != mail->probe.need || peer_needed_by(subject) != mail->peer)
        return ADJX_OK;
    if (mail->probe.stage == VERDICT)
        return fail_for_good(&mail->probe);
    send(mail->peer, &mail->probe, CONFIRMED);
    return ADJX_OK;
}

/* ---- The holder ---- */

/* Whether the asker needs a further call of this rank's, as far as this end can tell. A probe for a
 * collective that has begun here goes on to the next rank, unless that gets this rank's own. */
static bool is_needed(mail_t *mail, const adjx_subject_t *subject)
{
    probe_t *const probe = &mail->probe;
    if (probe->need == ADJX_NEEDS_RECEIVE)
        return adjx_unreceived_fate(probe->context, probe->asker_rank, probe->number) !=
               ADJX_FATE_MATCHED;
    if (probe->need != ADJX_NEEDS_COLLECTIVE)
        return true;
    const adjx_attendance_t attendance = adjx_attendance_of(probe->context);
    /* The context may have gone to a communicator of other ranks. */
    if (attendance.previous_peer != mail->peer)
        return false;
    if (attendance.collectives[probe->series] < probe->number)
        return true;
    const bool asks_the_same = subject != NULL && subject->need == ADJX_NEEDS_COLLECTIVE &&
                               subject->comm->context == probe->context &&
                               subject->series == probe->series && probe->hops == 1;
    if (--probe->ranks_left > 0 && !asks_the_same)
        send(attendance.next_peer, probe, ASKED);
    return false;
}

/* Nothing but the end of this wait can make the rank act again. */
static bool is_stuck(const adjx_subject_t *subject)
{
    return subject->need != ADJX_NEEDS_NOTHING && adjx_list_is_empty(&adjx_tasks) &&
           !adjx_census_has_several_callers() && !adjx_census_find_awake().has_stranger;
}

static adjx_status_t read_question(mail_t *mail, const adjx_wait_t *wait,
                                   const adjx_subject_t *subject)
{
    probe_t *const probe = &mail->probe;
    if (!is_needed(mail, subject) || !adjx_is_checking || !is_stuck(subject))
        return ADJX_OK;
    if (probe->stage == ASKED &&
        (probe->need == ADJX_NEEDS_MESSAGE || probe->need == ADJX_NEEDS_ADJOINT)) {
        probe->holder_wait = wait->id;
        send(mail->peer, probe, ECHOED);
    } else if (probe->stage == ASKED || probe->holder_wait == wait->id) {
        if (probe->origin == adjx_host.rank && probe->origin_wait == wait->id)
            return fail_for_good(probe);
        if (probe->hops < adjx_host.size)
            ask(probe, wait, subject);
    }
    return ADJX_OK;
}

/* Why this rank will never do what the asker needs, or NULL. A collective's turn comes later. */
static const char *find_obstacle(const probe_t *probe, uint32_t peer)
{
    if (probe->stage != ASKED || probe->hops != 1 || probe->need == ADJX_NEEDS_COLLECTIVE)
        return NULL;
    if (probe->need == ADJX_NEEDS_RECEIVE) {
        const adjx_fate_t fate =
            adjx_unreceived_fate(probe->context, probe->asker_rank, probe->number);
        if (fate == ADJX_FATE_MATCHED)
            return NULL;
        if (fate == ADJX_FATE_DROPPED && !state.is_leaving)
            return "freed the communicator without receiving it";
    }
    if (state.is_leaving)
        return "called adjx_finalize";
    const bool is_dropped = adjx_is_checking && probe->need == ADJX_NEEDS_ADJOINT &&
                            !adjx_signature_check_holds(peer, probe->number);
    return is_dropped ? "taken that receive off its tape" : NULL;
}

adjx_status_t adjx_deadlock_on_packet(const adjx_header_t *header)
{
    mail_t mail = {.peer = header->source};
    memcpy(&mail.probe, header + 1, sizeof mail.probe);
    const char *const obstacle = find_obstacle(&mail.probe, mail.peer);
    if (obstacle == NULL) {
        state.mail[state.arrivals++ % MAILBOXES] = mail;
        return ADJX_OK;
    }
    adjx_text_add(&mail.probe.trail, "; rank %d has %s", adjx_host.rank, obstacle);
    send(mail.peer, &mail.probe, VERDICT);
    return ADJX_OK;
}

/* ---- Reading the mail ---- */

static bool is_answer(const mail_t *mail)
{
    return mail->probe.stage == ECHOED || mail->probe.stage == VERDICT;
}

adjx_status_t adjx_deadlock_look(adjx_wait_t *wait, const adjx_subject_t *subject)
{
    if (wait->id == 0)
        wait->id = ++state.waits;
    for (mail_t *box = state.mail; box < state.mail + MAILBOXES; box++) {
        /* An answer may be for another thread's wait. */
        if (box->probe.stage == EMPTY || (is_answer(box) && box->probe.asker_wait != wait->id))
            continue;
        mail_t mail = *box;
        box->probe.stage = EMPTY;
        ADJX_TRY(is_answer(&mail) ? read_answer(&mail, subject)
                                  : read_question(&mail, wait, subject));
    }
    const uint64_t elapsed = wait->stopwatch.elapsed;
    if (subject->need != ADJX_NEEDS_NOTHING && elapsed >= wait->next_probe) {
        wait->next_probe = elapsed + (adjx_is_checking ? ADJX_PROBE_INTERVAL
                                                       : adjx_min(elapsed, LONGEST_INTERVAL));
        ask(&(probe_t){.origin = adjx_host.rank, .origin_wait = wait->id}, wait, subject);
    }
    return ADJX_OK;
}

/* The asker may be far round the ring, so it hears by this rank's alarm. */
adjx_status_t adjx_deadlock_look_while_leaving(void)
{
    state.is_leaving = true;
    for (mail_t *box = state.mail; box < state.mail + MAILBOXES; box++) {
        if (box->probe.stage != ASKED || box->probe.need != ADJX_NEEDS_COLLECTIVE)
            continue;
        mail_t mail = *box;
        box->probe.stage = EMPTY;
        if (!is_needed(&mail, NULL))
            continue;
        adjx_text_add(&mail.probe.trail, "; rank %d has called adjx_finalize", adjx_host.rank);
        adjx_fault_on_failure(fail_for_good(&mail.probe));
        const adjx_status_t status = adjx_driver_health();
        if (mail.probe.asker_is_in_mpi)
            return status;
    }
    return ADJX_OK;
}
