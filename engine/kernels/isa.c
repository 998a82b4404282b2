/* Finding the instruction sets that this CPU has, and choosing one. */
#include "engine/kernels/isa.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/kernels/kernels.h"

extern const mr_kernels mr_scalar_kernels, mr_scalar_fma_kernels, mr_avx2_kernels,
    mr_avx512_kernels, mr_neon_kernels;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static const mr_kernels *available[4]; /* best first, ended by NULL */
static const mr_kernels *preferred;
static const mr_kernels *current;

static const mr_kernels *find(const char *name)
{
    for (size_t i = 0; available[i]; i++)
        if (strcmp(available[i]->name, name) == 0)
            return available[i];
    return NULL;
}

/* An empty variable counts as unset. */
static const char *requested(void)
{
    const char *name = getenv("MODELREPO_ISA");
    return name && *name ? name : NULL;
}

static void detect(void)
{
    size_t count = 0;
    const mr_kernels *scalar = &mr_scalar_kernels;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
            available[count++] = &mr_avx512_kernels;
        if (__builtin_cpu_supports("avx2"))
            available[count++] = &mr_avx2_kernels;
        scalar = &mr_scalar_fma_kernels;
    }
#elif defined(__aarch64__)
    available[count++] = &mr_neon_kernels;
#endif
    available[count] = scalar;
    const char *name = requested();
    preferred = name && find(name) ? find(name) : available[0];
    current = preferred;
}

const mr_kernels *mr_kernels_get(void)
{
    pthread_once(&once, detect);
    return current;
}

const char *mr_isa_name(void)
{
    return mr_kernels_get()->name;
}

const char *mr_isa_at(size_t index)
{
    pthread_once(&once, detect);
    return index < MR_COUNT(available) && available[index] ? available[index]->name : NULL;
}

static mr_status refuse(const char *name, mr_error *err)
{
    char names[64] = "";
    for (size_t i = 0; available[i]; i++) {
        const size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "",
                       available[i]->name);
    }
    return mr_fail(err, MR_INVALID, "'%s' is not an instruction set of this CPU; use one of %s",
                   name, names);
}

mr_status mr_isa_check(mr_error *err)
{
    pthread_once(&once, detect);
    const char *name = requested();
    if (!name || find(name))
        return MR_OK;
    const mr_status status = refuse(name, err);
    return mr_fail_in(err, status, "MODELREPO_ISA");
}

mr_status mr_isa_use(const char *name, mr_error *err)
{
    pthread_once(&once, detect);
    const mr_kernels *kernels = name ? find(name) : preferred;
    if (name && !kernels)
        return refuse(name, err);
    current = kernels;
    return MR_OK;
}
