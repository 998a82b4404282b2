/* Tags: names for versions that, unlike numbers, can move. Every move is logged. */
#ifndef MR_REPO_TAG_H
#define MR_REPO_TAG_H

#include "repo/version.h"

/* Points `tag`, which is NAME@TAG, at a version of the model NAME, or deletes it if `to` is NULL.
 * `*from` is the number that it pointed at before, or 0. */
mr_status mr_tag_move(int64_t *from, mr_store *store, const char *tag, const mr_version *to,
                      mr_error *err);

#endif
