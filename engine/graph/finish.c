/* Finishing a graph: one walk in execution order that numbers the nodes, finds what each body
 * captures, and makes sure that every use has a definition before it. Whatever reads a finished
 * graph relies on that, whether the graph came from a file, a store or a rewrite. */
#include "engine/graph/graph.h"

typedef struct walk {
    mr_graph *graph;
    bool *defined; /* by tensor id */
    /* By tensor id, 1 + the position of the last node that captured it. Nodes are entered in
     * order, so an open node has captured a tensor if this is past its own position. */
    int *captured_until;
    bool *entered; /* by block id */
    mr_error *err;
} walk;

static mr_status walk_block(walk *w, mr_block *block, int depth);

static mr_status fail_use(const walk *w, const mr_tensor *tensor, const mr_node *user,
                          const char *problem)
{
    if (!user)
        return mr_fail(w->err, MR_INVALID, "output '%s' %s", tensor->name, problem);
    return mr_fail(w->err, MR_INVALID, "node '%s' uses tensor '%s', which %s", mr_node_label(user),
                   tensor->name, problem);
}

/* `user` is NULL where the tensor is an output of the block. */
static mr_status use(walk *w, mr_tensor *tensor, const mr_block *block, const mr_node *user)
{
    if (!w->defined[tensor->id])
        return fail_use(w, tensor, user, "is not defined by then");
    const int captured_before = w->captured_until[tensor->id];
    for (; block != tensor->block; block = block->owner->block) {
        mr_node *owner = block->owner;
        if (!owner)
            return fail_use(w, tensor, user, "belongs to another subgraph");
        if (captured_before > owner->position)
            continue;
        if (!mr_arena_grow(&w->graph->arena, &owner->captures, (size_t)owner->capture_count,
                           sizeof(mr_tensor *)))
            return mr_no_memory(w->err);
        owner->captures[owner->capture_count++] = tensor;
        if (w->captured_until[tensor->id] <= owner->position)
            w->captured_until[tensor->id] = owner->position + 1;
    }
    return MR_OK;
}

static mr_status define_results(walk *w, mr_node *node)
{
    for (int slot = 0; slot < node->output_count; slot++) {
        mr_tensor *tensor = node->outputs[slot];
        if (!tensor)
            continue;
        if (w->defined[tensor->id] && tensor->producer)
            return mr_fail(w->err, MR_INVALID, "nodes '%s' and '%s' both write tensor '%s'",
                           mr_node_label(tensor->producer), mr_node_label(node), tensor->name);
        if (w->defined[tensor->id])
            return mr_fail(w->err, MR_INVALID, "node '%s' writes tensor '%s', which is an input",
                           mr_node_label(node), tensor->name);
        w->defined[tensor->id] = true;
        tensor->block = node->block;
        tensor->producer = node;
        tensor->slot = slot;
    }
    return MR_OK;
}

static mr_status walk_node(walk *w, mr_node *node, int depth)
{
    mr_graph *graph = w->graph;
    node->position = graph->node_count;
    graph->nodes[graph->node_count++] = node;
    node->captures = NULL;
    node->capture_count = 0;
    for (int slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot])
            MR_TRY(use(w, node->inputs[slot], node->block, node));
    for (int i = 0; i < node->attr_count; i++) {
        if (node->attrs[i].type != MR_ATTR_BLOCK)
            continue;
        mr_block *body = node->attrs[i].block;
        if (!body || w->entered[body->id])
            return mr_fail(w->err, MR_INVALID, "node '%s' has no subgraph '%s' of its own",
                           mr_node_label(node), node->attrs[i].name);
        body->owner = node;
        MR_TRY(walk_block(w, body, depth + 1));
    }
    node->last_position = graph->node_count - 1;
    return define_results(w, node);
}

static mr_status walk_block(walk *w, mr_block *block, int depth)
{
    if (depth > MR_MAX_NESTING)
        return mr_fail(w->err, MR_LIMIT, "subgraphs are nested deeper than the limit of %d",
                       MR_MAX_NESTING);
    w->entered[block->id] = true;
    for (int slot = 0; slot < block->input_count; slot++) {
        mr_tensor *tensor = block->inputs[slot];
        if (w->defined[tensor->id])
            return mr_fail(w->err, MR_INVALID, "input '%s' is defined twice", tensor->name);
        w->defined[tensor->id] = true;
        tensor->block = block;
        tensor->slot = slot;
    }
    for (int i = 0; i < block->node_count; i++) {
        block->nodes[i]->block = block;
        MR_TRY(walk_node(w, block->nodes[i], depth));
    }
    for (int slot = 0; slot < block->output_count; slot++)
        MR_TRY(use(w, block->outputs[slot], block, NULL));
    return MR_OK;
}

/* Constants are defined from the start, but for those that a node of the graph produces. */
static void define_constants(walk *w)
{
    const mr_graph *graph = w->graph;
    for (int id = 0; id < graph->tensor_count; id++) {
        graph->tensors[id]->producer = NULL;
        w->defined[id] = graph->tensors[id]->role == MR_ROLE_CONSTANT;
    }
    for (int b = 0; b < graph->block_count; b++) {
        for (int i = 0; i < graph->blocks[b]->node_count; i++) {
            const mr_node *node = graph->blocks[b]->nodes[i];
            if (node->input_count == 0 && node->output_count == 1 && node->outputs[0])
                w->defined[node->outputs[0]->id] = false;
        }
    }
}

mr_status mr_graph_finish(mr_graph *graph, mr_error *err)
{
    int64_t node_count = 0;
    for (int b = 0; b < graph->block_count; b++)
        node_count += graph->blocks[b]->node_count;
    if (node_count > MR_MAX_NODES)
        return mr_fail(err, MR_LIMIT, "the graph has more than the limit of %d nodes",
                       MR_MAX_NODES);

    mr_arena scratch = {0};
    walk w = {
        .graph = graph,
        .defined = mr_arena_alloc(&scratch, (size_t)graph->tensor_count, sizeof(bool)),
        .captured_until = mr_arena_alloc(&scratch, (size_t)graph->tensor_count, sizeof(int)),
        .entered = mr_arena_alloc(&scratch, (size_t)graph->block_count, sizeof(bool)),
        .err = err,
    };
    graph->node_count = 0;
    graph->nodes = mr_arena_alloc(&graph->arena, (size_t)node_count, sizeof(mr_node *));
    mr_status status =
        w.defined && w.captured_until && w.entered && graph->nodes ? MR_OK : mr_no_memory(err);
    if (status == MR_OK) {
        define_constants(&w);
        status = walk_block(&w, graph->main, 0);
    }
    mr_arena_free(&scratch);
    return status;
}
