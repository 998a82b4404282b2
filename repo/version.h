/* Versions: adding them, finding them by REF and reading them back. */
#ifndef MR_REPO_VERSION_H
#define MR_REPO_VERSION_H

#include "base/observer.h"
#include "base/source.h"
#include "engine/graph/graph.h"
#include "repo/store.h"

enum {
    MR_MAX_NAME_BYTES = 255
};

typedef enum mr_made_by {
    MR_BY_IMPORT,   /* starts a family; its source is its model, byte for byte */
    MR_BY_FIX,      /* joins the family of its parent */
    MR_BY_OPTIMIZE, /* likewise */
    MR_BY_EXTRACT   /* starts a family, in a model of its own */
} mr_made_by;

/* "import", "fix" and so on. */
const char *mr_made_by_name(mr_made_by made_by);

typedef struct mr_version {
    int64_t id;
    int64_t model_id;
    int64_t number;
    int64_t family; /* the number of the version that started its family */
    int64_t target_id;
    mr_made_by made_by;
    char model[MR_MAX_NAME_BYTES + 1];
    char label[MR_MAX_NAME_BYTES + 24]; /* "name:3" */
    char digest[2 * MR_DIGEST_BYTES + 1];
} mr_version;

typedef struct mr_new_version {
    const char *model;
    mr_made_by made_by;
    const mr_graph *graph;    /* inferred; its bindings are kept with it */
    const mr_source *source;  /* for MR_BY_IMPORT, if it has one; a scratch store ignores it */
    const mr_version *parent; /* for the others, in the same store; its source is shared */
    int64_t target_id;        /* from mr_store_put_target */
    int64_t number;           /* only in a scratch store: the number to take; 0 for the next */
    const mr_observer *observer;
} mr_new_version;

/* Stores a target's definition, once for each content, and gives its id. */
mr_status mr_store_put_target(int64_t *id, mr_store *store, const char *name,
                              const char *definition, mr_error *err);
mr_status mr_store_target_definition(mr_text *out, mr_store *store, int64_t id, mr_error *err);

/* Adds a version, inside the caller's change, which should also analyse it. An import whose
 * bytes, target and bindings equal those last imported under that name adds nothing: `*added` is
 * false and `*out` is that import. Nor does a rewrite that equals the model's latest version.
 * `added` may be NULL. */
mr_status mr_version_add(mr_version *out, bool *added, mr_store *store, const mr_new_version *spec,
                         mr_error *err);

/* Only in a scratch store: adds a version like `from` but with no graph, for SQL to fill in. Its
 * positions and ids may have gaps, which close when it is loaded. */
mr_status mr_version_add_empty(mr_version *out, mr_store *scratch, const mr_version *from,
                               mr_error *err);

/* Fails unless `name` can be a model's. */
mr_status mr_model_name_check(const char *name, mr_error *err);

/* Resolves `name`, `name:3`, `name@tag` or a digest prefix. Of several versions with one digest,
 * it gives the newest. */
mr_status mr_version_find(mr_version *out, mr_store *store, const char *ref, mr_error *err);
mr_status mr_version_get(mr_version *out, mr_store *store, int64_t id, mr_error *err);

/* The latest version of every model, by name. */
mr_status mr_version_list_latest(mr_version **out, size_t *count, mr_arena *arena, mr_store *store,
                                 mr_error *err);

/* Reads the graph back from the tables, finished and inferred. Large weights are read, and
 * checked for damage, only when they are used, so the store must stay open. */
mr_status mr_version_load(mr_graph **out, mr_store *store, int64_t version_id, mr_error *err);

/* The files that the version, or the import it derives from, came in; none for a graph that was
 * made in memory. The store must stay open until the source is closed. */
mr_status mr_version_source(mr_source *out, mr_store *store, int64_t version_id, mr_error *err);

#endif
