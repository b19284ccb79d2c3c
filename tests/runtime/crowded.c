/* Usage: crowded affinity|quota. Two ranks notice when they must share less than two CPUs. It exits
 * with 77 if the machine cannot show that. */
#include "progress/driver.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define GROUPS "/sys/fs/cgroup"
#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition))

static void fail(const char *condition)
{
    (void)fprintf(stderr, "expected %s\n", condition);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static bool is_crowded(void)
{
    EXPECT(adjx_init(NULL) == ADJX_OK);
    const bool answer = adjx_driver.is_crowded;
    EXPECT(adjx_finalize() == ADJX_OK);
    return answer;
}

/* Binds this rank to the nth CPU of those in `allowed`. */
static void bind_to(const cpu_set_t *allowed, int nth)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, allowed) && nth-- == 0)
            CPU_SET(cpu, &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one) == 0);
}

static void put(const char *path, const char *text)
{
    FILE *const file = fopen(path, "w");
    EXPECT(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* From here on, this thread sees files of the test's own in place of the control groups. */
static bool imitate_control_groups(void)
{
    if (unshare(CLONE_NEWNS) != 0 || mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("none", GROUPS, "tmpfs", 0, NULL) != 0)
        return false;
    put(GROUPS "/membership", "");
    return mount(GROUPS "/membership", "/proc/self/cgroup", NULL, MS_BIND, NULL) == 0;
}

static void check_quota(const char *path, const char *enough, const char *too_little)
{
    put(path, enough);
    EXPECT(!is_crowded());
    put(path, too_little);
    EXPECT(is_crowded());
}

static void check_version_2(void)
{
    EXPECT(mkdir(GROUPS "/job", 0700) == 0 && mkdir(GROUPS "/job/step", 0700) == 0);
    put(GROUPS "/membership", "0::/job/step\n");
    put(GROUPS "/job/step/cpu.max", "max 100000\n");
    check_quota(GROUPS "/job/cpu.max", "200000 100000\n", "150000 100000\n");
}

/* As in Docker, where the container's group is mounted as the root. */
static void check_version_1(void)
{
    EXPECT(mkdir(GROUPS "/cpu", 0700) == 0);
    put(GROUPS "/membership", "5:cpuset:/\n4:cpu,cpuacct:/docker/1234\n");
    put(GROUPS "/cpu/cpu.cfs_period_us", "100000\n");
    check_quota(GROUPS "/cpu/cpu.cfs_quota_us", "-1\n", "100000\n");
}

int main(int argc, char **argv)
{
    int rank = 0;
    cpu_set_t allowed;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    EXPECT(argc == 2 && unsetenv("OMPI_MCA_mpi_oversubscribe") == 0);
    EXPECT(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    const bool tests_quota = strcmp(argv[1], "quota") == 0;
    const bool can_show = CPU_COUNT(&allowed) >= 2 && (!tests_quota || imitate_control_groups());
    if (can_show && tests_quota) {
        check_version_2();
        check_version_1();
    } else if (can_show) {
        bind_to(&allowed, rank);
        EXPECT(!is_crowded());
        bind_to(&allowed, 0);
        EXPECT(is_crowded());
    }
    MPI_Finalize();
    return can_show ? 0 : 77;
}
