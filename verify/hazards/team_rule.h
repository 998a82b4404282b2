/* A team's own rule: a query over the public views, whose rows are findings. */
#ifndef MR_VERIFY_HAZARDS_TEAM_RULE_H
#define MR_VERIFY_HAZARDS_TEAM_RULE_H

#include "repo/db.h"
#include "verify/hazards/analysis.h"

/* Opens the query, read-only and limited in time. Its views hold only the analysed version, and
 * `hazards` is under the analysis's target; main.nodes and the like hold the whole store. The
 * caller closes `out` if this succeeds. */
mr_status mr_team_rule_open(mr_query *out, const char *sql, const mr_analysis *analysis,
                            mr_error *err);

#endif
