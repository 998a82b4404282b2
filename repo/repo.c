/* Opening and closing a store, and its transactions. A store uses a rollback journal, so that it
 * is one file at rest and can be read from a read-only folder. */
#include "repo/repo.h"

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
    LONGEST_WAIT_SECONDS = 3600,
    STEPS_BETWEEN_CHECKS = 1000
};

static int wait_for_turn(void *context, int attempts)
{
    mr_repo *repo = context;
    if (attempts == 0)
        repo->waiting_since = mr_now();
    if (mr_interrupted() || mr_now() - repo->waiting_since > LONGEST_WAIT_SECONDS)
        return 0;
    sqlite3_sleep((int)mr_min(1 + attempts, 25));
    return 1;
}

static int must_stop(void *context)
{
    const mr_repo *repo = context;
    mr_error unused;
    return mr_deadline_check(&repo->deadline, "", &unused) != MR_OK;
}

static mr_status open_connection(mr_repo *repo, const char *file, int flags, mr_error *err)
{
    /* The schema stays trusted because SQLite 3.40 otherwise keeps JSON functions out of views.
     * That gives a store nothing to run: we define no function and load no extension. */
    static const int settings[][2] = {{SQLITE_DBCONFIG_DEFENSIVE, 1},
                                      {SQLITE_DBCONFIG_ENABLE_FKEY, 1},
                                      {SQLITE_DBCONFIG_ENABLE_TRIGGER, 0},
                                      {SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0},
                                      {SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0}};
    int rc = sqlite3_open_v2(file, &repo->db, flags | SQLITE_OPEN_FULLMUTEX, NULL);
    for (size_t i = 0; rc == SQLITE_OK && i < MR_COUNT(settings); i++)
        rc = sqlite3_db_config(repo->db, settings[i][0], settings[i][1], NULL);
    if (rc != SQLITE_OK)
        return mr_db_fail(repo, rc, err);
    sqlite3_set_authorizer(repo->db, mr_untrusted_authorize, repo);
    sqlite3_busy_handler(repo->db, wait_for_turn, repo);
    sqlite3_progress_handler(repo->db, STEPS_BETWEEN_CHECKS, must_stop, repo);
    return MR_OK;
}

/* A store that never got any contents is removed again, which would be unsafe while another
 * process has it open. So until there are contents, each handle holds a shared lock on the folder,
 * and removal needs that lock alone. The file itself will not do: closing a second descriptor for
 * it would drop SQLite's locks. */
static void hold_folder(mr_repo *repo, const char *folder)
{
    repo->folder_lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A removal is brief. Whoever holds the lock for longer, flock(1) say, also prevents one. */
    for (int i = 0; repo->folder_lock >= 0 && i < 200; i++) {
        if (flock(repo->folder_lock, LOCK_SH | LOCK_NB) == 0)
            return;
        sqlite3_sleep(5);
    }
}

static void release_folder(mr_repo *repo)
{
    if (repo->folder_lock >= 0)
        close(repo->folder_lock);
    repo->folder_lock = -1;
}

/* 1 if the store has contents, 0 if it has none, and -1 if that cannot be told. */
static int64_t has_contents(mr_repo *repo)
{
    mr_error unused;
    int64_t found = -1;
    if (mr_db_int(&found, repo, "PRAGMA application_id", MR_NO_ARGS, &unused) != MR_OK)
        return -1;
    if (found != 0 &&
        mr_db_int(&found, repo,
                  "SELECT EXISTS (SELECT 1 FROM target) OR EXISTS (SELECT 1 FROM content)",
                  MR_NO_ARGS, &unused) != MR_OK)
        return -1;
    return found;
}

static mr_status initialise(mr_repo *repo, mr_error *err)
{
    MR_TRY(mr_db_run(repo, "PRAGMA page_size = 32768; PRAGMA auto_vacuum = INCREMENTAL", MR_NO_ARGS,
                     err));
    MR_TRY(mr_repo_begin(repo, err));
    /* Another process may have got here first. */
    int64_t objects = 0;
    mr_status status =
        mr_db_int(&objects, repo, "SELECT count(*) FROM sqlite_schema", MR_NO_ARGS, err);
    if (status == MR_OK && objects == 0)
        status = mr_schema_create(repo, err);
    return mr_repo_end(repo, status, err);
}

static mr_status missing(const char *path, mr_error *err)
{
    return mr_fail(
        err, MR_NOT_FOUND,
        "the store %s is missing; 'modelrepo import' creates one, and --db names another", path);
}

static mr_status open_file(mr_repo *repo, const char *path, mr_repo_mode mode, mr_error *err)
{
    /* The prefix keeps SQLite from reading meaning into ":memory:" and "file:". */
    const char *file = mr_arena_format(&repo->arena, "%s%s", path[0] == '/' ? "" : "./", path);
    char *folder = file ? mr_arena_string(&repo->arena, file) : NULL;
    repo->path = mr_arena_string(&repo->arena, path);
    if (!folder || !repo->path)
        return mr_no_memory(err);
    if (mr_path_is_folder(file))
        return mr_fail(err, MR_INVALID, "'%s' is a folder, and a store is a file", path);
    folder = dirname(folder);

    hold_folder(repo, folder);
    const bool exists = mr_path_exists(file);
    if (!exists && mode == MR_REPO_EXISTING)
        return missing(path, err);
    repo->created = !exists;
    MR_TRY(open_connection(repo, file, SQLITE_OPEN_READWRITE | (exists ? 0 : SQLITE_OPEN_CREATE),
                           err));
    /* Writing needs the folder too, for the journal. */
    folder = mr_arena_string(&repo->arena, sqlite3_db_filename(repo->db, "main"));
    if (!folder)
        return mr_no_memory(err);
    repo->writable = sqlite3_db_readonly(repo->db, "main") == 0 &&
                     faccessat(AT_FDCWD, dirname(folder), W_OK, AT_EACCESS) == 0;

    bool blank = false;
    MR_TRY(mr_schema_open(&blank, repo, err));
    if (blank && mode == MR_REPO_EXISTING)
        return missing(path, err);
    if (blank) {
        MR_TRY(initialise(repo, err));
        MR_TRY(mr_schema_open(&blank, repo, err));
    }
    if (has_contents(repo) > 0)
        release_folder(repo);
    return mr_db_run(repo,
                     "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                     "PRAGMA cell_size_check = ON;" MR_USUAL_PAGE_CACHE,
                     MR_NO_ARGS, err);
}

static mr_status open_memory(mr_repo *repo, mr_error *err)
{
    repo->path = "the scratch store";
    repo->scratch = true;
    repo->writable = true;
    MR_TRY(open_connection(repo, ":memory:", SQLITE_OPEN_READWRITE, err));
    MR_TRY(mr_db_run(repo, "PRAGMA temp_store = MEMORY", MR_NO_ARGS, err));
    return mr_schema_create_scratch(repo, err);
}

/* Opens a scratch store if `path` is NULL. */
static mr_status open_store(mr_repo **out, const char *path, mr_repo_mode mode, mr_error *err)
{
    mr_repo *repo = calloc(1, sizeof *repo);
    if (!repo)
        return mr_no_memory(err);
    repo->folder_lock = -1;
    const mr_status status = path ? open_file(repo, path, mode, err) : open_memory(repo, err);
    if (status == MR_OK)
        *out = repo;
    else
        mr_repo_close(repo);
    return status;
}

mr_status mr_repo_open(mr_repo **out, const char *path, mr_repo_mode mode, mr_error *err)
{
    return open_store(out, path, mode, err);
}

mr_status mr_repo_open_scratch(mr_repo **out, mr_error *err)
{
    return open_store(out, NULL, MR_REPO_CREATE, err);
}

static void roll_back(mr_repo *repo)
{
    repo->depth = 0;
    if (!sqlite3_get_autocommit(repo->db))
        sqlite3_exec(repo->db, "ROLLBACK", NULL, NULL, NULL);
}

void mr_repo_close(mr_repo *repo)
{
    if (!repo)
        return;
    if (repo->db && repo->created && repo->folder_lock >= 0) {
        roll_back(repo);
        if (flock(repo->folder_lock, LOCK_EX | LOCK_NB) == 0 && has_contents(repo) == 0)
            unlink(sqlite3_db_filename(repo->db, "main"));
    }
    for (size_t i = 0; i < repo->statement_count; i++)
        sqlite3_finalize(repo->statements[i].stmt);
    sqlite3_close_v2(repo->db);
    release_folder(repo);
    for (size_t i = 0; i < MR_CACHED_CHUNKS; i++)
        free(repo->chunks[i].bytes);
    mr_arena_free(&repo->arena);
    free(repo);
}

bool mr_repo_writable(const mr_repo *repo)
{
    return repo->writable;
}

mr_status mr_repo_begin(mr_repo *repo, mr_error *err)
{
    if (!repo->writable)
        return mr_db_fail(repo, SQLITE_READONLY, err);
    if (repo->depth == 0) {
        roll_back(repo); /* in case the last change could not */
        repo->doomed = false;
    }
    MR_TRY(mr_db_run(repo, repo->depth ? "SAVEPOINT change" : "BEGIN IMMEDIATE", MR_NO_ARGS, err));
    repo->depth++;
    return MR_OK;
}

static mr_status commit(mr_repo *repo, mr_error *err)
{
    if (repo->doomed)
        return mr_db_fail(repo, SQLITE_ABORT_ROLLBACK, err);
    if (repo->stale_views)
        MR_TRY(mr_schema_restore_views(repo, err));
    MR_TRY(mr_db_run(repo, "COMMIT", MR_NO_ARGS, err));
    repo->stale_views = false;
    return MR_OK;
}

mr_status mr_repo_end(mr_repo *repo, mr_status status, mr_error *err)
{
    if (repo->depth <= 1) {
        if (status == MR_OK)
            status = commit(repo, err);
        roll_back(repo);
        return status;
    }
    if (status == MR_OK)
        status = mr_db_run(repo, "RELEASE change", MR_NO_ARGS, err);
    mr_error later;
    if (status != MR_OK &&
        mr_db_run(repo, "ROLLBACK TO change; RELEASE change", MR_NO_ARGS, &later) != MR_OK)
        repo->doomed = true;
    repo->depth--;
    return status;
}
