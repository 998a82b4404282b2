/* Target files: what is refused, and what guards can say. */
#include <stdio.h>

#include "engine/infer/infer.h"
#include "tests/support/verdict.h"
#include "verify/hazards/analysis.h"

#define RULE(text) "{\"rules\": [{\"ops\": [\"Neg\"], \"effect\": \"overwrite\"" text "}]}"
#define WHEN(sql) RULE(", \"when\": \"" sql "\"")

static void test_a_slip_is_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"rules\": [}", "edge.json: not valid JSON at line 1"},
        {"[]", "expected a JSON object"},
        {"{\"oder\": \"any\"}", "unknown key 'oder'; did you mean 'order'?"},
        {"{\"order\": \"random\"}", "unknown order 'random'; expected one of stored, any"},
        {"{\"order\": \"any\", \"order\": \"any\"}", "duplicate"},
        {"{\"owns_inputs\": \"no\"}", "'owns_inputs' must be true or false"},
        {"{\"copy\": \"slice\"}", "did you mean 'Slice'?"},
        {"{\"copy_ranks\": [99]}", "'copy_ranks' must list ranks"},
        {"{\"name\": \"a/b\"}", "without a slash"},
        {"{\"rules\": {}}", "'rules' must be a list"},
        {"{\"rules\": [{\"effect\": \"view\"}]}", "rule 1: 'ops' is missing"},
        {"{\"rules\": [{\"ops\": [\"Neg\"]}]}", "rule 1: 'effect' is missing"},
        {"{\"rules\": [{\"ops\": [3]}]}", "list of operator names"},
        {"{\"rules\": [{\"ops\": [\"PReLU\"]}]}", "operator 'PReLU'; did you mean 'PRelu'?"},
        {"{\"rules\": [{\"ops\": [\"Frobnicate\"]}]}", "'com.example.Frobnicate'"},
        {"{\"rules\": [{\"ops\": [], \"effect\": \"overwirte\"}]}", "did you mean 'overwrite'?"},
        {RULE(", \"wehn\": \"fits\""), "unknown key 'wehn'; did you mean 'when'?"},
        {RULE(", \"input\": -1"), "'input' must be"},
        {WHEN("raeders = 1"), "unknown name 'raeders'; did you mean 'readers'?"},
        {WHEN("\\\"raeders\\\" = 1"), "unknown name 'raeders'"},
        {WHEN("readers = = 1"), "rule 1: when \"readers = = 1\": near"},
        {WHEN("dtype = 'float'"), "no dtype is called 'float'"},
        {WHEN("fits AND dtype NOT IN ('half', 'flaot32')"), "did you mean 'float32'?"},
        {"{\"terms\": [{\"name\": \"x\", \"is\": \"dtype <> 'FLOAT16'\"}]}", "'FLOAT16'"},
        {WHEN(""), "syntax error"},
        {WHEN("1) THEN 1 END; DROP TABLE node; --"), "one expression"},
        {WHEN("(SELECT count(*) FROM version)"), "no such table: version"},
        {WHEN("random() > 0"), "not authorized"},
        {"{\"terms\": [{\"name\": \"x]\", \"is\": \"1\"}]}", "term 1: the name 'x]'"},
        {"{\"terms\": [{\"name\": \"loop\", \"is\": \"loop\"}]}", "'loop' cannot be used there"},
        {"{\"terms\": [{\"name\": \"fits\", \"is\": \"1\"}]}", "term 'fits': duplicate"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_target *target = NULL;
        assert_fails(mr_target_parse(&target, cases[i][0], "edge.json", &test_error), MR_INVALID,
                     cases[i][1]);
    }
}

static void test_layout_does_not_change_a_definition(void **state)
{
    (void)state;
    mr_target *a = NULL;
    mr_target *b = NULL;
    assert_ok(mr_target_parse(&a, "{\"order\":\"any\",\"name\":\"edge\"}", "a", &test_error));
    assert_ok(mr_target_parse(&b, "{\n \"order\": \"any\"\n}", "some/edge.json", &test_error));
    assert_string_equal(a->definition, b->definition);
    mr_target_free(a);
    mr_target_free(b);
}

static void test_a_guard_that_never_ends_is_stopped(void **state)
{
    (void)state;
    mr_target *target = NULL;
    mr_analysis analysis;
    mr_graph *graph = test_graph("input x: float32[4]; y = Neg(x); return y");
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(mr_target_parse(
        &target, WHEN("(WITH r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT max(n) FROM r)"),
        "edge", &test_error));
    assert_fails(mr_analyse_apart(&analysis, graph, target, "m", 1, &test_error), MR_LIMIT,
                 "target edge: rule 1");
    mr_target_free(target);
    mr_graph_free(graph);
}

/* The verdict on an Elu that damages an output if, and only if, its guard holds. */
static const char *verdict_when(const char *when)
{
    char target[512];
    (void)snprintf(target, sizeof target,
                   "{`rules`: [{`ops`: [`Reshape`], `effect`: `view`},"
                   "{`ops`: [`Abs`], `effect`: `overwrite`},"
                   "{`ops`: [`Elu`], `effect`: `overwrite`, `when`: `%s`}]}",
                   when);
    return test_verdict(target,
                        "input x: float32[2,3]; first = Exp(x); t = Abs(first);"
                        "u = Reshape(t, [6]); early = Tanh(t); v = Reshape(u, [3,2]);"
                        "twice = Mul(v, v); y = Elu(v, alpha=0.5); late = Reshape(t, [1,6]);"
                        "s = Shape(v); z = Shape(late); return y, u");
}

static void test_guards_see_the_operand_its_aliases_and_its_chain(void **state)
{
    (void)state;
    static const char *const truths[] = {
        "readers = 4 AND later_readers = 1",
        "NOT is_output AND NOT is_input AND NOT is_constant AND result_is_output",
        "dtype = 'float32' AND rank = 2 AND elements = 6 AND bytes = 24 AND fits AND same_size",
        "op = 'Elu' AND domain = '' AND format = 'onnx' AND inputs = 1 AND slot = 0",
        "position = 6 AND producer = 4 AND producer_op = 'Reshape'",
        "alias_readers = 6 AND alias_later_readers = 2 AND alias_is_output",
        "NOT alias_is_input AND NOT alias_is_constant AND NOT makes_view AND is_view",
        "root_readers = 1 AND NOT (root_is_output OR root_is_input OR root_is_constant)",
        "(SELECT op FROM operands WHERE tensor = root) = 'Abs'",
        "(SELECT is_output FROM operands WHERE tensor = base)",
        "(SELECT count(DISTINCT position) FROM operands WHERE tensor = this.tensor) = 3",
        "attribute(position, 'alpha', 1) = 0.5 AND attribute(position, 'beta', 7) = 7",
    };
    for (size_t i = 0; i < MR_COUNT(truths); i++) {
        char opposite[256];
        (void)snprintf(opposite, sizeof opposite, "NOT (%s)", truths[i]);
        assert_string_equal(verdict_when(truths[i]), "output-overwritten y");
        assert_string_equal(verdict_when(opposite), "");
    }
}

static void test_an_unknown_guard_never_protects(void **state)
{
    (void)state;
    static const char graph[] = "input x: float32[4]; t = Exp(x); y = Neg(t); return y, t";
#define BEFORE_OVERWRITE(effect, when)                                   \
    "{`rules`: [{`ops`: [`Neg`], `effect`: `" effect "`, `when`: `" when \
    "`}, {`ops`: [`Neg`], `effect`: `overwrite`}]}"
    assert_string_equal(verdict_when("NULL"), "output-overwritten y?");
    assert_string_equal(verdict_when("NULL AND readers = 1"), "");
    assert_string_equal(test_verdict(BEFORE_OVERWRITE("copy", "true"), graph), "");
    assert_string_equal(test_verdict(BEFORE_OVERWRITE("none", "true"), graph), "");
    assert_string_equal(test_verdict(BEFORE_OVERWRITE("copy", "NULL"), graph),
                        "output-overwritten y?");
    assert_string_equal(test_verdict(BEFORE_OVERWRITE("none", "NULL"), graph),
                        "output-overwritten y?");
}

#define FITTING(slot) "{`ops`: [`Sum`], `effect`: `overwrite`, `input`: " slot ", `when`: `fits`}"
#define THREE_SIZES                                                  \
    "input p: float32[P]; input q: float32[Q]; input r: float32[R];" \
    "a = Exp(p); b = Exp(q); c = Exp(r); y = Sum(a, b, c);"

static void test_an_unknown_guard_hides_no_later_rule(void **state)
{
    (void)state;
    static const char *const targets[] = {
        "{`rules`: [" FITTING("0") "," FITTING("1") "," FITTING("2") "]}",
        "{`rules`: [" FITTING("`any`") "]}"};
    for (size_t i = 0; i < MR_COUNT(targets); i++) {
        assert_string_equal(test_verdict(targets[i], THREE_SIZES "return y"), "");
        assert_string_equal(test_verdict(targets[i], THREE_SIZES "return y, b"),
                            "output-overwritten y?");
        assert_contains(test_evidence(targets[i], THREE_SIZES "return y, c"), " c -");
        assert_contains(test_evidence(targets[i], THREE_SIZES "return y, a, c"), " a -");
    }
    assert_string_equal(test_verdict("acl", "input p: float32[P]; input q: float32[Q]; a = Exp(p);"
                                            "b = Exp(q); y = Add(a, b); z = Neg(b); return y, z"),
                        "stale-read y?");

    static const char graph[] = "input x: float32[4]; t = Exp(x); y = Neg(t); return y, t";
    assert_string_equal(test_verdict(BEFORE_OVERWRITE("view", "NULL"), graph),
                        "output-overwritten y?");
    assert_string_equal(test_verdict(BEFORE_OVERWRITE("view", "true"), graph), "");
}

static void test_a_model_can_declare_the_effects_of_single_nodes(void **state)
{
    (void)state;
    static const char target[] =
        "{`rules`: [{`ops`: [`aten.*`], `effect`: `overwrite`,"
        "`input`: `any`, `when`: `attribute(position, 'out', -1) = slot`}]}";
    assert_string_equal(test_evidence(target, "input x: float32[4]; t = Exp(x);"
                                              "a = aten.add(x, t); y = aten.add(x, t, out=1);"
                                              "declare y: float32[4]; return a, y, t"),
                        "output-overwritten y t -");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_slip_is_refused_by_name),
        cmocka_unit_test(test_layout_does_not_change_a_definition),
        cmocka_unit_test(test_a_guard_that_never_ends_is_stopped),
        cmocka_unit_test(test_guards_see_the_operand_its_aliases_and_its_chain),
        cmocka_unit_test(test_an_unknown_guard_never_protects),
        cmocka_unit_test(test_an_unknown_guard_hides_no_later_rule),
        cmocka_unit_test(test_a_model_can_declare_the_effects_of_single_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
