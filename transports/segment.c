/* Mapping needs a context with RMA. Open MPI's has none, and no call returns a worker's context, so
 * segments have a small one of their own, created on first use. It carries no messages. */
#include "transports/segment.h"

#include "core/base/clock.h"
#include "core/base/symbol.h"
#include "transports/shared_heap.h"
#include "transports/ucx.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER_BYTES 4096

static struct {
    ucp_context_h context;
    uint64_t domains; /* 0 if nothing can be shared */
    /* Unpacking a key takes an endpoint, but only to learn the memory domains behind it. So one
     * endpoint to ourselves serves every peer that has the same domains as we do. */
    ucp_worker_h worker;
    ucp_ep_h loopback;
} mapper;

/* A hash of the context's memory domains, in order. UCX only prints them. */
static uint64_t hash_domains(void)
{
    char *report = NULL;
    size_t length = 0;
    FILE *const stream = open_memstream(&report, &length);
    if (stream == NULL)
        return 0;
    ucp_context_print_info(mapper.context, stream);
    uint64_t hash = fclose(stream) == 0 ? UINT64_C(0xCBF29CE484222325) : 0;
    for (size_t i = 0; hash != 0 && i < length; i++)
        hash = (hash ^ (unsigned char)report[i]) * UINT64_C(0x100000001B3);
    free(report);
    return hash;
}

static bool user_allows(const char *transport)
{
    const char *const list = getenv("UCX_TLS");
    if (list == NULL)
        return true;
    const char *const names[] = {transport, "all", "sm", "shm", "mm"};
    bool is_named = false;
    for (size_t i = 0; i < ADJX_COUNT_OF(names); i++)
        is_named |= strstr(list, names[i]) != NULL;
    return is_named != (list[0] == '^');
}

/* Shared memory alone: no region is then registered with a network device, and ranks that differ in
 * their devices have the same domains. NULL if the user allows none. */
static const char *choose_transports(void)
{
    if (user_allows("sysv"))
        return user_allows("posix") ? "sysv,posix" : "sysv";
    return user_allows("posix") ? "posix" : NULL;
}

static ucs_status_t read_config(const char *transports, ucp_config_t **config)
{
    ucs_status_t status = ucp_config_read(NULL, NULL, config);
    if (status == UCS_OK)
        status = ucp_config_modify(*config, "TLS", transports != NULL ? transports : "self");
    return status == UCS_OK ? ucp_config_modify(*config, "NET_DEVICES", "all") : status;
}

static ucs_status_t open_context_on(const char *transports)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_RMA};
    ucp_config_t *config = NULL;
    ucs_status_t status = read_config(transports, &config);
    if (status == UCS_OK)
        status = ucp_init(&params, config, &mapper.context);
    if (config != NULL)
        ucp_config_release(config);
    if (status == UCS_OK)
        mapper.domains = transports != NULL ? hash_domains() : 0;
    else
        mapper.context = NULL;
    return status;
}

/* UCX may drop a transport that has no room. Memory that nobody can map still serves its owner. */
static ucs_status_t open_context(void)
{
    if (mapper.context != NULL)
        return UCS_OK;
    const ucs_status_t status = open_context_on(choose_transports());
    return status == UCS_ERR_NO_DEVICE ? open_context_on(NULL) : status;
}

static bool open_loopback(void)
{
    if (mapper.worker != NULL)
        return mapper.loopback != NULL;
    const ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_address_t *address = NULL;
    size_t bytes = 0;
    if (ucp_worker_create(mapper.context, &params, &mapper.worker) != UCS_OK ||
        ucp_worker_get_address(mapper.worker, &address, &bytes) != UCS_OK)
        return false;
    const ucp_ep_params_t endpoint = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                      .address = address};
    const bool is_open = ucp_ep_create(mapper.worker, &endpoint, &mapper.loopback) == UCS_OK;
    ucp_worker_release_address(mapper.worker, address);
    return is_open;
}

static void fill_card(ucp_mem_h memory, void *start, size_t bytes, adjx_segment_card_t *card)
{
    *card = (adjx_segment_card_t){(uintptr_t)start, bytes, adjx_now() ^ (uint64_t)getpid() << 42,
                                  .domains = mapper.domains};
    memcpy(start, &card->stamp, sizeof card->stamp);
    void *key = NULL;
    size_t key_bytes = 0;
    if (ucp_rkey_pack(mapper.context, memory, &key, &key_bytes) != UCS_OK)
        return;
    if (key_bytes <= sizeof card->key && mapper.domains != 0) {
        memcpy(card->key, key, key_bytes);
        card->key_bytes = key_bytes;
    }
    ucp_rkey_buffer_release(key);
}

adjx_status_t adjx_segment_create(size_t bytes, adjx_segment_t *segment, adjx_segment_card_t *card)
{
    ucs_status_t status = open_context();
    if (status != UCS_OK)
        return ADJX_FAIL_UCX(status, "start a context for shared memory");
    /* UCX prints an error for each way of allocating that fails, so ask the kernel first. */
    void *const trial = malloc(HEADER_BYTES + bytes);
    const bool may_fit = trial != NULL;
    free(trial);
    const ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .length = HEADER_BYTES + bytes,
        .flags = UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_NONBLOCK,
    };
    ucp_mem_h memory = NULL;
    if (!may_fit || ucp_mem_map(mapper.context, &params, &memory) != UCS_OK)
        return ADJX_FAIL_MEMORY(bytes, "shared memory");
    ucp_mem_attr_t attributes = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    (void)ucp_mem_query(memory, &attributes);
    *segment = (adjx_segment_t){(char *)attributes.address + HEADER_BYTES, bytes, memory};
    fill_card(memory, attributes.address, bytes, card);
    return ADJX_OK;
}

/* UCX cannot provide it: malloc runs before UCX starts, after it ends, and inside it. */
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
    *card = (adjx_segment_card_t){.bytes = heap->bytes, .stamp = file.st_ino, .is_heap = true};
    card->key_bytes = (uint64_t)snprintf(card->key, sizeof card->key, "/proc/%d/fd/%d",
                                         (int)getpid(), heap->descriptor);
    return true;
}

void adjx_segment_destroy(const adjx_segment_t *segment)
{
    (void)ucp_mem_unmap(mapper.context, segment->handle);
}

/* In another container, the path may name any file. */
static bool attach_heap(const adjx_segment_card_t *card, adjx_segment_t *segment)
{
    struct stat found;
    if (stat(card->key, &found) != 0 || found.st_ino != card->stamp ||
        (uint64_t)found.st_size != card->bytes)
        return false;
    const int file = open(card->key, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return false;
    char *const base = mmap(NULL, card->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    (void)close(file);
    if (base == MAP_FAILED)
        return false;
    (void)madvise(base, card->bytes, MADV_DONTDUMP);
    *segment = (adjx_segment_t){base, card->bytes, NULL};
    return true;
}

bool adjx_segment_attach(const adjx_segment_card_t *card, adjx_segment_t *segment)
{
    if (card->is_heap)
        return attach_heap(card, segment);
    ucp_rkey_h key = NULL;
    if (card->key_bytes == 0 || open_context() != UCS_OK || card->domains != mapper.domains ||
        !open_loopback() || ucp_ep_rkey_unpack(mapper.loopback, card->key, &key) != UCS_OK)
        return false;
    void *start = NULL;
    if (ucp_rkey_ptr(key, card->address, &start) != UCS_OK ||
        memcmp(start, &card->stamp, sizeof card->stamp) != 0) {
        ucp_rkey_destroy(key);
        return false;
    }
    *segment = (adjx_segment_t){(char *)start + HEADER_BYTES, card->bytes, key};
    return true;
}

void adjx_segment_detach(const adjx_segment_t *segment)
{
    if (segment->handle != NULL)
        ucp_rkey_destroy(segment->handle);
    else
        (void)munmap(segment->base, segment->bytes);
}

void adjx_segments_close(void)
{
    const ucp_request_param_t flush = {0};
    void *const request =
        mapper.loopback != NULL ? ucp_ep_close_nbx(mapper.loopback, &flush) : NULL;
    if (UCS_PTR_IS_PTR(request)) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS)
            (void)ucp_worker_progress(mapper.worker);
        ucp_request_free(request);
    }
    if (mapper.worker != NULL)
        ucp_worker_destroy(mapper.worker);
    if (mapper.context != NULL)
        ucp_cleanup(mapper.context);
    memset(&mapper, 0, sizeof mapper);
}
