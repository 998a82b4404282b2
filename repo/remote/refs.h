/* Tags and added targets: the two things in a store that change. Either side's change is taken over
 * only if that side had seen where the other stands; otherwise it is a conflict and both stay. */
#ifndef MR_REPO_REMOTE_REFS_H
#define MR_REPO_REMOTE_REFS_H

#include "repo/remote/exchange.h"
#include "repo/remote/version_map.h"

/* Adds to `news` the tags that have moved only here. With a `number`, only those at that version.
 */
mr_status mr_tags_push(mr_catalogue *news, mr_exchange *x, const mr_roster *roster, int64_t number,
                       mr_error *err);

/* Moves the tags that have moved only there, where this store has their versions. */
mr_status mr_tags_pull(mr_exchange *x, const mr_roster *roster, mr_error *err);

mr_status mr_targets_push(mr_catalogue *news, mr_exchange *x, mr_error *err);
mr_status mr_targets_pull(mr_exchange *x, mr_error *err);

/* Notes in the store which added targets the remote has too, so that changing one is no conflict.
 */
mr_status mr_targets_note_agreement(mr_exchange *x, mr_error *err);

#endif
