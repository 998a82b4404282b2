/* Opening and closing a store, and its transactions. A store uses a rollback journal, so that it
 * is one file at rest and can be read from a read-only folder. */
#include "repo/store.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/file.h"
#include "repo/handle.h"
#include "repo/schema.h"

enum {
    /* After this, a command that may only want to read does without the upgrade. */
    UPGRADE_WAIT_SECONDS = 10,
    QUIET_WAIT_SECONDS = 1,
    STEPS_BETWEEN_CHECKS = 1000
};

/* Only readers can be in the way of a connection that has begun to write. */
static void announce_wait(mr_store *store)
{
    const bool writing = sqlite3_txn_state(store->db, "main") == SQLITE_TXN_WRITE;
    mr_notice(&store->observer, "waiting for another process to finish %s %s",
              writing ? "reading" : "writing to", store->path);
    store->wait_announced = true;
}

static int wait_for_turn(void *context, int attempts)
{
    mr_store *store = context;
    if (attempts == 0) {
        store->waiting_since = mr_now();
        store->wait_announced = false;
    }
    const double waited_seconds = mr_now() - store->waiting_since;
    if (mr_interrupted() || waited_seconds > store->wait_seconds)
        return 0;
    if (waited_seconds > QUIET_WAIT_SECONDS && !store->wait_announced)
        announce_wait(store);
    sqlite3_sleep((int)mr_min(1 + attempts, 25));
    return 1;
}

static int must_stop(void *context)
{
    const mr_store *store = context;
    mr_error unused;
    return mr_deadline_check(&store->deadline, "", &unused) != MR_OK;
}

static mr_status open_connection(mr_store *store, const char *file, int flags, mr_error *err)
{
    /* The schema stays trusted because SQLite 3.40 otherwise keeps JSON functions out of views.
     * That gives a store nothing to run: we define no function and load no extension. */
    static const int settings[][2] = {{SQLITE_DBCONFIG_DEFENSIVE, 1},
                                      {SQLITE_DBCONFIG_ENABLE_FKEY, 1},
                                      {SQLITE_DBCONFIG_ENABLE_TRIGGER, 0},
                                      {SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0},
                                      {SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0}};
    int rc = sqlite3_open_v2(file, &store->db, flags | SQLITE_OPEN_FULLMUTEX, NULL);
    for (size_t i = 0; rc == SQLITE_OK && i < MR_COUNT(settings); i++)
        rc = sqlite3_db_config(store->db, settings[i][0], settings[i][1], NULL);
    if (rc != SQLITE_OK)
        return mr_db_fail(store, rc, err);
    sqlite3_set_authorizer(store->db, mr_untrusted_authorize, store);
    sqlite3_busy_handler(store->db, wait_for_turn, store);
    sqlite3_progress_handler(store->db, STEPS_BETWEEN_CHECKS, must_stop, store);
    return MR_OK;
}

/* A store that never got any contents is removed again, which would be unsafe while another
 * process has it open. So until there are contents, each handle holds a shared lock on the folder,
 * and removal needs that lock alone. The file itself will not do: closing a second descriptor for
 * it would drop SQLite's locks. */
static void hold_folder(mr_store *store, const char *folder)
{
    store->folder_lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A removal is brief. Whoever holds the lock for longer, flock(1) say, also prevents one. */
    for (int i = 0; store->folder_lock >= 0 && i < 200; i++) {
        if (flock(store->folder_lock, LOCK_SH | LOCK_NB) == 0)
            return;
        sqlite3_sleep(5);
    }
}

static void release_folder(mr_store *store)
{
    if (store->folder_lock >= 0)
        close(store->folder_lock);
    store->folder_lock = -1;
}

/* 1 if the store has contents, 0 if it has none, and -1 if that cannot be told. */
static int64_t has_contents(mr_store *store)
{
    mr_error unused;
    int64_t found = -1;
    if (mr_db_int(&found, store, "PRAGMA application_id", MR_NO_ARGS, &unused) != MR_OK)
        return -1;
    if (found != 0 &&
        mr_db_int(&found, store,
                  "SELECT EXISTS (SELECT 1 FROM target) OR EXISTS (SELECT 1 FROM content)",
                  MR_NO_ARGS, &unused) != MR_OK)
        return -1;
    return found;
}

static mr_status initialise(mr_store *store, mr_error *err)
{
    MR_TRY(mr_db_run(store, "PRAGMA page_size = 32768; PRAGMA auto_vacuum = INCREMENTAL",
                     MR_NO_ARGS, err));
    MR_TRY(mr_store_begin(store, err));
    /* Another process may have got here first. */
    int64_t objects = 0;
    mr_status status =
        mr_db_int(&objects, store, "SELECT count(*) FROM sqlite_schema", MR_NO_ARGS, err);
    if (status == MR_OK && objects == 0)
        status = mr_schema_create(store, err);
    return mr_store_end(store, status, err);
}

static mr_status missing(const char *path, mr_error *err)
{
    return mr_fail(err, MR_NOT_FOUND,
                   "the store %s is missing; importing a model creates it, and --db names another",
                   path);
}

static mr_status open_file(mr_store *store, const char *path, bool create, mr_error *err)
{
    /* The prefix keeps SQLite from reading meaning into ":memory:" and "file:". */
    const char *file = mr_arena_format(&store->arena, "%s%s", path[0] == '/' ? "" : "./", path);
    char *folder = file ? mr_arena_string(&store->arena, file) : NULL;
    store->path = mr_arena_string(&store->arena, path);
    if (!folder || !store->path)
        return mr_no_memory(err);
    if (mr_path_is_folder(file))
        return mr_fail(err, MR_INVALID, "'%s' is a folder, and a store is a file", path);
    folder = dirname(folder);

    hold_folder(store, folder);
    const bool exists = mr_path_exists(file);
    if (!exists && !create)
        return missing(path, err);
    store->created = !exists;
    MR_TRY(open_connection(store, file, SQLITE_OPEN_READWRITE | (exists ? 0 : SQLITE_OPEN_CREATE),
                           err));
    /* Writing needs the folder too, for the journal. */
    folder = mr_arena_string(&store->arena, sqlite3_db_filename(store->db, "main"));
    if (!folder)
        return mr_no_memory(err);
    store->writable = sqlite3_db_readonly(store->db, "main") == 0 &&
                      faccessat(AT_FDCWD, dirname(folder), W_OK, AT_EACCESS) == 0;

    bool blank = false;
    MR_TRY(mr_schema_identify(&blank, store, err));
    if (blank && !create)
        return missing(path, err);
    MR_TRY(mr_db_run(store,
                     "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                     "PRAGMA cell_size_check = ON;" MR_USUAL_PAGE_CACHE,
                     MR_NO_ARGS, err));
    if (blank)
        MR_TRY(initialise(store, err));
    MR_TRY(mr_schema_update(store, mr_sql_files,
                            create ? MR_MAX_WAIT_SECONDS : UPGRADE_WAIT_SECONDS, err));
    if (has_contents(store) > 0)
        release_folder(store);
    return MR_OK;
}

static mr_status open_memory(mr_store *store, mr_error *err)
{
    store->path = "the scratch store";
    store->scratch = true;
    store->writable = true;
    MR_TRY(open_connection(store, ":memory:", SQLITE_OPEN_READWRITE, err));
    MR_TRY(mr_db_run(store, "PRAGMA temp_store = MEMORY", MR_NO_ARGS, err));
    return mr_schema_create_scratch(store, err);
}

/* Opens a scratch store if `path` is NULL. */
mr_status mr_store_connect(mr_store **out, const char *path, bool create,
                           const mr_observer *observer, mr_error *err)
{
    mr_store *store = calloc(1, sizeof *store);
    if (!store)
        return mr_no_memory(err);
    if (observer)
        store->observer = *observer;
    store->folder_lock = -1;
    store->wait_seconds = MR_MAX_WAIT_SECONDS;
    const mr_status status = path ? open_file(store, path, create, err) : open_memory(store, err);
    if (status == MR_OK)
        *out = store;
    else
        mr_store_close(store);
    return status;
}

mr_observer *mr_store_observer(mr_store *store)
{
    return &store->observer;
}

mr_status mr_store_open_scratch(mr_store **out, mr_error *err)
{
    return mr_store_connect(out, NULL, true, NULL, err);
}

static void roll_back(mr_store *store)
{
    store->depth = 0;
    if (!sqlite3_get_autocommit(store->db))
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
}

void mr_store_close(mr_store *store)
{
    if (!store)
        return;
    if (store->db && store->created && store->folder_lock >= 0) {
        roll_back(store);
        if (flock(store->folder_lock, LOCK_EX | LOCK_NB) == 0 && has_contents(store) == 0)
            unlink(sqlite3_db_filename(store->db, "main"));
    }
    for (size_t i = 0; i < store->statement_count; i++)
        sqlite3_finalize(store->statements[i].stmt);
    sqlite3_close_v2(store->db);
    release_folder(store);
    for (size_t i = 0; i < MR_CACHED_CHUNKS; i++)
        free(store->chunks[i].bytes);
    mr_arena_free(&store->arena);
    free(store);
}

bool mr_store_writable(const mr_store *store)
{
    return store->writable && !store->overlaid;
}

bool mr_store_overlaid(const mr_store *store)
{
    return store->overlaid;
}

const char *mr_store_upgrade_error(const mr_store *store)
{
    return store->writable && store->overlaid ? store->upgrade_error.message : NULL;
}

mr_status mr_store_begin(mr_store *store, mr_error *err)
{
    if (mr_store_upgrade_error(store))
        return mr_fail(err, MR_IO, "the store must be upgraded before it is changed, but %s",
                       mr_store_upgrade_error(store));
    if (!store->writable)
        return mr_db_fail(store, SQLITE_READONLY, err);
    return mr_store_begin_cache(store, err);
}

mr_status mr_store_begin_cache(mr_store *store, mr_error *err)
{
    if (!store->writable && !store->overlaid)
        return mr_db_fail(store, SQLITE_READONLY, err);
    if (store->depth == 0) {
        roll_back(store); /* in case the last change could not */
        store->doomed = false;
    }
    const char *begin = store->overlaid ? "BEGIN" : "BEGIN IMMEDIATE";
    MR_TRY(mr_db_run(store, store->depth ? "SAVEPOINT change" : begin, MR_NO_ARGS, err));
    store->depth++;
    return MR_OK;
}

mr_status mr_store_end(mr_store *store, mr_status status, mr_error *err)
{
    if (store->depth <= 1) {
        if (status == MR_OK)
            status = store->doomed ? mr_db_fail(store, SQLITE_ABORT_ROLLBACK, err)
                                   : mr_db_run(store, "COMMIT", MR_NO_ARGS, err);
        roll_back(store);
        return status;
    }
    if (status == MR_OK)
        status = mr_db_run(store, "RELEASE change", MR_NO_ARGS, err);
    mr_error later;
    if (status != MR_OK &&
        mr_db_run(store, "ROLLBACK TO change; RELEASE change", MR_NO_ARGS, &later) != MR_OK)
        store->doomed = true;
    store->depth--;
    return status;
}
