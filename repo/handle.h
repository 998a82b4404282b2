/* What an open store is made of. Private to repo/. */
#ifndef MR_REPO_HANDLE_H
#define MR_REPO_HANDLE_H

#include "base/deadline.h"
#include "engine/graph/graph.h"
#include "repo/db.h"

enum {
    MR_CHUNK_BYTES = 1 << 20,
    /* Enough for a few streams that are read in turn. */
    MR_CACHED_CHUNKS = 4,
    MR_KEPT_STATEMENTS = 160,
    MR_MAX_WAIT_SECONDS = 3600
};

#define MR_USUAL_PAGE_CACHE "PRAGMA cache_size = -16384"

typedef struct mr_statement {
    sqlite3_stmt *stmt;
    size_t length; /* of its text */
    bool was_last; /* its text ran to the end of the string, so may lack a semicolon */
} mr_statement;

/* Keyed by digest, so that no change to the store can make it stale. */
typedef struct mr_cached_chunk {
    uint8_t digest[MR_DIGEST_BYTES];
    int64_t ordinal;
    size_t size;       /* 0 if the slot is empty */
    uint64_t last_use; /* on mr_store.chunk_clock */
    uint8_t *bytes;
} mr_cached_chunk;

struct mr_store {
    sqlite3 *db;
    mr_arena arena;
    const char *path;
    mr_observer observer;
    bool scratch;
    bool writable;
    bool created;    /* the file was missing when this handle opened it */
    int folder_lock; /* see hold_folder in store.c; -1 if none is held */
    bool overlaid;   /* see mr_store_overlaid */
    int depth;       /* of nested changes */
    bool doomed;     /* an inner change could not be undone, so the outer one must not commit */
    mr_error upgrade_error; /* why a writable file has an overlay */
    double wait_seconds;    /* for a lock */
    double waiting_since;
    bool wait_announced;
    bool read_analysis;                          /* an untrusted query has named that table */
    bool untrusted;                              /* such a query is open */
    mr_deadline deadline;                        /* of that query */
    mr_statement statements[MR_KEPT_STATEMENTS]; /* the least recently used first */
    size_t statement_count;
    mr_cached_chunk chunks[MR_CACHED_CHUNKS];
    uint64_t chunk_clock;
    mr_weight *lent; /* in a scratch store, content -1 is lent[0], and so on */
    size_t lent_count;
};

/* Gives the query the first statement of *sql, and moves *sql past it. Both return SQLite's code.
 */
int mr_statement_take(mr_query *query, const char **sql);
int mr_statement_return(mr_query *query);

/* For sqlite3_set_authorizer, with the store as its context. It is set once, since setting it makes
 * SQLite compile every statement again. */
int mr_untrusted_authorize(void *context, int action, const char *first, const char *second,
                           const char *database, const char *view);

/* Lifts the rules of an untrusted query and explains its failure, if it is the query's fault. */
mr_status mr_untrusted_end(mr_query *query, mr_error *err);

/* The rules that all names in a REF share. `what` is "model" or "tag". */
mr_status mr_name_check(const char *name, const char *what, mr_error *err);

/* Fails with MR_DAMAGED, saying which rows make no sense. */
#define mr_odd_rows(err, what) mr_fail((err), MR_DAMAGED, "the store holds invalid %s", (what))

#endif
