#include "api/import.h"

#include "api/executor.h"
#include <string.h>

#include "gen/sql.h"
#include "import/fetch/download.h"
#include "import/model.h"
#include "repo/db.h"
#include "verify/cases/record.h"

/* Adds the version and its analysis, and opens it as the store now has it. */
static mr_status store_model(mr_import_result *out, mr_store *store, const mr_loaded_model *file,
                             const char *name, const mr_observer *observer, mr_error *err)
{
    mr_new_version spec = {.model = name,
                           .made_by = MR_BY_IMPORT,
                           .graph = file->graph,
                           .source = &file->source,
                           .observer = observer};
    mr_version version;
    const mr_target *target = file->target;
    MR_TRY(mr_store_put_target(&spec.target_id, store, target->name, target->definition, err));
    MR_TRY(mr_version_add(&version, &out->added, store, &spec, err));
    MR_TRY(mr_loaded_open(&out->loaded, store, &version, &(mr_load_options){0}, err));
    return mr_loaded_analyse(out->loaded, true, err);
}

/* A name taken from a path may be that of an unrelated model: many are called onnx/model.onnx. */
static mr_status compare_with_earlier(mr_import_result *out, mr_error *err)
{
    const mr_loaded_model *loaded = out->loaded;
    int64_t earlier_id = 0;
    MR_TRY(mr_db_int(&earlier_id, loaded->store,
                     "SELECT id FROM version WHERE model_id = ?1 AND id <> ?2 ORDER BY number DESC",
                     MR_ARGS(mr_int(loaded->version.model_id), mr_int(loaded->version.id)), err));
    if (!earlier_id)
        return MR_OK;
    mr_version earlier;
    MR_TRY(mr_version_get(&earlier, loaded->store, earlier_id, err));
    mr_query q = mr_query_open(loaded->store, mr_sql_store_unlike,
                               MR_ARGS(mr_int(loaded->version.id), mr_int(earlier_id)));
    if (mr_query_next(&q) && !mr_column_is_null(&q, 0))
        mr_error_set(&out->warning,
                     "%s looks like another model than %s: %s. To keep them apart, "
                     "import it with --name, and remove this version with: %s",
                     loaded->label, earlier.label, mr_column_text(&q, 0),
                     mr_hint(loaded->store_path, "rm", loaded->label, NULL).text);
    return mr_query_close(&q, err);
}

static mr_status record(mr_import_result *out, const mr_import_options *spec, mr_error *err)
{
    const mr_record_options options = {.unless_held = true, .observer = spec->load.observer};
    mr_loaded_model *fixed = NULL;
    if (spec->fix && out->fix.changed)
        MR_TRY(mr_loaded_open(&fixed, out->loaded->store, &out->fix.version, &(mr_load_options){0},
                              err));
    mr_recording recording;
    const mr_status status = mr_record(&recording, fixed ? fixed : out->loaded, &options, err);
    mr_loaded_close(fixed);
    out->recorded = status == MR_OK;
    if (status != MR_UNVERIFIED && status != MR_UNSUPPORTED)
        return status;
    out->refused = status;
    const char *advice = out->loaded->plan_fault_count > 0
                             ? "\nAdd --fix."
                             : "\nAdd --fix, or choose another --target.\n" MR_WAYS_WITHOUT_TARGET;
    mr_error_set(&out->refusal, "%s%s", err->message, status == MR_UNVERIFIED ? advice : "");
    return MR_OK;
}

static mr_status change_store(mr_import_result *out, mr_store *store, const mr_loaded_model *file,
                              const char *name, const mr_import_options *spec, mr_error *err)
{
    const mr_observer *observer = spec->load.observer;
    MR_TRY(store_model(out, store, file, name, observer, err));
    if (out->added && !spec->name)
        MR_TRY(compare_with_earlier(out, err));
    for (size_t i = 0; i < file->folder.data_set_count; i++) {
        mr_recording recording;
        const mr_status status =
            mr_record_data_set(&recording, out->loaded, file->folder.data_sets[i], observer, err);
        if (status == MR_UNSUPPORTED)
            mr_notice(observer, "a data set is left out: %s", err->message);
        else
            MR_TRY(status);
        out->data_set_count += status == MR_OK;
    }
    if (spec->fix)
        MR_TRY(mr_fix_model(&out->fix, out->loaded, false, observer, err));
    if (*out->warning.message && out->fix.changed)
        mr_error_set(&out->warning, "%s && %s", out->warning.message,
                     mr_hint(out->loaded->store_path, "rm", out->fix.version.label, NULL).text);
    const bool repaired = out->fix.changed && out->fix.obstacle_count == 0;
    out->version = repaired ? out->fix.version : out->loaded->version;
    out->hazard_count = repaired ? 0 : out->loaded->hazard_count;
    return spec->record && out->fix.obstacle_count == 0 ? record(out, spec, err) : MR_OK;
}

/* The version that the message begins with is gone again, so the file stands in for it. */
static void explain_undone(const mr_import_result *import, const char *path, mr_error *err)
{
    const char *labels[] = {import->loaded ? import->loaded->label : "", import->fix.version.label};
    for (size_t i = 0; i < MR_COUNT(labels); i++) {
        const size_t size = strlen(labels[i]);
        if (size > 0 && strncmp(err->message, labels[i], size) == 0 &&
            strchr(": ", err->message[size]))
            mr_error_set(err, "%s%s", path, err->message + size);
    }
    mr_error_set(err, "%s\nThe import is undone, so nothing was stored.", err->message);
}

static mr_status import_path(mr_import_result *out, mr_store *store, const char *path,
                             const char *name, const mr_import_options *spec, mr_error *err)
{
    /* The file is read before the change starts, so that other writers wait as little as may be. */
    mr_loaded_model *file = NULL;
    MR_TRY(mr_loaded_open_file(&file, store, path, &spec->load, err));
    if (!name)
        name = file->version.model;
    mr_status status = mr_model_name_check(name, err);
    if (status != MR_OK)
        mr_error_set(err, "%s: %s; choose another with --name", path, err->message);
    if (status == MR_OK)
        status = mr_store_begin(store, err);
    if (status == MR_OK) {
        status = mr_store_end(store, change_store(out, store, file, name, spec, err), err);
        if (status != MR_OK)
            explain_undone(out, path, err);
    }
    if (status == MR_OK && *out->warning.message)
        mr_notice(spec->load.observer, "%s", out->warning.message);
    mr_loaded_close(file);
    return status;
}

static mr_status import_address(mr_import_result *out, mr_store *store,
                                const mr_import_options *spec, mr_error *err)
{
    mr_download download = {0};
    MR_TRY(mr_download_model(&download, spec->source, spec->sha256, mr_model_list_data,
                             spec->load.observer, err));
    const char *name = spec->name ? spec->name : download.name;
    const mr_status status = import_path(out, store, download.path, name, spec, err);

    /* The temporary folder means nothing to the user. */
    const size_t length = strlen(download.folder);
    if (status != MR_OK && strncmp(err->message, download.folder, length) == 0)
        mr_error_set(err, "the downloaded %s", err->message + length + 1);
    mr_download_free(&download);
    return status;
}

mr_status mr_import(mr_import_result *out, mr_store *store, const mr_import_options *spec,
                    mr_error *err)
{
    *out = (mr_import_result){0};
    if (spec->name)
        MR_TRY(mr_model_name_check(spec->name, err));
    if (mr_is_address(spec->source))
        return import_address(out, store, spec, err);
    if (spec->sha256)
        MR_TRY(mr_check_sha256(spec->source, spec->sha256, err));
    return import_path(out, store, spec->source, spec->name, spec, err);
}

void mr_import_result_free(mr_import_result *import)
{
    mr_rewrite_free(&import->fix);
    mr_loaded_close(import->loaded);
    import->loaded = NULL;
}
