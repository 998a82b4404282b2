/* What every job works in: a store, which is opened only if it is needed, and the files around it.
 * Models are loaded through it. */
#ifndef MR_API_WORKSPACE_H
#define MR_API_WORKSPACE_H

#include "repo/db.h"
#include "verify/model/loaded.h"

/* Set `store_path`, `store` or, to work on files alone, neither. The owner closes `store`. */
typedef struct mr_workspace {
    const char *store_path; /* the file need not exist */
    mr_store *store;
    const mr_observer *observer; /* hears of an upgrade when the store is opened; may be NULL */
} mr_workspace;

/* NULL for a workspace of files alone. */
const char *mr_workspace_store_file(const mr_workspace *workspace);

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

/* Open the query that lists the models, and a user's own (see mr_query_open_untrusted). The caller
 * closes it. */
mr_status mr_workspace_list(mr_query *out, mr_workspace *workspace, mr_error *err);
mr_status mr_workspace_query(mr_query *out, mr_workspace *workspace, const char *sql, mr_args args,
                             double timeout_seconds, mr_error *err);

#endif
