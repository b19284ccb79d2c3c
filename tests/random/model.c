/* Runs a program serially on one array that holds all ranks' memories. Each assignment leaves its
 * linearisation in a list; tangents go through the list forwards, and adjoints backwards.
 * An operation reads its input when it is posted, and writes its output when the rank first learns
 * that it is complete. That settles what overlapping shadows hold. */
#include "program.h"

/* shadow[to] = keep * shadow[to] + slope * shadow[from]. The last two are the new value's second
 * derivatives: by both operands, and twice by `from`. */
typedef struct {
    size_t to;
    size_t from;
    double keep;
    double slope;
    double cross;
    double curvature;
} statement_t;

typedef struct {
    const program_t *program;
    double *values; /* cell 0 is a constant, then come the ranks, then copies in flight */
    size_t cells;
    size_t cell_room;
    statement_t *statements;
    size_t count;
    size_t room;
    size_t in_flight[ALL_OPERATIONS][MOST_RANKS];
    bool is_open[ALL_OPERATIONS][MOST_RANKS];
} machine_t;

static void *grow(void *block, size_t *room, size_t needed, size_t each)
{
    if (needed <= *room)
        return block;
    *room = 2 * needed;
    void *const grown = realloc(block, *room * each);
    EXPECT(grown != NULL);
    return grown;
}

static void linearise(machine_t *m, size_t to, double keep, double slope, size_t from)
{
    m->statements = grow(m->statements, &m->room, m->count + 1, sizeof(statement_t));
    m->statements[m->count++] = (statement_t){to, from, keep, slope, 0, 0};
}

static size_t new_cells(machine_t *m, size_t count)
{
    m->values = grow(m->values, &m->cell_room, m->cells + count, sizeof(double));
    m->cells += count;
    return m->cells - count;
}

static size_t cell(const machine_t *m, int of_rank, const access_t *access, size_t i)
{
    return 1 + of_rank * memory_length(m->program) + index_of(m->program, access, i);
}

static size_t shadow_cell(const machine_t *m, int of_rank, const access_t *access, size_t i)
{
    return 1 + of_rank * memory_length(m->program) + shadow_index_of(m->program, access, i);
}

static size_t read_out(machine_t *m, int of_rank, const access_t *access, size_t count)
{
    const size_t copy = new_cells(m, count);
    for (size_t i = 0; i < count; i++) {
        m->values[copy + i] = m->values[cell(m, of_rank, access, i)];
        linearise(m, copy + i, 0, !access->is_passive, shadow_cell(m, of_rank, access, i));
    }
    return copy;
}

static void write_in(machine_t *m, int of_rank, const access_t *access, size_t i, size_t from)
{
    m->values[cell(m, of_rank, access, i)] = m->values[from];
    if (!access->is_passive)
        linearise(m, shadow_cell(m, of_rank, access, i), 0, 1, from);
}

/* Reduces one element over some ranks, into a new cell. */
static size_t reduce(machine_t *m, int number, group_t ranks, size_t element)
{
    adjx_op_t op = m->program->operations[number].op;
    const size_t *const inputs = m->in_flight[number] + ranks.first;
    const size_t result = new_cells(m, 1);
    m->values[result] = m->values[inputs[0] + element];
    linearise(m, result, 0, 1, inputs[0] + element);
    for (int r = 1; r < ranks.count; r++) {
        const size_t from = inputs[r] + element;
        const double left = m->values[result];
        const double right = m->values[from];
        if (op == ADJX_MAX) {
            linearise(m, result, right <= left, right > left, from);
            m->values[result] = fmax(left, right);
        } else {
            linearise(m, result, op == ADJX_SUM ? 1 : right, op == ADJX_SUM ? 1 : left, from);
            m->statements[m->count - 1].cross = op == ADJX_PROD;
            m->values[result] = op == ADJX_SUM ? left + right : left * right;
        }
    }
    return result;
}

/* The cell that ends up as element i of rank r's output, or 0 if none does. */
static size_t collective_output(machine_t *m, int number, int r, size_t i)
{
    const operation_t *const operation = &m->program->operations[number];
    const size_t *const inputs = m->in_flight[number];
    const size_t n = operation->parts[0].in.count;
    const group_t others = group_of(m->program, operation->channel, r, true);
    const size_t place = (size_t)place_of(m->program, operation->channel, r);
    const size_t behind =
        (size_t)group_of(m->program, operation->channel, r, false).count - 1 - place;
    const int from = others.first + (int)(i / n);
    const int root = operation->source;
    const bool hears_root = root >= others.first && root < others.first + others.count;
    if (i >= n * others.count)
        return 0;
    switch (operation->collective) {
    case ADJX_KIND_GATHER:
        return r == root ? inputs[from] + i % n : 0;
    case ADJX_KIND_ALLGATHER:
        return inputs[from] + i % n;
    case ADJX_KIND_ALLTOALL:
        return inputs[from] + place * n + i % n;
    case ADJX_KIND_ALLTOALLW:
        return i % n < typed_count(operation, from, r) ? inputs[from] + behind * n + i % n : 0;
    case ADJX_KIND_BCAST:
        return i < n && hears_root && r != root ? inputs[root] + i : 0;
    case ADJX_KIND_SCATTER:
        return i < n && hears_root ? inputs[root] + place * n + i : 0;
    case ADJX_KIND_REDUCE_SCATTER_BLOCK:
        return i < n ? reduce(m, number, others, r * n + i) : 0;
    case ADJX_KIND_SCAN:
        return i < n ? reduce(m, number, (group_t){0, r + 1}, i) : 0;
    case ADJX_KIND_EXSCAN:
        return i < n && r > 0 ? reduce(m, number, (group_t){0, r}, i) : 0;
    default:
        return i < n && (r == root || operation->collective == ADJX_KIND_ALLREDUCE)
                   ? reduce(m, number, others, i)
                   : 0;
    }
}

static void complete(machine_t *m, int number, int part)
{
    const operation_t *const operation = &m->program->operations[number];
    const access_t *const out = &operation->parts[part].out;
    const size_t count = operation->parts[0].in.count;
    if (!m->is_open[number][part])
        return;
    m->is_open[number][part] = false;
    for (size_t i = 0; operation->collective == 0 && part == 1 && i < count; i++)
        write_in(m, operation->dest, out, i, m->in_flight[number][0] + i);
    for (size_t i = 0; operation->collective != 0 && i < count * m->program->ranks; i++) {
        const size_t from = collective_output(m, number, part, i);
        if (from != 0)
            write_in(m, part, out, i, from);
    }
}

static void run_collective(machine_t *m, int number)
{
    const operation_t *const operation = &m->program->operations[number];
    const size_t all = operation->parts[0].in.count * m->program->ranks;
    for (int r = 0; r < m->program->ranks; r++) {
        m->in_flight[number][r] = read_out(m, r, &operation->parts[r].in, all);
        m->is_open[number][r] = true;
    }
    for (int r = 0; r < m->program->ranks; r++)
        if (!stays_open(operation->parts[r].form))
            complete(m, number, r);
}

static void post(machine_t *m, int number, int part)
{
    const operation_t *const message = &m->program->operations[number];
    m->is_open[number][part] = true;
    if (part == 0)
        m->in_flight[number][0] =
            read_out(m, message->source, &message->parts[0].in, message->parts[0].in.count);
    if (!stays_open(message->parts[part].form))
        complete(m, number, part);
}

static void run_access(machine_t *m, int number)
{
    const operation_t *const access = &m->program->operations[number];
    post(m, number, 0);
    if (access->access != ACCUMULATE)
        post(m, number, 1);
    for (size_t k = 0; access->access == ACCUMULATE && k < access->parts[0].in.count; k++) {
        const size_t to = cell(m, access->dest, &access->parts[1].out, k);
        m->values[to] += m->values[m->in_flight[number][0] + k];
        linearise(m, to, 1, 1, m->in_flight[number][0] + k);
    }
}

/* By origin rank, and then in program order. */
static void run_epoch(machine_t *m, int first)
{
    const int ranks = m->program->ranks;
    for (int i = 0; i < ranks * ranks; i++)
        if (m->program->operations[first + i % ranks].source == i / ranks)
            run_access(m, first + i % ranks);
}

static void run_step(machine_t *m, const step_t *step)
{
    const reference_t target = step->targets[0];
    if (step->kind == POST && step->rank < 0)
        run_collective(m, target.operation);
    else if (step->kind == EPOCH)
        run_epoch(m, target.operation);
    for (int i = 0; step->kind == POST && i < step->count; i++)
        post(m, step->targets[i].operation, step->targets[i].part);
    for (int i = 0; step->kind == TURNS && i < m->program->ranks; i++)
        run_access(m, target.operation + i);
    for (int i = 0; (step->kind == WAIT || step->kind == PEEK) && i < step->count; i++)
        complete(m, step->targets[i].operation, step->targets[i].part);
    for (int i = 0; step->kind == SHIFT && i < 2 * m->program->ranks; i++)
        post(m, target.operation + i % m->program->ranks, i / m->program->ranks);
    for (size_t i = 0; step->kind == ARITHMETIC && i < step->out.count; i++) {
        const size_t to = cell(m, step->rank, &step->out, i);
        const size_t from = cell(m, step->rank, &step->in, i);
        linearise(m, to, step->keep, step->factor * cos(m->values[from]), from);
        m->statements[m->count - 1].curvature = -step->factor * sin(m->values[from]);
        m->values[to] = step->keep * m->values[to] + step->factor * sin(m->values[from]);
    }
}

/* Forwards, `changes` gets the tangents of each statement's two factors. Backwards it may be NULL;
 * otherwise the directions from 1 up are the tangents of direction 0. */
static double *sweep(const machine_t *m, int of_rank, bool backwards, double (*changes)[2])
{
    const size_t width = m->program->width;
    const size_t length = memory_length(m->program) * width;
    double *const shadows = calloc(m->cells * width + 1, sizeof *shadows);
    EXPECT(shadows != NULL);
    for (int r = 0; r < m->program->ranks; r++)
        for (size_t i = 0; i < length; i++)
            shadows[width + r * length + i] = initial(r, 1 + backwards, i);
    for (size_t n = 0; n < m->count; n++) {
        const statement_t *const s = &m->statements[backwards ? m->count - 1 - n : n];
        double *const to = shadows + s->to * width;
        double *const from = shadows + s->from * width;
        for (size_t k = width; k-- > 0;) {
            double *const change = changes != NULL && k > 0
                                       ? changes[(s - m->statements) * width + k]
                                       : (double[2]){0};
            if (backwards) {
                from[k] += s->slope * to[k] + change[1] * to[0];
                to[k] = s->keep * to[k] + change[0] * to[0];
            } else {
                change[0] = s->cross * from[k];
                change[1] = s->cross * to[k] + s->curvature * from[k];
                to[k] = s->keep * to[k] + s->slope * from[k];
            }
        }
    }
    return memmove(shadows, shadows + width + of_rank * length, length * sizeof *shadows);
}

outcome_t model(const program_t *program, int of_rank)
{
    const size_t length = memory_length(program);
    machine_t m = {.program = program};
    (void)new_cells(&m, 1 + program->ranks * length);
    for (int r = 0; r < program->ranks; r++)
        for (size_t i = 0; i < length; i++)
            m.values[1 + r * length + i] = initial(r, 0, i);
    for (int i = 0; i < program->step_count; i++)
        run_step(&m, &program->steps[i]);
    double(*const changes)[2] = calloc(m.count * program->width + 1, sizeof *changes);
    EXPECT(changes != NULL);
    outcome_t outcome = {m.values, sweep(&m, of_rank, false, changes),
                         sweep(&m, of_rank, true, NULL), NULL};
    outcome.products = program->width > 1 ? sweep(&m, of_rank, true, changes) : NULL;
    free(changes);
    memmove(m.values, m.values + 1 + of_rank * length, length * sizeof *m.values);
    free(m.statements);
    return outcome;
}
