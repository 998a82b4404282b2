#include "api/open.h"

#include "repo/db.h"
#include "verify/model/audit.h"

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

mr_status mr_store_open_observed(mr_store **out, const char *path, bool create,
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
    const mr_status status = mr_store_open_observed(out, path, create, NULL, &cause);
    return status == MR_OK ? MR_OK : mr_fail(err, status, "%s", cause.message);
}

mr_status mr_store_analyse_for(mr_store *store, const char *sql, bool latest_only,
                               const mr_observer *observer, mr_error *err)
{
    if (!mr_store_overlaid(store) || !mr_query_reads_analyses(store, sql))
        return MR_OK;
    return mr_analyses_complete(store, latest_only, observer, err);
}
