/* Einsum. The equation's labels become the axes of one space, in which every operand is a strided
 * view. Operands are then contracted from the left, each pair as a stack of matrix products. */
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"
#include "engine/op/loops/number.h"
#include "engine/op/loops/product.h"
#include "engine/op/shape_helpers.h"

/* A label is a letter, or below those the distance of one of an ellipsis's axes from its end. */
enum {
    LABELS = 'z' + 1
};

typedef struct subscripts {
    int rank;
    int axes[MR_MAX_RANK]; /* of the space */
} subscripts;

typedef struct equation {
    mr_shape space;
    int axis_of[LABELS]; /* plus one */
    int uses[LABELS];
    int ellipsis_rank;
    subscripts *operands;
    subscripts result;
} equation;

typedef struct factor {
    void *data;
    uint32_t axes;
    mr_layout layout; /* over the whole space */
} factor;

static mr_status malformed(const mr_call *call, mr_error *err)
{
    return mr_fail(err, MR_INVALID, "the equation '%s' does not suit the operands",
                   mr_node_string(call->node, "equation", ""));
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static int count_letters(const char *term)
{
    int count = 0;
    for (; *term && *term != ',' && *term != '-' && count <= MR_MAX_RANK; term++)
        count += is_letter(*term);
    return count;
}

/* Reads one term, with `ellipsis_rank` labels for an ellipsis. Returns their number, or -1. */
static int read_labels(int *labels, const char **text, int ellipsis_rank)
{
    int count = 0;
    bool elided = false;
    for (;; ++*text) {
        if (is_letter(**text) && count < MR_MAX_RANK) {
            labels[count++] = (unsigned char)**text;
        } else if (strncmp(*text, "...", 3) == 0) {
            if (elided || ellipsis_rank < 0 || count + ellipsis_rank > MR_MAX_RANK)
                return -1;
            for (int label = ellipsis_rank - 1; label >= 0; label--)
                labels[count++] = label;
            elided = true;
            *text += 2;
        } else if (**text != ' ') {
            return count;
        }
    }
}

static mr_status read_operand(equation *out, const char **text, const mr_call *call, int slot,
                              mr_error *err)
{
    const mr_shape *shape = &call->in[slot]->shape;
    const int ellipsis_rank = shape->rank - count_letters(*text);
    int labels[MR_MAX_RANK] = {0};
    if (read_labels(labels, text, ellipsis_rank) != shape->rank)
        return malformed(call, err);
    if (ellipsis_rank > out->ellipsis_rank)
        out->ellipsis_rank = ellipsis_rank;
    out->operands[slot].rank = shape->rank;
    for (int i = 0; i < shape->rank; i++) {
        const mr_shape size = {1, {shape->dims[i]}};
        if (out->uses[labels[i]]++ == 0) {
            MR_TRY(mr_shape_append(&out->space, &size, 0, 1, err));
            out->axis_of[labels[i]] = out->space.rank;
        }
        const int axis = out->axis_of[labels[i]] - 1;
        mr_shape merged = {1, {out->space.dims[axis]}};
        MR_TRY(mr_broadcast(&merged, &size, err));
        out->space.dims[axis] = merged.dims[0];
        out->operands[slot].axes[i] = axis;
        for (int earlier = 0; earlier < i; earlier++) {
            int64_t dim = shape->dims[i];
            if (labels[earlier] == labels[i] && !mr_dim_merge(&dim, shape->dims[earlier]))
                return mr_fail(err, MR_INVALID, "operand %d has no such diagonal", slot);
        }
    }
    return MR_OK;
}

/* Without an arrow, the result has the ellipsis and then the letters used once, in order. */
static mr_status read_result(equation *out, const char *text, const mr_call *call, mr_error *err)
{
    int labels[MR_MAX_RANK] = {0};
    int count = 0;
    if (strncmp(text, "->", 2) == 0) {
        text += 2;
        count = read_labels(labels, &text, out->ellipsis_rank);
    } else {
        for (int label = out->ellipsis_rank - 1; label >= 0; label--)
            labels[count++] = label;
        for (int label = 'A'; label < LABELS; label++) {
            if (out->uses[label] == 1)
                labels[count++] = label;
        }
    }
    if (count < 0 || *text)
        return malformed(call, err);
    for (int i = 0; i < count; i++) {
        if (out->uses[labels[i]] == 0)
            return malformed(call, err);
        out->uses[labels[i]] = 0;
        out->result.axes[out->result.rank++] = out->axis_of[labels[i]] - 1;
    }
    return MR_OK;
}

static mr_status read_equation(equation *out, const mr_call *call, mr_error *err)
{
    const char *text = mr_node_string(call->node, "equation", "");
    *out = (equation){
        .operands = mr_arena_alloc(call->scratch, (size_t)call->in_count, sizeof(subscripts))};
    if (!out->operands)
        return mr_no_memory(err);
    for (int slot = 0; slot < call->in_count; slot++) {
        if (slot > 0 && *text++ != ',')
            return malformed(call, err);
        MR_TRY(read_operand(out, &text, call, slot, err));
    }
    return read_result(out, text, call, err);
}

static mr_shape shape_of(const subscripts *order, const mr_shape *space)
{
    mr_shape shape = {.rank = order->rank};
    for (int i = 0; i < order->rank; i++)
        shape.dims[i] = space->dims[order->axes[i]];
    return shape;
}

static mr_status infer_einsum(mr_call *call, mr_error *err)
{
    equation sum;
    MR_TRY(mr_call_same_types(call, 0, call->in_count, err));
    MR_TRY(read_equation(&sum, call, err));
    call->out[0]->shape = shape_of(&sum.result, &sum.space);
    return MR_OK;
}

static uint32_t mask_of(const subscripts *order)
{
    uint32_t mask = 0;
    for (int i = 0; i < order->rank; i++)
        mask |= 1U << order->axes[i];
    return mask;
}

/* A dense array as a factor. Where a label repeats, the strides add up to walk the diagonal. */
static factor factor_of(void *data, const mr_shape *shape, const subscripts *order)
{
    const mr_layout dense = mr_layout_dense(shape);
    factor out = {.data = data, .axes = mask_of(order)};
    for (int i = 0; i < order->rank; i++)
        out.layout.strides[order->axes[i]] += shape->dims[i] == 1 ? 0 : dense.strides[i];
    return out;
}

static void copy_factor(const mr_array *to, const factor *from, const subscripts *order,
                        const mr_shape *space, mr_pool *pool)
{
    const mr_shape shape = shape_of(order, space);
    mr_layout layout = {0};
    for (int i = 0; i < order->rank; i++)
        layout.strides[i] = from->layout.strides[order->axes[i]];
    mr_loop_copy(pool, to->data, NULL, from->data, &layout, &shape, mr_dtype_size(to->dtype));
}

/* Lists three groups of axes one after another, and gives the size of each group. */
static mr_status group(subscripts *order, mr_shape *sizes, const uint32_t *groups,
                       const mr_shape *space, mr_error *err)
{
    *order = (subscripts){0};
    *sizes = (mr_shape){3, {1, 1, 1}};
    for (int g = 0; g < 3; g++) {
        for (int axis = 0; axis < space->rank; axis++) {
            if (!(groups[g] >> axis & 1))
                continue;
            order->axes[order->rank++] = axis;
            MR_TRY(mr_dim_times(&sizes->dims[g], sizes->dims[g], space->dims[axis], err));
        }
    }
    return MR_OK;
}

/* Multiplies `pair[0]` by `pair[1]` and sums over the axes that are not `needed` later. */
static mr_status contract(factor *pair, uint32_t needed, const mr_shape *space, mr_dtype dtype,
                          const mr_call *call, mr_error *err)
{
    const uint32_t summed = (pair[0].axes | pair[1].axes) & ~needed;
    const uint32_t batch = pair[0].axes & pair[1].axes & needed;
    const uint32_t rows = pair[0].axes & needed & ~batch;
    const uint32_t columns = pair[1].axes & needed & ~batch;
    const uint32_t groups[3][3] = {
        {batch, rows, summed}, {batch, summed, columns}, {batch, rows, columns}};
    mr_array matrices[3];
    subscripts order;
    mr_shape sizes;
    for (int k = 0; k < 2; k++) {
        MR_TRY(group(&order, &sizes, groups[k], space, err));
        MR_TRY(mr_scratch_array(&matrices[k], call, dtype, &sizes, err));
        copy_factor(&matrices[k], &pair[k], &order, space, call->runtime->pool);
    }
    MR_TRY(mr_loop_product(&matrices[2], &matrices[0], &matrices[1], call, err));
    MR_TRY(group(&order, &sizes, groups[2], space, err));
    const mr_shape shape = shape_of(&order, space);
    pair[0] = factor_of(matrices[2].data, &shape, &order);
    return MR_OK;
}

static mr_status run_einsum(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const mr_dtype dtype = mr_dtype_is_float(y->dtype) ? y->dtype : MR_I64;
    equation sum;
    factor pair[2] = {{0}};
    MR_TRY(read_equation(&sum, call, err));
    for (int slot = 0; slot < call->in_count; slot++) {
        void *data = NULL;
        MR_TRY(mr_input_as(&data, call, slot, dtype, err));
        pair[slot > 0] = factor_of(data, &call->in[slot]->shape, &sum.operands[slot]);
        uint32_t needed = mask_of(&sum.result);
        for (int later = slot + 1; later < call->in_count; later++)
            needed |= mask_of(&sum.operands[later]);
        /* The first operand's own sums are a product with the number one. */
        mr_number one;
        mr_set_int(&one, dtype, 0, 1);
        if (slot == 0)
            pair[1].data = &one;
        if (slot > 0 || (pair[0].axes & ~needed) != 0)
            MR_TRY(contract(pair, needed, &sum.space, dtype, call, err));
    }
    mr_array result = *y;
    if (dtype != y->dtype)
        MR_TRY(mr_scratch_array(&result, call, dtype, &y->shape, err));
    copy_factor(&result, &pair[0], &sum.result, &sum.space, call->runtime->pool);
    if (dtype != y->dtype)
        mr_convert(y->data, y->dtype, result.data, dtype, mr_shape_count(&y->shape));
    return MR_OK;
}

const mr_op mr_ops_einsum[] = {
    {.name = "Einsum",
     .since = 12,
     .min_inputs = 1,
     .max_inputs = MR_VARIADIC,
     .attrs = "equation:s",
     .dtypes = MR_NUMBERS,
     .flags = MR_OP_WIDENS,
     .infer = infer_einsum,
     .run = run_einsum},
    {0},
};
