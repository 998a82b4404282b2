/* Sequences and optionals. Before a run a sequence has the shape that all its items share, and an
 * item_count that may be MR_UNKNOWN. Every result is a copy that owns its items. */
#include "engine/op/sequence.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    FLAGS = MR_OP_CONTAINERS | MR_OP_ANY_RANK
};

static bool is_unknown(const mr_array *array)
{
    return array->kind == MR_DENSE && array->shape.rank < 0;
}

static mr_status expect_kind(const mr_call *call, int slot, mr_array_kind kind, mr_error *err)
{
    const mr_array *operand = call->in[slot];
    if (!operand)
        return mr_fail(err, MR_INVALID, "operand %d is missing", slot);
    if (operand->kind == kind || is_unknown(operand))
        return MR_OK;
    return mr_fail(err, MR_INVALID, "operand %d must be a %s, but is %s", slot,
                   kind == MR_DENSE ? "tensor" : "sequence", mr_array_label(operand).text);
}

static int64_t count_of(const mr_array *sequence)
{
    return sequence->kind == MR_SEQUENCE ? sequence->item_count : MR_UNKNOWN;
}

static void describe(mr_array *sequence, const mr_shape *shape, int64_t count)
{
    sequence->kind = MR_SEQUENCE;
    sequence->shape = *shape;
    sequence->item_count = count;
}

/* Reads a position among `places`, counting back from `count` if it is negative. Leaves `*out`
 * alone if the operand is omitted. */
static mr_status read_position(int64_t *out, const mr_call *call, int slot, int64_t places,
                               mr_error *err)
{
    const int64_t count = call->in[0]->item_count;
    mr_ints position;
    MR_TRY(mr_call_ints(&position, call, NULL, slot, err));
    if (position.given && position.count != 1)
        return mr_fail(err, MR_INVALID, "the position must be one integer");
    const int64_t at = position.given ? position.values[0] : *out;
    if (at < -count || at >= places)
        return mr_fail(err, MR_INVALID,
                       "position %" PRId64 " is out of range for a sequence of %" PRId64 " items",
                       at, count);
    *out = at < 0 ? at + count : at;
    return MR_OK;
}

static mr_status finish(mr_call *call, mr_collector *collector, mr_status status)
{
    if (status == MR_OK)
        mr_call_give(call, 0, &collector->sequence);
    mr_array_free(&collector->sequence);
    return status;
}

static void empty_types(mr_call *call)
{
    const int64_t dtype = mr_node_int(call->node, "dtype", MR_F32);
    call->out[0]->dtype = dtype > 0 && dtype < MR_DTYPE_COUNT ? (mr_dtype)dtype : MR_DTYPE_UNKNOWN;
}

/* SequenceEmpty is SequenceConstruct without operands. */
static mr_status infer_construct(mr_call *call, mr_error *err)
{
    mr_shape shape = {.rank = MR_UNKNOWN};
    for (int i = 0; i < call->in_count; i++) {
        MR_TRY(expect_kind(call, i, MR_DENSE, err));
        if (i == 0)
            shape = call->in[0]->shape;
        mr_shape_merge(&shape, &call->in[i]->shape);
    }
    describe(call->out[0], &shape, call->in_count);
    return mr_call_same_types(call, 0, call->in_count, err);
}

static mr_status run_construct(mr_call *call, mr_error *err)
{
    mr_collector result;
    mr_status status = mr_collector_begin(&result, call->out[0]->dtype, call->runtime, err);
    for (int i = 0; status == MR_OK && i < call->in_count; i++)
        status = mr_collect_copy(&result, call->in[i], err);
    return finish(call, &result, status);
}

static mr_status infer_insert(mr_call *call, mr_error *err)
{
    MR_TRY(expect_kind(call, 0, MR_SEQUENCE, err));
    MR_TRY(expect_kind(call, 1, MR_DENSE, err));
    const int64_t count = count_of(call->in[0]);
    mr_shape shape = call->in[1]->shape;
    if (count != 0)
        mr_shape_merge(&shape, &call->in[0]->shape);
    describe(call->out[0], &shape, count < 0 ? MR_UNKNOWN : count + 1);
    /* Exporters leave SequenceEmpty's type at its default, so the first item decides. */
    if (count <= 0)
        call->out[0]->dtype = call->in[1]->dtype;
    return count > 0 ? mr_call_same_types(call, 0, 2, err) : MR_OK;
}

static mr_status run_insert(mr_call *call, mr_error *err)
{
    const mr_array *sequence = call->in[0];
    int64_t at = sequence->item_count;
    MR_TRY(read_position(&at, call, 2, sequence->item_count + 1, err));
    mr_collector result;
    mr_status status = mr_collector_begin(&result, call->in[1]->dtype, call->runtime, err);
    for (int64_t i = 0; status == MR_OK && i <= sequence->item_count; i++)
        status =
            mr_collect_copy(&result, i == at ? call->in[1] : &sequence->items[i - (i > at)], err);
    return finish(call, &result, status);
}

static mr_status infer_erase(mr_call *call, mr_error *err)
{
    const int64_t count = count_of(call->in[0]);
    describe(call->out[0], &call->in[0]->shape, count > 0 ? count - 1 : MR_UNKNOWN);
    return expect_kind(call, 0, MR_SEQUENCE, err);
}

static mr_status run_erase(mr_call *call, mr_error *err)
{
    const mr_array *sequence = call->in[0];
    int64_t at = -1;
    MR_TRY(read_position(&at, call, 1, sequence->item_count, err));
    mr_collector result;
    mr_status status = mr_collector_begin(&result, sequence->dtype, call->runtime, err);
    for (int64_t i = 0; status == MR_OK && i < sequence->item_count; i++)
        if (i != at)
            status = mr_collect_copy(&result, &sequence->items[i], err);
    return finish(call, &result, status);
}

/* Copies an array into result 0, whether or not that has its memory. */
static mr_status give_copy(mr_call *call, const mr_array *array, mr_error *err)
{
    mr_array *result = call->out[0];
    const bool optional = result->optional;
    if (result->data)
        memcpy(result->data, array->data, (size_t)mr_array_bytes(array));
    else
        MR_TRY(mr_array_clone(result, array, err));
    result->optional = optional;
    return MR_OK;
}

static mr_status infer_at(mr_call *call, mr_error *err)
{
    MR_TRY(expect_kind(call, 0, MR_SEQUENCE, err));
    const mr_array *sequence = call->in[0];
    call->out[0]->shape = sequence->shape;
    if (sequence->items && call->in[1]->data) {
        int64_t at = 0;
        MR_TRY(read_position(&at, call, 1, sequence->item_count, err));
        call->out[0]->dtype = sequence->items[at].dtype;
        call->out[0]->shape = sequence->items[at].shape;
    }
    return MR_OK;
}

static mr_status run_at(mr_call *call, mr_error *err)
{
    int64_t at = 0;
    MR_TRY(read_position(&at, call, 1, call->in[0]->item_count, err));
    return give_copy(call, &call->in[0]->items[at], err);
}

static mr_status infer_length(mr_call *call, mr_error *err)
{
    call->out[0]->shape.rank = 0;
    return expect_kind(call, 0, MR_SEQUENCE, err);
}

static mr_status run_length(mr_call *call, mr_error *err)
{
    (void)err;
    mr_set_int(call->out[0]->data, MR_I64, 0, call->in[0]->item_count);
    return MR_OK;
}

/* How SplitToSequence cuts: by a list of lengths, or by one length with a shorter last part. */
typedef struct cuts {
    int axis;
    int64_t count;
    const int64_t *lengths;
    int64_t length; /* of every part but perhaps the last; MR_UNKNOWN if they differ */
    bool drops_axis;
} cuts;

static mr_status check_lengths(cuts *out, const mr_ints *split, int64_t size, mr_error *err)
{
    out->lengths = split->values;
    out->length = split->count > 0 ? split->values[0] : MR_UNKNOWN;
    int64_t total = 0;
    for (int64_t i = 0; i < split->count; i++) {
        if (split->values[i] < 0 || !mr_add(&total, total, split->values[i]))
            return mr_fail(err, MR_INVALID, "%" PRId64 " is not a length", split->values[i]);
        if (split->values[i] != out->length)
            out->length = MR_UNKNOWN;
    }
    if (size >= 0 && total != size)
        return mr_fail(err, MR_INVALID, "the lengths add up to %" PRId64 ", not %" PRId64, total,
                       size);
    return MR_OK;
}

static mr_status read_cuts(cuts *out, const mr_call *call, mr_error *err)
{
    *out = (cuts){.count = MR_UNKNOWN, .length = MR_UNKNOWN};
    mr_ints split;
    MR_TRY(mr_axis(&out->axis, mr_node_int(call->node, "axis", 0), call->in[0]->shape.rank, err));
    MR_TRY(mr_call_ints(&split, call, NULL, 1, err));
    const int64_t size = call->in[0]->shape.dims[out->axis];
    if (split.given && call->in[1]->shape.rank != 0) {
        out->count = call->in[1]->shape.rank == 1 ? split.count : MR_UNKNOWN;
        if (call->in[1]->shape.rank > 1)
            return mr_fail(err, MR_INVALID, "the lengths must be a scalar or a list");
        return split.known ? check_lengths(out, &split, size, err) : MR_OK;
    }
    if (split.given && !split.known)
        return MR_OK;
    out->drops_axis = !split.given && !mr_node_int(call->node, "keepdims", 1);
    out->length = split.given ? split.values[0] : 1;
    if (out->length < 1)
        return mr_fail(err, MR_INVALID, "the length of the parts must be positive");
    out->count = size < 0 ? MR_UNKNOWN : mr_ceil_div(size, out->length);
    return MR_OK;
}

static mr_status infer_split(mr_call *call, mr_error *err)
{
    MR_TRY(expect_kind(call, 0, MR_DENSE, err));
    mr_shape shape = call->in[0]->shape;
    cuts parts = {.count = MR_UNKNOWN};
    if (shape.rank >= 0) {
        MR_TRY(read_cuts(&parts, call, err));
        const int64_t size = shape.dims[parts.axis];
        const bool even =
            parts.length == 1 || (parts.length > 0 && size > 0 && size % parts.length == 0);
        shape.dims[parts.axis] = even ? parts.length : MR_UNKNOWN;
        if (parts.drops_axis)
            mr_shape_remove_axis(&shape, parts.axis);
    }
    describe(call->out[0], &shape, parts.count);
    return MR_OK;
}

static mr_status run_split(mr_call *call, mr_error *err)
{
    const mr_array *whole = call->in[0];
    cuts parts;
    MR_TRY(read_cuts(&parts, call, err));
    mr_collector result;
    mr_status status = mr_collector_begin(&result, whole->dtype, call->runtime, err);
    for (int64_t i = 0, start = 0; status == MR_OK && i < parts.count; i++) {
        const int64_t length = parts.lengths
                                   ? parts.lengths[i]
                                   : mr_min(parts.length, whole->shape.dims[parts.axis] - start);
        mr_array item;
        status = mr_array_cut(&item, whole, parts.axis, start, length, err);
        if (status == MR_OK && parts.drops_axis)
            mr_shape_remove_axis(&item.shape, parts.axis);
        if (status == MR_OK)
            status = mr_collect(&result, &item, err);
        start += length;
    }
    return finish(call, &result, status);
}

static mr_status infer_concat(mr_call *call, mr_error *err)
{
    MR_TRY(expect_kind(call, 0, MR_SEQUENCE, err));
    if (!mr_node_attr(call->node, "axis"))
        return mr_fail(err, MR_INVALID, "attribute axis is missing");
    const int64_t count = count_of(call->in[0]);
    if (count == 0)
        return mr_fail(err, MR_INVALID, "the sequence is empty");
    const bool stacks = mr_node_int(call->node, "new_axis", 0) != 0;
    mr_shape shape = call->in[0]->shape;
    if (shape.rank < 0 || shape.rank + stacks > MR_MAX_RANK)
        return MR_OK;
    int axis;
    MR_TRY(mr_axis(&axis, mr_node_int(call->node, "axis", 0), shape.rank + stacks, err));
    if (stacks)
        mr_shape_insert_axis(&shape, axis, 1);
    if (count < 0 || shape.dims[axis] < 0 || !mr_mul(&shape.dims[axis], shape.dims[axis], count))
        shape.dims[axis] = MR_UNKNOWN;
    call->out[0]->shape = shape;
    return MR_OK;
}

static mr_status run_concat(mr_call *call, mr_error *err)
{
    return mr_call_join(call, 0, call->in[0], mr_node_int(call->node, "axis", 0),
                        mr_node_int(call->node, "new_axis", 0) != 0, err);
}

static void pass_type_on(mr_array *result, const mr_array *operand)
{
    result->kind = operand->kind;
    result->dtype = operand->dtype;
    result->shape = operand->shape;
    result->item_count = operand->item_count;
}

static mr_status infer_optional(mr_call *call, mr_error *err)
{
    (void)err;
    const mr_attr *type = mr_node_attr(call->node, "type");
    if (mr_call_input(call, 0))
        pass_type_on(call->out[0], call->in[0]);
    else
        *call->out[0] = (mr_array){.kind = MR_NOTHING,
                                   .dtype = type ? type->array->dtype : MR_DTYPE_UNKNOWN,
                                   .shape.rank = MR_UNKNOWN};
    call->out[0]->optional = true;
    return MR_OK;
}

static mr_status run_optional(mr_call *call, mr_error *err)
{
    return mr_call_input(call, 0) ? give_copy(call, call->in[0], err) : MR_OK;
}

static mr_status infer_get_element(mr_call *call, mr_error *err)
{
    if (call->in[0]->kind == MR_NOTHING)
        return mr_fail(err, MR_INVALID, "the optional is empty");
    pass_type_on(call->out[0], call->in[0]);
    return MR_OK;
}

static void has_element_types(mr_call *call)
{
    call->out[0]->dtype = MR_BOOL;
    call->out[0]->shape.rank = 0;
}

static mr_status run_has_element(mr_call *call, mr_error *err)
{
    (void)err;
    const mr_array *optional = mr_call_input(call, 0);
    mr_set_int(call->out[0]->data, MR_BOOL, 0, optional && optional->kind != MR_NOTHING);
    return MR_OK;
}

#define HOLDING(op_name, first_opset, least, most, types)                                   \
    .name = (op_name), .since = (first_opset), .min_inputs = (least), .max_inputs = (most), \
    .dtypes = (types), .flags = FLAGS
#define CONTAINER(...) HOLDING(__VA_ARGS__, MR_MOVABLE)
#define OPTIONAL(op_name, least) HOLDING(op_name, 15, least, 1, MR_MOVABLE | MR_PACKED)

const mr_op mr_ops_sequence[] = {
    {CONTAINER("SequenceEmpty", 11, 0, 0), .attrs = "dtype:i", .result_types = empty_types,
     .infer = infer_construct, .run = run_construct},
    {CONTAINER("SequenceConstruct", 11, 1, MR_VARIADIC), .infer = infer_construct,
     .run = run_construct},
    {CONTAINER("SequenceInsert", 11, 2, 3), .infer = infer_insert, .run = run_insert,
     MR_DOMAINS({MR_OPERAND(2), MR_RANGE(0, 0)})},
    {CONTAINER("SequenceErase", 11, 1, 2), .infer = infer_erase, .run = run_erase,
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 0)})},
    {CONTAINER("SequenceAt", 11, 2, 2), .infer = infer_at, .run = run_at,
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 0)})},
    {CONTAINER("SequenceLength", 11, 1, 1), .result_types = mr_result_int64, .infer = infer_length,
     .run = run_length},
    {CONTAINER("SplitToSequence", 11, 1, 2), .attrs = "axis:i keepdims:i", .infer = infer_split,
     .run = run_split},
    {CONTAINER("ConcatFromSequence", 11, 1, 1), .attrs = "axis:i new_axis:i", .infer = infer_concat,
     .run = run_concat},
    {OPTIONAL("Optional", 0), .attrs = "type:t", .infer = infer_optional, .run = run_optional},
    {OPTIONAL("OptionalGetElement", 1), .infer = infer_get_element, .run = run_optional},
    {OPTIONAL("OptionalHasElement", 0), .result_types = has_element_types, .run = run_has_element},
    {0}};
