#include "repo/history.h"

#include "gen/sql.h"
#include "repo/db.h"

mr_status mr_history_add(mr_store *store, int64_t version_id, mr_error *err)
{
    return mr_db_run(store, mr_sql_history_add, MR_ARGS(mr_int(version_id), mr_int(false)), err);
}

mr_status mr_history_choose(mr_store *store, const mr_version *version, mr_error *err)
{
    MR_TRY(mr_store_begin(store, err));
    mr_status status =
        mr_db_run(store, mr_sql_history_add, MR_ARGS(mr_int(version->id), mr_int(true)), err);
    if (status == MR_OK)
        status = mr_history_mark_latest(store, version->model_id, err);
    return mr_store_end(store, status, err);
}

mr_status mr_history_mark_latest(mr_store *store, int64_t model_id, mr_error *err)
{
    return mr_db_run(store, mr_sql_history_latest, MR_ARGS(mr_int(model_id)), err);
}
