/* ADJX_CHECK's look at the buffers of open requests. */
#pragma once

#include "core/message/message.h"

/* Fails if a receive that is about to start shares a byte with an open one. Otherwise it
 * counts as open itself, until adjx_buffer_check_close. */
adjx_status_t adjx_buffer_check_open(adjx_message_request_t *receive);
void adjx_buffer_check_close(adjx_message_request_t *receive);

/* Of the values that a send reads. */
uint32_t adjx_buffer_checksum(const adjx_message_request_t *send);
