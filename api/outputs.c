#include "api/outputs.h"

#include "api/guard.h"
#include "import/common/external.h"
#include "import/model.h"
#include "verify/rewrite/export.h"

/* Data files go where the model says. Export itself keeps them off the files that are there, but it
 * may replace the data of the model at `path`, and it knows nothing of a journal to come. */
static mr_status guard_data(const mr_workspace *workspace, const mr_loaded_model *loaded,
                            const char *path, mr_error *err)
{
    mr_source source = {0};
    mr_status status =
        loaded->store ? mr_version_source(&source, loaded->store, loaded->version.id, err) : MR_OK;
    for (size_t i = 1; status == MR_OK && i < source.count; i++) {
        const char *data = mr_data_path(&source.arena, path, source.files[i].path);
        status = data ? mr_guard_store(workspace, data, err) : mr_no_memory(err);
    }
    const char *rewritten = mr_arena_format(&source.arena, "%s.data", path);
    if (status == MR_OK && source.count > 1)
        status = rewritten ? mr_guard_store(workspace, rewritten, err) : mr_no_memory(err);
    mr_source_close(&source);
    return status;
}

mr_status mr_write_model(const mr_workspace *workspace, const mr_loaded_model *loaded,
                         const char *path, mr_error *err)
{
    const mr_job_files files = {.loaded = loaded, .outputs = {{path, .is_model = true}}};
    MR_TRY(mr_guard_outputs(workspace, &files, err));
    MR_TRY(guard_data(workspace, loaded, path, err));
    return mr_loaded_export(loaded, path, err);
}

mr_status mr_write_plan(mr_plan *out, mr_plan_summary *summary, const mr_workspace *workspace,
                        const mr_loaded_model *loaded, int64_t alignment, const char *path,
                        mr_error *err)
{
    *out = (mr_plan){0};
    if (alignment < 1 || (alignment & (alignment - 1)))
        return mr_fail(err, MR_INVALID, "--align must be a power of two");
    MR_TRY(
        mr_guard_outputs(workspace, &(mr_job_files){.loaded = loaded, .outputs = {{path}}}, err));
    const mr_status status =
        mr_plan_make(out, summary, loaded->graph, loaded->target, alignment, err);
    return status == MR_OK ? mr_plan_write_csv(path, out, err)
                           : mr_fail_in(err, status, "%s", loaded->label);
}

mr_status mr_write_reduction(mr_reduction *out, const mr_workspace *workspace,
                             mr_loaded_model *loaded, const mr_reduce_options *options,
                             mr_error *err)
{
    const char *model = mr_arena_format(&loaded->arena, "model%s",
                                        mr_format_named(loaded->graph->format)->extension);
    if (!model)
        return mr_no_memory(err);
    const mr_job_files files = {.loaded = loaded,
                                .runner = options->runner->command,
                                .input = {options->inputs_path, "input_*"},
                                .outputs = {{options->folder, model, .is_model = true},
                                            {options->folder, "test_data_set_0/*.pb"}}};
    MR_TRY(mr_guard_outputs(workspace, &files, err));
    return mr_reduce(out, loaded, options, err);
}

static mr_status fill_report(mr_report *report, mr_workspace *workspace, mr_strings refs,
                             const mr_load_options *options, mr_error *err)
{
    for (size_t i = 0; i < refs.count; i++) {
        mr_loaded_model *loaded = NULL;
        MR_TRY(
            mr_workspace_load(&loaded, workspace, refs.items[i], MR_STORED_OR_FILE, options, err));
        const mr_status status = mr_report_add(report, loaded, err);
        mr_loaded_close(loaded);
        MR_TRY(status);
        mr_progress(options->observer, "reporting", (int64_t)i + 1, (int64_t)refs.count);
    }
    return MR_OK;
}

mr_status mr_write_report(mr_report_totals *out, mr_workspace *workspace, mr_strings refs,
                          const mr_load_options *options, const char *path, mr_error *err)
{
    const mr_job_files files = {.refs = refs, .target = options->target, .outputs = {{path}}};
    MR_TRY(mr_guard_outputs(workspace, &files, err));
    mr_report report = {.observer = options->observer};
    mr_status status = fill_report(&report, workspace, refs, options, err);
    if (status == MR_OK)
        status = mr_report_write(&report, path, err);
    *out = report.totals;
    mr_report_free(&report);
    return status;
}
