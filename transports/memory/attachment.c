#include "transports/memory/attachment.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* Any thread may fork, so the driver's lock does not protect the list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static adjx_link_t attachments = ADJX_LIST_INIT(attachments);

/* Reading a page that was never touched would allocate it. Those are the pages that are not in
 * memory, unless the machine has swapped some out. */
static void copy_touched_pages(char *to, char *from, size_t bytes)
{
    const size_t page = (size_t)getpagesize();
    struct sysinfo machine;
    const bool has_swapped = sysinfo(&machine) != 0 || machine.freeswap != machine.totalswap;
    unsigned char is_in_memory[1024];
    for (size_t start = 0; start < bytes; start += sizeof is_in_memory * page) {
        const size_t length = adjx_min(bytes - start, sizeof is_in_memory * page);
        const bool takes_all = has_swapped || mincore(from + start, length, is_in_memory) != 0;
        for (size_t at = 0; at < length; at += page)
            if (takes_all || (is_in_memory[at / page] & 1) != 0)
                memcpy(to + start + at, from + start + at, adjx_min(page, length - at));
    }
}

static void before_fork(void)
{
    (void)pthread_mutex_lock(&lock);
    ADJX_LIST_EACH (link, &attachments) {
        adjx_attachment_t *const each = (adjx_attachment_t *)link;
        if (each->inheritance == ADJX_CHILD_GETS_A_COPY)
            each->copy = mmap(NULL, each->bytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (each->copy != MAP_FAILED)
            copy_touched_pages(each->copy, each->start, each->bytes);
    }
}

static void in_parent(void)
{
    ADJX_LIST_EACH (link, &attachments) {
        adjx_attachment_t *const each = (adjx_attachment_t *)link;
        if (each->copy != MAP_FAILED)
            (void)munmap(each->copy, each->bytes);
        each->copy = MAP_FAILED;
    }
    (void)pthread_mutex_unlock(&lock);
}

/* The child's memory is its own afterwards, so its own children inherit it as usual. UCX's hook on
 * mremap takes locks that a thread of the parent may have held, hence the bare system call. */
static void in_child(void)
{
    ADJX_LIST_EACH (link, &attachments) {
        adjx_attachment_t *const each = (adjx_attachment_t *)link;
        if (each->copy != MAP_FAILED)
            (void)syscall(SYS_mremap, each->copy, each->bytes, each->bytes,
                          MREMAP_MAYMOVE | MREMAP_FIXED, each->start);
        if (each->inheritance == ADJX_CHILD_MAY_READ)
            (void)mprotect(each->start, each->bytes, PROT_READ);
        each->inheritance = ADJX_CHILD_GETS_NOTHING;
        each->copy = MAP_FAILED;
    }
    (void)pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(before_fork, in_parent, in_child);
}

adjx_attachment_t *adjx_attachment_open(char *start, size_t bytes, adjx_inheritance_t inheritance)
{
    adjx_attachment_t *const attachment = malloc(sizeof *attachment);
    if (attachment == NULL) {
        (void)munmap(start, bytes);
        return NULL;
    }
    *attachment = (adjx_attachment_t){.start = start, bytes, inheritance, MAP_FAILED};
    /* This holds for a bare clone too, which runs no handlers. */
    if (inheritance != ADJX_CHILD_MAY_READ)
        (void)madvise(start, bytes, MADV_DONTFORK);
    (void)pthread_mutex_lock(&lock);
    adjx_list_append(&attachments, &attachment->link);
    (void)pthread_mutex_unlock(&lock);
    return attachment;
}

void adjx_attachment_close(adjx_attachment_t *attachment)
{
    (void)pthread_mutex_lock(&lock);
    adjx_list_remove(&attachment->link);
    (void)pthread_mutex_unlock(&lock);
    /* On Linux this also detaches a System V segment. */
    (void)munmap(attachment->start, attachment->bytes);
    free(attachment);
}
