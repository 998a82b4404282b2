/* Building one graph from the parts of another. Tensors are cloned first and in order, so that
 * each is cloned once however many nodes use it. */
#include "verify/rewrite/clone.h"

#include "engine/infer/infer.h"

static bool clone_tensor(mr_cloner *cloner, const mr_tensor *from)
{
    mr_tensor *tensor = mr_graph_add_tensor(cloner->to, cloner->to->main, from->name);
    if (!tensor)
        return false;
    cloner->tensors[from->id] = cloner->reads[from->id] = tensor;
    tensor->declared = from->declared;
    tensor->origin = from->origin;
    tensor->span = from->span;
    if (from->role == MR_ROLE_CONSTANT) {
        tensor->role = MR_ROLE_CONSTANT;
        tensor->replaceable = from->replaceable;
        tensor->weight = from->weight;
        tensor->value = from->value;
    }
    return true;
}

mr_status mr_cloner_open(mr_cloner *out, const mr_graph *from, const bool *wanted, mr_error *err)
{
    *out = (mr_cloner){.from = from, .visit = mr_clone_node};
    MR_TRY(mr_graph_new(&out->to, from->format, err));
    out->tensors = mr_arena_alloc(&out->arena, (size_t)from->tensor_count, sizeof(mr_tensor *));
    out->reads = mr_arena_alloc(&out->arena, (size_t)from->tensor_count, sizeof(mr_tensor *));
    out->blocks = mr_arena_alloc(&out->arena, (size_t)from->block_count, sizeof(mr_block *));
    out->nodes = mr_arena_alloc(&out->arena, (size_t)from->node_count, sizeof(mr_node *));
    if (!out->tensors || !out->reads || !out->blocks || !out->nodes)
        return mr_no_memory(err);
    out->blocks[0] = out->to->main;
    out->to->main->name = from->main->name;
    out->to->main->span = from->main->span;

    /* In the same order, so that borrowed declarations name the same symbols. */
    for (int i = 0; i < from->symbol_count; i++)
        if (mr_graph_symbol(out->to, from->symbols[i]) == MR_UNKNOWN)
            return mr_no_memory(err);
    for (int i = 0; i < from->tensor_count; i++)
        if ((!wanted || wanted[i]) && !clone_tensor(out, from->tensors[i]))
            return mr_no_memory(err);
    return MR_OK;
}

static mr_status clone_attr(mr_cloner *cloner, mr_node *node, const mr_attr *from, mr_error *err)
{
    if (from->type != MR_ATTR_BLOCK) {
        mr_attr *attr = mr_graph_add_attr(cloner->to, node, from->name, from->type);
        if (!attr)
            return mr_no_memory(err);
        *attr = *from;
        return MR_OK;
    }
    mr_block *body = mr_graph_add_block(cloner->to, node, from->name);
    if (!body)
        return mr_no_memory(err);
    body->name = from->block->name;
    body->span = from->block->span;
    cloner->blocks[from->block->id] = body;
    return mr_clone_block(cloner, body, from->block, err);
}

mr_status mr_clone_node(mr_cloner *cloner, mr_block *block, const mr_node *node, mr_error *err)
{
    mr_node *clone =
        mr_graph_add_node(cloner->to, block, node->op, node->input_count, node->output_count);
    if (!clone)
        return mr_no_memory(err);
    cloner->nodes[node->position] = clone;
    clone->name = node->name;
    clone->domain = node->domain;
    clone->opset = node->opset;
    clone->added = node->added;
    clone->span = node->span;
    for (int i = 0; i < node->input_count; i++)
        clone->inputs[i] = node->inputs[i] ? cloner->reads[node->inputs[i]->id] : NULL;
    for (int i = 0; i < node->output_count; i++)
        clone->outputs[i] = node->outputs[i] ? cloner->tensors[node->outputs[i]->id] : NULL;
    for (int i = 0; i < node->attr_count; i++)
        MR_TRY(clone_attr(cloner, clone, &node->attrs[i], err));
    return MR_OK;
}

mr_status mr_clone_block(mr_cloner *cloner, mr_block *block, const mr_block *from, mr_error *err)
{
    for (int i = 0; i < from->input_count; i++)
        if (!mr_graph_add_input(cloner->to, block, cloner->tensors[from->inputs[i]->id]))
            return mr_no_memory(err);
    for (int i = 0; i < from->node_count; i++)
        MR_TRY(cloner->visit(cloner, block, from->nodes[i], err));
    for (int i = 0; i < from->output_count; i++)
        if (!mr_graph_add_output(cloner->to, block, cloner->reads[from->outputs[i]->id]))
            return mr_no_memory(err);
    return MR_OK;
}

mr_status mr_cloner_finish(mr_cloner *cloner, mr_error *err)
{
    /* Bodies did not exist when their tensors were cloned. */
    for (int i = 0; i < cloner->from->tensor_count; i++)
        if (cloner->tensors[i])
            cloner->tensors[i]->block = cloner->blocks[cloner->from->tensors[i]->block->id];
    MR_TRY(mr_graph_finish(cloner->to, err));
    return mr_graph_infer(cloner->to, err);
}

mr_status mr_cloner_close(mr_graph **out, mr_cloner *cloner, mr_status status)
{
    if (status == MR_OK)
        *out = cloner->to;
    else
        mr_graph_free(cloner->to);
    mr_arena_free(&cloner->arena);
    return status;
}

bool *mr_output_flags(mr_arena *arena, const mr_graph *graph)
{
    bool *flags = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(bool));
    for (int i = 0; flags && i < graph->block_count; i++)
        for (int slot = 0; slot < graph->blocks[i]->output_count; slot++)
            flags[graph->blocks[i]->outputs[slot]->id] = true;
    return flags;
}
