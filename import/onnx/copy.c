/* Writing a Copy with the operators of a graph's format: for ONNX, in the forms of its opset. Each
 * node gets constants of its own, because SADL cannot initialise two layers that share one. */
#include "verify/rewrite/spell_nodes.h"

#include <string.h>

#include "base/checked.h"
#include "verify/rewrite/clone.h"

enum {
    DEFAULT_OPSET = 13,
    EXPAND_SINCE = 8,
    SLICE_OPERANDS_SINCE = 10,
    AXES_OPERAND_SINCE = 13
};

/* The first failure is remembered, so that a chain of nodes is written without checks. */
typedef struct speller {
    mr_cloner cloner; /* first, so that its visitor can find the rest */
    const mr_spell_options *options;
    const char *domain; /* of the format's own operators */
    int opset;
    mr_names names;
    bool *is_output; /* by tensor id */

    const char *stem; /* the name of the result of the Copy being spelled */
    mr_block *block;
    mr_node *last;
    mr_status status;
    mr_error *err;
} speller;

static bool have(speller *s, bool allocated)
{
    if (s->status == MR_OK && !allocated)
        s->status = mr_no_memory(s->err);
    return s->status == MR_OK;
}

static mr_tensor *add_tensor(speller *s, const char *suffix)
{
    const char *name = mr_names_fresh(&s->names, s->stem, suffix);
    mr_tensor *tensor = name ? mr_graph_add_tensor(s->cloner.to, s->block, name) : NULL;
    return have(s, tensor) ? tensor : NULL;
}

/* Appends `result = op(operand, ...)`, whose further operands are set through s->last. */
static void add_node(speller *s, mr_tensor *result, const char *op, mr_tensor *operand,
                     int input_count)
{
    if (s->status != MR_OK)
        return;
    s->last = mr_graph_add_node(s->cloner.to, s->block, op, input_count, 1);
    if (!have(s, s->last))
        return;
    s->last->name = result->name;
    s->last->domain = s->domain;
    s->last->opset = s->opset;
    s->last->added = true;
    s->last->inputs[0] = operand;
    s->last->outputs[0] = result;
}

/* Gives the last node a list of integers: as operand `slot` if it has one, else as an attribute. */
static void give(speller *s, int slot, const char *name, const int64_t *ints, int count)
{
    if (s->status != MR_OK)
        return;
    if (slot >= s->last->input_count) {
        have(s, mr_graph_add_ints(s->cloner.to, s->last, name, MR_ATTR_INTS, ints, (size_t)count));
        return;
    }
    const mr_array array = {.dtype = MR_I64, .shape = {1, {count}}, .data = (void *)ints};
    const char *fresh = mr_names_fresh(&s->names, s->stem, name);
    if (have(s, fresh))
        s->status = mr_graph_add_constant(&s->last->inputs[slot], s->cloner.to, s->block, fresh,
                                          &array, s->err);
}

/* Squeeze or Unsqueeze of the first `count` axes. */
static void add_axes_node(speller *s, mr_tensor *result, const char *op, mr_tensor *operand,
                          int count)
{
    int64_t axes[MR_MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = i;
    add_node(s, result, op, operand, s->opset >= AXES_OPERAND_SINCE ? 2 : 1);
    give(s, 1, "axes", axes, count);
}

/* SADL slices any axis but the first, and ONNX Runtime deletes a Slice that ends at INT64_MAX. */
static void add_slice(speller *s, mr_tensor *result, mr_tensor *operand, const mr_shape *shape)
{
    const int64_t axis = shape->rank >= 2 ? 1 : 0;
    const int64_t start = 0;
    const int64_t end = mr_max(shape->dims[axis], INT32_MAX);
    const int64_t step = 1;
    const bool by_operands = s->opset >= SLICE_OPERANDS_SINCE;
    add_node(s, result, "Slice", operand, by_operands ? 5 : 1);
    give(s, 1, "starts", &start, 1);
    give(s, 2, "ends", &end, 1);
    give(s, 3, "axes", &axis, 1);
    if (by_operands)
        give(s, 4, "steps", &step, 1);
}

static void add_concat(speller *s, mr_tensor *result, const char *op, mr_tensor *operand)
{
    const int64_t axis = 0;
    add_node(s, result, op, operand, 1);
    if (s->status == MR_OK)
        have(s, mr_graph_add_ints(s->cloner.to, s->last, "axis", MR_ATTR_INT, &axis, 1));
}

static void add_copy(speller *s, mr_tensor *result, mr_tensor *operand, const mr_shape *shape,
                     mr_spelling spelling)
{
    if (spelling == MR_SPELL_SLICE)
        add_slice(s, result, operand, shape);
    else
        add_concat(s, result, "Concat", operand);
}

/* Slice and Concat need an axis, which a scalar lacks and a tensor of unknown rank may. */
static void add_copy_with_axis(speller *s, mr_tensor *result, mr_tensor *operand,
                               mr_spelling spelling)
{
    mr_tensor *lifted = add_tensor(s, "lifted");
    mr_tensor *copied = add_tensor(s, "whole");
    add_axes_node(s, lifted, "Unsqueeze", operand, 1);
    add_copy(s, copied, lifted, &(mr_shape){1, {1}}, spelling);
    add_axes_node(s, result, "Squeeze", copied, 1);
}

/* Before Expand existed, Tile did its work for shapes that are known. */
static void add_tile(speller *s, mr_tensor *result, mr_tensor *operand, const mr_node *copy)
{
    const mr_shape *from = &copy->inputs[0]->value.shape;
    const mr_shape *to = &copy->outputs[0]->value.shape;
    if (!mr_shape_known(from) || !mr_shape_known(to) || s->cloner.from->binding_count) {
        s->status = mr_fail(s->err, MR_UNSUPPORTED,
                            "opset %d has no Expand to broadcast '%s' to a shape that varies; "
                            "convert the model to opset %d or later",
                            s->opset, copy->inputs[0]->name, EXPAND_SINCE);
        return;
    }
    const int missing = to->rank - from->rank;
    int64_t repeats[MR_MAX_RANK];
    for (int i = 0; i < to->rank; i++)
        repeats[i] = i < missing || from->dims[i - missing] == 1 ? to->dims[i] : 1;
    if (missing) {
        mr_tensor *ranked = add_tensor(s, "ranked");
        add_axes_node(s, ranked, "Unsqueeze", operand, missing);
        operand = ranked;
    }
    add_node(s, result, "Tile", operand, 2);
    give(s, 1, "repeats", repeats, to->rank);
}

static void add_broadcast(speller *s, mr_tensor *result, mr_tensor *operand, const mr_node *copy)
{
    const mr_attr *shape = mr_node_attr(copy, "shape");
    if (s->opset < EXPAND_SINCE) {
        add_tile(s, result, operand, copy);
        return;
    }
    /* Slot 0 stands for the attribute. */
    for (int slot = shape ? 0 : 1; slot < copy->input_count; slot++) {
        mr_tensor *expanded = slot == copy->input_count - 1 ? result : add_tensor(s, "expanded");
        mr_tensor *size = slot ? add_tensor(s, "shape") : NULL;
        if (slot)
            add_node(s, size, "Shape", s->cloner.reads[copy->inputs[slot]->id], 1);
        add_node(s, expanded, "Expand", operand, 2);
        if (!slot)
            give(s, 1, "shape", shape->ints, (int)shape->count);
        else if (s->status == MR_OK)
            s->last->inputs[1] = size;
        operand = expanded;
    }
}

static bool can_hand_over(const speller *s, const mr_node *copy)
{
    const mr_tensor *source = copy->inputs[0];
    return !mr_copy_broadcasts(copy) && source->block == copy->block &&
           !s->is_output[copy->outputs[0]->id] &&
           (!s->is_output[source->id] || source->role == MR_ROLE_RESULT);
}

/* The Identity has been added. An output's name moves on to its result. */
static void hand_over(speller *s, const mr_node *copy)
{
    mr_tensor **kept = &s->cloner.reads[copy->outputs[0]->id];
    mr_tensor **handed = &s->cloner.reads[copy->inputs[0]->id];
    mr_tensor *original = *handed;
    mr_tensor *result = *kept;
    *kept = original;
    *handed = result;
    if (!s->is_output[copy->inputs[0]->id])
        return;
    const mr_tensor output = *original;
    original->name = result->name;
    original->declared = result->declared;
    original->span = result->span;
    result->name = output.name;
    result->declared = output.declared;
    result->span = output.span;
}

static mr_spelling spelling_for(const mr_spell_options *options, const mr_array *value)
{
    const int rank = value->shape.rank;
    if (options->ranks && (rank < 0 || !(options->ranks >> rank & 1)))
        return MR_SPELL_HANDOVER;
    const bool only_identity = value->kind != MR_DENSE || value->optional ||
                               mr_dtype_in(value->dtype, MR_FLOAT8S | MR_PACKED);
    return only_identity && options->spelling != MR_SPELL_HANDOVER ? MR_SPELL_IDENTITY
                                                                   : options->spelling;
}

static void add_whole_copy(speller *s, mr_tensor *result, mr_tensor *operand, const mr_node *copy)
{
    const mr_array *value = &copy->outputs[0]->value;
    const mr_spelling spelling = spelling_for(s->options, value);
    if (spelling == MR_SPELL_IDENTITY || spelling == MR_SPELL_HANDOVER)
        add_node(s, result, "Identity", operand, 1);
    else if (value->shape.rank > 0)
        add_copy(s, result, operand, &value->shape, spelling);
    else
        add_copy_with_axis(s, result, operand, spelling);
    if (s->status == MR_OK && spelling == MR_SPELL_HANDOVER && can_hand_over(s, copy))
        hand_over(s, copy);
}

/* SADL's Slice copies only the first image, and only at rank 4. */
static void add_sadl_copy(speller *s, mr_tensor *result, mr_tensor *operand, const mr_node *copy)
{
    static const int64_t bounds[] = {0, INT32_MAX, 0, INT32_MAX, 0, INT32_MAX};
    const mr_shape *shape = &copy->outputs[0]->value.shape;
    const mr_spelling spelling = s->options->spelling;
    const bool slices = spelling == MR_SPELL_SLICE && shape->rank == 4 && shape->dims[0] == 1;
    add_node(s, result, slices ? "Slice" : "Identity", operand, 1);
    if (slices)
        give(s, 1, "bounds", bounds, MR_COUNT(bounds));
    else if (s->status == MR_OK && spelling != MR_SPELL_IDENTITY && can_hand_over(s, copy))
        hand_over(s, copy);
}

static void add_tflite_copy(speller *s, mr_tensor *result, mr_tensor *operand, const mr_node *copy)
{
    if (copy->outputs[0]->value.shape.rank != 0) {
        add_concat(s, result, "CONCATENATION", operand);
        return;
    }
    const int64_t one = 1;
    mr_tensor *lifted = add_tensor(s, "lifted");
    mr_tensor *copied = add_tensor(s, "whole");
    add_node(s, lifted, "RESHAPE", operand, 1);
    give(s, 1, "new_shape", &one, 1);
    add_concat(s, copied, "CONCATENATION", lifted);
    add_node(s, result, "RESHAPE", copied, 1);
    give(s, 1, "new_shape", &one, 0);
}

static mr_status spell_node(mr_cloner *cloner, mr_block *block, const mr_node *node, mr_error *err)
{
    speller *s = (speller *)cloner;
    if (!mr_node_is_copy(node))
        return mr_clone_node(cloner, block, node, err);

    mr_tensor *operand = cloner->reads[node->inputs[0]->id];
    mr_tensor *result = cloner->tensors[node->outputs[0]->id];
    s->stem = result->name;
    s->block = block;
    if (s->domain[0] && mr_copy_broadcasts(node))
        return mr_fail(err, MR_UNSUPPORTED, "the format '%s' has no copy that broadcasts",
                       s->domain);
    if (strcmp(s->domain, "sadl") == 0) {
        add_sadl_copy(s, result, operand, node);
    } else if (strcmp(s->domain, "tflite") == 0) {
        add_tflite_copy(s, result, operand, node);
    } else if (!mr_copy_broadcasts(node)) {
        add_whole_copy(s, result, operand, node);
    } else if (s->options->expand_copies) {
        add_broadcast(s, result, operand, node);
    } else {
        mr_tensor *expanded = add_tensor(s, "expanded");
        add_broadcast(s, expanded, operand, node);
        add_whole_copy(s, result, expanded, node);
    }
    cloner->nodes[node->position] = s->last;
    return s->status;
}

static int opset_of(const mr_graph *graph, const char *domain)
{
    for (int i = 0; i < graph->node_count; i++)
        if (strcmp(graph->nodes[i]->domain, domain) == 0)
            return graph->nodes[i]->opset;
    return domain[0] ? 1 : DEFAULT_OPSET;
}

static mr_status spell_graph(speller *s, mr_error *err)
{
    const mr_graph *graph = s->cloner.from;
    s->cloner.visit = spell_node;
    s->is_output = mr_output_flags(&s->cloner.arena, graph);
    if (!s->is_output || !mr_names_open(&s->names, &s->cloner.arena, graph))
        return mr_no_memory(err);
    for (int i = 0; i < graph->binding_count; i++)
        if (!mr_graph_bind(s->cloner.to, &graph->bindings[i]))
            return mr_no_memory(err);
    MR_TRY(mr_clone_block(&s->cloner, s->cloner.to->main, graph->main, err));
    return mr_cloner_finish(&s->cloner, err);
}

/* The nodes that spell a Copy come just before the one that makes its result. */
static mr_status trace_nodes(int **out, mr_arena *arena, const mr_cloner *cloner, mr_error *err)
{
    int *stands_for = mr_arena_alloc(arena, (size_t)cloner->to->node_count, sizeof(int));
    if (!stands_for)
        return mr_no_memory(err);
    int position = 0;
    for (int original = 0; original < cloner->from->node_count; original++)
        while (position <= cloner->nodes[original]->position)
            stands_for[position++] = original;
    *out = stands_for;
    return MR_OK;
}

mr_status mr_spell_nodes(mr_graph **out, int **stands_for, mr_arena *arena, const mr_graph *graph,
                         const mr_spell_options *options, mr_error *err)
{
    const char *domain = strcmp(graph->format, "onnx") == 0 ? "" : graph->format;
    speller s = {
        .options = options, .domain = domain, .opset = opset_of(graph, domain), .err = err};
    mr_status status = mr_cloner_open(&s.cloner, graph, NULL, err);
    if (status == MR_OK)
        status = spell_graph(&s, err);
    if (status == MR_OK)
        status = trace_nodes(stands_for, arena, &s.cloner, err);
    return mr_cloner_close(out, &s.cloner, status);
}
