/* What the tests of the store share. Each function fails the test if it cannot do its job. */
#ifndef MR_TESTS_STORE_H
#define MR_TESTS_STORE_H

#include "repo/db.h"
#include "repo/version.h"
#include "tests/support/support.h"

/* A path for a store that no test has used. */
const char *store_path(void);
mr_store *store_open(const char *path);

/* Adds a version under a target that shares nothing: an import, or with a parent a fix. */
mr_status store_try_add(mr_version *out, mr_store *store, const char *model, const mr_graph *graph,
                        const mr_source *source, const mr_version *parent);

/* As above, from a graph's text and without a source. */
mr_version store_add(mr_store *store, const char *model, const char *text,
                     const mr_version *parent);

/* The rows of a query, as in "a|1 b|2". Holds until the next call. */
const char *store_rows(mr_store *store, const char *sql);
#define assert_rows(store, sql, want) assert_string_equal(store_rows((store), (sql)), (want))

/* Runs SQL on the file as another SQLite client would, heeding no constraint. */
void store_tamper(const char *path, const char *sql);

/* Appends the bytes of a file. */
void store_slurp(mr_text *out, const char *path);

/* What fsck finds, a line each. Holds until the next call. */
const char *store_damage(mr_store *store);

#endif
