/* Making a store's tables and views, recognising them and bringing them up to date. */
#ifndef MR_REPO_SCHEMA_H
#define MR_REPO_SCHEMA_H

#include "gen/sql.h"
#include "repo/store.h"

/* Gives an empty database the tables and views. */
mr_status mr_schema_create(mr_store *store, mr_error *err);

/* Likewise for a scratch store, and faster. */
mr_status mr_schema_create_scratch(mr_store *store, mr_error *err);

/* Refuses, untouched, a file that is not a store this program can read. Otherwise makes sure that
 * queries see this program's tables and views. `*blank` is true for a file with nothing in it. */
mr_status mr_schema_open(bool *blank, mr_store *store, mr_error *err);

/* Applies those of the files migrations/NNN.sql that the store lacks, as one change. File NNN
 * turns format NNN - 1 into format NNN. */
mr_status mr_schema_migrate(mr_store *store, const mr_sql_file *files, mr_error *err);

/* Replaces the stored views with this program's, inside the caller's change. */
mr_status mr_schema_restore_views(mr_store *store, mr_error *err);

#endif
