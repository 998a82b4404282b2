#include "verify/noise/deviation.h"

#include <float.h>
#include <math.h>

#include "base/checked.h"
#include "engine/graph/convert.h"

enum {
    /* Masked values are at least 2^10, and nothing lies in the six binades below them. */
    LEAST_MASK_EXPONENT = 10,
    MASK_GAP = 6,
    CHUNK = 512
};

/* Reads up to CHUNK elements. */
static void read_chunk(double *out, const mr_array *array, int64_t first)
{
    const int64_t count = mr_min(CHUNK, mr_shape_count(&array->shape) - first);
    if (array->dtype == MR_F32) {
        for (int64_t i = 0; i < count; i++)
            out[i] = (double)((const float *)array->data)[first + i];
    } else if (array->dtype == MR_I8 || array->dtype == MR_U8) {
        mr_convert(out, MR_F64, (const char *)array->data + first, array->dtype, count);
    } else {
        for (int64_t i = 0; i < count; i++)
            out[i] = mr_get_double(array->data, array->dtype, first + i);
    }
}

mr_deviation mr_deviation_within(const mr_array *array, const mr_array *reference, double from,
                                 double to)
{
    if (array->kind != MR_DENSE || reference->kind != MR_DENSE ||
        !mr_shape_same(&array->shape, &reference->shape))
        return (mr_deviation){.unlike = true};
    mr_deviation d = {0};
    const int64_t count = mr_shape_count(&reference->shape);
    double xs[CHUNK] = {0};
    double ys[CHUNK] = {0};
    for (int64_t i = 0; i < count; i++) {
        if (i % CHUNK == 0) {
            read_chunk(xs, array, i);
            read_chunk(ys, reference, i);
        }
        const double x = xs[i % CHUNK];
        const double y = ys[i % CHUNK];
        if (!isfinite(x) || !isfinite(y)) {
            d.unlike |= x != y && !(isnan(x) && isnan(y));
        } else if (fabs(y) >= from && fabs(y) < to) {
            d.count++;
            d.rms += (x - y) * (x - y);
            d.signal_rms += y * y;
            d.largest = fabs(x - y) > d.largest ? fabs(x - y) : d.largest;
            d.signal_largest = fabs(y) > d.signal_largest ? fabs(y) : d.signal_largest;
        }
    }
    /* A sum of float64 squares may have overflowed. */
    d.rms = d.count ? fmin(sqrt(d.rms / (double)d.count), d.largest) : 0;
    d.signal_rms = d.count ? fmin(sqrt(d.signal_rms / (double)d.count), d.signal_largest) : 0;
    return d;
}

double mr_relative_deviation(const mr_array *array, const mr_array *reference)
{
    const mr_deviation d = mr_deviation_within(array, reference, 0, mr_mask_threshold(reference));
    if (d.unlike)
        return (double)INFINITY;
    return d.rms > 0 ? d.rms / fmax(d.rms, d.signal_rms) : 0;
}

double mr_mask_threshold(const mr_array *array)
{
    bool held[DBL_MAX_EXP] = {false}; /* by exponent; the first stands for all below it too */
    const int64_t count = array->kind == MR_DENSE ? mr_shape_count(&array->shape) : 0;
    double values[CHUNK] = {0};
    for (int64_t i = 0; i < count; i++) {
        if (i % CHUNK == 0)
            read_chunk(values, array, i);
        const double size = fabs(values[i % CHUNK]);
        if (size > 0 && isfinite(size))
            held[size < 2 ? 0 : ilogb(size)] = true;
    }
    for (int exponent = 0, below = -1; exponent < DBL_MAX_EXP; exponent++) {
        if (!held[exponent])
            continue;
        if (below >= 0 && exponent >= LEAST_MASK_EXPONENT && exponent - below > MASK_GAP)
            return ldexp(1, exponent);
        below = exponent;
    }
    return (double)INFINITY;
}
