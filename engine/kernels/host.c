/* Reads the limits of the process from Linux. A file that is missing or odd sets no limit. */
#include "engine/kernels/host.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/checked.h"

/* The number in a column of a one-line file; 0 or less if there is none, as for "max". */
static int64_t read_number(const char *folder, const char *name, int column)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char line[64];
    char *rest = fgets(line, sizeof line, file);
    (void)fclose(file);
    int64_t number = 0;
    for (int i = 0; rest && i <= column; i++)
        number = strtoll(rest, &rest, 10);
    return number;
}

static void tighten(int64_t *limit, int64_t amount, int64_t unit)
{
    if (amount > 0 && unit > 0)
        *limit = mr_min(*limit, mr_ceil_div(amount, unit));
}

static void read_group(mr_cgroup_limits *limits, const char *folder)
{
    tighten(&limits->threads, read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
    tighten(&limits->threads, read_number(folder, "cpu.cfs_quota_us", 0),
            read_number(folder, "cpu.cfs_period_us", 0));
    tighten(&limits->memory_bytes, read_number(folder, "memory.max", 0), 1);
    tighten(&limits->memory_bytes, read_number(folder, "memory.limit_in_bytes", 0), 1);
}

/* A line is "ID:CONTROLLERS:PATH", and version 2 names no controllers. */
static void read_hierarchy(mr_cgroup_limits *limits, char *line, const char *mount)
{
    line[strcspn(line, "\n")] = '\0';
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line || (*controllers && !strstr(controllers, "cpu") && !strstr(controllers, "memory")))
        return;
    for (char *end = line + strlen(line); end; end = strrchr(line, '/')) {
        *end = '\0';
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s/%s%s", mount, controllers, line) < PATH_MAX)
            read_group(limits, folder);
    }
}

mr_cgroup_limits mr_cgroup_limits_read(const char *membership, const char *mount)
{
    mr_cgroup_limits limits = {INT64_MAX, INT64_MAX};
    FILE *file = fopen(membership, "re");
    if (!file)
        return limits;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file))
        read_hierarchy(&limits, line, mount);
    (void)fclose(file);
    return limits;
}

static mr_cgroup_limits own_cgroup_limits(void)
{
    return mr_cgroup_limits_read("/proc/self/cgroup", "/sys/fs/cgroup");
}

int mr_host_threads(void)
{
    cpu_set_t allowed;
    const int64_t processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                   ? CPU_COUNT(&allowed)
                                   : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)mr_max(1, mr_min(processors, own_cgroup_limits().threads));
}

int64_t mr_host_memory_bytes(void)
{
    int64_t bytes = own_cgroup_limits().memory_bytes;
    tighten(&bytes, (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), 1);
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < INT64_MAX)
        tighten(&bytes, (int64_t)limit.rlim_cur, 1);
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur < INT64_MAX)
        tighten(&bytes, (int64_t)limit.rlim_cur, 1);
    return bytes;
}

fenv_t mr_standard_float_mode(void)
{
    fenv_t before;
    (void)fegetenv(&before);
    (void)fesetenv(FE_DFL_ENV);
    return before;
}
