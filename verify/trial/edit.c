/* Each edit is a clone of the graph with one node cloned otherwise. */
#include "verify/trial/edit.h"

#include <stdio.h>

#include "engine/op/op.h"
#include "verify/rewrite/clone.h"
#include "verify/rewrite/extract.h"
#include "verify/rewrite/lower_copies.h"
#include "verify/trial/defaults.h"

typedef struct editor {
    mr_cloner cloner; /* first, so that its visitor can find the rest */
    const mr_edit *edit;
    mr_names names;
} editor;

int mr_use_count(const mr_graph *graph, const mr_tensor *tensor)
{
    const mr_block *main = graph->main;
    int count = 0;
    for (int slot = 0; slot < main->output_count && count == 0; slot++)
        count = main->outputs[slot] == tensor;
    for (int i = 0; i < main->node_count; i++)
        for (int k = 0; k < mr_node_read_count(main->nodes[i]); k++)
            count += mr_node_read(main->nodes[i], k) == tensor;
    return count;
}

static bool can_bypass(const mr_graph *graph, const mr_node *node, const mr_tensor *operand)
{
    const mr_tensor *result = node->output_count == 1 ? node->outputs[0] : NULL;
    for (int slot = 0; slot < graph->main->output_count; slot++)
        if (graph->main->outputs[slot] == result)
            return false;
    return result && operand && operand->role != MR_ROLE_CONSTANT &&
           result->value.kind == operand->value.kind &&
           result->value.dtype == operand->value.dtype &&
           mr_shape_same(&result->value.shape, &operand->value.shape);
}

static bool applies(const mr_graph *graph, const mr_edit *edit)
{
    if (edit->kind == MR_EDIT_DROP_OUTPUT)
        return graph->main->output_count > 1 && edit->slot < graph->main->output_count;
    if (edit->position < 0 || edit->position >= graph->node_count)
        return edit->kind == MR_EDIT_DEFAULTS && edit->position == MR_EVERY_NODE;
    const mr_node *node = graph->nodes[edit->position];
    const mr_tensor *operand = edit->slot < node->input_count ? node->inputs[edit->slot] : NULL;
    const mr_tensor *result = edit->slot < node->output_count ? node->outputs[edit->slot] : NULL;
    switch (node->block == graph->main ? edit->kind : MR_EDIT_NONE) {
    case MR_EDIT_COPY:
        return operand && operand->value.kind == MR_DENSE;
    case MR_EDIT_COPY_RESULT:
    case MR_EDIT_COPY_OUTPUT:
        return result && result->role == MR_ROLE_RESULT && result->value.kind == MR_DENSE;
    case MR_EDIT_OWN_CONSTANT:
        return operand && operand->role == MR_ROLE_CONSTANT && mr_use_count(graph, operand) > 1;
    case MR_EDIT_EXCHANGE:
        return mr_node_has(node, MR_OP_BROADCASTS) && node->input_count == 2 &&
               node->inputs[0] != node->inputs[1];
    case MR_EDIT_BYPASS:
        return can_bypass(graph, node, operand);
    default:
        return edit->kind == MR_EDIT_DEFAULTS;
    }
}

static mr_tensor *add_tensor(editor *e, const mr_tensor *like, const char *suffix)
{
    const char *name = mr_names_fresh(&e->names, like->name, suffix);
    return name ? mr_graph_add_tensor(e->cloner.to, e->cloner.to->main, name) : NULL;
}

static bool add_copy(mr_graph *graph, mr_tensor *result, mr_tensor *operand)
{
    mr_node *copy = result && operand ? mr_graph_add_node(graph, graph->main, "Copy", 1, 1) : NULL;
    if (!copy)
        return false;
    copy->name = result->name;
    copy->domain = MR_DOMAIN;
    copy->opset = 1;
    copy->added = true;
    copy->inputs[0] = operand;
    copy->outputs[0] = result;
    return true;
}

/* An initializer in place of a Constant node would also cure a bug that needs such nodes. */
static mr_status add_constant(editor *e, mr_tensor *own, const mr_tensor *shared, mr_error *err)
{
    mr_cloner *cloner = &e->cloner;
    if (shared->producer && mr_node_is(shared->producer, "Constant")) {
        MR_TRY(mr_clone_node(cloner, cloner->to->main, shared->producer, err));
        mr_node *node = cloner->nodes[shared->producer->position];
        node->name = own->name;
        node->outputs[0] = own;
    }
    return mr_graph_set_weight(cloner->to, own, shared->value.dtype, &shared->value.shape,
                               &shared->weight, err);
}

/* What the node reads in place of its operand. */
static mr_status add_operand(mr_tensor **out, editor *e, const mr_tensor *operand, mr_error *err)
{
    const bool copies = e->edit->kind == MR_EDIT_COPY;
    *out = add_tensor(e, operand, copies ? "copy" : "own");
    if (!*out || (copies && !add_copy(e->cloner.to, *out, e->cloner.reads[operand->id])))
        return mr_no_memory(err);
    return copies ? MR_OK : add_constant(e, *out, operand, err);
}

/* The node is renamed too, since a copy is named after its result, as this node may be. */
static bool rename_result(editor *e, mr_node *clone, const mr_tensor *result)
{
    mr_tensor *made = add_tensor(e, result, "made");
    clone->outputs[result->slot] = e->cloner.reads[result->id] = made;
    clone->name = made ? made->name : NULL;
    return made != NULL;
}

/* From here on the result has its own name again, as a copy of the renamed one. */
static bool restore_result(editor *e)
{
    mr_cloner *cloner = &e->cloner;
    const int id = cloner->from->nodes[e->edit->position]->outputs[e->edit->slot]->id;
    mr_tensor *made = cloner->reads[id];
    cloner->reads[id] = cloner->tensors[id];
    return add_copy(cloner->to, cloner->tensors[id], made);
}

static mr_status edit_node(mr_cloner *cloner, mr_block *block, const mr_node *node, mr_error *err)
{
    editor *e = (editor *)cloner;
    const int slot = e->edit->slot;
    const bool chosen = e->edit->position == node->position || e->edit->position == MR_EVERY_NODE;
    const mr_edit_kind kind = chosen ? e->edit->kind : MR_EDIT_NONE;
    if (kind == MR_EDIT_BYPASS) {
        cloner->reads[node->outputs[0]->id] = cloner->reads[node->inputs[slot]->id];
        return MR_OK;
    }
    mr_tensor *operand = NULL;
    if (kind == MR_EDIT_COPY || kind == MR_EDIT_OWN_CONSTANT)
        MR_TRY(add_operand(&operand, e, node->inputs[slot], err));
    MR_TRY(mr_clone_node(cloner, block, node, err));
    mr_node *clone = cloner->nodes[node->position];
    bool done = true;
    if (operand) {
        clone->inputs[slot] = operand;
    } else if (kind == MR_EDIT_EXCHANGE) {
        clone->inputs[0] = cloner->reads[node->inputs[1]->id];
        clone->inputs[1] = cloner->reads[node->inputs[0]->id];
    } else if (kind == MR_EDIT_COPY_RESULT || kind == MR_EDIT_COPY_OUTPUT) {
        done = rename_result(e, clone, node->outputs[slot]);
    } else if (kind == MR_EDIT_DEFAULTS) {
        done = mr_write_out_defaults(cloner->to, clone, node);
    }
    const mr_block *main = cloner->from->main;
    const bool last = node == main->nodes[main->node_count - 1];
    if (kind == MR_EDIT_COPY_RESULT || (e->edit->kind == MR_EDIT_COPY_OUTPUT && last))
        done = done && restore_result(e);
    return done ? MR_OK : mr_no_memory(err);
}

static mr_status clone_edited(editor *e, const mr_graph *graph, mr_error *err)
{
    mr_cloner *cloner = &e->cloner;
    mr_arena arena = {0};
    bool *wanted = mr_arena_alloc(&arena, (size_t)graph->tensor_count, sizeof(bool));
    for (int id = 0; wanted && id < graph->tensor_count; id++)
        wanted[id] = e->edit->kind != MR_EDIT_BYPASS ||
                     graph->tensors[id]->producer != graph->nodes[e->edit->position];
    const mr_status status =
        wanted ? mr_cloner_open(cloner, graph, wanted, err) : mr_no_memory(err);
    mr_arena_free(&arena);
    MR_TRY(status);
    if (!mr_names_open(&e->names, &cloner->to->arena, graph))
        return mr_no_memory(err);
    cloner->visit = edit_node;
    MR_TRY(mr_clone_block(cloner, cloner->to->main, graph->main, err));
    return mr_cloner_finish(cloner, err);
}

/* What the outputs need, without output `dropped` if there is such a one. */
static mr_status keep_needed(mr_graph **out, const mr_graph *graph, int dropped, mr_error *err)
{
    const mr_block *main = graph->main;
    mr_arena arena = {0};
    const mr_tensor **to =
        (const mr_tensor **)mr_arena_alloc(&arena, (size_t)main->output_count, sizeof(mr_tensor *));
    mr_cut cut = {.to = to};
    for (int slot = 0; to && slot < main->output_count; slot++)
        if (slot != dropped)
            to[cut.to_count++] = main->outputs[slot];
    const mr_status status = to ? mr_extract_graph(out, graph, &cut, err) : mr_no_memory(err);
    mr_arena_free(&arena);
    return status;
}

static mr_status spell_copies(mr_graph **out, const mr_graph *graph, const char *spelling,
                              mr_error *err)
{
    char json[100];
    mr_target *target = NULL;
    (void)snprintf(json, sizeof json, "{\"name\":\"trial\",\"copy\":\"%s\",\"rules\":[]}",
                   spelling ? spelling : "Slice");
    MR_TRY(mr_target_parse(&target, json, "the spelling of a copy", err));
    const mr_status status = mr_lower_copies(out, graph, target, err);
    mr_target_free(target);
    return status;
}

/* `*first` is set if there are two steps, and `*out` borrows from it. */
static mr_status edit_graph(mr_graph **out, mr_graph **first, const mr_graph *graph,
                            const mr_edit *edit, mr_error *err)
{
    if (edit->kind == MR_EDIT_DROP_OUTPUT)
        return keep_needed(out, graph, edit->slot, err);
    const bool copies = edit->kind == MR_EDIT_COPY || edit->kind == MR_EDIT_COPY_RESULT ||
                        edit->kind == MR_EDIT_COPY_OUTPUT;
    const bool two_steps = copies || edit->kind == MR_EDIT_BYPASS;
    editor e = {.edit = edit};
    const mr_status status = clone_edited(&e, graph, err);
    MR_TRY(mr_cloner_close(two_steps ? first : out, &e.cloner, status));
    if (!two_steps)
        return MR_OK;
    return copies ? spell_copies(out, *first, edit->spelling, err)
                  : keep_needed(out, *first, -1, err);
}

static int attr_count(const mr_graph *graph)
{
    int count = 0;
    for (int i = 0; i < graph->node_count; i++)
        count += graph->nodes[i]->attr_count;
    return count;
}

/* The engine is what tells the operators whose operands commute. */
static bool did_its_job(const mr_trial *trial, const mr_trial *from, mr_edit_kind kind)
{
    if (kind == MR_EDIT_BYPASS || kind == MR_EDIT_DROP_OUTPUT)
        return true;
    for (size_t i = 0; i < from->expected.count; i++)
        if (mr_compare(&trial->expected.items[i].array, &from->expected.items[i].array,
                       (mr_bounds){0})
                .verdict != MR_MATCHES)
            return false;
    return kind != MR_EDIT_DEFAULTS || attr_count(trial->graph) > attr_count(from->graph);
}

mr_status mr_trial_edit(mr_trial **out, mr_trial *from, const mr_edit *edit, mr_error *err)
{
    *out = NULL;
    if (!applies(from->graph, edit))
        return MR_OK;
    mr_graph *first = NULL;
    mr_graph *graph = NULL;
    mr_trial *trial = NULL;
    mr_status status = edit_graph(&graph, &first, from->graph, edit, err);
    if (status == MR_OK)
        status = mr_trial_derive(&trial, from, graph, err);
    if (status != MR_OK) {
        mr_graph_free(first);
        return status == MR_INVALID || status == MR_UNSUPPORTED ? MR_OK : status;
    }
    trial->draft = first;
    if (did_its_job(trial, from, edit->kind))
        *out = trial;
    else
        mr_trial_free(trial);
    return MR_OK;
}
