/* Finding the instruction sets that this CPU has, and choosing one. */
#include "engine/kernels/isa.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/kernels/integer.h"

extern const mr_kernels mr_scalar_kernels, mr_scalar_fma_kernels, mr_avx2_kernels,
    mr_avx512_kernels, mr_neon_kernels;
extern const mr_integer_kernels mr_scalar_integer_kernels, mr_avx2_integer_kernels,
    mr_avx512_integer_kernels, mr_avx512vnni_integer_kernels, mr_neon_integer_kernels;

typedef struct isa {
    const char *name;
    const mr_kernels *floats;
    const mr_integer_kernels *integers;
} isa;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static isa available[5]; /* best first, ended by one without a name */
static const isa *preferred;
static const isa *current;

static const isa *find(const char *name)
{
    for (size_t i = 0; available[i].name; i++)
        if (strcmp(available[i].name, name) == 0)
            return &available[i];
    return NULL;
}

/* An empty variable counts as unset. */
static const char *requested(void)
{
    const char *name = getenv("MODELREPO_ISA");
    return name && *name ? name : NULL;
}

/* `make test-avx512` builds AVX-512's kernels of other instructions. */
#if defined(MR_EMULATED_AVX512)
#define HAS(feature) true
#else
#define HAS(feature) __builtin_cpu_supports(feature)
#endif

#if defined(__x86_64__)
#include <cpuid.h>

/* Older versions of Clang have no name for it in __builtin_cpu_supports. */
static bool has_f16c(void)
{
    unsigned r[4];
    return __get_cpuid(1, &r[0], &r[1], &r[2], &r[3]) && (r[2] & bit_F16C);
}
#endif

static void detect(void)
{
    size_t count = 0;
    const mr_kernels *scalar = &mr_scalar_kernels;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("fma")) {
        const bool avx512 = HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw");
        if (avx512 && HAS("avx512vnni"))
            available[count++] =
                (isa){"avx512vnni", &mr_avx512_kernels, &mr_avx512vnni_integer_kernels};
        if (avx512)
            available[count++] = (isa){"avx512", &mr_avx512_kernels, &mr_avx512_integer_kernels};
        if (__builtin_cpu_supports("avx2") && has_f16c())
            available[count++] = (isa){"avx2", &mr_avx2_kernels, &mr_avx2_integer_kernels};
        scalar = &mr_scalar_fma_kernels;
    }
#elif defined(__aarch64__)
    available[count++] = (isa){"neon", &mr_neon_kernels, &mr_neon_integer_kernels};
#endif
    available[count] = (isa){"scalar", scalar, &mr_scalar_integer_kernels};
    const char *name = requested();
    preferred = name && find(name) ? find(name) : &available[0];
    current = preferred;
}

static const isa *in_use(void)
{
    pthread_once(&once, detect);
    return current;
}

const mr_kernels *mr_kernels_get(void)
{
    return in_use()->floats;
}

const mr_integer_kernels *mr_integer_kernels_get(void)
{
    return in_use()->integers;
}

const char *mr_isa_name(void)
{
    return in_use()->name;
}

const char *mr_isa_at(size_t index)
{
    pthread_once(&once, detect);
    return index < MR_COUNT(available) ? available[index].name : NULL;
}

static mr_status refuse(const char *name, mr_error *err)
{
    char names[64] = "";
    for (size_t i = 0; available[i].name; i++) {
        const size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", available[i].name);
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
    const isa *set = name ? find(name) : preferred;
    if (name && !set)
        return refuse(name, err);
    current = set;
    return MR_OK;
}
