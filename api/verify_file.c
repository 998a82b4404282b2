#include "api/verify_file.h"

#include <stdio.h>

#include "base/deadline.h"
#include "base/file.h"
#include "import/model.h"
#include "verify/arrays/inputs.h"

/* A stored model of that name comes first. */
mr_status mr_names_file(bool *out, mr_workspace *workspace, const char *ref, mr_error *err)
{
    mr_store *store = NULL;
    mr_version version;
    mr_error unused;
    *out = mr_path_exists(ref) || mr_has_model_extension(ref);
    if (*out)
        MR_TRY(mr_workspace_store_if_present(&store, workspace, err));
    if (store && mr_version_find(&version, store, ref, &unused) == MR_OK)
        *out = false;
    return MR_OK;
}

/* Leaves `out` empty unless the file of outputs holds their inputs too. */
static mr_status inputs_beside_outputs(mr_tensor_map *out, const mr_graph *graph, mr_producer *file,
                                       const mr_observer *observer, mr_error *err)
{
    mr_tensor_map held = {0};
    mr_status status = file->produce(&held, file, NULL, (mr_watch){0}, err);
    if (status == MR_OK && graph->main->input_count > 0 &&
        mr_tensor_map_find(&held, graph->main->inputs[0]->name))
        status = mr_arrays_fit(out, &held, file->name, graph, MR_INPUTS, observer, err);
    mr_tensor_map_free(&held);
    return status;
}

static mr_status choose_inputs(mr_tensor_map *out, const mr_loaded_model *loaded,
                               mr_producer *producer, const mr_verify_options *options,
                               mr_error *err)
{
    const mr_observer *observer = options->suite.compare.observer;
    const char *path = options->inputs_path;
    if (!path && !options->seeded && producer->ignores_inputs)
        MR_TRY(inputs_beside_outputs(out, loaded->graph, producer, observer, err));
    if (out->count > 0)
        return MR_OK;
    if (!path && !options->seeded && loaded->folder.data_set_count > 0)
        path = loaded->folder.data_sets[0];
    if (path)
        return mr_arrays_read_fitted(out, path, loaded->graph, MR_INPUTS, observer, err);
    if (!options->seeded && producer->ignores_inputs)
        mr_notice(observer,
                  "taking the outputs to belong to the inputs of seed 0; give --inputs otherwise");
    return mr_inputs_generate_within(out, loaded->graph, options->seed,
                                     options->executor.session.memory_limit_bytes, observer, err);
}

static mr_status verify_loaded(mr_suite_case *item, mr_suite *suite, mr_loaded_model *loaded,
                               const mr_verify_options *options, mr_error *err)
{
    const mr_case_options *compare = &options->suite.compare;
    mr_version *version = mr_arena_copy(&suite->arena, &loaded->version, sizeof *version);
    if (!version)
        return mr_no_memory(err);
    (void)snprintf(version->label, sizeof version->label, "%s", loaded->label);
    item->version = version;
    item->recording = (mr_recording){.name = MR_DEFAULT_CASE,
                                     .version = version->number,
                                     .producer = "engine",
                                     .tolerance = {.kind = MR_TOLERANCE_MEASURED}};
    mr_tensor_map inputs = {0};
    mr_producer *producer = NULL;
    MR_TRY(mr_suite_note_override(item, &compare->tolerance, err));
    MR_TRY(mr_executor_open(&producer, &options->executor, loaded, compare->observer, err));
    mr_status status = choose_inputs(&inputs, loaded, producer, options, err);
    if (status == MR_OK)
        status = mr_verify_inputs(&item->outcome, &item->arena, loaded, &item->recording, &inputs,
                                  producer, compare, err);
    mr_producer_close(producer);
    mr_tensor_map_free(&inputs);
    return status;
}

mr_status mr_verify_files(mr_suite *suite, mr_workspace *workspace,
                          const mr_verify_options *options, mr_error *err)
{
    const mr_executor *executor = &options->executor;
    if (!executor->outputs_path && !executor->runner.command &&
        executor->mode != MR_ENGINE_EMULATED)
        return mr_fail(err, MR_INVALID,
                       "the engine gives the references for a file, so say what to hold to them: "
                       "--runtime, --runner or --outputs");
    if (options->case_name || options->shard_count > 0)
        return mr_fail(err, MR_INVALID, "--case and --shard are for stored models, not files");
    if (executor->outputs_path && options->refs.count > 1)
        return mr_fail(err, MR_INVALID, "--outputs holds the outputs of one model; name it alone");
    suite->cases = mr_arena_alloc(&suite->arena, options->refs.count, sizeof *suite->cases);
    if (!suite->cases)
        return mr_no_memory(err);
    for (size_t i = 0; i < options->refs.count; i++) {
        const double start = mr_now();
        mr_loaded_model *loaded = NULL;
        MR_TRY(mr_workspace_load(&loaded, workspace, options->refs.items[i], MR_STORED_OR_FILE,
                                 &options->load, err));
        mr_suite_case *item = &suite->cases[suite->count++];
        const mr_status status = verify_loaded(item, suite, loaded, options, err);
        mr_loaded_close(loaded);
        MR_TRY(status);
        item->done = true;
        item->seconds = mr_now() - start;
        if (options->suite.report)
            options->suite.report(options->suite.context, item);
    }
    return MR_OK;
}
