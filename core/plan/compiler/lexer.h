/* Cuts a plan's text into tokens. Columns count characters, not bytes. */
#pragma once

#include "core/plan/compiler/program.h"

typedef enum {
    ADJX_TOKEN_END,
    ADJX_TOKEN_NEWLINE,
    ADJX_TOKEN_WORD,
    ADJX_TOKEN_NUMBER,
    ADJX_TOKEN_MARK /* an operator or a bracket */
} adjx_token_kind_t;

typedef struct {
    adjx_token_kind_t kind;
    const char *text;
    size_t bytes;
    int64_t number;
    adjx_position_t position;
} adjx_token_t;

typedef struct {
    const char *source;
    const char *next;
    const char *end;
    adjx_position_t position;
    size_t open_brackets; /* inside them, a line may go on */
    adjx_token_t token;
} adjx_lexer_t;

/* Reads the first token. */
adjx_status_t adjx_lexer_open(adjx_lexer_t *lexer, const char *source, const char *text,
                              size_t bytes);
adjx_status_t adjx_lexer_advance(adjx_lexer_t *lexer);
bool adjx_token_is(const adjx_token_t *token, const char *text);
