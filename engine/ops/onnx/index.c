/* Gathering and scattering. Each form of indexing first becomes a list of checked offsets into
 * the data; a gather then reads the runs at those offsets, and a scatter writes them in order. */
#include <inttypes.h>
#include <math.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"
#include "engine/op/loops/number.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

/* `count` runs of `length` elements, taken `repeats` times at intervals of `interval`. */
typedef struct runs {
    int64_t *offsets;
    int64_t count;
    int64_t length;
    int64_t repeats;
    int64_t interval;
} runs;

/* One form of indexing: the shape of what it selects, and where that lies. */
typedef struct indexing {
    mr_status (*shape)(mr_shape *out, const mr_call *call, mr_error *err);
    mr_status (*locate)(runs *out, const mr_call *call, mr_error *err);
} indexing;

static mr_status new_runs(runs *out, const mr_call *call, int64_t count, int64_t length,
                          mr_error *err)
{
    mr_array offsets;
    MR_TRY(mr_scratch_array(&offsets, call, MR_I64, &(mr_shape){1, {count}}, err));
    *out = (runs){offsets.data, count, length, 1, 0};
    return MR_OK;
}

static mr_status read_index(int64_t *out, const mr_call *call, int64_t position, int axis,
                            mr_error *err)
{
    if (!mr_keeps_going(position))
        return mr_budget_check(err);
    const mr_array *indices = call->in[1];
    return mr_index(out, mr_get_int(indices->data, indices->dtype, position),
                    call->in[0]->shape.dims[axis], err);
}

static mr_status shape_of_slices(mr_shape *out, const mr_call *call, mr_error *err)
{
    const mr_shape *data = &call->in[0]->shape;
    const mr_shape *indices = &call->in[1]->shape;
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, 0, err));
    *out = *data;
    out->rank = axis;
    MR_TRY(mr_shape_append(out, indices, 0, indices->rank, err));
    return mr_shape_append(out, data, axis + 1, data->rank, err);
}

static mr_status locate_slices(runs *out, const mr_call *call, mr_error *err)
{
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, 0, err));
    const mr_around data = mr_shape_around(&call->in[0]->shape, axis);
    MR_TRY(new_runs(out, call, mr_shape_count(&call->in[1]->shape), data.inner, err));
    out->repeats = data.outer;
    out->interval = data.length * data.inner;
    for (int64_t i = 0; i < out->count; i++) {
        MR_TRY(read_index(&out->offsets[i], call, i, axis, err));
        out->offsets[i] *= data.inner;
    }
    return MR_OK;
}

/* With a scalar index, Gather drops an axis as x[i] does. */
static bool view_slices(mr_layout *layout, const mr_call *call, int result)
{
    (void)result;
    const mr_shape *data = &call->in[0]->shape;
    const mr_array *index = call->in[1];
    mr_error ignored;
    int axis = 0;
    int64_t at = 0;
    if (index->shape.rank != 0 || !index->data || !mr_dtype_in(index->dtype, MR_INDEX_TYPES) ||
        mr_call_axis(&axis, call, 0, &ignored) != MR_OK || data->dims[axis] < 0 ||
        read_index(&at, call, 0, axis, &ignored) != MR_OK ||
        !mr_mul(&at, at, layout->strides[axis]) || !mr_add(&layout->offset, layout->offset, at))
        return false;
    for (; axis + 1 < data->rank; axis++)
        layout->strides[axis] = layout->strides[axis + 1];
    return true;
}

static mr_status shape_of_elements(mr_shape *out, const mr_call *call, mr_error *err)
{
    const mr_shape *data = &call->in[0]->shape;
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, 0, err));
    MR_TRY(mr_expect(call, 1, MR_INDEX_TYPES, data->rank, err));
    *out = call->in[1]->shape;
    for (int other = 0; other < data->rank; other++) {
        if (other != axis && data->dims[other] >= 0 && out->dims[other] > data->dims[other])
            return mr_fail(err, MR_INVALID, "indices of shape %s reach outside data of shape %s",
                           mr_shape_label(out).text, mr_shape_label(data).text);
    }
    return MR_OK;
}

static mr_status locate_elements(runs *out, const mr_call *call, mr_error *err)
{
    const mr_shape *indices = &call->in[1]->shape;
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, 0, err));
    MR_TRY(new_runs(out, call, mr_shape_count(indices), 1, err));
    mr_layout layout = mr_layout_dense(&call->in[0]->shape);
    const int64_t stride = layout.strides[axis];
    layout.strides[axis] = 0;
    mr_walk walk;
    mr_cursor at;
    mr_walk_init(&walk, indices, &layout, 1);
    int64_t position = 0;
    for (mr_cursor_start(&at, &walk, 0, walk.count); at.length > 0; mr_cursor_next(&at, &walk)) {
        for (int64_t i = 0; i < at.length; i++, position++) {
            int64_t index = 0;
            MR_TRY(read_index(&index, call, position, axis, err));
            out->offsets[position] = at.offsets[0] + i * walk.strides[0][0] + index * stride;
        }
    }
    return MR_OK;
}

static mr_status shape_of_tuples(mr_shape *out, const mr_call *call, mr_error *err)
{
    const mr_shape *data = &call->in[0]->shape;
    const int64_t batch = mr_node_int(call->node, "batch_dims", 0);
    MR_TRY(mr_expect_min_rank(call, 1, 1, err));
    *out = call->in[1]->shape;
    const int64_t depth = out->dims[--out->rank];
    bool fits =
        batch >= 0 && batch <= out->rank && batch < data->rank && depth <= data->rank - batch;
    for (int axis = 0; fits && axis < batch; axis++)
        fits = mr_dim_merge(&out->dims[axis], data->dims[axis]);
    if (!fits)
        return mr_fail(err, MR_INVALID, "indices of shape %s do not suit data of shape %s",
                       mr_shape_label(&call->in[1]->shape).text, mr_shape_label(data).text);
    if (depth < 0)
        return mr_shape_blank(out, MR_UNKNOWN, err);
    return mr_shape_append(out, data, (int)(batch + depth), data->rank, err);
}

static mr_status locate_tuples(runs *out, const mr_call *call, mr_error *err)
{
    const mr_shape *data = &call->in[0]->shape;
    const mr_shape *indices = &call->in[1]->shape;
    const int batch = (int)mr_node_int(call->node, "batch_dims", 0);
    const int depth = (int)indices->dims[indices->rank - 1];
    const int64_t per_batch = mr_shape_product(indices, batch, indices->rank - 1);
    MR_TRY(new_runs(out, call, mr_shape_product(indices, 0, indices->rank - 1),
                    mr_shape_product(data, batch + depth, data->rank), err));
    /* Exporters write an assignment to a slice as a tuple for each element. */
    const int64_t *wide = call->in[1]->dtype == MR_I64 ? call->in[1]->data : NULL;
    for (int64_t i = 0; i < out->count; i++) {
        if (!mr_keeps_going(i))
            return mr_budget_check(err);
        int64_t offset = batch > 0 ? i / per_batch : 0;
        for (int k = 0; k < depth; k++) {
            int64_t index = wide ? wide[i * depth + k] : -1;
            if (index < 0 || index >= data->dims[batch + k])
                MR_TRY(read_index(&index, call, i * depth + k, batch + k, err));
            offset = offset * data->dims[batch + k] + index;
        }
        out->offsets[i] = offset * out->length;
    }
    return MR_OK;
}

static const indexing slices = {shape_of_slices, locate_slices};
static const indexing elements = {shape_of_elements, locate_elements};
static const indexing tuples = {shape_of_tuples, locate_tuples};

typedef struct gathering {
    runs from;
    const mr_array *x;
    const mr_array *y;
} gathering;

static void gather_runs(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const gathering *work = context;
    const runs *from = &work->from;
    const int64_t size = (int64_t)mr_dtype_size(work->y->dtype);
    const char *x = mr_element(work->x, begin / from->count * from->interval);
    for (int64_t i = begin, run = begin % from->count; i < end; i++, run++) {
        if (run == from->count) {
            run = 0;
            x += from->interval * size;
        }
        mr_copy_row((char *)work->y->data + i * from->length * size, 1,
                    x + from->offsets[run] * size, 1, from->length, (size_t)size);
    }
}

static void gather(const mr_call *call, runs from)
{
    gathering work = {from, call->in[0], call->out[0]};
    if (mr_shape_count(&work.y->shape) > 0)
        mr_pool_for(call->runtime->pool, from.repeats * from.count, 4 * from.length + 16,
                    gather_runs, &work);
}

static mr_status infer_gather(mr_call *call, mr_error *err)
{
    const indexing *form = call->op->detail;
    MR_TRY(mr_expect(call, 1, MR_INDEX_TYPES, MR_ANY_SHAPE, err));
    return form->shape(&call->out[0]->shape, call, err);
}

static mr_status run_gather(mr_call *call, mr_error *err)
{
    const indexing *form = call->op->detail;
    runs from;
    MR_TRY(form->locate(&from, call, err));
    gather(call, from);
    return MR_OK;
}

static mr_status infer_compress(mr_call *call, mr_error *err)
{
    int axis = 0;
    MR_TRY(mr_expect(call, 1, MR_ONLY(MR_BOOL), 1, err));
    MR_TRY(mr_call_axis_or_flat(&call->out[0]->shape, &axis, call, err));
    call->out[0]->shape.dims[axis] = MR_UNKNOWN;
    return MR_OK;
}

static mr_status run_compress(mr_call *call, mr_error *err)
{
    const uint8_t *condition = call->in[1]->data;
    const int64_t count = call->in[1]->shape.dims[0];
    mr_shape *shape = &call->out[0]->shape;
    int axis = 0;
    runs from;
    MR_TRY(mr_call_axis_or_flat(shape, &axis, call, err));
    mr_around data = mr_shape_around(shape, axis);
    /* The other dimensions of an empty operand may be too large to multiply. */
    if (data.outer == 0 || data.length == 0)
        data.inner = 0;
    MR_TRY(new_runs(&from, call, count, data.inner, err));
    from = (runs){from.offsets, 0, data.inner, data.outer, data.length * data.inner};
    for (int64_t i = 0; i < count; i++) {
        int64_t index = 0;
        if (!condition[i])
            continue;
        MR_TRY(mr_index(&index, i, data.length, err));
        from.offsets[from.count++] = index * data.inner;
    }
    shape->dims[axis] = from.count;
    MR_TRY(mr_call_allocate(call, 0, err));
    gather(call, from);
    return MR_OK;
}

static const char *const reduction_names[] = {"none", "add", "mul", "min", "max", "mean", NULL};
static const mr_binary *const reductions[] = {NULL, &mr_binary_add, &mr_binary_multiply,
                                              &mr_binary_least, &mr_binary_greatest};

static bool averages(const mr_call *call)
{
    return mr_choice(call, "reduction", reduction_names) == (int)MR_COUNT(reductions);
}

static mr_status supports_scatter(const mr_call *call, mr_error *err)
{
    if (averages(call))
        MR_TRY(mr_supports_input_dtype(call, 0, MR_NUMBERS, err));
    return mr_supports_choice(call, "reduction", reduction_names, err);
}

static mr_status expect_updates(const mr_call *call, int slot, const mr_shape *shape, mr_error *err)
{
    MR_TRY(mr_expect(call, slot, MR_ONLY(call->in[0]->dtype), MR_ANY_SHAPE, err));
    return shape->rank < 0 ? MR_OK : mr_expect_shape(call, slot, *shape, err);
}

static mr_status infer_scatter(mr_call *call, mr_error *err)
{
    MR_TRY(infer_gather(call, err));
    MR_TRY(expect_updates(call, 2, &call->out[0]->shape, err));
    return mr_infer_same_shape(call, err);
}

/* A mean of `count` values, summed so that no total overflows. For integers, `share` sums their
 * quotients by `count` and `rest` the remainders. For floats, `rest` is the plain sum, and `share`
 * stands in if that is not finite. */
typedef struct mean {
    int64_t count;
    mr_number share;
    mr_number rest;
} mean;

static void add_to_mean(mean *m, mr_dtype wide, mr_number value)
{
    if (wide == MR_F64) {
        m->share.real += value.real / (double)m->count;
        m->rest.real += value.real;
    } else if (wide == MR_U64) {
        m->share.natural += value.natural / (uint64_t)m->count;
        m->rest.natural += value.natural % (uint64_t)m->count;
    } else {
        const bool borrows = value.integer % m->count < 0;
        m->share.natural += (uint64_t)(value.integer / m->count - borrows);
        m->rest.integer += value.integer % m->count + (borrows ? m->count : 0);
    }
}

/* Each element that is updated becomes the mean of itself and its updates, integers rounded down.
 */
static mr_status scatter_means(const mr_call *call, const runs *to, mr_error *err)
{
    const mr_array *y = call->out[0];
    const mr_dtype wide = mr_wide_dtype(y->dtype);
    const int64_t count = mr_shape_count(&y->shape);
    const int64_t updates = to->count * to->length;
    mean *means = mr_arena_alloc(call->scratch, (size_t)count, sizeof *means);
    if (!means)
        return mr_no_memory(err);
    for (int64_t i = 0; i < updates && mr_keeps_going(i); i++) {
        mean *m = &means[to->offsets[i / to->length] + i % to->length];
        m->count = mr_max(m->count, 1) + 1;
    }
    for (int64_t i = 0; i < updates && mr_keeps_going(i); i++)
        add_to_mean(&means[to->offsets[i / to->length] + i % to->length], wide,
                    mr_number_load(call->in[2], i));
    for (int64_t i = 0; i < count; i++) {
        mean *m = &means[i];
        if (m->count == 0)
            continue;
        add_to_mean(m, wide, mr_number_load(y, i));
        if (wide != MR_F64)
            m->share.natural += m->rest.natural / (uint64_t)m->count;
        else if (isfinite(m->rest.real))
            m->share.real = m->rest.real / (double)m->count;
        mr_number_store(y, i, m->share);
    }
    return MR_OK;
}

/* Where indices repeat, the last update wins. */
static mr_status run_scatter(mr_call *call, mr_error *err)
{
    const indexing *form = call->op->detail;
    const mr_array *updates = call->in[2];
    const mr_array *y = call->out[0];
    const mr_dtype wide = mr_wide_dtype(y->dtype);
    runs to;
    MR_TRY(form->locate(&to, call, err));
    mr_loop_copy_all(call->runtime->pool, y, call->in[0]);
    if (averages(call))
        return scatter_means(call, &to, err);
    const mr_binary *reduction = reductions[mr_choice(call, "reduction", reduction_names)];
    if (!reduction && to.length == 1 && y->dtype == MR_F32) {
        for (int64_t run = 0; run < to.count && mr_keeps_going(run); run++)
            ((uint32_t *)y->data)[to.offsets[run]] = ((const uint32_t *)updates->data)[run];
        return MR_OK;
    }
    for (int64_t run = 0; run < to.count && !mr_should_stop(16 * (1 + to.length)); run++) {
        const int64_t at = to.offsets[run];
        if (!reduction)
            mr_copy_row(mr_element(y, at), 1, mr_element(updates, run * to.length), 1, to.length,
                        mr_dtype_size(y->dtype));
        for (int64_t i = 0; reduction && i < to.length; i++) {
            const mr_number update = mr_number_load(updates, run * to.length + i);
            mr_number_store(y, at + i,
                            mr_binary_apply(reduction, wide, mr_number_load(y, at + i), update));
        }
    }
    return MR_OK;
}

static const char *const cache_modes[] = {"linear", "circular", NULL};

static mr_status supports_cache(const mr_call *call, mr_error *err)
{
    return mr_supports_choice(call, "mode", cache_modes, err);
}

static mr_status infer_cache(mr_call *call, mr_error *err)
{
    mr_shape shape = call->in[0]->shape;
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, -2, err));
    if (axis == 0)
        return mr_fail(err, MR_INVALID, "the axis cannot be that of the batch");
    MR_TRY(mr_expect(call, 2, MR_INDEX_TYPES, 1, err));
    MR_TRY(mr_expect_shape(call, 2, (mr_shape){1, {shape.dims[0]}}, err));
    shape.dims[axis] = MR_UNKNOWN;
    MR_TRY(expect_updates(call, 1, &shape, err));
    return mr_infer_same_shape(call, err);
}

static mr_status run_cache(mr_call *call, mr_error *err)
{
    const mr_array *starts = mr_call_input(call, 2);
    const mr_array *y = call->out[0];
    const bool circular = mr_choice(call, "mode", cache_modes) == 1;
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, -2, err));
    const mr_around cache = mr_shape_around(&y->shape, axis);
    const int64_t length = call->in[1]->shape.dims[axis];
    mr_loop_copy_all(call->runtime->pool, y, call->in[0]);
    for (int64_t outer = 0; outer < cache.outer; outer++) {
        const int64_t sample = outer / (cache.outer / y->shape.dims[0]);
        const int64_t start = starts ? mr_get_int(starts->data, starts->dtype, sample) : 0;
        if (start < 0 || !mr_within(circular ? 0 : start, length, cache.length))
            return mr_fail(err, MR_INVALID,
                           "%" PRId64 " entries at index %" PRId64
                           " are out of range for a cache of %" PRId64,
                           length, start, cache.length);
        for (int64_t i = 0; i < length; i++) {
            const int64_t entry = (start % cache.length + i) % cache.length;
            mr_copy_row(mr_element(y, (outer * cache.length + entry) * cache.inner), 1,
                        mr_element(call->in[1], (outer * length + i) * cache.inner), 1, cache.inner,
                        mr_dtype_size(y->dtype));
        }
    }
    return MR_OK;
}

#define INDICES MR_DOMAINS({MR_OPERAND(1), .values.wraps = true, MR_INDICES, .attr = "axis"})
#define TUPLES                                                                       \
    MR_DOMAINS({MR_OPERAND(1), .values.wraps = true, .rule = mr_domain_index_tuples, \
                .attr = "batch_dims"})
#define GATHER(op, opset, form)                                                             \
    .name = (op), .since = (opset), .min_inputs = 2, .max_inputs = 2, .dtypes = MR_MOVABLE, \
    .detail = &(form), .infer = infer_gather, .run = run_gather
#define SCATTER(op, opset, form)                                                            \
    .name = (op), .since = (opset), .min_inputs = 3, .max_inputs = 3, .dtypes = MR_MOVABLE, \
    .detail = &(form), .flags = MR_OP_IN_PLACE | MR_OP_CHEAP, .supports = supports_scatter, \
    .infer = infer_scatter, .run = run_scatter

const mr_op mr_ops_index[] = {
    {GATHER("Gather", 1, slices), INDICES, .attrs = "axis:i", .flags = MR_OP_MOVES | MR_OP_GATHERS,
     .view = view_slices},
    {GATHER("GatherElements", 11, elements), INDICES, .attrs = "axis:i", .flags = MR_OP_MOVES},
    {GATHER("GatherND", 11, tuples), TUPLES, .attrs = "batch_dims:i", .flags = MR_OP_MOVES},
    {SCATTER("Scatter", 9, elements), INDICES, .attrs = "axis:i"},
    {SCATTER("ScatterElements", 11, elements), INDICES, .attrs = "axis:i reduction:s"},
    {SCATTER("ScatterND", 11, tuples), TUPLES, .attrs = "reduction:s"},
    {.name = "Compress",
     .since = 9,
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = "axis:i",
     .dtypes = MR_MOVABLE,
     .flags = MR_OP_MOVES,
     .infer = infer_compress,
     .run = run_compress},
    {.name = "TensorScatter",
     .since = 24,
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = "axis:i mode:s",
     .dtypes = MR_MOVABLE,
     .flags = MR_OP_MOVES | MR_OP_IN_PLACE,
     .supports = supports_cache,
     .infer = infer_cache,
     .run = run_cache,
     MR_DOMAINS({MR_OPERAND(2), .rule = mr_domain_write_positions, .attr = "axis", .axis = -2})},
    {0},
};
