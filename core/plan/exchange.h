/* One run of a binding in one direction: pack and send at its beginning, land by its end.
 *
 * The same code moves values, tangents and adjoints. Which it is only changes the pointers. */
#pragma once

#include "core/plan/binding.h"

enum {
    ADJX_PLAN_MODE_PLAIN,
    ADJX_PLAN_MODE_RECORDED,
    ADJX_PLAN_MODE_TANGENT,
    ADJX_PLAN_MODE_ADJOINT
};

/* A transpose leaves out the fields that cannot be active, and so do shadows. */
ADJX_INLINE size_t adjx_message_bytes(const adjx_payload_t *payload, adjx_direction_t direction,
                                      bool has_values, size_t width)
{
    const size_t value_bytes = direction == ADJX_APPLY ? payload->bytes : payload->active_bytes;
    return (has_values ? value_bytes : 0) + payload->active_bytes * width;
}

/* The exchange's stamp, pointers, `has_values` and `discards` are set. One that discards sends word
 * of a failure instead of data. If this fails, nothing has changed. */
adjx_status_t adjx_plan_exchange_begin(adjx_plan_exchange_t *exchange);

/* For an exchange that has been given other shadows since its beginning. */
void adjx_plan_exchange_compare_shadows(adjx_plan_exchange_t *exchange);

/* Lets whoever drives write what arrives from now on. */
void adjx_plan_exchange_allow_landing(adjx_plan_exchange_t *exchange);

adjx_status_t adjx_plan_exchange_end(adjx_plan_exchange_t *exchange);

/* In the form that ADJX_WAIT_FOR takes. */
void adjx_plan_exchange_describe(const void *object, adjx_wait_reason_t *reason);

/* Closes the exchange, and drops the messages that it has not had. */
void adjx_plan_exchange_abandon(adjx_plan_exchange_t *exchange);

/* For an exchange of which no tape holds an operation. Fails if the adjoint of one is waiting. */
adjx_status_t adjx_plan_exchange_check_for_leftovers(const adjx_plan_exchange_t *exchange);

adjx_status_t adjx_plan_exchange_on_packet(const adjx_header_t *header, size_t packet_bytes);

/* An apply or a transpose. `mode` is NULL for the communicator's, and `handle` in a blocking call.
 */
adjx_status_t adjx_plan_exchange_submit(const adjx_descriptor_t *descriptor,
                                        const adjx_mode_object_t *mode,
                                        const adjx_buffers_t *buffers, adjx_request_t *handle);

/* For a binding that is going away. */
void adjx_plan_drop_arrivals(const adjx_binding_object_t *binding);
