/* Targets: descriptions, as data, of where one runtime shares buffers. */
#ifndef MR_VERIFY_HAZARDS_TARGET_H
#define MR_VERIFY_HAZARDS_TARGET_H

#include "base/arena.h"
#include "repo/repo.h"

typedef struct mr_target {
    mr_arena arena;
    const char *name;
    const char *definition; /* canonical JSON, as stored with a version */
    const char *copy;       /* how export spells a copy */
    bool any_order;
    bool owns_inputs;
} mr_target;

/* Finds a built-in target, one added to `repo` (which may be NULL), or a target file. */
mr_status mr_target_open(mr_target **out, mr_repo *repo, const char *name_or_path, mr_error *err);

/* Reads a definition. `origin` says in messages where it came from. */
mr_status mr_target_parse(mr_target **out, const char *json, const char *origin, mr_error *err);

void mr_target_free(mr_target *target);

#endif
