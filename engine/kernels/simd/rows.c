/* Softmax, normalisation and means.
 *
 * Along a row, element i is added to partial sum i mod 16, whatever the vector width, and the 16
 * are then added as a tree. That is done for each 1,024 elements, and those totals are added as
 * doubles, so that the error does not grow with the row. */
#include "engine/kernels/maths.h"
#include "engine/kernels/simd/functions.h"
#include "engine/kernels/simd/simd.h"

enum {
    PARTIALS = 16,
    GROUP = PARTIALS / LANES,
    STRETCH = 1024
};

typedef enum term {
    TERM_PLAIN,
    TERM_SQUARE,
    TERM_EXP,
    TERM_EXP_BELOW /* as TERM_EXP, but 0 for the elements that equal the offset */
} term;

/* Adds the term of x[at...] - offset, and keeps that term in `kept` unless it is NULL. */
INLINE vec add_term(vec sum, term kind, float *kept, const float *x, int64_t at, vec offset,
                    vec_part part)
{
    vec v = vec_load_part(x + at, part) - offset;
    if (kind == TERM_EXP)
        v = vec_exp(v);
    if (kind == TERM_EXP_BELOW)
        v = vec_if_less(v, vec_set(0), vec_exp(v), vec_set(0));
    if (kept)
        vec_store_part(kept + at, v, part);
    v = vec_keep(v, part, vec_set(0));
    return kind == TERM_SQUARE ? vec_fma(v, v, sum) : sum + v;
}

/* Adds the upper half of the partial sums to the lower until one is left. */
INLINE float add_partials(const vec sums[GROUP])
{
    float partials[PARTIALS];
    UNROLL
    for (int64_t j = 0; j < GROUP; j++)
        vec_store(partials + j * LANES, sums[j]);
    UNROLL
    for (int level = 1; level <= 4; level++) {
        UNROLL
        for (int i = 0; i < PARTIALS / 2; i++)
            if (i < PARTIALS >> level)
                partials[i] += partials[i + (PARTIALS >> level)];
    }
    return partials[0];
}

INLINE double sum_terms(term kind, float *kept, const float *x, int64_t count, float offset)
{
    double total = 0;
    for (int64_t at = 0; at < count;) {
        const int64_t end = mr_min(at + STRETCH, count);
        vec sums[GROUP];
        UNROLL
        for (int j = 0; j < GROUP; j++)
            sums[j] = vec_set(0);
        while (at + PARTIALS <= end) {
            UNROLL
            for (int j = 0; j < GROUP; j++, at += LANES)
                sums[j] = add_term(sums[j], kind, kept, x, at, vec_set(offset), part_of(LANES));
        }
        for (int j = 0; j < GROUP && at < end; j++, at += LANES)
            sums[j] = add_term(sums[j], kind, kept, x, at, vec_set(offset), part_of(end - at));
        total += add_partials(sums);
    }
    return total;
}

/* NaNs are passed over; they reach the results through the sum. */
static float largest(const float *x, int64_t count)
{
    vec best = vec_set(-INFINITY);
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES)
        best = vec_max(vec_load(x + at), best);
    if (at < count) {
        const vec_part part = part_of(count - at);
        best = vec_max(vec_keep(vec_load_part(x + at, part), part, best), best);
    }
    float lanes[LANES];
    vec_store(lanes, best);
    UNROLL
    for (int level = 1; level <= 4; level++) {
        UNROLL
        for (int i = 0; i < LANES / 2; i++)
            if (i < LANES >> level) {
                const float other = lanes[i + (LANES >> level)];
                lanes[i] = other > lanes[i] ? other : lanes[i];
            }
    }
    return lanes[0];
}

/* A sum this near 1 has lost the digits of all terms but the largest, so those are summed alone. */
static double log_of_sum(double sum, const float *x, int64_t count, float top)
{
    if (sum < 1 + 0x1p-8)
        return mr_log1p(sum_terms(TERM_EXP_BELOW, NULL, x, count, top));
    return mr_log(sum);
}

void SIMD(softmax)(float *y, const float *x, int64_t count, bool logarithm)
{
    const float top = largest(x, count);
    const double sum = sum_terms(TERM_EXP, logarithm ? NULL : y, x, count, top);
    const vec factor = vec_set((float)(logarithm ? log_of_sum(sum, x, count, top) : 1 / sum));
    for (int64_t at = 0; at < count; at += LANES) {
        const vec_part part = part_of(count - at);
        vec_store_part(y + at,
                       logarithm ? vec_load_part(x + at, part) - vec_set(top) - factor
                                 : vec_load_part(y + at, part) * factor,
                       part);
    }
}

void SIMD(normalise)(float *y, const float *x, int64_t count, const mr_row_norm *norm, int64_t row)
{
    const float mean =
        norm->centre ? (float)(sum_terms(TERM_PLAIN, NULL, x, count, 0) / (double)count) : 0;
    const float variance = (float)(sum_terms(TERM_SQUARE, NULL, x, count, mean) / (double)count);
    const float inverse = 1 / sqrtf(variance + norm->epsilon);
    const float *scale = norm->scale;
    const float *shift = norm->shift;
    for (int64_t at = 0; at < count; at += LANES) {
        const vec_part part = part_of(count - at);
        vec v = (vec_load_part(x + at, part) - vec_set(mean)) * vec_set(inverse);
        if (scale)
            v *= vec_load_part(scale + at, part);
        if (shift)
            v += vec_load_part(shift + at, part);
        vec_store_part(y + at, v, part);
    }
    if (norm->means)
        norm->means[row] = mean;
    if (norm->inverse_deviations)
        norm->inverse_deviations[row] = inverse;
}

/* Plain C, which the compiler vectorises across columns. 256 of them make 2 KB of sums, and let a
 * row be read in long pieces. */
void SIMD(column_means)(float *y, const float *x, int64_t x_stride, int64_t rows, int64_t columns)
{
    enum {
        WIDTH = 256
    };
    for (int64_t first = 0; first < columns; first += WIDTH) {
        const int64_t width = mr_min(WIDTH, columns - first);
        _Alignas(MR_CACHE_LINE) double sums[WIDTH] = {0};
        for (int64_t row = 0; row < rows; row++) {
            const float *from = x + row * x_stride + first;
            int64_t at = 0;
            for (; at + LANES <= width; at += LANES) {
#ifdef __clang__
#pragma clang loop unroll(disable) vectorize(enable) /* or it gathers across the loop around */
#endif
                for (int i = 0; i < LANES; i++)
                    sums[at + i] += from[at + i];
            }
            for (; at < width; at++)
                sums[at] += from[at];
        }
        for (int64_t at = 0; at < width; at++)
            y[first + at] = (float)(sums[at] / (double)rows);
    }
}
