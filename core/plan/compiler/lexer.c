#include "core/plan/compiler/lexer.h"

#include <string.h>

#define FAIL(lexer, status, ...) \
    ADJX_FAIL_AT(status, (lexer)->source, (lexer)->token.position, __VA_ARGS__)

static bool comes_next(const adjx_lexer_t *lexer, const char *text)
{
    const size_t bytes = strlen(text);
    return (size_t)(lexer->end - lexer->next) >= bytes && memcmp(lexer->next, text, bytes) == 0;
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static bool is_in_word(char character)
{
    return is_digit(character) || character == '_' || (character >= 'a' && character <= 'z') ||
           (character >= 'A' && character <= 'Z');
}

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static void skip(adjx_lexer_t *lexer, size_t bytes)
{
    for (; bytes > 0; bytes--)
        lexer->position.column += !is_continuation(*lexer->next++);
}

static bool is_at_line_end(const adjx_lexer_t *lexer)
{
    return lexer->next < lexer->end && (*lexer->next == '\n' || *lexer->next == '\r');
}

static void skip_line_end(adjx_lexer_t *lexer)
{
    lexer->next += comes_next(lexer, "\r\n") ? 2 : 1;
    lexer->position = (adjx_position_t){lexer->position.line + 1, 1};
}

static void skip_blanks(adjx_lexer_t *lexer)
{
    static const char no_break_space[] = "\xC2\xA0";
    while (lexer->next < lexer->end) {
        if (*lexer->next == ' ' || *lexer->next == '\t')
            skip(lexer, 1);
        else if (comes_next(lexer, no_break_space))
            skip(lexer, 2);
        else if (is_at_line_end(lexer) && lexer->open_brackets != 0)
            skip_line_end(lexer);
        else if (*lexer->next != '#')
            return;
        else
            while (lexer->next < lexer->end && !is_at_line_end(lexer))
                skip(lexer, 1);
    }
}

static adjx_status_t read_number(adjx_lexer_t *lexer)
{
    adjx_token_t *const token = &lexer->token;
    for (size_t i = 0; i < token->bytes; i++) {
        if (!is_digit(token->text[i]))
            return FAIL(lexer, ADJX_ERR_PLAN, "\"%.*s\" is not a number; use decimal digits",
                        (int)token->bytes, token->text);
        if (__builtin_mul_overflow(token->number, 10, &token->number) ||
            __builtin_add_overflow(token->number, token->text[i] - '0', &token->number))
            return FAIL(lexer, ADJX_ERR_PLAN, "%.*s overflows 64 bits", (int)token->bytes,
                        token->text);
    }
    return ADJX_OK;
}

static adjx_status_t read_word(adjx_lexer_t *lexer)
{
    adjx_token_t *const token = &lexer->token;
    while (lexer->next < lexer->end && is_in_word(*lexer->next))
        skip(lexer, 1);
    token->bytes = (size_t)(lexer->next - token->text);
    token->kind = is_digit(*token->text) ? ADJX_TOKEN_NUMBER : ADJX_TOKEN_WORD;
    if (token->bytes >= ADJX_PLAN_NAME_BYTES)
        return FAIL(lexer, ADJX_ERR_LIMIT, "a name or a number has at most %d characters",
                    ADJX_PLAN_NAME_BYTES - 1);
    return token->kind == ADJX_TOKEN_NUMBER ? read_number(lexer) : ADJX_OK;
}

static adjx_status_t refuse_character(const adjx_lexer_t *lexer)
{
    const unsigned char first = (unsigned char)*lexer->next;
    int bytes = 1;
    while (bytes < 4 && lexer->next + bytes < lexer->end && is_continuation(lexer->next[bytes]))
        bytes++;
    if (first < ' ' || (first > '~' && bytes == 1))
        return FAIL(lexer, ADJX_ERR_PLAN,
                    "byte 0x%02X is not text; save the plan as UTF-8, or compile a damaged image "
                    "again",
                    first);
    return FAIL(lexer, ADJX_ERR_PLAN, "\"%.*s\" may stand only in a comment, after #", bytes,
                lexer->next);
}

static adjx_status_t read_mark(adjx_lexer_t *lexer)
{
    const char first = *lexer->next;
    const bool is_pair = comes_next(lexer, "==") || comes_next(lexer, "!=") ||
                         comes_next(lexer, "<=") || comes_next(lexer, ">=");
    if (!is_pair && (first == '\0' || strchr("+-*/%<>=?:,()[]{}", first) == NULL))
        return refuse_character(lexer);
    lexer->open_brackets += first == '(' || first == '[';
    lexer->open_brackets -= (first == ')' || first == ']') && lexer->open_brackets != 0;
    lexer->token.kind = ADJX_TOKEN_MARK;
    lexer->token.bytes = is_pair ? 2 : 1;
    skip(lexer, lexer->token.bytes);
    return ADJX_OK;
}

adjx_status_t adjx_lexer_advance(adjx_lexer_t *lexer)
{
    skip_blanks(lexer);
    lexer->token = (adjx_token_t){ADJX_TOKEN_END, lexer->next, .position = lexer->position};
    if (lexer->next == lexer->end)
        return ADJX_OK;
    if (!is_at_line_end(lexer))
        return is_in_word(*lexer->next) ? read_word(lexer) : read_mark(lexer);
    lexer->token.kind = ADJX_TOKEN_NEWLINE;
    skip_line_end(lexer);
    return ADJX_OK;
}

adjx_status_t adjx_lexer_open(adjx_lexer_t *lexer, const char *source, const char *text,
                              size_t bytes)
{
    *lexer = (adjx_lexer_t){source, text, text + bytes, .position = {1, 1}};
    lexer->token.position = lexer->position;
    if (bytes > ADJX_PLAN_MAX_TEXT_BYTES)
        return FAIL(lexer, ADJX_ERR_LIMIT,
                    "a plan's text has at most %zu bytes; bind long lists as symbols",
                    ADJX_PLAN_MAX_TEXT_BYTES);
    if (comes_next(lexer, "\xFF\xFE") || comes_next(lexer, "\xFE\xFF"))
        return FAIL(lexer, ADJX_ERR_PLAN, "the text is UTF-16; save it as UTF-8");
    if (comes_next(lexer, "\xEF\xBB\xBF"))
        lexer->next += 3;
    return adjx_lexer_advance(lexer);
}

bool adjx_token_is(const adjx_token_t *token, const char *text)
{
    return token->bytes != 0 && *token->text == *text && token->bytes == strlen(text) &&
           memcmp(token->text, text, token->bytes) == 0;
}
