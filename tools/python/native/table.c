/* Numbers for the objects that calls refer to. XLA compiles a call into its program, so a pointer
 * there would differ from run to run, and defeat JAX's cache of compiled programs. */
#include "native.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    PAGE_ENTRIES = 4096,
    PAGES = 16384
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void **pages[PAGES]; /* A page never moves, so readers take no lock. */
static int64_t last_number;

int64_t adjx_python_enter(void *object)
{
    (void)pthread_mutex_lock(&lock);
    const int64_t number = last_number + 1;
    const int64_t page = number / PAGE_ENTRIES;
    if (page < PAGES && pages[page] == NULL)
        pages[page] = calloc(PAGE_ENTRIES, sizeof(void *));
    const bool has_room = page < PAGES && pages[page] != NULL;
    if (has_room) {
        pages[page][number % PAGE_ENTRIES] = object;
        last_number = number;
    }
    (void)pthread_mutex_unlock(&lock);
    return has_room ? number : 0;
}

void *look_up(int64_t number)
{
    return pages[number / PAGE_ENTRIES][number % PAGE_ENTRIES];
}
