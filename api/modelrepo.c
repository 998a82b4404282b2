/* The public API of modelrepo.h. Each function only adapts a job that the command line calls too.
 */
#include <stdio.h>

#include "api/cases.h"
#include "api/check.h"
#include "api/import.h"
#include "api/outputs.h"
#include "api/run.h"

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
    const mr_load_options options = {.target = target, .observer = mr_store_observer(store)};
    mr_error cause; /* inference leaves a message for each operator that it does not know */
    const mr_status status =
        mr_workspace_load(out, &(mr_workspace){.store = store}, ref, MR_STORED, &options, &cause);
    return status == MR_OK ? MR_OK : mr_fail(err, status, "%s", cause.message);
}

/* A job may write an error and then recover, but the caller's is written only on failure. */
static mr_status finish(mr_loaded_model *loaded, mr_status status, const mr_error *cause,
                        mr_error *err)
{
    mr_loaded_close(loaded);
    if (status != MR_OK)
        *err = *cause;
    return status;
}

static void notify_gaps(mr_store *store, const mr_loaded_model *loaded)
{
    for (size_t i = 0; i < loaded->gaps.count; i++) {
        const mr_gap *gap = &loaded->gaps.items[i];
        mr_notice(mr_store_observer(store), "%s: not checked: %s%s%s", loaded->label, gap->reason,
                  gap->command ? "; remedy: " : "", gap->command ? gap->command : "");
    }
}

mr_status mr_store_import(mr_ref *out, mr_store *store, const char *source, const char *name,
                          const char *target, mr_error *err)
{
    mr_error cause;
    const mr_import_options spec = {
        .source = source,
        .name = name,
        .load = {.target = target, .observer = mr_store_observer(store)}};
    mr_import_result import;
    const mr_status status = mr_import(&import, store, &spec, &cause);
    if (status == MR_OK) {
        give_ref(out, &import.version);
        notify_gaps(store, import.loaded);
    }
    mr_import_result_free(&import);
    return finish(NULL, status, &cause, err);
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
    mr_error cause;
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store, ref, target, err));
    mr_check_result result;
    const mr_status status = mr_check(
        &result, loaded, &(mr_check_options){.observer = mr_store_observer(store)}, &cause);
    if (status == MR_OK && hazard_count)
        *hazard_count = result.finding_count + result.not_checked_count;
    for (size_t i = 0; status == MR_OK && each && i < result.finding_count; i++) {
        const mr_hazard_info info = hazard_info(&result.findings[i]);
        each(context, &info);
    }
    for (size_t i = 0; status == MR_OK && each && i < result.not_checked_count; i++)
        each(context, &(mr_hazard_info){.kind = MR_NOT_CHECKED,
                                        .node = "",
                                        .op = "",
                                        .position = -1,
                                        .tensor = "",
                                        .victim = ""});
    notify_gaps(store, loaded);
    mr_check_result_free(&result);
    return finish(loaded, status, &cause, err);
}

mr_status mr_store_fix(mr_ref *out, size_t *copy_count, mr_store *store, const char *ref,
                       const char *target, mr_error *err)
{
    mr_error cause;
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store, ref, target, err));
    mr_rewrite fix;
    mr_status status = mr_fix_model(&fix, loaded, false, mr_store_observer(store), &cause);
    if (status == MR_OK && fix.obstacle_count > 0)
        status =
            mr_fail(&cause, MR_UNVERIFIED, "%s: no copy repairs the %s at %s: %s", loaded->label,
                    fix.obstacles[0].kind, fix.obstacles[0].writer, fix.obstacles[0].reason);
    if (status == MR_OK)
        status = mr_loaded_analyse(loaded, false, &cause);
    mr_fix_update_gaps(loaded, &fix);
    notify_gaps(store, loaded);
    if (status == MR_OK && mr_gaps_with_hazards(&loaded->gaps) > 0)
        status = mr_fail(
            &cause, MR_UNVERIFIED, "%s has hazards outside its analysis; see: %s", loaded->label,
            mr_hint(loaded->store_path, "check", loaded->label, loaded->given_options).text);
    if (status == MR_OK)
        give_ref(out, &fix.version);
    if (status == MR_OK && copy_count)
        *copy_count = fix.copy_count;
    mr_rewrite_free(&fix);
    return finish(loaded, status, &cause, err);
}

mr_status mr_store_run(mr_store *store, const char *ref, const char *inputs_path,
                       const char *outputs_path, mr_error *err)
{
    mr_error cause;
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store, ref, NULL, err));
    const mr_run_options options = {.inputs_path = inputs_path,
                                    .save_outputs = outputs_path,
                                    .observer = mr_store_observer(store)};
    mr_run_result result;
    const mr_status status =
        mr_run(&result, &(mr_workspace){.store = store}, loaded, &options, &cause);
    mr_run_result_free(&result);
    return finish(loaded, status, &cause, err);
}

mr_status mr_store_record(mr_store *store, const char *ref, const char *case_name,
                          const char *inputs_path, mr_error *err)
{
    mr_error cause;
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store, ref, NULL, err));
    const mr_record_options options = {
        .name = case_name, .inputs_path = inputs_path, .observer = mr_store_observer(store)};
    mr_recording recording;
    const mr_status status = mr_record_from(&recording, loaded, &(mr_executor){0}, options, &cause);
    return finish(loaded, status, &cause, err);
}

typedef struct case_listener {
    mr_case_callback *each;
    void *context;
    bool out_of_memory;
} case_listener;

static void give_case(void *context, const mr_suite_case *item)
{
    case_listener *listener = context;
    if (!listener->each || item->status != MR_OK)
        return;
    mr_text report = {0};
    mr_outcome_describe(&report, &item->outcome);
    listener->out_of_memory |= report.failed;
    if (!report.failed)
        listener->each(listener->context,
                       &(mr_case_info){item->recording.name, item->outcome.passed,
                                       item->outcome.max_error, mr_text_string(&report)});
    mr_text_free(&report);
}

mr_status mr_store_verify(size_t *failed_count, mr_store *store, const char *ref,
                          const char *runner, mr_case_callback *each, void *context, mr_error *err)
{
    mr_error cause;
    case_listener listener = {each, context, false};
    const mr_verify_options options = {
        .refs = {&ref, 1},
        .executor.runner = {runner, MR_IO_NPZ, MR_RUNNER_TIMEOUT_SECONDS},
        .suite = {.compare.observer = mr_store_observer(store),
                  .report = give_case,
                  .context = &listener},
        .stored_only = true};
    mr_verify_result result;
    mr_status status = mr_verify(&result, &(mr_workspace){.store = store}, &options, &cause);
    if (status == MR_OK && result.not_run)
        status = mr_fail(&cause, result.not_run->status, "%s", result.not_run->outcome.error);
    if (status == MR_OK && listener.out_of_memory)
        status = mr_no_memory(&cause);
    if (status == MR_OK && failed_count)
        *failed_count = result.failed;
    mr_suite_free(&result.suite);
    return finish(NULL, status, &cause, err);
}

mr_status mr_store_export(mr_store *store, const char *ref, const char *path, mr_error *err)
{
    mr_error cause;
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store, ref, NULL, err));
    const mr_status status = mr_write_model(&(mr_workspace){.store = store}, loaded, path, &cause);
    return finish(loaded, status, &cause, err);
}
