#include "api/workspace.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/locale.h"
#include "gen/sql.h"
#include "import/fetch/download.h"
#include "verify/model/audit.h"
#include "verify/rewrite/entry.h"

/* A full disk or a damaged page must not keep the store shut. What is left shows as not checked,
 * and the next command goes on with it. */
static mr_status catch_up(mr_store *store, const mr_observer *observer, mr_error *err)
{
    if (mr_store_upgrade_error(store))
        mr_notice(observer, "the store is read without being upgraded: %s",
                  mr_store_upgrade_error(store));
    if (!mr_store_writable(store))
        return MR_OK;
    const mr_status status = mr_analyses_complete(store, false, observer, err);
    if (status != MR_IO && status != MR_DAMAGED)
        return status;
    mr_notice(observer, "some versions may show as not checked: %s", err->message);
    return MR_OK;
}

/* Its verdicts are then this program's, whichever release wrote it. */
static mr_status open_store(mr_store **out, const char *path, bool create,
                            const mr_observer *observer, mr_error *err)
{
    mr_store *store = NULL;
    MR_TRY(mr_store_connect(&store, path, create, observer, err));
    const mr_status status = catch_up(store, observer, err);
    if (status == MR_OK && out)
        *out = store;
    else
        mr_store_close(store);
    return status;
}

mr_status mr_store_open(mr_store **out, const char *path, bool create, mr_error *err)
{
    mr_error cause; /* a failure that is got round leaves its message too */
    mr_locale_enter();
    const mr_status status = open_store(out, path, create, NULL, &cause);
    mr_locale_leave();
    return status == MR_OK ? MR_OK : mr_fail(err, status, "%s", cause.message);
}

static bool has_store(const mr_workspace *workspace)
{
    return workspace->store || (workspace->store_path && mr_path_exists(workspace->store_path));
}

/* An open store's path is absolute, so it holds when the process changes its folder. */
const char *mr_workspace_store_file(const mr_workspace *workspace)
{
    return workspace->store ? mr_db_path(workspace->store) : workspace->store_path;
}

mr_status mr_workspace_store(mr_store **out, mr_workspace *workspace, bool create, mr_error *err)
{
    if (!mr_workspace_store_file(workspace))
        return mr_fail(err, MR_NOT_FOUND, "this needs a store, and none was given");
    if (!workspace->store)
        MR_TRY(
            open_store(&workspace->store, workspace->store_path, create, workspace->observer, err));
    *out = workspace->store;
    return MR_OK;
}

mr_status mr_workspace_store_if_present(mr_store **out, mr_workspace *workspace, mr_error *err)
{
    *out = NULL;
    return has_store(workspace) ? mr_workspace_store(out, workspace, false, err) : MR_OK;
}

static mr_status load_file(mr_loaded_model **out, mr_workspace *workspace, const char *path,
                           const mr_load_options *options, mr_error *err)
{
    /* The store is needed only for a target that was added to it. */
    mr_store *store = NULL;
    const char *target = options->target ? options->target : getenv("MODELREPO_TARGET");
    if (target && *target && !mr_path_exists(target))
        MR_TRY(mr_workspace_store_if_present(&store, workspace, err));
    MR_TRY(mr_loaded_open_file(out, store, path, options, err));
    (*out)->store_path = mr_workspace_store_file(workspace);
    return MR_OK;
}

static mr_status load_whole(mr_loaded_model **out, mr_workspace *workspace, const char *ref,
                            mr_accepts accepts, const mr_load_options *options, mr_error *err)
{
    if (mr_is_address(ref))
        return mr_fail(err, MR_INVALID,
                       "only import takes an address; import the model, or download its file");
    /* A bare word is a model's name first, as a test folder is named like the model from it. */
    const bool exists = mr_path_exists(ref);
    const bool reads_as_path = strpbrk(ref, "./") != NULL;
    const bool is_file = has_store(workspace)
                             ? reads_as_path && exists && !mr_path_is_folder(ref)
                             : reads_as_path || exists || !mr_workspace_store_file(workspace);
    if (accepts == MR_STORED_OR_FILE && is_file)
        return load_file(out, workspace, ref, options, err);

    mr_store *store = NULL;
    mr_version version;
    MR_TRY(mr_workspace_store(&store, workspace, false, err));
    const mr_status status = mr_version_find(&version, store, ref, err);
    if (status == MR_OK)
        return mr_loaded_open(out, store, &version, options, err);
    if (!exists || (status != MR_NOT_FOUND && status != MR_INVALID))
        return status;
    if (accepts == MR_STORED_OR_FILE)
        return load_file(out, workspace, ref, options, err);
    return mr_fail(err, status, "'%s' is a file, but this needs a stored model; import it first",
                   ref);
}

mr_status mr_workspace_load(mr_loaded_model **out, mr_workspace *workspace, const char *ref,
                            mr_accepts accepts, const mr_load_options *options, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_whole(&loaded, workspace, ref, accepts, options, err));
    const mr_status status = mr_loaded_choose_entry(loaded, options->signature, err);
    if (status == MR_OK)
        *out = loaded;
    else
        mr_loaded_close(loaded);
    return status;
}

mr_status mr_workspace_refs(mr_strings *out, mr_arena *arena, mr_workspace *workspace,
                            mr_strings given, mr_error *err)
{
    *out = given;
    if (given.count > 0)
        return MR_OK;
    mr_store *store = NULL;
    mr_version *versions = NULL;
    MR_TRY(mr_workspace_store(&store, workspace, false, err));
    MR_TRY(mr_version_list_latest(&versions, &out->count, arena, store, err));
    if (out->count == 0)
        return mr_fail(err, MR_NOT_FOUND, "%s holds no models; see 'modelrepo import --help'",
                       workspace->store_path ? workspace->store_path
                                             : mr_workspace_store_file(workspace));
    const char **labels = (const char **)mr_arena_alloc(arena, out->count, sizeof *labels);
    if (!labels)
        return mr_no_memory(err);
    for (size_t i = 0; i < out->count; i++)
        labels[i] = versions[i].label;
    out->items = labels;
    return MR_OK;
}

/* A store with an overlay analyses versions only as they are asked for, and gets here those that
 * the query may read. */
static mr_status store_for_query(mr_store **out, mr_workspace *workspace, const char *sql,
                                 bool latest_only, mr_error *err)
{
    MR_TRY(mr_workspace_store(out, workspace, false, err));
    if (!mr_store_overlaid(*out) || !mr_query_reads_analyses(*out, sql))
        return MR_OK;
    return mr_analyses_complete(*out, latest_only, workspace->observer, err);
}

mr_status mr_workspace_list(mr_query *out, mr_workspace *workspace, mr_error *err)
{
    mr_store *store = NULL;
    MR_TRY(store_for_query(&store, workspace, mr_sql_store_list, true, err));
    *out = mr_query_open(store, mr_sql_store_list, MR_NO_ARGS);
    return MR_OK;
}

mr_status mr_workspace_query(mr_query *out, mr_workspace *workspace, const char *sql, mr_args args,
                             double timeout_seconds, mr_error *err)
{
    mr_store *store = NULL;
    MR_TRY(store_for_query(&store, workspace, sql, false, err));
    *out = mr_query_open_untrusted(store, sql, args, timeout_seconds);
    return MR_OK;
}
