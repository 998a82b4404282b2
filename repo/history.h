/* The order of a model's versions, which decides the latest. Numbers cannot, since each store
 * assigns its own, and clocks cannot, since they differ between machines.
 *
 * Making a version adds an event, whose place is above every one that the store has held. A rewrite
 * within the latest version's family is the next step of that generation; anything else starts the
 * next generation. So no number of fixes to old weights outranks new weights that were imported
 * elsewhere meanwhile. Events are only ever added, so stores that exchange them end up with one
 * set, in whatever order they do so. sql/history/ has the rules. */
#ifndef MR_REPO_HISTORY_H
#define MR_REPO_HISTORY_H

#include "repo/version.h"

/* Adds the event of a new version, inside the caller's change. */
mr_status mr_history_add(mr_store *store, int64_t version_id, mr_error *err);

/* Makes an existing version the latest, which also joins any forks that the store holds. */
mr_status mr_history_choose(mr_store *store, const mr_version *version, mr_error *err);

/* Sets the versions' `latest` after a model's events have changed. */
mr_status mr_history_mark_latest(mr_store *store, int64_t model_id, mr_error *err);

#endif
