/* Whatever fails during a job that writes, the store is afterwards as it was before the job or as
 * it is after it, and if the job says that it succeeded, the latter.
 *
 * Each job runs once for each call that can fail. $FAULTS limits that to so many calls, evenly
 * spread, and is small unless set, more so under sanitizers; 0 is no limit. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/import.h"
#include "base/file.h"
#include "repo/tag.h"
#include "repo/upkeep.h"
#include "tests/support/faults.h"
#include "tests/support/store.h"
#include "verify/cases/record.h"

enum {
    DEFAULT_FAULTS = 6,
    SANITIZED_FAULTS = 2
};

/* tests/repo/repo.mk has the linker send the library's allocations here. */
/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses) */
#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return fault_strikes(FAULT_OWN_MEMORY) ? (errno = ENOMEM, NULL) : __real_##name arguments; \
    }
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *memory, size_t size), (memory, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))

int __real_posix_memalign(void **out, size_t alignment, size_t size);
int __wrap_posix_memalign(void **out, size_t alignment, size_t size)
{
    return fault_strikes(FAULT_OWN_MEMORY) ? ENOMEM : __real_posix_memalign(out, alignment, size);
}
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

static mr_status import_as(mr_store *store, const char *name)
{
    const mr_import_options spec = {.source = "examples/two_branch.onnx", .name = name};
    mr_import_result import;
    const mr_status status = mr_import(&import, store, &spec, &test_error);
    mr_import_result_free(&import);
    return status;
}

static mr_status import_first(mr_store *store)
{
    return import_as(store, "first");
}

static mr_status import_second(mr_store *store)
{
    return import_as(store, "m");
}

static mr_status load_model(mr_loaded_model **out, mr_store *store)
{
    mr_version version;
    MR_TRY(mr_version_find(&version, store, "m", &test_error));
    return mr_loaded_open(out, store, &version, &(mr_load_options){0}, &test_error);
}

static mr_status fix(mr_store *store)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store));
    mr_rewrite outcome = {0};
    const mr_status status = mr_fix_model(&outcome, loaded, false, NULL, &test_error);
    mr_rewrite_free(&outcome);
    mr_loaded_close(loaded);
    return status;
}

static mr_status record(mr_store *store)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(load_model(&loaded, store));
    mr_recording recording;
    const mr_status status = mr_record(&recording, loaded, &(mr_record_options){0}, &test_error);
    mr_loaded_close(loaded);
    return status;
}

static mr_status tag(mr_store *store)
{
    mr_version version;
    int64_t from = 0;
    MR_TRY(mr_version_find(&version, store, "first", &test_error));
    return mr_tag_move(&from, store, "first@good", &version, &test_error);
}

static mr_status remove_latest(mr_store *store)
{
    mr_version version;
    bool was_last = false;
    return mr_version_remove(&version, &was_last, store, "m", &test_error);
}

static mr_status collect(mr_store *store)
{
    int64_t size = 0;
    return mr_store_collect(&size, &size, store, &test_error);
}

/* Each job starts from the store that the one before left. */
static struct job {
    const char *name;
    mr_status (*run)(mr_store *store);
    mr_text file; /* before it */
    mr_text before;
    mr_text after;
} jobs[] = {
    {.name = "first import", .run = import_first},
    {.name = "import", .run = import_second},
    {.name = "fix", .run = fix},
    {.name = "record", .run = record},
    {.name = "tag", .run = tag},
    {.name = "rm", .run = remove_latest},
    {.name = "rm of the last version", .run = remove_latest},
    {.name = "gc", .run = collect},
};

static const char *path;
static const char *journal_path;

static mr_status run(const struct job *job)
{
    mr_store *store = NULL;
    test_error.message[0] = '\0';
    MR_TRY(mr_store_open(&store, path, true, &test_error));
    const mr_status status = job->run(store);
    mr_store_close(store);
    return status;
}

/* All that the store holds, and any damage. Opening it rolls back what a dead process left. */
static void describe(mr_text *out)
{
    static const char *const queries[] = {
        "SELECT model, version, latest, digest FROM versions ORDER BY 1, 2",
        "SELECT model, version, kind, node, reader FROM hazards ORDER BY 1, 2",
        "SELECT name, digest, (SELECT count(*) FROM recorded_array) FROM recording",
        "SELECT *, (SELECT count(*) FROM tag_move) FROM tags",
        "SELECT * FROM removed_version",
        "SELECT hex(digest) FROM content ORDER BY 1",
        "SELECT count(*) FROM analysis",
    };
    mr_store *store = store_open(path);
    for (size_t i = 0; i < MR_COUNT(queries); i++)
        mr_text_format(out, "%s\n", store_rows(store, queries[i]));
    mr_text_add(out, store_damage(store));
    mr_store_close(store);
}

static int run_without_faults(void **state)
{
    (void)state;
    fault_install();
    path = test_path("faults.db");
    journal_path = test_path("faults.db-journal");
    for (struct job *job = jobs; job < jobs + MR_COUNT(jobs); job++) {
        describe(&job->before);
        if (mr_path_exists(path))
            store_slurp(&job->file, path);
        assert_ok(run(job));
        describe(&job->after);
        assert_string_not_equal(job->before.bytes, job->after.bytes);
    }
    return 0;
}

static bool is_untouched(const struct job *job)
{
    static mr_text file;
    mr_text_clear(&file);
    if (mr_path_exists(path))
        store_slurp(&file, path);
    return !mr_path_exists(journal_path) && file.size == job->file.size &&
           memcmp(mr_text_string(&file), mr_text_string(&job->file), file.size) == 0;
}

static void restore(const struct job *job)
{
    unlink(path);
    unlink(journal_path);
    if (job->file.size == 0)
        return;
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(job->file.bytes, job->file.size, 1, file), 1);
    assert_int_equal(fclose(file), 0);
}

static mr_status run_and_die(const struct job *job)
{
    const pid_t child = fork();
    if (child == 0)
        _exit((int)run(job));
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    return mr_fail(&test_error, MR_IO, "killed");
}

static void try_fault(const struct job *job, fault_kind kind, long at)
{
    fault_arm(kind, at);
    const mr_status status = kind == FAULT_KILL ? run_and_die(job) : run(job);
    fault_disarm();
    /* A fault must not be passed off as damage, or as the user's mistake. */
    if (status != MR_OK && ((status != MR_IO && status != MR_NO_MEMORY) || !*test_error.message))
        fail_msg("%s, call %ld: status %d, '%s'", job->name, at, status, test_error.message);

    if (status != MR_OK && is_untouched(job))
        return;
    mr_text now = {0};
    describe(&now);
    if (strcmp(now.bytes, job->after.bytes) != 0 &&
        (status == MR_OK || strcmp(now.bytes, job->before.bytes) != 0))
        fail_msg("%s, call %ld: status %d, and the store holds\n%s", job->name, at, status,
                 now.bytes);
    mr_text_free(&now);
    restore(job);
}

static void sweep(fault_kind kind)
{
    const char *setting = getenv("FAULTS");
    const char *sanitizers = getenv("SANITIZE");
    const long usual = sanitizers && *sanitizers ? SANITIZED_FAULTS : DEFAULT_FAULTS;
    const long limit = setting ? strtol(setting, NULL, 10) : usual;
    for (const struct job *job = jobs; job < jobs + MR_COUNT(jobs); job++) {
        restore(job);
        fault_arm(kind, -1);
        assert_ok(run(job));
        const long calls = fault_disarm();
        restore(job);
        assert_true(calls > 0);
        print_message("%s: %ld calls\n", job->name, calls);
        const long step = limit > 0 ? 1 + calls / limit : 1;
        for (long at = calls - 1; at >= 0; at -= step)
            try_fault(job, kind, at);
    }
}

#define SWEEP(name, kind)          \
    static void name(void **state) \
    {                              \
        (void)state;               \
        sweep(kind);               \
    }
SWEEP(test_one_io_error_leaves_the_store_whole, FAULT_IO_ONCE)
SWEEP(test_a_disk_that_dies_leaves_the_store_whole, FAULT_IO_FOR_GOOD)
SWEEP(test_a_full_disk_leaves_the_store_whole, FAULT_DISK_FULL)
SWEEP(test_a_kill_leaves_the_store_whole, FAULT_KILL)
SWEEP(test_a_failed_allocation_leaves_the_store_whole, FAULT_OWN_MEMORY)
SWEEP(test_a_failed_allocation_in_sqlite_leaves_the_store_whole, FAULT_SQLITE_MEMORY)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_one_io_error_leaves_the_store_whole),
        cmocka_unit_test(test_a_disk_that_dies_leaves_the_store_whole),
        cmocka_unit_test(test_a_full_disk_leaves_the_store_whole),
        cmocka_unit_test(test_a_kill_leaves_the_store_whole),
        cmocka_unit_test(test_a_failed_allocation_leaves_the_store_whole),
        cmocka_unit_test(test_a_failed_allocation_in_sqlite_leaves_the_store_whole),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, run_without_faults, NULL);
}
