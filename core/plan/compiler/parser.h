/* Compiles a plan's text in one pass. docs/plans.md has the grammar. */
#pragma once

#include "core/plan/compiler/lexer.h"

/* `program` starts zeroed but for its source, and is the caller's to destroy in any case. */
adjx_status_t adjx_parse(const char *text, size_t bytes, adjx_program_t *program);

/* The rest is what statements and expressions share. */
typedef struct {
    adjx_lexer_t lexer;
    adjx_program_t *program;
    size_t name_capacity;
    size_t code_capacity;
    uint16_t visible[ADJX_PLAN_MAX_NAMES]; /* slots, the innermost last */
    size_t visible_count;
    size_t nesting;
} adjx_parser_t;

#define ADJX_FAIL_SYNTAX(parser, position, ...) \
    ADJX_FAIL_AT(ADJX_ERR_PLAN, (parser)->program->source, position, __VA_ARGS__)

adjx_status_t adjx_parse_expression(adjx_parser_t *parser);

/* Says what was expected, and what was found instead. */
void adjx_parser_describe_surprise(const adjx_parser_t *parser, const char *expected);
#define ADJX_FAIL_EXPECTING(parser, expected) \
    (adjx_parser_describe_surprise(parser, expected), (adjx_status_t)ADJX_ERR_PLAN)

/* Moves past the token if it is `text`; or fails. */
adjx_status_t adjx_parser_expect(adjx_parser_t *parser, const char *text);

/* The caller counts `nesting` down again. */
adjx_status_t adjx_parser_nest(adjx_parser_t *parser);

adjx_status_t adjx_parser_emit(adjx_parser_t *parser, adjx_opcode_t opcode, int64_t operand,
                               adjx_position_t position);

/* Emits a jump, which adjx_parser_land later points at the next instruction. */
adjx_status_t adjx_parser_jump(adjx_parser_t *parser, adjx_opcode_t opcode, size_t *jump);
void adjx_parser_land(const adjx_parser_t *parser, size_t jump);

/* The name that the token stands for, or NULL. */
const adjx_name_t *adjx_parser_look_up(const adjx_parser_t *parser, const adjx_token_t *token);

/* Moves past the name of a field or of a list. */
adjx_status_t adjx_parser_take_name(adjx_parser_t *parser, adjx_name_kind_t kind, size_t *slot);

ADJX_INLINE bool adjx_parser_is_at(const adjx_parser_t *parser, const char *text)
{
    return adjx_token_is(&parser->lexer.token, text);
}

ADJX_INLINE adjx_position_t adjx_parser_position(const adjx_parser_t *parser)
{
    return parser->lexer.token.position;
}
