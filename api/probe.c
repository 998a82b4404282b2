#include "api/probe.h"

#include <string.h>

#include "api/guard.h"
#include "base/file.h"
#include "base/name.h"

/* Without `keep` it writes nothing, and only shows whether the name and the path will do. */
static mr_status write_target(const mr_learnt_target *learnt, const mr_probe_options *options,
                              const char *folder, bool keep, mr_error *err)
{
    mr_arena arena = {0};
    const char *base = mr_path_base(folder);
    const char *label = mr_name_from_bytes(&arena, base, strlen(base));
    mr_text text = {0};
    mr_target *target = NULL;
    mr_output *output = NULL;
    mr_status status = label ? mr_learnt_target_write(&text, learnt, options->name, label, err)
                             : mr_no_memory(err);
    if (status == MR_OK)
        status = mr_target_parse(&target, text.bytes, options->path, err);
    if (status == MR_OK)
        status = mr_output_open(&output, options->path, err);
    if (status == MR_OK && keep)
        status = mr_output_close(output, mr_output_write(output, text.bytes, text.size, err), err);
    else
        mr_output_close(output, MR_INTERRUPTED, err);
    mr_target_free(target);
    mr_text_free(&text);
    mr_arena_free(&arena);
    return status;
}

mr_status mr_probe(mr_probe_result *out, const mr_workspace *workspace,
                   const mr_probe_options *options, mr_error *err)
{
    *out = (mr_probe_result){0};
    const char *path = options->path;
    const size_t stem = strlen(path) - (mr_path_has_extension(path, ".json") ? strlen(".json") : 0);
    mr_text_format(&out->evidence_folder, "%.*s.evidence", (int)stem, path);
    MR_TRY(mr_text_status(&out->evidence_folder, err));
    const char *folder = out->evidence_folder.bytes;
    const mr_job_files files = {.runner = options->runner.command,
                                .outputs = {{path},
                                            {folder, "*/model.*", .is_model = true},
                                            {folder, "*/test_data_set_0/*.pb"}}};
    MR_TRY(mr_guard_outputs(workspace, &files, err));
    MR_TRY(write_target(&(mr_learnt_target){.copy = "Slice"}, options, folder, false, err));
    MR_TRY(mr_learn(&out->learnt, &options->runner, folder, options->observer, err));
    return write_target(&out->learnt, options, folder, true, err);
}

void mr_probe_result_free(mr_probe_result *result)
{
    mr_learnt_target_free(&result->learnt);
    mr_text_free(&result->evidence_folder);
}
