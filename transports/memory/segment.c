/* A segment is System V shared memory, which needs neither a descriptor nor room in /dev/shm. UCX
 * could allocate it too, but would open it to the user's whole group. */
#include "transports/memory/segment.h"

#include "core/base/clock.h"
#include "core/base/symbol.h"
#include "transports/memory/attachment.h"
#include "transports/memory/shared_heap.h"
#include "transports/ucx/tls.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

/* It holds the stamp. */
#define HEADER_BYTES 4096

/* `start` is what mmap or shmat returned; both fail with MAP_FAILED. */
static bool adopt(char *start, size_t header_bytes, size_t bytes, adjx_inheritance_t inheritance,
                  adjx_segment_t *segment)
{
    adjx_attachment_t *const attachment =
        start != MAP_FAILED ? adjx_attachment_open(start, header_bytes + bytes, inheritance) : NULL;
    if (attachment != NULL)
        *segment = (adjx_segment_t){start + header_bytes, bytes, attachment};
    return attachment != NULL;
}

static char *map_sysv(size_t bytes, adjx_segment_card_t *card)
{
    card->id = shmget(IPC_PRIVATE, bytes, IPC_CREAT | S_IRUSR | S_IWUSR);
    if (card->id < 0)
        return MAP_FAILED;
    char *const start = shmat(card->id, NULL, 0);
    /* Linux lets peers attach a removed segment for as long as any process has it attached. */
    (void)shmctl(card->id, IPC_RMID, NULL);
    return start;
}

adjx_status_t adjx_segment_create(size_t bytes, bool holds_user_data, adjx_segment_t *segment,
                                  adjx_segment_card_t *card)
{
    *card = (adjx_segment_card_t){bytes, adjx_now() ^ (uint64_t)getpid() << 42,
                                  .kind = ADJX_SEGMENT_SYSV};
    char *start =
        adjx_tls_allows_shared_memory() ? map_sysv(HEADER_BYTES + bytes, card) : MAP_FAILED;
    /* Memory that nobody can map still serves its owner. */
    if (start == MAP_FAILED) {
        card->kind = ADJX_SEGMENT_PRIVATE;
        start = mmap(NULL, HEADER_BYTES + bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (!adopt(start, HEADER_BYTES, bytes,
               holds_user_data ? ADJX_CHILD_GETS_A_COPY : ADJX_CHILD_GETS_NOTHING, segment))
        return ADJX_FAIL_MEMORY(bytes, "shared memory");
    memcpy(start, &card->stamp, sizeof card->stamp);
    return ADJX_OK;
}

bool adjx_segment_find_heap(adjx_segment_t *segment, adjx_segment_card_t *card)
{
    __typeof__(adjx_shared_heap_v1) *get_heap = NULL;
    struct stat file;
    if (!adjx_find_function(RTLD_DEFAULT, ADJX_SHARED_HEAP_SYMBOL, &get_heap))
        return false;
    const adjx_shared_heap_t *const heap = get_heap();
    if (heap->bytes == 0 || fstat(heap->descriptor, &file) != 0)
        return false;
    *segment = (adjx_segment_t){heap->base, heap->bytes, NULL};
    *card = (adjx_segment_card_t){heap->bytes, file.st_ino, heap->descriptor, getpid(),
                                  ADJX_SEGMENT_HEAP};
    return true;
}

/* In another container, the path may name any file. */
static bool attach_heap(const adjx_segment_card_t *card, adjx_segment_t *segment)
{
    char path[64];
    struct stat found;
    (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", card->process, card->id);
    if (stat(path, &found) != 0 || found.st_ino != card->stamp ||
        (uint64_t)found.st_size != card->bytes)
        return false;
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return false;
    char *const start = mmap(NULL, card->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    (void)close(file);
    if (!adopt(start, 0, card->bytes, ADJX_CHILD_MAY_READ, segment))
        return false;
    (void)madvise(start, card->bytes, MADV_DONTDUMP);
    return true;
}

/* In another container, the id may name any segment. */
static bool attach_sysv(const adjx_segment_card_t *card, adjx_segment_t *segment)
{
    struct shmid_ds found;
    if (shmctl(card->id, IPC_STAT, &found) != 0 || found.shm_perm.cuid != geteuid() ||
        found.shm_segsz != HEADER_BYTES + card->bytes ||
        !adopt(shmat(card->id, NULL, 0), HEADER_BYTES, card->bytes, ADJX_CHILD_MAY_READ, segment))
        return false;
    if (memcmp(segment->base - HEADER_BYTES, &card->stamp, sizeof card->stamp) == 0)
        return true;
    adjx_segment_close(segment);
    return false;
}

bool adjx_segment_attach(const adjx_segment_card_t *card, adjx_segment_t *segment)
{
    if (card->kind == ADJX_SEGMENT_HEAP)
        return attach_heap(card, segment);
    return card->kind == ADJX_SEGMENT_SYSV && adjx_tls_allows_shared_memory() &&
           attach_sysv(card, segment);
}

void adjx_segment_close(const adjx_segment_t *segment)
{
    adjx_attachment_close(segment->attachment);
}
