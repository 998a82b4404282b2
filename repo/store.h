/* The store: one SQLite file of models, their versions and their reference cases. */
#ifndef MR_REPO_STORE_H
#define MR_REPO_STORE_H

#include <stdbool.h>

#include "base/observer.h"

/* Opens the file and upgrades its tables, which may leave it without analyses: mr_store_open also
 * makes those. A file that a handle created and to which nothing was committed is removed by
 * mr_store_close. */
mr_status mr_store_connect(mr_store **out, const char *path, bool create,
                           const mr_observer *observer, mr_error *err);

/* A store in memory with the same schema, for analysing and rewriting graphs without changing a
 * real one. It keeps no content: weights stay where they are, so whatever lends them must outlive
 * the graphs that are loaded from it. */
mr_status mr_store_open_scratch(mr_store **out, mr_error *err);

/* Where the functions of modelrepo.h send their notices. */
mr_observer *mr_store_observer(mr_store *store);

bool mr_store_writable(const mr_store *store);

/* Whether the file is from another release and could not be upgraded. Temporary tables and views
 * then hide the file's, and this handle can change nothing but its own cache of analyses. */
bool mr_store_overlaid(const mr_store *store);

/* Why a file that is not read-only has an overlay, or NULL. */
const char *mr_store_upgrade_error(const mr_store *store);

/* Starts a change, waiting for other writers. Changes nest; the outermost is the transaction.
 * Close all queries first: a reader that asks to write cannot be made to wait. */
mr_status mr_store_begin(mr_store *store, mr_error *err);

/* The same for a change that only adds analyses, which an overlay can take too. */
mr_status mr_store_begin_cache(mr_store *store, mr_error *err);

/* Ends the change: keeps it if `status` is MR_OK, else undoes it and returns `status`. */
mr_status mr_store_end(mr_store *store, mr_status status, mr_error *err);

#endif
