/* Importing, checking, repairing and exporting. */
#include <stdio.h>

#include "api/check.h"
#include "api/import.h"
#include "api/outputs.h"
#include "api/public/call.h"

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

static void notify_gaps(const mr_public_call *call, const mr_loaded_model *loaded)
{
    for (size_t i = 0; i < loaded->gaps.count; i++) {
        const mr_gap *gap = &loaded->gaps.items[i];
        mr_notice(call->options->observer, "%s: not checked: %s%s%s", loaded->label, gap->reason,
                  gap->command ? "; remedy: " : "", gap->command ? gap->command : "");
    }
}

static mr_status import(mr_ref *out, mr_public_call *call, const char *source)
{
    mr_store *store = NULL;
    mr_import_options spec = {.source = source,
                              .name = mr_option(call->options, "name"),
                              .sha256 = mr_option(call->options, "sha256")};
    MR_TRY(mr_options_load(&spec.load, call->options, &call->cause));
    MR_TRY(mr_workspace_store(&store, &call->workspace, true, &call->cause));
    mr_import_result result;
    const mr_status status = mr_import(&result, store, &spec, &call->cause);
    if (status == MR_OK) {
        give_ref(out, &result.version);
        notify_gaps(call, result.loaded);
    }
    mr_import_result_free(&result);
    return status;
}

mr_status mr_import_with(mr_ref *out, mr_store *store, const char *source, mr_options *options,
                         mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin(&call, store, options, MR_TAKES_LOADING "name= sha256= ");
    if (status == MR_OK)
        status = import(out, &call, source);
    return mr_public_end(&call, status, err);
}

mr_status mr_store_import(mr_ref *out, mr_store *store, const char *source, const char *name,
                          const char *target, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin_for(&call, store, "name", name, "target", target);
    if (status == MR_OK)
        status = import(out, &call, source);
    return mr_public_end(&call, status, err);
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

static mr_status check(size_t *hazard_count, mr_public_call *call, const char *ref,
                       mr_accepts accepts, mr_hazard_callback *each, void *context)
{
    MR_TRY(mr_public_load(call, ref, accepts));
    const mr_check_options options = {.observer = call->options->observer};
    mr_check_result result;
    const mr_status status = mr_check(&result, call->loaded, &options, &call->cause);
    if (status == MR_OK && hazard_count)
        *hazard_count = result.finding_count + result.not_checked_count;
    for (size_t i = 0; status == MR_OK && each && i < result.finding_count; i++) {
        const mr_hazard_info info = hazard_info(&result.findings[i]);
        MR_IN_HOST_LOCALE(each(context, &info));
    }
    static const mr_hazard_info not_checked = {
        .kind = MR_NOT_CHECKED, .node = "", .op = "", .position = -1, .tensor = "", .victim = ""};
    for (size_t i = 0; status == MR_OK && each && i < result.not_checked_count; i++)
        MR_IN_HOST_LOCALE(each(context, &not_checked));
    notify_gaps(call, call->loaded);
    mr_check_result_free(&result);
    return status;
}

mr_status mr_check_with(size_t *hazard_count, mr_store *store, const char *model,
                        mr_options *options, mr_hazard_callback *each, void *context, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin(&call, store, options, MR_TAKES_LOADING);
    if (status == MR_OK)
        status = check(hazard_count, &call, model, MR_STORED_OR_FILE, each, context);
    return mr_public_end(&call, status, err);
}

mr_status mr_store_check(size_t *hazard_count, mr_store *store, const char *ref, const char *target,
                         mr_hazard_callback *each, void *context, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin_for(&call, store, "target", target, NULL, NULL);
    if (status == MR_OK)
        status = check(hazard_count, &call, ref, MR_STORED, each, context);
    return mr_public_end(&call, status, err);
}

static mr_status repair(mr_ref *out, size_t *copy_count, mr_public_call *call, const char *ref)
{
    mr_error *err = &call->cause;
    MR_TRY(mr_public_load(call, ref, MR_STORED));
    mr_loaded_model *loaded = call->loaded;
    mr_rewrite fix;
    mr_status status = mr_fix_model(&fix, loaded, false, call->options->observer, err);
    if (status == MR_OK && fix.obstacle_count > 0)
        status = mr_fail(err, MR_UNVERIFIED, "%s: no copy repairs the %s at %s: %s", loaded->label,
                         fix.obstacles[0].kind, fix.obstacles[0].writer, fix.obstacles[0].reason);
    if (status == MR_OK)
        status = mr_loaded_analyse(loaded, false, err);
    mr_fix_update_gaps(loaded, &fix);
    notify_gaps(call, loaded);
    if (status == MR_OK && mr_gaps_with_hazards(&loaded->gaps) > 0)
        status = mr_fail(
            err, MR_UNVERIFIED, "%s has hazards outside its analysis; see: %s", loaded->label,
            mr_hint(loaded->store_path, "check", loaded->label, loaded->given_options).text);
    if (status == MR_OK)
        give_ref(out, &fix.version);
    if (status == MR_OK && copy_count)
        *copy_count = fix.copy_count;
    mr_rewrite_free(&fix);
    return status;
}

mr_status mr_fix_with(mr_ref *out, size_t *copy_count, mr_store *store, const char *ref,
                      mr_options *options, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin(&call, store, options, MR_TAKES_LOADING);
    if (status == MR_OK)
        status = repair(out, copy_count, &call, ref);
    return mr_public_end(&call, status, err);
}

mr_status mr_store_fix(mr_ref *out, size_t *copy_count, mr_store *store, const char *ref,
                       const char *target, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin_for(&call, store, "target", target, NULL, NULL);
    if (status == MR_OK)
        status = repair(out, copy_count, &call, ref);
    return mr_public_end(&call, status, err);
}

mr_status mr_store_export(mr_store *store, const char *ref, const char *path, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin(&call, store, NULL, "");
    if (status == MR_OK)
        status = mr_public_load(&call, ref, MR_STORED);
    if (status == MR_OK)
        status = mr_write_model(&call.workspace, call.loaded, path, &call.cause);
    return mr_public_end(&call, status, err);
}
