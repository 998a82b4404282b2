#include "api/cases.h"

#include <string.h>

#include "api/guard.h"
#include "api/verify_file.h"
#include "base/checked.h"
#include "engine/kernels/host.h"
#include "repo/db.h"
#include "verify/reduce/blame.h"
#include "verify/report/junit.h"

#define NOTHING_TO_VERIFY(why) "nothing to verify: " why "; record a case with: %s"

mr_status mr_record_from(mr_recording *out, mr_loaded_model *loaded, const mr_executor *executor,
                         mr_record_options options, mr_error *err)
{
    options.memory_limit_bytes = executor->session.memory_limit_bytes;
    MR_TRY(mr_executor_open(&options.producer, executor, loaded, options.observer, err));
    const mr_status status = mr_record(out, loaded, &options, err);
    mr_producer_close(options.producer);
    return status;
}

static mr_shell_text record_hint(mr_store *store, const char *ref, const char *name)
{
    mr_text words = {0};
    if (name)
        mr_text_format(&words, "--case %s", mr_shell_quote(name).text);
    const mr_shell_text hint = mr_hint(mr_db_path(store), "record", ref, mr_text_string(&words));
    mr_text_free(&words);
    return hint;
}

static mr_shell_text one_case_hint(mr_store *store, const mr_suite_case *item,
                                   const mr_verify_options *options)
{
    const char *target = options->suite.target;
    mr_text words = {0};
    mr_text_format(&words, "--case %s --outputs %s", mr_shell_quote(item->recording.name).text,
                   mr_shell_quote(options->executor.outputs_path).text);
    if (target)
        mr_text_format(&words, " --target %s", mr_shell_quote(target).text);
    const mr_shell_text hint =
        mr_hint(mr_db_path(store), "verify", item->version->label, mr_text_string(&words));
    mr_text_free(&words);
    return hint;
}

/* Keeps those of the cases from `first` on that are of a signature. A case of the model's first
 * signature names none. */
static mr_status keep_signature(mr_suite *suite, size_t first, mr_store *store,
                                const mr_version *version, const char *name, mr_error *err)
{
    int64_t is_first = 0;
    MR_TRY(mr_db_int(&is_first, store,
                     "SELECT name = ?2 FROM block WHERE version_id = ?1 AND id = 0",
                     MR_ARGS(mr_int(version->id), mr_string(name)), err));
    size_t kept = first;
    for (size_t i = first; i < suite->count; i++) {
        const char *own = suite->cases[i].recording.signature;
        if (own ? strcmp(own, name) == 0 : is_first)
            suite->cases[kept++] = suite->cases[i];
    }
    suite->count = kept;
    if (kept == first)
        return mr_fail(err, MR_NOT_FOUND,
                       "nothing to verify: %s has no such case of signature '%s'", version->label,
                       name);
    return MR_OK;
}

static mr_status add_version(mr_suite *suite, mr_store *store, const char *ref,
                             const mr_verify_options *options, mr_error *err)
{
    const char *name = options->case_name;
    const size_t before = suite->count;
    mr_version version;
    MR_TRY(mr_version_find(&version, store, ref, err));
    MR_TRY(mr_suite_add(suite, store, &version, name, err));
    if (options->load.signature)
        MR_TRY(keep_signature(suite, before, store, &version, options->load.signature, err));
    if (suite->count > before)
        return MR_OK;
    if (options->refs.count > 0 && name)
        return mr_fail(err, MR_NOT_FOUND, NOTHING_TO_VERIFY("%s has no case '%s'"), version.label,
                       name, record_hint(store, version.label, name).text);
    if (options->refs.count > 0)
        return mr_fail(err, MR_NOT_FOUND, NOTHING_TO_VERIFY("%s has no cases"), version.label,
                       record_hint(store, version.label, NULL).text);
    if (!name)
        mr_notice(options->suite.compare.observer, "%s has no cases, and is not verified",
                  version.label);
    return MR_OK;
}

static mr_status choose_cases(mr_suite *suite, mr_workspace *workspace, mr_store *store,
                              const mr_verify_options *options, mr_error *err)
{
    mr_strings refs;
    MR_TRY(mr_workspace_refs(&refs, &suite->arena, workspace, options->refs, err));
    for (size_t i = 0; i < refs.count; i++)
        MR_TRY(add_version(suite, store, refs.items[i], options, err));
    const size_t all = suite->count;
    if (all == 0 && options->case_name)
        return mr_fail(err, MR_NOT_FOUND, NOTHING_TO_VERIFY("no model has a case '%s'"),
                       options->case_name,
                       record_hint(store, refs.items[0], options->case_name).text);
    if (all == 0)
        return mr_fail(err, MR_NOT_FOUND, NOTHING_TO_VERIFY("no model has cases"),
                       record_hint(store, refs.items[0], NULL).text);
    if (options->executor.outputs && all > 1)
        return mr_fail(
            err, MR_INVALID,
            "the outputs are those of one case, but there are %zu; name one, such as '%s' of %s",
            all, suite->cases->recording.name, suite->cases->version->label);
    if (options->executor.outputs_path && all > 1)
        return mr_fail(err, MR_INVALID,
                       "--outputs holds the outputs of one case, but there are %zu; name one, as "
                       "in: %s",
                       all, one_case_hint(store, suite->cases, options).text);
    if (options->shard_count > 0)
        MR_TRY(mr_suite_shard(suite, store, options->shard_index, options->shard_count, err));
    if (suite->count == 0)
        return mr_fail(err, MR_NOT_FOUND,
                       "nothing to verify in shard %zu/%zu: use no more shards than the %zu case%s",
                       options->shard_index + 1, options->shard_count, all, all == 1 ? "" : "s");
    return MR_OK;
}

/* A hazard that the recording release missed does not make its references wrong, so they are still
 * verified. */
static mr_status open_executor(mr_producer **out, void *context, mr_loaded_model *loaded,
                               const mr_observer *observer, mr_error *err)
{
    const mr_verify_options *options = context;
    mr_executor executor = options->executor;
    const mr_status status = mr_executor_open(out, &executor, loaded, observer, err);
    bool was_clean = false;
    if (status == MR_UNVERIFIED && !options->suite.target)
        MR_TRY(mr_version_recorded_before(&was_clean, loaded->store, &loaded->version,
                                          MR_NUMERICS_VERSION, err));
    if (!was_clean)
        return status;
    mr_notice(observer,
              "%s has hazards that were not known when its cases were recorded; they are verified "
              "with a buffer for each result. See 'modelrepo check'",
              loaded->label);
    executor.mode = MR_ENGINE_UNVERIFIED;
    return mr_executor_open(out, &executor, loaded, observer, err);
}

static mr_status run_suite(mr_suite *suite, mr_store *store, const mr_verify_options *options,
                           mr_error *err)
{
    mr_verify_options shared = *options;
    mr_suite_options how = options->suite;
    if (how.jobs > 1 && shared.executor.session.threads == 0)
        shared.executor.session.threads = (int)mr_max(1, mr_host_threads() / how.jobs);
    how.compare.limits = shared.executor.session;
    how.compare.stepping = options->stepping;
    /* Such a command may keep its last outputs, count its runs or know only the whole model. */
    how.compare.runs_once = !options->executor.runner.residents;
    if (!how.open_producer) {
        how.open_producer = open_executor;
        how.producer_context = &shared;
    }
    if (!mr_store_writable(store))
        mr_notice(how.compare.observer, "the store is read-only, so the results are not kept");
    return mr_suite_run(suite, store, &how, err);
}

static mr_status are_files(bool *out, mr_workspace *workspace, const mr_verify_options *options,
                           mr_error *err)
{
    *out = false;
    for (size_t i = 0; !options->stored_only && i < options->refs.count; i++) {
        bool is_file = false;
        MR_TRY(mr_names_file(&is_file, workspace, options->refs.items[i], err));
        if (i > 0 && is_file != *out)
            return mr_fail(err, MR_INVALID, "verify either files or stored models, not both");
        *out = is_file;
    }
    if (!*out && (options->inputs_path || options->seeded || options->load.binding_count > 0))
        return mr_fail(err, MR_INVALID,
                       "--inputs, --seed, --dim and --shape are for a model file; a stored model "
                       "is verified as its cases were recorded");
    return MR_OK;
}

mr_status mr_verify(mr_verify_result *out, mr_workspace *workspace, const mr_verify_options *given,
                    mr_error *err)
{
    *out = (mr_verify_result){0};
    mr_verify_options completed = *given;
    const mr_verify_options *options = &completed;
    completed.suite.compare.limits = given->executor.session;
    if (given->executor.runner.command) {
        completed.suite.compare.examine = mr_blame_by_parts;
        completed.suite.compare.examiner_context = &given->executor.runner;
    }
    bool of_files = false;
    mr_store *store = NULL;
    MR_TRY(are_files(&of_files, workspace, options, err));
    if (!of_files)
        MR_TRY(mr_workspace_store(&store, workspace, false, err));
    const mr_job_files files = {.refs = of_files ? options->refs : (mr_strings){0},
                                .target = options->suite.target,
                                .runner = options->executor.runner.command,
                                .input = {options->executor.outputs_path, "output_*"},
                                .outputs = {{options->junit_path}}};
    MR_TRY(mr_guard_outputs(workspace, &files, err));
    MR_TRY(mr_guard_outputs(workspace,
                            &(mr_job_files){.input = {options->inputs_path, "input_*"},
                                            .outputs = {{options->junit_path}}},
                            err));
    if (!of_files)
        MR_TRY(choose_cases(&out->suite, workspace, store, options, err));
    const mr_status status = of_files ? mr_verify_files(&out->suite, workspace, options, err)
                                      : run_suite(&out->suite, store, options, err);
    for (size_t i = 0; i < out->suite.count && out->suite.cases[i].done; i++) {
        const mr_suite_case *item = &out->suite.cases[i];
        if (item->status == MR_INTERRUPTED)
            break;
        *(item->outcome.passed ? &out->passed : &out->failed) += 1;
        if (item->status != MR_OK && !out->not_run)
            out->not_run = item;
    }
    /* The verdicts stand even if the store could not keep them. */
    if (options->junit_path && (!of_files || status == MR_OK) &&
        out->passed + out->failed == out->suite.count)
        MR_TRY(mr_junit_write(options->junit_path, &out->suite, err));
    return status;
}
