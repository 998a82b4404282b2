/* What the operating system lets this process use. */
#ifndef MR_ENGINE_KERNELS_HOST_H
#define MR_ENGINE_KERNELS_HOST_H

#include <fenv.h>
#include <stdint.h>

/* The processors in the affinity mask, or fewer under a cgroup's CPU quota. At least 1. */
int mr_host_threads(void);

/* The least of physical memory, the cgroups' limits and the limits on address space and data. */
int64_t mr_host_memory_bytes(void);

/* INT64_MAX stands for no limit. */
typedef struct mr_cgroup_limits {
    int64_t threads;
    int64_t memory_bytes;
} mr_cgroup_limits;

/* The tightest limits of the cgroups, version 1 or 2, that the file `membership` lists and of
 * their ancestors, as mounted at `mount`. */
mr_cgroup_limits mr_cgroup_limits_read(const char *membership, const char *mount);

/* Sets rounding to nearest and keeps denormals, whatever the program around us has chosen.
 * Returns the mode to put back with fesetenv. */
fenv_t mr_standard_float_mode(void);

#endif
