#include "import/common/copy.h"

static bool check_allocated(mr_copy_writer *w, bool allocated)
{
    if (w->status == MR_OK && !allocated)
        w->status = mr_no_memory(w->err);
    return w->status == MR_OK;
}

mr_tensor *mr_copy_add_tensor(mr_copy_writer *w, const char *suffix)
{
    const char *name = mr_names_fresh(&w->names, w->copy->outputs[0]->name, suffix);
    mr_tensor *tensor = name ? mr_graph_add_tensor(w->graph, w->block, name) : NULL;
    return check_allocated(w, tensor) ? tensor : NULL;
}

void mr_copy_add_node(mr_copy_writer *w, mr_tensor *result, const char *op, mr_tensor *operand,
                      int input_count)
{
    if (w->status != MR_OK)
        return;
    w->last = mr_graph_add_node(w->graph, w->block, op, input_count, 1);
    if (!check_allocated(w, w->last))
        return;
    w->last->name = result->name;
    w->last->domain = w->domain;
    w->last->opset = w->opset;
    w->last->added = true;
    w->last->inputs[0] = operand;
    w->last->outputs[0] = result;
}

void mr_copy_add_ints(mr_copy_writer *w, int slot, const char *name, const int64_t *ints, int count)
{
    if (w->status != MR_OK)
        return;
    if (slot >= w->last->input_count) {
        check_allocated(
            w, mr_graph_add_ints(w->graph, w->last, name, MR_ATTR_INTS, ints, (size_t)count));
        return;
    }
    mr_copy_add_constant(w, slot, name,
                         &(mr_array){.dtype = MR_I64, .shape = {1, {count}}, .data = (void *)ints});
}

void mr_copy_add_int(mr_copy_writer *w, const char *name, int64_t value)
{
    if (w->status == MR_OK)
        check_allocated(w, mr_graph_add_ints(w->graph, w->last, name, MR_ATTR_INT, &value, 1));
}

void mr_copy_add_constant(mr_copy_writer *w, int slot, const char *name, const mr_array *array)
{
    const char *fresh = mr_names_fresh(&w->names, w->copy->outputs[0]->name, name);
    if (check_allocated(w, fresh))
        w->status =
            mr_graph_add_constant(&w->last->inputs[slot], w->graph, w->block, fresh, array, w->err);
}

void mr_copy_add_binary(mr_copy_writer *w, mr_tensor *result, const char *op, mr_tensor *first,
                        mr_tensor *second)
{
    mr_copy_add_node(w, result, op, first, 2);
    if (w->status == MR_OK)
        w->last->inputs[1] = second;
}

void mr_copy_add_concat(mr_copy_writer *w, mr_tensor *result, const char *op, mr_tensor *operand)
{
    mr_copy_add_node(w, result, op, operand, 1);
    mr_copy_add_int(w, "axis", 0);
}

void mr_copy_as_identity(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    mr_copy_add_node(w, result, "Identity", operand, 1);
}

void mr_copy_as_swapped_identity(mr_copy_writer *w, mr_tensor *result, mr_tensor *operand)
{
    mr_copy_as_identity(w, result, operand);
    w->swap_readers = true;
}
