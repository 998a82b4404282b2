/* A few runs say little about one element, whose errors may all be small by chance. So its noise
 * alone is taken with a wide margin, and that of a channel, row or column with a narrower one.
 *
 * Where rounding makes values jump, as across a threshold, no place is safe from that. A perturbed
 * run is then an outlier among the others, and the output is only judged as a whole. */
#include "verify/noise/local.h"

#include <math.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "verify/noise/noise.h"

enum {
    ELEMENT_MARGIN = 300,
    SLICE_MARGIN = 8,
    LEAST_SLICE = 32, /* elements */
    SLICE_SAMPLE = 256
};

typedef struct search {
    const mr_local_noise *noise;
    bool by_slices;
    const mr_array *left_out; /* one of the runs, or NULL */
} search;

static double value_at(const mr_array *array, int64_t index)
{
    return mr_get_double(array->data, array->dtype, index);
}

static double element_noise(const search *s, int64_t index)
{
    const double value = value_at(s->noise->reference, index);
    double worst = fabs(value) * s->noise->relative;
    for (size_t i = 0; i < s->noise->run_count; i++)
        if (s->noise->runs[i] != s->left_out)
            worst = fmax(worst, fabs(value_at(s->noise->runs[i], index) - value));
    return worst;
}

/* Of the elements that share this one's place on an axis. It stops once it has reached `enough`. */
static double slice_noise(const search *s, int64_t index, int axis, double enough)
{
    const mr_shape *shape = &s->noise->reference->shape;
    const int64_t length = shape->dims[axis];
    const int64_t inner = mr_shape_product(shape, axis + 1, shape->rank);
    const int64_t count = mr_shape_count(shape) / length;
    if (count < LEAST_SLICE || length == 1)
        return (double)INFINITY;
    const int64_t place = index / inner % length;
    const int64_t taken = mr_min(count, SLICE_SAMPLE);
    double worst = element_noise(s, index);
    for (int64_t i = 0; i < taken && worst < enough; i++) {
        /* The last term keeps the sample from lying in one column. */
        const int64_t k = i * count / taken + i % (count / taken);
        worst = fmax(worst, element_noise(s, (k / inner * length + place) * inner + k % inner));
    }
    return worst;
}

static double noise_at(const search *s, int64_t index, double error)
{
    if (!s->by_slices)
        return ELEMENT_MARGIN * element_noise(s, index);
    const double enough = error / (MR_NOISE_LIMIT * SLICE_MARGIN);
    double quietest = (double)INFINITY;
    if (element_noise(s, index) < enough)
        for (int axis = 0; axis < s->noise->reference->shape.rank; axis++)
            quietest = fmin(quietest, slice_noise(s, index, axis, enough));
    return SLICE_MARGIN * quietest;
}

static mr_outlier find(const search *s, const mr_array *actual, const mr_array *expected)
{
    mr_outlier found = {.index = -1};
    const int64_t count = mr_shape_count(&expected->shape);
    for (int64_t i = 0; i < count; i++) {
        const double error = fabs(value_at(actual, i) - value_at(expected, i));
        if (!(error > MR_NOISE_LIMIT * s->noise->least && error > 2 * found.error))
            continue;
        const double noise = noise_at(s, i, error);
        if (error > MR_NOISE_LIMIT * noise)
            found = (mr_outlier){i, error, fmax(noise, s->noise->least)};
    }
    return found;
}

static bool runs_agree(search s)
{
    for (size_t i = 0; i < s.noise->run_count; i++) {
        s.left_out = s.noise->runs[i];
        if (find(&s, s.left_out, s.noise->reference).index >= 0)
            return false;
    }
    return true;
}

mr_outlier mr_find_outlier(const mr_local_noise *noise, const mr_array *actual,
                           const mr_array *expected)
{
    const search searches[] = {{noise, true, NULL}, {noise, false, NULL}};
    for (size_t i = 0; i < MR_COUNT(searches); i++) {
        const mr_outlier found = find(&searches[i], actual, expected);
        if (found.index >= 0 && runs_agree(searches[i]))
            return found;
    }
    return (mr_outlier){.index = -1};
}
