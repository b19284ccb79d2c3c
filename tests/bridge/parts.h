/* Starting a job is slow, so one program holds several tests, and its arguments choose among them.
 */
#pragma once

#include "expect.h"

#include <string.h>

typedef struct {
    const char *name;
    void (*run)(void);
} part_t;

#define PART(name)  \
    {               \
#name, name \
    }

/* Runs the parts that the arguments name, or all of them if there is no argument. */
static inline void run_parts(const part_t *parts, size_t count, int argc, char **argv)
{
    int runs = 0;
    for (size_t part = 0; part < count; part++) {
        int is_wanted = argc == 1;
        for (int i = 1; i < argc; i++)
            is_wanted |= strcmp(argv[i], parts[part].name) == 0;
        if (is_wanted)
            parts[part].run();
        runs += is_wanted;
    }
    EXPECT(runs >= argc - 1);
}
