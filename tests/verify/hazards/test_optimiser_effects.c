/* What fuse and repack harm, and the patterns that their guards look for. */
#include <stdio.h>

#include "tests/support/verdict.h"
#include "verify/hazards/target.h"

#define START "input x: float32[2,4]; const w: float32[4,4]; t = MatMul(x, w);"
#define TARGET(rules) "{`rules`: [" rules "]}"
#define FUSE(more) "{`ops`: [`Relu`, `Mul`], `effect`: `fuse`" more "}"
#define REPACK "{`ops`: [`MatMul`], `effect`: `repack`, `input`: `any`}"
#define IDENTITY(effect) ", {`ops`: [`Identity`], `effect`: `" effect "`}"
#define IF(then, otherwise) \
    "input c: bool[]; y = If(c, then_branch={" then "}, else_branch={" otherwise "}); return y"

static void expect(const char *target, const char *graph, const char *want)
{
    assert_string_equal(test_verdict(target, graph), want);
}

static void test_a_fused_tensor_is_lost_to_every_other_use(void **state)
{
    (void)state;
    static const char fuse[] = TARGET(FUSE(""));
    expect(fuse, START "a = Relu(t); return a", "");
    expect(fuse, START "a = Relu(t); return a, t", "fused-away a");
    expect(fuse, START "s = Shape(t); a = Relu(t); return a, s", "fused-away a");
    expect(fuse, START "a = Relu(t);" IF("b = Neg(t); return b", "return a"), "fused-away a");
    expect(fuse, START "a = Mul(t, t); return a", "");
    assert_string_equal(test_evidence(fuse, START "b = Neg(t); a = Relu(t); return a, b"),
                        "fused-away a t b");
}

static void test_only_a_node_of_the_same_block_can_be_fused_with(void **state)
{
    (void)state;
    static const char fuse[] = TARGET(FUSE(""));
    expect(fuse, START "a = Relu(x); b = Relu(w); return a, b, t", "");
    expect(fuse, START IF("a = Relu(t); return a", "return t"), "");
}

static void test_a_repacked_constant_is_lost_to_every_other_slot(void **state)
{
    (void)state;
    expect(TARGET(REPACK), START "return t", "");
    expect(TARGET(REPACK), START "return t, w", "shared-constant t");
    expect(TARGET(REPACK), START "a = Neg(w); return t, a", "shared-constant t");
    expect(TARGET(REPACK), "const w: float32[4,4]; a = MatMul(w, w); return a",
           "shared-constant a, shared-constant a");
    expect(TARGET(REPACK),
           "const w: float32[4,4]; input x: float32[4,4];" IF("a = MatMul(x, w); return a",
                                                              "b = Neg(w); return b"),
           "shared-constant a");
}

static void test_these_effects_add_to_a_rule_unless_that_is_none(void **state)
{
    (void)state;
    static const char graph[] = START "a = Relu(t); return a, t";
    expect(TARGET("{`ops`: [`Relu`], `effect`: `overwrite`}," FUSE("")), graph,
           "fused-away a, output-overwritten a");
    expect(TARGET("{`ops`: [`Relu`], `effect`: `none`}," FUSE("")), graph, "");
    expect(TARGET(FUSE("") ", {`ops`: [`Relu`], `effect`: `copy`}"), graph, "");
}

/* PyTorch's exporter ties weights with an Identity. */
static void test_a_node_that_is_dropped_keeps_nothing_apart(void **state)
{
    (void)state;
    static const char fused[] = START "u = Identity(t); v = Identity(u); a = Relu(v); return a, t";
    static const char tied[] = START "v = Identity(w); a = MatMul(t, v); return a";
    expect(TARGET(FUSE("") IDENTITY("drop")), fused, "fused-away u");
    expect(TARGET(FUSE("") IDENTITY("view")), fused, "");
    expect(TARGET(FUSE("") IDENTITY("drop")), START "v = Identity(t); a = Relu(v); return a", "");
    expect(TARGET(REPACK IDENTITY("drop")), tied, "shared-constant t, shared-constant v");
    expect(TARGET(REPACK), tied, "shared-constant t");
    expect(TARGET(REPACK IDENTITY("drop")),
           "input x: float32[2,4]; const w: float32[4,4];"
           "v = Identity(w); a = MatMul(x, v); b = Neg(v); return a, b",
           "shared-constant a");
}

static void test_an_unknown_size_makes_a_finding_uncertain(void **state)
{
    (void)state;
    static const char graph[] = "input x: float32[N,4]; t = Neg(x); a = Relu(t); return a, t";
    expect(TARGET(FUSE(", `when`: `dim(tensor, 0) = 1`")), graph, "fused-away a?");
    expect(TARGET(FUSE(", `when`: `dim(tensor, -1) = 4 AND dim(tensor, 2) = 0`")), graph,
           "fused-away a");
    expect(TARGET(FUSE(", `when`: `dim(tensor, 1) = 1`")), graph, "");
}

static const char *target_matching(const char *pattern)
{
    static char target[512];
    snprintf(target, sizeof target,
             "{\"rules\": [{\"ops\": [\"*\"], \"effect\": \"fuse\", \"input\": \"any\", "
             "\"when\": \"readers = readers_in(tensor, '%s')\"}]}",
             pattern);
    return target;
}

static void test_a_pattern_counts_the_operands_that_join_its_nodes(void **state)
{
    (void)state;
    static const char swish[] = START "s = Sigmoid(t); a = Mul(s, t); return a, s, t";
    expect(target_matching("Mul(Sigmoid(v), v)"), swish, "fused-away a");
    expect(target_matching("Mul(v, Sigmoid(v))"), swish, "");
    expect(target_matching("Mul{v, Sigmoid(v)}"), swish, "fused-away a");
    expect(target_matching("Mul{v, Sigmoid(v)}"),
           START "s = Sigmoid(x); a = Mul(s, t); return a, s", "");
    expect(target_matching("Mul{const, Sigmoid()}"), swish, "");
    expect(target_matching("Mul{v=*(_, const), Sigmoid(v)}"), swish,
           "fused-away s, fused-away a, fused-away a");
    /* The first order of the inner pair fits until the last name is reached. */
    expect(target_matching("Sub(Add{p, q}, p)"), START "s = Add(x, t); a = Sub(s, t); return a, s",
           "fused-away a");
}

static void test_a_slip_in_a_pattern_is_found_when_the_target_is_read(void **state)
{
    (void)state;
    static const char *const slips[][2] = {{"Mul(x, Sigmoyd(x))", "did you mean 'Sigmoid'"},
                                           {"Mul(x, Sigmoid)", "an operator's operands"},
                                           {"Mul(x, Sigmoid(x)", "needs )"},
                                           {"Mul{x}", "two operands"},
                                           {"Mul(x, x=Neg(_))", "before it defines it"},
                                           {"Neg(x) y", "to end"},
                                           {"", "a name or an operator"}};
    for (size_t i = 0; i < MR_COUNT(slips); i++) {
        mr_target *target = NULL;
        assert_int_equal(mr_target_parse(&target, target_matching(slips[i][0]), "t", &test_error),
                         MR_INVALID);
        assert_contains(test_error.message, slips[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_fused_tensor_is_lost_to_every_other_use),
        cmocka_unit_test(test_only_a_node_of_the_same_block_can_be_fused_with),
        cmocka_unit_test(test_a_repacked_constant_is_lost_to_every_other_slot),
        cmocka_unit_test(test_these_effects_add_to_a_rule_unless_that_is_none),
        cmocka_unit_test(test_a_node_that_is_dropped_keeps_nothing_apart),
        cmocka_unit_test(test_an_unknown_size_makes_a_finding_uncertain),
        cmocka_unit_test(test_a_pattern_counts_the_operands_that_join_its_nodes),
        cmocka_unit_test(test_a_slip_in_a_pattern_is_found_when_the_target_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
