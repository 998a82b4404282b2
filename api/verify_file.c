#include "api/verify_file.h"

#include <stdio.h>

#include "base/deadline.h"
#include "base/file.h"
#include "import/model.h"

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

static mr_status choose_inputs(mr_series *out, const mr_loaded_model *loaded, mr_producer *producer,
                               const mr_verify_options *options, mr_error *err)
{
    mr_series_options source = {.path = options->inputs_path,
                                .arrays = options->inputs,
                                .seed = options->seed,
                                .stepping = options->stepping,
                                .memory_limit_bytes = options->executor.session.memory_limit_bytes,
                                .observer = options->suite.compare.observer};
    if (source.path || options->seeded)
        return mr_series_open(out, loaded, &source, err);
    bool beside = false;
    MR_TRY(mr_producer_holds_inputs(&beside, producer, loaded->graph, err));
    if (beside)
        source.path = producer->path;
    else if (loaded->folder.data_set_count > 0)
        source.path = loaded->folder.data_sets[0];
    else if (producer->ignores_inputs)
        mr_notice(source.observer,
                  "taking the outputs to belong to the inputs of seed 0; give --inputs otherwise");
    return mr_series_open(out, loaded, &source, err);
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
    mr_series inputs = {0};
    mr_producer *producer = NULL;
    MR_TRY(mr_suite_note_override(item, &compare->tolerance, err));
    MR_TRY(mr_executor_open(&producer, &options->executor, loaded, compare->observer, err));
    mr_status status = choose_inputs(&inputs, loaded, producer, options, err);
    if (status == MR_OK)
        status = mr_verify_inputs(&item->outcome, &item->arena, loaded, &item->recording, &inputs,
                                  producer, compare, err);
    mr_producer_close(producer);
    mr_series_close(&inputs);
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
