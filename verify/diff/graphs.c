/* Differences in structure and weights, read off the match. An edge that leads to an added or a
 * removed node belongs to that change, and is not listed again. */
#include <inttypes.h>
#include <string.h>

#include "verify/diff/change.h"

enum {
    SHOWN_ITEMS = 8
};

#define NOTE(kind, name, ...) mr_change_add(&diff->structure, diff, kind, name, err, __VA_ARGS__)

static bool is_constant(const mr_tensor *tensor)
{
    return tensor && tensor->role == MR_ROLE_CONSTANT;
}

static const char *name_of(const mr_tensor *tensor)
{
    return tensor ? tensor->name : "nothing";
}

static mr_status compare_weights(mr_diff *diff, const mr_tensor *a, const mr_tensor *b,
                                 mr_error *err)
{
    return mr_change_measure(&diff->weights, diff, a->name, &a->value, &a->weight, &b->value,
                             &b->weight, err);
}

static bool from_unmatched_node(const mr_match_side *side, const mr_tensor *tensor)
{
    return tensor && tensor->producer && !side->nodes[tensor->producer->position];
}

/* Compares what two matching slots hold. Constants become partners by being used alike. */
static mr_status compare_use(mr_diff *diff, const char *kind, const char *user, int slot,
                             const mr_tensor *a, const mr_tensor *b, mr_error *err)
{
    mr_match *match = &diff->match;
    const mr_tensor *a_source = mr_before_copies(a);
    const mr_tensor *b_source = mr_before_copies(b);
    if (is_constant(a_source) && is_constant(b_source)) {
        mr_match_tensors(match, a_source, b_source);
        if (match->a.tensors[a_source->id] != b_source) {
            /* One side shares a weight between uses, and the other does not. */
            if (!match->a.tensors[a_source->id])
                match->a.tensors[a_source->id] = b_source;
            else
                MR_TRY(compare_weights(diff, a_source, b_source, err));
            if (!match->b.tensors[b_source->id])
                match->b.tensors[b_source->id] = a_source;
        }
        if (a == a_source && b == b_source)
            return MR_OK;
    }
    if ((a ? match->a.tensors[a->id] == b && b : !b) || from_unmatched_node(&match->a, a) ||
        from_unmatched_node(&match->b, b))
        return MR_OK;
    return NOTE(kind, user, "slot %d: %s -> %s", slot, name_of(a), name_of(b));
}

static mr_status compare_uses(mr_diff *diff, const char *kind, const char *user,
                              mr_tensor *const *a, int a_count, mr_tensor *const *b, int b_count,
                              mr_error *err)
{
    for (int slot = 0; slot < a_count || slot < b_count; slot++)
        MR_TRY(compare_use(diff, kind, user, slot, slot < a_count ? a[slot] : NULL,
                           slot < b_count ? b[slot] : NULL, err));
    return MR_OK;
}

static void add_item(mr_text *out, const mr_attr *attr, size_t i)
{
    if (attr->type == MR_ATTR_INT || attr->type == MR_ATTR_INTS)
        mr_text_format(out, "%" PRId64, attr->ints[i]);
    else if (attr->type == MR_ATTR_FLOAT || attr->type == MR_ATTR_FLOATS)
        mr_text_format(out, "%.8g", (double)attr->floats[i]);
    else if (attr->type == MR_ATTR_STRING || attr->type == MR_ATTR_STRINGS)
        mr_text_format(out, "\"%s\"", attr->strings[i].bytes);
    else
        mr_text_add(out, attr->array ? mr_array_label(attr->array).text : "set");
}

static void describe(mr_text *out, const mr_attr *attr)
{
    if (!attr) {
        mr_text_add(out, "unset");
    } else if (attr->type == MR_ATTR_INTS || attr->type == MR_ATTR_FLOATS ||
               attr->type == MR_ATTR_STRINGS) {
        mr_text_add(out, "[");
        for (size_t i = 0; i < attr->count && i < SHOWN_ITEMS; i++) {
            mr_text_add(out, i > 0 ? "," : "");
            add_item(out, attr, i);
        }
        mr_text_add(out, attr->count > SHOWN_ITEMS ? ",...]" : "]");
    } else {
        add_item(out, attr, 0);
    }
}

static bool same_value(const mr_attr *a, const mr_attr *b)
{
    if (a->type == MR_ATTR_TYPE)
        return strcmp(mr_array_label(a->array).text, mr_array_label(b->array).text) == 0;
    if (a->count != b->count || a->count == 0)
        return a->count == b->count;
    if (a->ints)
        return memcmp(a->ints, b->ints, a->count * sizeof(int64_t)) == 0;
    if (a->floats)
        return memcmp((const void *)a->floats, (const void *)b->floats, a->count * sizeof(float)) ==
               0;
    for (size_t i = 0; i < a->count; i++)
        if (a->strings[i].size != b->strings[i].size ||
            memcmp(a->strings[i].bytes, b->strings[i].bytes, a->strings[i].size) != 0)
            return false;
    return true;
}

static mr_status compare_attribute(mr_diff *diff, const char *node, const char *name,
                                   const mr_attr *a, const mr_attr *b, mr_error *err)
{
    if (a && b && a->type == b->type) {
        if (a->type == MR_ATTR_BLOCK)
            return compare_uses(diff, "output", node, a->block->outputs, a->block->output_count,
                                b->block->outputs, b->block->output_count, err);
        if (a->type == MR_ATTR_ARRAY)
            return mr_change_measure(&diff->weights, diff, node, a->array, a->weight, b->array,
                                     b->weight, err);
        if (same_value(a, b))
            return MR_OK;
    }
    mr_text text = {0};
    describe(&text, a);
    mr_text_add(&text, " -> ");
    describe(&text, b);
    const mr_status status =
        text.failed ? mr_no_memory(err) : NOTE("attribute", node, "%s: %s", name, text.bytes);
    mr_text_free(&text);
    return status;
}

static mr_status compare_nodes(mr_diff *diff, const mr_node *a, const mr_node *b, mr_error *err)
{
    const char *label = mr_node_label(a);
    diff->renamed += strcmp(label, mr_node_label(b)) != 0;
    MR_TRY(compare_uses(diff, "operand", label, a->inputs, a->input_count, b->inputs,
                        b->input_count, err));
    /* The value of a Constant node is compared as a weight. */
    if (a->output_count == 1 && is_constant(a->outputs[0]))
        return MR_OK;
    if (a->output_count != b->output_count)
        MR_TRY(NOTE("output", label, "%d results -> %d", a->output_count, b->output_count));
    for (int i = 0; i < a->attr_count; i++)
        MR_TRY(compare_attribute(diff, label, a->attrs[i].name, &a->attrs[i],
                                 mr_node_attr(b, a->attrs[i].name), err));
    for (int i = 0; i < b->attr_count; i++)
        if (!mr_node_attr(a, b->attrs[i].name))
            MR_TRY(compare_attribute(diff, label, b->attrs[i].name, NULL, &b->attrs[i], err));
    return MR_OK;
}

static mr_status note_unmatched_nodes(mr_diff *diff, const char *kind, const mr_match_side *side,
                                      mr_error *err)
{
    for (int i = 0; i < side->graph->node_count; i++) {
        const mr_node *node = side->graph->nodes[i];
        const mr_tensor *operand = node->input_count > 0 ? node->inputs[0] : NULL;
        if (!side->nodes[i])
            MR_TRY(NOTE(kind, mr_node_label(node), "%s%s%s at step %d", node->op,
                        operand ? " of " : "", operand ? operand->name : "", i));
    }
    return MR_OK;
}

/* One line for each domain, and one for the order, since either concerns very many nodes. */
static mr_status compare_opsets_and_order(mr_diff *diff, mr_error *err)
{
    const mr_match_side *side = &diff->match.a;
    mr_map domains = {0};
    const mr_node *previous = NULL;
    bool reordered = false;
    for (int i = 0; i < side->graph->node_count; i++) {
        const mr_node *a = side->graph->nodes[i];
        const mr_node *b = side->nodes[i];
        if (!b)
            continue;
        if (a->opset != b->opset && !mr_map_get(&domains, a->domain)) {
            if (!mr_map_put(&domains, &diff->arena, a->domain, diff))
                return mr_no_memory(err);
            MR_TRY(
                NOTE("opset", *a->domain ? a->domain : "ai.onnx", "%d -> %d", a->opset, b->opset));
        }
        if (previous && !reordered && b->position < side->nodes[previous->position]->position) {
            reordered = true;
            MR_TRY(NOTE("order", mr_node_label(a), "now runs before %s", mr_node_label(previous)));
        }
        previous = a;
    }
    return MR_OK;
}

/* Inputs or outputs: their names, types and order are the model's interface. */
static mr_status compare_interface(mr_diff *diff, const char *kind, mr_tensor *const *a,
                                   int a_count, mr_tensor *const *b, int b_count, mr_error *err)
{
    const int *slots = mr_match_slots(&diff->arena, a, a_count, b, b_count);
    bool *kept = mr_arena_alloc(&diff->arena, (size_t)b_count, sizeof *kept);
    if (!slots || !kept)
        return mr_no_memory(err);
    for (int i = 0; i < a_count; i++) {
        if (slots[i] < 0) {
            MR_TRY(NOTE(kind, a[i]->name, "removed"));
            continue;
        }
        const mr_tensor *other = b[slots[i]];
        const mr_label before = mr_array_label(&a[i]->value);
        const mr_label after = mr_array_label(&other->value);
        kept[slots[i]] = true;
        if (strcmp(a[i]->name, other->name) != 0)
            MR_TRY(NOTE(kind, a[i]->name, "renamed to %s", other->name));
        if (slots[i] != i)
            MR_TRY(NOTE(kind, a[i]->name, "moved from place %d to %d", i, slots[i]));
        if (strcmp(before.text, after.text) != 0)
            MR_TRY(NOTE(kind, a[i]->name, "%s -> %s", before.text, after.text));
        MR_TRY(compare_use(diff, kind, a[i]->name, i, a[i], other, err));
    }
    for (int k = 0; k < b_count; k++)
        if (!kept[k])
            MR_TRY(NOTE(kind, b[k]->name, "added, %s", mr_array_label(&b[k]->value).text));
    return MR_OK;
}

static mr_status note_unmatched_weights(mr_diff *diff, const char *kind, const mr_match_side *side,
                                        mr_error *err)
{
    for (int id = 0; id < side->graph->tensor_count; id++) {
        const mr_tensor *tensor = side->graph->tensors[id];
        if (is_constant(tensor) && !is_constant(side->tensors[id]))
            MR_TRY(mr_change_add(&diff->weights, diff, kind, tensor->name, err, "%s",
                                 mr_array_label(&tensor->value).text));
    }
    return MR_OK;
}

/* Constants that no matching nodes use are paired by name. */
static mr_status compare_constants(mr_diff *diff, mr_error *err)
{
    mr_match *match = &diff->match;
    mr_map loose = {0};
    for (int id = 0; id < match->b.graph->tensor_count; id++) {
        mr_tensor *b = match->b.graph->tensors[id];
        if (is_constant(b) && !match->b.tensors[id] &&
            !mr_map_put(&loose, &diff->arena, b->name, b))
            return mr_no_memory(err);
    }
    for (int id = 0; id < match->a.graph->tensor_count; id++) {
        const mr_tensor *a = match->a.graph->tensors[id];
        if (!is_constant(a))
            continue;
        mr_match_tensors(match, a, mr_map_get(&loose, a->name));
        if (is_constant(match->a.tensors[id]))
            MR_TRY(compare_weights(diff, a, match->a.tensors[id], err));
    }
    MR_TRY(note_unmatched_weights(diff, "removed", &match->a, err));
    return note_unmatched_weights(diff, "added", &match->b, err);
}

mr_status mr_diff_graphs(mr_diff *out, const mr_graph *a, const mr_graph *b, mr_error *err)
{
    MR_TRY(mr_match_graphs(&out->match, &out->arena, a, b, err));
    MR_TRY(compare_interface(out, "input", a->main->inputs, a->main->input_count, b->main->inputs,
                             b->main->input_count, err));
    MR_TRY(compare_interface(out, "output", a->main->outputs, a->main->output_count,
                             b->main->outputs, b->main->output_count, err));
    MR_TRY(note_unmatched_nodes(out, "removed", &out->match.a, err));
    MR_TRY(note_unmatched_nodes(out, "added", &out->match.b, err));
    MR_TRY(compare_opsets_and_order(out, err));
    for (int i = 0; i < a->node_count; i++)
        if (out->match.a.nodes[i])
            MR_TRY(compare_nodes(out, a->nodes[i], out->match.a.nodes[i], err));
    return compare_constants(out, err);
}
