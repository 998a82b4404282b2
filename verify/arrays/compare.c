#include "verify/arrays/compare.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "engine/graph/convert.h"

mr_bounds mr_bounds_for(mr_dtype dtype, const mr_tolerance *tolerance)
{
    const mr_dtype allowed = mr_dtype_in(dtype, MR_FLOATS) ? tolerance->precision : dtype;
    mr_bounds bounds = {0};
    if (dtype == MR_BF16 || allowed == MR_BF16)
        bounds = (mr_bounds){.rtol = 5e-2, .atol = 1e-2};
    else if (dtype == MR_F16 || allowed == MR_F16)
        bounds = (mr_bounds){.rtol = 1e-2, .atol = 1e-3};
    else if (dtype == MR_F32 || dtype == MR_F64)
        bounds = (mr_bounds){.rtol = 1e-4, .atol = 1e-5};
    return mr_bounds_with(bounds, dtype, tolerance);
}

mr_bounds mr_bounds_with(mr_bounds bounds, mr_dtype dtype, const mr_tolerance *tolerance)
{
    if (dtype == MR_BOOL || (tolerance->only != MR_DTYPE_UNKNOWN && tolerance->only != dtype))
        return bounds;
    if (tolerance->has_rtol && mr_dtype_is_float(dtype))
        bounds.rtol = tolerance->rtol;
    if (tolerance->has_atol)
        bounds.atol = tolerance->atol;
    return bounds;
}

mr_dtype mr_element_dtype(const mr_array *array)
{
    return array->kind == MR_SEQUENCE && array->item_count > 0 ? array->items[0].dtype
                                                               : array->dtype;
}

/* Exact even for 64-bit integers that a double cannot tell apart. */
static double integer_distance(const mr_array *a, const mr_array *b, int64_t index)
{
    const int64_t x = mr_get_int(a->data, a->dtype, index);
    const int64_t y = mr_get_int(b->data, b->dtype, index);
    const bool x_is_larger = a->dtype == MR_U64 ? (uint64_t)x > (uint64_t)y : x > y;
    return (double)(x_is_larger ? (uint64_t)x - (uint64_t)y : (uint64_t)y - (uint64_t)x);
}

typedef struct deviation {
    double error;
    double excess; /* over the bound */
    bool differs;
} deviation;

static deviation deviation_at(const mr_array *actual, const mr_array *expected, int64_t index,
                              mr_bounds bounds)
{
    if (!mr_dtype_is_float(expected->dtype)) {
        const double error = integer_distance(actual, expected, index);
        return (deviation){error, error - bounds.atol, error > bounds.atol};
    }
    const double x = mr_get_double(actual->data, actual->dtype, index);
    const double y = mr_get_double(expected->data, expected->dtype, index);
    if (x == y)
        return (deviation){.differs = bounds.bits && !signbit(x) != !signbit(y)};
    if (isnan(x) && isnan(y))
        return (deviation){0};
    if (!isfinite(x) || !isfinite(y))
        return (deviation){(double)INFINITY, (double)INFINITY, true};
    const double error = fabs(x - y);
    const double bound = bounds.atol + bounds.rtol * fabs(y);
    return (deviation){error, error - bound, error > bound};
}

static void spell_element(char *out, size_t size, const mr_array *array, int64_t index)
{
    if (mr_dtype_is_float(array->dtype))
        (void)snprintf(out, size, "%.*g", array->dtype == MR_F64 ? 17 : 9,
                       mr_get_double(array->data, array->dtype, index));
    else
        (void)snprintf(out, size, array->dtype == MR_U64 ? "%" PRIu64 : "%" PRId64,
                       mr_get_int(array->data, array->dtype, index));
}

static void spell_form(char *out, size_t size, const mr_array *array)
{
    if (array->kind == MR_SEQUENCE)
        (void)snprintf(out, size, "a sequence of %" PRId64, array->item_count);
    else if (array->kind == MR_NOTHING)
        (void)snprintf(out, size, "an empty optional");
    else
        (void)snprintf(out, size, "%s", mr_array_label(array).text);
}

static bool same_form(const mr_array *a, const mr_array *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == MR_DENSE)
        return a->dtype == b->dtype && mr_shape_same(&a->shape, &b->shape);
    return a->kind != MR_SEQUENCE || a->item_count == b->item_count;
}

void mr_comparison_point_at(mr_comparison *c, const mr_array *actual, const mr_array *expected,
                            int64_t item, int64_t index)
{
    spell_element(c->actual, sizeof c->actual, actual, index);
    spell_element(c->expected, sizeof c->expected, expected, index);
    c->verdict = MR_OTHER_VALUES;
    c->item = item;
    c->index.rank = expected->shape.rank;
    for (int axis = expected->shape.rank - 1; axis >= 0; axis--) {
        c->index.dims[axis] = index % expected->shape.dims[axis];
        index /= expected->shape.dims[axis];
    }
}

static void compare_dense(mr_comparison *c, double *worst_excess, const mr_array *actual,
                          const mr_array *expected, int64_t item)
{
    const int64_t count = mr_shape_count(&expected->shape);
    c->compared += count;
    if (mr_array_identical(actual, expected))
        return;
    int64_t worst = -1;
    for (int64_t i = 0; i < count; i++) {
        const deviation d = deviation_at(actual, expected, i, c->bounds);
        if (d.error > c->max_error)
            c->max_error = d.error;
        c->differing += d.differs;
        if (d.differs && d.excess > *worst_excess) {
            *worst_excess = d.excess;
            worst = i;
        }
    }
    if (worst >= 0)
        mr_comparison_point_at(c, actual, expected, item, worst);
}

static bool check_form(mr_comparison *c, const mr_array *actual, const mr_array *expected,
                       int64_t item)
{
    if (same_form(actual, expected))
        return true;
    *c = (mr_comparison){.verdict = MR_OTHER_FORM, .bounds = c->bounds, .item = item};
    spell_form(c->actual, sizeof c->actual, actual);
    spell_form(c->expected, sizeof c->expected, expected);
    return false;
}

mr_comparison mr_compare(const mr_array *actual, const mr_array *expected, mr_bounds bounds)
{
    mr_comparison c = {.bounds = bounds.bits ? (mr_bounds){.bits = true} : bounds, .item = -1};
    double worst_excess = -1;
    if (!actual) {
        c.verdict = MR_MISSING;
        return c;
    }
    if (!check_form(&c, actual, expected, -1))
        return c;
    if (expected->kind == MR_DENSE)
        compare_dense(&c, &worst_excess, actual, expected, -1);
    for (int64_t i = 0; expected->kind == MR_SEQUENCE && i < expected->item_count; i++) {
        if (!check_form(&c, &actual->items[i], &expected->items[i], i))
            break;
        compare_dense(&c, &worst_excess, &actual->items[i], &expected->items[i], i);
    }
    return c;
}

static void describe_values(mr_text *out, const mr_comparison *c)
{
    mr_text_format(out, "%" PRId64 " of %" PRId64 " elements differ", c->differing, c->compared);
    if (c->bounds.bits)
        mr_text_add(out, " in their bits");
    else if (c->bounds.rtol == 0 && c->bounds.atol == 0)
        mr_text_add(out, " where they must be equal");
    else
        mr_text_format(out, " by more than atol %g + rtol %g * |expected|", c->bounds.atol,
                       c->bounds.rtol);
    mr_text_add(out, "; worst at ");
    if (c->item >= 0)
        mr_text_format(out, "item %" PRId64 " ", c->item);
    mr_text_format(out, "%s: %s, expected %s", mr_shape_label(&c->index).text, c->actual,
                   c->expected);
}

void mr_comparison_describe(mr_text *out, const mr_comparison *comparison)
{
    switch (comparison->verdict) {
    case MR_MATCHES:
        mr_text_add(out, "matches");
        break;
    case MR_MISSING:
        mr_text_add(out, "missing");
        break;
    case MR_OTHER_FORM:
        if (comparison->item >= 0)
            mr_text_format(out, "item %" PRId64 " has ", comparison->item);
        mr_text_format(out, "another type or shape: %s, expected %s", comparison->actual,
                       comparison->expected);
        break;
    case MR_OTHER_VALUES:
        describe_values(out, comparison);
        break;
    }
}
