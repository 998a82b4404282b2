/* The kinds of hazard, beyond tests/data/hazards: each unsafe graph has a safe neighbour. */
#include "tests/support/verdict.h"

#define START "input x: float32[4,4]; const w: float32[4,4]; t = MatMul(x, w);"
#define BATCHED "input x: float32[N,4]; const w: float32[4,4]; t = MatMul(x, w);"
#define FLOW "input c: bool[]; input n: int64[];" START

#define VIEWS \
    "{`ops`: [`Reshape`, `Identity`, `Slice`, `Split`, `Transpose`, `Expand`], `effect`: `view`}"
#define WRITES \
    "{`ops`: [`Neg`, `Add`, `Cast`, `MatMul`], `effect`: `overwrite`, `when`: `NOT is_input`}"
#define PLACES "{`ops`: [`Concat`], `effect`: `place`}"
#define TARGET(rules) "{`rules`: [" rules "]}"

static const char stored[] = TARGET(VIEWS "," WRITES);
static const char any[] = "{`order`: `any`, `rules`: [" VIEWS "," WRITES "]}";
static const char takes[] = TARGET(VIEWS ", {`ops`: [`Neg`, `Add`], `effect`: `take`}");
static const char places[] = TARGET(VIEWS "," WRITES "," PLACES);

#define assert_verdict(target, graph, want) assert_string_equal(test_verdict(target, graph), want)
#define assert_evidence(target, graph, want) assert_string_equal(test_evidence(target, graph), want)

static void test_a_row_names_the_first_reader_and_its_alias(void **state)
{
    (void)state;
    assert_evidence(stored,
                    START "v = Transpose(t); a = Neg(t); b = Tanh(v); d = Tanh(t); return a",
                    "stale-read a v b");
    assert_evidence(stored, START "v = Transpose(t); a = Neg(t); b = Tanh(t); return a, b, v",
                    "output-overwritten a v -, stale-read a t b");
}

static void test_a_view_that_nobody_uses_is_no_read(void **state)
{
    (void)state;
    assert_verdict(stored, START "a = Neg(t); v = Transpose(t); s = Shape(v); return a, s", "");
}

static void test_a_reshape_that_strides_cannot_express_is_a_copy(void **state)
{
    (void)state;
    assert_verdict(stored, START "v = Transpose(t); r = Reshape(v, [16]); a = Neg(r); return a, t",
                   "");
    assert_verdict(stored,
                   START "v = Transpose(t); r = Reshape(v, [2,2,4]); a = Neg(r); return a, t",
                   "output-overwritten a");
    assert_evidence(stored, START "v = Transpose(t); a = Neg(t); r = Reshape(v, [16]); return a, r",
                    "stale-read a v r");
}

static void test_an_overwrite_keeps_the_layout_of_its_operand(void **state)
{
    (void)state;
    assert_verdict(stored,
                   START "v = Transpose(t); a = Neg(v); r = Reshape(a, [16]); b = Neg(r);"
                         "return a, b",
                   "");
}

static void test_overlap_is_exact_through_a_reshape_and_steps(void **state)
{
    (void)state;
#define EVERY_FIFTH START "f = Reshape(t, [16]); d = Slice(f, [0], [16], [0], [5]); a = Neg(d);"
    assert_verdict(stored, EVERY_FIFTH "s = Slice(t, [0,2], [2,4]); return a, s", "");
    assert_verdict(stored, EVERY_FIFTH "s = Slice(t, [0,2], [3,4]); return a, s",
                   "output-overwritten a");
    assert_verdict(stored, EVERY_FIFTH "s = Slice(f, [13], [0], [0], [-5]); return a, s", "");
}

static void test_operands_that_meet_only_in_step_are_safe(void **state)
{
    (void)state;
#define ROW START "v = Transpose(t); r = Slice(t, [0], [1], [0]);"
    assert_verdict(stored, ROW "k = Slice(v, [0], [1], [0]); y = Add(r, k); return y", "");
    assert_verdict(stored, ROW "k = Slice(v, [1], [2], [0]); y = Add(r, k); return y",
                   "operand-overlap y");
}

static void test_empty_tensors_are_never_damaged(void **state)
{
    (void)state;
    assert_verdict(stored, START "e = Slice(t, [2], [2], [0]); a = Neg(e); return a, e, t", "");
    assert_verdict(stored, START "e = Slice(t, [2], [2], [0]); a = Neg(t); return a, e", "");
}

static void test_a_kernel_that_reads_elsewhere_needs_the_rules_word(void **state)
{
    (void)state;
    static const char graph[] = START "y = Softmax(t); return y";
    assert_verdict(TARGET("{`ops`: [`Softmax`], `effect`: `overwrite`}"), graph,
                   "operand-overlap y");
    assert_verdict(TARGET("{`ops`: [`Softmax`], `effect`: `overwrite`, `vouch`: true}"), graph, "");
    assert_verdict(TARGET("{`ops`: [`Softmax`], `effect`: `take`}"), graph, "");
}

static void test_room_is_counted_in_bits(void **state)
{
    (void)state;
    assert_verdict(stored, START "y = Cast(t, to=11); return y", "does-not-fit y");
    assert_verdict(stored, START "y = Cast(t, to=10); return y", "");
    assert_verdict(stored, START "e = Slice(t, [1], [1]); y = Cast(e, to=11); return y", "");
}

static void test_a_take_clobbers_even_shape_queries_and_views(void **state)
{
    (void)state;
    assert_verdict(takes, START "a = Neg(t); s = Shape(t); return a, s", "stale-read a");
    assert_verdict(takes, START "s = Shape(t); a = Neg(t); return a, s", "");
    assert_verdict(takes, START "a = Neg(t); v = Transpose(t); return a", "stale-read a");
}

static void test_a_copy_takes_no_rule_and_reads_only_the_shapes_of_the_rest(void **state)
{
    (void)state;
    assert_verdict(TARGET("{`ops`: [`*`], `effect`: `view`, `when`: `op <> 'Neg'`},"
                          "{`ops`: [`Neg`], `effect`: `overwrite`}"),
                   "input x: float32[4]; k = Copy(x); a = Neg(k); return a", "");
    assert_verdict(stored, START "a = Neg(t); k = Copy(a, t); return k", "");
}

static void test_a_race_needs_a_reader_that_is_no_ancestor(void **state)
{
    (void)state;
    assert_verdict(any, START "b = Tanh(t); d = Tanh(b); e = Tanh(d); y = Add(t, e); return y", "");
    assert_evidence(any, START "b = Tanh(t); d = Exp(t); y = Add(t, b); return y, d", "race y t d");
    assert_verdict(any, START "b = Tanh(t); s = Shape(b); v = Reshape(t, s); y = Neg(v); return y",
                   "");
}

static void test_an_ancestor_counts_through_any_of_its_readers(void **state)
{
    (void)state;
#define FORK START "b = Tanh(t); aside = Exp(b); d = Tanh(b); e = Tanh(d);"
    assert_verdict(any, FORK "y = Add(t, e); return y, aside", "");
    assert_evidence(any, FORK "late = Exp(t); y = Add(t, e); return y, aside, late",
                    "race y t late");
}

static void test_opposite_branches_do_not_conflict(void **state)
{
    (void)state;
#define BRANCHES \
    FLOW "y = If(c, then_branch={ a = Neg(t); return a }, else_branch={ b = Neg(t); return b });"
    assert_verdict(any, BRANCHES "return y", "");
    assert_evidence(stored, BRANCHES "z = Tanh(t); return y, z",
                    "stale-read a t z, stale-read b t z");
    assert_verdict(stored, BRANCHES "return y, t", "output-overwritten a, output-overwritten b");
}

static void test_a_capture_is_a_read_by_the_enclosing_node(void **state)
{
    (void)state;
#define READER "y = If(c, then_branch={ b = Tanh(t); return b }, else_branch={ return t });"
    assert_evidence(stored, FLOW "a = Neg(t);" READER "return a, y", "stale-read a t y");
    assert_verdict(stored, FLOW READER "a = Neg(t); return a, y", "");
    assert_evidence(any, FLOW READER "a = Neg(t); return a, y", "race a t y");
    assert_verdict(any, FLOW READER "a = Add(t, y); return a", "");
    assert_verdict(any,
                   FLOW "b = Tanh(t); y = If(c, then_branch={ a = Neg(t); return a },"
                        "else_branch={ return b }); return y",
                   "");
}

static void test_a_body_has_outputs_of_its_own(void **state)
{
    (void)state;
    assert_verdict(stored,
                   FLOW "y = If(c, then_branch={ a = Tanh(t); b = Neg(a); return a },"
                        "else_branch={ return t }); return y",
                   "output-overwritten b");
}

static void test_a_loop_reads_what_it_captures_in_every_round(void **state)
{
    (void)state;
#define LOOP(body)                                                                                 \
    FLOW                                                                                           \
        "y = Loop(n, c, w, body={ input i: int64[]; input go: bool[]; input s: float32[4,4];" body \
        "return go, r }); return y"
    assert_evidence(stored, LOOP("r = Add(t, s);"), "stale-read r t r");
    assert_verdict(stored, LOOP("r = Add(s, t);"), "");
    assert_verdict(stored, LOOP("u = Tanh(t); r = Add(u, s);"), "");
    assert_verdict(
        stored, LOOP("r = If(go, then_branch={ a = Neg(t); return a }, else_branch={ return s });"),
        "stale-read a");
    assert_verdict(stored,
                   LOOP("u = Tanh(s); r = If(go, then_branch={ a = Neg(u); return a },"
                        "else_branch={ return u });"),
                   "");
    assert_verdict(stored,
                   START "u = Slice(t, [0], [1], [0]); y = Scan(x, num_scan_inputs=1, body={"
                         "input row: float32[4]; r = Add(u, row); return r }); return y",
                   "stale-read r");
}

static void test_a_tensor_has_one_address(void **state)
{
    (void)state;
#define PARTS START "u = Tanh(t); v = Exp(t);"
    assert_verdict(places, PARTS "a = Concat(t, u, axis=1); y = Concat(a, v, axis=1); return y, t",
                   "");
    assert_verdict(places, PARTS "a = Concat(t, u, axis=0); b = Concat(t, v, axis=0); return a, b",
                   "placement-conflict b");
    assert_verdict(places, PARTS "y = Concat(t, t, axis=0); return y", "placement-conflict y");
    assert_verdict(places, PARTS "h = Cast(v, to=10); y = Concat(h, axis=0); return y",
                   "placement-conflict y");
    assert_evidence(places, PARTS "y = Concat(t, w, x, axis=0); return y",
                    "placement-conflict y w y");
    assert_verdict(places, PARTS "a, b = Split(t, [1,3]); y = Concat(a, b, axis=0); return y", "");
    assert_verdict(places, PARTS "a, b = Split(t, [1,3]); y = Concat(b, a, axis=0); return y",
                   "placement-conflict y");
}

static void test_a_placed_tensor_is_a_part_of_the_result(void **state)
{
    (void)state;
#define JOINED START "u = Tanh(t); k = Neg(u); j = Concat(t, k, axis=1);"
    assert_evidence(places, JOINED "a = Neg(j); z = Tanh(k); return a, z", "stale-read a k z");
    assert_evidence(places, JOINED "a = Neg(k); z = Tanh(j); return a, z", "stale-read a j z");
    assert_verdict(places, JOINED "a = Neg(k); z = Tanh(t); return a, z", "");
    assert_verdict(places, JOINED "s = Slice(j, [0], [4], [1]); a = Neg(s); return a, k", "");
    assert_verdict(places, JOINED "s = Slice(j, [0], [5], [1]); a = Neg(s); return a, k",
                   "output-overwritten a");
}

static void test_unknown_shapes_give_uncertain_findings(void **state)
{
    (void)state;
    assert_verdict(TARGET("{`ops`: [`Add`], `effect`: `overwrite`, `when`: `fits`}," WRITES),
                   BATCHED "y = Add(t, w); return y", "does-not-fit y?");
    assert_verdict(places, BATCHED "a = Add(t, w); b = Tanh(t); y = Concat(a, axis=0); return y, b",
                   "does-not-fit a?, stale-read a?, placement-conflict y?");
    assert_verdict(stored, BATCHED "a = Neg(t); b = Tanh(t); return a, b", "stale-read a?");
    assert_verdict(stored, BATCHED "a, b = Split(t, [2,2], axis=1); y = Neg(a); return y, b",
                   "output-overwritten y?");
    assert_verdict(stored,
                   "input e: int64[1];" START "s = Slice(t, [0], e); y = Neg(s); return y, t",
                   "output-overwritten y?");
    assert_verdict(stored,
                   "input e: int64[2];" START
                   "m = ReduceMean(t); s = Expand(m, e); y = Neg(s); return y",
                   "self-overlap y?");
    assert_verdict(stored, "input z: float32[M,4];" BATCHED "y = Add(t, z); return y",
                   "does-not-fit y?");
}

static void test_unknown_shapes_alone_are_no_finding(void **state)
{
    (void)state;
    assert_verdict(any, BATCHED "b = Tanh(t); y = Add(t, b); z = Add(y, y); return z", "");
    assert_verdict(stored, BATCHED "i = Identity(t); y = Add(t, i); return y", "");
    assert_verdict(stored, "input x: float32; t = Tanh(x); a = Neg(t); y = Add(a, 1.0); return y",
                   "");
    assert_verdict("inplace", "input z: float32[M,4];" BATCHED "y = Add(t, z); return y", "");
}

static void test_operators_that_the_engine_lacks_are_analysed(void **state)
{
    (void)state;
    static const char custom[] = TARGET("{`ops`: [`com.example.Op`], `effect`: `overwrite`}");
    assert_verdict("inplace", START "a = Relu(t); b = com.example.Op(t); return a, b",
                   "stale-read a");
    assert_verdict("inplace", START "u = com.example.Op(t); a = Relu(u); return a, u",
                   "output-overwritten a?");
    assert_verdict("inplace", START "a = com.example.Relu(t); return a, t", "");
    assert_verdict(custom, START "a = com.example.Op(t); declare a: float32[4,4]; return a, t",
                   "output-overwritten a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_row_names_the_first_reader_and_its_alias),
        cmocka_unit_test(test_a_view_that_nobody_uses_is_no_read),
        cmocka_unit_test(test_a_reshape_that_strides_cannot_express_is_a_copy),
        cmocka_unit_test(test_an_overwrite_keeps_the_layout_of_its_operand),
        cmocka_unit_test(test_overlap_is_exact_through_a_reshape_and_steps),
        cmocka_unit_test(test_operands_that_meet_only_in_step_are_safe),
        cmocka_unit_test(test_empty_tensors_are_never_damaged),
        cmocka_unit_test(test_a_kernel_that_reads_elsewhere_needs_the_rules_word),
        cmocka_unit_test(test_room_is_counted_in_bits),
        cmocka_unit_test(test_a_take_clobbers_even_shape_queries_and_views),
        cmocka_unit_test(test_a_copy_takes_no_rule_and_reads_only_the_shapes_of_the_rest),
        cmocka_unit_test(test_a_race_needs_a_reader_that_is_no_ancestor),
        cmocka_unit_test(test_an_ancestor_counts_through_any_of_its_readers),
        cmocka_unit_test(test_opposite_branches_do_not_conflict),
        cmocka_unit_test(test_a_capture_is_a_read_by_the_enclosing_node),
        cmocka_unit_test(test_a_body_has_outputs_of_its_own),
        cmocka_unit_test(test_a_loop_reads_what_it_captures_in_every_round),
        cmocka_unit_test(test_a_tensor_has_one_address),
        cmocka_unit_test(test_a_placed_tensor_is_a_part_of_the_result),
        cmocka_unit_test(test_unknown_shapes_give_uncertain_findings),
        cmocka_unit_test(test_unknown_shapes_alone_are_no_finding),
        cmocka_unit_test(test_operators_that_the_engine_lacks_are_analysed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
