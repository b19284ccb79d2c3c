#include "core/fortran/lifetime.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
    GRANULE_BYTES = 256,
    GRANULES = 4096,
    MOST_FILTERED_BYTES = 4096
};

/* The lock guards the tree and the references. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree; /* the lifetimes that have not ended, by address */
static atomic_size_t in_tree;
static atomic_size_t ended;

/* How many lifetimes of the tree lie in each granule of memory, modulo the table's size. With it,
 * threads that free small temporaries rarely meet at the lock. */
static atomic_uint granules[GRANULES];

/* This thread's stack, once it has been asked for, and the lowest lifetime that may lie on it. */
static ADJX_THREAD_LOCAL adjx_span_t stack;
static ADJX_THREAD_LOCAL uintptr_t lowest_on_stack;

/* ---- The tree ---- */

static atomic_uint *granule_of(uintptr_t address)
{
    return &granules[address / GRANULE_BYTES % GRANULES];
}

static int compare_lifetimes(const void *first, const void *second)
{
    const uintptr_t left = ((const adjx_lifetime_t *)first)->address;
    const uintptr_t right = ((const adjx_lifetime_t *)second)->address;
    return (left > right) - (left < right);
}

static int compare_memory(const void *memory, const void *lifetime)
{
    const adjx_span_t *const span = memory;
    const uintptr_t address = ((const adjx_lifetime_t *)lifetime)->address;
    return (span->begin > address) - (span->end <= address);
}

/* Any lifetime in the memory, or NULL. */
static adjx_lifetime_t *search(adjx_span_t memory)
{
    adjx_lifetime_t *const *const found = tfind(&memory, &tree, compare_memory);
    return found != NULL ? *found : NULL;
}

static adjx_lifetime_t *insert(uintptr_t address)
{
    adjx_lifetime_t *const lifetime = calloc(1, sizeof *lifetime);
    if (lifetime == NULL)
        return NULL;
    lifetime->address = address;
    if (tsearch(lifetime, &tree, compare_lifetimes) == NULL) {
        free(lifetime);
        return NULL;
    }
    ++*granule_of(address);
    in_tree++;
    return lifetime;
}

static void take_out(const adjx_lifetime_t *lifetime)
{
    (void)tdelete(lifetime, &tree, compare_lifetimes);
    --*granule_of(lifetime->address);
    in_tree--;
}

static bool may_hold_lifetimes(adjx_span_t memory)
{
    if (memory.end - memory.begin > MOST_FILTERED_BYTES)
        return true;
    for (uintptr_t at = memory.begin / GRANULE_BYTES * GRANULE_BYTES; at < memory.end;
         at += GRANULE_BYTES)
        if (*granule_of(at) != 0)
            return true;
    return false;
}

/* ---- The stack ---- */

static ADJX_COLD void find_stack(void)
{
    pthread_attr_t attributes;
    void *bottom = NULL;
    size_t bytes = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        (void)pthread_attr_getstack(&attributes, &bottom, &bytes);
        (void)pthread_attr_destroy(&attributes);
    }
    stack = (adjx_span_t){(uintptr_t)bottom, (uintptr_t)bottom + adjx_max(bytes, 1)};
    lowest_on_stack = stack.end;
}

/* Without a limit on the stack, its range reaches down to the heap, which then grows into it. So
 * only an address above the current frame is known to lie on the stack. */
static void note_if_on_stack(uintptr_t address)
{
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (ADJX_UNLIKELY(stack.end == 0))
        find_stack();
    if (stack.begin <= frame && frame < address && address < lowest_on_stack)
        lowest_on_stack = address;
}

void adjx_lifetimes_end_below(const void *frame)
{
    const uintptr_t top = (uintptr_t)frame;
    if (ADJX_LIKELY(top <= lowest_on_stack || top >= stack.end))
        return;
    (void)adjx_lifetimes_end((adjx_span_t){lowest_on_stack, top}, true);
    lowest_on_stack = top;
}

/* ---- Lifetimes ---- */

adjx_status_t adjx_lifetime_find(const void *address, adjx_lifetime_t **lifetime)
{
    const uintptr_t at = (uintptr_t)address;
    note_if_on_stack(at);
    (void)pthread_mutex_lock(&lock);
    *lifetime = search((adjx_span_t){at, at + 1});
    if (*lifetime == NULL)
        *lifetime = insert(at);
    if (*lifetime != NULL)
        (*lifetime)->references++;
    (void)pthread_mutex_unlock(&lock);
    return *lifetime != NULL ? ADJX_OK : ADJX_FAIL_MEMORY(sizeof **lifetime, "an address's check");
}

void adjx_lifetime_retain(adjx_lifetime_t *lifetime)
{
    if (lifetime == NULL)
        return;
    (void)pthread_mutex_lock(&lock);
    lifetime->references++;
    (void)pthread_mutex_unlock(&lock);
}

void adjx_lifetime_release(adjx_lifetime_t *lifetime)
{
    if (lifetime == NULL)
        return;
    (void)pthread_mutex_lock(&lock);
    if (--lifetime->references == 0) {
        if (lifetime->has_ended)
            ended--;
        else
            take_out(lifetime);
        free(lifetime);
    }
    (void)pthread_mutex_unlock(&lock);
}

bool adjx_lifetimes_exist(void)
{
    return in_tree != 0;
}

bool adjx_lifetimes_have_ended(void)
{
    return ended != 0;
}

bool adjx_lifetimes_end(adjx_span_t memory, bool is_stack)
{
    bool has_found = false;
    if (!may_hold_lifetimes(memory))
        return false;
    (void)pthread_mutex_lock(&lock);
    for (adjx_lifetime_t *lifetime = search(memory); lifetime != NULL; lifetime = search(memory)) {
        take_out(lifetime);
        lifetime->was_on_stack = is_stack;
        lifetime->has_ended = has_found = true;
        ended++;
    }
    (void)pthread_mutex_unlock(&lock);
    return has_found;
}

bool adjx_lifetimes_lie_in(adjx_span_t memory)
{
    if (!may_hold_lifetimes(memory))
        return false;
    (void)pthread_mutex_lock(&lock);
    const bool has_found = search(memory) != NULL;
    (void)pthread_mutex_unlock(&lock);
    return has_found;
}
