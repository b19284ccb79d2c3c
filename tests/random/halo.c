/* Generates halos: lists of messages that are posted together, and again in each round, as in a
 * time-stepping code. In most rounds every rank does exactly what it usually does. In the others
 * some messages are left out, or some ranks order, group or complete their requests differently.
 *
 * All posts of a round are consecutive steps of the program, and so are all its completions. Other
 * steps can come between the two, and between rounds. */
#include "generator.h"

enum {
    MOST_ROUNDS = 7,
    MOST_PARTS = 3,       /* into which a rank cuts its list of requests */
    MOST_UPDATED = 200,   /* the items in one step of arithmetic between rounds */
    LARGE_BUDGET = 12000, /* the items in all of a halo's messages that are not small */
    SMALL_COUNT = 12,
    NEAR_SHIFT = 4 * SMALL_COUNT, /* the most items by which a shadow usually moves */
    SLACK = 3,                    /* by which a receive may be longer than its message */
    FIRST_SHARED_TAG = 2,         /* messages outside halos use neither this tag nor the next */
    FIRST_UNIQUE_TAG = 100        /* from here on, each tag belongs to one message */
};

/* Each complication is absent from most halos, so that simple halos are common too. */
typedef struct {
    bool is_plain; /* every rank has persistent requests, and usually a plain manner */
    bool has_channels;
    bool has_modes;
    bool has_types;
    bool has_passive_buffers;
    bool has_shared_tags;
    bool has_wildcards;
    bool has_slack;
    bool has_overlaps;
    bool has_large_messages;
    bool has_medium_messages;
} traits_t;

/* The forms of one rank's sends and receives. */
typedef enum {
    ALL_PERSISTENT,
    ALL_NONBLOCKING,
    MIXED,
    SINGLE_RECEIVES /* persistent sends, and receives of any form */
} habit_t;

typedef struct {
    generator_t *g;
    halo_t *halo;
    traits_t traits;
    size_t budget; /* what is left of LARGE_BUDGET */
    habit_t habits[MOST_RANKS];
    bool is_late[MOST_RANKS];
    access_t last_sends[MOST_RANKS];
    access_t gaps[MOST_RANKS]; /* the unused items between those of a strided buffer */
} builder_t;

typedef struct {
    int count;
    reference_t items[MOST_TARGETS];
} list_t;

static bool one_in(generator_t *g, size_t odds)
{
    return draw(g, odds) == 0;
}

static bool deviates(manner_t *manner, size_t odds)
{
    return !manner->is_plain && draw_from(&manner->state, odds) == 0;
}

/* Large lengths gather where 1, 8, 32 or 64 KiB is reached, with or without the directions. */
static size_t draw_length(builder_t *b)
{
    generator_t *const g = b->g;
    const size_t width = g->program->width;
    size_t count = 0;
    if (b->traits.has_large_messages && draw(g, b->halo->count) < 3) {
        const size_t kib = (size_t[]){1, 8, 8, 32, 64}[draw(g, 5)];
        count = kib * 1024 / sizeof(double) / (size_t[]){1, 1, width, width + 1}[draw(g, 4)];
        count = count - 2 + draw(g, 5);
    } else if (b->traits.has_medium_messages) {
        count = 1 + draw(g, 160);
    }
    if (count == 0 || count > b->budget)
        return one_in(g, 12) ? 0 : 1 + draw(g, SMALL_COUNT);
    b->budget -= count;
    return count;
}

/* Gives a buffer its place in the halos' slot. Two strided buffers may interleave like the columns
 * of a matrix, and two sends may read the same items like the faces that meet at an edge. */
static void place_buffer(builder_t *b, int owner, bool is_send, access_t *access)
{
    const size_t extent = access->count * access->stride;
    const access_t *const last = &b->last_sends[owner];
    access_t *const gap = &b->gaps[owner];
    if (is_send && b->traits.has_overlaps && b->g->program->shadows != EXCLUSIVE &&
        last->stride == 1 && extent <= last->count && one_in(b->g, 2)) {
        access->first = last->first + draw(b->g, last->count - extent + 1);
    } else if (access->stride == 2 && gap->count != 0 && access->count <= gap->count) {
        access->first = gap->first;
        gap->count = 0;
    } else {
        access->first = b->halo->ends[owner];
        b->halo->ends[owner] += extent;
        if (access->stride == 2)
            *gap = (access_t){.first = access->first + 1, .count = access->count};
    }
    if (is_send)
        b->last_sends[owner] = *access;
}

static access_t draw_buffer(builder_t *b, int owner, bool is_send, size_t count)
{
    generator_t *const g = b->g;
    access_t access = {.slot = HALO_SLOT, .count = count, .stride = 1};
    access.is_passive = b->traits.has_passive_buffers && one_in(g, 4);
    access.is_late = b->is_late[owner] && !access.is_passive && !one_in(g, 16);
    if (b->traits.has_types) {
        access.stride += one_in(g, 3);
        access.is_shuffled = count >= SHUFFLED_BLOCK && one_in(g, 3);
        if (is_send && count > 1 && !access.is_shuffled && one_in(g, 6))
            access.period = 1 + draw(g, count - 1);
    }
    place_buffer(b, owner, is_send, &access);
    /* A shadow that moves down a little lands on those of the halo's earlier buffers. */
    if (g->program->shadows == OVERLAPPING && b->traits.has_overlaps && one_in(g, 2))
        access.shadow_shift = -draw(g, one_in(g, 8) ? g->program->slot_length : NEAR_SHIFT);
    return access;
}

static form_t draw_form(builder_t *b, const operation_t *message, int part)
{
    const habit_t habit = b->habits[rank_of(message, part)];
    if (habit == SINGLE_RECEIVES && part == 1)
        return draw(b->g, MATCHED_LATER + 1);
    if (habit == MIXED && part == 0 && message->mode == BUFFERED && one_in(b->g, 2))
        return BLOCKING;
    return habit == ALL_NONBLOCKING || (habit == MIXED && one_in(b->g, 3)) ? NONBLOCKING
                                                                           : PERSISTENT;
}

/* Any source can mean only one rank if the tag is unique, or on channel 1. */
static void create_message(builder_t *b, int number, int ranks)
{
    generator_t *const g = b->g;
    const traits_t *const traits = &b->traits;
    operation_t *const message = &g->program->operations[number];
    *message = draw_route(g, ranks, traits->has_channels);
    message->mode = traits->has_modes ? draw(g, SEND_MODES) : STANDARD;
    message->tag = traits->has_shared_tags && !one_in(g, 4) ? FIRST_SHARED_TAG + draw(g, 2)
                                                            : FIRST_UNIQUE_TAG + number;
    message->tag_pattern = traits->has_wildcards && one_in(g, 6) ? ADJX_ANY_TAG : message->tag;
    const bool has_one_source = message->channel == 1 || message->tag_pattern >= FIRST_UNIQUE_TAG;
    message->source_pattern =
        traits->has_wildcards && has_one_source && one_in(g, 3) ? ADJX_ANY_SOURCE : message->source;
    const size_t count = draw_length(b);
    const size_t room = count + (traits->has_slack && one_in(g, 3) ? SLACK : 0);
    message->parts[0].in = draw_buffer(b, message->source, true, count);
    message->parts[1].out = draw_buffer(b, message->dest, false, room);
    for (int part = 0; part < 2; part++)
        message->parts[part].form = draw_form(b, message, part);
}

static traits_t draw_traits(generator_t *g)
{
    traits_t traits;
    traits.is_plain = one_in(g, 3);
    const size_t odds = traits.is_plain ? 8 : 3;
    traits.has_channels = one_in(g, odds);
    traits.has_modes = one_in(g, odds);
    traits.has_types = one_in(g, 2);
    traits.has_passive_buffers = one_in(g, 3);
    traits.has_shared_tags = one_in(g, 3);
    traits.has_wildcards = one_in(g, odds);
    traits.has_slack = one_in(g, odds);
    traits.has_overlaps = one_in(g, 2);
    traits.has_large_messages = one_in(g, 4);
    traits.has_medium_messages = one_in(g, 10);
    return traits;
}

static void create_halo(generator_t *g, halo_t *halo, int first)
{
    program_t *const program = g->program;
    builder_t b = {g, halo, draw_traits(g), .budget = LARGE_BUDGET};
    const bool is_long = one_in(g, 12);
    const int ranks = is_long || one_in(g, 3) ? 2 : program->ranks;
    *halo = (halo_t){.first = first, .begin = program->halo_length};
    halo->count = is_long ? MOST_HALO_MESSAGES - draw(g, 90) : 2 + draw(g, one_in(g, 2) ? 10 : 40);
    halo->rounds_left = 1 + draw(g, MOST_ROUNDS);
    halo->subset_seed = next_random(&g->state);
    for (int r = 0; r < program->ranks; r++) {
        b.habits[r] =
            !b.traits.is_plain && one_in(g, 2) ? ALL_NONBLOCKING + draw(g, 3) : ALL_PERSISTENT;
        b.is_late[r] = program->reversal != WHOLE && !one_in(g, 3);
        halo->receives_singly[r] = b.habits[r] == SINGLE_RECEIVES;
        halo->usual_manners[r] = (manner_t){next_random(&g->state), b.traits.is_plain};
        halo->ends[r] = halo->begin;
    }
    for (int i = 0; i < halo->count; i++)
        create_message(&b, first + i, ranks);
    for (int r = 0; r < program->ranks; r++)
        if (halo->ends[r] > program->halo_length)
            program->halo_length = halo->ends[r];
    EXPECT(program->halo_length <= LONGEST_HALO_SLOT);
}

void create_halos(generator_t *g)
{
    g->halo_count = (int[]){0, 1, 1, MOST_HALOS}[draw(g, 4)];
    for (int i = 0; i < g->halo_count; i++)
        create_halo(g, &g->halos[i], FIRST_HALO_MESSAGE + i * MOST_HALO_MESSAGES);
}

/* Whether a message outside the halo, of which only one end is posted, could be confused with one
 * of the halo's. Their tags differ, so only a receive with any tag could do that. */
static bool is_blocked(const program_t *program, const halo_t *halo)
{
    for (int n = 0; n < program->operation_count; n++) {
        const operation_t *const other = &program->operations[n];
        const bool is_sent = other->parts[0].phase != NOT_POSTED;
        if (is_sent == (other->parts[1].phase != NOT_POSTED))
            continue;
        for (int i = 0; i < halo->count; i++) {
            const operation_t *const message = &program->operations[halo->first + i];
            if (shares_route(other, message) &&
                (is_sent ? message : other)->tag_pattern == ADJX_ANY_TAG)
                return true;
        }
    }
    return false;
}

/* Two messages that one receive could match keep their order at both ends. Then each receive still
 * matches its own message, however the other posts are ordered. */
static bool must_keep_order(const program_t *program, reference_t first, reference_t second)
{
    const operation_t *const a = &program->operations[first.operation];
    const operation_t *const b = &program->operations[second.operation];
    return first.part == second.part && shares_route(a, b) &&
           (a->tag == b->tag || a->tag_pattern == ADJX_ANY_TAG || b->tag_pattern == ADJX_ANY_TAG);
}

/* Moves each item forwards by a random distance. */
static void permute(const program_t *program, list_t *list, bool are_posts, manner_t *manner)
{
    for (int i = 1; i < list->count; i++) {
        const reference_t item = list->items[i];
        int place = i;
        for (const int goal = draw_from(&manner->state, i + 1); place > goal; place--) {
            if (are_posts && must_keep_order(program, list->items[place - 1], item))
                break;
            list->items[place] = list->items[place - 1];
        }
        list->items[place] = item;
    }
}

enum {
    SENDS = 1 << 0,
    RECEIVES = 1 << 1
};

/* Appends a rank's sends, its receives or both, in the order of the halo's messages. */
static void append_ends(const program_t *program, const halo_t *halo, int owner, int ends,
                        bool is_sent, list_t *list)
{
    for (int i = 0; i < halo->count; i++)
        for (int part = 0; part < 2 && halo->is_sent[i] == is_sent; part++)
            if ((ends >> part & 1) != 0 &&
                rank_of(&program->operations[halo->first + i], part) == owner)
                list->items[list->count++] = (reference_t){halo->first + i, part};
}

/* A rank's posts in the latest round: interleaved, receives first, sends first, or in any order. */
static list_t list_posts(const program_t *program, const halo_t *halo, int owner, manner_t *manner)
{
    const int leading =
        (int[]){SENDS | RECEIVES, RECEIVES, RECEIVES, SENDS}[draw_from(&manner->state, 4)];
    list_t list = {0};
    append_ends(program, halo, owner, leading, true, &list);
    append_ends(program, halo, owner, ~leading, true, &list);
    if (deviates(manner, 4))
        permute(program, &list, true, manner);
    return list;
}

/* Emits the list as one step, or sometimes cuts it into several. Returns the first of them. */
static step_t *emit_list(generator_t *g, step_kind_t kind, int owner, const list_t *list,
                         manner_t *manner)
{
    step_t *const first = &g->program->steps[g->program->step_count];
    int parts = deviates(manner, 4) ? 2 + draw_from(&manner->state, MOST_PARTS - 1) : 1;
    for (int done = 0; done < list->count; parts--) {
        step_t *const step = emit(g, kind, owner);
        step->count =
            parts == 1 ? list->count - done : 1 + draw_from(&manner->state, list->count - done);
        memcpy(step->targets, list->items + done, step->count * sizeof *step->targets);
        done += step->count;
    }
    return first;
}

/* A rank that may block in a receive posts its receives in the second pass, after every send. */
static void emit_posts(generator_t *g, const halo_t *halo, int owner, int pass)
{
    program_t *const program = g->program;
    manner_t manner = halo->manners[owner];
    const list_t all = list_posts(program, halo, owner, &manner);
    list_t list = {0};
    for (int i = 0; i < all.count; i++)
        if ((halo->receives_singly[owner] && all.items[i].part == 1) == pass)
            list.items[list.count++] = all.items[i];
    const bool starts_singly = deviates(&manner, 8);
    for (step_t *step = emit_list(g, POST, owner, &list, &manner);
         step < program->steps + program->step_count; step++)
        step->starts_singly = starts_singly;
}

static void post_round(generator_t *g, halo_t *halo)
{
    const bool is_usual = !one_in(g, 3);
    const bool is_partial = !is_usual && one_in(g, 2);
    uint64_t subset = halo->subset_seed + (uint64_t)draw(g, 2); /* so that subsets recur too */
    for (int i = 0; i < halo->count; i++)
        halo->is_sent[i] = !is_partial || draw_from(&subset, 3) != 0;
    for (int r = 0; r < g->program->ranks; r++)
        halo->manners[r] = is_usual || is_partial || one_in(g, 2)
                               ? halo->usual_manners[r]
                               : (manner_t){next_random(&g->state), false};
    for (int pass = 0; pass < 2; pass++)
        for (int r = 0; r < g->program->ranks; r++)
            emit_posts(g, halo, r, pass);
    halo->rounds_left--;
}

/* An AD tool would have to move a peeked completion with a late shadow, so those are left out. */
static void emit_peeks(generator_t *g, int owner, const list_t *open)
{
    step_t *const step = emit(g, PEEK, owner);
    for (int i = open->count; i-- > 0;)
        if (!access_of(g->program, open->items[i])->is_late && one_in(g, 3))
            step->targets[step->count++] = open->items[i];
}

static void emit_waits(generator_t *g, const halo_t *halo, int owner)
{
    program_t *const program = g->program;
    manner_t manner = halo->manners[owner];
    const list_t posts = list_posts(program, halo, owner, &manner);
    list_t list = {0};
    for (int i = 0; i < posts.count; i++)
        if (stays_open(part_of(program, posts.items[i])->form))
            list.items[list.count++] = posts.items[i];
    manner.state = ~halo->manners[owner].state; /* other draws than those that grouped the posts */
    if (deviates(&manner, 8))
        emit_peeks(g, owner, &list);
    const int style = deviates(&manner, 3) ? draw_from(&manner.state, WAIT_STYLES) : WAITALL;
    if (style == WAITALL && deviates(&manner, 2)) /* with null and inactive requests */
        append_ends(program, halo, owner, SENDS | RECEIVES, false, &list);
    if (deviates(&manner, 5))
        permute(program, &list, false, &manner);
    for (step_t *step = emit_list(g, WAIT, owner, &list, &manner);
         step < program->steps + program->step_count; step++)
        step->style = style;
}

/* Each half of a rank's buffers changes the other half, so that the next round sends new values,
 * and some of them depend on what this round received. */
static void emit_update(generator_t *g, const halo_t *halo, int owner)
{
    const size_t half = (halo->ends[owner] - halo->begin) / 2;
    const size_t stride = 1 + half / MOST_UPDATED;
    for (size_t side = 0; side < 2 && half != 0; side++) {
        step_t *const step = emit(g, ARITHMETIC, owner);
        step->in = step->out = (access_t){HALO_SLOT, halo->begin, half / stride, .stride = stride};
        (side == 0 ? &step->in : &step->out)->first += half;
        step->keep = 0.75;
        step->factor = 0.5;
    }
}

static void complete_round(generator_t *g, const halo_t *halo)
{
    const bool updates = !one_in(g, 4);
    for (int r = 0; r < g->program->ranks; r++) {
        emit_waits(g, halo, r);
        if (updates)
            emit_update(g, halo, r);
    }
}

bool advance_halos(generator_t *g)
{
    bool has_more = false;
    for (halo_t *halo = g->halos; halo < g->halos + g->halo_count; halo++) {
        for (int turns = draw(g, 5); turns > 0; turns--) {
            if (halo->is_open)
                complete_round(g, halo);
            else if (halo->rounds_left > 0 && !is_blocked(g->program, halo))
                post_round(g, halo);
            else
                break;
            halo->is_open = !halo->is_open;
        }
        has_more |= halo->is_open || halo->rounds_left > 0;
    }
    return has_more;
}
