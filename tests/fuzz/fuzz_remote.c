/* Pulls from tests/data/remote with one file replaced. JSON stands for the index or the entry, and
 * anything else for the packed rows of a version and of a case. Those are named by their digests,
 * to get past that check. The pull must finish, and whatever it keeps must be sound. */
#include <glob.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/pull.h"
#include "base/file.h"
#include "repo/upkeep.h"
#include "tests/fuzz/input.h"

typedef char key[sizeof "objects/" + sizeof(mr_hex)];

static mr_store *store;
static json_t *sound_entry;

static void set_up(void)
{
    mr_error err;
    glob_t files;
    fuzz_require(mr_folder_make(fuzz_path("objects"), &err), &err);
    fuzz_require(mr_folder_make(fuzz_path("entries"), &err), &err);
    fuzz_require(mr_store_open(&store, fuzz_path("models.db"), true, &err), &err);
    if (glob("tests/data/remote/*/*", 0, NULL, &files) != 0)
        fuzz_require(mr_fail(&err, MR_NOT_FOUND, "run this from the top of the checkout"), &err);
    sound_entry = json_load_file(files.gl_pathv[0], 0, NULL);
    for (size_t i = 1; i < files.gl_pathc; i++) {
        char *source = realpath(files.gl_pathv[i], NULL);
        if (symlink(source, fuzz_path(strstr(files.gl_pathv[i], "objects/"))) != 0)
            abort();
        free(source);
    }
    globfree(&files);
}

/* Returns false if the remote has the file already. */
static bool put(key out, const char *folder, const void *bytes, size_t size)
{
    mr_hex name;
    mr_hex_of(name, bytes, size);
    snprintf(out, sizeof(key), "%s/%s", folder, name);
    return !mr_path_exists(fuzz_path(out)) && fuzz_file(out, bytes, size);
}

/* The store is left as it was. */
static void pull(void)
{
    mr_error err;
    mr_fsck_report report = {0};
    char *address = strdup(fuzz_path(""));
    mr_exchange x = {.store = store, .address = address};
    fuzz_require(mr_store_begin(store, &err), &err);
    const mr_status status = mr_pull_and_analyse(&x, &err);
    if (!x.finished && status != MR_UNSUPPORTED)
        fuzz_require(status, &err);
    if (x.moved[MR_RECORD_VERSION] > 0)
        fuzz_require(mr_store_fsck(&report, store, NULL, &err), &err);
    if (report.damage_count > 0)
        fuzz_require(mr_fail(&err, MR_DAMAGED, "%s", report.damage->problem), &err);
    (void)mr_store_end(store, MR_INVALID, &err);
    mr_arena_free(&report.arena);
    mr_exchange_free(&x);
    free(address);
}

static void pull_entry(const void *bytes, size_t size)
{
    key entry;
    put(entry, "entries", bytes, size);
    pull();
    unlink(fuzz_path(entry));
}

/* The sound entry has an import, its fix and a case. The rows replace those of the last two. */
static void pull_rows(const uint8_t *bytes, size_t size)
{
    key rows;
    const bool is_new = put(rows, "objects", bytes, size);
    json_t *entry = json_deep_copy(sound_entry);
    for (size_t i = 1; i <= 2; i++) {
        json_t *record = json_array_get(json_object_get(entry, "records"), i);
        json_object_set_new(record, "parcel", json_string(mr_path_base(rows)));
        json_object_set_new(record, "parcel_bytes", json_integer((json_int_t)size));
    }
    char *text = json_dumps(entry, JSON_COMPACT);
    pull_entry(text, strlen(text));
    free(text);
    json_decref(entry);
    if (is_new)
        unlink(fuzz_path(rows));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!store)
        set_up();
    if (size == 0 || bytes[0] != '{') {
        pull_rows(bytes, size);
    } else if (memmem(bytes, size, "\"records\"", strlen("\"records\""))) {
        pull_entry(bytes, size);
    } else {
        fuzz_file(MR_REMOTE_INDEX, bytes, size);
        pull();
        unlink(fuzz_path(MR_REMOTE_INDEX));
    }
    return 0;
}
