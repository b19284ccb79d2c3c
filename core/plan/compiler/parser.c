/* The steps that statements and expressions share. */
#include "core/plan/compiler/parser.h"

#include "core/base/array.h"

#include <stdio.h>

void adjx_parser_describe_surprise(const adjx_parser_t *parser, const char *expected)
{
    const adjx_token_t *const token = &parser->lexer.token;
    const char *const source = parser->program->source;
    if (token->bytes == 0)
        adjx_describe_at(source, token->position, "expected %s, and found the end of the %s",
                         expected, token->kind == ADJX_TOKEN_END ? "text" : "line");
    else
        adjx_describe_at(source, token->position, "expected %s, and found \"%.*s\"", expected,
                         (int)token->bytes, token->text);
}

adjx_status_t adjx_parser_expect(adjx_parser_t *parser, const char *text)
{
    if (adjx_parser_is_at(parser, text))
        return adjx_lexer_advance(&parser->lexer);
    char quoted[ADJX_PLAN_NAME_BYTES];
    (void)snprintf(quoted, sizeof quoted, "\"%s\"", text);
    return ADJX_FAIL_EXPECTING(parser, quoted);
}

adjx_status_t adjx_parser_nest(adjx_parser_t *parser)
{
    if (++parser->nesting <= ADJX_PLAN_MAX_NESTING)
        return ADJX_OK;
    return ADJX_FAIL_AT(ADJX_ERR_LIMIT, parser->program->source, adjx_parser_position(parser),
                        "blocks and expressions nest at most %d deep; name some parts with let",
                        ADJX_PLAN_MAX_NESTING);
}

adjx_status_t adjx_parser_emit(adjx_parser_t *parser, adjx_opcode_t opcode, int64_t operand,
                               adjx_position_t position)
{
    adjx_program_t *const program = parser->program;
    ADJX_TRY(adjx_array_reserve(&program->code, &parser->code_capacity, program->code_count + 1,
                                sizeof *program->code, "a plan's code"));
    program->code[program->code_count++] =
        (adjx_instruction_t){operand, position, .opcode = (uint8_t)opcode};
    return ADJX_OK;
}

adjx_status_t adjx_parser_jump(adjx_parser_t *parser, adjx_opcode_t opcode, size_t *jump)
{
    *jump = parser->program->code_count;
    return adjx_parser_emit(parser, opcode, 0, adjx_parser_position(parser));
}

void adjx_parser_land(const adjx_parser_t *parser, size_t jump)
{
    parser->program->code[jump].operand = (int64_t)parser->program->code_count;
}

const adjx_name_t *adjx_parser_look_up(const adjx_parser_t *parser, const adjx_token_t *token)
{
    for (size_t i = 0; token->kind == ADJX_TOKEN_WORD && i < parser->visible_count; i++) {
        const adjx_name_t *const name = &parser->program->names[parser->visible[i]];
        if (adjx_token_is(token, name->text))
            return name;
    }
    return NULL;
}

adjx_status_t adjx_parser_take_name(adjx_parser_t *parser, adjx_name_kind_t kind, size_t *slot)
{
    const adjx_name_t *const name = adjx_parser_look_up(parser, &parser->lexer.token);
    if (name == NULL || name->kind != kind)
        return ADJX_FAIL_EXPECTING(parser, kind == ADJX_NAME_FIELD ? "a field declared above"
                                                                   : "a list declared above");
    *slot = (size_t)(name - parser->program->names);
    return adjx_lexer_advance(&parser->lexer);
}
