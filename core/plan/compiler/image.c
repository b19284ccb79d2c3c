#include "core/plan/compiler/image.h"

#include "core/base/array.h"

#include <string.h>
#include <zlib.h>

#define IMAGE_VERSION 1

/* The first byte is not text, so a plan's text is never taken for an image. */
static const char magic[8] = "\x89PLAN\r\n\x1A";

enum {
    HEADER_BYTES = sizeof magic + 12, /* the version, and the counts of names and instructions */
    CHECKSUM_BYTES = 4,
    NAME_BYTES = 4, /* before its text */
    INSTRUCTION_BYTES = 17
};

typedef struct {
    const unsigned char *next;
    const unsigned char *end;
    bool is_short;
} reader_t;

uint32_t adjx_checksum(const void *data, size_t bytes)
{
    return (uint32_t)crc32_z(0, data, bytes);
}

bool adjx_is_image(const void *data, size_t bytes)
{
    return bytes != 0 && *(const char *)data == magic[0];
}

/* Numbers are little-endian. */
static char *put(char *to, uint64_t value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        *to++ = (char)(value >> 8 * i);
    return to;
}

static uint64_t get(reader_t *reader, size_t bytes)
{
    uint64_t value = 0;
    reader->is_short |= (size_t)(reader->end - reader->next) < bytes;
    for (size_t i = 0; i < bytes && !reader->is_short; i++)
        value |= (uint64_t)*reader->next++ << 8 * i;
    return value;
}

static char *put_text(char *to, const char *text)
{
    return mempcpy(put(to, strlen(text), 1), text, strlen(text));
}

static void get_text(reader_t *reader, char *text, size_t capacity)
{
    const size_t bytes = get(reader, 1);
    reader->is_short |= bytes >= capacity;
    for (size_t i = 0; i < bytes && !reader->is_short; i++)
        text[i] = (char)get(reader, 1);
}

adjx_status_t adjx_image_write(const adjx_program_t *program, adjx_bytes_t *image)
{
    size_t bytes = HEADER_BYTES + 1 + strlen(program->source) +
                   program->code_count * INSTRUCTION_BYTES + CHECKSUM_BYTES;
    for (size_t i = 0; i < program->name_count; i++)
        bytes += NAME_BYTES + strlen(program->names[i].text);
    ADJX_TRY(adjx_array_create(&image->data, bytes, 1, "a plan's image"));
    image->count = bytes;

    char *to = put(mempcpy(image->data, magic, sizeof magic), IMAGE_VERSION, 4);
    to = put_text(put(put(to, program->name_count, 4), program->code_count, 4), program->source);
    for (size_t i = 0; i < program->name_count; i++) {
        const adjx_name_t *const name = &program->names[i];
        to = put(put(put(to, name->kind, 1), name->element, 1), name->dimensions, 1);
        to = put_text(to, name->text);
    }
    for (size_t i = 0; i < program->code_count; i++) {
        const adjx_instruction_t *const instruction = &program->code[i];
        to = put(put(to, instruction->opcode, 1), (uint64_t)instruction->operand, 8);
        to = put(put(to, instruction->position.line, 4), instruction->position.column, 4);
    }
    (void)put(to, adjx_checksum(image->data, bytes - CHECKSUM_BYTES), CHECKSUM_BYTES);
    return ADJX_OK;
}

static adjx_status_t refuse(const char *name, const char *cause)
{
    return ADJX_FAIL(ADJX_ERR_PLAN, "%s: the image is damaged (%s); compile the plan's text again",
                     name, cause);
}

static adjx_status_t read_body(reader_t *reader, const char *name, adjx_program_t *program)
{
    const size_t names = get(reader, 4);
    const size_t instructions = get(reader, 4);
    get_text(reader, program->source, sizeof program->source);
    if (names > ADJX_PLAN_MAX_NAMES ||
        instructions > (size_t)(reader->end - reader->next) / INSTRUCTION_BYTES)
        return refuse(name, "its counts do not fit its length");
    ADJX_TRY(adjx_array_create(&program->names, names, sizeof *program->names, "a plan's names"));
    ADJX_TRY(
        adjx_array_create(&program->code, instructions, sizeof *program->code, "a plan's code"));
    for (; program->name_count < names; program->name_count++) {
        adjx_name_t *const slot = &program->names[program->name_count];
        slot->kind = (uint8_t)get(reader, 1);
        slot->element = (uint8_t)get(reader, 1);
        slot->dimensions = (uint8_t)get(reader, 1);
        get_text(reader, slot->text, sizeof slot->text);
    }
    for (; program->code_count < instructions; program->code_count++) {
        adjx_instruction_t *const instruction = &program->code[program->code_count];
        instruction->opcode = (uint8_t)get(reader, 1);
        instruction->operand = (int64_t)get(reader, 8);
        instruction->position.line = (uint32_t)get(reader, 4);
        instruction->position.column = (uint32_t)get(reader, 4);
    }
    if (reader->is_short || reader->next != reader->end)
        return refuse(name, "its counts do not fit its length");
    return adjx_program_verify(program);
}

adjx_status_t adjx_image_read(const void *data, size_t bytes, const char *name,
                              adjx_program_t *program)
{
    const unsigned char *const start = data;
    if (bytes > ADJX_PLAN_MAX_IMAGE_BYTES)
        return ADJX_FAIL(ADJX_ERR_LIMIT, "%s: an image has at most %zu bytes", name,
                         ADJX_PLAN_MAX_IMAGE_BYTES);
    if (bytes < HEADER_BYTES + CHECKSUM_BYTES || memcmp(data, magic, sizeof magic) != 0)
        return refuse(name, "its header is wrong or cut short");
    reader_t trailer = {start + bytes - CHECKSUM_BYTES, start + bytes, false};
    reader_t reader = {start + sizeof magic, trailer.next, false};
    if (get(&trailer, CHECKSUM_BYTES) != adjx_checksum(data, bytes - CHECKSUM_BYTES))
        return refuse(name, "its checksum is wrong");
    const uint64_t version = get(&reader, 4);
    if (version != IMAGE_VERSION)
        return ADJX_FAIL(ADJX_ERR_PLAN,
                         "%s: the image has format %u, and adjx %s reads format %d; use a newer "
                         "release, or compile the plan's text with this one",
                         name, (unsigned)version, adjx_version(), IMAGE_VERSION);
    return read_body(&reader, name, program);
}
