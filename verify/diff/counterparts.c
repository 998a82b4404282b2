#include "verify/diff/counterparts.h"

#include "base/checked.h"
#include "engine/op/op.h"
#include "engine/op/scale.h"

/* The main block of one graph, indexed. */
typedef struct side {
    mr_map by_name;
    const mr_node **reader; /* by id; NULL unless exactly one node reads the tensor */
} side;

typedef struct finder {
    const mr_match *match;
    side a;
    side b;
    const mr_tensor **found; /* by the ids of a */
    bool *taken;             /* by the ids of b */
} finder;

static bool index_side(side *out, mr_arena *arena, const mr_graph *graph)
{
    const mr_block *main = graph->main;
    int *reads = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof *reads);
    out->reader =
        (const mr_node **)mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(void *));
    bool fits = reads && out->reader;
    for (int i = 0; fits && i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        for (int k = 0; k < mr_node_read_count(node); k++) {
            const mr_tensor *read = mr_node_read(node, k);
            if (read)
                out->reader[read->id] = reads[read->id]++ ? NULL : node;
        }
        for (int slot = 0; fits && slot < node->output_count; slot++)
            if (node->outputs[slot] && node->outputs[slot]->role == MR_ROLE_RESULT)
                fits = mr_map_put(&out->by_name, arena, node->outputs[slot]->name,
                                  node->outputs[slot]);
    }
    return fits;
}

static bool is_real(const mr_tensor *tensor)
{
    return tensor->value.kind == MR_DENSE && mr_dtype_in(tensor->value.dtype, MR_FLOATS);
}

static bool is_variable(const mr_tensor *tensor)
{
    return tensor && tensor->role != MR_ROLE_CONSTANT;
}

/* NULL unless the node has exactly one operand that is not a constant. */
static const mr_tensor *sole_variable(const mr_node *node)
{
    const mr_tensor *found = NULL;
    for (int k = 0; k < mr_node_read_count(node); k++) {
        if (found && is_variable(mr_node_read(node, k)))
            return NULL;
        found = is_variable(mr_node_read(node, k)) ? mr_node_read(node, k) : found;
    }
    return found;
}

/* The tensor in the other of real and quantised form, if making that is all that it is read for. */
static const mr_tensor *converted(const side *s, const mr_tensor *tensor)
{
    const mr_node *node = s->reader[tensor->id];
    const mr_op *op = node ? mr_op_find(node) : NULL;
    if (!op || op->arithmetic != MR_QUANTISED || sole_variable(node) != tensor ||
        node->output_count != 1 || is_real(node->outputs[0]) == is_real(tensor))
        return NULL;
    return node->outputs[0];
}

/* What a real tensor is after being quantised and dequantised; NULL if it is not. */
static const mr_tensor *after_rounding(const side *s, const mr_tensor *tensor)
{
    const mr_tensor *quantised = is_real(tensor) ? converted(s, tensor) : NULL;
    for (int i = 0; quantised && i < tensor->block->node_count; i++) {
        const mr_node *node = tensor->block->nodes[i];
        const mr_op *op = sole_variable(node) == quantised ? mr_op_find(node) : NULL;
        if (op && op->arithmetic == MR_QUANTISED && is_real(node->outputs[0]))
            return node->outputs[0];
    }
    return NULL;
}

static void pair(finder *f, const mr_tensor *a, const mr_tensor *b)
{
    if (!b || f->found[a->id] || f->taken[b->id] || b->role != MR_ROLE_RESULT || b->block->owner ||
        !(is_real(b) || mr_tensor_scale(b).step != 0))
        return;
    f->found[a->id] = b;
    f->taken[b->id] = true;
}

/* Rounding is charged to the node before it. A quantiser drops an activation that the range of the
 * integers does the work of, and the rounded tensor then stands for the activation's result. */
static void settle(finder *f, const mr_tensor *a)
{
    const mr_tensor *b = f->found[a->id];
    const mr_tensor *rounded = after_rounding(&f->a, a) ? NULL : after_rounding(&f->b, b);
    f->found[a->id] = rounded ? rounded : b;
    const mr_node *next = f->a.reader[a->id];
    if ((rounded || !is_real(b)) && next && mr_node_has(next, MR_OP_ELEMENTWISE) &&
        sole_variable(next) == a && !f->match->a.nodes[next->position] &&
        is_real(next->outputs[0]) && !f->found[next->outputs[0]->id]) {
        f->found[next->outputs[0]->id] = f->found[a->id];
        f->found[a->id] = NULL;
    }
}

const mr_tensor **mr_find_counterparts(mr_arena *arena, const mr_match *match)
{
    const mr_graph *a = match->a.graph;
    finder f = {
        .match = match,
        .found = (const mr_tensor **)mr_arena_alloc(arena, (size_t)a->tensor_count, sizeof(void *)),
        .taken = mr_arena_alloc(arena, (size_t)match->b.graph->tensor_count, sizeof(bool))};
    if (!f.found || !f.taken || !index_side(&f.a, arena, a) ||
        !index_side(&f.b, arena, match->b.graph))
        return NULL;
    /* Quantisers keep names, and ONNX Runtime's adds a suffix to those of integer tensors. */
    for (int id = 0; id < a->tensor_count; id++) {
        const mr_tensor *tensor = a->tensors[id];
        if (!is_real(tensor) || mr_map_get(&f.a.by_name, tensor->name) != tensor)
            continue;
        const char *suffixed = mr_arena_format(arena, "%s_quantized", tensor->name);
        if (!suffixed)
            return NULL;
        pair(&f, tensor, mr_map_get(&f.b.by_name, tensor->name));
        pair(&f, tensor, mr_map_get(&f.b.by_name, suffixed));
    }
    for (int id = 0; id < a->tensor_count; id++)
        if (is_real(a->tensors[id]) &&
            mr_map_get(&f.a.by_name, a->tensors[id]->name) == a->tensors[id])
            pair(&f, a->tensors[id], match->a.tensors[id]);
    /* Backwards, so that a counterpart moves once at most. */
    for (int i = a->main->node_count - 1; i >= 0; i--) {
        const mr_node *node = a->main->nodes[i];
        for (int slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] && f.found[node->outputs[slot]->id])
                settle(&f, node->outputs[slot]);
    }
    return f.found;
}

static int64_t weight_bytes(const mr_node *node)
{
    int64_t bytes = 0;
    for (int k = 0; k < node->input_count; k++)
        if (node->inputs[k] && !is_variable(node->inputs[k]))
            bytes = mr_max(bytes, node->inputs[k]->weight.size_bytes);
    return bytes;
}

const mr_node *mr_layer_before(const mr_tensor *tensor, const mr_tensor *const *counterparts)
{
    const mr_node *layer = tensor->producer;
    while ((tensor = sole_variable(tensor->producer)) && tensor->producer &&
           !counterparts[tensor->id])
        if (!mr_node_has(tensor->producer, MR_OP_MOVES | MR_OP_RESHAPES) &&
            weight_bytes(tensor->producer) >= weight_bytes(layer))
            layer = tensor->producer;
    return layer;
}
