/* Exchanging the events that order a model's versions (repo/history.h). */
#ifndef MR_REPO_REMOTE_EVENTS_H
#define MR_REPO_REMOTE_EVENTS_H

#include "repo/remote/exchange.h"
#include "repo/remote/version_map.h"

/* Adds to `entry` the events that the remote lacks. Those of versions that are not sent go too, or
 * the versions on either side of one would look like a fork. */
mr_status mr_events_push(mr_catalogue *entry, mr_store *store, const mr_version_map *map,
                         mr_error *err);

mr_status mr_events_pull(mr_store *store, const mr_version_map *map, mr_error *err);

/* Adds a message to `x->forks` if the model has several versions, here or on the remote, that were
 * made without knowledge of each other and that nothing has come after. */
mr_status mr_events_report_fork(mr_exchange *x, const mr_version_map *map, mr_error *err);

#endif
