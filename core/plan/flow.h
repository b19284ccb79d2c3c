/* One run of a binding in one direction: pack and send at its beginning, land by its end.
 *
 * The same code moves values, tangents and adjoints. Which it is only changes the pointers. */
#pragma once

#include "core/plan/binding.h"

enum {
    ADJX_FLOW_PLAIN,
    ADJX_FLOW_RECORDED,
    ADJX_FLOW_TANGENT,
    ADJX_FLOW_ADJOINT
};

/* A transpose leaves out the fields that cannot be active, and so do shadows. */
ADJX_INLINE size_t adjx_message_bytes(const adjx_cargo_t *cargo, adjx_direction_t direction,
                                      bool has_values, size_t width)
{
    const size_t value_bytes = direction == ADJX_APPLY ? cargo->bytes : cargo->active_bytes;
    return (has_values ? value_bytes : 0) + cargo->active_bytes * width;
}

/* The flow's stamp, pointers, `has_values` and `discards` are set. One that discards sends word of
 * a failure instead of data. If this fails, nothing has changed. */
adjx_status_t adjx_flow_begin(adjx_flow_t *flow);

/* For a flow that has been given other shadows since its beginning. */
void adjx_flow_compare_shadows(adjx_flow_t *flow);

/* Lets whoever drives write what arrives from now on. */
void adjx_flow_allow_landing(adjx_flow_t *flow);

adjx_status_t adjx_flow_end(adjx_flow_t *flow);

/* In the form that ADJX_WAIT_FOR takes. */
void adjx_flow_describe(const void *object, adjx_subject_t *subject);

/* Closes the flow, and drops the messages that it has not had. */
void adjx_flow_abandon(adjx_flow_t *flow);

/* For a flow of which no tape holds an operation. Fails if the adjoint of one is waiting. */
adjx_status_t adjx_flow_check_for_leftovers(const adjx_flow_t *flow);

adjx_status_t adjx_flow_on_packet(const adjx_header_t *header, size_t packet_bytes);

/* An apply or a transpose. `mode` is NULL for the communicator's, and `handle` in a blocking call.
 */
adjx_status_t adjx_flow_submit(const adjx_descriptor_t *descriptor, const adjx_mode_object_t *mode,
                               const adjx_buffers_t *buffers, adjx_request_t *handle);

/* For a binding that is going away. */
void adjx_flows_drop_arrivals(const adjx_binding_object_t *binding);
