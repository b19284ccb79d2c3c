/* Blocking calls on small messages. Between cores that share a cache, UCX delivers in about 100 ns,
 * and a request on the heap would add a third to that. So these describe and prepare their request
 * on the stack, and carry it out if that needs no waiting in a queue.
 *
 * Each does the whole call and returns true. Or it changes nothing, and the caller goes on with a
 * real request, which also reports any error. */
#pragma once

#include "core/message/message.h"

bool adjx_send_at_once(const adjx_message_arguments_t *arguments, adjx_comm_object_t *comm,
                       const adjx_mode_object_t *mode);
bool adjx_receive_at_once(const adjx_message_arguments_t *arguments, adjx_comm_object_t *comm,
                          const adjx_mode_object_t *mode, adjx_envelope_t *envelope);
