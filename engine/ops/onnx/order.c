/* Operators that rank or search elements. Ties always go to the lower index. */
#include <inttypes.h>
#include <math.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"
#include "engine/op/loops/number.h"
#include "engine/op/loops/sort.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    COMPARISON_COST = 32
};

/* `count` items, and after them the spare room for sorting as many. */
static mr_ranked *new_ranking(const mr_call *call, int64_t count)
{
    return mr_arena_buffer(call->scratch, (size_t)(count + count / 2), sizeof(mr_ranked));
}

static void sort_by_key(mr_ranked *items, mr_ranked *spare, int64_t count)
{
    mr_loop_sort(items, spare, count, mr_by_key, NULL, COMPARISON_COST);
}

static void int64_after_first(mr_call *call)
{
    for (int slot = 1; slot < call->out_count; slot++) {
        if (call->out[slot])
            call->out[slot]->dtype = MR_I64;
    }
}

static mr_status infer_top(mr_call *call, mr_error *err)
{
    mr_shape shape = call->in[0]->shape;
    mr_ints k;
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, -1, err));
    MR_TRY(mr_call_ints(&k, call, "k", 1, err));
    if (k.count != 1 && k.count != MR_UNKNOWN)
        return mr_fail(err, MR_INVALID, "k must be one number");
    if (k.known && (k.values[0] < 0 || (shape.dims[axis] >= 0 && k.values[0] > shape.dims[axis])))
        return mr_fail(err, MR_INVALID, "k=%" PRId64 " is out of range for axis %d of %s",
                       k.values[0], axis, mr_shape_label(&shape).text);
    shape.dims[axis] = k.known ? k.values[0] : MR_UNKNOWN;
    for (int slot = 0; slot < call->out_count; slot++) {
        if (call->out[slot])
            call->out[slot]->shape = shape;
    }
    return MR_OK;
}

/* Leaves the k first of a line in `best`, which has room for 2k. Each time that fills, the worse
 * half goes, and what is no better than the kth is not let in again. */
static void rank_line(mr_ranked *best, int64_t k, const mr_array *x, int64_t first, mr_around at,
                      bool largest)
{
    int64_t count = 0;
    for (int64_t i = 0; i < at.length; i++) {
        if (i % 256 == 255 && mr_should_stop(256 * COMPARISON_COST))
            return;
        const uint64_t key = mr_number_key(x, first + i * at.inner) ^ (largest ? UINT64_MAX : 0);
        if (i >= 2 * k && key >= best[k - 1].key)
            continue;
        best[count++] = (mr_ranked){key, i};
        if (count == 2 * k) {
            sort_by_key(best, best + 2 * k, count);
            count = k;
        }
    }
    sort_by_key(best, best + 2 * k, count);
}

static mr_status run_top(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *values = mr_call_output(call, 0);
    const mr_array *indices = mr_call_output(call, 1);
    const bool largest = mr_node_int(call->node, "largest", 1) != 0;
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, -1, err));
    const mr_around at = mr_shape_around(&x->shape, axis);
    const int64_t k = mr_input_int(call, 1, mr_node_int(call->node, "k", 0));
    mr_ranked *best = new_ranking(call, 2 * k);
    if (!best)
        return mr_no_memory(err);
    for (int64_t line = 0; line < at.outer * at.inner; line++) {
        const int64_t first = line / at.inner * at.length * at.inner + line % at.inner;
        rank_line(best, k, x, first, at, largest);
        if (mr_should_stop(at.length * COMPARISON_COST))
            break;
        for (int64_t i = 0; i < k; i++) {
            const int64_t to = (line / at.inner * k + i) * at.inner + line % at.inner;
            if (values)
                mr_number_store(values, to, mr_number_load(x, first + best[i].index * at.inner));
            if (indices)
                mr_set_int(indices->data, MR_I64, to, best[i].index);
        }
    }
    return MR_OK;
}

static mr_status infer_unique(mr_call *call, mr_error *err)
{
    mr_shape shape;
    int axis = 0;
    MR_TRY(mr_call_axis_or_flat(&shape, &axis, call, err));
    const int64_t length = shape.dims[axis];
    shape.dims[axis] = MR_UNKNOWN;
    for (int slot = 0; slot < call->out_count; slot++) {
        if (call->out[slot])
            call->out[slot]->shape =
                slot == 0 ? shape : (mr_shape){1, {slot == 2 ? length : MR_UNKNOWN}};
    }
    return MR_OK;
}

typedef struct slicing {
    const mr_array *x;
    mr_around at;
} slicing;

static int compare_contents(const slicing *slices, int64_t a, int64_t b)
{
    const mr_around at = slices->at;
    for (int64_t i = 0; i < at.outer * at.inner; i++) {
        const int64_t first = i / at.inner * at.length * at.inner + i % at.inner;
        const uint64_t left = mr_number_key(slices->x, first + a * at.inner);
        const uint64_t right = mr_number_key(slices->x, first + b * at.inner);
        if (left != right)
            return left < right ? -1 : 1;
    }
    return 0;
}

static int compare_slices(const mr_ranked *a, const mr_ranked *b, const void *context)
{
    const int order = compare_contents(context, a->index, b->index);
    return order != 0 ? order : mr_by_key(a, b, NULL);
}

/* Orders the slices so that equal ones are together, with one key, and the first of them leads.
 * Returns the number of keys. */
static int64_t group_slices(mr_ranked *order, slicing *slices, bool sorted)
{
    const int64_t length = slices->at.length;
    int64_t count = 0;
    if (length == 0) /* the other axes of an empty tensor may be of any size */
        return 0;
    for (int64_t i = 0; i < length; i++) {
        if (!mr_keeps_going(i))
            return 0;
        order[i] = (mr_ranked){0, i};
    }
    const int64_t cost = COMPARISON_COST * (4 + slices->at.outer * slices->at.inner);
    mr_loop_sort(order, order + length, length, compare_slices, slices, cost);
    for (int64_t i = 0; i < length && !mr_should_stop(cost); i++) {
        if (i > 0 && compare_contents(slices, order[i - 1].index, order[i].index) == 0) {
            order[i].key = order[i - 1].key;
            continue;
        }
        order[i].key = (uint64_t)(sorted ? count : order[i].index);
        count++;
    }
    sort_by_key(order, order + length, length);
    return count;
}

static void store_if_wanted(mr_call *call, int slot, int64_t index, int64_t value)
{
    if (mr_call_output(call, slot))
        mr_set_int(call->out[slot]->data, MR_I64, index, value);
}

static void copy_slice(const mr_array *y, int64_t to, int64_t count, const slicing *slices,
                       int64_t from)
{
    const mr_around at = slices->at;
    for (int64_t outer = 0; at.inner > 0 && outer < at.outer; outer++)
        mr_copy_row(mr_element(y, (outer * count + to) * at.inner), 1,
                    mr_element(slices->x, (outer * at.length + from) * at.inner), 1, at.inner,
                    mr_dtype_size(y->dtype));
}

static mr_status run_unique(mr_call *call, mr_error *err)
{
    mr_shape shape;
    int axis = 0;
    MR_TRY(mr_call_axis_or_flat(&shape, &axis, call, err));
    slicing slices = {call->in[0], mr_shape_around(&shape, axis)};
    mr_ranked *order = new_ranking(call, slices.at.length);
    if (!order)
        return mr_no_memory(err);
    const int64_t count = group_slices(order, &slices, mr_node_int(call->node, "sorted", 1) != 0);
    MR_TRY(mr_budget_check(err));
    for (int slot = 0; slot < call->out_count; slot++) {
        if (call->out[slot] && slot != 2) {
            call->out[slot]->shape.dims[slot == 0 ? axis : 0] = count;
            MR_TRY(mr_call_allocate(call, slot, err));
        }
    }
    for (int64_t i = 0, group = -1, leader = 0; i < slices.at.length && mr_keeps_going(i); i++) {
        if (i == 0 || order[i].key != order[leader].key) {
            leader = i;
            store_if_wanted(call, 1, ++group, order[i].index);
            if (mr_call_output(call, 0))
                copy_slice(call->out[0], group, count, &slices, order[i].index);
        }
        store_if_wanted(call, 2, order[i].index, group);
        store_if_wanted(call, 3, group, i - leader + 1);
    }
    return MR_OK;
}

static mr_status infer_nonzero(mr_call *call, mr_error *err)
{
    (void)err;
    call->out[0]->shape = (mr_shape){2, {call->in[0]->shape.rank, MR_UNKNOWN}};
    return MR_OK;
}

static mr_status run_nonzero(mr_call *call, mr_error *err)
{
    const mr_shape *shape = &call->in[0]->shape;
    const int64_t count = mr_shape_count(shape);
    const uint8_t *set = NULL;
    MR_TRY(mr_input_as(&set, call, 0, MR_BOOL, err));
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found += set[i] != 0;
    call->out[0]->shape.dims[1] = found;
    MR_TRY(mr_call_allocate(call, 0, err));
    int64_t *y = call->out[0]->data;
    int64_t index[MR_MAX_RANK] = {0};
    for (int64_t i = 0, column = 0; i < count && mr_keeps_going(i); column += set[i++] != 0) {
        for (int axis = 0; set[i] && axis < shape->rank; axis++)
            y[axis * found + column] = index[axis];
        mr_index_next(index, shape->dims, shape->rank);
    }
    return MR_OK;
}

static mr_status infer_suppression(mr_call *call, mr_error *err)
{
    const int64_t *boxes = call->in[0]->shape.dims;
    MR_TRY(mr_expect_shape(call, 0, (mr_shape){3, {MR_UNKNOWN, MR_UNKNOWN, 4}}, err));
    MR_TRY(mr_expect(call, 1, MR_ONLY(MR_F32), 3, err));
    MR_TRY(mr_expect_shape(call, 1, (mr_shape){3, {boxes[0], MR_UNKNOWN, boxes[1]}}, err));
    for (int slot = 2; slot < call->in_count; slot++)
        MR_TRY(mr_expect(call, slot, slot == 2 ? MR_INDEX_TYPES : MR_FLOATS, MR_ONE_ELEMENT, err));
    call->out[0]->shape = (mr_shape){2, {MR_UNKNOWN, 3}};
    return MR_OK;
}

/* A box is two corners in any order, or a centre and a size. */
static void extent_of(float *low, float *high, const float *box, int axis, bool centred)
{
    *low = centred ? box[axis] - box[axis + 2] / 2 : fminf(box[axis], box[axis + 2]);
    *high = centred ? box[axis] + box[axis + 2] / 2 : fmaxf(box[axis], box[axis + 2]);
}

/* The intersection over the union. */
static float overlap(const float *a, const float *b, bool centred)
{
    float areas[2] = {1, 1};
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low[2];
        float high[2];
        extent_of(&low[0], &high[0], a, axis, centred);
        extent_of(&low[1], &high[1], b, axis, centred);
        areas[0] *= high[0] - low[0];
        areas[1] *= high[1] - low[1];
        shared *= fmaxf(fminf(high[0], high[1]) - fmaxf(low[0], low[1]), 0);
    }
    return shared > 0 ? shared / (areas[0] + areas[1] - shared) : 0;
}

/* Puts the boxes that are kept for one class of one image at `kept`, and returns their number. */
static int64_t suppress(mr_ranked *kept, const mr_call *call, int64_t line)
{
    const mr_array *scores = call->in[1];
    const int64_t length = scores->shape.dims[2];
    const float *boxes = mr_element(call->in[0], line / scores->shape.dims[1] * length * 4);
    const bool centred = mr_node_int(call->node, "center_point_box", 0) != 0;
    const int64_t most = mr_input_int(call, 2, 0);
    const double most_overlap = mr_input_real(call, 3, 0);
    const double least_score = mr_input_real(call, 4, 0);
    int64_t candidates = 0;
    for (int64_t i = line * length; i < (line + 1) * length; i++) {
        if (!mr_call_input(call, 4) || mr_number_load(scores, i).real > least_score)
            kept[candidates++] = (mr_ranked){~mr_number_key(scores, i), i - line * length};
    }
    sort_by_key(kept, kept + length, candidates);
    int64_t count = 0;
    for (int64_t i = 0; i < candidates && count < most && !mr_should_stop(64 * (count + 1)); i++) {
        const float *box = boxes + 4 * kept[i].index;
        bool covered = false;
        for (int64_t k = 0; k < count && !covered; k++)
            covered = overlap(box, boxes + 4 * kept[k].index, centred) > most_overlap;
        if (!covered)
            kept[count++] = (mr_ranked){(uint64_t)line, kept[i].index};
    }
    return count;
}

static mr_status run_suppression(mr_call *call, mr_error *err)
{
    const mr_shape *scores = &call->in[1]->shape;
    const int64_t score_count = mr_shape_count(scores);
    mr_ranked *kept = new_ranking(call, score_count);
    if (!kept)
        return mr_no_memory(err);
    int64_t count = 0;
    for (int64_t line = 0; score_count > 0 && line < score_count / scores->dims[2]; line++) {
        MR_TRY(mr_budget_check(err));
        count += suppress(kept + count, call, line);
    }
    call->out[0]->shape.dims[0] = count;
    MR_TRY(mr_call_allocate(call, 0, err));
    int64_t *y = call->out[0]->data;
    for (int64_t i = 0; i < count; i++) {
        *y++ = (int64_t)kept[i].key / scores->dims[1];
        *y++ = (int64_t)kept[i].key % scores->dims[1];
        *y++ = kept[i].index;
    }
    return MR_OK;
}

#define TOP_K(opset, inputs)                                                                       \
    .name = "TopK", .since = (opset), .min_inputs = (inputs), .max_inputs = (inputs),              \
    .max_outputs = 2, .dtypes = MR_NUMBERS, .result_types = int64_after_first, .infer = infer_top, \
    .run = run_top, .arithmetic = MR_RANKS

const mr_op mr_ops_order[] = {
    {TOP_K(1, 1), .attrs = "axis:i k:i"},
    {TOP_K(10, 2), .attrs = "axis:i largest:i sorted:i",
     MR_DOMAINS({MR_OPERAND(1), MR_LENGTHS, .attr = "axis", .axis = -1})},
    {.name = "Unique",
     .since = 11,
     .min_inputs = 1,
     .max_inputs = 1,
     .max_outputs = 4,
     .attrs = "axis:i sorted:i",
     .dtypes = MR_NUMBERS | MR_ONLY(MR_BOOL),
     .result_types = int64_after_first,
     .infer = infer_unique,
     .run = run_unique},
    {.name = "NonZero",
     .since = 9,
     .min_inputs = 1,
     .max_inputs = 1,
     .dtypes = MR_NUMBERS | MR_ONLY(MR_BOOL),
     .flags = MR_OP_CHEAP,
     .result_types = mr_result_int64,
     .infer = infer_nonzero,
     .run = run_nonzero},
    {.name = "NonMaxSuppression",
     .since = 10,
     .min_inputs = 2,
     .max_inputs = 5,
     .attrs = "center_point_box:i",
     .dtypes = MR_ONLY(MR_F32),
     .result_types = mr_result_int64,
     .infer = infer_suppression,
     .run = run_suppression,
     .arithmetic = MR_RANKS},
    {0},
};
