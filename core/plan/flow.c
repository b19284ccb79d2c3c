#include "core/plan/flow.h"

#include "core/base/counters.h"
#include "core/base/hash.h"
#include "core/comm/trace.h"
#include "core/protocol/credit.h"
#include "core/protocol/reader.h"
#include "progress/call.h"

#define EACH_LINK(link, binding)                    \
    for (adjx_plan_link_t *link = (binding)->links; \
         link < (binding)->links + (binding)->link_count; link++)

/* A message's data begins at the next cache line after its note. */
#define NOTE_BYTES ((size_t)ADJX_CACHE_LINE)

ADJX_INLINE const adjx_note_t *note_of(const adjx_arrival_t *arrival)
{
    return (const void *)arrival->payload;
}

ADJX_INLINE size_t bytes_of(const adjx_flow_t *flow, const adjx_plan_link_t *link,
                            adjx_direction_t side)
{
    return adjx_message_bytes(&link->cargoes[side], flow->direction, flow->has_values,
                              flow->stamp.width);
}

/* ---- Moving pieces ---- */

/* Says where a link's message lies, for the next move of its pieces. Shadows follow the values. */
ADJX_INLINE void point_at_message(const adjx_flow_t *flow, const adjx_plan_link_t *link,
                                  adjx_direction_t side, const char *message)
{
    char **const place = flow->messages + (link - flow->binding->links);
    place[0] = (char *)(uintptr_t)message;
    place[flow->binding->link_count] =
        place[0] + adjx_message_bytes(&link->cargoes[side], flow->direction, flow->has_values, 0);
}

/* A transpose takes the pieces backwards, as a tape of the same sends and receives would. */
static void move_pieces(const adjx_flow_t *flow, const adjx_piece_list_t *list, bool packs)
{
    static const adjx_move_t moves[ADJX_DIRECTIONS][2][2] = {
        [ADJX_APPLY] = {{ADJX_MOVE_UNPACK, ADJX_MOVE_ADD}, {ADJX_MOVE_PACK, ADJX_MOVE_PACK}},
        [ADJX_TRANSPOSE] = {{ADJX_MOVE_ADD, ADJX_MOVE_ADD},
                            {ADJX_MOVE_PACK_AND_ZERO, ADJX_MOVE_PACK}}};
    const bool is_transpose = flow->direction == ADJX_TRANSPOSE;
    adjx_piece_job_t job = {flow->values,
                            flow->messages,
                            1,
                            {moves[is_transpose][packs][0], moves[is_transpose][packs][1]},
                            .is_backwards = is_transpose,
                            .is_only_active = is_transpose};
    if (flow->has_values)
        adjx_pieces_move(list, &job);
    job.fields = flow->shadows;
    job.messages += flow->binding->link_count;
    job.width = flow->stamp.width;
    job.is_only_active = true;
    if (job.width != 0)
        adjx_pieces_move(list, &job);
}

/* A plan's message has no token, so both ends make the same one up. */
static ADJX_COLD void trace(const adjx_flow_t *flow, const adjx_plan_link_t *link, bool sends,
                            size_t bytes)
{
    static const adjx_trace_kind_t kinds[2][2] = {
        {ADJX_TRACE_PLAN_RECEIVE, ADJX_TRACE_PLAN_SEND},
        {ADJX_TRACE_PLAN_ADJOINT_ADDED, ADJX_TRACE_PLAN_ADJOINT_SENT}};
    const adjx_group_t *const group = &flow->binding->comm->group;
    const uint64_t words[] = {flow->binding->key, flow->direction, flow->stamp.serial,
                              flow->stamp.mode, (uint64_t)(sends ? link->rank : group->rank)};
    uint64_t token = 0;
    for (size_t i = 0; i < ADJX_COUNT_OF(words); i++)
        token = adjx_hash(token, words[i]);
    adjx_trace_add(kinds[flow->stamp.mode == ADJX_FLOW_ADJOINT][sends],
                   adjx_group_peer(group, link->rank), 0, token, bytes);
}

/* ---- Landing ---- */

ADJX_INLINE void accept(adjx_flow_t *flow, adjx_plan_link_t *link, const adjx_arrival_t *arrival)
{
    const adjx_note_t *const note = note_of(arrival);
    const bool has_failed = note->has_failed || arrival->status != ADJX_OK;
    point_at_message(flow, link, adjx_opposite(flow->direction), arrival->data);
    if (ADJX_UNLIKELY(adjx_is_tracing))
        trace(flow, link, false, arrival->bytes);
    if (ADJX_LIKELY(!has_failed && note->stamp.serial == flow->stamp.serial &&
                    note->stamp.width == flow->stamp.width &&
                    note->stamp.mode == flow->stamp.mode &&
                    note->stamp.label == flow->stamp.label) ||
        flow->status != ADJX_OK)
        return;
    flow->status = has_failed ? ADJX_ERR_PEER : ADJX_ERR_MISMATCH;
    flow->misfit = *note;
    flow->discards = true;
}

static void release(adjx_arrival_t *arrival)
{
    if (arrival->block_bytes != 0)
        adjx_list_remove(&arrival->link);
    adjx_parcel_release(arrival);
}

ADJX_INLINE void consume(adjx_flow_t *flow, adjx_plan_link_t *link, adjx_arrival_t *arrival)
{
    release(arrival);
    link->is_awaited[flow->direction] = false;
    flow->awaited--;
    adjx_expectations_end(1);
}

static void land(adjx_flow_t *flow, adjx_plan_link_t *link, adjx_arrival_t *arrival)
{
    accept(flow, link, arrival);
    if (!flow->discards)
        move_pieces(flow, &link->cargoes[adjx_opposite(flow->direction)].list, false);
    consume(flow, link, arrival);
}

/* The link's next message that somebody wants, if all of it is here. */
static adjx_arrival_t *next_arrival(adjx_plan_link_t *link, adjx_direction_t direction)
{
    adjx_channel_t *const channel = &link->channels[direction];
    for (; !adjx_list_is_empty(&channel->arrivals); channel->unwanted--) {
        adjx_arrival_t *const arrival = (adjx_arrival_t *)channel->arrivals.next;
        if (!arrival->has_data || channel->unwanted == 0)
            return arrival->has_data ? arrival : NULL;
        release(arrival);
    }
    return NULL;
}

ADJX_INLINE bool lands_in_order(const adjx_flow_t *flow)
{
    return flow->binding->sides[adjx_opposite(flow->direction)].is_tangled || flow->shadows_overlap;
}

static void land_together(adjx_flow_t *flow)
{
    const adjx_direction_t direction = flow->direction;
    EACH_LINK (link, flow->binding)
        if (link->is_awaited[direction] && next_arrival(link, direction) == NULL)
            return;
    EACH_LINK (link, flow->binding)
        if (link->is_awaited[direction])
            accept(flow, link, next_arrival(link, direction));
    if (!flow->discards)
        move_pieces(flow, &flow->binding->sides[adjx_opposite(direction)].all, false);
    EACH_LINK (link, flow->binding)
        if (link->is_awaited[direction])
            consume(flow, link, next_arrival(link, direction));
}

static void land_link(adjx_flow_t *flow, adjx_plan_link_t *link)
{
    adjx_arrival_t *const arrival = next_arrival(link, flow->direction);
    if (!flow->may_land || !link->is_awaited[flow->direction] || arrival == NULL)
        return;
    if (lands_in_order(flow))
        land_together(flow);
    else
        land(flow, link, arrival);
}

static void cancel_task(adjx_flow_t *flow)
{
    if (flow->has_task)
        adjx_task_end(&flow->task);
    flow->has_task = false;
}

static void land_all(adjx_task_t *task)
{
    adjx_flow_t *const flow = (adjx_flow_t *)task;
    cancel_task(flow);
    if (flow->awaited != 0 && lands_in_order(flow))
        land_together(flow);
    else
        EACH_LINK (link, flow->binding)
            land_link(flow, link);
}

void adjx_flow_allow_landing(adjx_flow_t *flow)
{
    flow->may_land = true;
    if (!flow->has_task)
        adjx_task_begin(&flow->task, land_all);
    flow->has_task = true;
}

static void on_fetched(adjx_arrival_t *arrival)
{
    adjx_plan_link_t *const link = arrival->owner;
    if (link != NULL)
        land_link(&link->binding->flows[note_of(arrival)->direction], link);
    else
        release(arrival);
}

/* ---- Arriving ---- */

static bool is_adjoint(const adjx_note_t *note)
{
    return note->stamp.mode == ADJX_FLOW_ADJOINT && !note->has_failed;
}

static ADJX_COLD adjx_status_t fail_for_leftover(const adjx_note_t *note)
{
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "rank %d reversed a plan's exchange more often than this rank, whose tape no "
                     "longer holds it, so a derivative is lost; reverse the same tapes equally "
                     "often on all ranks",
                     note->rank);
}

adjx_status_t adjx_flow_check_for_leftovers(const adjx_flow_t *flow)
{
    EACH_LINK (link, flow->binding) {
        const adjx_channel_t *const channel = &link->channels[adjx_opposite(flow->direction)];
        size_t position = 0;
        ADJX_LIST_EACH (arrival, &channel->arrivals) {
            const adjx_note_t *const note = note_of((const adjx_arrival_t *)arrival);
            if (position++ >= channel->unwanted && is_adjoint(note))
                return fail_for_leftover(note);
        }
    }
    return ADJX_OK;
}

static adjx_status_t keep(adjx_plan_link_t *link, const adjx_arrival_t *view)
{
    adjx_arrival_t *const kept = adjx_arrival_keep(view, sizeof *view);
    if (kept == NULL)
        return ADJX_FAIL_MEMORY(view->bytes, "a plan's arriving message");
    kept->owner = link;
    adjx_list_append(&link->channels[note_of(view)->direction].arrivals, &kept->link);
    return kept->has_data ? ADJX_OK : adjx_parcel_fetch(kept, on_fetched);
}

static adjx_status_t take(adjx_plan_link_t *link, adjx_arrival_t *view)
{
    const adjx_direction_t direction = note_of(view)->direction;
    adjx_flow_t *const flow = &link->binding->flows[direction];
    const adjx_channel_t *const channel = &link->channels[direction];
    if (flow->may_land && link->is_awaited[direction] && view->has_data && !lands_in_order(flow) &&
        adjx_list_is_empty(&channel->arrivals) && channel->unwanted == 0) {
        land(flow, link, view);
        return ADJX_OK;
    }
    const adjx_flow_t *const primal = &link->binding->flows[adjx_opposite(direction)];
    const bool is_unrecorded = is_adjoint(note_of(view)) && primal->records == 0;
    view->cost = view->bytes + ADJX_CREDIT_OVERHEAD;
    ADJX_TRY(keep(link, view));
    land_link(flow, link);
    return ADJX_UNLIKELY(is_unrecorded) ? adjx_flow_check_for_leftovers(primal) : ADJX_OK;
}

adjx_status_t adjx_flow_on_packet(const adjx_header_t *header, size_t packet_bytes)
{
    adjx_arrival_t view;
    ADJX_TRY(adjx_parcel_view(header, packet_bytes, NOTE_BYTES, &view));
    const adjx_binding_object_t *const binding = adjx_binding_by_key(header->token);
    adjx_plan_link_t *const link =
        binding != NULL ? adjx_links_find(binding, note_of(&view)->rank) : NULL;
    if (ADJX_LIKELY(link != NULL))
        return take(link, &view);
    release(&view);
    return is_adjoint(note_of(&view)) ? fail_for_leftover(note_of(&view)) : ADJX_OK;
}

/* An arrival whose data is still coming goes when that has come. */
void adjx_flows_drop_arrivals(const adjx_binding_object_t *binding)
{
    for (size_t i = 0; i < binding->link_count * ADJX_DIRECTIONS; i++) {
        ADJX_LIST_EACH (
            link, &binding->links[i / ADJX_DIRECTIONS].channels[i % ADJX_DIRECTIONS].arrivals) {
            adjx_arrival_t *const arrival = (adjx_arrival_t *)link;
            arrival->owner = NULL;
            adjx_list_init(link);
            if (arrival->has_data)
                release(arrival);
        }
    }
}

/* ---- Beginning ---- */

static adjx_span_t span_of(const adjx_flow_t *flow, size_t index)
{
    const adjx_field_t *const field = &flow->binding->fields[index];
    const uintptr_t begin = (uintptr_t)flow->shadows[index];
    const size_t bytes = field->count * adjx_elements[field->element].bytes * flow->stamp.width;
    return (adjx_span_t){begin, begin != 0 ? begin + bytes : 0};
}

void adjx_flow_compare_shadows(adjx_flow_t *flow)
{
    flow->shadows_overlap = false;
    for (size_t i = 1; flow->stamp.width != 0 && i < flow->binding->field_count; i++) {
        const adjx_span_t span = span_of(flow, i);
        for (size_t other = 0; other < i; other++)
            flow->shadows_overlap |= adjx_spans_overlap(span, span_of(flow, other));
    }
}

static void on_departed(void *departure, adjx_status_t status)
{
    adjx_channel_t *const channel = departure;
    adjx_flow_t *const flow = channel->flow;
    (void)status;
    channel->flow = NULL;
    if (--flow->departing == 0)
        adjx_binding_release(flow->binding);
}

ADJX_INLINE size_t sent_bytes(const adjx_flow_t *flow, const adjx_plan_link_t *link)
{
    return flow->discards ? 0 : bytes_of(flow, link, flow->direction);
}

ADJX_INLINE void send(adjx_flow_t *flow, adjx_plan_link_t *link)
{
    adjx_channel_t *const channel = &link->channels[flow->direction];
    const adjx_note_t note = {flow->stamp, flow->binding->comm->group.rank,
                              (uint8_t)flow->direction, flow->discards};
    if (ADJX_UNLIKELY(adjx_is_tracing))
        trace(flow, link, true, sent_bytes(flow, link));
    if (channel->own != NULL) {
        *(adjx_note_t *)(uintptr_t)channel->own->payload = note;
        adjx_list_append(&channel->arrivals, &channel->own->link);
        channel->own = NULL;
        return;
    }
    *channel->parcel.header = (adjx_header_t){.kind = ADJX_PACKET_PLAN,
                                              .source = adjx_peer_alias(link->peer),
                                              .token = flow->binding->key};
    memset(channel->parcel.header + 1, 0, NOTE_BYTES);
    memcpy(channel->parcel.header + 1, &note, sizeof note);
    adjx_counters.plan_messages++;
    adjx_counters.direct_plan_messages += channel->parcel.rendezvous.ack != NULL ||
                                          (!adjx_parcel_has_transfer(&channel->parcel) &&
                                           adjx_outbox_frame(link->peer)->head.location != 0);
    /* Only after an abandoned flow may the message before this one still be here. */
    const bool is_watched = channel->flow == NULL;
    if (is_watched) {
        flow->binding->references += flow->departing++ == 0;
        channel->flow = flow;
        channel->departure.done = on_departed;
    }
    adjx_parcel_send(&channel->parcel, link->peer, is_watched ? &channel->departure : NULL);
    adjx_outbox_flush_peer(link->peer);
}

/* A message to this rank is packed straight into its arrival. */
static adjx_status_t open_channel(adjx_flow_t *flow, adjx_plan_link_t *link)
{
    static const adjx_note_t blank;
    adjx_channel_t *const channel = &link->channels[flow->direction];
    const size_t bytes = sent_bytes(flow, link);
    if (!adjx_peer_is_self(link->peer)) {
        flow->is_ahead |= !adjx_credit_is_left(link->peer);
        adjx_credit_spend(link->peer, bytes);
        ADJX_TRY(adjx_parcel_open(&channel->parcel, link->peer, NOTE_BYTES, bytes, true));
        point_at_message(flow, link, flow->direction, channel->parcel.data);
        return ADJX_OK;
    }
    channel->own = adjx_arrival_keep(&(adjx_arrival_t){.payload = (const char *)&blank,
                                                       .bytes = bytes,
                                                       .payload_bytes = sizeof blank},
                                     sizeof(adjx_arrival_t));
    if (channel->own == NULL)
        return ADJX_FAIL_MEMORY(bytes, "a plan's message");
    channel->own->has_data = true;
    point_at_message(flow, link, flow->direction, channel->own->data);
    return ADJX_OK;
}

/* Finds room for all of the flow's messages, or for none. */
static adjx_status_t open_channels(adjx_flow_t *flow)
{
    /* A later flush might run code that sends to a peer whose parcel is open. */
    adjx_outbox_flush();
    EACH_LINK (link, flow->binding) {
        const adjx_status_t status =
            bytes_of(flow, link, flow->direction) != 0 ? open_channel(flow, link) : ADJX_OK;
        if (ADJX_LIKELY(status == ADJX_OK))
            continue;
        while (link-- != flow->binding->links) {
            adjx_channel_t *const channel = &link->channels[flow->direction];
            if (channel->own != NULL)
                adjx_arrival_free(channel->own);
            else if (bytes_of(flow, link, flow->direction) != 0)
                adjx_rendezvous_abandon(&channel->parcel.rendezvous);
            channel->own = NULL;
        }
        return status;
    }
    return ADJX_OK;
}

adjx_status_t adjx_flow_begin(adjx_flow_t *flow)
{
    const adjx_direction_t direction = flow->direction;
    const adjx_plan_side_t *const side = &flow->binding->sides[direction];
    adjx_flow_compare_shadows(flow);
    /* Only a transpose writes while it packs. */
    const bool packs_in_order =
        direction == ADJX_TRANSPOSE && (side->is_tangled || flow->shadows_overlap);
    flow->is_ahead = false;
    ADJX_TRY(open_channels(flow));
    flow->is_open = true;
    flow->status = ADJX_OK;
    if (packs_in_order && !flow->discards)
        move_pieces(flow, &side->all, true);
    EACH_LINK (link, flow->binding) {
        link->is_awaited[direction] = bytes_of(flow, link, adjx_opposite(direction)) != 0;
        flow->awaited += link->is_awaited[direction];
        if (bytes_of(flow, link, direction) == 0)
            continue;
        if (!packs_in_order && !flow->discards)
            move_pieces(flow, &link->cargoes[direction].list, true);
        send(flow, link);
    }
    adjx_expectations_begin(flow->awaited);
    return ADJX_OK;
}

/* ---- Ending ---- */

void adjx_flow_abandon(adjx_flow_t *flow)
{
    if (flow->awaited != 0) {
        EACH_LINK (link, flow->binding) {
            link->channels[flow->direction].unwanted += link->is_awaited[flow->direction];
            link->is_awaited[flow->direction] = false;
        }
    }
    cancel_task(flow);
    adjx_expectations_end(flow->awaited);
    flow->awaited = 0;
    flow->is_open = flow->may_land = false;
}

static ADJX_COLD adjx_status_t describe_misfit(const adjx_flow_t *flow)
{
    static const char *const modes[] = {"plain", "recording", "in tangent mode", "reversing"};
    const adjx_stamp_t theirs = flow->misfit.stamp;
    if (theirs.mode == flow->stamp.mode && theirs.label != flow->stamp.label)
        return adjx_fail_for_labels(flow->binding->comm->group.rank, flow->stamp.label,
                                    flow->misfit.rank, theirs.label);
    if (flow->status == ADJX_ERR_PEER)
        return ADJX_FAIL(ADJX_ERR_PEER,
                         "rank %d sent nothing for the plan, because its sweep or the link to it "
                         "failed; read that rank's message",
                         flow->misfit.rank);
    if (theirs.mode == flow->stamp.mode && theirs.width == flow->stamp.width)
        return ADJX_FAIL(ADJX_ERR_MISMATCH,
                         "rank %d is at another exchange of the plan (%+d from this rank's); run "
                         "and reverse them in the same order on all ranks",
                         flow->misfit.rank, (int32_t)(theirs.serial - flow->stamp.serial));
    return ADJX_FAIL(ADJX_ERR_MISMATCH,
                     "rank %d ran the plan %s (width %u), and this rank %s (width %u); put both in "
                     "the same mode",
                     flow->misfit.rank, modes[theirs.mode], theirs.width, modes[flow->stamp.mode],
                     flow->stamp.width);
}

void adjx_flow_describe(const void *object, adjx_subject_t *subject)
{
    const adjx_flow_t *const flow = object;
    *subject = (adjx_subject_t){"a plan's messages to leave", flow->binding->comm, ADJX_PROC_NULL,
                                .tag = ADJX_PROC_NULL};
    EACH_LINK (link, flow->binding) {
        if (!link->is_awaited[flow->direction] ||
            !adjx_list_is_empty(&link->channels[flow->direction].arrivals))
            continue;
        subject->what = flow->direction == ADJX_APPLY ? "a plan's message from"
                                                      : "a plan's transposed message from";
        subject->rank = link->rank;
        subject->need = ADJX_NEEDS_MESSAGE;
        return;
    }
}

static ADJX_NOINLINE adjx_status_t wait_for_credit(const adjx_flow_t *flow)
{
    EACH_LINK (link, flow->binding) {
        const adjx_subject_t subject = {"a plan's earlier messages to be taken by",
                                        flow->binding->comm, link->rank, .tag = ADJX_PROC_NULL};
        if (bytes_of(flow, link, flow->direction) != 0)
            ADJX_WAIT_FOR(adjx_subject_copy, &subject, adjx_credit_is_left(link->peer));
    }
    return ADJX_OK;
}

static adjx_status_t wait_for(const adjx_flow_t *flow)
{
    if (flow->awaited != 0)
        (void)adjx_reader_await_packet(&(size_t){0});
    ADJX_WAIT_FOR(adjx_flow_describe, flow, flow->awaited == 0 && flow->departing == 0);
    if (ADJX_UNLIKELY(flow->is_ahead))
        ADJX_TRY(wait_for_credit(flow));
    return ADJX_LIKELY(flow->status == ADJX_OK) ? adjx_driver_health() : describe_misfit(flow);
}

adjx_status_t adjx_flow_end(adjx_flow_t *flow)
{
    flow->may_land = true;
    land_all(&flow->task);
    const adjx_status_t status = wait_for(flow);
    adjx_flow_abandon(flow);
    return status;
}
