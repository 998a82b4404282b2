/* Scan. The form of opset 8 has a batch axis in front of everything and a length for each entry,
 * and is run as one scan for each entry. */
#include <inttypes.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/loop_body.h"

/* The operands of one scan: the states, then the arrays that are scanned. */
typedef struct scan {
    const mr_array **operands;
    int state_count;
    int count;
    int64_t length;
    const char *directions; /* the name of the attribute */
} scan;

static bool is_batched(const mr_call *call)
{
    return call->op->since == 8;
}

static int state_count(const mr_call *call)
{
    return call->in_count - is_batched(call) - (int)mr_node_int(call->node, "num_scan_inputs", 0);
}

static mr_carry scan_carry(const mr_node *node)
{
    const int64_t scanned = mr_node_int(node, "num_scan_inputs", 0);
    return mr_carry_from(node, 0, 0, scanned < 1 ? 0 : node->input_count - scanned);
}

static mr_status expect_list(const mr_node *node, const char *name, int count, mr_error *err)
{
    const mr_attr *attr = mr_node_attr(node, name);
    if (attr && attr->count != (size_t)count)
        return mr_fail(err, MR_INVALID, "%s has %zu entries, not %d", name, attr->count, count);
    for (int i = 0; strstr(name, "directions") && i < count; i++)
        if (mr_node_int_at(node, name, i) != 0 && mr_node_int_at(node, name, i) != 1)
            return mr_fail(err, MR_INVALID, "%s may hold only 0 and 1", name);
    return MR_OK;
}

static mr_status infer_scan(mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const int count = call->in_count - is_batched(call);
    const int64_t scanned = mr_node_int(node, "num_scan_inputs", 0);
    if (scanned < 1 || scanned > count)
        return mr_fail(err, MR_INVALID, "num_scan_inputs must be from 1 to %d", count);
    for (int i = is_batched(call); i < call->in_count; i++)
        if (!call->in[i] || call->in[i]->kind != MR_DENSE ||
            mr_dtype_in(call->in[i]->dtype, MR_PACKED))
            return mr_fail(err, MR_INVALID, "operand %d must be a tensor of whole bytes", i);
    const int states = state_count(call);
    MR_TRY(mr_expect_body(call, "body", count, call->out_count > states ? call->out_count : states,
                          err));
    const int stacked = mr_node_block(node, "body")->output_count - states;
    MR_TRY(expect_list(node, "directions", (int)scanned, err));
    MR_TRY(expect_list(node, "scan_input_directions", (int)scanned, err));
    MR_TRY(expect_list(node, "scan_input_axes", (int)scanned, err));
    MR_TRY(expect_list(node, "scan_output_directions", stacked, err));
    return expect_list(node, "scan_output_axes", stacked, err);
}

static mr_status scanned_axis(int *axis, const mr_node *node, const scan *s, int operand,
                              mr_error *err)
{
    return mr_axis(axis, mr_node_int_at(node, "scan_input_axes", operand - s->state_count),
                   s->operands[operand]->shape.rank, err);
}

static mr_status measure(scan *s, const mr_node *node, mr_error *err)
{
    for (int i = s->state_count; i < s->count; i++) {
        int axis;
        MR_TRY(scanned_axis(&axis, node, s, i, err));
        const int64_t length = s->operands[i]->shape.dims[axis];
        if (i > s->state_count && length != s->length)
            return mr_fail(err, MR_INVALID,
                           "the scanned operands have the lengths %" PRId64 " and %" PRId64,
                           s->length, length);
        s->length = length;
    }
    return MR_OK;
}

static mr_status run_iterations(mr_iterations *iterations, const scan *s, mr_error *err)
{
    const mr_node *node = iterations->call->node;
    for (int i = 0; i < s->state_count; i++)
        mr_iterations_lend(iterations, i, s->operands[i]);
    for (int64_t iteration = 0; iteration < s->length; iteration++) {
        for (int i = s->state_count; i < s->count; i++) {
            const bool backwards = mr_node_int_at(node, s->directions, i - s->state_count);
            int axis;
            MR_TRY(scanned_axis(&axis, node, s, i, err));
            mr_array_free(&iterations->inputs[i]);
            MR_TRY(mr_array_cut(&iterations->inputs[i], s->operands[i], axis,
                                backwards ? s->length - 1 - iteration : iteration, 1, err));
            mr_shape_remove_axis(&iterations->inputs[i].shape, axis);
        }
        MR_TRY(mr_iterations_next(iterations, err));
    }
    return MR_OK;
}

static void reverse(mr_array *sequence)
{
    for (int64_t i = 0, k = sequence->item_count - 1; i < k; i++, k--) {
        const mr_array item = sequence->items[i];
        sequence->items[i] = sequence->items[k];
        sequence->items[k] = item;
    }
}

static mr_status scan_into(mr_call *call, const scan *s, mr_error *err)
{
    mr_iterations iterations;
    mr_status status = mr_iterations_begin(&iterations, call, 0, s->state_count, err);
    if (status == MR_OK)
        status = run_iterations(&iterations, s, err);
    for (int i = 0; status == MR_OK && i < call->out_count; i++) {
        const int index = i - s->state_count;
        if (index >= 0 && mr_node_int_at(call->node, "scan_output_directions", index))
            reverse(&iterations.collected[index].sequence);
        status = index < 0 ? mr_iterations_give_carried(&iterations, i, i, err)
                           : mr_iterations_give_stacked(
                                 &iterations, i, index,
                                 mr_node_int_at(call->node, "scan_output_axes", index), err);
    }
    mr_iterations_end(&iterations);
    return status;
}

static mr_status run_scan(mr_call *call, mr_error *err)
{
    scan s = {call->in, state_count(call), call->in_count, 0, "scan_input_directions"};
    MR_TRY(measure(&s, call->node, err));
    return scan_into(call, &s, err);
}

/* Copies one entry's result into the batch's, which starts as zeros since entries may be short. */
static mr_status store_entry(mr_call *call, int slot, const mr_array *entry, mr_shape shape,
                             int64_t index, int64_t batch, mr_error *err)
{
    mr_array *result = call->out[slot];
    if (entry->kind != MR_DENSE || shape.rank == MR_MAX_RANK)
        return mr_fail(err, MR_INVALID, "result %d cannot be given a batch axis", slot);
    mr_shape_insert_axis(&shape, 0, batch);
    if (index == 0) {
        *result = (mr_array){.dtype = entry->dtype, .shape = shape};
        MR_TRY(mr_call_allocate(call, slot, err));
        memset(result->data, 0, (size_t)mr_array_bytes(result));
    }
    if (entry->dtype != result->dtype || !mr_shape_same(&shape, &result->shape))
        return mr_fail(err, MR_INVALID, "result %d differs in shape between entries", slot);
    memcpy((char *)result->data + index * (mr_array_bytes(result) / batch), entry->data,
           (size_t)mr_array_bytes(entry));
    return MR_OK;
}

/* `one` is the call for a single entry, whose operands are slices that borrow their data. */
static mr_status scan_entry(mr_call *call, mr_call *one, mr_array *slices, int64_t index,
                            int64_t batch, mr_error *err)
{
    scan s = {one->in, state_count(call), one->in_count, 0, "directions"};
    for (int i = 0; i < s.count; i++) {
        const mr_array *whole = call->in[1 + i];
        if (whole->shape.rank < 1 || whole->shape.dims[0] != batch)
            return mr_fail(err, MR_INVALID, "operand %d lacks the batch axis", 1 + i);
        slices[i] = (mr_array){.dtype = whole->dtype, .shape = whole->shape};
        mr_shape_remove_axis(&slices[i].shape, 0);
        slices[i].data = (char *)whole->data + index * mr_array_bytes(&slices[i]);
        one->in[i] = &slices[i];
    }
    MR_TRY(measure(&s, call->node, err));
    const int64_t longest = s.length;
    if (call->in[0])
        s.length = mr_get_int(call->in[0]->data, MR_I64, index);
    if (s.length < 1 || s.length > longest)
        return mr_fail(err, MR_INVALID,
                       "a sequence length of %" PRId64 " is not from 1 to %" PRId64, s.length,
                       longest);

    mr_status status = scan_into(one, &s, err);
    for (int i = 0; i < call->out_count; i++) {
        mr_shape shape = one->out[i]->shape;
        if (i >= s.state_count)
            shape.dims[0] = longest;
        if (status == MR_OK && call->out[i])
            status = store_entry(call, i, one->out[i], shape, index, batch, err);
        mr_array_free(one->out[i]);
    }
    return status;
}

static mr_status run_batched_scan(mr_call *call, mr_error *err)
{
    const mr_shape *shape = &call->in[1]->shape;
    const int64_t batch = shape->rank > 0 ? shape->dims[0] : 0;
    if (batch < 1)
        return mr_fail(err, MR_INVALID, "the batch is empty");
    const mr_array *lengths = call->in[0];
    if (lengths && (lengths->kind != MR_DENSE || lengths->dtype != MR_I64 ||
                    mr_shape_count(&lengths->shape) != batch))
        return mr_fail(err, MR_INVALID, "sequence_lens must be one int64 for each entry");

    mr_call one = *call;
    one.in_count--;
    one.in = mr_arena_alloc(call->scratch, (size_t)one.in_count, sizeof(void *));
    one.out = mr_arena_alloc(call->scratch, (size_t)one.out_count, sizeof(void *));
    mr_array *arrays =
        mr_arena_alloc(call->scratch, (size_t)one.in_count + (size_t)one.out_count, sizeof *arrays);
    if (!one.in || !one.out || !arrays)
        return mr_no_memory(err);
    for (int i = 0; i < one.out_count; i++)
        one.out[i] = &arrays[one.in_count + i];
    for (int64_t index = 0; index < batch; index++)
        MR_TRY(scan_entry(call, &one, arrays, index, batch, err));
    return MR_OK;
}

#define SCAN(first_opset)                                                                          \
    .name = "Scan", .since = (first_opset), .max_inputs = MR_VARIADIC, .max_outputs = MR_VARIADIC, \
    .dtypes = MR_MOVABLE, .flags = MR_OP_CONTAINERS | MR_OP_ANY_RANK,                              \
    .result_types = mr_types_from_bodies, .infer = infer_scan

const mr_op mr_ops_scan[] = {
    {SCAN(8), .attrs = "body:b num_scan_inputs:i directions:I", .run = run_batched_scan},
    {SCAN(9), .min_inputs = 1,
     .attrs = "body:b num_scan_inputs:i scan_input_axes:I scan_input_directions:I "
              "scan_output_axes:I scan_output_directions:I",
     .run = run_scan, .carry = scan_carry, .symbolic = MR_SYMBOLIC_SCAN},
    {0}};
