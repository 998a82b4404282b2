/* What stateful models need of a target: several results in place, bindings, distinct outputs,
 * folded constants, and bodies that hand tensors through. Each unsafe graph has a safe neighbour.
 */
#include <string.h>

#include "tests/support/verdict.h"
#include "verify/hazards/target.h"

#define assert_evidence(target, graph, want) assert_string_equal(test_evidence(target, graph), want)

#define VIEWS "{`ops`: [`Reshape`, `Identity`, `Slice`, `Split`, `Transpose`], `effect`: `view`}"
#define WRITES "{`ops`: [`Neg`], `effect`: `overwrite`}"
#define STATE "input x: float32[4,4]; input h_in: float32[4,4];"
#define FLOW "input c: bool[]; input x: float32[4,4]; t = Sin(x); s = Cos(x);"
#define BODY \
    "body={ input i: int64[]; input go: bool[]; input p: float32[4,4]; input q: float32[4,4];"

static const char bound[] = "{`bound`: {`*_out`: `*_in`}, `rules`: [" VIEWS "," WRITES "]}";

static void test_each_result_takes_its_own_rule(void **state)
{
    (void)state;
    static const char caches[] =
        "{`rules`: [{`ops`: [`x.Attend`], `effect`: `overwrite`, `input`: 0, `result`: 1, `vouch`: "
        "true},"
        "{`ops`: [`x.Attend`], `effect`: `overwrite`, `input`: 1, `result`: 2, `vouch`: true}]}";
    assert_evidence(caches, FLOW "o, k, v = x.Attend(t, s); return o, k, v", "");
    assert_evidence(caches, FLOW "o, k, v = x.Attend(t, s); y = Abs(s); return o, y",
                    "stale-read o s y");
    assert_evidence(caches, FLOW "o, k, v = x.Attend(t, s); y = Add(t, s); return o, y",
                    "stale-read o t y, stale-read o s y");
    assert_evidence(caches, FLOW "o, k, v = x.Attend(t, t); return o",
                    "operand-overlap o t o, operand-overlap o t o");
}

static void test_whatever_makes_a_bound_output_writes_its_input(void **state)
{
    (void)state;
    assert_evidence(bound, STATE "y = Sub(x, h_in); h_out = Tanh(y); return y, h_out", "");
    assert_evidence(bound, STATE "h_out = Tanh(x); y = Sub(x, h_in); return y, h_out",
                    "stale-read h_out h_in y");
    assert_evidence(bound, STATE "h_out = Add(x, h_in); return h_out", "");
    assert_evidence(bound, STATE "h_out = MatMul(x, h_in); return h_out",
                    "operand-overlap h_out h_in h_out");
    assert_evidence(bound, STATE "h_out = Transpose(h_in); return h_out",
                    "operand-overlap h_out h_in h_out");
    assert_evidence(bound, STATE "h_out = Identity(h_in); y = Abs(h_in); return y, h_out", "");
    assert_evidence(bound, STATE "h_out = Concat(h_in, x, axis=0); return h_out",
                    "does-not-fit h_out h_in -, operand-overlap h_out h_in h_out");
}

static void test_a_binding_damages_what_was_written_over_its_input(void **state)
{
    (void)state;
    assert_evidence(bound, STATE "a = Neg(h_in); h_out = Tanh(a); return h_out", "");
    assert_evidence(bound, STATE "a = Neg(h_in); h_out = Tanh(a); y = Abs(a); return y, h_out",
                    "stale-read h_out a y");
}

static void test_a_binding_of_unknown_size_is_no_finding(void **state)
{
    (void)state;
    assert_evidence(bound,
                    "input x: float32[N,4]; input h_in: float32[N,4]; a = Neg(h_in); h_out = "
                    "Add(a, x); return h_out",
                    "");
}

static void test_outputs_are_distinct_element_by_element(void **state)
{
    (void)state;
    static const char distinct[] =
        "{`distinct_outputs`: true, `owns_inputs`: true, `bound`: {`h_out`: `h_in`},"
        "`rules`: [" VIEWS "," WRITES "]}";
    assert_evidence(distinct, STATE "t = Sin(x); a, b = Split(t, num_outputs=2); return a, b", "");
    assert_evidence(distinct, STATE "t = Sin(x); a, b = Split(t, num_outputs=2); return t, b",
                    "output-aliased a t -");
    assert_evidence(distinct, STATE "y = Sin(x); return y, y", "output-aliased y y -");
    assert_evidence(distinct, STATE "y = Neg(x); return y", "output-aliased y x -");
    assert_evidence(distinct, STATE "h_out = Neg(h_in); return h_out", "");
    assert_evidence(distinct, STATE "h_out = Abs(x); y = Identity(h_out); return h_out, y",
                    "output-aliased y h_in -");
}

static void test_what_follows_from_weights_and_fixed_shapes_is_folded(void **state)
{
    (void)state;
    static const char folds[] =
        "{`folds_constants`: true, `rules`: [{`ops`: [`Add`], `effect`: `overwrite`}]}";
    static const char guarded[] = "{`folds_constants`: true, `rules`: [{`ops`: [`Add`], `effect`: "
                                  "`overwrite`, `when`: `NOT is_constant`}]}";
#define FOLDED "input x: float32[4]; const w: float32[4]; a = Add(w, w); y = Add(a, x); return y"
#define ZEROS_LIKE "n = Shape(x); z = ConstantOfShape(n); y = Add(z, x); return y"
    assert_evidence(folds, FOLDED, "constant-overwritten y a -");
    assert_evidence(guarded, FOLDED, "");
    assert_evidence(folds, "input x: float32[4];" ZEROS_LIKE, "constant-overwritten y z -");
    assert_null(strstr(test_verdict(folds, "input x: float32[N];" ZEROS_LIKE), "constant"));
}

static void test_a_loop_writes_its_carried_values_back_in_order(void **state)
{
    (void)state;
    static const char loops[] = "{`rules`: [{`ops`: [`Loop`], `effect`: `overwrite`, `input`: "
                                "`any`, `when`: `slot >= 2`, `vouch`: true}]}";
#define LOOP FLOW "a, b = Loop(2, _, t, s, " BODY
    assert_evidence(loops, LOOP "q2 = Sin(p); p2 = Sin(x); return go, p2, q2 }); return a, b", "");
    assert_evidence(loops, LOOP "p2 = Sin(x); q2 = Sin(p); return go, p2, q2 }); return a, b",
                    "stale-read p2 p q2");
    assert_evidence(loops, LOOP "return go, q, p }); return a, b", "operand-overlap a p a");
    assert_evidence(loops, LOOP "return go, q, x }); return a, b", "");
    assert_evidence(loops, LOOP "q2 = Add(q, s); return go, p, q2 }); return a, b",
                    "operand-overlap a s a");
    assert_evidence(loops, LOOP "return go, p, q }); y = Abs(s); return a, b, y",
                    "stale-read a s y");
}

static void test_a_body_hands_through_whichever_tensor_it_may(void **state)
{
    (void)state;
    static const char passes[] =
        "{`rules`: [{`ops`: [`If`, `Loop`], `effect`: `view`}," WRITES "]}";
#define EITHER FLOW "r = If(c, then_branch={ return t }, else_branch={ return s }); u = Neg(r);"
    assert_evidence(passes, EITHER "return u", "");
    assert_evidence("{`rules`: [{`ops`: [`*`], `effect`: `view`, `input`: `any`, `when`: "
                    "`attribute(position, 'aliases', -1) = slot`}," WRITES "]}",
                    EITHER "y = Abs(t); return u, y", "");
    assert_evidence(passes, EITHER "y = Abs(t); return u, y", "stale-read u t y");
    assert_evidence(passes, EITHER "y = Abs(s); return u, y", "stale-read u s y");
    assert_evidence(
        passes,
        FLOW "r = If(c, then_branch={ n = Neg(t); return n }, else_branch={ return t }); return r",
        "");
    assert_evidence(
        passes, FLOW "a, b = Loop(2, _, t, t, " BODY "return go, p, s }); u = Neg(s); return b, u",
        "output-overwritten u b -");
    assert_evidence(
        passes, FLOW "a, b = Loop(2, _, t, s, " BODY "return go, q, p }); u = Neg(s); return a, u",
        "output-overwritten u? a -");
    /* Each may be s, but never both. */
    assert_evidence(passes,
                    FLOW "a, b = If(c, then_branch={ return t, s }, else_branch={ return s, t });"
                         "u = Neg(a); return u, b",
                    "output-overwritten u? b -, output-overwritten u? b -");
    /* Of a transposed tensor it is a copy, and so a read. */
    assert_evidence(
        "{`rules`: [{`ops`: [`If`, `Transpose`, `Reshape`], `effect`: `view`}," WRITES "]}",
        "input x: float32[3,3]; input c: bool[]; t = Abs(x);"
        "r = If(c, then_branch={ v = Transpose(t); return v }, else_branch={ return t });"
        "u = Neg(t); y = Reshape(r, [9]); return u",
        "stale-read u? r y");
}

static void test_a_guard_does_not_know_what_differs_between_runs(void **state)
{
    (void)state;
    static const char guarded[] =
        "{`rules`: [{`ops`: [`If`, `Transpose`, `Reshape`], `effect`: `view`},"
        "{`ops`: [`Neg`], `effect`: `overwrite`, `when`: `NOT is_view`}]}";
#define RESHAPED "y = Reshape(a, [-1]); u = Neg(y); z = Abs(y); return u, z"
    /* y is a copy, which Neg overwrites, whenever a is the transposed tensor. */
    static const char *const unsafe[] = {
        FLOW "a = If(c, then_branch={ return s },"
             "else_branch={ v = Transpose(t); return v });" RESHAPED,
        FLOW "a = If(c, then_branch={ return t },"
             "else_branch={ v = Transpose(t); return v });" RESHAPED,
        FLOW "a, b = If(c, then_branch={ v = Transpose(t); return v, s },"
             "else_branch={ w = Transpose(t); return s, w });" RESHAPED,
        "input x: float32[N,4]; t = Sin(x); a = Transpose(t);" RESHAPED,
    };
    for (size_t i = 0; i < MR_COUNT(unsafe); i++)
        assert_non_null(strstr(test_evidence(guarded, unsafe[i]), "stale-read u? y z"));
    assert_evidence(guarded,
                    FLOW "a = If(c, then_branch={ return s }, else_branch={ return t });" RESHAPED,
                    "");
}

static void collect(void *context, const char *message)
{
    mr_text_format(context, "%s\n", message);
}

static void assert_notice(const char *rules, const char *want)
{
    mr_text json = {0};
    mr_text notices = {0};
    mr_target *target = NULL;
    mr_text_format(&json, "{`rules`: [%s]}", rules);
    for (char *c = strchr(json.bytes, '`'); c; c = strchr(c, '`'))
        *c = '"';
    assert_ok(mr_target_is_built_in(rules)
                  ? mr_target_open(&target, NULL, rules, &test_error)
                  : mr_target_parse(&target, json.bytes, "t", &test_error));
    mr_target_notice_dead_rules(target, &(mr_observer){.notice = collect, .context = &notices});
    if (*want)
        assert_contains(mr_text_string(&notices), want);
    else
        assert_string_equal(mr_text_string(&notices), "");
    mr_target_free(target);
    mr_text_free(&json);
    mr_text_free(&notices);
}

static void test_a_rule_that_can_never_apply_draws_a_notice(void **state)
{
    (void)state;
#define RULE(op, effect, more) "{`ops`: [`" op "`], `effect`: `" effect "`" more "}"
    assert_notice(RULE("x.Op", "overwrite", "") "," RULE("x.Op", "overwrite", ", `input`: 1"),
                  "its 'result'");
    assert_notice(
        RULE("x.Op", "overwrite", "") "," RULE("x.Op", "overwrite", ", `input`: 1, `result`: 1"),
        "");
    assert_notice(RULE("*", "none", "") "," RULE("Relu", "take", ""),
                  "rule 2 can never apply to Relu");
    assert_notice(RULE("*", "none", ", `when`: `fits`") "," RULE("Relu", "take", ""), "");
    assert_notice(RULE("Relu", "overwrite", ", `input`: 1"), "no such operand");
    assert_notice(RULE("Relu", "overwrite", ", `result`: 1"), "no such result");
    assert_notice(RULE("x.Op", "overwrite", ", `input`: `any`"), "its 'result'");
    assert_notice(RULE("x.Op", "overwrite", ", `input`: `any`, `result`: 0"), "");
    assert_notice(RULE("Add", "overwrite", ", `input`: `any`"), "");
    assert_notice(RULE("Loop", "overwrite", ", `input`: `any`"), "");
    assert_notice(RULE("Add", "place", ""), "only a concatenation");
    assert_notice(RULE("If", "overwrite", ""), "the condition");

    mr_arena arena = {0};
    const char **names = NULL;
    size_t count = 0;
    assert_ok(mr_target_names(&names, &count, &arena, NULL, &test_error));
    for (size_t i = 0; i < count; i++)
        assert_notice(names[i], "");
    mr_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_result_takes_its_own_rule),
        cmocka_unit_test(test_whatever_makes_a_bound_output_writes_its_input),
        cmocka_unit_test(test_a_binding_damages_what_was_written_over_its_input),
        cmocka_unit_test(test_a_binding_of_unknown_size_is_no_finding),
        cmocka_unit_test(test_outputs_are_distinct_element_by_element),
        cmocka_unit_test(test_what_follows_from_weights_and_fixed_shapes_is_folded),
        cmocka_unit_test(test_a_loop_writes_its_carried_values_back_in_order),
        cmocka_unit_test(test_a_body_hands_through_whichever_tensor_it_may),
        cmocka_unit_test(test_a_guard_does_not_know_what_differs_between_runs),
        cmocka_unit_test(test_a_rule_that_can_never_apply_draws_a_notice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
