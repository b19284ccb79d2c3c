#include "core/protocol/threshold.h"

#include "core/base/settings.h"
#include "core/protocol/chunk.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define NEVER SIZE_MAX
#define LARGEST ((size_t)1 << 40)
#define KIB(count) ((size_t)(count) << 10)

static const struct {
    adjx_threshold_t defaults;
    size_t most;
} rows[ADJX_THRESHOLD_END] = {
    /* A rendezvous costs more than copying this much. */
    [ADJX_THRESHOLD_EAGER] = {{"eager", "up to this, a message may travel in its packet",
                               ADJX_CHUNK_DATA_BYTES, KIB(64)},
                              KIB(128)},
    /* With its headers, such a packet fills one chunk, or one TCP segment. */
    [ADJX_THRESHOLD_PACKET] = {{"packet", "the same for plans, windows and parts of adjoints",
                                ADJX_CHUNK_DATA_BYTES, KIB(63)},
                               KIB(128)},
    [ADJX_THRESHOLD_OFFER] = {{"offer", "from this, an adjoint in adjx memory is read in place",
                               KIB(16), NEVER},
                              LARGEST},
    /* That saves a copy at each end. A smaller packet could be a bare frame.
     */
    [ADJX_THRESHOLD_SLOT] = {{"slot", "from this, a packet begins a frame in shared memory", 96,
                              NEVER},
                             LARGEST},
    [ADJX_THRESHOLD_CREDIT] = {{"credit", "how far a sender may run ahead of a peer",
                                ADJX_DEFAULT_CREDIT, ADJX_DEFAULT_CREDIT},
                               LARGEST},
};

adjx_threshold_t adjx_thresholds[ADJX_THRESHOLD_END];

const adjx_threshold_t *adjx_get_threshold(size_t index)
{
    if (index >= ADJX_THRESHOLD_END)
        return NULL;
    return adjx_thresholds[index].name != NULL ? &adjx_thresholds[index] : &rows[index].defaults;
}

/* Moves *text past `word` and the blanks after it, if it begins with that. */
static bool skip(const char **text, const char *word)
{
    if (strncasecmp(*text, word, strlen(word)) != 0)
        return false;
    *text += strlen(word);
    *text += strspn(*text, " ");
    return true;
}

static bool read_size(const char **text, size_t *bytes)
{
    char *end = NULL;
    if (!isdigit((unsigned char)**text))
        return false;
    *bytes = adjx_min(strtoull(*text, &end, 10), LARGEST + 1);
    *text = end + strspn(end, " ");
    if (skip(text, "K"))
        *bytes <<= 10;
    else if (skip(text, "M"))
        *bytes <<= 20;
    return **text == '\0' || skip(text, ",");
}

static adjx_status_t read_item(const char **text)
{
    const char *const item = *text;
    const int length = (int)adjx_min(strcspn(item, ","), 64);
    const bool is_shared = skip(text, "shared.");
    const bool is_network = !is_shared && skip(text, "network.");
    size_t id = 0;
    size_t bytes = 0;
    while (id < ADJX_THRESHOLD_END && !skip(text, rows[id].defaults.name))
        id++;
    if (id == ADJX_THRESHOLD_END)
        return ADJX_FAIL(ADJX_ERR_SETTING,
                         "ADJX_THRESHOLDS has \"%.*s\"; name one of eager, packet, offer, slot "
                         "and credit",
                         length, item);
    if (!skip(text, "=") || !read_size(text, &bytes))
        return ADJX_FAIL(
            ADJX_ERR_SETTING,
            "ADJX_THRESHOLDS has \"%.*s\"; give a whole number of bytes, K or M, as in "
            "eager=4096 or network.packet=32K",
            length, item);
    if (bytes > rows[id].most)
        return ADJX_FAIL(ADJX_ERR_SETTING, "ADJX_THRESHOLDS has \"%.*s\"; use at most %zu", length,
                         item, rows[id].most);
    if (is_network && rows[id].defaults.network == NEVER)
        return ADJX_FAIL(ADJX_ERR_SETTING,
                         "ADJX_THRESHOLDS has \"%.*s\", which needs shared memory; leave it out",
                         length, item);
    /* Each protocol needs some data, and a sender some credit. */
    bytes = adjx_max(bytes, id > ADJX_THRESHOLD_PACKET);
    if (!is_network)
        adjx_thresholds[id].shared = bytes;
    if (!is_shared && rows[id].defaults.network != NEVER)
        adjx_thresholds[id].network = bytes;
    return ADJX_OK;
}

adjx_status_t adjx_thresholds_load(void)
{
    for (size_t id = 0; id < ADJX_THRESHOLD_END; id++)
        adjx_thresholds[id] = rows[id].defaults;
    const char *text = adjx_settings.thresholds != NULL ? adjx_settings.thresholds : "";
    for ((void)skip(&text, ""); *text != '\0';)
        ADJX_TRY(read_item(&text));
    return ADJX_OK;
}
