/* Keeping a store: removing versions, giving space back and looking for damage. */
#ifndef MR_REPO_UPKEEP_H
#define MR_REPO_UPKEEP_H

#include "repo/version.h"

/* Removes the one version that `ref` names, unless a tag points at it. Its children and the
 * model's cases stay, but a model goes with its last version, and `*was_last` then says so. */
mr_status mr_version_remove(mr_version *removed, bool *was_last, mr_store *store, const char *ref,
                            mr_error *err);

/* Deletes content that nothing needs, in steps that each leave a sound store. Gives the size of the
 * file before and after. */
mr_status mr_store_collect(int64_t *before_bytes, int64_t *after_bytes, mr_store *store,
                           mr_error *err);

typedef struct mr_damage {
    const char *version; /* its label; NULL if no one version can be named */
    const char *problem;
} mr_damage;

/* A zeroed report is empty. Free its arena. */
typedef struct mr_fsck_report {
    mr_damage *damage;
    size_t damage_count;
    int64_t version_count;
    int64_t content_bytes;
    mr_arena arena;
} mr_fsck_report;

/* Adds a finding. `problem` is in the report's arena, or NULL if that had no room for it. */
mr_status mr_fsck_note(mr_fsck_report *report, const char *version, const char *problem,
                       mr_error *err);

/* Checks the file's structure, and all content and versions against their digests. Damage is a
 * result and not a failure. */
mr_status mr_store_fsck(mr_fsck_report *out, mr_store *store, const mr_observer *observer,
                        mr_error *err);

#endif
