/* Files that are not our stores, stores that others have altered, and SQL that is not ours. */
#include <string.h>

#include "base/deadline.h"
#include "base/file.h"
#include "repo/digest.h"
#include "repo/graph_rows.h"
#include "repo/handle.h"
#include "repo/schema.h"
#include "tests/support/store.h"

#define GRAPH                                                                         \
    "input x: float32[N,300]; input c: bool[]; const w: float32[300]; t = Add(x, w);" \
    "y = If(c, then_branch={ r = Neg(t); return r }, else_branch={ return t });"      \
    "u = my.Op(y, i=1, l=[1,2], f=0.5, s=\"a\", a=int32[1] = [1]); return u"

#define FOREVER "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"

static const char *new_store(const char *tampering)
{
    const char *path = store_path();
    mr_store *store = store_open(path);
    store_add(store, "m", GRAPH, NULL);
    mr_store_close(store);
    store_tamper(path, tampering);
    return path;
}

static void assert_refused_untouched(const char *path, mr_status status, const char *words)
{
    mr_text before = {0};
    mr_text after = {0};
    mr_store *store = NULL;
    store_slurp(&before, path);
    assert_fails(mr_store_open(&store, path, true, &test_error), status, words);
    store_slurp(&after, path);
    assert_int_equal(after.size, before.size);
    assert_true(memcmp(after.bytes, before.bytes, before.size) == 0);
    mr_text_free(&before);
    mr_text_free(&after);
}

static void test_newer_and_foreign_files_are_refused_untouched(void **state)
{
    (void)state;
    assert_refused_untouched(new_store("PRAGMA user_version = 999"), MR_UNSUPPORTED, "newer");
    assert_refused_untouched(new_store("PRAGMA application_id = 7"), MR_INVALID, "not a modelrepo");
    const char *path = store_path();
    store_tamper(path, "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)");
    assert_refused_untouched(path, MR_INVALID, "not a modelrepo");
    for (size_t size = 1; size < 6; size += 4) {
        assert_ok(mr_file_write(path, "hello", size, &test_error));
        assert_refused_untouched(path, MR_INVALID, "not a modelrepo");
    }
}

static void test_a_store_that_got_nothing_is_removed_unless_another_has_it_open(void **state)
{
    (void)state;
    const char *path = store_path();
    mr_store_close(store_open(path));
    assert_false(mr_path_exists(path));
    mr_store *creator = NULL;
    assert_fails(mr_store_open(&creator, path, false, &test_error), MR_NOT_FOUND, "missing");

    creator = store_open(path);
    mr_store *other = store_open(path);
    mr_store_close(creator);
    store_add(other, "m", GRAPH, NULL);
    mr_store_close(other);
    other = store_open(path);
    assert_rows(other, "SELECT model FROM versions", "m");
    mr_store_close(other);
}

static void test_altered_views_are_restored_and_added_ones_kept(void **state)
{
    (void)state;
    const char *path = new_store("DROP VIEW nodes; CREATE VIEW nodes AS SELECT 'fake' AS op;"
                                 "DROP VIEW edges; CREATE VIEW mine AS SELECT 1");
    mr_store *store = store_open(path);
    assert_rows(store, "SELECT DISTINCT op FROM main.nodes, mine WHERE position = 0", "Add");
    assert_rows(store, "SELECT model FROM analysed_version", "m");
    assert_string_equal(store_damage(store), "");
    mr_store_close(store);
}

static void test_triggers_never_fire(void **state)
{
    (void)state;
    mr_store *store = store_open(
        new_store("CREATE TRIGGER t AFTER INSERT ON version BEGIN DELETE FROM operand; END"));
    store_add(store, "n", GRAPH, NULL);
    assert_rows(store, "SELECT count(*) FROM edges WHERE model = 'm'", "5");
    mr_store_close(store);
}

static void test_impostors_for_tables_are_refused(void **state)
{
    (void)state;
    assert_refused_untouched(new_store("DROP TABLE tag_move; CREATE VIEW tag_move AS SELECT 1"),
                             MR_DAMAGED, "'tag_move'");
    assert_refused_untouched(new_store("DROP TABLE tag_move"), MR_DAMAGED, "lacks");
    assert_refused_untouched(new_store("CREATE TABLE json_each (value)"), MR_DAMAGED, "json_each");
}

/* Gives the version the digest of its rows as they now are, as a forger would. */
static void reseal(mr_store *store)
{
    uint8_t digest[MR_DIGEST_BYTES];
    char hex[2 * MR_DIGEST_BYTES + 1];
    assert_ok(mr_version_digest(digest, store, 1, &test_error));
    mr_digest_to_hex(hex, digest);
    assert_ok(
        mr_db_run(store, "UPDATE version SET digest = ?1", MR_ARGS(mr_string(hex)), &test_error));
}

static void test_odd_rows_are_refused_even_under_a_forged_digest(void **state)
{
    (void)state;
    static const char *const oddities[] = {
        "UPDATE node SET input_count = 2000000000",
        "UPDATE node SET output_count = -1",
        "UPDATE node SET block_id = 9",
        "UPDATE node SET block_id = 1",
        "UPDATE node SET block_id = 1 WHERE position = 0",
        "UPDATE node SET position = 9 WHERE position = 3",
        "DELETE FROM block",
        "DELETE FROM node WHERE position = 3",
        "DELETE FROM tensor WHERE name = 'u'",
        "UPDATE operand SET slot = -1 - slot",
        "UPDATE operand SET slot = slot + 5",
        "UPDATE operand SET tensor_id = 99",
        "UPDATE operand SET tensor_id = (SELECT id FROM tensor WHERE name = 'u')",
        "UPDATE block_output SET tensor_id = -1",
        "UPDATE tensor SET slot = 7 WHERE name = 't'",
        "UPDATE tensor SET producer = 0 WHERE name = 'u'",
        "UPDATE tensor SET role = 'input' WHERE name = 't'",
        "UPDATE tensor SET role = 'constant' WHERE name = 'x'",
        "UPDATE tensor SET shape = '[4611686018427387904,8]'",
        "UPDATE tensor SET shape = '[301]'",
        "UPDATE tensor SET shape = '[-300]'",
        "UPDATE tensor SET shape = '[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,300]'",
        "UPDATE tensor SET dtype = 'float33'",
        "UPDATE tensor SET declared = '{\"kind\":9}'",
        "UPDATE tensor SET declared = 'text'",
        "UPDATE tensor SET content_id = -1 WHERE name = 'w'",
        "UPDATE attribute SET type = 99",
        "UPDATE attribute SET type = 3 WHERE name = 'i'",
        "UPDATE attribute SET type = 6, exact = x'ffffffff00' WHERE name = 's'",
        "UPDATE attribute SET type = 7 WHERE name = 's'",
        "UPDATE attribute SET value = '1 2 3' WHERE name = 'l'",
        "UPDATE attribute SET block_id = 0 WHERE type = 8",
        "UPDATE attribute SET block_id = NULL WHERE type = 8",
        "DELETE FROM attribute WHERE type = 8",
        "UPDATE version SET bindings = '{\"dims\":{\"N\":-5}}'",
    };
    mr_store *store = store_open(new_store(""));
    assert_ok(mr_db_run(store, "PRAGMA foreign_keys = OFF; PRAGMA ignore_check_constraints = ON",
                        MR_NO_ARGS, &test_error));
    for (size_t i = 0; i < MR_COUNT(oddities); i++) {
        mr_graph *graph = NULL;
        assert_ok(mr_store_begin(store, &test_error));
        assert_ok(mr_db_run(store, oddities[i], MR_NO_ARGS, &test_error));
        assert_fails(mr_version_load(&graph, store, 1, &test_error), MR_DAMAGED, "its digest");
        reseal(store);
        if (mr_version_load(&graph, store, 1, &test_error) != MR_DAMAGED)
            fail_msg("not refused as damage: %s", oddities[i]);
        mr_store_end(store, MR_INVALID, &test_error);
    }
    mr_store_close(store);
}

static void test_stored_paths_cannot_leave_the_folder_of_an_export(void **state)
{
    (void)state;
    static const char *const paths[] = {"../w.bin", "/w.bin", "a//../../w.bin"};
    mr_store *store = store_open(store_path());
    mr_graph *graph = test_graph(GRAPH);
    mr_stream empty = {.name = "empty"};
    for (size_t i = 0; i < MR_COUNT(paths); i++) {
        mr_source source = {.files = (mr_source_file[]){{"", &empty}, {paths[i], &empty}},
                            .count = 2};
        mr_version version;
        assert_ok(store_try_add(&version, store, "m", graph, &source, NULL));
        assert_fails(mr_version_source(&source, store, version.id, &test_error), MR_DAMAGED,
                     "paths");
    }
    mr_graph_free(graph);
    mr_store_close(store);
}

/* Opens a store as a later release would, which has these two migrations more. */
static mr_store *open_later(const char *path, bool writable, const char *second, mr_status status)
{
    mr_sql_file files[256] = {{0}};
    size_t count = 0;
    for (; mr_sql_files[count].path; count++)
        files[count] = mr_sql_files[count];
    files[count++] = (mr_sql_file){"migrations/098.sql",
                                   "ALTER TABLE version ADD COLUMN n INTEGER NOT NULL DEFAULT 7;\n"
                                   "CREATE TABLE t (n); INSERT INTO t SELECT n FROM version;\n"
                                   "CREATE TABLE new_model (id INTEGER PRIMARY KEY, name TEXT);"
                                   "INSERT INTO new_model SELECT id, upper(name) FROM model;"
                                   "DROP TABLE model; ALTER TABLE new_model RENAME TO model"};
    files[count] = (mr_sql_file){"migrations/099.sql", second};
    mr_store *store = store_open(path);
    store->writable = writable;
    assert_int_equal(mr_schema_update(store, files, 1, &test_error), status);
    return store;
}

static void test_migrations_run_in_order_and_all_or_none_and_in_an_overlay(void **state)
{
    (void)state;
    const char *path = new_store("");
    mr_store_close(open_later(path, true, "nonsense", MR_IO));
    for (int writable = 0; writable < 2; writable++) {
        mr_store *store = open_later(path, writable, "INSERT INTO t VALUES (8)", MR_OK);
        assert_rows(store, "SELECT n FROM t", "7 8");
        assert_rows(store, "SELECT model, count(*) FROM edges", "M|5");
        assert_rows(
            store,
            "SELECT user_version = 99, foreign_keys FROM pragma_user_version, pragma_foreign_keys",
            writable ? "1|1" : "0|0");
        assert_rows(store, "SELECT name FROM main.model", writable ? "M" : "m");
        assert_rows(store, "SELECT name FROM sqlite_temp_schema WHERE name IN ('chunk', 'node')",
                    "");
        mr_store_close(store);
    }
}

static mr_status ask(mr_store *store, const char *sql, double seconds)
{
    mr_query q = mr_query_open_untrusted(store, sql, MR_NO_ARGS, seconds);
    mr_query_run(&q, MR_NO_ARGS);
    return mr_query_close(&q, &test_error);
}

static void test_untrusted_sql_only_reads(void **state)
{
    (void)state;
    static const char *const refused[] = {
        "DELETE FROM chunk",
        "WITH t AS (SELECT 1) UPDATE node SET op = ''",
        "UPDATE sqlite_master SET sql = ''",
        "CREATE TEMP VIEW nodes AS SELECT 1",
        "PRAGMA user_version = 5",
        "PRAGMA foreign_keys = OFF",
        "ATTACH ':memory:' AS other",
        "VACUUM INTO ':memory:'",
        "BEGIN",
        "SELECT 1; DELETE FROM chunk",
        "SELECT 1;; SELECT 2",
        "SELECT load_extension('x')",
        " -- nothing",
    };
    mr_store *store = store_open(new_store(""));
    for (size_t i = 0; i < MR_COUNT(refused); i++)
        if (ask(store, refused[i], 0) != MR_INVALID)
            fail_msg("not refused: %s", refused[i]);
    assert_ok(ask(store, "SELECT * FROM tensors, json_each(shape); -- the end", 0));
    assert_ok(ask(store, "SELECT name FROM pragma_table_info('hazards')", 0));
    assert_fails(ask(store, "SELECT nope FROM nodes", 0), MR_INVALID, "no such column: nope");
    assert_fails(ask(store, "SELECT randomblob(900000000)", 0), MR_LIMIT, "MiB");
    store_add(store, "the rules end with the query", GRAPH, NULL);
    assert_string_equal(store_damage(store), "");
    mr_store_close(store);
}

static void test_untrusted_sql_stops_in_time_and_on_an_interrupt(void **state)
{
    (void)state;
    mr_store *store = store_open(new_store(""));
    assert_fails(ask(store, FOREVER, 0.01), MR_LIMIT, "the query");
    mr_interrupt_set(true);
    const mr_status status = ask(store, FOREVER, 0);
    mr_interrupt_set(false);
    assert_int_equal(status, MR_INTERRUPTED);
    mr_store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_newer_and_foreign_files_are_refused_untouched),
        cmocka_unit_test(test_a_store_that_got_nothing_is_removed_unless_another_has_it_open),
        cmocka_unit_test(test_altered_views_are_restored_and_added_ones_kept),
        cmocka_unit_test(test_triggers_never_fire),
        cmocka_unit_test(test_impostors_for_tables_are_refused),
        cmocka_unit_test(test_odd_rows_are_refused_even_under_a_forged_digest),
        cmocka_unit_test(test_stored_paths_cannot_leave_the_folder_of_an_export),
        cmocka_unit_test(test_migrations_run_in_order_and_all_or_none_and_in_an_overlay),
        cmocka_unit_test(test_untrusted_sql_only_reads),
        cmocka_unit_test(test_untrusted_sql_stops_in_time_and_on_an_interrupt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
