#include "core/base/per_thread.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct block {
    struct block *next;
    void **slot;
    max_align_t data[];
} block_t;

static pthread_key_t key;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;

static void free_blocks(void *first)
{
    for (block_t *block = first, *next = NULL; block != NULL; block = next) {
        next = block->next;
        *block->slot = NULL;
        free(block);
    }
}

static void create_key(void)
{
    (void)pthread_key_create(&key, free_blocks);
}

void *adjx_per_thread(void **slot, size_t bytes)
{
    if (*slot != NULL)
        return *slot;
    (void)pthread_once(&key_once, create_key);
    block_t *const block = calloc(1, sizeof *block + bytes);
    if (block == NULL)
        return NULL;
    block->next = pthread_getspecific(key);
    block->slot = slot;
    (void)pthread_setspecific(key, block);
    return *slot = block->data;
}
