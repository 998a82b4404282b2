/* Recordings in a real store: what comes back, which one holds, and what names it. */
#include "repo/cases.h"

#include "engine/infer/infer.h"
#include "repo/db.h"
#include "tests/support/support.h"
#include "tests/support/trial.h"

static mr_store *open_store(void)
{
    static int count;
    mr_store *store = NULL;
    assert_ok(mr_store_open(&store, test_path("%d.db", count++), true, &test_error));
    return store;
}

/* With a parent, the version joins its family. */
static mr_version add_version(mr_store *store, const char *model, int size,
                              const mr_version *parent)
{
    mr_graph *graph = test_graph("input x: float32[%d]; y = Neg(x); return y", size);
    mr_new_version spec = {.model = model,
                           .made_by = parent ? MR_BY_FIX : MR_BY_IMPORT,
                           .graph = graph,
                           .parent = parent};
    mr_version version;
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(mr_store_begin(store, &test_error));
    assert_ok(mr_store_put_target(&spec.target_id, store, "none", "{}", &test_error));
    assert_ok(mr_store_end(store, mr_version_add(&version, NULL, store, &spec, &test_error),
                           &test_error));
    mr_graph_free(graph);
    return version;
}

static mr_recording record(mr_store *store, const mr_version *version, const char *name,
                           const char *output, bool unless_held)
{
    mr_tensor_map parts[MR_PART_COUNT] = {0};
    mr_array array = test_array(output);
    mr_recording recording = {.name = name, .producer = "test"};
    assert_ok(mr_tensor_map_add(&parts[MR_PART_OUTPUTS], "y", &array, &test_error));
    assert_ok(mr_recording_add(&recording, store, version, parts, unless_held, &test_error));
    mr_tensor_map_free(&parts[MR_PART_OUTPUTS]);
    return recording;
}

/* The id of the recording that holds, or 0. */
static int64_t in_force(mr_store *store, const mr_version *version, const char *name)
{
    mr_arena arena = {0};
    mr_recording *found = NULL;
    size_t count = 0;
    assert_ok(mr_recordings_for(&found, &count, &arena, store, version, name, &test_error));
    assert_in_range(count, 0, 1);
    const int64_t id = count ? found->id : 0;
    mr_arena_free(&arena);
    return id;
}

static void test_a_version_takes_its_familys_newest_else_the_nearest_earlier(void **state)
{
    (void)state;
    mr_store *store = open_store();
    const mr_version first = add_version(store, "m", 1, NULL);
    const mr_version second = add_version(store, "m", 2, NULL);
    const mr_version first_fixed = add_version(store, "m", 3, &first);
    const mr_version third = add_version(store, "m", 4, NULL);
    const int64_t on_second = record(store, &second, "a", "int8[] = [2]", false).id;
    assert_int_equal(in_force(store, &first_fixed, "a"), 0);
    record(store, &first, "a", "int8[] = [1]", false);
    const int64_t on_first_fixed = record(store, &first_fixed, "a", "int8[] = [3]", false).id;
    const int64_t other_case = record(store, &first, "b", "int8[] = [4]", false).id;

    assert_int_equal(in_force(store, &first, "a"), on_first_fixed);
    assert_int_equal(in_force(store, &second, "a"), on_second);
    assert_int_equal(in_force(store, &third, "a"), on_second);
    assert_int_equal(in_force(store, &third, "b"), other_case);
    mr_store_close(store);
}

static void test_a_new_recording_holds_even_if_the_clock_went_back(void **state)
{
    (void)state;
    mr_store *store = open_store();
    const mr_version version = add_version(store, "m", 1, NULL);
    record(store, &version, "a", "int8[] = [1]", false);
    assert_ok(mr_db_run(store, "UPDATE recording SET recorded_at = '2999-01-01T00:00:00.000Z'",
                        MR_NO_ARGS, &test_error));
    const int64_t newer = record(store, &version, "a", "int8[] = [2]", false).id;
    assert_int_equal(in_force(store, &version, "a"), newer);
    mr_store_close(store);
}

static void test_the_digest_is_the_same_in_any_store_and_covers_the_values(void **state)
{
    (void)state;
    mr_store *one = open_store();
    mr_store *other = open_store();
    const mr_version decoy = add_version(other, "decoy", 9, NULL);
    record(other, &decoy, "a", "int8[] = [9]", false);
    const mr_version here = add_version(one, "m", 1, NULL);
    const mr_version there = add_version(other, "m", 1, NULL);
    const mr_recording original = record(one, &here, "a", "int8[] = [1]", false);
    mr_recording again = record(other, &there, "a", "int8[] = [1]", false);
    assert_int_not_equal(original.id, again.id);
    assert_string_equal(original.digest, again.digest);
    again = record(other, &there, "a", "int8[] = [2]", false);
    assert_string_not_equal(original.digest, again.digest);
    again = record(other, &there, "a", "int8[1] = [1]", false);
    assert_string_not_equal(original.digest, again.digest);
    mr_store_close(one);
    mr_store_close(other);
}

static void test_only_a_repeat_of_the_newest_is_left_out(void **state)
{
    (void)state;
    mr_store *store = open_store();
    const mr_version version = add_version(store, "m", 1, NULL);
    const int64_t first = record(store, &version, "a", "int8[] = [1]", true).id;
    assert_int_equal(record(store, &version, "a", "int8[] = [1]", true).id, first);
    record(store, &version, "a", "int8[] = [2]", true);
    assert_int_not_equal(record(store, &version, "a", "int8[] = [1]", true).id, first);
    mr_store_close(store);
}

static void test_arrays_of_every_kind_come_back_and_damage_is_noticed(void **state)
{
    (void)state;
    mr_store *store = open_store();
    const mr_version version = add_version(store, "m", 1, NULL);
    mr_array items[] = {test_array("float16[2,3]"), test_array("float16[0,3]")};
    const mr_array arrays[] = {
        {.kind = MR_SEQUENCE, .dtype = MR_F16, .items = items, .item_count = 2},
        {.kind = MR_SEQUENCE, .dtype = MR_F32},
        {.kind = MR_NOTHING},
        items[0],
    };
    mr_tensor_map parts[MR_PART_COUNT] = {0};
    for (size_t i = 0; i < MR_COUNT(arrays); i++)
        assert_ok(mr_tensor_map_add_copy(&parts[MR_PART_INPUTS], "it's", &arrays[i], &test_error));
    mr_recording recording = {.name = "a", .producer = "test"};
    assert_ok(mr_recording_add(&recording, store, &version, parts, false, &test_error));

    mr_tensor_map loaded = {0};
    assert_ok(mr_recording_load(&loaded, store, recording.id, MR_PART_INPUTS, &test_error));
    assert_true(maps_identical(&loaded, &parts[MR_PART_INPUTS]));
    assert_ok(mr_db_run(store, "UPDATE recorded_array SET shape = '[200,3]' WHERE position = 3",
                        MR_NO_ARGS, &test_error));
    assert_fails(mr_recording_load(&loaded, store, recording.id, MR_PART_INPUTS, &test_error),
                 MR_DAMAGED, "it's");
    mr_tensor_map_free(&loaded);
    mr_tensor_map_free(&parts[MR_PART_INPUTS]);
    mr_array_free(&items[0]);
    mr_array_free(&items[1]);
    mr_store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_version_takes_its_familys_newest_else_the_nearest_earlier),
        cmocka_unit_test(test_a_new_recording_holds_even_if_the_clock_went_back),
        cmocka_unit_test(test_the_digest_is_the_same_in_any_store_and_covers_the_values),
        cmocka_unit_test(test_only_a_repeat_of_the_newest_is_left_out),
        cmocka_unit_test(test_arrays_of_every_kind_come_back_and_damage_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
