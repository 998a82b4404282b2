/* A reduction: find a case that fails, shrink the model, look for a cure, make sure that the
 * failure repeats, and write the folder. */
#include "verify/reduce/reduce.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "verify/cases/series.h"
#include "verify/rewrite/lower_copies.h"
#include "verify/trial/cure.h"
#include "verify/trial/shrink.h"

enum {
    FLAKY_ATTEMPTS = 5,
    REPEATS = 2,
    CONTROLS = 4,
    ENOUGH_NODES = 4
};

/* Of the budget. The rest is for the cure. */
static const double shrinking_share = 0.75;

typedef struct reduction {
    mr_reduction *out;
    mr_loaded_model *loaded;
    const mr_reduce_options *options;
    mr_tester tester;
    mr_source source;  /* of a stored model */
    mr_graph *lowered; /* the graph as the runner sees it, if it has copies to spell out */
    mr_tensor_map inputs;
    mr_trial *whole;
    mr_trial *trial; /* the smallest that fails, which owns `whole` */
    mr_cure cure;
} reduction;

static bool same_outputs(const mr_tensor_map *a, const mr_tensor_map *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = mr_array_identical(&a->items[i].array, &b->items[i].array);
    return same;
}

/* Runs a trial again and notes if the runner is flaky. The trial keeps its first failure. */
static mr_status repeat(reduction *r, mr_trial *trial, mr_error *err)
{
    mr_status status = MR_OK;
    for (int run = 0; run < REPEATS && status == MR_OK; run++) {
        const mr_symptom symptom = trial->symptom;
        mr_tensor_map before = trial->actual;
        trial->actual = (mr_tensor_map){0};
        status = mr_trial_run(trial, &r->tester, err);
        if (status == MR_OK && !mr_symptom_same(&symptom, &trial->symptom))
            r->tester.attempts = FLAKY_ATTEMPTS;
        r->out->flaky |=
            status == MR_OK && (r->tester.attempts > 1 || !same_outputs(&before, &trial->actual));
        if (mr_symptom_passes(&symptom)) {
            mr_tensor_map_free(&before);
            continue;
        }
        mr_tensor_map_free(&trial->actual);
        trial->actual = before;
        trial->symptom = symptom;
    }
    return status;
}

static mr_status note_rounding(reduction *r, mr_error *err)
{
    const mr_symptom symptom = r->trial->symptom;
    mr_tester measuring = r->tester;
    if (symptom.kind != MR_SYMPTOM_WRONG_VALUES || measuring.tolerance.kind != MR_TOLERANCE_FIXED)
        return MR_OK;
    measuring.tolerance.kind = MR_TOLERANCE_MEASURED;
    const mr_status status = mr_trial_judge(r->trial, &measuring, err);
    r->out->rounding = status == MR_OK && mr_symptom_passes(&r->trial->symptom);
    r->trial->symptom = symptom;
    if (r->out->rounding)
        mr_notice(r->tester.observer, "this failure is only rounding, within the model's own "
                                      "noise; --tolerance measured allows that");
    return status;
}

/* Sets r->trial if the model fails on r->inputs. The runner gets the file that `verify` gives it.
 */
static mr_status try_inputs(reduction *r, mr_error *err)
{
    mr_trial *trial = NULL;
    mr_graph_free(r->lowered);
    r->lowered = NULL;
    if (mr_graph_has_copies(r->loaded->graph))
        MR_TRY(mr_lower_copies(&r->lowered, r->loaded->graph, r->loaded->target, err));
    mr_status status = mr_trial_new(&trial, r->lowered ? r->lowered : r->loaded->graph, &r->inputs,
                                    &(mr_session_options){0}, err);
    if (status != MR_OK)
        return mr_fail_in(err, status, "the engine must supply the values at each cut");
    trial->loaded = r->loaded;
    status = mr_trial_run(trial, &r->tester, err);
    if (status == MR_OK)
        status = repeat(r, trial, err);
    if (mr_symptom_passes(&trial->symptom)) {
        mr_trial_free(trial);
        return status;
    }
    r->trial = r->whole = trial;
    return status == MR_OK ? note_rounding(r, err) : status;
}

/* A step starts from the state that the case recorded. */
static mr_status try_sample(reduction *r, const mr_series *series, int64_t index, mr_error *err)
{
    mr_tensor_map before = {0};
    mr_status status = MR_OK;
    mr_tensor_map_free(&r->inputs);
    if (index > 0 && series->state_count > 0)
        status = mr_sample_load(&before, r->loaded->store, series->options.recording->id, index - 1,
                                MR_PART_OUTPUTS, err);
    if (status == MR_OK)
        status = mr_series_inputs(&r->inputs, series, index, &before, err);
    if (status == MR_OK)
        status = try_inputs(r, err);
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
        r->tester.tolerance = recording->tolerance;
        r->out->case_name = recording->name;
    }
    if (!loaded->store)
        r->tester.tolerance.kind = MR_TOLERANCE_MEASURED;
    mr_tolerance_change(&r->tester.tolerance, &options->tolerance);
    if (r->tester.tolerance.kind == MR_TOLERANCE_UNSET)
        r->tester.tolerance.kind = MR_TOLERANCE_FIXED;
    mr_series series;
    mr_status status = mr_series_open(&series, loaded, &source, err);
    for (int64_t i = 0; status == MR_OK && i < series.count && !r->trial; i++)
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
    for (size_t i = 0; i < count && !r->trial; i++)
        MR_TRY(try_case(r, &recordings[i], err));
    if (r->trial)
        return MR_OK;
    return mr_fail(err, MR_NOT_FOUND,
                   "nothing to reduce: the runner agrees with the engine on %s, in %d runs",
                   loaded->label, r->tester.run_count);
}

static bool has_operator(const char *const *ops, int count, const mr_node *node)
{
    for (int i = 0; i < count; i++)
        if (strcmp(ops[i], node->op) == 0)
            return true;
    return false;
}

static mr_status run_alone(reduction *r, const mr_node *node, mr_error *err)
{
    mr_trial *part = NULL;
    MR_TRY(mr_trial_cut_node(&part, r->whole, node->position, err));
    const mr_status status = mr_trial_run(part, &r->tester, err);
    mr_trial_free(part);
    return status;
}

/* A runner that fails on anything would leave the first node blamed. So if it has yet to run
 * anything, it is given a few nodes of other operators, each alone. */
static mr_status require_working_runner(reduction *r, mr_error *err)
{
    const mr_block *main = r->whole->graph->main;
    const mr_block *left = r->trial->graph->main;
    const char *tried[1 + CONTROLS] = {left->nodes[left->node_count - 1]->op};
    int count = 1;
    for (int i = 0; i < main->node_count && count <= CONTROLS && !r->tester.ever_ran; i++) {
        if (mr_node_is_constant(main->nodes[i]) || has_operator(tried, count, main->nodes[i]))
            continue;
        tried[count++] = main->nodes[i]->op;
        const mr_status status = run_alone(r, main->nodes[i], err);
        if (status != MR_OK)
            return r->tester.exhausted ? MR_OK : status;
    }
    if (r->tester.ever_ran || count == 1)
        return MR_OK;
    mr_error_set(err, "no node is to blame, as the runner fails on each of %d operators alone: %s",
                 count, r->trial->symptom.what.message);
    mr_trial_free(r->trial);
    r->trial = NULL;
    return MR_INVALID;
}

static void allow(reduction *r, int first_run, double start, double share)
{
    const mr_reduce_options *options = r->options;
    const double seconds = share * options->max_seconds;
    if (options->max_runs > 0)
        r->tester.max_runs = first_run + (int)(share * options->max_runs);
    r->tester.deadline = (mr_deadline){seconds > 0 ? start + seconds : 0, seconds};
    r->tester.exhausted = false;
}

static mr_status search(reduction *r, mr_error *err)
{
    const int first_run = r->tester.run_count;
    const double start = mr_now();
    /* A runtime may also have slight errors, to which the search must not drift. */
    r->tester.floor = r->trial->symptom.kind == MR_SYMPTOM_WRONG_VALUES
                          ? fmin(mr_trial_error(r->trial) / 10, MR_GROSS_ERROR)
                          : MR_GROSS_ERROR;
    allow(r, first_run, start, shrinking_share);
    MR_TRY(mr_trial_shrink(&r->trial, &r->tester,
                           &(mr_shrink_options){.enough_nodes = ENOUGH_NODES}, err));
    r->out->unfinished = r->tester.exhausted;
    allow(r, first_run, start, 1);
    MR_TRY(require_working_runner(r, err));
    /* Any change may move a rounding error across a fixed tolerance. */
    if (!r->out->rounding)
        MR_TRY(mr_trial_find_cure(&r->cure, r->trial, &r->tester, err));
    r->out->unfinished |= r->tester.exhausted;
    const mr_status status = repeat(r, r->trial, err);
    return r->tester.exhausted ? MR_OK : status;
}

static bool keep_node(mr_kept_node *out, mr_arena *arena, const mr_node *node)
{
    *out = (mr_kept_node){mr_arena_string(arena, mr_node_label(node)),
                          mr_arena_string(arena, node->op)};
    return out->label && out->op;
}

/* Without a cure: the maker of the output that is wrong, else the last node. */
static const mr_node *culprit_of(const reduction *r)
{
    const mr_graph *graph = r->trial->graph;
    const int output = r->trial->symptom.output;
    if (r->cure.edit.kind != MR_EDIT_NONE && r->cure.edit.position != MR_EVERY_NODE)
        return graph->nodes[r->cure.edit.position];
    if (output >= 0 && graph->main->outputs[output]->role == MR_ROLE_RESULT)
        return graph->main->outputs[output]->producer;
    return graph->main->nodes[graph->main->node_count - 1];
}

static mr_cause cause_of(const reduction *r)
{
    if (r->cure.edit.kind == MR_EDIT_COPY)
        return r->cure.overwrites ? MR_CAUSE_SHARING : MR_CAUSE_REWRITE;
    if (r->cure.edit.kind == MR_EDIT_OWN_CONSTANT)
        return MR_CAUSE_CONSTANT;
    return r->out->node_count == 1 ? MR_CAUSE_KERNEL : MR_CAUSE_UNKNOWN;
}

static void describe(mr_text *out, const reduction *r)
{
    if (r->cure.edit.kind != MR_EDIT_NONE)
        mr_cure_describe(out, &r->cure, r->trial->graph);
    else if (r->out->rounding)
        mr_text_add(out, "exceeds the fixed tolerance by rounding alone, which is no bug");
    else if (r->out->cause == MR_CAUSE_KERNEL)
        mr_text_add(out, "fails by itself, on the right inputs");
    else if (r->out->unfinished)
        mr_text_add(out, "is where the failure shows; the budget ran out before a cause was found");
    else
        mr_text_add(out, "is where the failure shows, but it needs the other nodes, and no single "
                         "copy makes it go");
}

static mr_status conclude(reduction *r, mr_error *err)
{
    const mr_block *main = r->trial->graph->main;
    const mr_node *culprit = culprit_of(r);
    mr_arena *arena = &r->loaded->arena;
    mr_reduction *out = r->out;
    out->nodes = mr_arena_alloc(arena, (size_t)main->node_count, sizeof *out->nodes);
    bool done = out->nodes && keep_node(&out->culprit, arena, culprit);
    for (int i = 0; done && i < main->node_count; i++)
        if (!mr_node_is_constant(main->nodes[i]))
            done = keep_node(&out->nodes[out->node_count++], arena, main->nodes[i]);
    out->cause = cause_of(r);
    out->cure = mr_cure_name(&r->cure);
    if (out->cause < MR_CAUSE_KERNEL) {
        out->tensor = mr_arena_string(arena, culprit->inputs[r->cure.edit.slot]->name);
        done &= out->tensor != NULL;
    }
    out->symptom_kind = mr_symptom_name(r->trial->symptom.kind);
    out->symptom = mr_arena_string(arena, r->trial->symptom.what.message);
    mr_text finding = {0};
    describe(&finding, r);
    out->finding = finding.failed ? NULL : mr_arena_string(arena, mr_text_string(&finding));
    mr_text_free(&finding);
    if (!done || !out->symptom || !out->finding)
        return mr_no_memory(err);
    return mr_trial_write(r->options->folder, r->trial, &r->tester, err);
}

/* The interrupt is set aside meanwhile, as it would stop the writing too. */
static void write_best_so_far(const reduction *r, mr_status status)
{
    mr_error err;
    if (status == MR_INTERRUPTED)
        mr_interrupt_set(false);
    if (mr_trial_write(r->options->folder, r->trial, &r->tester, &err) == MR_OK)
        mr_notice(r->tester.observer, "the smallest failing model so far, of %d nodes, is in %s",
                  mr_trial_node_count(r->trial), r->options->folder);
    else
        mr_notice(r->tester.observer, "%s", err.message);
    if (status == MR_INTERRUPTED)
        mr_interrupt_set(true);
}

static mr_status reduce(reduction *r, const mr_reduce_options *options, mr_error *err)
{
    const mr_loaded_model *loaded = r->loaded;
    if (mr_trial_node_count(&(mr_trial){.graph = loaded->graph}) == 0)
        return mr_fail(err, MR_INVALID, "nothing to reduce: %s computes nothing", loaded->label);
    if (mr_path_exists(options->folder) && !mr_path_is_folder(options->folder))
        return mr_fail(err, MR_INVALID, "%s is a file, but must be a folder", options->folder);
    if (loaded->store)
        MR_TRY(mr_version_source(&r->source, loaded->store, loaded->version.id, err));
    r->tester.source = loaded->store ? &r->source : &loaded->source;

    mr_status status = find_failure(r, options->case_name, err);
    if (status == MR_OK)
        status = search(r, err);
    if (status == MR_OK)
        return conclude(r, err);
    if (r->trial)
        write_best_so_far(r, status);
    return status;
}

mr_status mr_reduce(mr_reduction *out, mr_loaded_model *loaded, const mr_reduce_options *options,
                    mr_error *err)
{
    *out = (mr_reduction){0};
    reduction r = {.out = out,
                   .loaded = loaded,
                   .options = options,
                   .tester = {.runner = options->runner,
                              .target = loaded->target,
                              .model = loaded->graph,
                              .observer = options->observer}};
    const mr_status status = reduce(&r, options, err);
    out->run_count = r.tester.run_count;
    mr_trial_free(r.trial);
    mr_tensor_map_free(&r.inputs);
    mr_graph_free(r.lowered);
    mr_source_close(&r.source);
    return status;
}
