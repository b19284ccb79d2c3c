/* Expressions, by precedence climbing. Each leaves one value on the stack. */
#include "core/plan/compiler/parser.h"

typedef enum {
    DISJUNCTION,
    CONJUNCTION,
    COMPARISON,
    SUM,
    PRODUCT,
    FACTOR
} level_t;

typedef struct {
    const char *text;
    level_t level;
    adjx_opcode_t opcode;
} operator_t;

static const operator_t operators[] = {
    {"or", DISJUNCTION, ADJX_OP_END},   {"and", CONJUNCTION, ADJX_OP_END},
    {"==", COMPARISON, ADJX_OP_EQUAL},  {"!=", COMPARISON, ADJX_OP_UNEQUAL},
    {"<", COMPARISON, ADJX_OP_LESS},    {"<=", COMPARISON, ADJX_OP_AT_MOST},
    {">", COMPARISON, ADJX_OP_GREATER}, {">=", COMPARISON, ADJX_OP_AT_LEAST},
    {"+", SUM, ADJX_OP_PLUS},           {"-", SUM, ADJX_OP_MINUS},
    {"*", PRODUCT, ADJX_OP_TIMES},      {"/", PRODUCT, ADJX_OP_DIVIDE},
    {"%", PRODUCT, ADJX_OP_MODULO},
};

static const struct {
    const char *name;
    adjx_opcode_t opcode;
    size_t arguments;
} builtins[] = {
    {"rank", ADJX_OP_RANK, 0}, {"size", ADJX_OP_SIZE, 0}, {"min", ADJX_OP_MIN, 2},
    {"max", ADJX_OP_MAX, 2},   {"grid", ADJX_OP_GRID, 3},
};

static const operator_t *next_operator(const adjx_parser_t *parser)
{
    for (size_t i = 0; i < ADJX_COUNT_OF(operators); i++)
        if (adjx_parser_is_at(parser, operators[i].text))
            return &operators[i];
    return NULL;
}

/* NOLINTBEGIN(misc-no-recursion): adjx_parser_nest bounds the depth */

static adjx_status_t parse_level(adjx_parser_t *parser, level_t level);

static adjx_status_t parse_enclosed(adjx_parser_t *parser, const char *open, size_t count,
                                    const char *close)
{
    for (size_t i = 0; i < count; i++) {
        ADJX_TRY(adjx_parser_expect(parser, i == 0 ? open : ","));
        ADJX_TRY(adjx_parse_expression(parser));
    }
    return count != 0 ? adjx_parser_expect(parser, close) : ADJX_OK;
}

static adjx_status_t parse_length(adjx_parser_t *parser, adjx_position_t position)
{
    size_t list = 0;
    ADJX_TRY(adjx_parser_expect(parser, "("));
    ADJX_TRY(adjx_parser_take_name(parser, ADJX_NAME_LIST, &list));
    ADJX_TRY(adjx_parser_expect(parser, ")"));
    return adjx_parser_emit(parser, ADJX_OP_LENGTH, (int64_t)list, position);
}

static adjx_status_t parse_word(adjx_parser_t *parser)
{
    const adjx_token_t word = parser->lexer.token;
    const adjx_name_t *const name = adjx_parser_look_up(parser, &word);
    ADJX_TRY(adjx_lexer_advance(&parser->lexer));
    if (adjx_token_is(&word, "len"))
        return parse_length(parser, word.position);
    for (size_t i = 0; i < ADJX_COUNT_OF(builtins); i++) {
        if (!adjx_token_is(&word, builtins[i].name))
            continue;
        ADJX_TRY(parse_enclosed(parser, "(", builtins[i].arguments, ")"));
        return adjx_parser_emit(parser, builtins[i].opcode, 0, word.position);
    }
    if (name == NULL)
        return ADJX_FAIL_SYNTAX(parser, word.position,
                                "\"%.*s\" is not declared; declare it above with symbol or let",
                                (int)word.bytes, word.text);
    if (name->kind == ADJX_NAME_FIELD)
        return ADJX_FAIL_SYNTAX(parser, word.position, "%s is a field, and a number is needed",
                                name->text);
    const bool is_list = name->kind == ADJX_NAME_LIST;
    ADJX_TRY(parse_enclosed(parser, "[", is_list ? 1 : 0, "]"));
    return adjx_parser_emit(parser, is_list ? ADJX_OP_ITEM : ADJX_OP_LOAD,
                            name - parser->program->names, word.position);
}

static adjx_status_t parse_prefixed(adjx_parser_t *parser, adjx_opcode_t opcode, level_t level)
{
    const adjx_position_t position = adjx_parser_position(parser);
    ADJX_TRY(adjx_parser_nest(parser));
    ADJX_TRY(adjx_lexer_advance(&parser->lexer));
    ADJX_TRY(parse_level(parser, level));
    parser->nesting--;
    return adjx_parser_emit(parser, opcode, 0, position);
}

static adjx_status_t parse_factor(adjx_parser_t *parser)
{
    const adjx_token_t token = parser->lexer.token;
    if (adjx_token_is(&token, "-"))
        return parse_prefixed(parser, ADJX_OP_NEGATE, FACTOR);
    if (adjx_token_is(&token, "not"))
        return parse_prefixed(parser, ADJX_OP_NOT, COMPARISON);
    if (adjx_token_is(&token, "("))
        return parse_enclosed(parser, "(", 1, ")");
    if (token.kind == ADJX_TOKEN_WORD)
        return parse_word(parser);
    if (token.kind != ADJX_TOKEN_NUMBER)
        return ADJX_FAIL_EXPECTING(parser, "an expression");
    ADJX_TRY(adjx_lexer_advance(&parser->lexer));
    return adjx_parser_emit(parser, ADJX_OP_CONSTANT, token.number, token.position);
}

/* The right side runs only if it decides, so `n != 0 and m / n > 1` is safe. */
static adjx_status_t parse_logical(adjx_parser_t *parser, level_t level, adjx_position_t position)
{
    size_t to_shortcut = 0;
    size_t to_end = 0;
    if (level == DISJUNCTION)
        ADJX_TRY(adjx_parser_emit(parser, ADJX_OP_NOT, 0, position));
    ADJX_TRY(adjx_parser_jump(parser, ADJX_OP_JUMP_IF_ZERO, &to_shortcut));
    ADJX_TRY(parse_level(parser, level + 1));
    ADJX_TRY(adjx_parser_emit(parser, ADJX_OP_NOT, 0, position));
    ADJX_TRY(adjx_parser_emit(parser, ADJX_OP_NOT, 0, position));
    ADJX_TRY(adjx_parser_jump(parser, ADJX_OP_JUMP, &to_end));
    adjx_parser_land(parser, to_shortcut);
    ADJX_TRY(adjx_parser_emit(parser, ADJX_OP_CONSTANT, level == DISJUNCTION, position));
    adjx_parser_land(parser, to_end);
    return ADJX_OK;
}

static adjx_status_t parse_level(adjx_parser_t *parser, level_t level)
{
    ADJX_TRY(parse_factor(parser));
    level_t previous = FACTOR;
    for (const operator_t *next = NULL;
         (next = next_operator(parser)) != NULL && next->level >= level; previous = next->level) {
        const adjx_position_t position = adjx_parser_position(parser);
        if (next->level == COMPARISON && previous == COMPARISON)
            return ADJX_FAIL_SYNTAX(parser, position,
                                    "comparisons do not chain; join them with \"and\"");
        ADJX_TRY(adjx_lexer_advance(&parser->lexer));
        if (next->level <= CONJUNCTION) {
            ADJX_TRY(parse_logical(parser, next->level, position));
            continue;
        }
        ADJX_TRY(parse_level(parser, next->level + 1));
        ADJX_TRY(adjx_parser_emit(parser, next->opcode, 0, position));
    }
    return ADJX_OK;
}

static adjx_status_t parse_choice(adjx_parser_t *parser)
{
    size_t to_second = 0;
    size_t to_end = 0;
    ADJX_TRY(adjx_parser_expect(parser, "?"));
    ADJX_TRY(adjx_parser_jump(parser, ADJX_OP_JUMP_IF_ZERO, &to_second));
    ADJX_TRY(adjx_parse_expression(parser));
    ADJX_TRY(adjx_parser_expect(parser, ":"));
    ADJX_TRY(adjx_parser_jump(parser, ADJX_OP_JUMP, &to_end));
    adjx_parser_land(parser, to_second);
    ADJX_TRY(adjx_parse_expression(parser));
    adjx_parser_land(parser, to_end);
    return ADJX_OK;
}

adjx_status_t adjx_parse_expression(adjx_parser_t *parser)
{
    ADJX_TRY(adjx_parser_nest(parser));
    ADJX_TRY(parse_level(parser, DISJUNCTION));
    if (adjx_parser_is_at(parser, "?"))
        ADJX_TRY(parse_choice(parser));
    parser->nesting--;
    return ADJX_OK;
}

/* NOLINTEND(misc-no-recursion) */
