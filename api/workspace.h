/* What every job works in: a store, which is opened only if it is needed, and the files around it.
 * Models are loaded through it, and every output path is checked against it. */
#ifndef MR_API_WORKSPACE_H
#define MR_API_WORKSPACE_H

#include "verify/model/loaded.h"

/* Set `store_path`, `store` or, to work on files alone, neither. The owner closes `store`. */
typedef struct mr_workspace {
    const char *store_path; /* the file need not exist */
    mr_store *store;
    const mr_observer *observer; /* hears of an upgrade when the store is opened; may be NULL */
} mr_workspace;

mr_status mr_workspace_store(mr_store **out, mr_workspace *workspace, bool create, mr_error *err);

/* As above, but NULL if there is no store. */
mr_status mr_workspace_store_if_present(mr_store **out, mr_workspace *workspace, mr_error *err);

typedef enum mr_accepts {
    MR_STORED,
    MR_STORED_OR_FILE
} mr_accepts;

/* Opens a REF, or the model file or test folder of that name. The caller closes it. */
mr_status mr_workspace_load(mr_loaded_model **out, mr_workspace *workspace, const char *ref,
                            mr_accepts accepts, const mr_load_options *options, mr_error *err);

/* `given`, or if that is empty the latest version of every model. Fails if that is none. */
mr_status mr_workspace_refs(mr_strings *out, mr_arena *arena, mr_workspace *workspace,
                            mr_strings given, mr_error *err);

/* Fails if writing `path` would replace the store, under any name or link. A job calls this for
 * each of its outputs, once its models are loaded and before it writes any. If `path` may be a
 * folder, `below` is a glob(3) pattern for the files that the job writes or removes in it; else it
 * is NULL. A NULL `path` passes. */
mr_status mr_guard_output(const mr_workspace *workspace, const char *path, const char *below,
                          mr_error *err);

#endif
