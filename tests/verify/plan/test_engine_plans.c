/* The engine's own arenas, put through the check for users' plans. The graphs are random, but the
 * engine can only fuse neighbours in them, so its steps keep the order of the nodes. They have no
 * Transpose, whose result the engine may keep in two layouts, which no plan can say. */
#include "engine/runtime/session.h"
#include "tests/support/rewriting.h"
#include "verify/arrays/inputs.h"
#include "verify/plan/plan.h"

enum {
    GRAPHS = 40,
    STEPS = 24
};

/* What the engine may do. Of an Add, the first operand is always inside the fused step. */
#define ENGINE                                                                     \
    RULES("{'ops': ['Add'], 'effect': 'overwrite', 'input': 1},"                   \
          "{'ops': ['Softmax'], 'effect': 'overwrite', 'vouch': true}," OVERWRITE( \
              "'Neg', 'Tanh'") "," VIEW("'Flatten'"))

static unsigned draw(unsigned *seed, unsigned count)
{
    *seed = *seed * 1664525U + 1013904223U;
    return (*seed >> 16) % count;
}

static mr_graph *random_graph_of(unsigned seed)
{
    static const char *const unary[] = {"Neg", "Tanh", "Flatten", "Softmax"};
    mr_text text = {0};
    mr_text_add(&text, "input x: float32[8,8]; const w: float32[8,8]; t0 = MatMul(x, w);");
    for (unsigned i = 1; i <= STEPS; i++) {
        const unsigned any = draw(&seed, i);
        const unsigned kind = draw(&seed, MR_COUNT(unary) + 3);
        if (kind < MR_COUNT(unary))
            mr_text_format(&text, "t%u = %s(t%u);", i, unary[kind], i - 1);
        else if (kind == MR_COUNT(unary))
            mr_text_format(&text, "t%u = MatMul(t%u, t%u);", i, i - 1, any);
        else
            mr_text_format(&text, "m%u = MatMul(t%u, w); t%u = Add(m%u, t%u);", i, i - 1, i, i,
                           any);
    }
    mr_text_format(&text, "y = ReduceMax(t%u); return y", (unsigned)STEPS);
    mr_graph *graph = rewriting_graph(mr_text_string(&text));
    mr_text_free(&text);
    return graph;
}

static mr_plan engine_plan(const mr_graph *graph)
{
    mr_plan plan = {.origin = "the engine's plan", .partial = true};
    mr_session *session = NULL;
    mr_tensor_map inputs = {0};
    mr_tensor_map outputs = {0};
    assert_ok(mr_session_new(&session, graph, &(mr_session_options){.threads = 1}, &test_error));
    assert_ok(mr_inputs_generate(&inputs, graph, 1, NULL, &test_error));
    assert_ok(mr_session_run(&outputs, session, &inputs, &test_error));
    for (int id = 0; id < graph->tensor_count; id++) {
        mr_placement placement;
        if (mr_session_placement(&placement, session, graph->tensors[id]))
            assert_true(mr_plan_add(&plan, (mr_plan_entry){.tensor = graph->tensors[id]->name,
                                                           .offset = placement.offset,
                                                           .size_bytes = placement.size_bytes}));
    }
    mr_session_free(session);
    mr_tensor_map_free(&inputs);
    mr_tensor_map_free(&outputs);
    return plan;
}

static void test_engine_plans_pass_and_squashed_ones_do_not(void **state)
{
    (void)state;
    mr_target *target = rewriting_target(ENGINE);
    for (unsigned seed = 1; seed <= GRAPHS; seed++) {
        mr_arena arena = {0};
        mr_finding *findings = NULL;
        size_t count = 0;
        mr_graph *graph = random_graph_of(seed);
        mr_plan plan = engine_plan(graph);
        assert_ok(mr_plan_check(&findings, &count, &arena, &plan, graph, target, &test_error));
        if (count)
            fail_msg("%s\nin %s", findings[0].summary, rewriting_outline(graph));

        for (size_t i = 0; i < plan.count; i++)
            plan.entries[i].offset = 0;
        assert_ok(mr_plan_check(&findings, &count, &arena, &plan, graph, target, &test_error));
        assert_true(count > 0);
        mr_plan_free(&plan);
        mr_graph_free(graph);
        mr_arena_free(&arena);
    }
    mr_target_free(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_engine_plans_pass_and_squashed_ones_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
