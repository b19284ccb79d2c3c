#include "core/diagnosis/leaks.h"

#include "core/collective/operator.h"
#include "core/message/message.h"
#include "core/plan/binding.h"
#include "core/protocol/heap.h"
#include "core/window/window.h"

bool adjx_keeps_handles;

/* Constants do not count, nor objects whose handle is gone and that only adjx still uses. */
static void add_live(adjx_text_t *text, const adjx_handle_table_t *table, const char *kind)
{
    size_t count = 0;
    for (uint32_t index = 0; index < table->capacity; index++)
        count += table->slots[index].generation >= ADJX_GENERATION_LIVE;
    if (count != 0)
        adjx_text_add(text, "%s%zu %s(s)", text->length != 0 ? ", " : "", count, kind);
}

void adjx_leaks_describe(adjx_text_t *description)
{
    adjx_text_t text = {"", 0};
    if (!adjx_keeps_handles) {
        add_live(&text, &adjx_comms, "communicator");
        add_live(&text, &adjx_tapes, "tape");
        add_live(&text, &adjx_layouts, "type");
        add_live(&text, &adjx_operators, "operator");
    }
    add_live(&text, &adjx_windows, "window");
    add_live(&text, &adjx_bindings, "binding");
    add_live(&text, &adjx_probed_messages, "probed message");
    if (adjx_heap_callers_blocks != 0 && !adjx_keeps_handles)
        adjx_text_add(&text, "%s%zu block(s) of adjx memory", text.length != 0 ? ", " : "",
                      adjx_heap_callers_blocks);
    add_live(&text, &adjx_requests, "request");
    (void)adjx_text_add_requests(&text, "; still open: ", NULL);
    if (text.length != 0)
        adjx_text_add(description, "never freed: %s", text.text);
}
