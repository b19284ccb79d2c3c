/* An intrusive, circular, doubly linked list. */
#pragma once

#include "core/base/compiler.h"

typedef struct adjx_link {
    struct adjx_link *next;
    struct adjx_link *previous;
} adjx_link_t;

#define ADJX_LIST_INIT(head) \
    {                        \
        &(head), &(head)     \
    }

/* The body may remove `link`, and no other. */
#define ADJX_LIST_EACH(link, head)                                                           \
    for (adjx_link_t * (link) = (head)->next, *link##_next = (link)->next; (link) != (head); \
         (link) = link##_next, link##_next = (link)->next)

ADJX_INLINE void adjx_list_init(adjx_link_t *head)
{
    head->next = head;
    head->previous = head;
}

ADJX_INLINE bool adjx_list_is_empty(const adjx_link_t *head)
{
    return head->next == head;
}

ADJX_INLINE void adjx_list_append(adjx_link_t *head, adjx_link_t *link)
{
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

ADJX_INLINE void adjx_list_remove(const adjx_link_t *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}
