/* Versions: what goes in comes out, under digests that do not depend on the store. */
#include <math.h>
#include <string.h>

#include "engine/infer/infer.h"
#include "repo/tag.h"
#include "repo/upkeep.h"
#include "tests/support/store.h"

#define RELU "input x: float32[4]; y = Relu(x); return y"
#define NEG "input x: float32[4]; y = Neg(x); return y"
#define ABS "input x: float32[4]; y = Abs(x); return y"
#define DENSE "input x: float32[N,1024]; const w: float32[1024]; t = Mul(x, w); "

static int open_store(void **state)
{
    *state = store_open(store_path());
    return 0;
}

static int close_store(void **state)
{
    mr_store_close(*state);
    return 0;
}

static mr_graph *load(mr_store *store, mr_version version)
{
    mr_graph *graph = NULL;
    assert_ok(mr_version_load(&graph, store, version.id, &test_error));
    return graph;
}

static const char *resolve(mr_store *store, const char *ref)
{
    static mr_version version;
    assert_ok(mr_version_find(&version, store, ref, &test_error));
    return version.label;
}

static void remove_version(mr_store *store, const char *ref)
{
    mr_version version;
    bool was_last = false;
    assert_ok(mr_version_remove(&version, &was_last, store, ref, &test_error));
}

static void test_bodies_captures_and_omitted_slots_come_back(void **state)
{
    mr_graph *graph =
        load(*state,
             store_add(*state, "m",
                       "opset 13; input x: float32[N,?]; input c: bool[]; t = Clip(x, _, 6.0);"
                       "y = If(c, then_branch={ r = Neg(t); return r }, else_branch={ return t });"
                       "_, u = com.example.Op(y); declare u: int8[N,7]; return u, y, u",
                       NULL));
    assert_int_equal(graph->node_count, 4);
    const mr_node *clip = graph->nodes[0];
    assert_int_equal(clip->opset, 13);
    assert_null(clip->inputs[1]);
    assert_true(*(const float *)clip->inputs[2]->value.data == 6.0F);
    const mr_node *branch = graph->nodes[1];
    assert_int_equal(branch->capture_count, 1);
    assert_ptr_equal(mr_node_block(branch, "then_branch")->nodes[0], graph->nodes[2]);
    assert_ptr_equal(mr_node_block(branch, "else_branch")->outputs[0], clip->outputs[0]);
    const mr_node *custom = graph->nodes[3];
    assert_string_equal(custom->domain, "com.example");
    assert_null(custom->outputs[0]);
    assert_int_equal(custom->outputs[1]->declared->dtype, MR_I8);
    assert_string_equal(mr_graph_symbol_name(graph, custom->outputs[1]->declared->shape.dims[0]),
                        "N");
    assert_int_equal(graph->main->output_count, 3);
    assert_ptr_equal(graph->main->outputs[2], custom->outputs[1]);
    assert_string_equal(graph->main->inputs[1]->name, "c");
    mr_graph_free(graph);
}

static void test_attributes_keep_every_bit(void **state)
{
    static const int64_t ints[] = {INT64_MIN, 0, INT64_MAX};
    static const mr_bytes strings[] = {{"a\0\xff", 3}, {"", 0}, {"007", 3}};
    const float floats[] = {0.1F, -0.0F, -NAN, INFINITY, 16777216.0F};
    mr_graph *graph =
        test_graph("input x: float32[4]; y = my.Op(x, a=int32[2] = [7, 8]); return y");
    mr_node *node = graph->nodes[0];
    mr_graph_add_ints(graph, node, "ints", MR_ATTR_INTS, ints, 3);
    mr_graph_add_ints(graph, node, "none", MR_ATTR_INTS, ints, 0);
    mr_graph_add_floats(graph, node, "floats", MR_ATTR_FLOATS, floats, 5);
    mr_graph_add_floats(graph, node, "tenth", MR_ATTR_FLOAT, floats, 1);
    mr_graph_add_floats(graph, node, "nan", MR_ATTR_FLOAT, floats + 2, 1);
    mr_graph_add_string(graph, node, "digits", "007");
    mr_attr *list = mr_graph_add_attr(graph, node, "strings", MR_ATTR_STRINGS);
    list->strings = strings;
    list->count = 3;
    mr_version version;
    assert_ok(store_try_add(&version, *state, "m", graph, NULL, NULL));
    mr_graph_free(graph);

    graph = load(*state, version);
    node = graph->nodes[0];
    int32_t pair[2];
    assert_ok(mr_weight_read(pair, mr_node_attr(node, "a")->weight, 0, sizeof pair, &test_error));
    assert_int_equal(pair[1], 8);
    assert_memory_equal(mr_node_attr(node, "ints")->ints, ints, sizeof ints);
    assert_int_equal(mr_node_attr(node, "none")->count, 0);
    assert_memory_equal(mr_node_attr(node, "floats")->floats, floats, sizeof floats);
    assert_memory_equal(mr_node_attr(node, "nan")->floats, floats + 2, sizeof(float));
    assert_string_equal(mr_node_string(node, "digits", NULL), "007");
    assert_int_equal(mr_node_attr(node, "strings")->count, 3);
    assert_memory_equal(mr_node_attr(node, "strings")->strings[0].bytes, "a\0\xff", 4);
    mr_graph_free(graph);

    assert_rows(*state, "SELECT name FROM attributes WHERE value = 0.1 OR value = 7", "tenth");
    assert_rows(*state, "SELECT value FROM attributes WHERE name = 'floats'",
                "[0.1,-0.0,null,9e999,16777216.0]");
    assert_rows(*state, "SELECT value ->> 2 FROM attributes WHERE name = 'strings'", "007");
}

static void test_views_describe_the_graph(void **state)
{
    store_add(*state, "m", RELU, NULL);
    store_add(*state, "m", DENSE "y = Add(t, t); return y", NULL);
    assert_rows(*state, "SELECT version, latest, position, name, op FROM nodes ORDER BY 1, 3",
                "1|0|0|y|Relu 2|1|0|t|Mul 2|1|1|y|Add");
    assert_rows(
        *state, "SELECT name, role, dtype, bytes FROM tensors WHERE latest ORDER BY 1",
        "t|intermediate|float32| w|constant|float32|4096 x|input|float32| y|output|float32|");
    assert_rows(*state, "SELECT shape FROM tensors WHERE latest AND name = 'y'", "[\"N\",1024]");
    assert_rows(*state,
                "SELECT tensor, producer, reader, slot FROM edges WHERE latest ORDER BY 3, 4",
                "x||t|0 w||t|1 t|t|y|0 t|t|y|1");
}

static int steps_of(mr_store *store, const char *sql)
{
    mr_query q = mr_query_open(store, sql, MR_NO_ARGS);
    mr_query_run(&q, MR_NO_ARGS);
    const int steps = sqlite3_stmt_status(q.stmt, SQLITE_STMTSTATUS_VM_STEP, 1);
    assert_ok(mr_query_close(&q, &test_error));
    return steps;
}

static void test_queries_cost_what_their_own_model_does(void **state)
{
    static const char *const queries[] = {
        "SELECT * FROM edges JOIN tensors USING (model, version) WHERE name = tensor AND model = "
        "'m'",
        "SELECT * FROM nodes JOIN edges USING (model, version) WHERE name = reader AND model = 'm'",
        "SELECT * FROM nodes JOIN attributes USING (model, version, position) WHERE model = 'm'",
    };
    enum {
        NODES = 500
    };
    mr_text chain = {0};
    mr_text_add(&chain, "input t0: float32[4];");
    for (int i = 0; i < NODES; i++)
        mr_text_format(&chain, "t%d = Elu(t%d, alpha=0.5);", i + 1, i);
    mr_text_add(&chain, "return t1");
    store_add(*state, "m", chain.bytes, NULL);
    int alone[MR_COUNT(queries)];
    for (size_t i = 0; i < MR_COUNT(queries); i++) {
        alone[i] = steps_of(*state, queries[i]);
        assert_in_range(alone[i], NODES, 200 * NODES);
    }
    store_add(*state, "n", chain.bytes, NULL);
    for (size_t i = 0; i < MR_COUNT(queries); i++)
        assert_in_range(steps_of(*state, queries[i]), NODES, alone[i] + 20);
    mr_text_free(&chain);
}

static void test_only_a_repeat_of_the_last_import_adds_nothing(void **state)
{
    const mr_version first = store_add(*state, "m", RELU, NULL);
    assert_int_equal(store_add(*state, "m", NEG, &first).family, 1);
    assert_int_equal(store_add(*state, "m", RELU, NULL).number, 1);
    assert_int_equal(store_add(*state, "m", NEG, &first).number, 2);
    assert_string_equal(resolve(*state, "m"), "m:2");
    assert_int_equal(store_add(*state, "m", ABS, NULL).family, 3);
    const mr_version again = store_add(*state, "m", RELU, NULL);
    assert_int_equal(again.number, 4);
    assert_string_equal(again.digest, first.digest);
}

static void test_digests_and_origins_agree_between_stores(void **state)
{
    static const char sql[] = "SELECT origin FROM tensors WHERE latest AND model <> 'filler'";
    mr_store *other = store_open(store_path());
    store_add(other, "filler", "const k: float32[900]; return k", NULL);
    const mr_version here = store_add(*state, "a", DENSE "return t", NULL);
    assert_string_equal(store_add(other, "b", DENSE "return t", NULL).digest, here.digest);
    mr_text origins = {0};
    mr_text_add(&origins, store_rows(*state, sql));
    assert_rows(other, sql, origins.bytes);
    mr_text_free(&origins);
    mr_store_close(other);
}

static void test_target_and_bindings_are_part_of_the_digest(void **state)
{
    mr_version version = store_add(*state, "m", DENSE "return t", NULL);
    mr_graph *graph = load(*state, version);
    mr_graph_bind(graph, &(mr_binding){"N", false, {1, {5}}});
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(store_try_add(&version, *state, "m", graph, NULL, NULL));
    mr_new_version spec = {.model = "m", .graph = graph};
    assert_ok(mr_store_put_target(&spec.target_id, *state, "plain", "{}", &test_error));
    assert_ok(mr_version_add(&version, NULL, *state, &spec, &test_error));
    mr_graph_free(graph);

    assert_rows(*state, "SELECT count(DISTINCT digest) FROM versions", "3");
    graph = load(*state, version);
    assert_int_equal(graph->main->outputs[0]->value.shape.dims[0], 5);
    mr_graph_free(graph);
}

static void test_a_rewrite_in_a_scratch_store_keeps_weights_and_origins(void **state)
{
    const mr_version parent = store_add(*state, "m", DENSE "return t", NULL);
    mr_graph *original = load(*state, parent);
    mr_store *scratch = NULL;
    mr_version copy;
    mr_version candidate;
    assert_ok(mr_store_open_scratch(&scratch, &test_error));
    assert_ok(store_try_add(&copy, scratch, "m", original, NULL, NULL));
    assert_ok(mr_version_add_empty(&candidate, scratch, &copy, &test_error));
    assert_ok(mr_db_run(
        scratch,
        "INSERT INTO block SELECT ?1, id, name, owner, 0, 0 FROM block;"
        "INSERT INTO node VALUES (?1, 10, 10, 0, 'sum', 'Add', '', 18, 2, 1, 1, 0, 0);"
        "INSERT INTO tensor (version_id, id, block_id, name, role, dtype, shape, content_id, "
        "origin)"
        " SELECT ?1, 20, 0, name, role, dtype, shape, content_id, origin FROM tensor WHERE name = "
        "'w';"
        "INSERT INTO tensor (version_id, id, block_id, name, role, producer, slot, origin)"
        " VALUES (?1, 30, 0, 'twice', 'result', 10, 0, 0);"
        "INSERT INTO operand VALUES (?1, 10, 0, 20), (?1, 10, 1, 20);"
        "INSERT INTO block_output VALUES (?1, 0, 0, 30)",
        MR_ARGS(mr_int(candidate.id)), &test_error));
    mr_graph *rewritten = load(scratch, candidate);
    assert_rows(scratch, "SELECT count(*) FROM chunk", "0");
    mr_store_close(scratch);

    const mr_weight *weight = &rewritten->tensors[0]->weight;
    assert_ptr_equal(weight->stream, mr_graph_find_tensor(original, "w")->weight.stream);
    weight->stream->read = NULL; /* a weight whose digest the store has is not read again */
    assert_ok(store_try_add(&copy, *state, "m", rewritten, NULL, &parent));
    assert_rows(*state, "SELECT count(*) FROM content", "1");
    assert_rows(
        *state,
        "SELECT group_concat(name) FROM tensors WHERE origin > 0 GROUP BY origin ORDER BY 1",
        "t twice w,w x");
    mr_graph_free(rewritten);
    mr_graph_free(original);
}

static void test_refs_find_versions_whatever_the_name(void **state)
{
    static const char *const names[] = {"007",         "7",   "it's a \"net\"; --",
                                        "модель 模型", "a@b", "c:d%"};
    for (size_t i = 0; i < MR_COUNT(names); i++) {
        const mr_version first = store_add(*state, names[i], RELU, NULL);
        const mr_version second = store_add(*state, names[i], NEG, NULL);
        mr_text tag = {0};
        mr_text_format(&tag, "%s@ok", names[i]);
        int64_t from = 0;
        assert_ok(mr_tag_move(&from, *state, tag.bytes, &first, &test_error));
        assert_int_equal(second.number, 2);
        assert_string_equal(resolve(*state, names[i]), second.label);
        assert_string_equal(resolve(*state, first.label), first.label);
        assert_string_equal(resolve(*state, tag.bytes), first.label);
        mr_text_free(&tag);
    }
    mr_version version = store_add(*state, "m", ABS, NULL);
    version.digest[8] = '\0';
    assert_string_equal(resolve(*state, version.digest), "m:1");
    assert_fails(mr_version_find(&version, *state, "m:2", &test_error), MR_NOT_FOUND,
                 "version '2'");
    assert_fails(mr_version_find(&version, *state, "m@x", &test_error), MR_NOT_FOUND, "tag 'x'");
    assert_fails(mr_version_find(&version, *state, "%", &test_error), MR_NOT_FOUND, "model '%'");
}

static void test_no_name_can_make_a_ref_mean_two_things(void **state)
{
    const mr_version version = store_add(*state, "m", RELU, NULL);
    store_add(*state, "m@taken", RELU, NULL);
    int64_t from = 0;
    assert_fails(mr_tag_move(&from, *state, "m@taken", &version, &test_error), MR_INVALID,
                 "a model");
    assert_fails(mr_tag_move(&from, *state, "m@a:1", &version, &test_error), MR_INVALID, "':'");
    assert_fails(mr_tag_move(&from, *state, "n@a", &version, &test_error), MR_INVALID, "another");
    assert_ok(mr_tag_move(&from, *state, "m@t", &version, &test_error));

    static const char *const names[] = {"m@t", "m:1", "", "a\nb", "\xff"};
    mr_graph *graph = test_graph(RELU);
    mr_version out;
    for (size_t i = 0; i < MR_COUNT(names); i++)
        assert_fails(store_try_add(&out, *state, names[i], graph, NULL, NULL), MR_INVALID, "name");
    mr_graph_free(graph);
}

static void test_numbers_are_never_reused(void **state)
{
    store_add(*state, "m", RELU, NULL);
    store_add(*state, "m", NEG, NULL);
    remove_version(*state, "m");
    assert_rows(*state, "SELECT version, latest FROM versions", "1|1");
    assert_int_equal(store_add(*state, "m", NEG, NULL).number, 3);
    remove_version(*state, "m:1");
    remove_version(*state, "m:3");
    assert_rows(*state, "SELECT count(*) FROM model", "0");
    assert_int_equal(store_add(*state, "m", RELU, NULL).number, 4);
}

static void test_moves_of_a_tag_get_later_even_if_the_clock_goes_back(void **state)
{
    const mr_version version = store_add(*state, "m", RELU, NULL);
    int64_t from = 0;
    assert_ok(mr_tag_move(&from, *state, "m@t", &version, &test_error));
    assert_rows(*state, "UPDATE tag_move SET moved_at = '2999-12-31T23:59:59.999Z'", "");
    assert_ok(mr_tag_move(&from, *state, "m@t", NULL, &test_error));
    assert_ok(mr_tag_move(&from, *state, "m@t", &version, &test_error));
    assert_rows(*state, "SELECT moved_at FROM tag_move WHERE id > 1 ORDER BY id",
                "3000-01-01T00:00:00.000Z 3000-01-01T00:00:00.001Z");
}

static void test_a_child_outlives_its_parent(void **state)
{
    const mr_version parent = store_add(*state, "m", DENSE "return t", NULL);
    const mr_version child = store_add(*state, "m", DENSE "y = Neg(t); return y", &parent);
    remove_version(*state, "m:1");
    int64_t size = 0;
    assert_ok(mr_store_collect(&size, &size, *state, &test_error));
    mr_graph_free(load(*state, child));
    assert_string_equal(store_damage(*state), "");
    assert_rows(*state, "SELECT version, parent, family FROM versions", "2|1|1");
}

static void test_an_inner_change_is_undone_alone(void **state)
{
    assert_ok(mr_store_begin(*state, &test_error));
    store_add(*state, "kept", RELU, NULL);
    assert_ok(mr_store_begin(*state, &test_error));
    store_add(*state, "undone", RELU, NULL);
    assert_int_equal(mr_store_end(*state, MR_INVALID, &test_error), MR_INVALID);
    assert_ok(mr_store_end(*state, MR_OK, &test_error));
    assert_rows(*state, "SELECT model FROM versions", "kept");
}

static void test_a_kept_statement_is_as_good_as_new(void **state)
{
    int64_t value = 0;
    mr_query open = mr_query_open(*state, "SELECT ?1", MR_ARGS(mr_int(1)));
    assert_ok(mr_db_int(&value, *state, "SELECT ?1", MR_ARGS(mr_int(2)), &test_error));
    assert_true(mr_query_next(&open));
    assert_int_equal(mr_column_int(&open, 0), 1);
    assert_ok(mr_query_close(&open, &test_error));
    assert_rows(*state, "SELECT ?1", "");
    assert_rows(*state, "SELECT ?1 IS NULL", "1");
}

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, open_store, close_store)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_bodies_captures_and_omitted_slots_come_back),
        STORE_TEST(test_attributes_keep_every_bit),
        STORE_TEST(test_views_describe_the_graph),
        STORE_TEST(test_queries_cost_what_their_own_model_does),
        STORE_TEST(test_only_a_repeat_of_the_last_import_adds_nothing),
        STORE_TEST(test_digests_and_origins_agree_between_stores),
        STORE_TEST(test_target_and_bindings_are_part_of_the_digest),
        STORE_TEST(test_a_rewrite_in_a_scratch_store_keeps_weights_and_origins),
        STORE_TEST(test_refs_find_versions_whatever_the_name),
        STORE_TEST(test_no_name_can_make_a_ref_mean_two_things),
        STORE_TEST(test_numbers_are_never_reused),
        STORE_TEST(test_moves_of_a_tag_get_later_even_if_the_clock_goes_back),
        STORE_TEST(test_a_child_outlives_its_parent),
        STORE_TEST(test_an_inner_change_is_undone_alone),
        STORE_TEST(test_a_kept_statement_is_as_good_as_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
