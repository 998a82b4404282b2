/* From sums and real numbers to codes, and from codes back to real numbers. */
#include "engine/kernels/simd/integer/integer.h"

/* A quantiser in vectors. Its bounds do not include the zero point. */
typedef struct bounds {
    vec scale;
    vec low;
    vec high;
    ivec whole_low;
    ivec whole_high;
    ivec zero;
} bounds;

/* What one vector of columns is rescaled by. */
typedef struct factors {
    vec scale;
    vec shift;
    ivec fraction;
    ivec left;
    ivec right;
    ivec half; /* of 2^right */
    const double *exact;
} factors;

INLINE bounds bounds_of(const mr_quantiser *q)
{
    return (bounds){vec_set(q->scale),
                    vec_set((float)(q->low - q->zero)),
                    vec_set((float)(q->high - q->zero)),
                    ivec_set((uint32_t)(q->low - q->zero)),
                    ivec_set((uint32_t)(q->high - q->zero)),
                    ivec_set((uint32_t)q->zero)};
}

/* The bounds are whole, so clamping may come before rounding. Adding the float just below a half
 * and truncating is roundf. */
INLINE ivec to_codes(vec steps, const bounds *b, bool ties_away)
{
    const vec clamped = vec_min(vec_max(steps, b->low), b->high);
    return b->zero + (ties_away
                          ? ivec_truncate(clamped + vec_with_sign(vec_set(0x1.fffffep-2F), clamped))
                          : ivec_round(clamped));
}

/* `kind` is a constant, here and below. */
INLINE factors factors_of(const mr_requantisation *how, int64_t column, mr_rescaling kind)
{
    factors f = {0};
    if (kind == MR_RESCALE_FIXED_POINT) {
        const ivec exponent = ivec_load(how->exponents + column);
        f.fraction = ivec_load(how->fractions + column);
        f.left = ivec_max(exponent, ivec_set(0));
        f.right = f.left - exponent;
        f.half = ivec_set(1) << f.right >> 1;
    } else if (kind == MR_RESCALE_FLOAT64) {
        f.exact = how->factors + column;
    } else {
        f.scale = vec_load(how->scales + column);
        if (kind != MR_RESCALE_FLOAT32)
            f.shift = vec_load(how->shifts + column);
    }
    return f;
}

/* The compiler makes vectors of this loop. Beyond the limit every code is clamped anyway. */
INLINE ivec rounded_in_float64(const uint32_t *sums, const double *exact)
{
    const double limit = 0x1p20;
    int32_t steps[LANES];
    for (int i = 0; i < LANES; i++) {
        double product = (int32_t)sums[i] * exact[i];
        product += copysign(0x1.fffffffffffffp-2, product);
        product = product > -limit ? product : -limit;
        steps[i] = (int32_t)(product < limit ? product : limit);
    }
    return ivec_load(steps);
}

INLINE ivec rescale(const uint32_t *sums, const factors *f, const bounds *b, mr_rescaling kind)
{
    const ivec sum = ivec_load(sums);
    if (kind == MR_RESCALE_FLOAT32)
        return to_codes(ivec_to_floats(sum) * f->scale, b, false);
    if (kind == MR_RESCALE_VIA_REAL)
        return to_codes(vec_fma(ivec_to_floats(sum), f->scale, f->shift) / b->scale, b, false);
    ivec steps;
    if (kind == MR_RESCALE_FLOAT64) {
        steps = rounded_in_float64(sums, f->exact);
    } else {
        const ivec high = ivec_high_product(sum << f->left, f->fraction);
        steps = ivec_with_sign((ivec_abs(high) + f->half) >> f->right, high);
    }
    return ivec_min(ivec_max(steps, b->whole_low), b->whole_high) + b->zero;
}

/* Stores fewer codes than a strip, as two pieces of one size that may overlap. */
INLINE void store_some(uint8_t *to, ivec a, ivec b, int64_t count)
{
    uint8_t codes[STRIP];
    ivec_store_bytes(codes, a, b);
    UNROLL
    for (int64_t piece = LANES; piece > 0; piece /= 2) {
        if (count >= piece) {
            memcpy(to, codes, (size_t)piece);
            memcpy(to + count - piece, codes + count - piece, (size_t)piece);
            return;
        }
    }
}

INLINE void write_codes(const mr_integer_destination *y, int64_t row, int64_t column,
                        const uint32_t *sums, int64_t rows, int64_t columns, mr_rescaling kind)
{
    const int64_t stride = y->stride;
    uint8_t *to = (uint8_t *)y->data + row * stride + column;
    const bounds b = bounds_of(&y->how->codes);
    const factors first = factors_of(y->how, column, kind);
    const factors second = factors_of(y->how, column + LANES, kind);
    int64_t i = 0;
    for (; columns == STRIP && i < rows; i++, sums += STRIP)
        ivec_store_bytes(to + i * stride, rescale(sums, &first, &b, kind),
                         rescale(sums + LANES, &second, &b, kind));
    /* Two rows of one vector each are a strip too. */
    for (; columns == LANES && stride == LANES && i + 2 <= rows; i += 2, sums += 2 * (int64_t)STRIP)
        ivec_store_bytes(to + i * stride, rescale(sums, &first, &b, kind),
                         rescale(sums + STRIP, &first, &b, kind));
    for (; i < rows; i++, sums += STRIP) {
        const ivec codes = rescale(sums, &first, &b, kind);
        store_some(to + i * stride, codes,
                   columns > LANES ? rescale(sums + LANES, &second, &b, kind) : codes, columns);
    }
}

static void write_reals(const mr_integer_destination *y, int64_t row, int64_t column,
                        const uint32_t *sums, int64_t rows, int64_t columns)
{
    enum {
        ROWS = 6
    };
    const tile_target to = target_of(&(mr_destination){y->data, y->stride, y->epilogue, 0, 0});
    for (int64_t first = 0; first < rows; first += ROWS) {
        for (int64_t j = 0; j < columns; j += LANES) {
            const factors f = factors_of(y->how, column + j, MR_RESCALE_TO_REAL);
            vec reals[ROWS];
            UNROLL
            for (int i = 0; i < ROWS; i++)
                reals[i] = vec_fma(ivec_to_floats(ivec_load(sums + (first + i) * STRIP + j)),
                                   f.scale, f.shift);
            store_tile(&to, row + first, column + j, reals,
                       (tile_shape){ROWS, 1, rows - first, part_of(columns - j)});
        }
    }
}

void SIMD(requantise)(const mr_integer_destination *y, int64_t row, int64_t column,
                      const uint32_t *sums, int64_t rows, int64_t columns)
{
    switch (y->how->kind) {
    case MR_RESCALE_NONE:
        for (int64_t i = 0; i < rows; i++)
            memcpy((uint32_t *)y->data + (row + i) * y->stride + column, sums + i * STRIP,
                   (size_t)columns * sizeof *sums);
        break;
    case MR_RESCALE_TO_REAL:
        write_reals(y, row, column, sums, rows, columns);
        break;
    case MR_RESCALE_VIA_REAL:
        write_codes(y, row, column, sums, rows, columns, MR_RESCALE_VIA_REAL);
        break;
    case MR_RESCALE_FLOAT32:
        write_codes(y, row, column, sums, rows, columns, MR_RESCALE_FLOAT32);
        break;
    case MR_RESCALE_FLOAT64:
        write_codes(y, row, column, sums, rows, columns, MR_RESCALE_FLOAT64);
        break;
    case MR_RESCALE_FIXED_POINT:
        write_codes(y, row, column, sums, rows, columns, MR_RESCALE_FIXED_POINT);
        break;
    }
}

void SIMD(quantise)(uint8_t *y, const float *x, int64_t count, const mr_quantiser *how)
{
    const bounds b = bounds_of(how);
    const bool away = how->ties_away;
    int64_t i = 0;
    for (; i + STRIP <= count; i += STRIP)
        ivec_store_bytes(y + i, to_codes(vec_load(x + i) / b.scale, &b, away),
                         to_codes(vec_load(x + i + LANES) / b.scale, &b, away));
    for (; i < count; i += LANES) {
        const ivec codes = to_codes(vec_load_part(x + i, part_of(count - i)) / b.scale, &b, away);
        store_some(y + i, codes, codes, mr_min(count - i, LANES));
    }
}

void SIMD(dequantise)(float *y, const uint8_t *x, int64_t count, uint8_t flip, int32_t zero,
                      float scale)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const ivec steps = (ivec_load_bytes(x + i) ^ ivec_set(flip)) - ivec_set((uint32_t)zero);
        vec_store(y + i, ivec_to_floats(steps) * vec_set(scale));
    }
    for (; i < count; i++)
        y[i] = (float)((x[i] ^ flip) - zero) * scale;
}

void SIMD(extend_range)(float *range, const float *x, int64_t count)
{
    enum {
        CHAINS = 4,
        BLOCK = CHAINS * LANES
    };
    vec least[CHAINS];
    vec most[CHAINS];
    UNROLL
    for (int j = 0; j < CHAINS; j++) {
        least[j] = vec_set(range[0]);
        most[j] = vec_set(range[1]);
    }
    int64_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK) {
        UNROLL
        for (int64_t j = 0; j < CHAINS; j++) {
            least[j] = vec_min(vec_load(x + i + j * LANES), least[j]);
            most[j] = vec_max(vec_load(x + i + j * LANES), most[j]);
        }
    }
    float rest[STRIP + BLOCK];
    vec_store(rest, vec_min(vec_min(least[0], least[1]), vec_min(least[2], least[3])));
    vec_store(rest + LANES, vec_max(vec_max(most[0], most[1]), vec_max(most[2], most[3])));
    memcpy(rest + STRIP, x + i, (size_t)(count - i) * sizeof *x);
    for (int64_t j = 0; j < STRIP + count - i; j++) {
        range[0] = rest[j] < range[0] ? rest[j] : range[0];
        range[1] = rest[j] > range[1] ? rest[j] : range[1];
    }
}
