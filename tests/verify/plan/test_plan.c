/* Making and checking memory plans. Every tensor of WITH_T's shape has 64 bytes. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "tests/support/rewriting.h"
#include "verify/plan/plan.h"

#define FORK WITH_T "a = Neg(t); b = Tanh(t); y = Add(a, b); return y"
#define CHAIN WITH_T "a = Neg(t); y = Tanh(a); return y"
#define VIEWED WITH_T "v = Flatten(t); u = MatMul(x, w); y = MatMul(v, u); return y"
#define HALVES WITH_T "a, b = Split(t, [2, 2], axis=1); s = Sigmoid(b); y = Mul(a, s); return y"
#define STRIDED RULES(OVERWRITE("'Sigmoid', 'Mul', 'Add'") "," VIEW("'Split', 'Transpose'"))

static char found[1024];

/* Sets `found` to "kind tensor victim reader;" for each finding. */
static mr_status check(const char *rules, const char *text, const char *rows)
{
    mr_target *target = rewriting_target(rules);
    mr_graph *graph = rewriting_graph(text);
    mr_arena arena = {0};
    mr_plan plan;
    mr_finding *findings = NULL;
    size_t count = 0;
    const char *csv = mr_arena_format(&arena, "tensor,offset,size\n%s", rows);
    assert_ok(mr_file_write(test_path("plan.csv"), csv, strlen(csv), &test_error));
    assert_ok(mr_plan_read_csv(&plan, test_path("plan.csv"), &test_error));
    const mr_status status =
        mr_plan_check(&findings, &count, &arena, &plan, graph, target, &test_error);
    found[0] = '\0';
    for (const mr_finding *f = findings; f && f < findings + count; f++)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%s %s %s %s;", f->kind,
                 f->certain ? "" : "?", f->tensor->name, f->victim->name,
                 f->reader ? f->reader->name : "-");
    mr_plan_free(&plan);
    mr_arena_free(&arena);
    mr_graph_free(graph);
    mr_target_free(target);
    return status;
}

#define assert_finds(rules, text, rows, findings) \
    do {                                          \
        assert_ok(check(rules, text, rows));      \
        assert_string_equal(found, findings);     \
    } while (0)

static void test_bytes_are_free_after_the_last_read(void **state)
{
    (void)state;
    assert_finds("none", FORK, "t,0,64\na,64,64\nb,128,64\ny,0,64", "");
    assert_finds("none", FORK, "t,0,64\na,64,64\nb,127,64\ny,0,64", "lifetime-overlap b a y;");
    assert_finds("none", FORK, "t,0,64\na,0,64\nb,128,64\ny,64,64", "lifetime-overlap a t a;");
}

static size_t fault_count(const mr_plan_entry *entries, size_t count)
{
    mr_target *target = rewriting_target("none");
    mr_graph *graph = rewriting_graph(FORK);
    mr_plan plan = {.origin = "plan", .partial = true};
    mr_finding *findings = NULL;
    for (size_t i = 0; i < count; i++)
        assert_true(mr_plan_add(&plan, entries[i]));
    assert_ok(mr_plan_check(&findings, &count, &plan.arena, &plan, graph, target, &test_error));
    mr_plan_free(&plan);
    mr_graph_free(graph);
    mr_target_free(target);
    return count;
}

static void test_arenas_are_apart_and_a_self_scheduled_node_spares_only_itself(void **state)
{
    (void)state;
    mr_plan_entry entries[] = {{.tensor = "t", .size_bytes = 64},
                               {.tensor = "b", .size_bytes = 64}};
    assert_int_equal(fault_count(entries, 2), 1);
    entries[1].arena = 1;
    assert_int_equal(fault_count(entries, 2), 0);
    entries[1] = (mr_plan_entry){.tensor = "b", .size_bytes = 64, .over_operands = true};
    assert_int_equal(fault_count(entries, 2), 0);
    entries[1].tensor = "a"; /* b still reads t afterwards */
    assert_int_equal(fault_count(entries, 2), 1);
    entries[1].tensor = "x"; /* as in a Vela model, whose output replaces its input */
    entries[1].over_operands = false;
    assert_int_equal(fault_count(entries, 2), 1);
    entries[0].over_operands = true;
    assert_int_equal(fault_count(entries, 2), 0);
}

static void test_offsets_beyond_a_float_are_exact(void **state)
{
    (void)state;
    assert_finds("none", CHAIN, "t,5000000000,64\na,5000000064,64\ny,5000000000,64", "");
    assert_finds("none", CHAIN, "t,5000000000,64\na,5000000063,64\ny,0,64",
                 "lifetime-overlap a t a;");
}

static void test_in_place_needs_the_target_the_same_offset_and_a_dead_operand(void **state)
{
    (void)state;
    assert_finds("inplace", CHAIN, "t,0,64\na,0,64\ny,0,64", "");
    assert_finds("none", CHAIN, "t,0,64\na,0,64\ny,64,64", "lifetime-overlap a t a;");
    assert_finds("inplace", CHAIN, "t,0,64\na,4,64\ny,4,64", "lifetime-overlap a t a;");
    assert_finds("inplace", FORK, "t,0,64\na,0,64\nb,64,64\ny,0,64", "lifetime-overlap a t b;");
    assert_finds("inplace", FORK, "t,0,64\na,64,64\nb,0,64\ny,64,64", "");
}

static void test_in_place_is_refused_where_the_node_reads_other_positions(void **state)
{
    (void)state;
    assert_finds(STRIDED, WITH_T "v = Transpose(t); y = Add(t, v); return y", "t,0,64\ny,0,64",
                 "lifetime-overlap y t y;");
}

static void test_view_keeps_its_base_alive(void **state)
{
    (void)state;
    assert_finds("inplace", VIEWED, "t,0,64\nv,0,64\nu,64,64\ny,128,64", "");
    assert_finds("inplace", VIEWED, "t,0,64\nv,0,0\nu,0,64\ny,128,64", "lifetime-overlap u v y;");
    assert_finds("inplace", VIEWED, "t,0,64\nu,0,64\ny,128,64", "lifetime-overlap u v y;");
    assert_finds("none", VIEWED, "t,0,64\nv,0,64\nu,64,64\ny,128,64", "lifetime-overlap v t v;");
}

static void test_view_with_bytes_of_its_own_is_a_copy(void **state)
{
    (void)state;
    const char *text = WITH_T "v = Flatten(t); a = Neg(t); y = Add(a, v); return y";
    assert_finds("inplace", text, "t,0,64\nv,64,64\na,0,64\ny,0,64", "");
    assert_finds("inplace", text, "t,0,64\nv,0,64\na,0,64\ny,64,64", "lifetime-overlap a v y;");
}

static void test_interleaved_views_are_written_in_place(void **state)
{
    (void)state;
    assert_finds(STRIDED, HALVES, "t,0,64\na,0,56\nb,8,56\ns,8,56\ny,0,56", "");
    assert_finds(STRIDED, HALVES, "t,0,64\ns,0,32\ny,64,32", "lifetime-overlap s b s;");
}

static void test_outputs_inputs_and_weights_live_to_the_end(void **state)
{
    (void)state;
    const char *rows = "x,0,64\nt,64,64\na,0,64\ny,64,64";
    assert_finds("none", CHAIN, rows, "lifetime-overlap a x -;");
    assert_finds("'owns_inputs': true, 'rules': []", CHAIN, rows, "");
    assert_finds("none", CHAIN, "w,0,64\nt,64,64\na,0,64\ny,64,64", "lifetime-overlap a w -;");
    assert_finds("none", CHAIN ", t", "t,0,64\na,64,64\ny,0,64", "lifetime-overlap y t -;");
    assert_finds("none", CHAIN, "x,0,64\nw,32,64\nt,128,64\na,192,64\ny,128,64",
                 "lifetime-overlap w x -;");
}

static void test_unread_results_are_written_and_shapes_read_nothing(void **state)
{
    (void)state;
    assert_finds("none", WITH_T "a, b = Split(t, [2, 2]); return a", "t,0,64\na,64,32\nb,64,32",
                 "lifetime-overlap b a -;");
    assert_finds("none", WITH_T "u = Neg(x); s = Shape(t); return u, s", "t,0,64\nu,0,64\ns,64,16",
                 "");
}

static void test_captured_tensor_is_read_by_the_owner(void **state)
{
    (void)state;
    assert_finds("none",
                 WITH_T "const c: bool[] = [1]; u = Neg(x); y = If(c, then_branch={ a = Neg(t); "
                        "return a }, else_branch={ b = Abs(u); return b }); return y",
                 "t,0,64\nu,0,64\ny,64,64", "lifetime-overlap u t y;");
}

static void test_any_order_frees_bytes_only_for_descendants(void **state)
{
    (void)state;
    const char *any = "'order': 'any', 'rules': []";
    const char *text = WITH_T "a = Neg(t); b = Tanh(a); u = Abs(x); y = Add(b, u); return y";
    assert_finds("none", text, "t,0,64\na,64,64\nb,128,64\nu,0,64\ny,192,64", "");
    assert_finds(any, text, "t,0,64\na,64,64\nb,128,64\nu,0,64\ny,192,64",
                 "lifetime-overlap u t -;");
    assert_finds(any, text, "t,0,64\na,64,64\nb,0,64\nu,128,64\ny,64,64", "");
}

static void test_size_must_be_enough(void **state)
{
    (void)state;
    assert_finds("none", CHAIN, "t,0,60\na,64,64\ny,0,64", "does-not-fit t t -;");
    assert_finds("none", "input x: float32[N]; y = Neg(x); return y", "y,0,64",
                 "does-not-fit? y y -;");
}

static void test_plan_must_match_the_model(void **state)
{
    (void)state;
    assert_fails(check("none", CHAIN, "t,0,64\nq,64,64"), MR_INVALID, "line 3: 'q' is no tensor");
    assert_fails(check("inplace", CHAIN, "t,0,64\ny,0,64"), MR_INVALID, "no place for 'a'");
    assert_fails(check("none", CHAIN, "t,0,64\nt,64,64"), MR_INVALID, "already been given");
    assert_fails(check("none", CHAIN, "t,9223372036854775800,64"), MR_INVALID, "out of range");
}

static void assert_plans(const char *rules, const char *text, int64_t arena_bytes, size_t in_place)
{
    mr_target *target = rewriting_target(rules);
    mr_graph *graph = rewriting_graph(text);
    mr_plan plan;
    mr_plan_summary summary;
    assert_ok(mr_plan_make(&plan, &summary, graph, target, 16, &test_error));
    assert_int_equal(summary.arena_bytes, arena_bytes);
    assert_int_equal(summary.lower_bound_bytes, arena_bytes);
    assert_int_equal(summary.in_place_count, in_place);
    for (size_t i = 0; i < plan.count; i++)
        assert_true(plan.entries[i].offset + plan.entries[i].size_bytes <= arena_bytes);
    mr_plan_free(&plan);
    mr_graph_free(graph);
    mr_target_free(target);
}

static void test_plans_work_in_place_wherever_that_is_safe(void **state)
{
    (void)state;
    assert_plans("inplace", CHAIN, 64, 2);
    assert_plans("none", CHAIN, 128, 0);
    assert_plans("inplace", FORK, 128, 2);
    assert_plans("'order': 'any'," RULES(OVERWRITE("'Neg', 'Tanh', 'Add'")), FORK, 192, 1);
    assert_plans(STRIDED, HALVES, 64, 2);
    assert_plans(STRIDED, HALVES ", b", 96, 1);
    assert_plans("inplace", "input x: float32[16]; y = Neg(x); return y", 64, 0);
    assert_plans(RULES("{'ops': ['Concat'], 'effect': 'place'}"),
                 WITH_T "u = Neg(x); y = Concat(t, u, axis=1); return y", 128, 0);
}

static void test_unknown_size_cannot_be_planned(void **state)
{
    (void)state;
    mr_target *target = rewriting_target("none");
    mr_graph *graph = rewriting_graph("input x: float32[N]; y = Neg(x); return y");
    mr_plan plan;
    mr_plan_summary summary;
    assert_fails(mr_plan_make(&plan, &summary, graph, target, 16, &test_error), MR_UNSUPPORTED,
                 "--dim");
    mr_plan_free(&plan);
    mr_graph_free(graph);
    mr_target_free(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bytes_are_free_after_the_last_read),
        cmocka_unit_test(test_arenas_are_apart_and_a_self_scheduled_node_spares_only_itself),
        cmocka_unit_test(test_offsets_beyond_a_float_are_exact),
        cmocka_unit_test(test_in_place_needs_the_target_the_same_offset_and_a_dead_operand),
        cmocka_unit_test(test_in_place_is_refused_where_the_node_reads_other_positions),
        cmocka_unit_test(test_view_keeps_its_base_alive),
        cmocka_unit_test(test_view_with_bytes_of_its_own_is_a_copy),
        cmocka_unit_test(test_interleaved_views_are_written_in_place),
        cmocka_unit_test(test_outputs_inputs_and_weights_live_to_the_end),
        cmocka_unit_test(test_unread_results_are_written_and_shapes_read_nothing),
        cmocka_unit_test(test_captured_tensor_is_read_by_the_owner),
        cmocka_unit_test(test_any_order_frees_bytes_only_for_descendants),
        cmocka_unit_test(test_size_must_be_enough),
        cmocka_unit_test(test_plan_must_match_the_model),
        cmocka_unit_test(test_plans_work_in_place_wherever_that_is_safe),
        cmocka_unit_test(test_unknown_size_cannot_be_planned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
