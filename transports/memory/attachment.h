/* The shared memory that this process has mapped. A forked child would share it with its parent and
 * the parent's peers, so each piece says what the child gets instead. */
#pragma once

#include "core/base/list.h"

typedef enum {
    ADJX_CHILD_GETS_NOTHING,
    ADJX_CHILD_GETS_A_COPY,
    ADJX_CHILD_MAY_READ
} adjx_inheritance_t;

typedef struct adjx_attachment {
    adjx_link_t link;
    char *start;
    size_t bytes;
    adjx_inheritance_t inheritance;
    void *copy; /* during a fork; MAP_FAILED if there was no memory for it */
} adjx_attachment_t;

/* Takes over a mapping. If there is no memory for the record, it unmaps it and returns NULL. */
adjx_attachment_t *adjx_attachment_open(char *start, size_t bytes, adjx_inheritance_t inheritance);

/* Unmaps the memory. */
void adjx_attachment_close(adjx_attachment_t *attachment);
