#include "verify/trial/trial.h"

#include <math.h>
#include <stdlib.h>

#include "import/model.h"
#include "verify/rewrite/export.h"

/* For small graphs. Asking what the process may use would take longer than running one. */
static const mr_session_options small_limits = {.threads = 1, .memory_limit_bytes = 256 << 20};

static mr_status run_engine(mr_tensor_map *out, const mr_trial *trial,
                            const mr_session_options *options, mr_error *err)
{
    mr_session *session = NULL;
    mr_status status = mr_session_new(&session, trial->graph, options, err);
    if (status == MR_OK)
        status = mr_session_run(out, session, &trial->inputs, err);
    mr_session_free(session);
    return status;
}

static mr_status finish(mr_trial **out, mr_trial *trial, mr_status status, mr_error *err)
{
    if (status == MR_OK && trial->expected.count == 0)
        status = run_engine(&trial->expected, trial, &trial->limits, err);
    if (status == MR_OK)
        *out = trial;
    else
        mr_trial_free(trial);
    return status;
}

mr_status mr_trial_new(mr_trial **out, const mr_graph *graph, const mr_tensor_map *inputs,
                       const mr_session_options *limits, mr_error *err)
{
    mr_trial *trial = calloc(1, sizeof *trial);
    if (!trial)
        return mr_no_memory(err);
    trial->graph = graph;
    trial->limits = limits ? *limits : small_limits;
    mr_status status = MR_OK;
    for (size_t i = 0; status == MR_OK && i < inputs->count; i++)
        status =
            mr_tensor_map_lend(&trial->inputs, inputs->items[i].name, &inputs->items[i].array, err);
    return finish(out, trial, status, err);
}

mr_status mr_trial_of_example(mr_trial **out, mr_example *example, mr_error *err)
{
    mr_trial *trial = calloc(1, sizeof *trial);
    if (!trial) {
        mr_example_free(example);
        return mr_no_memory(err);
    }
    trial->graph = trial->own_graph = example->graph;
    trial->inputs = example->inputs;
    trial->limits = small_limits;
    *example = (mr_example){0};
    return finish(out, trial, MR_OK, err);
}

static mr_status take_inputs(mr_trial *trial, mr_trial *from, mr_error *err)
{
    const mr_block *main = trial->graph->main;
    for (int i = 0; i < main->input_count; i++) {
        const mr_array *value = NULL;
        MR_TRY(mr_trial_value(&value, from, main->inputs[i]->name, err));
        MR_TRY(mr_tensor_map_lend(&trial->inputs, main->inputs[i]->name, value, err));
    }
    for (int id = 0; id < trial->graph->tensor_count; id++) {
        const mr_tensor *tensor = trial->graph->tensors[id];
        const mr_array *given =
            tensor->replaceable ? mr_tensor_map_find(&from->inputs, tensor->name) : NULL;
        if (given)
            MR_TRY(mr_tensor_map_lend(&trial->inputs, tensor->name, given, err));
    }
    return MR_OK;
}

static mr_status take_outputs(mr_trial *trial, mr_trial *from, mr_error *err)
{
    const mr_block *main = trial->graph->main;
    for (int i = 0; i < main->output_count; i++) {
        const mr_array *value = NULL;
        MR_TRY(mr_trial_value(&value, from, main->outputs[i]->name, err));
        MR_TRY(mr_tensor_map_lend(&trial->expected, main->outputs[i]->name, value, err));
    }
    return MR_OK;
}

static mr_status derive(mr_trial **out, mr_trial *from, mr_graph *graph, bool same_values,
                        mr_error *err)
{
    mr_trial *trial = calloc(1, sizeof *trial);
    if (!trial) {
        mr_graph_free(graph);
        return mr_no_memory(err);
    }
    trial->graph = trial->own_graph = graph;
    trial->limits = from->limits;
    trial->judged = from->judged;
    trial->open_sizes = from->open_sizes;
    mr_status status = take_inputs(trial, from, err);
    if (status == MR_OK && same_values)
        status = take_outputs(trial, from, err);
    return finish(out, trial, status, err);
}

mr_status mr_trial_derive(mr_trial **out, mr_trial *from, mr_graph *graph, mr_error *err)
{
    return derive(out, from, graph, false, err);
}

mr_status mr_trial_derive_part(mr_trial **out, mr_trial *from, mr_graph *graph, mr_error *err)
{
    return derive(out, from, graph, true, err);
}

static mr_status find_values(mr_trial *trial, mr_error *err)
{
    mr_arena arena = {0};
    mr_watch watch = {0};
    mr_status status = mr_watch_layers(&watch, &arena, trial->graph, err);
    mr_session_options options = trial->limits;
    options.watch = watch.tensors;
    options.watch_count = watch.count;
    if (status == MR_OK)
        status = run_engine(&trial->values, trial, &options, err);
    mr_arena_free(&arena);
    return status == MR_OK
               ? MR_OK
               : mr_fail_in(err, status, "the engine must supply the values at each cut");
}

mr_status mr_trial_value(const mr_array **out, mr_trial *trial, const char *name, mr_error *err)
{
    *out = mr_tensor_map_find(&trial->inputs, name);
    if (!*out && trial->values.count == 0)
        MR_TRY(find_values(trial, err));
    if (!*out)
        *out = mr_tensor_map_find(&trial->values, name);
    return *out ? MR_OK : mr_fail(err, MR_UNSUPPORTED, "the engine gave no value for '%s'", name);
}

void mr_trial_free(mr_trial *trial)
{
    while (trial) {
        mr_trial *basis = trial->basis;
        mr_noise_free(trial->noise);
        mr_tensor_map_free(&trial->inputs);
        mr_tensor_map_free(&trial->expected);
        mr_tensor_map_free(&trial->actual);
        mr_tensor_map_free(&trial->values);
        mr_graph_free(trial->own_graph);
        mr_graph_free(trial->draft);
        free(trial);
        trial = basis;
    }
}

/* A graph without copies asks its target nothing. */
static const mr_target *target_of(const mr_tester *tester)
{
    static const mr_target none = {.name = "none", .copy = "Slice"};
    return tester->target ? tester->target : &none;
}

static mr_status run_runner(mr_trial *trial, const mr_tester *tester, const mr_runner *runner,
                            mr_error *err)
{
    if (!trial->loaded)
        return mr_runner_run_graph(&trial->actual, runner, trial->graph, target_of(tester),
                                   tester->source, &trial->inputs, err);
    mr_producer *producer = NULL;
    mr_status status = mr_producer_open_runner(&producer, trial->loaded, runner, err);
    if (status != MR_OK)
        return status == MR_INVALID ? MR_UNSUPPORTED : status; /* which would blame the runner */
    status = producer->produce(&trial->actual, producer, &trial->inputs, (mr_watch){0}, err);
    mr_producer_close(producer);
    return status;
}

static void note_failure(mr_trial *trial, const mr_process_end *end, const mr_error *failure)
{
    mr_symptom_of_failure(&trial->symptom, end, failure);
    for (size_t k = 0; trial->actual.count > 0 && k < trial->expected.count; k++) {
        if (mr_tensor_map_find(&trial->actual, trial->expected.items[k].name))
            continue;
        trial->symptom =
            (mr_symptom){.kind = MR_SYMPTOM_MISSING_OUTPUT, .output = (int)k, .what = *failure};
        break;
    }
}

static double seconds_left(const mr_tester *tester)
{
    return tester->deadline.allowed_seconds > 0 ? tester->deadline.at_seconds - mr_now()
                                                : (double)INFINITY;
}

static mr_status give_up(mr_tester *tester, mr_error *err)
{
    tester->exhausted = true;
    return mr_fail(err, MR_LIMIT, "the budget ran out after %d runs", tester->run_count);
}

mr_status mr_trial_run(mr_trial *trial, mr_tester *tester, mr_error *err)
{
    tester->exhausted = false;
    MR_TRY(mr_deadline_check(NULL, "the search", err));
    const double left = seconds_left(tester);
    if (left <= 0 || (tester->max_runs > 0 && tester->run_count >= tester->max_runs))
        return give_up(tester, err);

    mr_process_end end = {0};
    mr_runner runner = *tester->runner;
    runner.end = &end;
    if (isfinite(left) && (runner.timeout_seconds == 0 || left < runner.timeout_seconds))
        runner.timeout_seconds = left;
    mr_tensor_map_free(&trial->actual);
    const mr_status status = run_runner(trial, tester, &runner, err);
    if (status != MR_OK && status != MR_INTERRUPTED && seconds_left(tester) <= 0)
        return give_up(tester, err);
    if (status == MR_INVALID)
        note_failure(trial, &end, err);
    else
        MR_TRY(status == MR_OK ? mr_trial_judge(trial, tester, err) : status);

    const int count = trial->graph->main->node_count;
    tester->ever_ran |= status == MR_OK;
    mr_notice(tester->observer, "run %d: %d node%s: %s", ++tester->run_count, count,
              count == 1 ? "" : "s", mr_symptom_name(trial->symptom.kind));
    return MR_OK;
}

mr_status mr_trial_shows(bool *out, mr_trial *trial, mr_tester *tester, const mr_symptom *symptom,
                         mr_error *err)
{
    const mr_symptom sought = *symptom; /* which may be the trial's own */
    int attempt = 0;
    do {
        MR_TRY(mr_trial_run(trial, tester, err));
        *out = mr_symptom_same(&trial->symptom, &sought);
    } while (!*out && ++attempt < tester->attempts);
    return MR_OK;
}

mr_status mr_trial_passes(bool *out, mr_trial *trial, mr_tester *tester, mr_error *err)
{
    int attempt = 0;
    do {
        MR_TRY(mr_trial_run(trial, tester, err));
        *out = mr_symptom_passes(&trial->symptom);
    } while (*out && ++attempt < tester->attempts);
    return MR_OK;
}

mr_status mr_trial_write(const char *folder, const mr_trial *trial, const mr_tester *tester,
                         mr_error *err)
{
    MR_TRY(mr_test_folder_export(folder, trial->graph, target_of(tester), tester->source,
                                 &trial->inputs, &trial->expected, err));
    if (!trial->loaded)
        return MR_OK;
    /* The failure may need something that only the model's own file has. */
    mr_text path = {0};
    mr_text_format(&path, "%s/model%s", folder, mr_format_named(trial->graph->format)->extension);
    mr_status status = mr_text_status(&path, err);
    if (status == MR_OK)
        status = mr_loaded_export(trial->loaded, path.bytes, err);
    mr_text_free(&path);
    return status;
}
