/* Arithmetic on sizes that came from a file. Each function returns false on overflow. */
#ifndef MR_BASE_CHECKED_H
#define MR_BASE_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

static inline bool mr_add(int64_t *out, int64_t a, int64_t b)
{
    return !__builtin_add_overflow(a, b, out);
}

static inline bool mr_mul(int64_t *out, int64_t a, int64_t b)
{
    return !__builtin_mul_overflow(a, b, out);
}

/* Whether `size` bytes at `offset` lie within `total` bytes. */
static inline bool mr_within(int64_t offset, int64_t size, int64_t total)
{
    return offset >= 0 && size >= 0 && offset <= total && size <= total - offset;
}

static inline int64_t mr_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t mr_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t mr_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

#endif
