/* Writing a Copy with ONNX's operators, in the forms of the graph's opset. */
#include "base/checked.h"
#include "import/onnx/onnx.h"

enum {
    EXPAND_SINCE = 8,
    SLICE_OPERANDS_SINCE = 10,
    AXES_OPERAND_SINCE = 13
};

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

/* SADL slices any axis but the first, and ONNX Runtime deletes a Slice that ends at INT64_MAX. */
static void add_slice(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    const mr_shape *shape = &w->copy->outputs[0]->value.shape;
    const int64_t axis = shape->rank >= 2 ? 1 : 0;
    const int64_t start = 0;
    const int64_t end = mr_max(shape->rank > 0 ? shape->dims[axis] : 1, INT32_MAX);
    const int64_t step = 1;
    const bool by_operands = w->opset >= SLICE_OPERANDS_SINCE;
    mr_copy_add_node(w, result, "Slice", operand, by_operands ? 5 : 1);
    mr_copy_add_ints(w, 1, "starts", &start, 1);
    mr_copy_add_ints(w, 2, "ends", &end, 1);
    mr_copy_add_ints(w, 3, "axes", &axis, 1);
    if (by_operands)
        mr_copy_add_ints(w, 4, "steps", &step, 1);
}

static void add_concat(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    mr_copy_add_concat(w, result, "Concat", operand);
}

/* Slice and Concat lack some types, and need an axis, which a scalar or an unknown rank may not
 * have. */
static void add_along_axis(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand,
                           mr_copy_emitter *add)
{
    const mr_array *value = &w->copy->outputs[0]->value;
    if (value->kind != MR_DENSE || value->optional ||
        mr_dtype_in(value->dtype, MR_FLOAT8S | MR_PACKED)) {
        mr_copy_as_identity(w, result, operand);
    } else if (value->shape.rank > 0) {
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
    {.emit = as_slice, .name = "Slice", .depends_on_rank = true},
    {.emit = as_concat, .name = "Concat", .depends_on_rank = true},
    {.emit = mr_copy_as_identity, .name = "Identity"},
    {.emit = mr_copy_as_swapped_identity},
};

const mr_copy_hooks mr_onnx_copies = {.spellings = spellings,
                                      .spelling_count = MR_COUNT(spellings),
                                      .broadcast = broadcast,
                                      .broadcast_ops = {"Expand", "Tile"},
                                      .default_opset = 13};
