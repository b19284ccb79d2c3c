#include "core/plan/compiler/program.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    adjx_operand_t operand;
    uint8_t pops;
    uint8_t pops_per_dimension;
} opcodes[] = {
#define DESCRIBE(name, operand, pops, more) {ADJX_OPERAND_##operand, pops, more},
    ADJX_OPCODES(DESCRIBE)
#undef DESCRIBE
};

static bool is_slot_of(const adjx_program_t *program, size_t slot, adjx_name_kind_t kind)
{
    return slot < program->name_count && program->names[slot].kind == kind;
}

static bool is_valid_operand(const adjx_program_t *program, adjx_operand_t kind, int64_t operand)
{
    const size_t slot = (size_t)operand;
    const size_t field = adjx_operand_field(operand);
    switch (kind) {
    case ADJX_OPERAND_NONE:
        return operand == 0;
    case ADJX_OPERAND_NUMBER:
        return true;
    case ADJX_OPERAND_ADDRESS:
        return slot <= program->code_count;
    case ADJX_OPERAND_SCALAR:
        return is_slot_of(program, slot, ADJX_NAME_SYMBOL) ||
               is_slot_of(program, slot, ADJX_NAME_VALUE) ||
               is_slot_of(program, slot, ADJX_NAME_LOCAL);
    case ADJX_OPERAND_SYMBOL:
        return is_slot_of(program, slot, ADJX_NAME_SYMBOL) ||
               is_slot_of(program, slot, ADJX_NAME_LIST);
    case ADJX_OPERAND_LIST:
        return is_slot_of(program, slot, ADJX_NAME_LIST);
    case ADJX_OPERAND_FIELD:
        return is_slot_of(program, slot, ADJX_NAME_FIELD);
    case ADJX_OPERAND_FIELD_AND_AXIS:
        return is_slot_of(program, field, ADJX_NAME_FIELD) &&
               adjx_operand_other(operand) < program->names[field].dimensions;
    case ADJX_OPERAND_FIELD_AND_LIST:
        return is_slot_of(program, field, ADJX_NAME_FIELD) &&
               is_slot_of(program, adjx_operand_other(operand), ADJX_NAME_LIST);
    }
    return false;
}

static bool is_valid_name(const adjx_name_t *name)
{
    if (name->kind != ADJX_NAME_FIELD)
        return name->kind <= ADJX_NAME_LOCAL;
    return name->element > ADJX_ELEMENT_MIXED && name->element < ADJX_ELEMENT_END &&
           name->dimensions >= 1 && name->dimensions <= ADJX_MAX_DIMENSIONS;
}

adjx_status_t adjx_program_verify(const adjx_program_t *program)
{
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < program->name_count; i++)
        is_valid = is_valid_name(&program->names[i]);
    for (size_t i = 0; is_valid && i < program->code_count; i++) {
        adjx_instruction_t *const instruction = &program->code[i];
        is_valid =
            instruction->opcode < ADJX_OP_END &&
            is_valid_operand(program, opcodes[instruction->opcode].operand, instruction->operand);
        if (!is_valid)
            break;
        const unsigned more = opcodes[instruction->opcode].pops_per_dimension;
        instruction->pops =
            (uint8_t)(opcodes[instruction->opcode].pops +
                      (more != 0 ? more * program->names[instruction->operand].dimensions : 0));
    }
    return is_valid ? ADJX_OK
                    : ADJX_FAIL(ADJX_ERR_PLAN,
                                "the image of %s holds invalid code; compile the "
                                "plan's text again",
                                program->source);
}

void adjx_program_destroy(adjx_program_t *program)
{
    free(program->names);
    free(program->code);
    memset(program, 0, sizeof *program);
}

const char *adjx_element_word(adjx_element_t element, char word[ADJX_PLAN_NAME_BYTES])
{
    const char *const name = adjx_elements[element].name + strlen("ADJX_");
    for (size_t i = 0; i <= strlen(name); i++)
        word[i] = (char)(name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i]);
    return word;
}

void adjx_describe_at(const char *source, adjx_position_t position, const char *format, ...)
{
    char text[ADJX_MESSAGE_BYTES / 2];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (position.line == 0)
        adjx_error_describe("%s: %s", source, text);
    else
        adjx_error_describe("%s:%u:%u: %s", source, position.line, position.column, text);
}
