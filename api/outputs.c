#include "api/outputs.h"

#include "import/common/external.h"
#include "import/model.h"
#include "verify/rewrite/export.h"

typedef struct replaced_model {
    const mr_workspace *workspace;
    const char *path;
    mr_arena arena;
    mr_status status; /* of the guard, as distinct from that of reading the file */
} replaced_model;

static mr_status guard_data_file(void *context, const char *location, mr_error *err)
{
    replaced_model *old = context;
    const char *path = mr_data_path(&old->arena, old->path, location);
    old->status = path ? mr_guard_output(old->workspace, path, NULL, err) : mr_no_memory(err);
    return old->status;
}

/* The only files that an export replaces besides `path` are the external data of the model there.
 */
static mr_status guard_data_files(const mr_workspace *workspace, const char *path, mr_error *err)
{
    replaced_model old = {.workspace = workspace, .path = path};
    mr_stream *stream = NULL;
    mr_status status = mr_stream_open_file(&stream, path, err);
    if (status == MR_OK)
        status = mr_model_list_data(stream, guard_data_file, &old, err);
    mr_stream_close(stream);
    mr_arena_free(&old.arena);
    return status == MR_NO_MEMORY ? status : old.status;
}

mr_status mr_write_model(const mr_workspace *workspace, const mr_loaded_model *loaded,
                         const char *path, mr_error *err)
{
    MR_TRY(mr_guard_output(workspace, path, NULL, err));
    MR_TRY(guard_data_files(workspace, path, err));
    return mr_loaded_export(loaded, path, err);
}

mr_status mr_write_plan(mr_plan *out, mr_plan_summary *summary, const mr_workspace *workspace,
                        const mr_loaded_model *loaded, int64_t alignment, const char *path,
                        mr_error *err)
{
    *out = (mr_plan){0};
    if (alignment < 1 || (alignment & (alignment - 1)))
        return mr_fail(err, MR_INVALID, "--align must be a power of two");
    MR_TRY(mr_guard_output(workspace, path, NULL, err));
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
    MR_TRY(mr_guard_output(workspace, options->folder, model, err));
    MR_TRY(mr_guard_output(workspace, options->folder, "test_data_set_0/*.pb", err));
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
    mr_report report = {.observer = options->observer};
    mr_status status = fill_report(&report, workspace, refs, options, err);
    if (status == MR_OK)
        status = mr_guard_output(workspace, path, NULL, err);
    if (status == MR_OK)
        status = mr_report_write(&report, path, err);
    *out = report.totals;
    mr_report_free(&report);
    return status;
}

mr_status mr_write_sarif(const mr_workspace *workspace, const mr_sarif *log, const char *path,
                         bool complete, mr_error *err)
{
    MR_TRY(mr_guard_output(workspace, path, NULL, err));
    return mr_sarif_write(log, path, complete, err);
}
