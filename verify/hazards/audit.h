/* Checking the stored analyses. No digest covers them, yet a lost row makes a version look clean,
 * so each is held to a fresh one. */
#ifndef MR_VERIFY_HAZARDS_AUDIT_H
#define MR_VERIFY_HAZARDS_AUDIT_H

#include "repo/upkeep.h"

/* Adds to `report` each analysis that differs from a fresh one, and each version that has none
 * under its own target. With `repair` it replaces them instead, in one change, and counts them in
 * `*repaired`. It passes over graphs that are too damaged to load: mr_store_fsck names those. */
mr_status mr_analyses_audit(mr_fsck_report *report, int64_t *repaired, mr_store *store, bool repair,
                            mr_error *err);

#endif
