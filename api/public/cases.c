/* Running, recording and verifying. */
#include "api/public/call.h"
#include "api/run.h"

static mr_status run(mr_public_call *call, const char *ref, const char *inputs_path,
                     const char *outputs_path)
{
    MR_TRY(mr_public_load(call, ref, MR_STORED));
    const mr_run_options options = {.inputs_path = inputs_path,
                                    .save_outputs = outputs_path,
                                    .observer = call->options->observer};
    mr_run_result result;
    const mr_status status =
        mr_run(&result, &call->workspace, call->loaded, &options, &call->cause);
    mr_run_result_free(&result);
    return status;
}

mr_status mr_store_run(mr_store *store, const char *ref, const char *inputs_path,
                       const char *outputs_path, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin(&call, store, NULL, "");
    if (status == MR_OK)
        status = run(&call, ref, inputs_path, outputs_path);
    return mr_public_end(&call, status, err);
}

static mr_status record(mr_public_call *call, const char *ref)
{
    mr_record_options options;
    mr_executor executor;
    mr_recording recording;
    MR_TRY(mr_options_record(&options, &executor, call->options, &call->cause));
    MR_TRY(mr_public_load(call, ref, MR_STORED));
    return mr_record_from(&recording, call->loaded, &executor, options, &call->cause);
}

mr_status mr_record_with(mr_store *store, const char *ref, mr_options *options, mr_error *err)
{
    mr_public_call call;
    mr_status status =
        mr_public_begin(&call, store, options,
                        MR_TAKES_LOADING MR_TAKES_RUNNING MR_TAKES_TOLERANCES "case= layers ");
    if (status == MR_OK)
        status = record(&call, ref);
    return mr_public_end(&call, status, err);
}

mr_status mr_store_record(mr_store *store, const char *ref, const char *case_name,
                          const char *inputs_path, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin_for(&call, store, "case", case_name, "inputs", inputs_path);
    if (status == MR_OK)
        status = record(&call, ref);
    return mr_public_end(&call, status, err);
}

typedef struct case_listener {
    mr_case_callback *each;
    void *context;
    bool out_of_memory;
} case_listener;

static void give_case(void *context, const mr_suite_case *item)
{
    case_listener *listener = context;
    if (item->status == MR_OK)
        listener->out_of_memory |=
            mr_public_give_case(item, listener->each, listener->context, &(mr_error){0}) != MR_OK;
}

static mr_status verify(size_t *failed_count, mr_public_call *call, const char *ref,
                        mr_accepts accepts, case_listener listener)
{
    mr_error *err = &call->cause;
    mr_verify_options options;
    MR_TRY(mr_options_verify(&options, call->options, err));
    options.refs = (mr_strings){&ref, ref != NULL};
    options.stored_only = accepts == MR_STORED;
    options.suite.report = give_case;
    options.suite.context = &listener;
    mr_verify_result result;
    mr_status status = mr_verify(&result, &call->workspace, &options, err);
    if (status == MR_OK && result.not_run)
        status = mr_fail(err, result.not_run->status, "%s", result.not_run->outcome.error);
    if (status == MR_OK && listener.out_of_memory)
        status = mr_no_memory(err);
    if (status == MR_OK && failed_count)
        *failed_count = result.failed;
    mr_suite_free(&result.suite);
    return status;
}

mr_status mr_verify_with(size_t *failed_count, mr_store *store, const char *model,
                         mr_options *options, mr_case_callback *each, void *context, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin(&call, store, options,
                                       MR_TAKES_LOADING MR_TAKES_RUNNING MR_TAKES_TOLERANCES
                                       "case= exact emulate junit= ");
    if (status == MR_OK)
        status = verify(failed_count, &call, model, MR_STORED_OR_FILE,
                        (case_listener){each, context, false});
    return mr_public_end(&call, status, err);
}

mr_status mr_store_verify(size_t *failed_count, mr_store *store, const char *ref,
                          const char *runner, mr_case_callback *each, void *context, mr_error *err)
{
    mr_public_call call;
    mr_status status = mr_public_begin_for(&call, store, "runner", runner, NULL, NULL);
    if (status == MR_OK)
        status = verify(failed_count, &call, ref, MR_STORED, (case_listener){each, context, false});
    return mr_public_end(&call, status, err);
}
