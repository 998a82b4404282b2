/* The public API of modelrepo.h, over the jobs that the command line uses too. */
#include <stdio.h>
#include <stdlib.h>

#include "api/import.h"
#include "verify/arrays/inputs.h"
#include "verify/cases/record.h"
#include "verify/cases/verify.h"
#include "verify/rewrite/export.h"
#include "verify/runner/runner.h"

struct mr_store {
    mr_repo *repo;
    mr_observer observer;
};

mr_status mr_store_open(mr_store **out, const char *path, bool create, mr_error *err)
{
    mr_store *store = calloc(1, sizeof *store);
    if (!store)
        return mr_no_memory(err);
    const mr_status status =
        mr_repo_open(&store->repo, path, create ? MR_REPO_CREATE : MR_REPO_EXISTING, err);
    if (status == MR_OK && out)
        *out = store;
    else
        mr_store_close(store);
    return status;
}

void mr_store_close(mr_store *store)
{
    if (store)
        mr_repo_close(store->repo);
    free(store);
}

void mr_store_on_notice(mr_store *store, mr_notice_callback *callback, void *context)
{
    store->observer = (mr_observer){.notice = callback, .context = context};
}

static void give_ref(mr_ref *out, const mr_version *version)
{
    if (!out)
        return;
    snprintf(out->text, sizeof out->text, "%s", version->label);
    out->version = version->number;
}

static mr_status open_subject(mr_subject **out, mr_store *store, const char *ref,
                              const char *target, mr_error *err)
{
    mr_version version;
    MR_TRY(mr_version_find(&version, store->repo, ref, err));
    const mr_subject_options options = {.target = target, .observer = &store->observer};
    return mr_subject_open(out, store->repo, &version, &options, err);
}

mr_status mr_store_import(mr_ref *out, mr_store *store, const char *source, const char *name,
                          const char *target, mr_error *err)
{
    const mr_import_spec spec = {.source = source,
                                 .name = name,
                                 .options = {.target = target, .observer = &store->observer}};
    mr_import import;
    const mr_status status = mr_import_model(&import, store->repo, &spec, err);
    if (status == MR_OK)
        give_ref(out, &import.subject->version);
    mr_import_free(&import);
    return status;
}

static mr_hazard_info describe_hazard(const mr_graph *graph, const mr_hazard *hazard)
{
    const mr_node *writer = graph->nodes[hazard->position];
    const int reader = hazard->reader_position;
    return (mr_hazard_info){.kind = hazard->kind,
                            .node = mr_node_label(writer),
                            .op = writer->op,
                            .position = hazard->position,
                            .tensor = graph->tensors[hazard->tensor_id]->name,
                            .victim = graph->tensors[hazard->victim_id]->name,
                            .reader = reader < 0 ? NULL : mr_node_label(graph->nodes[reader]),
                            .certain = hazard->certain};
}

mr_status mr_store_check(size_t *hazard_count, mr_store *store, const char *ref, const char *target,
                         mr_hazard_callback *each, void *context, mr_error *err)
{
    mr_subject *subject = NULL;
    MR_TRY(open_subject(&subject, store, ref, target, err));
    const mr_status status = mr_subject_analyse(subject, true, err);
    if (status == MR_OK && hazard_count)
        *hazard_count = subject->hazard_count;
    for (size_t i = 0; status == MR_OK && each && i < subject->hazard_count; i++) {
        const mr_hazard_info info = describe_hazard(subject->graph, &subject->hazards[i]);
        each(context, &info);
    }
    mr_subject_close(subject);
    return status;
}

mr_status mr_store_fix(mr_ref *out, size_t *copy_count, mr_store *store, const char *ref,
                       const char *target, mr_error *err)
{
    mr_subject *subject = NULL;
    MR_TRY(open_subject(&subject, store, ref, target, err));
    mr_fix fix;
    mr_status status = mr_fix_subject(&fix, subject, false, &store->observer, err);
    if (status == MR_OK && fix.obstacle_count > 0)
        status = mr_fail(err, MR_UNVERIFIED, "%s: no copy repairs the %s at %s: %s", subject->label,
                         fix.obstacles[0].kind, fix.obstacles[0].writer, fix.obstacles[0].reason);
    if (status == MR_OK)
        give_ref(out, &fix.version);
    if (status == MR_OK && copy_count)
        *copy_count = fix.copy_count;
    mr_fix_free(&fix);
    mr_subject_close(subject);
    return status;
}

mr_status mr_store_run(mr_store *store, const char *ref, const char *inputs_path,
                       const char *outputs_path, mr_error *err)
{
    const mr_observer *observer = &store->observer;
    mr_subject *subject = NULL;
    mr_producer *engine = NULL;
    mr_bundle inputs = {0};
    mr_bundle outputs = {0};
    MR_TRY(open_subject(&subject, store, ref, NULL, err));
    mr_status status =
        mr_producer_open_engine(&engine, subject, MR_ENGINE_VERIFIED, NULL, observer, err);
    if (status == MR_OK && inputs_path)
        status =
            mr_arrays_read_fitted(&inputs, inputs_path, subject->graph, MR_INPUTS, observer, err);
    else if (status == MR_OK)
        status = mr_inputs_generate(&inputs, subject->graph, 0, observer, err);
    if (status == MR_OK)
        status = engine->produce(&outputs, engine, &inputs, (mr_watch){0}, err);
    if (status == MR_OK)
        status = mr_arrays_write(outputs_path, &outputs, MR_OUTPUTS, err);
    mr_bundle_free(&outputs);
    mr_bundle_free(&inputs);
    mr_producer_close(engine);
    mr_subject_close(subject);
    return status;
}

mr_status mr_store_record(mr_store *store, const char *ref, const char *case_name,
                          const char *inputs_path, mr_error *err)
{
    mr_subject *subject = NULL;
    MR_TRY(open_subject(&subject, store, ref, NULL, err));
    const mr_record_options options = {
        .name = case_name, .inputs_path = inputs_path, .observer = &store->observer};
    mr_recording recording;
    const mr_status status = mr_record(&recording, subject, &options, err);
    mr_subject_close(subject);
    return status;
}

typedef struct verification {
    mr_store *store;
    mr_subject *subject;
    mr_producer *producer;
    mr_case_callback *each;
    void *context;
    size_t failed_count;
} verification;

static mr_status verify_case(verification *v, const mr_recording *recording, mr_error *err)
{
    mr_subject *subject = v->subject;
    mr_outcome outcome;
    MR_TRY(mr_verify_case(&outcome, &subject->arena, subject, recording, v->producer,
                          &(mr_verify_options){.observer = &v->store->observer}, err));
    if (mr_repo_writable(subject->repo))
        MR_TRY(mr_result_add(subject->repo, &subject->version, recording->id, v->producer->name,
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
    mr_subject *subject = v->subject;
    mr_recording *recordings = NULL;
    size_t count = 0;
    MR_TRY(mr_recordings_for(&recordings, &count, &subject->arena, subject->repo, &subject->version,
                             NULL, err));
    if (count == 0)
        return mr_fail(err, MR_NOT_FOUND, "%s has no cases to verify; record one", subject->label);
    const mr_runner runner = {command, MR_IO_NPZ, MR_RUNNER_TIMEOUT_SECONDS};
    MR_TRY(command ? mr_producer_open_runner(&v->producer, subject, &runner, err)
                   : mr_producer_open_engine(&v->producer, subject, MR_ENGINE_VERIFIED, NULL,
                                             &v->store->observer, err));
    for (size_t i = 0; i < count; i++)
        MR_TRY(verify_case(v, &recordings[i], err));
    return MR_OK;
}

mr_status mr_store_verify(size_t *failed_count, mr_store *store, const char *ref,
                          const char *runner, mr_case_callback *each, void *context, mr_error *err)
{
    verification v = {.store = store, .each = each, .context = context};
    MR_TRY(open_subject(&v.subject, store, ref, NULL, err));
    const mr_status status = verify_cases(&v, runner, err);
    if (status == MR_OK && failed_count)
        *failed_count = v.failed_count;
    mr_producer_close(v.producer);
    mr_subject_close(v.subject);
    return status;
}

mr_status mr_store_export(mr_store *store, const char *ref, const char *path, mr_error *err)
{
    mr_subject *subject = NULL;
    MR_TRY(open_subject(&subject, store, ref, NULL, err));
    const mr_status status = mr_subject_export(subject, path, err);
    mr_subject_close(subject);
    return status;
}
