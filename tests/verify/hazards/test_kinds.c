/* A kind of hazard has a view, an arm of the view `hazard`, and a row in the table of kinds. */
#include <string.h>

#include "repo/db.h"
#include "tests/support/verdict.h"
#include "verify/hazards/kinds.h"

static void test_the_views_and_the_table_name_the_same_kinds(void **state)
{
    (void)state;
    mr_store *store = NULL;
    assert_ok(mr_store_open_scratch(&store, &test_error));
    bool has_view[MR_KIND_COUNT] = {false};
    mr_query q = mr_query_open(
        store,
        "SELECT replace(substr(v.name, 8), '_', '-') AS kind,"
        "  instr(v.sql, quote(replace(substr(v.name, 8), '_', '-')) || ' AS kind'),"
        "  instr(all_kinds.sql, ' ' || v.name || ' ') "
        "FROM sqlite_schema AS v JOIN sqlite_schema AS all_kinds ON all_kinds.name = 'hazard' "
        "WHERE v.name GLOB 'hazard_*'",
        MR_NO_ARGS);
    while (mr_query_next(&q)) {
        const char *name = mr_column_text(&q, 0);
        const mr_kind *kind = mr_kind_find(name);
        if (!kind->name)
            fail_msg("%s has no row in verify/hazards/kinds.c", name);
        if (!mr_column_int(&q, 1))
            fail_msg("the view of %s gives another name as its kind", name);
        if (!mr_column_int(&q, 2))
            fail_msg("sql/hazards/all.sql leaves out %s", name);
        has_view[kind - mr_kinds] = true;
    }
    assert_ok(mr_query_close(&q, &test_error));
    mr_store_close(store);
    for (mr_kind_id id = 0; id < MR_KIND_COUNT; id++) {
        if (!has_view[id] && id != MR_KIND_LIFETIME_OVERLAP)
            fail_msg("%s has no view in sql/hazards/", mr_kinds[id].name);
        assert_true(id == 0 || strcmp(mr_kinds[id - 1].name, mr_kinds[id].name) < 0);
    }
}

static void test_an_unknown_kind_is_neither_safe_nor_repaired(void **state)
{
    (void)state;
    const mr_kind *kind = mr_kind_find("from-a-later-release");
    assert_false(kind->safe_if_dead);
    assert_int_equal(kind->repair, MR_REPAIR_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_views_and_the_table_name_the_same_kinds),
        cmocka_unit_test(test_an_unknown_kind_is_neither_safe_nor_repaired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
