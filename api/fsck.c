#include "api/fsck.h"

#include "verify/model/audit.h"

mr_status mr_fsck(mr_fsck_report *report, int64_t *repaired, mr_workspace *workspace, bool repair,
                  const mr_observer *observer, mr_error *err)
{
    mr_store *store = NULL;
    const mr_status status = mr_workspace_store(&store, workspace, false, err);
    if (status == MR_DAMAGED)
        return mr_fsck_note(report, NULL, mr_arena_string(&report->arena, err->message), err);
    MR_TRY(status);
    /* The analyses come first, so that what a repair mends is not reported. */
    MR_TRY(mr_analyses_audit(report, repaired, store, repair, err));
    return mr_store_fsck(report, store, observer, err);
}
