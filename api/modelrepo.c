/* The public API of modelrepo.h, over the jobs that the command line uses too. */
#include <stdio.h>

#include "api/check.h"
#include "api/import.h"
#include "verify/arrays/inputs.h"
#include "verify/cases/record.h"
#include "verify/cases/verify.h"
#include "verify/rewrite/export.h"
#include "verify/runner/runner.h"

void mr_store_on_notice(mr_store *store, mr_notice_callback *callback, void *context)
{
    *mr_store_observer(store) = (mr_observer){.notice = callback, .context = context};
}

static void give_ref(mr_ref *out, const mr_version *version)
{
    if (!out)
        return;
    snprintf(out->text, sizeof out->text, "%s", version->label);
    out->version = version->number;
}

static mr_status load_model(mr_loaded_model **out, mr_store *store, const char *ref,
                            const char *target, mr_error *err)
{
    mr_version version;
    MR_TRY(mr_version_find(&version, store, ref, err));
    const mr_load_options options = {.target = target, .observer = mr_store_observer(store)};
    return mr_loaded_open(out, store, &version, &options, err);
}

mr_status mr_store_import(mr_ref *out, mr_store *store, const char *source, const char *name,
                          const char *target, mr_error *err)
{
    const mr_import_spec spec = {
        .source = source,
        .name = name,
        .options = {.target = target, .observer = mr_store_observer(store)}};
    mr_import import;
    const mr_status status = mr_import_model(&import, store, &spec, err);
    if (status == MR_OK)
        give_ref(out, &import.loaded->version);
    mr_import_free(&import);
    return status;
}

static mr_hazard_info hazard_info(const mr_finding *finding)
{
    const mr_node *writer = finding->node;
    return (mr_hazard_info){.kind = finding->kind,
                            .node = writer ? mr_node_label(writer) : "",
                            .op = writer ? writer->op : "",
                            .position = writer ? writer->position : -1,
                            .tensor = finding->tensor->name,
                            .victim = finding->victim->name,
                            .reader = finding->reader ? mr_node_label(finding->reader) : NULL,
                            .certain = finding->certain};
}

mr_status mr_store_check(size_t *hazard_count, mr_store *store, const char *ref, const char *target,
                         mr_hazard_callback *each, void *context, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store, ref, target, err));
    mr_check_result result;
    const mr_status status =
        mr_check(&result, loaded, &(mr_check_options){.observer = mr_store_observer(store)}, err);
    if (status == MR_OK && hazard_count)
        *hazard_count = result.finding_count;
    for (size_t i = 0; status == MR_OK && each && i < result.finding_count; i++) {
        const mr_hazard_info info = hazard_info(&result.findings[i]);
        each(context, &info);
    }
    mr_check_result_free(&result);
    mr_loaded_close(loaded);
    return status;
}

mr_status mr_store_fix(mr_ref *out, size_t *copy_count, mr_store *store, const char *ref,
                       const char *target, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store, ref, target, err));
    mr_rewrite fix;
    mr_status status = mr_fix_model(&fix, loaded, false, mr_store_observer(store), err);
    if (status == MR_OK && fix.obstacle_count > 0)
        status = mr_fail(err, MR_UNVERIFIED, "%s: no copy repairs the %s at %s: %s", loaded->label,
                         fix.obstacles[0].kind, fix.obstacles[0].writer, fix.obstacles[0].reason);
    if (status == MR_OK)
        give_ref(out, &fix.version);
    if (status == MR_OK && copy_count)
        *copy_count = fix.copy_count;
    mr_rewrite_free(&fix);
    mr_loaded_close(loaded);
    return status;
}

mr_status mr_store_run(mr_store *store, const char *ref, const char *inputs_path,
                       const char *outputs_path, mr_error *err)
{
    const mr_observer *observer = mr_store_observer(store);
    mr_loaded_model *loaded = NULL;
    mr_producer *engine = NULL;
    mr_tensor_map inputs = {0};
    mr_tensor_map outputs = {0};
    MR_TRY(load_model(&loaded, store, ref, NULL, err));
    mr_status status =
        mr_producer_open_engine(&engine, loaded, MR_ENGINE_VERIFIED, NULL, observer, err);
    if (status == MR_OK && inputs_path)
        status =
            mr_arrays_read_fitted(&inputs, inputs_path, loaded->graph, MR_INPUTS, observer, err);
    else if (status == MR_OK)
        status = mr_inputs_generate(&inputs, loaded->graph, 0, observer, err);
    if (status == MR_OK)
        status = engine->produce(&outputs, engine, &inputs, (mr_watch){0}, err);
    if (status == MR_OK)
        status = mr_arrays_write(outputs_path, &outputs, MR_OUTPUTS, err);
    mr_tensor_map_free(&outputs);
    mr_tensor_map_free(&inputs);
    mr_producer_close(engine);
    mr_loaded_close(loaded);
    return status;
}

mr_status mr_store_record(mr_store *store, const char *ref, const char *case_name,
                          const char *inputs_path, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store, ref, NULL, err));
    const mr_record_options options = {
        .name = case_name, .inputs_path = inputs_path, .observer = mr_store_observer(store)};
    mr_recording recording;
    const mr_status status = mr_record(&recording, loaded, &options, err);
    mr_loaded_close(loaded);
    return status;
}

typedef struct verification {
    mr_store *store;
    mr_loaded_model *loaded;
    mr_producer *producer;
    mr_case_callback *each;
    void *context;
    size_t failed_count;
} verification;

static mr_status verify_case(verification *v, const mr_recording *recording, mr_error *err)
{
    mr_loaded_model *loaded = v->loaded;
    mr_outcome outcome;
    MR_TRY(mr_verify_case(&outcome, &loaded->arena, loaded, recording, v->producer,
                          &(mr_verify_options){.observer = mr_store_observer(v->store)}, err));
    if (mr_store_writable(loaded->store))
        MR_TRY(mr_result_add(loaded->store, &loaded->version, recording->id, v->producer->name,
                             outcome.passed, outcome.max_error, err));
    v->failed_count += !outcome.passed;
    mr_text report = {0};
    mr_outcome_describe(&report, &outcome);
    const mr_status status = mr_text_status(&report, err);
    if (status == MR_OK && v->each)
        v->each(v->context, &(mr_case_info){recording->name, outcome.passed, outcome.max_error,
                                            mr_text_string(&report)});
    mr_text_free(&report);
    return status;
}

static mr_status verify_cases(verification *v, const char *command, mr_error *err)
{
    mr_loaded_model *loaded = v->loaded;
    mr_recording *recordings = NULL;
    size_t count = 0;
    MR_TRY(mr_recordings_for(&recordings, &count, &loaded->arena, loaded->store, &loaded->version,
                             NULL, err));
    if (count == 0)
        return mr_fail(err, MR_NOT_FOUND, "%s has no cases to verify; record one", loaded->label);
    const mr_runner runner = {command, MR_IO_NPZ, MR_RUNNER_TIMEOUT_SECONDS};
    MR_TRY(command ? mr_producer_open_runner(&v->producer, loaded, &runner, err)
                   : mr_producer_open_engine(&v->producer, loaded, MR_ENGINE_VERIFIED, NULL,
                                             mr_store_observer(v->store), err));
    for (size_t i = 0; i < count; i++)
        MR_TRY(verify_case(v, &recordings[i], err));
    return MR_OK;
}

mr_status mr_store_verify(size_t *failed_count, mr_store *store, const char *ref,
                          const char *runner, mr_case_callback *each, void *context, mr_error *err)
{
    verification v = {.store = store, .each = each, .context = context};
    MR_TRY(load_model(&v.loaded, store, ref, NULL, err));
    const mr_status status = verify_cases(&v, runner, err);
    if (status == MR_OK && failed_count)
        *failed_count = v.failed_count;
    mr_producer_close(v.producer);
    mr_loaded_close(v.loaded);
    return status;
}

mr_status mr_store_export(mr_store *store, const char *ref, const char *path, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store, ref, NULL, err));
    const mr_status status = mr_loaded_export(loaded, path, err);
    mr_loaded_close(loaded);
    return status;
}
