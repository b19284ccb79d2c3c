/* Usage: plan_fuzz FILE... A short run of seeded mutations of each text or image. */
#include "target.h"

#include "core/plan/compiler/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUNDS = 10000
};

static size_t below(size_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % limit;
}

static size_t mutate(uint8_t *data, size_t bytes)
{
    const size_t at = below(bytes);
    const size_t length = adjx_min(1 + below(17), bytes - at);
    const size_t way = below(5);
    if (way == 0)
        data[at] = (uint8_t)below(256);
    if (way == 1)
        data[at] = (uint8_t)(data[at] + below(3) - 1);
    if (way == 2)
        data[at] = (uint8_t) "0129-+*/%:,([{}])\n "[below(19)];
    if (way == 3)
        memmove(data + at, data + below(bytes - length + 1), length);
    if (way != 4 || length == bytes)
        return bytes;
    memmove(data + at, data + at + length, bytes - at - length);
    return bytes - length;
}

int main(int argc, char **argv)
{
    int status = argc < 2;
    for (int i = 1; i < argc && status == 0; i++) {
        adjx_bytes_t sample = {0};
        if (adjx_file_read(argv[i], &sample) != ADJX_OK)
            abort();
        uint8_t *const input = malloc(sample.count);
        int accepted = 0;
        for (int round = 0; round < ROUNDS; round++) {
            size_t bytes = sample.count;
            memcpy(input, sample.data, bytes);
            for (size_t mutations = 1 + below(3); mutations > 0; mutations--)
                bytes = mutate(input, bytes);
            accepted += try_input(input, bytes, adjx_is_image(sample.data, sample.count));
        }
        printf("%s: %d of %d mutants ran\n", argv[i], accepted, ROUNDS);
        /* A run that never gets past the checks, or always does, has tested little. */
        status = accepted < ROUNDS / 100 || accepted > ROUNDS * 9 / 10;
        free(input);
        free(sample.data);
    }
    return status;
}
