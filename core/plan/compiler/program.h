/* A compiled plan: named slots, and code for a stack machine. Its symbols are unbound. */
#pragma once

#include "core/base/error.h"
#include "core/types/element.h"

#define ADJX_PLAN_MAX_TEXT_BYTES ((size_t)1 << 20)
#define ADJX_PLAN_MAX_IMAGE_BYTES ((size_t)64 << 20)
#define ADJX_PLAN_MAX_NESTING 64
#define ADJX_PLAN_MAX_NAMES 1024
#define ADJX_PLAN_NAME_BYTES 64
#define ADJX_PLAN_SOURCE_BYTES 256

typedef enum {
    ADJX_OPERAND_NONE,
    ADJX_OPERAND_NUMBER,
    ADJX_OPERAND_ADDRESS,
    ADJX_OPERAND_SCALAR, /* the slot of a symbol, a value or a local */
    ADJX_OPERAND_SYMBOL, /* of a symbol or a list */
    ADJX_OPERAND_LIST,
    ADJX_OPERAND_FIELD,
    ADJX_OPERAND_FIELD_AND_AXIS, /* two halves: see adjx_operand_pair */
    ADJX_OPERAND_FIELD_AND_LIST
} adjx_operand_t;

/* name, operand, values popped, and more for each dimension of its field.
 * Images store the position in this table, so it only ever grows at the end. */
#define ADJX_OPCODES(X)                                                   \
    X(CONSTANT, NUMBER, 0, 0)                                             \
    X(RANK, NONE, 0, 0)                                                   \
    X(SIZE, NONE, 0, 0)                                                   \
    X(LOAD, SCALAR, 0, 0)                                                 \
    X(STORE, SCALAR, 1, 0)                                                \
    X(IS_UNBOUND, SYMBOL, 0, 0)                                           \
    X(REQUIRE, SYMBOL, 0, 0)                                              \
    X(ITEM, LIST, 1, 0)                                                   \
    X(LENGTH, LIST, 0, 0)                                                 \
    X(NEGATE, NONE, 1, 0)                                                 \
    X(NOT, NONE, 1, 0)                                                    \
    X(PLUS, NONE, 2, 0)                                                   \
    X(MINUS, NONE, 2, 0)                                                  \
    X(TIMES, NONE, 2, 0)                                                  \
    X(DIVIDE, NONE, 2, 0)                                                 \
    X(MODULO, NONE, 2, 0)                                                 \
    X(EQUAL, NONE, 2, 0)                                                  \
    X(UNEQUAL, NONE, 2, 0)                                                \
    X(LESS, NONE, 2, 0)                                                   \
    X(AT_MOST, NONE, 2, 0)                                                \
    X(GREATER, NONE, 2, 0)                                                \
    X(AT_LEAST, NONE, 2, 0)                                               \
    X(MIN, NONE, 2, 0)                                                    \
    X(MAX, NONE, 2, 0)                                                    \
    X(GRID, NONE, 3, 0)                                                   \
    X(JUMP, ADDRESS, 0, 0)                                                \
    X(JUMP_IF_ZERO, ADDRESS, 1, 0)                                        \
    X(FIELD, FIELD, 0, 1)                                                 \
    X(EXTENT, FIELD_AND_AXIS, 0, 0)                                       \
    X(SINGLE, NONE, 1, 0) /* i becomes the slice i, i + 1, 1 */           \
    X(SEND, FIELD, 2, 3)  /* a slice for each dimension, a rank, a tag */ \
    X(RECV, FIELD, 2, 3)                                                  \
    X(ADD, FIELD, 2, 3)                                                   \
    X(SEND_LIST, FIELD_AND_LIST, 4, 0) /* begin, end, a rank, a tag */    \
    X(RECV_LIST, FIELD_AND_LIST, 4, 0)                                    \
    X(ADD_LIST, FIELD_AND_LIST, 4, 0)

typedef enum {
#define ADJX_ENUMERATE(name, operand, pops, pops_per_dimension) ADJX_OP_##name,
    ADJX_OPCODES(ADJX_ENUMERATE)
#undef ADJX_ENUMERATE
    ADJX_OP_END
} adjx_opcode_t;

typedef struct {
    uint32_t line;
    uint32_t column;
} adjx_position_t;

typedef struct {
    int64_t operand;
    adjx_position_t position;
    uint8_t opcode;
    uint8_t pops; /* set by adjx_program_verify */
} adjx_instruction_t;

/* As a slice's bound: the end of the field at which it starts or stops. Images store it. */
#define ADJX_BOUND_OMITTED INT64_MIN

/* Images store these numbers. */
typedef enum {
    ADJX_NAME_SYMBOL = 0,
    ADJX_NAME_LIST = 1,
    ADJX_NAME_FIELD = 2,
    ADJX_NAME_VALUE = 3, /* a `let` outside any block */
    ADJX_NAME_LOCAL = 4
} adjx_name_kind_t;

typedef struct {
    char text[ADJX_PLAN_NAME_BYTES];
    uint8_t kind;
    uint8_t element; /* of a field */
    uint8_t dimensions;
} adjx_name_t;

typedef struct {
    char source[ADJX_PLAN_SOURCE_BYTES]; /* the file, for messages */
    adjx_name_t *names;
    size_t name_count;
    adjx_instruction_t *code;
    size_t code_count;
} adjx_program_t;

/* Checks every operand, so that the machine need only watch its stack. */
adjx_status_t adjx_program_verify(const adjx_program_t *program);
void adjx_program_destroy(adjx_program_t *program);

/* An element as a plan spells it, such as "f64". */
const char *adjx_element_word(adjx_element_t element, char word[ADJX_PLAN_NAME_BYTES]);

/* Sets this thread's message to "source:line:column: text". */
void adjx_describe_at(const char *source, adjx_position_t position, const char *format,
                      ...) ADJX_COLD ADJX_PRINTF(3, 4);
#define ADJX_FAIL_AT(status, source, position, ...) \
    (adjx_describe_at(source, position, __VA_ARGS__), (adjx_status_t)(status))

ADJX_INLINE int64_t adjx_operand_pair(size_t field, size_t other)
{
    return (int64_t)(other << 32 | field);
}

ADJX_INLINE size_t adjx_operand_field(int64_t operand)
{
    return (uint32_t)operand;
}

ADJX_INLINE size_t adjx_operand_other(int64_t operand)
{
    return (uint64_t)operand >> 32;
}
