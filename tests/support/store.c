#include "tests/support/store.h"

#include <stdio.h>

#include "engine/infer/infer.h"
#include "repo/upkeep.h"

const char *store_path(void)
{
    static int count;
    return test_path("store-%d.db", count++);
}

mr_store *store_open(const char *path)
{
    mr_store *store = NULL;
    assert_ok(mr_store_open(&store, path, true, &test_error));
    return store;
}

mr_status store_try_add(mr_version *out, mr_store *store, const char *model, const mr_graph *graph,
                        const mr_source *source, const mr_version *parent)
{
    mr_new_version spec = {.model = model,
                           .made_by = parent ? MR_BY_FIX : MR_BY_IMPORT,
                           .graph = graph,
                           .source = source,
                           .parent = parent};
    MR_TRY(mr_store_put_target(&spec.target_id, store, "plain", "{\"name\":\"plain\",\"rules\":[]}",
                               &test_error));
    return mr_version_add(out, NULL, store, &spec, &test_error);
}

mr_version store_add(mr_store *store, const char *model, const char *text, const mr_version *parent)
{
    mr_graph *graph = test_graph("%s", text);
    mr_version version;
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(store_try_add(&version, store, model, graph, NULL, parent));
    mr_graph_free(graph);
    return version;
}

const char *store_rows(mr_store *store, const char *sql)
{
    static mr_text rows;
    mr_text_clear(&rows);
    mr_query q = mr_query_open(store, sql, MR_NO_ARGS);
    for (int row = 0; mr_query_next(&q); row++) {
        mr_text_add(&rows, row > 0 ? " " : "");
        for (int i = 0; i < sqlite3_column_count(q.stmt); i++)
            mr_text_format(&rows, "%s%s", i > 0 ? "|" : "", mr_column_text(&q, i));
    }
    assert_ok(mr_query_close(&q, &test_error));
    return mr_text_string(&rows);
}

void store_tamper(const char *path, const char *sql)
{
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    sqlite3_exec(db, "PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON", NULL, NULL,
                 NULL);
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(db));
    sqlite3_close(db);
}

void store_slurp(mr_text *out, const char *path)
{
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    char block[1 << 16];
    while (!feof(file) && !ferror(file))
        mr_text_append(out, block, fread(block, 1, sizeof block, file));
    assert_int_equal(fclose(file), 0);
}

const char *store_damage(mr_store *store)
{
    static mr_text lines;
    mr_text_clear(&lines);
    mr_fsck_report report = {0};
    assert_ok(mr_store_fsck(&report, store, NULL, &test_error));
    for (size_t i = 0; i < report.damage_count; i++)
        mr_text_format(&lines, "%s %s\n", report.damage[i].version ? report.damage[i].version : "-",
                       report.damage[i].problem);
    mr_arena_free(&report.arena);
    return mr_text_string(&lines);
}
