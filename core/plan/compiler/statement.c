/* Statements: declarations, blocks, and the clauses that move data. */
#include "core/base/array.h"
#include "core/plan/compiler/parser.h"

#include <string.h>

#define TEXT_VERSION 1

static const char *const reserved_words[] = {
    "plan", "symbol", "list", "let", "field", "if",  "else", "for", "in",
    "send", "recv",   "add",  "to",  "from",  "tag", "at",   "and", "or",
    "not",  "rank",   "size", "min", "max",   "len", "grid"};

static adjx_status_t advance(adjx_parser_t *parser)
{
    return adjx_lexer_advance(&parser->lexer);
}

static adjx_status_t emit(adjx_parser_t *parser, adjx_opcode_t opcode, size_t operand)
{
    return adjx_parser_emit(parser, opcode, (int64_t)operand, adjx_parser_position(parser));
}

/* ---- Declarations ---- */

static adjx_status_t create_slot(adjx_parser_t *parser, adjx_name_kind_t kind, size_t *slot)
{
    adjx_program_t *const program = parser->program;
    if (program->name_count == ADJX_PLAN_MAX_NAMES)
        return ADJX_FAIL_AT(ADJX_ERR_LIMIT, program->source, adjx_parser_position(parser),
                            "a plan has at most %d names; use loops and lists",
                            ADJX_PLAN_MAX_NAMES);
    ADJX_TRY(adjx_array_reserve(&program->names, &parser->name_capacity, program->name_count + 1,
                                sizeof *program->names, "a plan's names"));
    *slot = program->name_count++;
    program->names[*slot] = (adjx_name_t){.kind = (uint8_t)kind};
    return ADJX_OK;
}

/* The name is not visible yet, so its own definition cannot use it. */
static adjx_status_t declare(adjx_parser_t *parser, adjx_name_kind_t kind, size_t *slot)
{
    const adjx_token_t *const token = &parser->lexer.token;
    if (token->kind != ADJX_TOKEN_WORD)
        return ADJX_FAIL_EXPECTING(parser, "a name");
    bool is_taken = adjx_parser_look_up(parser, token) != NULL;
    for (size_t i = 0; i < ADJX_COUNT_OF(reserved_words); i++)
        is_taken |= adjx_token_is(token, reserved_words[i]);
    if (is_taken)
        return ADJX_FAIL_SYNTAX(parser, token->position,
                                "\"%.*s\" already has a meaning; choose another name",
                                (int)token->bytes, token->text);
    ADJX_TRY(create_slot(parser, kind, slot));
    memcpy(parser->program->names[*slot].text, token->text, token->bytes);
    return advance(parser);
}

static adjx_status_t reveal(adjx_parser_t *parser, size_t slot)
{
    parser->visible[parser->visible_count++] = (uint16_t)slot;
    return ADJX_OK;
}

static adjx_status_t parse_assignment(adjx_parser_t *parser, const char *mark, size_t slot)
{
    ADJX_TRY(adjx_parser_expect(parser, mark));
    ADJX_TRY(adjx_parse_expression(parser));
    return emit(parser, ADJX_OP_STORE, slot);
}

static adjx_status_t parse_bindable(adjx_parser_t *parser, adjx_name_kind_t kind)
{
    const adjx_position_t position = adjx_parser_position(parser);
    size_t slot = 0;
    ADJX_TRY(declare(parser, kind, &slot));
    if (kind == ADJX_NAME_LIST || !adjx_parser_is_at(parser, "=")) {
        ADJX_TRY(adjx_parser_emit(parser, ADJX_OP_REQUIRE, (int64_t)slot, position));
        return reveal(parser, slot);
    }
    size_t past_default = 0;
    ADJX_TRY(emit(parser, ADJX_OP_IS_UNBOUND, slot));
    ADJX_TRY(adjx_parser_jump(parser, ADJX_OP_JUMP_IF_ZERO, &past_default));
    ADJX_TRY(parse_assignment(parser, "=", slot));
    adjx_parser_land(parser, past_default);
    return reveal(parser, slot);
}

static adjx_status_t parse_symbol(adjx_parser_t *parser)
{
    return parse_bindable(parser, ADJX_NAME_SYMBOL);
}

static adjx_status_t parse_list(adjx_parser_t *parser)
{
    return parse_bindable(parser, ADJX_NAME_LIST);
}

static adjx_status_t parse_let(adjx_parser_t *parser)
{
    size_t slot = 0;
    ADJX_TRY(declare(parser, parser->nesting == 0 ? ADJX_NAME_VALUE : ADJX_NAME_LOCAL, &slot));
    ADJX_TRY(parse_assignment(parser, "=", slot));
    return reveal(parser, slot);
}

static adjx_status_t parse_element(adjx_parser_t *parser, uint8_t *element)
{
    char word[ADJX_PLAN_NAME_BYTES];
    for (*element = ADJX_ELEMENT_MIXED + 1; *element < ADJX_ELEMENT_END; ++*element)
        if (adjx_parser_is_at(parser, adjx_element_word(*element, word)))
            return advance(parser);
    return ADJX_FAIL_EXPECTING(parser, "an element type such as f64, f32, complex_f64 or i32");
}

static adjx_status_t parse_field(adjx_parser_t *parser)
{
    const adjx_position_t position = adjx_parser_position(parser);
    size_t slot = 0;
    ADJX_TRY(declare(parser, ADJX_NAME_FIELD, &slot));
    adjx_name_t *const field = &parser->program->names[slot];
    ADJX_TRY(adjx_parser_expect(parser, ":"));
    ADJX_TRY(parse_element(parser, &field->element));
    do {
        if (field->dimensions == ADJX_MAX_DIMENSIONS)
            return ADJX_FAIL_AT(ADJX_ERR_LIMIT, parser->program->source,
                                adjx_parser_position(parser), "a field has at most %d dimensions",
                                ADJX_MAX_DIMENSIONS);
        ADJX_TRY(adjx_parser_expect(parser, field->dimensions++ == 0 ? "[" : ","));
        ADJX_TRY(adjx_parse_expression(parser));
    } while (adjx_parser_is_at(parser, ","));
    ADJX_TRY(adjx_parser_expect(parser, "]"));
    ADJX_TRY(adjx_parser_emit(parser, ADJX_OP_FIELD, (int64_t)slot, position));
    return reveal(parser, slot);
}

/* ---- Clauses ---- */

static bool is_bound_omitted(const adjx_parser_t *parser)
{
    return adjx_parser_is_at(parser, ":") || adjx_parser_is_at(parser, ",") ||
           adjx_parser_is_at(parser, "]");
}

/* An expression; or, where it is left out, the instruction that stands for it. */
static adjx_status_t parse_bound(adjx_parser_t *parser, adjx_opcode_t opcode, size_t operand)
{
    return is_bound_omitted(parser) ? emit(parser, opcode, operand) : adjx_parse_expression(parser);
}

static adjx_status_t parse_slice(adjx_parser_t *parser, size_t field, size_t axis)
{
    const adjx_program_t *const program = parser->program;
    size_t omitted[2] = {0, 0}; /* the instructions that stand for bounds */
    size_t omissions = 0;
    if (adjx_parser_is_at(parser, ":"))
        omitted[omissions++] = program->code_count;
    ADJX_TRY(omissions != 0 ? emit(parser, ADJX_OP_CONSTANT, 0) : adjx_parse_expression(parser));
    if (!adjx_parser_is_at(parser, ":"))
        return emit(parser, ADJX_OP_SINGLE, 0);
    ADJX_TRY(advance(parser));
    if (is_bound_omitted(parser))
        omitted[omissions++] = program->code_count;
    ADJX_TRY(parse_bound(parser, ADJX_OP_EXTENT, (size_t)adjx_operand_pair(field, axis)));
    if (!adjx_parser_is_at(parser, ":"))
        return emit(parser, ADJX_OP_CONSTANT, 1);
    ADJX_TRY(advance(parser));
    const size_t step = program->code_count;
    ADJX_TRY(adjx_parse_expression(parser));
    /* Unless the step is a plain number, its sign says which end each stands for. */
    const bool ascends = program->code_count == step + 1 &&
                         program->code[step].opcode == ADJX_OP_CONSTANT &&
                         program->code[step].operand > 0;
    while (!ascends && omissions != 0) {
        adjx_instruction_t *const bound = &program->code[omitted[--omissions]];
        bound->opcode = ADJX_OP_CONSTANT;
        bound->operand = ADJX_BOUND_OMITTED;
    }
    return ADJX_OK;
}

static adjx_status_t parse_slices(adjx_parser_t *parser, size_t slot)
{
    const adjx_name_t *const field = &parser->program->names[slot];
    ADJX_TRY(adjx_parser_expect(parser, "["));
    for (size_t axis = 0; axis < field->dimensions; axis++) {
        ADJX_TRY(parse_slice(parser, slot, axis));
        const bool is_last = axis + 1 == field->dimensions;
        if (adjx_parser_is_at(parser, is_last ? "," : "]"))
            return ADJX_FAIL_SYNTAX(parser, adjx_parser_position(parser),
                                    "%s has %d dimension(s); give one subscript for each",
                                    field->text, field->dimensions);
        ADJX_TRY(adjx_parser_expect(parser, is_last ? "]" : ","));
    }
    return ADJX_OK;
}

/* `at LIST` or `at LIST[begin:end]`. */
static adjx_status_t parse_indices(adjx_parser_t *parser, size_t *list)
{
    ADJX_TRY(advance(parser));
    ADJX_TRY(adjx_parser_take_name(parser, ADJX_NAME_LIST, list));
    if (!adjx_parser_is_at(parser, "[")) {
        ADJX_TRY(emit(parser, ADJX_OP_CONSTANT, 0));
        return emit(parser, ADJX_OP_LENGTH, *list);
    }
    ADJX_TRY(advance(parser));
    ADJX_TRY(parse_bound(parser, ADJX_OP_CONSTANT, 0));
    ADJX_TRY(adjx_parser_expect(parser, ":"));
    ADJX_TRY(parse_bound(parser, ADJX_OP_LENGTH, *list));
    return adjx_parser_expect(parser, "]");
}

static adjx_status_t emit_whole_field(adjx_parser_t *parser, size_t field)
{
    for (size_t axis = 0; axis < parser->program->names[field].dimensions; axis++) {
        ADJX_TRY(emit(parser, ADJX_OP_CONSTANT, 0));
        ADJX_TRY(emit(parser, ADJX_OP_EXTENT, (size_t)adjx_operand_pair(field, axis)));
        ADJX_TRY(emit(parser, ADJX_OP_CONSTANT, 1));
    }
    return ADJX_OK;
}

static adjx_status_t parse_clause(adjx_parser_t *parser, adjx_opcode_t opcode)
{
    const adjx_position_t position = adjx_parser_position(parser);
    size_t field = 0;
    size_t list = 0;
    ADJX_TRY(adjx_parser_take_name(parser, ADJX_NAME_FIELD, &field));
    const bool has_list = adjx_parser_is_at(parser, "at");
    if (has_list)
        ADJX_TRY(parse_indices(parser, &list));
    else
        ADJX_TRY(adjx_parser_is_at(parser, "[") ? parse_slices(parser, field)
                                                : emit_whole_field(parser, field));
    ADJX_TRY(adjx_parser_expect(parser, opcode == ADJX_OP_SEND ? "to" : "from"));
    ADJX_TRY(adjx_parse_expression(parser));
    const bool has_tag = adjx_parser_is_at(parser, "tag");
    ADJX_TRY(has_tag ? advance(parser) : emit(parser, ADJX_OP_CONSTANT, 0));
    if (has_tag)
        ADJX_TRY(adjx_parse_expression(parser));
    return adjx_parser_emit(parser, has_list ? opcode + ADJX_OP_SEND_LIST - ADJX_OP_SEND : opcode,
                            adjx_operand_pair(field, list), position);
}

static adjx_status_t parse_send(adjx_parser_t *parser)
{
    return parse_clause(parser, ADJX_OP_SEND);
}

static adjx_status_t parse_recv(adjx_parser_t *parser)
{
    return parse_clause(parser, ADJX_OP_RECV);
}

static adjx_status_t parse_add(adjx_parser_t *parser)
{
    return parse_clause(parser, ADJX_OP_ADD);
}

/* ---- Blocks ---- */

static adjx_status_t parse_statements(adjx_parser_t *parser);

static adjx_status_t parse_block(adjx_parser_t *parser)
{
    const size_t visible_count = parser->visible_count;
    ADJX_TRY(adjx_parser_nest(parser));
    ADJX_TRY(adjx_parser_expect(parser, "{"));
    ADJX_TRY(parse_statements(parser));
    parser->nesting--;
    parser->visible_count = visible_count;
    return adjx_parser_expect(parser, "}");
}

/* NOLINTNEXTLINE(misc-no-recursion): adjx_parser_nest bounds the depth */
static adjx_status_t parse_if(adjx_parser_t *parser)
{
    size_t to_else = 0;
    size_t to_end = 0;
    ADJX_TRY(adjx_parse_expression(parser));
    ADJX_TRY(adjx_parser_jump(parser, ADJX_OP_JUMP_IF_ZERO, &to_else));
    ADJX_TRY(parse_block(parser));
    if (!adjx_parser_is_at(parser, "else")) {
        adjx_parser_land(parser, to_else);
        return ADJX_OK;
    }
    ADJX_TRY(advance(parser));
    ADJX_TRY(adjx_parser_jump(parser, ADJX_OP_JUMP, &to_end));
    adjx_parser_land(parser, to_else);
    if (adjx_parser_is_at(parser, "if")) {
        ADJX_TRY(adjx_parser_nest(parser));
        ADJX_TRY(advance(parser));
        ADJX_TRY(parse_if(parser));
        parser->nesting--;
    } else {
        ADJX_TRY(parse_block(parser));
    }
    adjx_parser_land(parser, to_end);
    return ADJX_OK;
}

static adjx_status_t parse_for(adjx_parser_t *parser)
{
    const adjx_position_t position = adjx_parser_position(parser);
    size_t counter = 0;
    size_t end = 0;
    size_t to_exit = 0;
    ADJX_TRY(create_slot(parser, ADJX_NAME_LOCAL, &end));
    ADJX_TRY(declare(parser, ADJX_NAME_LOCAL, &counter));
    ADJX_TRY(parse_assignment(parser, "in", counter));
    ADJX_TRY(parse_assignment(parser, ":", end));
    const size_t top = parser->program->code_count;
    ADJX_TRY(emit(parser, ADJX_OP_LOAD, counter));
    ADJX_TRY(emit(parser, ADJX_OP_LOAD, end));
    ADJX_TRY(emit(parser, ADJX_OP_LESS, 0));
    ADJX_TRY(adjx_parser_jump(parser, ADJX_OP_JUMP_IF_ZERO, &to_exit));
    ADJX_TRY(reveal(parser, counter));
    ADJX_TRY(parse_block(parser));
    parser->visible_count--;
    ADJX_TRY(emit(parser, ADJX_OP_LOAD, counter));
    ADJX_TRY(emit(parser, ADJX_OP_CONSTANT, 1));
    ADJX_TRY(emit(parser, ADJX_OP_PLUS, 0));
    ADJX_TRY(emit(parser, ADJX_OP_STORE, counter));
    ADJX_TRY(adjx_parser_emit(parser, ADJX_OP_JUMP, (int64_t)top, position));
    adjx_parser_land(parser, to_exit);
    return ADJX_OK;
}

static adjx_status_t parse_version(adjx_parser_t *parser)
{
    const adjx_token_t *const token = &parser->lexer.token;
    if (token->kind != ADJX_TOKEN_NUMBER)
        return ADJX_FAIL_EXPECTING(parser, "the language's version, 1");
    if (token->number != TEXT_VERSION)
        return ADJX_FAIL_SYNTAX(parser, token->position,
                                "adjx %s reads version %d of the language; use a newer release",
                                adjx_version(), TEXT_VERSION);
    return advance(parser);
}

static const struct {
    const char *word;
    adjx_status_t (*parse)(adjx_parser_t *parser);
    bool may_be_in_block;
} statements[] = {
    {"plan", parse_version, false}, {"symbol", parse_symbol, false}, {"list", parse_list, false},
    {"field", parse_field, false},  {"let", parse_let, true},        {"if", parse_if, true},
    {"for", parse_for, true},       {"send", parse_send, true},      {"recv", parse_recv, true},
    {"add", parse_add, true},
};

static adjx_status_t parse_statement(adjx_parser_t *parser)
{
    for (size_t i = 0; i < ADJX_COUNT_OF(statements); i++) {
        if (!adjx_parser_is_at(parser, statements[i].word))
            continue;
        if (parser->nesting != 0 && !statements[i].may_be_in_block)
            return ADJX_FAIL_SYNTAX(parser, adjx_parser_position(parser),
                                    "\"%s\" cannot stand in a block; move it above",
                                    statements[i].word);
        ADJX_TRY(advance(parser));
        return statements[i].parse(parser);
    }
    if (adjx_parser_is_at(parser, "else"))
        return ADJX_FAIL_SYNTAX(parser, adjx_parser_position(parser),
                                "\"else\" must follow the \"}\" of its \"if\" on the same line");
    return ADJX_FAIL_EXPECTING(parser, "symbol, list, field, let, if, for, send, recv or add");
}

static bool is_at_close(const adjx_parser_t *parser)
{
    return parser->lexer.token.kind == ADJX_TOKEN_END ||
           (parser->nesting != 0 && adjx_parser_is_at(parser, "}"));
}

static adjx_status_t parse_statements(adjx_parser_t *parser)
{
    while (!is_at_close(parser)) {
        if (parser->lexer.token.kind != ADJX_TOKEN_NEWLINE)
            ADJX_TRY(parse_statement(parser));
        if (parser->lexer.token.kind == ADJX_TOKEN_NEWLINE)
            ADJX_TRY(advance(parser));
        else if (!is_at_close(parser))
            return ADJX_FAIL_EXPECTING(parser, "the end of the line");
    }
    return ADJX_OK;
}

adjx_status_t adjx_parse(const char *text, size_t bytes, adjx_program_t *program)
{
    adjx_parser_t parser = {.program = program};
    ADJX_TRY(adjx_lexer_open(&parser.lexer, program->source, text, bytes));
    ADJX_TRY(parse_statements(&parser));
    /* An empty file is far more often an accident than a plan. */
    if (program->code_count == 0)
        return ADJX_FAIL_EXPECTING(&parser, "a statement");
    return adjx_program_verify(program);
}
