#include "core/plan/compiler/machine.h"

#include "core/base/array.h"
#include "core/plan/compiler/grid.h"

#include <inttypes.h>
#include <string.h>

/* Each level of nesting holds one operand for each level of precedence, and two arguments. */
#define STACK_DEPTH ((size_t)8 * ADJX_PLAN_MAX_NESTING)
#define MOST_PUSHED 3

uint64_t adjx_machine_step_limit = UINT64_C(1) << 26;

typedef struct {
    int64_t value; /* of a scalar; a field's place in the schedule */
    const int64_t *list;
    size_t length;
    bool is_bound; /* by the caller; a field, by its declaration */
} slot_t;

typedef struct {
    const adjx_program_t *program;
    adjx_schedule_t *schedule;
    slot_t *slots;
    const adjx_instruction_t *instruction;
    uint64_t steps;
} machine_t;

#define FAIL(machine, status, format, ...)                                             \
    ADJX_FAIL_AT(status, (machine)->program->source, (machine)->instruction->position, \
                 "on rank %d, " format, (machine)->schedule->rank, __VA_ARGS__)
#define FAIL_INVALID(machine) \
    FAIL(machine, ADJX_ERR_PLAN, "the image holds invalid code; %s", "compile its text again")

static adjx_status_t bind_symbol(const machine_t *machine, const adjx_symbol_t *symbol)
{
    const adjx_program_t *const program = machine->program;
    ADJX_REQUIRE(symbol->name);
    size_t at = 0;
    while (at < program->name_count && (program->names[at].kind > ADJX_NAME_LIST ||
                                        strcmp(program->names[at].text, symbol->name) != 0))
        at++;
    if (at == program->name_count)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "%s has no symbol or list called \"%.64s\"",
                         program->source, symbol->name);
    if (machine->slots[at].is_bound)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "%s is given twice; give it once", symbol->name);
    if (symbol->length != 0)
        ADJX_REQUIRE(symbol->list);
    const bool is_list = program->names[at].kind == ADJX_NAME_LIST;
    if (is_list ? symbol->value != 0 : symbol->list != NULL && symbol->length != 1)
        return ADJX_FAIL(ADJX_ERR_ARGUMENT, "%s is %s", symbol->name,
                         is_list ? "a list; give it in .list and .length"
                                 : "one number, not a list");
    machine->slots[at] = (slot_t){!is_list && symbol->list != NULL ? *symbol->list : symbol->value,
                                  symbol->list, symbol->length, true};
    return ADJX_OK;
}

/* Rounds down, so that (rank - 1) % size wraps round. */
ADJX_INLINE adjx_status_t divide(const machine_t *machine, int64_t *values, bool wants_rest)
{
    const int64_t left = values[0];
    const int64_t right = values[1];
    if (right == 0)
        return FAIL(machine, ADJX_ERR_PLAN, "division by zero: %" PRId64 " %c 0", left,
                    wants_rest ? '%' : '/');
    if (right == -1 && left == INT64_MIN)
        return FAIL(machine, ADJX_ERR_PLAN, "dividing %" PRId64 " by -1 overflows 64 bits", left);
    const bool rounds = left % right != 0 && (left < 0) != (right < 0);
    values[0] = wants_rest ? left % right + (rounds ? right : 0) : left / right - rounds;
    return ADJX_OK;
}

ADJX_INLINE adjx_status_t check_overflow(const machine_t *machine, bool has_overflowed)
{
    return has_overflowed ? FAIL(machine, ADJX_ERR_PLAN, "the result overflows %d bits", 64)
                          : ADJX_OK;
}

static adjx_status_t take_item(const machine_t *machine, int64_t *values)
{
    const slot_t *const list = &machine->slots[machine->instruction->operand];
    if ((uint64_t)values[0] >= list->length)
        return FAIL(machine, ADJX_ERR_PLAN,
                    "item %" PRId64 " is out of bounds in %s, which is 0:%zu", values[0],
                    machine->program->names[machine->instruction->operand].text, list->length);
    values[0] = list->list[values[0]];
    return ADJX_OK;
}

static adjx_status_t take_grid_side(machine_t *machine, int64_t *values)
{
    if (values[0] < 1 || values[0] > INT32_MAX || values[1] > ADJX_MAX_DIMENSIONS ||
        values[2] < 0 || values[2] >= values[1])
        return FAIL(machine, ADJX_ERR_PLAN,
                    "grid(%" PRId64 ", %" PRId64 ", %" PRId64 ") needs 1 to 2^31 - 1 ranks, at "
                    "most %d dimensions, and an axis among them",
                    values[0], values[1], values[2], ADJX_MAX_DIMENSIONS);
    values[0] =
        adjx_grid_side((uint32_t)values[0], (size_t)values[1], (size_t)values[2], &machine->steps);
    return ADJX_OK;
}

static adjx_status_t declare_field(const machine_t *machine, const int64_t *extents)
{
    const adjx_name_t *const name = &machine->program->names[machine->instruction->operand];
    slot_t *const slot = &machine->slots[machine->instruction->operand];
    adjx_field_t field = {.element = name->element, .dimensions = name->dimensions};
    if (slot->is_bound)
        return FAIL_INVALID(machine);
    memcpy(field.name, name->text, sizeof field.name);
    memcpy(field.extents, extents, field.dimensions * sizeof *extents);
    *slot = (slot_t){(int64_t)machine->schedule->field_count, .is_bound = true};
    return adjx_schedule_add_field(machine->schedule, &field, machine->instruction->position);
}

static adjx_status_t find_field(const machine_t *machine, size_t *field)
{
    const slot_t *const slot = &machine->slots[adjx_operand_field(machine->instruction->operand)];
    *field = (size_t)slot->value;
    return slot->is_bound ? ADJX_OK : FAIL_INVALID(machine);
}

static adjx_status_t take_extent(const machine_t *machine, int64_t *values)
{
    size_t field = 0;
    ADJX_TRY(find_field(machine, &field));
    values[0] =
        machine->schedule->fields[field].extents[adjx_operand_other(machine->instruction->operand)];
    return ADJX_OK;
}

static adjx_status_t choose_indices(const machine_t *machine, const int64_t *values,
                                    adjx_clause_t *clause)
{
    const size_t at = adjx_operand_other(machine->instruction->operand);
    const slot_t *const list = &machine->slots[at];
    if (values[0] < 0 || values[0] > values[1] || (uint64_t)values[1] > list->length)
        return FAIL(machine, ADJX_ERR_PLAN,
                    "the part %" PRId64 ":%" PRId64 " is out of bounds in %s, which is 0:%zu",
                    values[0], values[1], machine->program->names[at].text, list->length);
    clause->index_count = (size_t)(values[1] - values[0]);
    clause->indices = clause->index_count != 0 ? list->list + values[0] : NULL;
    return ADJX_OK;
}

static adjx_status_t add_clause(const machine_t *machine, const int64_t *values)
{
    static const adjx_step_kind_t kinds[] = {ADJX_STEP_SEND, ADJX_STEP_RECV, ADJX_STEP_ADD};
    const adjx_instruction_t *const instruction = machine->instruction;
    const size_t subscripts = instruction->pops - 2U;
    adjx_clause_t clause = {
        .kind = kinds[(size_t)(instruction->opcode - ADJX_OP_SEND) % ADJX_COUNT_OF(kinds)],
        .peer = values[subscripts],
        .tag = values[subscripts + 1],
        .position = instruction->position,
        .is_indexed = instruction->opcode >= ADJX_OP_SEND_LIST,
    };
    ADJX_TRY(find_field(machine, &clause.field));
    if (clause.is_indexed)
        ADJX_TRY(choose_indices(machine, values, &clause));
    else
        memcpy(clause.slices, values, subscripts * sizeof *values);
    return adjx_schedule_add_clause(machine->schedule, &clause);
}

/* The operands start at `values`, and results replace them. */
ADJX_INLINE adjx_status_t execute(machine_t *machine, int64_t *values, size_t *pushed, size_t *next)
{
    const int64_t operand = machine->instruction->operand;
    const int64_t left = values[0];
    const int64_t right = values[1];
    *pushed = 1;
    switch ((adjx_opcode_t)machine->instruction->opcode) {
#define RESULT(name, expression) \
    case ADJX_OP_##name:         \
        values[0] = expression;  \
        return ADJX_OK
#define EFFECT(name, expression) \
    case ADJX_OP_##name:         \
        *pushed = 0;             \
        return expression
        RESULT(CONSTANT, operand);
        RESULT(RANK, machine->schedule->rank);
        RESULT(SIZE, machine->schedule->size);
        RESULT(LOAD, machine->slots[operand].value);
        RESULT(IS_UNBOUND, !machine->slots[operand].is_bound);
        RESULT(LENGTH, (int64_t)machine->slots[operand].length);
        RESULT(NOT, left == 0);
        RESULT(EQUAL, left == right);
        RESULT(UNEQUAL, left != right);
        RESULT(LESS, left < right);
        RESULT(AT_MOST, left <= right);
        RESULT(GREATER, left > right);
        RESULT(AT_LEAST, left >= right);
        RESULT(MIN, left < right ? left : right);
        RESULT(MAX, left > right ? left : right);
        EFFECT(STORE, (machine->slots[operand].value = left, ADJX_OK));
        EFFECT(JUMP, (*next = (size_t)operand, ADJX_OK));
        EFFECT(JUMP_IF_ZERO, (*next = left == 0 ? (size_t)operand : *next, ADJX_OK));
        EFFECT(FIELD, declare_field(machine, values));
        EFFECT(REQUIRE, machine->slots[operand].is_bound
                            ? ADJX_OK
                            : FAIL(machine, ADJX_ERR_PLAN, "%s has no value; bind one",
                                   machine->program->names[operand].text));
#undef RESULT
#undef EFFECT
    case ADJX_OP_NEGATE:
        return check_overflow(machine, __builtin_sub_overflow(0, left, values));
    case ADJX_OP_PLUS:
        return check_overflow(machine, __builtin_add_overflow(left, right, values));
    case ADJX_OP_MINUS:
        return check_overflow(machine, __builtin_sub_overflow(left, right, values));
    case ADJX_OP_TIMES:
        return check_overflow(machine, __builtin_mul_overflow(left, right, values));
    case ADJX_OP_DIVIDE:
        return divide(machine, values, false);
    case ADJX_OP_MODULO:
        return divide(machine, values, true);
    case ADJX_OP_ITEM:
        return take_item(machine, values);
    case ADJX_OP_GRID:
        return take_grid_side(machine, values);
    case ADJX_OP_EXTENT:
        return take_extent(machine, values);
    case ADJX_OP_SINGLE:
        *pushed = 3;
        values[2] = 1;
        return check_overflow(machine, __builtin_add_overflow(left, 1, &values[1]));
    default:
        *pushed = 0;
        return add_clause(machine, values);
    }
}

static adjx_status_t run_code(machine_t *machine)
{
    const adjx_program_t *const program = machine->program;
    int64_t stack[STACK_DEPTH + MOST_PUSHED] = {0};
    size_t depth = 0;
    for (size_t next = 0; next < program->code_count;) {
        size_t pushed = 0;
        machine->instruction = &program->code[next++];
        /* Too few values wrap round to too many. */
        depth -= machine->instruction->pops;
        if (ADJX_UNLIKELY(depth > STACK_DEPTH))
            return FAIL_INVALID(machine);
        if (ADJX_UNLIKELY(++machine->steps > adjx_machine_step_limit))
            return FAIL(machine, ADJX_ERR_LIMIT,
                        "the plan takes more than %" PRIu64 " steps; shorten its loops",
                        adjx_machine_step_limit);
        ADJX_TRY(execute(machine, stack + depth, &pushed, &next));
        depth += pushed;
    }
    return ADJX_OK;
}

static adjx_status_t run(machine_t *machine, adjx_symbols_t symbols)
{
    const adjx_program_t *const program = machine->program;
    if (symbols.count != 0 && symbols.symbols == NULL)
        return ADJX_FAIL_NULL("symbols");
    for (size_t i = 0; i < symbols.count; i++)
        ADJX_TRY(bind_symbol(machine, &symbols.symbols[i]));
    ADJX_TRY(run_code(machine));
    for (size_t i = 0; i < program->name_count; i++)
        if (program->names[i].kind == ADJX_NAME_SYMBOL || program->names[i].kind == ADJX_NAME_VALUE)
            ADJX_TRY(adjx_schedule_add_value(machine->schedule, program->names[i].text,
                                             machine->slots[i].value));
    return ADJX_OK;
}

adjx_status_t adjx_machine_run(const adjx_program_t *program, adjx_symbols_t symbols,
                               adjx_schedule_t *schedule)
{
    machine_t machine = {.program = program, .schedule = schedule};
    schedule->source = program->source;
    schedule->field_count = schedule->value_count = schedule->clause_count = 0;
    ADJX_TRY(adjx_array_create(&machine.slots, program->name_count, sizeof(slot_t), "symbols"));
    const adjx_status_t status = run(&machine, symbols);
    free(machine.slots);
    return status;
}
