#include "core/diagnosis/roll_call.h"

#include "core/base/array.h"
#include "core/diagnosis/alarm.h"
#include "core/object/attendance.h"

#include <sched.h>
#include <string.h>

enum {
    RANKS_LISTED = 8
};

typedef struct {
    uint64_t number;
    int32_t rank;
    uint16_t context;
    uint8_t series;
    uint8_t has_begun;
} roll_entry_t;

enum {
    SILENT,
    ABSENT,
    PRESENT
};

static uint8_t *roll; /* by rank, during a roll call */
static uint64_t roll_number;

static void list_ranks(int size, uint8_t answer, const char *heading, adjx_text_t *text)
{
    int count = 0;
    for (int rank = 0; rank < size; rank++)
        if (roll[rank] == answer && count++ < RANKS_LISTED)
            adjx_text_add(text, "%s%d", count == 1 ? heading : ", ", rank);
    if (count > RANKS_LISTED)
        adjx_text_add(text, " and %d more", count - RANKS_LISTED);
}

/* It keeps the lock throughout, so there is one roll call at a time. */
void adjx_roll_call(const adjx_subject_t *subject, adjx_text_t *text)
{
    const adjx_group_t *const group = &subject->comm->group;
    if (adjx_array_create(&roll, (size_t)group->size, 1, "a roll call") != ADJX_OK)
        return;
    roll_number++;
    for (int rank = 0; rank < group->size; rank++)
        (void)adjx_packet_ask(adjx_group_peer(group, rank), ADJX_PACKET_ROLL_CALL, roll_number,
                              &(roll_entry_t){subject->number, rank, subject->comm->context,
                                              (uint8_t)subject->series, false},
                              sizeof(roll_entry_t));
    /* It runs its full time, to answer the ranks that time out a moment later. */
    for (adjx_stopwatch_t stopwatch = {0}; adjx_stopwatch_read(&stopwatch) < ADJX_ANSWER_PATIENCE;)
        if (adjx_driver_step() == 0)
            (void)sched_yield();
    list_ranks(group->size, ABSENT, "; not yet in it: rank ", text);
    list_ranks(group->size, SILENT, "; no answer from rank ", text);
    free(roll);
    roll = NULL;
}

adjx_status_t adjx_roll_call_on_packet(const adjx_header_t *header)
{
    roll_entry_t entry;
    memcpy(&entry, header + 1, sizeof entry);
    if (header->kind == ADJX_PACKET_PRESENT) {
        if (roll != NULL && header->token == roll_number)
            roll[entry.rank] = entry.has_begun ? PRESENT : ABSENT;
        return ADJX_OK;
    }
    entry.has_begun = adjx_attendance_of(entry.context).collectives[entry.series] >= entry.number;
    return adjx_packet_tell(header->source, ADJX_PACKET_PRESENT, header->token, &entry,
                            sizeof entry);
}
