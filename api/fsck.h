/* Looking for damage in a whole store, its analyses included. */
#ifndef MR_API_FSCK_H
#define MR_API_FSCK_H

#include "api/workspace.h"
#include "repo/upkeep.h"

/* Adds to a zeroed report. A store that is too damaged to open is a result too. With `repair`,
 * wrong analyses are made again and counted in *repaired instead of being reported. */
mr_status mr_fsck(mr_fsck_report *report, int64_t *repaired, mr_workspace *workspace, bool repair,
                  const mr_observer *observer, mr_error *err);

#endif
