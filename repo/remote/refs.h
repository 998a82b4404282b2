/* Refs are tags and added targets, the two mutable things in a store. A change is applied to the
 * other side only as a fast-forward, that is, if its author had seen the other side's value.
 * Otherwise it is a conflict, and both sides keep theirs. */
#ifndef MR_REPO_REMOTE_REFS_H
#define MR_REPO_REMOTE_REFS_H

#include "repo/remote/exchange.h"
#include "repo/remote/version_map.h"

/* Adds to `entry` the tags that moved only locally; with a `number`, only those at that version. */
mr_status mr_tags_push(mr_catalogue *entry, mr_exchange *x, const mr_version_map *map,
                       int64_t number, mr_error *err);

/* Moves the tags that moved only on the remote, where this store has their versions. */
mr_status mr_tags_pull(mr_exchange *x, const mr_version_map *map, mr_error *err);

mr_status mr_targets_push(mr_catalogue *entry, mr_exchange *x, mr_error *err);
mr_status mr_targets_pull(mr_exchange *x, mr_error *err);

/* Records which added targets equal the remote's, so that a later change is a fast-forward. */
mr_status mr_targets_note_agreement(mr_exchange *x, mr_error *err);

#endif
