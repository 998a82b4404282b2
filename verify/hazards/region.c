/* Two strided tensors share an address if a linear equation has a solution in bounded integers: one
 * unknown for each axis of each. The search fixes the unknown with the largest coefficient first,
 * and tries only values whose remainder the others can reach and divide. For the strides of real
 * tensors that is one or two values an axis, whatever their size. */
#include "verify/hazards/region.h"

#include <stdlib.h>

#include "base/checked.h"

enum {
    MAX_UNKNOWNS = 2 * MR_MAX_RANK,
    MAX_TRIALS = 1 << 22
};

bool mr_region_measurable(const mr_shape *shape)
{
    return mr_shape_known(shape) && mr_within(0, mr_shape_count(shape), INT64_MAX / 8);
}

mr_region mr_region_of(const mr_layout *layout, const mr_shape *shape)
{
    mr_layout forward = *layout;
    mr_shape unrepeated = *shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t stride = layout->strides[axis];
        if (stride == 0)
            unrepeated.dims[axis] = 1;
        if (stride < 0 && shape->dims[axis] != 1) {
            forward.offset += stride * (shape->dims[axis] - 1);
            forward.strides[axis] = -stride;
        }
    }
    int order[MR_MAX_RANK];
    mr_layout_order(order, &forward, &unrepeated);
    mr_layout merged;
    const mr_shape counts = mr_layout_merge(&merged, &forward, 1, &unrepeated, order);
    mr_region region = {.start = merged.offset, .rank = counts.rank};
    for (int axis = 0; axis < counts.rank; axis++) {
        region.counts[axis] = counts.dims[axis];
        region.strides[axis] = merged.strides[axis];
    }
    return region;
}

typedef struct unknown {
    int64_t coefficient; /* positive */
    int64_t most;        /* its values run from 0 to this */
    int64_t reach;       /* the largest sum of the unknowns after it */
    int64_t divisor;     /* of every such sum; 0 if there are none */
    int label;           /* for `accept` */
    bool reversed;       /* it stands for `most` less the caller's unknown */
} unknown;

/* The sum of coefficient * value over the unknowns is to be `total`. */
typedef struct equation {
    unknown unknowns[MAX_UNKNOWNS];
    int count;
    int64_t total;
    int trials;
    int64_t values[MAX_UNKNOWNS]; /* by label */
    bool (*accept)(const int64_t *values);
} equation;

/* Where any solution will do, unknowns with one coefficient count as one. */
static void add_unknown(equation *e, int64_t coefficient, int64_t count, int label)
{
    if (count == 1 || coefficient == 0)
        return;
    unknown added = {.coefficient = llabs(coefficient), .most = count - 1, .label = label};
    if (coefficient < 0) {
        added.reversed = true;
        e->total += added.coefficient * added.most;
    }
    for (int i = 0; i < e->count && !e->accept; i++)
        if (e->unknowns[i].coefficient == added.coefficient) {
            e->unknowns[i].most += added.most;
            return;
        }
    int at = e->count++;
    for (; at > 0 && e->unknowns[at - 1].coefficient < added.coefficient; at--)
        e->unknowns[at] = e->unknowns[at - 1];
    e->unknowns[at] = added;
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static mr_answer search(equation *e, int index, int64_t total)
{
    if (index == e->count)
        return total == 0 && (!e->accept || e->accept(e->values)) ? MR_YES : MR_NO;
    const unknown *u = &e->unknowns[index];
    int64_t divisor = common_divisor(u->coefficient, u->divisor);
    if (total < 0 || total % divisor != 0)
        return MR_NO;
    int64_t first = total > u->reach ? mr_ceil_div(total - u->reach, u->coefficient) : 0;
    int64_t last = mr_min(u->most, total / u->coefficient);
    int64_t step = 1;
    for (int64_t value = first; value <= last; value += step) {
        if (++e->trials > MAX_TRIALS)
            return MR_MAYBE;
        int64_t rest = total - value * u->coefficient;
        if (u->divisor != 0 && rest % u->divisor != 0)
            continue;
        step = mr_max(u->divisor / divisor, 1);
        e->values[u->label] = u->reversed ? u->most - value : value;
        mr_answer found = search(e, index + 1, rest);
        if (found != MR_NO)
            return found;
    }
    return MR_NO;
}

static mr_answer solve(equation *e)
{
    for (int i = e->count - 2; i >= 0; i--) {
        const unknown *next = &e->unknowns[i + 1];
        e->unknowns[i].reach = next->reach + next->coefficient * next->most;
        e->unknowns[i].divisor = common_divisor(next->coefficient, next->divisor);
    }
    return search(e, 0, e->total);
}

mr_answer mr_regions_overlap(const mr_region *a, const mr_region *b)
{
    equation e = {.total = b->start - a->start};
    for (int axis = 0; axis < a->rank; axis++)
        add_unknown(&e, a->strides[axis], a->counts[axis], 0);
    for (int axis = 0; axis < b->rank; axis++)
        add_unknown(&e, -b->strides[axis], b->counts[axis], 0);
    return solve(&e);
}

static bool positions_differ(const int64_t *values)
{
    for (int axis = 0; axis < MR_MAX_RANK; axis++)
        if (values[axis] != values[MR_MAX_RANK + axis])
            return true;
    return false;
}

static bool repeats_an_axis(const mr_layout *layout, const mr_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && layout->strides[axis] == 0)
            return true;
    return false;
}

mr_answer mr_strides_cross(const mr_layout *a, const mr_layout *b, const mr_shape *shape)
{
    mr_region first = mr_region_of(a, shape);
    mr_region second = mr_region_of(b, shape);
    mr_answer overlap = mr_regions_overlap(&first, &second);
    if (overlap != MR_YES || repeats_an_axis(a, shape) || repeats_an_axis(b, shape))
        return overlap;
    /* A row and a column may meet only where both are at the same position. */
    equation e = {.total = b->offset - a->offset, .accept = positions_differ};
    for (int axis = 0; axis < shape->rank; axis++) {
        add_unknown(&e, a->strides[axis], shape->dims[axis], axis);
        add_unknown(&e, -b->strides[axis], shape->dims[axis], MR_MAX_RANK + axis);
    }
    return solve(&e);
}

mr_answer mr_strides_distinct(const mr_layout *layout, const mr_shape *shape)
{
    if (mr_shape_count(shape) == 0)
        return MR_YES;
    if (repeats_an_axis(layout, shape))
        return MR_NO;
    mr_region region = mr_region_of(layout, shape);
    int64_t reach = 0;
    for (int axis = region.rank - 1; axis >= 0; axis--) {
        if (region.strides[axis] <= reach) {
            mr_answer crosses = mr_strides_cross(layout, layout, shape);
            if (crosses == MR_MAYBE)
                return MR_MAYBE;
            return crosses == MR_YES ? MR_NO : MR_YES;
        }
        reach += region.strides[axis] * (region.counts[axis] - 1);
    }
    return MR_YES;
}
