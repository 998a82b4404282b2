#include "api/case.h"

#include "api/guard.h"
#include "base/file.h"
#include "repo/db.h"
#include "verify/arrays/data_set.h"

static mr_status add_cases(mr_suite *out, mr_workspace *workspace, const char *ref,
                           const char *name, mr_error *err)
{
    mr_store *store = NULL;
    mr_version version;
    MR_TRY(mr_workspace_store(&store, workspace, false, err));
    MR_TRY(mr_version_find(&version, store, ref, err));
    return mr_suite_add(out, store, &version, name, err);
}

mr_status mr_case_list(mr_suite *out, mr_workspace *workspace, mr_strings refs, mr_error *err)
{
    MR_TRY(mr_workspace_refs(&refs, &out->arena, workspace, refs, err));
    for (size_t i = 0; i < refs.count; i++)
        MR_TRY(add_cases(out, workspace, refs.items[i], NULL, err));
    return MR_OK;
}

mr_status mr_case_find(mr_suite *out, mr_workspace *workspace, const char *ref, const char *name,
                       mr_error *err)
{
    MR_TRY(add_cases(out, workspace, ref, name, err));
    if (out->count == 0)
        return mr_fail(err, MR_NOT_FOUND, "%s has no case '%s'; see: %s", ref, name,
                       mr_hint(mr_db_path(workspace->store), "case list", ref, NULL).text);
    return MR_OK;
}

static mr_status write_arrays(const char *path, int64_t sample, mr_tensor_map *inputs,
                              const mr_tensor_map *outputs, mr_error *err)
{
    if (sample < 0 && !mr_path_has_extension(path, ".npz")) {
        MR_TRY(mr_arrays_write(path, inputs, MR_INPUTS, err));
        return mr_arrays_write(path, outputs, MR_OUTPUTS, err);
    }
    for (size_t i = 0; i < outputs->count; i++) {
        const mr_named_array *item = &outputs->items[i];
        const mr_array *same_name = mr_tensor_map_find(inputs, item->name);
        if (!same_name)
            MR_TRY(mr_tensor_map_lend(inputs, item->name, &item->array, err));
        else if (!mr_array_identical(same_name, &item->array))
            return mr_fail(err, MR_INVALID, "an .npz cannot hold two arrays named '%s'",
                           item->name);
    }
    return sample < 0 ? mr_arrays_write(path, inputs, MR_OUTPUTS, err)
                      : mr_data_set_write(path, sample, inputs, err);
}

static mr_status export_sample(mr_store *store, const mr_recording *recording, int64_t sample,
                               const char *path, mr_error *err)
{
    mr_tensor_map inputs = {0};
    mr_tensor_map outputs = {0};
    mr_status status = mr_sample_load(&inputs, store, recording->id, sample, MR_PART_INPUTS, err);
    if (status == MR_OK)
        status = mr_sample_load(&outputs, store, recording->id, sample, MR_PART_OUTPUTS, err);
    if (status == MR_OK)
        status = write_arrays(path, recording->sample_count ? sample : -1, &inputs, &outputs, err);
    mr_tensor_map_free(&inputs);
    mr_tensor_map_free(&outputs);
    return status;
}

mr_status mr_case_export(mr_workspace *workspace, const mr_suite_case *item, const char *path,
                         mr_error *err)
{
    const mr_recording *recording = &item->recording;
    const bool several = recording->sample_count > 0;
    const bool is_folder = mr_path_has_extension(path, "/") || mr_path_is_folder(path);
    if (!is_folder && (several || !mr_path_has_extension(path, ".npz")))
        return mr_fail(err, MR_INVALID, "case '%s' needs %sa FOLDER/ to be written to",
                       recording->name, several ? "" : "an .npz or ");
    const mr_job_files files = {.outputs = {{path, several ? MR_WRITTEN_SAMPLES : "*put_*.pb"}}};
    MR_TRY(mr_guard_outputs(workspace, &files, err));
    for (int64_t i = 0; i < (several ? recording->sample_count : 1); i++)
        MR_TRY(export_sample(workspace->store, recording, i, path, err));
    return MR_OK;
}

mr_status mr_case_set(mr_workspace *workspace, mr_suite_case *item, const char *output,
                      const mr_tolerance *change, mr_error *err)
{
    mr_recording *recording = &item->recording;
    mr_tolerance *tolerance = &recording->tolerance;
    if (output) {
        MR_TRY(mr_recording_require_output(workspace->store, recording, output, err));
        tolerance = mr_output_tolerance_add(recording, &item->arena, output);
    }
    if (!tolerance)
        return mr_no_memory(err);
    mr_tolerance_change(tolerance, change);
    return mr_recording_amend(recording, workspace->store, err);
}
