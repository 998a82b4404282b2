/* Making a store's tables and views, recognising them and bringing them up to date. */
#ifndef MR_REPO_SCHEMA_H
#define MR_REPO_SCHEMA_H

#include "gen/sql.h"
#include "repo/store.h"

/* Raise this with any change to the program that can alter an analysis: a corrected rule, operator
 * fact or shape. Stores then discard their analyses. A change to the SQL alone does that unasked.
 */
#define MR_ANALYSIS_VERSION 2

/* Gives an empty database the tables and views. */
mr_status mr_schema_create(mr_store *store, mr_error *err);

/* Likewise for a scratch store, and faster. */
mr_status mr_schema_create_scratch(mr_store *store, mr_error *err);

/* Refuses, untouched, a file that is not a store this program can read. `*blank` is true for a file
 * with nothing in it. */
mr_status mr_schema_identify(bool *blank, mr_store *store, mr_error *err);

/* Makes queries see the tables and views of `files`. If the store's differ, one change applies the
 * migrations that it lacks (NNN.sql turns format NNN - 1 into NNN) and gives it an empty cache. If
 * that cannot be written, or its turn does not come in `wait_seconds`, the store gets an overlay.
 */
mr_status mr_schema_update(mr_store *store, const mr_sql_file *files, double wait_seconds,
                           mr_error *err);

#endif
