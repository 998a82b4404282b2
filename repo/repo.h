/* The store: one SQLite file of models, their versions and their reference cases. */
#ifndef MR_REPO_REPO_H
#define MR_REPO_REPO_H

#include <stdbool.h>

#include "base/error.h"

typedef struct mr_repo mr_repo;

typedef enum mr_repo_mode {
    MR_REPO_EXISTING, /* writable if the file allows it */
    MR_REPO_CREATE    /* as above, and made if it is missing */
} mr_repo_mode;

mr_status mr_repo_open(mr_repo **out, const char *path, mr_repo_mode mode, mr_error *err);

/* A store in memory with the same schema, for analysing and rewriting graphs without changing a
 * real one. It keeps no content: weights stay where they are, so whatever lends them must outlive
 * the graphs that are loaded from it. */
mr_status mr_repo_open_scratch(mr_repo **out, mr_error *err);

/* A file that this handle created and to which nothing was committed is removed. */
void mr_repo_close(mr_repo *repo);

bool mr_repo_writable(const mr_repo *repo);

/* Starts a change, waiting for other writers. Changes nest; the outermost is the transaction.
 * Close all queries first: a reader that asks to write cannot be made to wait. */
mr_status mr_repo_begin(mr_repo *repo, mr_error *err);

/* Ends the change: keeps it if `status` is MR_OK, else undoes it and returns `status`. */
mr_status mr_repo_end(mr_repo *repo, mr_status status, mr_error *err);

#endif
