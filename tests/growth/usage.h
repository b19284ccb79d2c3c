/* What this process uses, as the kernel counts it. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* `field` is such as "VmRSS:". */
static inline double mib_of(const char *field)
{
    char line[256];
    double kib = -1;
    FILE *const status = fopen("/proc/self/status", "r");
    while (status != NULL && fgets(line, sizeof line, status) != NULL)
        if (strncmp(line, field, strlen(field)) == 0)
            kib = strtod(line + strlen(field), NULL);
    if (status == NULL || fclose(status) != 0 || kib < 0)
        abort();
    return kib / 1024;
}

static inline double peak_mib(void)
{
    return mib_of("VmHWM:");
}

static inline int descriptor_count(void)
{
    int count = 0;
    DIR *const folder = opendir("/proc/self/fd");
    while (folder != NULL && readdir(folder) != NULL)
        count++;
    if (folder == NULL || closedir(folder) != 0)
        abort();
    return count;
}
