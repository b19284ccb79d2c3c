#include "progress/crowding.h"

#include "transports/mpi/bootstrap.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The number at `position` in the first line of a file. 0 if there is none, as for "max". */
static double read_number(const char *folder, const char *name, int position)
{
    char path[PATH_MAX];
    char line[64] = "";
    FILE *const file = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path
                           ? fopen(path, "re")
                           : NULL;
    if (file == NULL)
        return 0;
    const char *word = fgets(line, sizeof line, file);
    (void)fclose(file);
    for (; word != NULL && position > 0; position--)
        word = strchr(word + 1, ' ');
    return word != NULL ? (double)strtol(word, NULL, 10) : 0;
}

/* A control group may use `quota` microseconds of CPU time in each `period`. Versions 2 and 1 of
 * control groups keep these in different files, and without a limit the quota is "max" or -1. */
static bool quota_is_below(const char *folder, size_t cpus)
{
    const double quota =
        read_number(folder, "cpu.max", 0) + read_number(folder, "cpu.cfs_quota_us", 0);
    const double period =
        read_number(folder, "cpu.max", 1) + read_number(folder, "cpu.cfs_period_us", 0);
    return quota > 0 && quota < (double)cpus * period;
}

/* A group is also bound by the quotas of the groups above it. In a container, the lower part of the
 * path may not exist, because its own group is mounted as the root. */
static bool any_quota_is_below(const char *root, const char *group, size_t cpus)
{
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s%s", root, group);
    while (!quota_is_below(folder, cpus)) {
        char *const slash = strrchr(folder + strlen(root), '/');
        if (slash == NULL)
            return false;
        *slash = '\0';
    }
    return true;
}

/* Lines of /proc/self/cgroup read "0::/path" in version 2, and "4:cpu,cpuacct:/path" in 1. */
static bool has_less_cpu_time_than(size_t cpus)
{
    char line[PATH_MAX / 2];
    bool has_less = false;
    FILE *const file = fopen("/proc/self/cgroup", "re");
    if (file == NULL)
        return false;
    while (!has_less && fgets(line, sizeof line, file) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        const char *const group = strchr(line, '/');
        if (group != NULL && strncmp(line, "0::", 3) == 0)
            has_less = any_quota_is_below("/sys/fs/cgroup", group, cpus);
        else if (group != NULL && (strstr(line, ":cpu:") != NULL || strstr(line, ":cpu,") != NULL))
            has_less = any_quota_is_below("/sys/fs/cgroup/cpu", group, cpus);
    }
    (void)fclose(file);
    return has_less;
}

bool adjx_node_is_crowded(void)
{
    const char *const launcher_says = getenv("OMPI_MCA_mpi_oversubscribe");
    const size_t ranks = adjx_bootstrap_ranks_on_node();
    return (launcher_says != NULL && strcmp(launcher_says, "1") == 0) ||
           ranks > adjx_bootstrap_cpus_on_node() || (ranks > 1 && has_less_cpu_time_than(ranks));
}
