/* Keeping the stored analyses complete and sound. No digest covers them, yet a lost row makes a
 * version look clean. */
#ifndef MR_VERIFY_MODEL_AUDIT_H
#define MR_VERIFY_MODEL_AUDIT_H

#include "repo/upkeep.h"

/* Adds to `report` each analysis that differs from a fresh one, and each version that has none
 * under its own target. With `repair` it replaces them instead, in one change, and counts them in
 * `*repaired`. It passes over graphs that are too damaged to load: mr_store_fsck names those. */
mr_status mr_analyses_audit(mr_fsck_report *report, int64_t *repaired, mr_store *store, bool repair,
                            mr_error *err);

/* Makes the analyses that the view `unanalysed` lists, or only those of
 * latest versions under their own targets. One that cannot be made stays there, with the reason. */
mr_status mr_analyses_complete(mr_store *store, bool latest_only, const mr_observer *observer,
                               mr_error *err);

#endif
