/* A reduction: find a case that fails, shrink the model, look for the culprit, make sure that the
 * failure repeats, and write the folder. */
#include "verify/reduce/reduce.h"

#include <string.h>

#include "base/file.h"
#include "verify/cases/series.h"
#include "verify/reduce/search.h"
#include "verify/rewrite/export.h"
#include "verify/rewrite/fix.h"

enum {
    FLAKY_ATTEMPTS = 5,
    FIRST_RUNS = 3,
    LAST_RUNS = 3,
    CONTROLS = 4
};

typedef struct reduction {
    mr_reduction *out;
    mr_loaded_model *loaded;
    const mr_reduce_options *options;
    mr_trials trials;
    bool *kept; /* by position */
} reduction;

static bool same_outputs(const mr_tensor_map *a, const mr_tensor_map *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = mr_array_identical(&a->items[i].array, &b->items[i].array);
    return same;
}

/* Runs a part several times and notes if the runner is flaky. `*failure` is the first, if any. */
static mr_status repeat(mr_trial_end *failure, reduction *r, mr_part_model *part, int runs,
                        mr_error *err)
{
    mr_tensor_map previous = {0};
    mr_trial_end previous_outcome = MR_TRIAL_RIGHT;
    mr_status status = MR_OK;
    *failure = MR_TRIAL_RIGHT;
    for (int run = 0; run < runs && status == MR_OK; run++) {
        mr_trial_end outcome = MR_TRIAL_RIGHT;
        status = mr_part_run(&outcome, &r->trials, part, part->graph, r->loaded->target, err);
        if (run > 0 && outcome != previous_outcome)
            r->trials.attempts = FLAKY_ATTEMPTS;
        if (run > 0 && (outcome != previous_outcome || !same_outputs(&previous, &part->actual)))
            r->trials.flaky = true;
        if (*failure == MR_TRIAL_RIGHT)
            *failure = outcome;
        if (run == runs - 1)
            break;
        mr_tensor_map_free(&previous);
        previous = part->actual;
        previous_outcome = outcome;
        part->actual = (mr_tensor_map){0};
    }
    mr_tensor_map_free(&previous);
    return status;
}

/* Sets trials.sought to the way that the whole model fails on these inputs, if it does. */
static mr_status try_inputs(reduction *r, const mr_tensor_map *inputs, mr_error *err)
{
    mr_tensor_map_free(&r->trials.values);
    r->trials.by_name = (mr_map){0};
    r->trials.flaky = false;
    MR_TRY(mr_trials_learn(&r->trials, inputs, err));
    mr_part_model whole;
    mr_status status = mr_part_cut(&whole, &r->trials, r->kept, err);
    if (status == MR_OK)
        status = repeat(&r->trials.sought, r, &whole, FIRST_RUNS, err);
    bool rounding = false;
    if (status == MR_OK && r->trials.sought == MR_TRIAL_WRONG && whole.actual.count > 0 &&
        r->trials.attempts == 1 && r->trials.tolerance.kind != MR_TOLERANCE_MEASURED)
        status = mr_part_only_rounds(&rounding, &whole, &r->trials, err);
    if (rounding)
        mr_notice(r->trials.observer, "this failure is only rounding, within the model's own "
                                      "noise; --tolerance measured allows that");
    mr_part_free(&whole);
    return status;
}

/* A step starts from the state that the case recorded. */
static mr_status try_sample(reduction *r, const mr_series *series, int64_t index, mr_error *err)
{
    mr_tensor_map before = {0};
    mr_tensor_map inputs = {0};
    mr_status status = MR_OK;
    if (index > 0 && series->state_count > 0)
        status = mr_sample_load(&before, r->loaded->store, series->options.recording->id, index - 1,
                                MR_PART_OUTPUTS, err);
    if (status == MR_OK)
        status = mr_series_inputs(&inputs, series, index, &before, err);
    if (status == MR_OK)
        status = try_inputs(r, &inputs, err);
    mr_tensor_map_free(&inputs);
    mr_tensor_map_free(&before);
    return mr_series_fail(series, index, status, err);
}

static mr_status try_case(reduction *r, const mr_recording *recording, mr_error *err)
{
    const mr_loaded_model *loaded = r->loaded;
    const mr_reduce_options *options = r->options;
    mr_series_options source = {.path = options->inputs_path,
                                .recording = recording,
                                .seed = options->seed,
                                .observer = options->observer};
    if (!source.path && !options->seeded && loaded->folder.data_set_count > 0)
        source.path = loaded->folder.data_sets[0];
    if (recording) {
        r->trials.tolerance = recording->tolerance;
        r->out->case_name = recording->name;
    }
    if (!loaded->store)
        r->trials.tolerance.kind = MR_TOLERANCE_MEASURED;
    mr_tolerance_change(&r->trials.tolerance, &options->tolerance);
    mr_series series;
    mr_status status = mr_series_open(&series, loaded, &source, err);
    for (int64_t i = 0; status == MR_OK && i < series.count && r->trials.sought == MR_TRIAL_RIGHT;
         i++)
        status = try_sample(r, &series, i, err);
    mr_series_close(&series);
    return status;
}

static mr_status find_failure(reduction *r, const char *case_name, mr_error *err)
{
    mr_loaded_model *loaded = r->loaded;
    mr_recording *recordings = NULL;
    size_t count = 0;
    if (loaded->store && !r->options->inputs_path && !r->options->seeded)
        MR_TRY(mr_recordings_for(&recordings, &count, &loaded->arena, loaded->store,
                                 &loaded->version, case_name, err));
    if (count == 0 && case_name)
        return mr_fail(err, MR_NOT_FOUND, "%s has no case '%s'", loaded->label, case_name);
    if (count == 0)
        MR_TRY(try_case(r, NULL, err));
    for (size_t i = 0; i < count && r->trials.sought == MR_TRIAL_RIGHT; i++)
        MR_TRY(try_case(r, &recordings[i], err));
    if (r->trials.sought != MR_TRIAL_RIGHT)
        return MR_OK;
    return mr_fail(err, MR_NOT_FOUND,
                   "nothing to reduce: the runner agrees with the engine on %s, in %d runs",
                   loaded->label, r->trials.run_count);
}

static mr_status copy_cures(bool *out, reduction *r, mr_part_model *part, int position, int slot,
                            const mr_target *target, mr_error *err)
{
    mr_graph *copied = NULL;
    mr_status status = mr_insert_copy(&copied, part->graph, position, slot, err);
    *out = true;
    for (int attempt = 0; status == MR_OK && *out && attempt < r->trials.attempts; attempt++) {
        mr_trial_end outcome = MR_TRIAL_RIGHT;
        status = mr_part_run(&outcome, &r->trials, part, copied, target, err);
        *out = outcome == MR_TRIAL_RIGHT;
    }
    mr_graph_free(copied);
    return status;
}

/* The model's node of which this node of a part is the clone. Clones keep their origins,
 * which only a store gives, and their names. */
static const mr_node *original_of(const mr_graph *whole, const mr_node *clone)
{
    for (int slot = 0; slot < clone->output_count; slot++)
        for (int id = 0; clone->outputs[slot] && id < whole->tensor_count; id++)
            if (whole->tensors[id]->origin == clone->outputs[slot]->origin &&
                strcmp(whole->tensors[id]->name, clone->outputs[slot]->name) == 0 &&
                whole->tensors[id]->producer)
                return whole->tensors[id]->producer;
    return NULL;
}

/* A copy in front of a view that leads to the writer cures the failure too, but such a view runs
 * before the writer. So the nodes are tried from the last. */
static mr_status find_writer(reduction *r, mr_part_model *part, const mr_target *target,
                             mr_error *err)
{
    for (int position = part->graph->node_count - 1; position >= 0; position--) {
        const mr_node *node = part->graph->nodes[position];
        const mr_node *original = original_of(r->loaded->graph, node);
        for (int slot = 0; original && slot < node->input_count; slot++) {
            const mr_tensor *operand = node->inputs[slot];
            /* Past operand 0, a constant is a parameter that may have to stay one. */
            if (!operand || operand->value.kind != MR_DENSE ||
                (slot > 0 && operand->role == MR_ROLE_CONSTANT))
                continue;
            bool cured;
            MR_TRY(copy_cures(&cured, r, part, position, slot, target, err));
            if (!cured)
                continue;
            r->out->cause = MR_CAUSE_SHARING;
            r->out->culprit = original;
            r->out->overwritten = original->inputs[slot];
            return MR_OK;
        }
    }
    return MR_OK;
}

/* The target's own copy may be a view, or unknown, in this runtime; Concat is the second try. */
static mr_status find_culprit(reduction *r, mr_part_model *part, mr_error *err)
{
    const mr_error symptom = part->symptom;
    const bool alone = r->out->node_count == 1;
    r->out->cause = alone ? MR_CAUSE_KERNEL : MR_CAUSE_UNKNOWN;
    r->out->culprit = r->out->nodes[r->out->node_count - 1];
    mr_status status = find_writer(r, part, r->loaded->target, err);
    if (status == MR_OK && r->out->cause == MR_CAUSE_UNKNOWN &&
        strcmp(r->loaded->target->copy, "Concat") != 0) {
        mr_target *other = NULL;
        status = mr_target_parse(&other, "{\"name\":\"other\",\"copy\":\"Concat\",\"rules\":[]}",
                                 "the second copy operator", err);
        if (status == MR_OK)
            status = find_writer(r, part, other, err);
        mr_target_free(other);
    }
    part->symptom = symptom;
    return status;
}

static bool has_operator(const mr_node *const *nodes, int count, const mr_node *node)
{
    for (int i = 0; i < count; i++)
        if (strcmp(nodes[i]->op, node->op) == 0)
            return true;
    return false;
}

/* A runner that fails on anything would leave the first node blamed. So if it has yet to run
 * anything, it is given a few nodes of other operators, each alone. */
static mr_status require_working_runner(reduction *r, const mr_error *symptom, mr_error *err)
{
    const mr_graph *graph = r->loaded->graph;
    const mr_node *tried[1 + CONTROLS] = {r->out->nodes[0]};
    int count = 1;
    bool *alone = mr_arena_alloc(&r->trials.arena, (size_t)graph->node_count, sizeof(bool));
    if (!alone)
        return mr_no_memory(err);
    for (int i = 0; i < graph->main->node_count && count <= CONTROLS && !r->trials.ever_ran; i++) {
        const mr_node *node = graph->main->nodes[i];
        if (mr_node_is_constant(node) || has_operator(tried, count, node))
            continue;
        bool fails;
        tried[count++] = node;
        alone[node->position] = true;
        MR_TRY(mr_trial_fails(&fails, &r->trials, alone, err));
        alone[node->position] = false;
    }
    if (r->trials.ever_ran || count == 1)
        return MR_OK;
    return mr_fail(err, MR_INVALID,
                   "no node is to blame, as the runner fails on each of %d operators alone: %s",
                   count, symptom->message);
}

static mr_status conclude(reduction *r, mr_part_model *part, const char *folder, mr_error *err)
{
    const mr_block *main = r->loaded->graph->main;
    mr_reduction *out = r->out;
    out->nodes = mr_arena_alloc(&r->loaded->arena, (size_t)main->node_count, sizeof(mr_node *));
    if (!out->nodes)
        return mr_no_memory(err);
    for (int i = 0; i < main->node_count; i++)
        if (r->kept[main->nodes[i]->position])
            out->nodes[out->node_count++] = main->nodes[i];

    mr_trial_end failure;
    MR_TRY(mr_part_cut(part, &r->trials, r->kept, err));
    MR_TRY(repeat(&failure, r, part, LAST_RUNS, err));
    r->trials.flaky |= failure != r->trials.sought;
    MR_TRY(find_culprit(r, part, err));
    MR_TRY(require_working_runner(r, &part->symptom, err));
    out->symptom = mr_arena_string(&r->loaded->arena, failure == MR_TRIAL_RIGHT
                                                          ? "it failed once, but not again"
                                                          : part->symptom.message);
    if (!out->symptom)
        return mr_no_memory(err);
    return mr_test_folder_export(folder, part->graph, r->loaded->target,
                                 mr_trials_source(&r->trials), &part->inputs, &part->expected, err);
}

static mr_status reduce(reduction *r, const mr_reduce_options *options, mr_error *err)
{
    const mr_graph *graph = r->loaded->graph;
    r->kept = mr_arena_alloc(&r->trials.arena, (size_t)graph->node_count, sizeof(bool));
    if (!r->kept)
        return mr_no_memory(err);
    /* Constant nodes come along with whatever uses them. */
    bool any = false;
    for (int i = 0; i < graph->main->node_count; i++) {
        const mr_node *node = graph->main->nodes[i];
        r->kept[node->position] = !mr_node_is_constant(node);
        any |= r->kept[node->position];
    }
    if (!any)
        return mr_fail(err, MR_INVALID, "nothing to reduce: %s computes nothing", r->loaded->label);
    if (mr_path_exists(options->folder) && !mr_path_is_folder(options->folder))
        return mr_fail(err, MR_INVALID, "%s is a file, but must be a folder", options->folder);

    MR_TRY(mr_trials_open_source(&r->trials, err));
    MR_TRY(find_failure(r, options->case_name, err));
    MR_TRY(mr_reduce_search(r->kept, &r->trials, err));
    mr_part_model part = {0};
    const mr_status status = conclude(r, &part, options->folder, err);
    mr_part_free(&part);
    return status;
}

mr_status mr_reduce(mr_reduction *out, mr_loaded_model *loaded, const mr_reduce_options *options,
                    mr_error *err)
{
    *out = (mr_reduction){0};
    reduction r = {.out = out,
                   .loaded = loaded,
                   .options = options,
                   .trials = {.loaded = loaded,
                              .runner = options->runner,
                              .observer = options->observer,
                              .attempts = 1}};
    const mr_status status = reduce(&r, options, err);
    out->run_count = r.trials.run_count;
    out->flaky = r.trials.flaky;
    mr_trials_free(&r.trials);
    return status;
}
