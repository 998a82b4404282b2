/* Stored cases, sample by sample, for a test that runs the model itself. */
#include "api/case.h"
#include "api/public/call.h"
#include "base/checked.h"
#include "import/model.h"
#include "verify/arrays/ndarray.h"

static mr_status find_extension(const char **out, mr_store *store, const mr_version *version,
                                mr_error *err)
{
    mr_query q = mr_query_open(store, "SELECT format FROM version WHERE id = ?1",
                               MR_ARGS(mr_int(version->id)));
    *out = mr_query_next(&q) ? mr_format_named(mr_column_text(&q, 0))->extension : "";
    return mr_query_close(&q, err);
}

static mr_status list_cases(mr_suite *suite, mr_public_call *call, const char *ref,
                            mr_stored_case_callback *each, void *context)
{
    mr_strings refs = {&ref, ref != NULL};
    MR_TRY(mr_workspace_refs(&refs, &suite->arena, &call->workspace, refs, &call->cause));
    for (size_t i = 0; i < refs.count; i++) {
        const size_t before = suite->count;
        MR_TRY(
            mr_case_list(suite, &call->workspace, (mr_strings){&refs.items[i], 1}, &call->cause));
        if (!ref && suite->count == before)
            mr_notice(call->options->observer, "%s has no cases", refs.items[i]);
    }
    for (size_t i = 0; each && i < suite->count; i++) {
        const mr_suite_case *item = &suite->cases[i];
        mr_stored_case info = {.model = item->version->label,
                               .name = item->recording.name,
                               .signature = item->recording.signature,
                               .sample_count = mr_max(1, item->recording.sample_count)};
        MR_TRY(find_extension(&info.extension, call->workspace.store, item->version, &call->cause));
        MR_IN_HOST_LOCALE(each(context, &info));
    }
    return MR_OK;
}

mr_status mr_store_cases(mr_store *store, const char *ref, mr_stored_case_callback *each,
                         void *context, mr_error *err)
{
    mr_public_call call;
    mr_suite suite = {0};
    mr_status status = mr_public_begin(&call, store, NULL, "");
    if (status == MR_OK)
        status = list_cases(&suite, &call, ref, each, context);
    mr_suite_free(&suite);
    return mr_public_end(&call, status, err);
}

typedef struct sample_call {
    mr_public_call call;
    mr_suite suite; /* of the one case */
    mr_series series;
    mr_tensor_map inputs;
    mr_tensor_map references;
    mr_producer *producer;
} sample_call;

static mr_status find_sample(sample_call *s, const char *ref, const char *name, int64_t sample)
{
    mr_error *err = &s->call.cause;
    MR_TRY(mr_case_find(&s->suite, &s->call.workspace, ref, name, err));
    const mr_load_options load = {.observer = s->call.options->observer,
                                  .signature = s->suite.cases->recording.signature};
    MR_TRY(mr_workspace_load(&s->call.loaded, &s->call.workspace, s->suite.cases->version->label,
                             MR_STORED, &load, err));
    const mr_series_options source = {.recording = &s->suite.cases->recording,
                                      .origin = "the case",
                                      .observer = s->call.options->observer};
    MR_TRY(mr_series_open(&s->series, s->call.loaded, &source, err));
    return mr_series_choose(&s->series, sample, err);
}

static mr_status end_sample(sample_call *s, mr_status status, mr_error *err)
{
    mr_producer_close(s->producer);
    mr_tensor_map_free(&s->references);
    mr_tensor_map_free(&s->inputs);
    mr_series_close(&s->series);
    mr_suite_free(&s->suite);
    return mr_public_end(&s->call, status, err);
}

static mr_status read_sample(sample_call *s, mr_sample_callback *take, void *context)
{
    mr_error *err = &s->call.cause;
    mr_ndarrays inputs;
    mr_ndarrays references;
    MR_TRY(mr_series_inputs(&s->inputs, &s->series, s->series.first, NULL, err));
    MR_TRY(mr_sample_load(&s->references, s->call.workspace.store, s->suite.cases->recording.id,
                          s->series.first, MR_PART_OUTPUTS, err));
    MR_TRY(mr_ndarrays_from_map(&inputs, &s->suite.arena, &s->inputs, err));
    MR_TRY(mr_ndarrays_from_map(&references, &s->suite.arena, &s->references, err));
    if (take)
        MR_IN_HOST_LOCALE(take(context, &inputs, &references));
    return MR_OK;
}

mr_status mr_store_read_sample(mr_store *store, const char *ref, const char *case_name,
                               int64_t sample, mr_sample_callback *take, void *context,
                               mr_error *err)
{
    sample_call s = {0};
    mr_status status = mr_public_begin(&s.call, store, NULL, "");
    if (status == MR_OK)
        status = find_sample(&s, ref, case_name, sample);
    if (status == MR_OK)
        status = read_sample(&s, take, context);
    return end_sample(&s, status, err);
}

static mr_status verify_sample(sample_call *s, mr_case_callback *take, void *context)
{
    mr_error *err = &s->call.cause;
    mr_options *options = s->call.options;
    mr_suite_case *item = s->suite.cases;
    mr_executor executor;
    mr_case_options compare;
    if (!mr_option_given(options, "outputs"))
        return mr_fail(err, MR_INVALID, "the option 'outputs' is required");
    MR_TRY(mr_options_executor(&executor, options, err));
    MR_TRY(mr_options_compare(&compare, options, err));
    compare.limits = executor.session;
    MR_TRY(mr_executor_open(&s->producer, &executor, s->call.loaded, options->observer, err));
    MR_TRY(mr_verify_inputs(&item->outcome, &item->arena, s->call.loaded, &item->recording,
                            &s->series, s->producer, &compare, err));
    MR_TRY(mr_suite_note_override(item, &compare.tolerance, err));
    return mr_public_give_case(item, take, context, err);
}

mr_status mr_store_verify_sample(mr_store *store, const char *ref, const char *case_name,
                                 int64_t sample, mr_options *options, mr_case_callback *take,
                                 void *context, mr_error *err)
{
    sample_call s = {0};
    mr_status status = mr_public_begin(&s.call, store, options,
                                       MR_TAKES_LIMITS MR_TAKES_TOLERANCES "exact outputs= ");
    if (status == MR_OK)
        status = find_sample(&s, ref, case_name, sample);
    if (status == MR_OK)
        status = verify_sample(&s, take, context);
    return end_sample(&s, status, err);
}
