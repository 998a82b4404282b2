/* Extraction is one sweep back from the outputs, which marks what they need and stops at the cut,
 * and then a clone of what is marked. */
#include "verify/rewrite/extract.h"

#include "verify/rewrite/clone.h"
#include "verify/rewrite/commit.h"

enum {
    MAX_NAMED = 8
};

typedef struct tensor_list {
    const mr_tensor **items;
    size_t count;
    bool *has; /* by id */
} tensor_list;

/* Arrays are by tensor id unless they say otherwise. */
typedef struct part {
    const mr_graph *graph;
    const mr_cut *cut;
    tensor_list inputs;
    tensor_list outputs;
    bool *follows_cut;             /* it is one of `from`, or is computed from one */
    const mr_tensor **other_input; /* a graph input that reaches it around the cut */
    bool *needed;
    bool *kept; /* by position */
    mr_arena arena;
} part;

static void add(tensor_list *list, const mr_tensor *tensor)
{
    if (!list->has[tensor->id])
        list->items[list->count++] = tensor;
    list->has[tensor->id] = true;
}

static mr_status add_named(tensor_list *list, const mr_graph *graph,
                           const mr_tensor *const *tensors, size_t count, mr_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (tensors[i]->block != graph->main)
            return mr_fail(err, MR_INVALID, "'%s' is in a body of '%s', and no cut can reach it",
                           tensors[i]->name, mr_node_label(tensors[i]->block->owner));
        add(list, tensors[i]);
    }
    return MR_OK;
}

static mr_status open_part(part *p, mr_error *err)
{
    const size_t count = (size_t)p->graph->tensor_count;
    tensor_list *lists[] = {&p->inputs, &p->outputs};
    for (size_t i = 0; i < MR_COUNT(lists); i++) {
        lists[i]->items = mr_arena_alloc(&p->arena, count, sizeof(mr_tensor *));
        lists[i]->has = mr_arena_alloc(&p->arena, count, sizeof(bool));
        if (!lists[i]->items || !lists[i]->has)
            return mr_no_memory(err);
    }
    p->follows_cut = mr_arena_alloc(&p->arena, count, sizeof(bool));
    p->other_input = mr_arena_alloc(&p->arena, count, sizeof(mr_tensor *));
    p->needed = mr_arena_alloc(&p->arena, count, sizeof(bool));
    p->kept = mr_arena_alloc(&p->arena, (size_t)p->graph->node_count, sizeof(bool));
    if (!p->follows_cut || !p->other_input || !p->needed || !p->kept)
        return mr_no_memory(err);
    MR_TRY(add_named(&p->inputs, p->graph, p->cut->from, p->cut->from_count, err));
    return add_named(&p->outputs, p->graph, p->cut->to, p->cut->to_count, err);
}

static void trace_sources(part *p)
{
    const mr_block *main = p->graph->main;
    for (int i = 0; i < main->input_count; i++)
        if (!p->inputs.has[main->inputs[i]->id])
            p->other_input[main->inputs[i]->id] = main->inputs[i];
    for (size_t i = 0; i < p->inputs.count; i++)
        p->follows_cut[p->inputs.items[i]->id] = true;
    for (int i = 0; i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        bool follows_cut = false;
        const mr_tensor *other_input = NULL;
        for (int use = 0; use < mr_node_read_count(node); use++) {
            const mr_tensor *used = mr_node_read(node, use);
            follows_cut |= used && p->follows_cut[used->id];
            other_input = other_input || !used ? other_input : p->other_input[used->id];
        }
        for (int slot = 0; slot < node->output_count; slot++) {
            const mr_tensor *result = node->outputs[slot];
            if (result && !p->inputs.has[result->id]) {
                p->follows_cut[result->id] = follows_cut;
                p->other_input[result->id] = other_input;
            }
        }
    }
}

/* The results of the chosen nodes that are used outside them; all of a node's if none is used. */
static mr_status choose_outputs_of_nodes(part *p, mr_error *err)
{
    const mr_block *main = p->graph->main;
    bool *outside = mr_output_flags(&p->arena, p->graph);
    bool *inside = mr_arena_alloc(&p->arena, (size_t)p->graph->tensor_count, sizeof(bool));
    if (!outside || !inside)
        return mr_no_memory(err);
    for (int i = 0; i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        bool *used = p->cut->nodes[node->position] ? inside : outside;
        for (int use = 0; use < mr_node_read_count(node); use++)
            if (mr_node_read(node, use))
                used[mr_node_read(node, use)->id] = true;
    }
    for (int i = 0; i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        bool used = false;
        for (int slot = 0; slot < node->output_count; slot++)
            used |= node->outputs[slot] &&
                    (inside[node->outputs[slot]->id] || outside[node->outputs[slot]->id]);
        for (int slot = 0; p->cut->nodes[node->position] && slot < node->output_count; slot++)
            if (node->outputs[slot] && (!used || outside[node->outputs[slot]->id]))
                add(&p->outputs, node->outputs[slot]);
    }
    return MR_OK;
}

static mr_status choose_outputs(part *p, mr_error *err)
{
    const mr_block *main = p->graph->main;
    if (p->cut->to_count)
        return MR_OK;
    if (p->cut->nodes)
        MR_TRY(choose_outputs_of_nodes(p, err));
    for (int i = 0; !p->cut->nodes && i < main->output_count; i++)
        if (!p->cut->from_count || p->follows_cut[main->outputs[i]->id])
            add(&p->outputs, main->outputs[i]);
    return p->outputs.count ? MR_OK : mr_fail(err, MR_INVALID, "the cut leads to no output");
}

/* Whether the tensor is an input of the part, rather than a result or a constant. */
static bool is_part_input(const part *p, const mr_tensor *tensor)
{
    if (p->inputs.has[tensor->id])
        return true;
    if (tensor->role != MR_ROLE_RESULT)
        return tensor->role == MR_ROLE_INPUT;
    if (p->cut->nodes)
        return !p->cut->nodes[tensor->producer->position];
    /* Stop at the first tensor that bypasses the cut, so that the error can name it. */
    return p->cut->from_count && p->other_input[tensor->id] && !p->follows_cut[tensor->id];
}

static void mark_needs(part *p)
{
    const mr_block *main = p->graph->main;
    for (size_t i = 0; i < p->outputs.count; i++)
        p->needed[p->outputs.items[i]->id] = true;
    for (int i = main->node_count - 1; i >= 0; i--) {
        const mr_node *node = main->nodes[i];
        for (int slot = 0; slot < node->output_count; slot++) {
            const mr_tensor *result = node->outputs[slot];
            p->kept[node->position] |= result && p->needed[result->id] && !is_part_input(p, result);
        }
        for (int use = 0; p->kept[node->position] && use < mr_node_read_count(node); use++)
            if (mr_node_read(node, use))
                p->needed[mr_node_read(node, use)->id] = true;
    }
}

/* Names the inputs from `first` on, which the cut should have had. */
static mr_status refuse_missed(const part *p, size_t first, mr_error *err)
{
    mr_text names = {0};
    for (size_t i = first; i < p->inputs.count && i < first + MAX_NAMED; i++) {
        const mr_tensor *missed = p->inputs.items[i];
        mr_text_format(&names, "%s'%s'", i > first ? ", " : "", missed->name);
        if (missed->role == MR_ROLE_RESULT)
            mr_text_format(&names, " (computed from input '%s')", p->other_input[missed->id]->name);
    }
    if (p->inputs.count > first + MAX_NAMED)
        mr_text_format(&names, " and %zu more", p->inputs.count - first - MAX_NAMED);
    mr_error_set(err, "the cut misses %s, which its outputs need too; add %s to --from",
                 mr_text_string(&names), p->inputs.count - first == 1 ? "it" : "them");
    mr_text_free(&names);
    return MR_INVALID;
}

static mr_status choose_inputs(part *p, mr_error *err)
{
    const mr_graph *graph = p->graph;
    const size_t named = p->inputs.count;
    for (int i = 0; i < graph->main->input_count; i++)
        if (p->needed[graph->main->inputs[i]->id])
            add(&p->inputs, graph->main->inputs[i]);
    for (int id = 0; id < graph->tensor_count; id++)
        if (p->needed[id] && is_part_input(p, graph->tensors[id]))
            add(&p->inputs, graph->tensors[id]);
    if (named && !p->cut->nodes && p->inputs.count > named)
        return refuse_missed(p, named, err);
    for (size_t i = 0; i < named; i++)
        if (!p->needed[p->inputs.items[i]->id])
            return mr_fail(err, MR_INVALID, "the cut starts at '%s', which its outputs do not need",
                           p->inputs.items[i]->name);
    return MR_OK;
}

/* Adds the tensors that come with the kept nodes: unused results, and all in their bodies. */
static void mark_owned_tensors(part *p)
{
    for (int id = 0; id < p->graph->tensor_count; id++) {
        const mr_tensor *tensor = p->graph->tensors[id];
        const mr_node *holder = tensor->block->owner ? tensor->block->owner : tensor->producer;
        while (holder && holder->block->owner)
            holder = holder->block->owner;
        p->needed[id] |= holder && p->kept[holder->position];
    }
}

/* Gives a tensor at the cut the type that inference found, unless its declared type is enough. */
static mr_status declare(mr_cloner *cloner, const mr_tensor *from, mr_error *err)
{
    mr_tensor *tensor = cloner->tensors[from->id];
    mr_array type = {.kind = from->value.kind,
                     .optional = from->value.optional,
                     .dtype = from->value.dtype,
                     .shape = from->value.shape};
    if (from->declared && (type.dtype == MR_DTYPE_UNKNOWN ||
                           (from->role == MR_ROLE_INPUT && !cloner->from->binding_count)))
        return MR_OK;
    if (type.dtype == MR_DTYPE_UNKNOWN)
        return mr_fail(err, MR_UNSUPPORTED, "cannot cut at '%s', whose type is not known",
                       from->name);
    for (int axis = 0; axis < type.shape.rank; axis++)
        if (type.shape.dims[axis] < 0 && !mr_graph_symbol_name(cloner->from, type.shape.dims[axis]))
            type.shape.dims[axis] = MR_UNKNOWN;
    return mr_graph_declare(cloner->to, tensor, &type) ? MR_OK : mr_no_memory(err);
}

/* A node may be kept for one result while another is an input. It gets an unused one instead. */
static mr_status detach_cut_results(mr_cloner *cloner, const part *p, mr_error *err)
{
    mr_names names;
    if (!mr_names_open(&names, &cloner->arena, p->graph))
        return mr_no_memory(err);
    for (size_t i = 0; i < p->inputs.count; i++) {
        const mr_tensor *input = p->inputs.items[i];
        if (!input->producer || !p->kept[input->producer->position])
            continue;
        const char *name = mr_names_fresh(&names, input->name, "unused");
        mr_tensor *unused = name ? mr_graph_add_tensor(cloner->to, cloner->to->main, name) : NULL;
        if (!unused)
            return mr_no_memory(err);
        cloner->nodes[input->producer->position]->outputs[input->slot] = unused;
    }
    return MR_OK;
}

static mr_status clone_part(mr_cloner *cloner, const part *p, mr_error *err)
{
    mr_block *main = cloner->to->main;
    for (size_t i = 0; i < p->inputs.count; i++) {
        const mr_tensor *from = p->inputs.items[i];
        mr_tensor *input = cloner->tensors[from->id];
        if (from->role == MR_ROLE_CONSTANT)
            *input = (mr_tensor){.id = input->id,
                                 .name = input->name,
                                 .origin = input->origin,
                                 .block = main,
                                 .value = mr_array_unknown()};
        MR_TRY(declare(cloner, from, err));
        if (!mr_graph_add_input(cloner->to, main, input))
            return mr_no_memory(err);
    }
    for (int position = 0; position < p->graph->node_count; position++)
        if (p->kept[position])
            MR_TRY(mr_clone_node(cloner, main, p->graph->nodes[position], err));
    for (size_t i = 0; i < p->outputs.count; i++) {
        MR_TRY(declare(cloner, p->outputs.items[i], err));
        if (!mr_graph_add_output(cloner->to, main, cloner->tensors[p->outputs.items[i]->id]))
            return mr_no_memory(err);
    }
    MR_TRY(detach_cut_results(cloner, p, err));
    return mr_cloner_finish(cloner, err);
}

static mr_status extract(mr_graph **out, part *p, mr_error *err)
{
    MR_TRY(open_part(p, err));
    trace_sources(p);
    MR_TRY(choose_outputs(p, err));
    mark_needs(p);
    MR_TRY(choose_inputs(p, err));
    mark_owned_tensors(p);

    mr_cloner cloner;
    mr_status status = mr_cloner_open(&cloner, p->graph, p->needed, err);
    if (status == MR_OK)
        status = clone_part(&cloner, p, err);
    return mr_cloner_close(out, &cloner, status);
}

mr_status mr_extract_graph(mr_graph **out, const mr_graph *graph, const mr_cut *cut, mr_error *err)
{
    part p = {.graph = graph, .cut = cut};
    const mr_status status = extract(out, &p, err);
    mr_arena_free(&p.arena);
    return status;
}

mr_status mr_extract_model(mr_version *out, const mr_loaded_model *loaded, const mr_cut *cut,
                           const char *model, mr_error *err)
{
    mr_graph *graph = NULL;
    MR_TRY(mr_model_name_check(model, err));
    mr_status status = mr_extract_graph(&graph, loaded->graph, cut, err);
    if (status != MR_OK)
        return mr_fail_in(err, status, "%s", loaded->label);
    status = mr_commit_version(out, loaded, graph, model, MR_BY_EXTRACT, err);
    mr_graph_free(graph);
    return status;
}
