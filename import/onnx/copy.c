/* Writing a Copy with ONNX's operators, in the forms of the graph's opset. */
#include "base/checked.h"
#include "import/onnx/onnx.h"

enum {
    EXPAND_SINCE = 8,
    MAX_OF_DOUBLES_SINCE = 8,
    SLICE_OPERANDS_SINCE = 10,
    MAX_OF_INTEGERS_SINCE = 12,
    AXES_OPERAND_SINCE = 13,
    /* TensorProto.DataType */
    TO_INT64 = 7,
    TO_BOOL = 9
};

/* What Slice, Concat and Gather move. */
#define SLICEABLE (~(MR_FLOAT8S | MR_PACKED))

/* Squeeze or Unsqueeze of the first `count` axes. */
static void add_axes_node(mr_copy_writer *w, mr_tensor *result, const char *op, mr_tensor *operand,
                          int count)
{
    int64_t axes[MR_MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = i;
    mr_copy_add_node(w, result, op, operand, w->opset >= AXES_OPERAND_SINCE ? 2 : 1);
    mr_copy_add_ints(w, 1, "axes", axes, count);
}

/* SADL slices any axis but the first, and ONNX Runtime deletes a Slice that ends at INT64_MAX.
 * A later copy of a tensor has an end of its own, so that no optimiser merges the two. */
static void add_slice(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    const mr_shape *shape = &w->shape;
    const int64_t axis = shape->rank >= 2 ? 1 : 0;
    const int64_t start = 0;
    const int64_t size = shape->rank > 0 ? shape->dims[axis] : 1;
    const int64_t offset = w->repeated ? w->ordinal : 0;
    const int64_t end = mr_max(size, INT32_MAX - offset);
    const int64_t step = 1;
    const bool by_operands = w->opset >= SLICE_OPERANDS_SINCE;
    mr_copy_add_node(w, result, "Slice", operand, by_operands ? 5 : 1);
    mr_copy_add_ints(w, 1, "starts", &start, 1);
    mr_copy_add_ints(w, 2, "ends", &end, 1);
    mr_copy_add_ints(w, 3, "axes", &axis, 1);
    if (by_operands)
        mr_copy_add_ints(w, 4, "steps", &step, 1);
}

/* Reversing one element changes nothing, which an optimiser may see. */
static int axis_to_reverse(const mr_shape *shape)
{
    int best = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] > 1)
            best = axis;
        else if (shape->dims[axis] < 0 && shape->dims[best] <= 1)
            best = axis;
    }
    return best;
}

/* Any end before the first element will do, so each copy has its own. It fits in 32 bits unless
 * the axis is too long. */
static void add_reversals(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    const int64_t axis = axis_to_reverse(&w->shape);
    const int64_t size = w->shape.rank > 0 ? w->shape.dims[axis] : 1;
    const int64_t end = (size < INT32_MAX / 2 ? -INT32_MAX : -INT64_MAX) + w->ordinal;
    const int64_t back = -1;
    mr_tensor *const steps[] = {operand, mr_copy_add_tensor(w, "reversed"), result};
    for (int i = 0; i < 2; i++) {
        mr_copy_add_node(w, steps[i + 1], "Slice", steps[i], 5);
        mr_copy_add_ints(w, 1, "starts", &back, 1);
        mr_copy_add_ints(w, 2, "ends", &end, 1);
        mr_copy_add_ints(w, 3, "axes", &axis, 1);
        mr_copy_add_ints(w, 4, "steps", &back, 1);
    }
}

static void add_concat(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    mr_copy_add_concat(w, result, "Concat", operand);
}

static bool has_type(const mr_copy_writer *w, mr_dtypes dtypes)
{
    const mr_array *value = &w->copy->outputs[0]->value;
    return value->kind == MR_DENSE && !value->optional && (dtypes & MR_ONLY(value->dtype));
}

/* Of the operators that could copy, only Cast takes float6. */
static void as_identity(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    if (!has_type(w, MR_FLOAT6S)) {
        mr_copy_as_identity(w, result, operand);
        return;
    }
    mr_copy_add_node(w, result, "Cast", operand, 1);
    mr_copy_add_int(w, "to", w->copy->outputs[0]->value.dtype);
}

static void as_swapped_identity(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    (has_type(w, MR_FLOAT6S) ? as_identity : mr_copy_as_swapped_identity)(w, result, operand);
}

/* Slice and Concat lack some types, and need an axis, which a scalar or an unknown rank may not
 * have. */
static void add_along_axis(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand,
                           mr_copy_emitter *add)
{
    if (!has_type(w, SLICEABLE)) {
        as_identity(w, result, operand);
    } else if (w->shape.rank > 0) {
        add(w, result, operand);
    } else {
        mr_tensor *lifted = mr_copy_add_tensor(w, "lifted");
        mr_tensor *copied = mr_copy_add_tensor(w, "whole");
        add_axes_node(w, lifted, "Unsqueeze", operand, 1);
        add(w, copied, lifted);
        add_axes_node(w, result, "Squeeze", copied, 1);
    }
}

static void as_slice(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    add_along_axis(w, result, operand, add_slice);
}

static void as_concat(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    add_along_axis(w, result, operand, add_concat);
}

static bool can_reverse(const mr_copy_writer *w)
{
    return w->opset >= SLICE_OPERANDS_SINCE;
}

/* ONNX's Max has a few more types, but these are the ones that ONNX Runtime's has too. */
static bool has_max(const mr_copy_writer *w)
{
    const mr_dtypes floats =
        w->opset >= MAX_OF_DOUBLES_SINCE ? MR_FLOATS & ~MR_ONLY(MR_BF16) : MR_ONLY(MR_F32);
    const mr_dtypes integers = MR_INTEGERS & ~(MR_ONLY(MR_I16) | MR_ONLY(MR_U16));
    return has_type(w, w->opset >= MAX_OF_INTEGERS_SINCE ? floats | integers : floats);
}

static void as_max(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    if (!has_max(w)) {
        add_along_axis(w, result, operand, can_reverse(w) ? add_reversals : add_slice);
        return;
    }
    /* Max has no parameter that could tell it from an earlier copy. */
    if (w->repeated && can_reverse(w)) {
        mr_tensor *own = mr_copy_add_tensor(w, "own");
        add_along_axis(w, own, operand, add_reversals);
        operand = own;
    }
    mr_copy_add_binary(w, result, "Max", operand, operand);
}

static void as_reverse(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    if (can_reverse(w))
        add_along_axis(w, result, operand, add_reversals);
    else
        as_max(w, result, operand);
}

/* Appends a node that makes a new tensor, and returns that. */
static mr_tensor *add_step(mr_copy_writer *w, const char *suffix, const char *op,
                           mr_tensor *operand, int input_count)
{
    mr_tensor *result = mr_copy_add_tensor(w, suffix);
    mr_copy_add_node(w, result, op, operand, input_count);
    return result;
}

/* For a target that shares through Slice, Concat and Identity alike: the one item of a list. */
static void as_gather(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    if (!has_type(w, SLICEABLE)) {
        as_identity(w, result, operand);
        return;
    }
    int64_t first = 0;
    mr_tensor *list = mr_copy_add_tensor(w, "list");
    add_axes_node(w, list, "Unsqueeze", operand, 1);
    mr_copy_add_node(w, result, "Gather", list, 2);
    mr_copy_add_constant(w, 1, "index", &(mr_array){.dtype = MR_I64, .data = &first});
}

/* The input's first element, or none if it is empty. */
static mr_tensor *add_first_element(mr_copy_writer *w, const mr_tensor *input)
{
    const int64_t all = -1;
    mr_tensor *source = w->reads[input->id];
    int rank = input->value.shape.rank;
    if (rank <= 0) {
        source = add_step(w, "flat", "Reshape", source, 2);
        mr_copy_add_ints(w, 1, "shape", &all, 1);
        rank = 1;
    }
    const int64_t starts[MR_MAX_RANK] = {0};
    int64_t ends[MR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        ends[axis] = 1;
    mr_tensor *first =
        add_step(w, "first", "Slice", source, w->opset >= SLICE_OPERANDS_SINCE ? 3 : 1);
    mr_copy_add_ints(w, 1, "starts", starts, rank);
    mr_copy_add_ints(w, 2, "ends", ends, rank);
    return first;
}

/* Gathers the one item of a list, by an index that is computed from the input but is always 0: a
 * count of 0 or 1, divided by 2 or more. No arithmetic touches the operand, and all shapes are
 * static. The input's shape would not do, since optimisers fold that too. */
static void add_unfoldable(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand,
                           const mr_tensor *input)
{
    int64_t divisor = 2 + w->ordinal;
    mr_tensor *index = add_step(w, "truth", "Cast", add_first_element(w, input), 1);
    mr_copy_add_int(w, "to", TO_BOOL);
    index = add_step(w, "bit", "Cast", index, 1);
    mr_copy_add_int(w, "to", TO_INT64);
    index = add_step(w, "count", "ReduceSum", index, 1);
    mr_copy_add_int(w, "keepdims", 0);
    index = add_step(w, "zero", "Div", index, 2);
    mr_copy_add_constant(w, 1, "divisor", &(mr_array){.dtype = MR_I64, .data = &divisor});
    mr_tensor *list = mr_copy_add_tensor(w, "list");
    add_axes_node(w, list, "Unsqueeze", operand, 1);
    mr_copy_add_binary(w, result, "Gather", list, index);
}

/* Before Expand existed, Tile did its work for shapes that are known. */
static void add_tile(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    const mr_node *copy = w->copy;
    const mr_shape *from = &copy->inputs[0]->value.shape;
    const mr_shape *to = &copy->outputs[0]->value.shape;
    if (!mr_shape_known(from) || !mr_shape_known(to) || copy->outputs[0]->assumed ||
        w->graph->binding_count) {
        w->status = mr_fail(w->err, MR_UNSUPPORTED,
                            "opset %d has no Expand to broadcast '%s' to a shape that varies; "
                            "convert the model to opset %d or later",
                            w->opset, copy->inputs[0]->name, EXPAND_SINCE);
        return;
    }
    const int missing = to->rank - from->rank;
    int64_t repeats[MR_MAX_RANK];
    for (int i = 0; i < to->rank; i++)
        repeats[i] = i < missing || from->dims[i - missing] == 1 ? to->dims[i] : 1;
    if (missing) {
        mr_tensor *ranked = mr_copy_add_tensor(w, "ranked");
        add_axes_node(w, ranked, "Unsqueeze", operand, missing);
        operand = ranked;
    }
    mr_copy_add_node(w, result, "Tile", operand, 2);
    mr_copy_add_ints(w, 1, "repeats", repeats, to->rank);
}

static void broadcast(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    const mr_node *copy = w->copy;
    const mr_attr *shape = mr_node_attr(copy, "shape");
    if (w->opset < EXPAND_SINCE) {
        add_tile(w, result, operand);
        return;
    }
    /* Slot 0 stands for the attribute. */
    for (int slot = shape ? 0 : 1; slot < copy->input_count; slot++) {
        mr_tensor *expanded =
            slot == copy->input_count - 1 ? result : mr_copy_add_tensor(w, "expanded");
        mr_tensor *size = slot ? mr_copy_add_tensor(w, "shape") : NULL;
        if (slot)
            mr_copy_add_node(w, size, "Shape", w->reads[copy->inputs[slot]->id], 1);
        mr_copy_add_node(w, expanded, "Expand", operand, 2);
        if (!slot)
            mr_copy_add_ints(w, 1, "shape", shape->ints, (int)shape->count);
        else if (w->status == MR_OK)
            w->last->inputs[1] = size;
        operand = expanded;
    }
}

static const mr_copy_spelling spellings[] = {
    {.emit = as_reverse, .name = "Reverse", .depends_on_rank = true, .lasts = true},
    {.emit = as_max, .name = "Max", .depends_on_rank = true, .lasts = true},
    {.emit = as_slice, .name = "Slice", .depends_on_rank = true},
    {.emit = as_concat, .name = "Concat", .depends_on_rank = true},
    {.emit = as_identity, .name = "Identity"},
    {.emit = as_gather, .depends_on_rank = true},
    {.emit = as_swapped_identity},
};

const mr_copy_hooks mr_onnx_copies = {.spellings = spellings,
                                      .spelling_count = MR_COUNT(spellings),
                                      .broadcast = broadcast,
                                      .broadcast_ops = {"Expand", "Tile"},
                                      .unfoldable = add_unfoldable,
                                      .unfoldable_op = "Gather",
                                      .unfoldable_dtypes = SLICEABLE,
                                      .default_opset = 13};
