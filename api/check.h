/* Checking a model: its hazards, or those of a memory plan for it, and a team's own rules. */
#ifndef MR_API_CHECK_H
#define MR_API_CHECK_H

#include <jansson.h>

#include "verify/emulate/prove.h"
#include "verify/hazards/explain.h"
#include "verify/model/loaded.h"

typedef struct mr_check_options {
    bool prove;            /* emulate the target to show each hazard happening */
    const char *plan_path; /* check this plan instead of the model's own hazards */
    mr_strings rule_paths; /* files with a query each; see verify/hazards/team_rule.h */
    const mr_observer *observer;
} mr_check_options;

typedef enum mr_check_kind {
    MR_CHECK_TARGET,
    MR_CHECK_EMBEDDED_PLAN,
    MR_CHECK_PLAN,
    MR_CHECK_RULE
} mr_check_kind;

/* One thing that the model was checked against, and its range in the list of findings. */
typedef struct mr_check_part {
    mr_check_kind kind;
    const char *name; /* the target's, the embedded plan's, or the file's path */
    size_t first;
    size_t count;
    mr_proof *proofs; /* one for each finding, if they were asked for and the engine could run */
    json_t *rows;     /* of a rule: an object for each finding */
} mr_check_part;

/* The model passes if there are no findings, and no gap holds a hazard. After a failure, this has
 * the parts that were completed. Free it either way, before the model is closed. */
typedef struct mr_check_result {
    mr_finding *findings;
    size_t finding_count;
    mr_check_part *parts;
    size_t part_count;
    size_t not_checked_count; /* of the model's gaps that hold hazards */
    bool latest;              /* as in the versions view; true of a file */
} mr_check_result;

mr_status mr_check(mr_check_result *out, mr_loaded_model *loaded, const mr_check_options *options,
                   mr_error *err);
void mr_check_result_free(mr_check_result *result);

#endif
