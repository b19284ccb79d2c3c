/* Creating, inspecting and freeing bindings. */
#include "core/plan/binding.h"

#include "core/base/array.h"
#include "core/collective/setup.h"
#include "core/plan/agreement.h"
#include "core/plan/compiler/machine.h"
#include "core/plan/flow.h"
#include "core/plan/plan.h"
#include "core/protocol/heap.h"
#include "core/protocol/region.h"
#include "progress/call.h"
#include "transports/host.h"
#include "transports/peer.h"

adjx_handle_table_t adjx_bindings = ADJX_HANDLE_TABLE_INIT(ADJX_HANDLE_BINDING);

static adjx_queue_map_t by_key;

/* Destroyed, but a peer has yet to read their slots. */
static adjx_link_t lenders = ADJX_LIST_INIT(lenders);

adjx_binding_object_t *adjx_binding_by_key(uint64_t key)
{
    return (adjx_binding_object_t *)adjx_queue_map_first(&by_key, key);
}

/* ---- Ending ---- */

static void free_object(adjx_binding_object_t *binding)
{
    adjx_links_destroy(binding);
    for (size_t direction = 0; direction < ADJX_DIRECTIONS; direction++)
        free(binding->flows[direction].values);
    free(binding->fields);
    free(binding->values);
    free(binding);
}

static bool is_lending(const adjx_binding_object_t *binding)
{
    for (size_t i = 0; i < binding->link_count * ADJX_DIRECTIONS; i++)
        if (adjx_channel_is_lending(
                &binding->links[i / ADJX_DIRECTIONS].channels[i % ADJX_DIRECTIONS]))
            return true;
    return false;
}

static void free_lenders(void)
{
    ADJX_LIST_EACH (link, &lenders) {
        adjx_binding_object_t *const binding = (adjx_binding_object_t *)link;
        if (adjx_is_running && is_lending(binding))
            continue;
        if (adjx_is_running && binding->slot_memory != NULL)
            adjx_heap_free(binding->slot_memory);
        adjx_list_remove(link);
        free_object(binding);
    }
}

void adjx_binding_destroy(adjx_binding_object_t *binding)
{
    for (size_t i = 0; i < binding->link_count * ADJX_DIRECTIONS; i++)
        adjx_channel_clear(&binding->links[i / ADJX_DIRECTIONS].channels[i % ADJX_DIRECTIONS]);
    adjx_queue_map_remove(&by_key, binding->key, &binding->by_key);
    adjx_handle_remove(&adjx_bindings, binding->index);
    adjx_comm_release(binding->comm);
    adjx_list_append(&lenders, &binding->by_key);
    free_lenders();
}

void adjx_bindings_close(void)
{
    for (uint32_t index = 0; index < adjx_bindings.capacity; index++)
        if (adjx_handle_object(&adjx_bindings, index) != NULL)
            adjx_binding_destroy(adjx_handle_object(&adjx_bindings, index));
    free_lenders();
    adjx_handle_table_destroy(&adjx_bindings);
    adjx_queue_map_destroy(&by_key);
}

static void retire(adjx_binding_object_t *binding)
{
    adjx_handle_retire(&adjx_bindings, binding->index);
    adjx_binding_release(binding);
}

static adjx_status_t binding_free(adjx_binding_t *binding)
{
    adjx_binding_object_t *object = NULL;
    ADJX_REQUIRE(binding);
    ADJX_TRY(adjx_binding_find(*binding, &object));
    if (object->flows[ADJX_APPLY].request != ADJX_REQUEST_NULL ||
        object->flows[ADJX_TRANSPOSE].request != ADJX_REQUEST_NULL)
        return ADJX_FAIL(ADJX_ERR_STATE, "an exchange has begun on the binding; end it first");
    retire(object);
    *binding = ADJX_BINDING_NULL;
    return ADJX_OK;
}

adjx_status_t adjx_binding_free(adjx_binding_t *binding)
{
    ADJX_RETURN_REENTRANT(binding_free(binding));
}

/* ---- Persistent resources ---- */

/* With room for the tangents of the communicator's present mode. */
static size_t largest_message(const adjx_plan_link_t *link, adjx_direction_t direction,
                              adjx_direction_t side)
{
    return adjx_message_bytes(&link->cargoes[side], direction, true,
                              link->binding->comm->mode.width);
}

static size_t slots_bytes(const adjx_plan_link_t *link, adjx_direction_t direction)
{
    return adjx_channel_slots_bytes(&link->channels[direction],
                                    largest_message(link, direction, direction));
}

static adjx_status_t hand_out_slots(const adjx_binding_object_t *binding, size_t bytes)
{
    adjx_region_t *const region = adjx_region_of(binding->slot_memory, bytes);
    for (const adjx_plan_link_t *link = binding->links; link < binding->links + binding->link_count;
         link++)
        if (slots_bytes(link, ADJX_APPLY) + slots_bytes(link, ADJX_TRANSPOSE) != 0)
            (void)adjx_region_is_mapped_by(region, link->channels[ADJX_APPLY].peer);
    static const adjx_subject_t subject = {.what = "the plan's neighbours to map its memory"};
    ADJX_WAIT_FOR(adjx_subject_copy, &subject, region->unanswered == 0);
    char *memory = binding->slot_memory;
    for (size_t i = 0; i < binding->link_count * ADJX_DIRECTIONS; i++) {
        adjx_plan_link_t *const link = &binding->links[i / ADJX_DIRECTIONS];
        const adjx_direction_t direction = (adjx_direction_t)(i % ADJX_DIRECTIONS);
        adjx_channel_t *const channel = &link->channels[direction];
        if (slots_bytes(link, direction) != 0 && adjx_region_is_mapped_by(region, channel->peer))
            adjx_channel_take_slots(channel, largest_message(link, direction, direction), memory,
                                    adjx_region_location(region, memory));
        memory += slots_bytes(link, direction);
    }
    return ADJX_OK;
}

static adjx_status_t create_slots(adjx_binding_object_t *binding)
{
    size_t bytes = 0;
    for (const adjx_plan_link_t *link = binding->links; link < binding->links + binding->link_count;
         link++) {
        if (!link->channels[ADJX_APPLY].is_to_self)
            ADJX_TRY(adjx_peer_connect(link->channels[ADJX_APPLY].peer));
        bytes += slots_bytes(link, ADJX_APPLY) + slots_bytes(link, ADJX_TRANSPOSE);
    }
    /* Without shared memory, messages take the other paths. */
    if (bytes == 0 || adjx_heap_allocate(bytes, &binding->slot_memory) != ADJX_OK)
        return ADJX_OK;
    return hand_out_slots(binding, bytes);
}

static adjx_status_t reserve_messages(const adjx_binding_object_t *binding)
{
    adjx_transfer_t *spares = NULL;
    adjx_status_t status = adjx_flow_reserve(&spares);
    for (size_t i = 0; status == ADJX_OK && i < binding->link_count * ADJX_DIRECTIONS; i++) {
        const adjx_plan_link_t *const link = &binding->links[i / ADJX_DIRECTIONS];
        const adjx_direction_t direction = (adjx_direction_t)(i % ADJX_DIRECTIONS);
        status = adjx_channel_reserve(
            &link->channels[direction], largest_message(link, direction, direction),
            largest_message(link, direction, adjx_opposite(direction)), &spares);
    }
    adjx_spares_return(spares);
    return status;
}

/* ---- Creating ---- */

static adjx_status_t create_object(adjx_comm_object_t *comm, adjx_schedule_t *schedule,
                                   const adjx_end_t *ends, adjx_binding_object_t *binding)
{
    *binding = (adjx_binding_object_t){.comm = comm,
                                       .references = 1,
                                       .fields = schedule->fields,
                                       .field_count = schedule->field_count,
                                       .values = schedule->values,
                                       .value_count = schedule->value_count};
    const adjx_status_t status = adjx_links_create(binding, schedule, ends);
    schedule->fields = NULL;
    schedule->values = NULL;
    ADJX_TRY(status);
    for (adjx_direction_t direction = ADJX_APPLY; direction < ADJX_DIRECTIONS; direction++) {
        adjx_flow_t *const flow = &binding->flows[direction];
        *flow = (adjx_flow_t){
            .binding = binding, .direction = direction, .next_serial = UINT32_MAX - 2};
        ADJX_TRY(adjx_array_create(&flow->values, 2 * binding->field_count, sizeof(void *),
                                   "a bound plan"));
        flow->shadows = flow->values + binding->field_count;
    }
    return ADJX_OK;
}

/* From here on, packets find it: a faster rank may begin at once. */
static adjx_status_t enrol(adjx_binding_object_t *binding, uint64_t number, adjx_binding_t *handle)
{
    free_lenders();
    if (!adjx_queue_map_reserve(&by_key, 1))
        return ADJX_FAIL_MEMORY(sizeof(adjx_bucket_t), "a bound plan");
    ADJX_TRY(adjx_handle_insert(&adjx_bindings, binding, &binding->index));
    binding->key = number << 16 | binding->comm->context;
    binding->comm->references++;
    adjx_queue_map_push(&by_key, binding->key, &binding->by_key);
    *handle = adjx_handle_of(&adjx_bindings, binding->index);
    ADJX_TRY(create_slots(binding));
    return reserve_messages(binding);
}

static adjx_status_t build(adjx_comm_object_t *comm, adjx_schedule_t *schedule,
                           const adjx_end_t *ends, adjx_binding_t *handle)
{
    const uint64_t number = comm->bindings++;
    adjx_binding_object_t *binding = NULL;
    adjx_binding_t created = ADJX_BINDING_NULL;
    adjx_status_t status = adjx_array_create(&binding, 1, sizeof *binding, "a bound plan");
    if (status == ADJX_OK)
        status = create_object(comm, schedule, ends, binding);
    if (status == ADJX_OK) {
        adjx_driver_enter();
        status = adjx_call_end(enrol(binding, number, &created));
    }
    status = adjx_host_share_failure(comm->group.mpi, status);
    if (status == ADJX_OK) {
        *handle = created;
    } else if (created != ADJX_BINDING_NULL) {
        adjx_driver_enter();
        retire(binding);
        adjx_driver_leave();
    } else if (binding != NULL) {
        free_object(binding);
    }
    return status;
}

adjx_status_t adjx_binding_create(adjx_comm_object_t *comm, adjx_schedule_t *schedule,
                                  adjx_status_t made, adjx_binding_t *binding)
{
    adjx_end_t *ends = NULL;
    if (made == ADJX_OK)
        made = binding != NULL
                   ? adjx_array_create(&ends, schedule->clause_count, sizeof *ends, "a bound plan")
                   : ADJX_FAIL_NULL("binding");
    adjx_status_t status = adjx_host_share_failure(comm->group.mpi, made);
    if (made == ADJX_OK && status == ADJX_OK) {
        adjx_ends_list(schedule, ends);
        status = adjx_ends_agree(&comm->group, schedule->source, ends, schedule->clause_count);
        if (status == ADJX_OK)
            status = build(comm, schedule, ends, binding);
    }
    free(ends);
    adjx_schedule_destroy(schedule);
    return status;
}

adjx_status_t adjx_plan_bind(adjx_plan_t plan, size_t count, const adjx_symbol_t *symbols,
                             adjx_comm_t comm, adjx_binding_t *binding)
{
    adjx_comm_object_t *object = NULL;
    adjx_plan_object_t *compiled = NULL;
    ADJX_TRY(adjx_setup_begin(__func__, comm, &object));
    adjx_schedule_t schedule = {.rank = object->group.rank, .size = object->group.size};
    adjx_status_t made = adjx_plan_find(plan, &compiled);
    if (made == ADJX_OK)
        made = adjx_machine_run(&compiled->program, (adjx_symbols_t){count, symbols}, &schedule);
    return adjx_binding_create(object, &schedule, made, binding);
}

/* ---- Inspecting ---- */

static adjx_status_t get_value(adjx_binding_t handle, const char *name, int64_t *value)
{
    adjx_binding_object_t *binding = NULL;
    ADJX_TRY(adjx_binding_find(handle, &binding));
    ADJX_REQUIRE(name);
    ADJX_REQUIRE(value);
    for (size_t i = 0; i < binding->value_count; i++) {
        if (strcmp(binding->values[i].name, name) == 0) {
            *value = binding->values[i].value;
            return ADJX_OK;
        }
    }
    return ADJX_FAIL(ADJX_ERR_ARGUMENT,
                     "the plan has no symbol, and no let outside a block, called \"%.64s\"", name);
}

adjx_status_t adjx_binding_get_value(adjx_binding_t binding, const char *name, int64_t *value)
{
    ADJX_RETURN_REENTRANT(get_value(binding, name, value));
}

static adjx_status_t get_field(adjx_binding_t handle, const char *name, size_t *index,
                               size_t *count)
{
    adjx_binding_object_t *binding = NULL;
    ADJX_TRY(adjx_binding_find(handle, &binding));
    ADJX_REQUIRE(name);
    size_t at = 0;
    while (at < binding->field_count && strcmp(binding->fields[at].name, name) != 0)
        at++;
    if (at == binding->field_count)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "the plan has no field called \"%.64s\"", name);
    if (index != NULL)
        *index = at;
    if (count != NULL)
        *count = binding->fields[at].count;
    return ADJX_OK;
}

adjx_status_t adjx_binding_get_field(adjx_binding_t binding, const char *name, size_t *index,
                                     size_t *count)
{
    ADJX_RETURN_REENTRANT(get_field(binding, name, index, count));
}
