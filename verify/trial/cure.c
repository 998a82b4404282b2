/* The cures are tried from the most telling to the least. Exchanged operands also hide an overwrite
 * of the first, so they come after the copy. */
#include "verify/trial/cure.h"

#include "engine/op/op.h"
#include "import/model.h"
#include "verify/emulate/emulate.h"

/* A runtime may lack one spelling of a copy, make a view of it, or optimise it away. */
static const char *const spellings[] = {"Slice", "Max", "Concat"};

typedef struct search {
    mr_trial *trial;
    mr_tester *tester;
    mr_edit found;
} search;

mr_status mr_edit_cures(bool *out, mr_trial *trial, const mr_edit *edit, mr_tester *tester,
                        mr_error *err)
{
    mr_trial *edited = NULL;
    *out = false;
    MR_TRY(mr_trial_edit(&edited, trial, edit, err));
    const mr_status status = edited ? mr_trial_passes(out, edited, tester, err) : MR_OK;
    mr_trial_free(edited);
    *out &= status == MR_OK;
    return status == MR_UNSUPPORTED ? MR_OK : status; /* the format cannot hold it */
}

static mr_status try_edit(search *s, mr_edit edit, mr_error *err)
{
    bool cures = false;
    if (s->found.kind == MR_EDIT_NONE)
        MR_TRY(mr_edit_cures(&cures, s->trial, &edit, s->tester, err));
    if (cures)
        s->found = edit;
    return MR_OK;
}

bool mr_may_be_view(const mr_node *node)
{
    const mr_op *op = node ? mr_op_find(node) : NULL;
    return op && (op->view || op->flags & MR_OP_RESHAPES) && !mr_node_is_copy(node);
}

/* The operand, or what it may be a view of, if that has another use; else NULL. */
static const mr_tensor *shared_tensor(const mr_graph *graph, const mr_tensor *operand)
{
    while (mr_use_count(graph, operand) < 2) {
        if (!mr_may_be_view(operand->producer))
            return NULL;
        operand = operand->producer->inputs[0];
    }
    return operand;
}

/* A copy on any edge of a pattern keeps it from being fused, so the likelier edges come first. */
static int likelihood(const mr_graph *graph, const mr_tensor *operand)
{
    return 2 * (operand->role == MR_ROLE_RESULT) + (shared_tensor(graph, operand) != NULL);
}

static mr_status try_copies(search *s, const mr_node *node, const char *spelling, mr_error *err)
{
    for (int rank = 3; rank >= 0; rank--) {
        for (int slot = 0; slot < node->input_count; slot++) {
            const mr_tensor *operand = node->inputs[slot];
            /* Past operand 0, a constant is a parameter that may have to stay one. */
            if (operand && (slot == 0 || operand->role != MR_ROLE_CONSTANT) &&
                likelihood(s->trial->graph, operand) == rank)
                MR_TRY(try_edit(s, (mr_edit){MR_EDIT_COPY, node->position, slot, spelling}, err));
        }
    }
    return MR_OK;
}

/* A copy in front of a view that leads to a writer cures the failure too, but such a view runs
 * before the writer. So the nodes are tried from the last. */
static mr_status try_nodes(search *s, mr_edit_kind kind, const char *spelling, mr_error *err)
{
    const mr_block *main = s->trial->graph->main;
    for (int i = main->node_count - 1; i >= 0 && s->found.kind == MR_EDIT_NONE; i--) {
        const mr_node *node = main->nodes[i];
        const int slots = kind == MR_EDIT_OWN_CONSTANT ? node->input_count : kind != MR_EDIT_COPY;
        if (kind == MR_EDIT_COPY)
            MR_TRY(try_copies(s, node, spelling, err));
        for (int slot = 0; slot < slots; slot++)
            MR_TRY(try_edit(s, (mr_edit){kind, node->position, slot, NULL}, err));
    }
    return MR_OK;
}

static mr_status find_edit(search *s, mr_error *err)
{
    bool lacks_defaults = false;
    MR_TRY(mr_edit_cures(&lacks_defaults, s->trial,
                         &(mr_edit){.kind = MR_EDIT_DEFAULTS, .position = MR_EVERY_NODE}, s->tester,
                         err));
    if (lacks_defaults) {
        MR_TRY(try_nodes(s, MR_EDIT_DEFAULTS, NULL, err));
        if (s->found.kind == MR_EDIT_NONE)
            s->found = (mr_edit){.kind = MR_EDIT_DEFAULTS, .position = MR_EVERY_NODE};
    }
    MR_TRY(try_nodes(s, MR_EDIT_OWN_CONSTANT, NULL, err));
    /* Another format than ONNX has one spelling, whatever is asked for. */
    const bool onnx = !*mr_format_named(s->trial->graph->format)->domain;
    const size_t count = onnx && s->trial->graph->main->node_count > 1 ? MR_COUNT(spellings) : 1;
    for (size_t i = 0; i < count; i++)
        MR_TRY(try_nodes(s, MR_EDIT_COPY, spellings[i], err));
    return try_nodes(s, MR_EDIT_EXCHANGE, NULL, err);
}

static bool agree(const mr_trial *trial, const mr_tensor_map *arrays, const mr_tensor_map *emulated)
{
    for (size_t i = 0; i < (trial->judged ? trial->judged : emulated->count); i++)
        if (mr_compare(mr_tensor_map_find(arrays, emulated->items[i].name),
                       &emulated->items[i].array, (mr_bounds){.rtol = 1e-2, .atol = 1e-3})
                .verdict != MR_MATCHES)
            return false;
    return true;
}

static mr_status emulate(bool *out, const mr_trial *trial, const mr_edit *copy, bool strided_views,
                         mr_error *err)
{
    const mr_graph *graph = trial->graph;
    mr_arena arena = {0};
    mr_effect *effects = mr_arena_alloc(&arena, (size_t)graph->node_count, sizeof *effects);
    if (!effects)
        return mr_no_memory(err);
    for (int i = 0; i < graph->node_count; i++)
        if (strided_views ? mr_may_be_view(graph->nodes[i])
                          : mr_node_has(graph->nodes[i], MR_OP_RESHAPES))
            effects[i].kind = MR_EFFECT_VIEW;
    effects[copy->position] =
        (mr_effect){.kind = MR_EFFECT_OVERWRITE, .slot = copy->slot, .vouched = true};
    const mr_emulation emulation = {
        .graph = graph, .effects = effects, .owns_inputs = true, .options = trial->limits};
    mr_tensor_map emulated = {0};
    const mr_status status = mr_emulate(&emulated, &emulation, &trial->inputs, err);
    *out = status == MR_OK && agree(trial, &trial->actual, &emulated) &&
           !agree(trial, &trial->expected, &emulated);
    mr_tensor_map_free(&emulated);
    mr_arena_free(&arena);
    return status == MR_INVALID || status == MR_UNSUPPORTED ? MR_OK : status;
}

/* Whether the outputs are just those that the node would give by overwriting that operand. */
static mr_status overwrite_explains(bool *out, const mr_trial *trial, const mr_edit *copy,
                                    mr_error *err)
{
    MR_TRY(emulate(out, trial, copy, false, err));
    return *out ? MR_OK : emulate(out, trial, copy, true, err);
}

static bool is_used_after(const mr_graph *graph, const mr_tensor *tensor, int position)
{
    for (int slot = 0; slot < graph->main->output_count; slot++)
        if (graph->main->outputs[slot] == tensor)
            return true;
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        for (int k = 0; i != position && k < mr_node_read_count(node); k++)
            if (mr_node_read(node, k) == tensor &&
                (i > position || (mr_may_be_view(node) && node->outputs[0] &&
                                  is_used_after(graph, node->outputs[0], position))))
                return true;
    }
    return false;
}

typedef enum change {
    UNCLEAR,
    STAYS,
    GOES
} change;

/* What becomes of the failure with a copy of this kind behind a result. */
static mr_status copy_behind(change *out, const mr_tensor *result, mr_edit_kind kind,
                             const search *s, mr_error *err)
{
    const mr_edit edit = {kind, result->producer->position, result->slot, s->found.spelling};
    mr_trial *edited = NULL;
    bool stays = false;
    *out = UNCLEAR;
    MR_TRY(mr_trial_edit(&edited, s->trial, &edit, err));
    if (!edited)
        return MR_OK;
    const mr_status status = mr_trial_shows(&stays, edited, s->tester, &s->trial->symptom, err);
    if (status == MR_OK)
        *out = stays ? STAYS : mr_symptom_passes(&edited->symptom) ? GOES : UNCLEAR;
    mr_trial_free(edited);
    return status == MR_UNSUPPORTED ? MR_OK : status;
}

/* The output that is wrong, if it is a view of `shared` that a runtime could merge with another. */
static const mr_tensor *wrong_twin(const mr_trial *trial, const mr_tensor *shared)
{
    const mr_tensor *wrong = trial->graph->main->outputs[trial->symptom.output];
    const mr_node *view = wrong->producer;
    if (!mr_may_be_view(view) || view->inputs[0] != shared)
        return NULL;
    for (int i = 0; i < trial->graph->node_count; i++) {
        const mr_node *node = trial->graph->nodes[i];
        if (node != view && mr_node_is(node, view->op) && node->inputs[0] == shared)
            return wrong;
    }
    return NULL;
}

/* The values alone prove no overwrite: a runtime that merges an activation into a tensor's maker,
 * or moves it in front of that, leaves the same ones. So the failure must stay when the tensor is
 * parted from its maker. But parting also shortens a chain of views, which a guard may then see
 * through, and it does not keep two equal views from being merged. There it is enough that the
 * values are right for an overwrite and reach a later node. */
mr_status mr_cure_classify(mr_cure *cure, mr_trial *trial, mr_tester *tester, mr_error *err)
{
    const search s = {trial, tester, cure->edit};
    const mr_tensor *operand = trial->graph->nodes[s.found.position]->inputs[s.found.slot];
    const mr_tensor *shared = shared_tensor(trial->graph, operand);
    bool explained = false;
    change parted = STAYS;
    if (mr_symptom_has_outputs(&trial->symptom))
        MR_TRY(overwrite_explains(&explained, trial, &s.found, err));
    if (shared && shared->role == MR_ROLE_RESULT)
        MR_TRY(copy_behind(&parted, shared, MR_EDIT_COPY_RESULT, &s, err));
    cure->effect = parted == GOES && shared == operand ? MR_RULE_FUSE
                   : explained                         ? MR_RULE_OVERWRITE
                                                       : MR_RULE_TAKE;
    cure->overwrites = false;
    if (!shared || trial->symptom.kind != MR_SYMPTOM_WRONG_VALUES || trial->symptom.misshapen)
        return MR_OK;
    const mr_tensor *twin = shared != operand ? wrong_twin(trial, shared) : NULL;
    if (parted == STAYS && !twin) {
        cure->overwrites = explained || is_used_after(trial->graph, shared, s.found.position);
    } else if (explained && shared != operand) {
        change read_later = STAYS;
        if (twin || mr_tensor_is_output(shared))
            MR_TRY(copy_behind(&read_later, twin ? twin : shared, MR_EDIT_COPY_OUTPUT, &s, err));
        cure->overwrites = read_later == STAYS;
    }
    return MR_OK;
}

mr_status mr_trial_find_cure(mr_cure *out, mr_trial *trial, mr_tester *tester, mr_error *err)
{
    search s = {.trial = trial, .tester = tester};
    mr_status status = find_edit(&s, err);
    *out = (mr_cure){.edit = s.found};
    if (status == MR_OK && s.found.kind == MR_EDIT_COPY)
        status = mr_cure_classify(out, trial, tester, err);
    return tester->exhausted ? MR_OK : status;
}

const char *mr_cure_name(const mr_cure *cure)
{
    static const char *const names[MR_EDIT_DROP_OUTPUT + 1] = {
        [MR_EDIT_COPY] = "copy",
        [MR_EDIT_OWN_CONSTANT] = "own-constant",
        [MR_EDIT_EXCHANGE] = "exchanged-operands",
        [MR_EDIT_DEFAULTS] = "explicit-defaults"};
    return names[cure->edit.kind];
}

static void describe_sharers(mr_text *out, const mr_graph *graph, const mr_node *node, int slot)
{
    const mr_tensor *constant = node->inputs[slot];
    mr_text_format(out, "shares the constant %s", constant->name);
    const char *before = " with ";
    for (int i = 0; i < graph->node_count; i++) {
        for (int k = 0; graph->nodes[i] != node && k < graph->nodes[i]->input_count; k++) {
            if (graph->nodes[i]->inputs[k] != constant)
                continue;
            mr_text_format(out, "%s%s (%s)", before, mr_node_label(graph->nodes[i]),
                           graph->nodes[i]->op);
            before = ", ";
            break;
        }
    }
    mr_text_add(out, ": an equal constant of its own makes the failure go");
}

static void describe_copy(mr_text *out, const mr_cure *cure, const mr_tensor *operand)
{
    if (cure->overwrites)
        mr_text_format(out, "overwrites %s: one copy in front of it makes the failure go",
                       operand->name);
    else if (operand->role == MR_ROLE_RESULT)
        mr_text_format(out,
                       "fails next to %s (%s): a copy of %s between them makes the failure go, as "
                       "when a runtime fuses the two",
                       mr_node_label(operand->producer), operand->producer->op, operand->name);
    else
        mr_text_format(out, "is right on a copy of %s, as when a runtime rewrites the graph there",
                       operand->name);
}

void mr_cure_describe(mr_text *out, const mr_cure *cure, const mr_graph *graph)
{
    const mr_edit *edit = &cure->edit;
    if (edit->kind == MR_EDIT_COPY)
        describe_copy(out, cure, graph->nodes[edit->position]->inputs[edit->slot]);
    else if (edit->kind == MR_EDIT_OWN_CONSTANT)
        describe_sharers(out, graph, graph->nodes[edit->position], edit->slot);
    else if (edit->kind == MR_EDIT_EXCHANGE)
        mr_text_add(out, "is right once its operands are exchanged");
    else if (edit->kind == MR_EDIT_DEFAULTS)
        mr_text_format(out, "is right once %s default attributes are written out",
                       edit->position == MR_EVERY_NODE ? "all nodes'" : "its");
}
