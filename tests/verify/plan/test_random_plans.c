/* Plans for random graphs: those that the planner makes, and random ones judged by brute force. */
#include <string.h>

#include "tests/support/random_graph.h"
#include "tests/support/rewriting.h"
#include "verify/plan/plan.h"

enum {
    GRAPHS = 40
};

static mr_graph *graph_of(uint64_t seed, random_graph_options options)
{
    mr_text text = {0};
    random_graph(&text, seed, options);
    mr_graph *graph = rewriting_graph(mr_text_string(&text));
    mr_text_free(&text);
    return graph;
}

/* mr_plan_make fails if its plan does not pass the check, whose lifetimes are counted apart. */
static void test_every_plan_that_is_made_passes_and_fits_its_arena(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= GRAPHS; seed++) {
        mr_text json = {0};
        mr_target *target = NULL;
        mr_plan plan;
        mr_plan_summary summary;
        mr_graph *graph = graph_of(
            seed, (random_graph_options){.most_nodes = 20, .bodies = true, .state = seed % 2});
        random_target(&json, seed, seed % 2);
        assert_ok(mr_target_parse(&target, json.bytes, "random", &test_error));
        const mr_status status = mr_plan_make(&plan, &summary, graph, target, 4, &test_error);
        /* No plan moves a bound output or a weight, or undoes what the runtime's optimiser does. */
        const bool excused =
            status != MR_OK && (strstr(test_error.message, "into the buffer of") ||
                                strstr(test_error.message, "is itself") ||
                                strstr(test_error.message, "is fused with") ||
                                strstr(test_error.message, "rewritten for its own use"));
        if (status != MR_OK && !excused)
            fail_msg("seed %d: %s\n%s", (int)seed, test_error.message, json.bytes);
        assert_true(summary.arena_bytes >= summary.lower_bound_bytes);
        for (size_t i = 0; i < plan.count; i++)
            assert_true(plan.entries[i].offset + plan.entries[i].size_bytes <= summary.arena_bytes);
        mr_plan_free(&plan);
        mr_target_free(target);
        mr_text_free(&json);
        mr_graph_free(graph);
    }
}

static bool is_needed_from(const mr_graph *graph, const mr_tensor *tensor, int position)
{
    for (int i = 0; i < graph->main->output_count; i++)
        if (graph->main->outputs[i] == tensor)
            return true;
    for (; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        for (int slot = 0; slot < node->input_count; slot++)
            if (node->inputs[slot] == tensor && !mr_node_is(node, "Shape") &&
                !mr_node_is(node, "Size"))
                return true;
    }
    return false;
}

/* The entries are in the order of their nodes. */
static size_t count_clobbering_entries(const mr_graph *graph, const mr_plan *plan)
{
    size_t count = 0;
    for (size_t w = 0; w < plan->count; w++) {
        const mr_plan_entry *written = &plan->entries[w];
        const mr_node *writer = mr_graph_find_tensor(graph, written->tensor)->producer;
        bool clobbers = false;
        for (const mr_plan_entry *held = plan->entries; held < written; held++) {
            const mr_tensor *victim = mr_graph_find_tensor(graph, held->tensor);
            clobbers |=
                held->offset < written->offset + written->size_bytes &&
                written->offset < held->offset + held->size_bytes &&
                (victim->producer == writer || is_needed_from(graph, victim, writer->position));
        }
        count += clobbers;
    }
    return count;
}

static void test_check_finds_what_comparing_all_pairs_does(void **state)
{
    (void)state;
    mr_target *target = rewriting_target("none");
    size_t faulty = 0;
    for (uint64_t seed = 1; seed <= GRAPHS; seed++) {
        mr_plan plan = {.origin = "random"};
        mr_finding *findings = NULL;
        size_t count = 0;
        uint64_t dice = seed;
        mr_graph *graph = graph_of(seed, (random_graph_options){.most_nodes = 12});
        for (int position = 0; position < graph->node_count; position++) {
            const mr_node *node = graph->nodes[position];
            for (int slot = 0; slot < node->output_count; slot++) {
                const mr_tensor *result = node->outputs[slot];
                const int64_t size_bytes = result ? mr_array_bytes(&result->value) : 0;
                if (size_bytes && result->role == MR_ROLE_RESULT)
                    assert_true(
                        mr_plan_add(&plan, (mr_plan_entry){.tensor = result->name,
                                                           .offset = 16 * random_below(&dice, 48),
                                                           .size_bytes = size_bytes}));
            }
        }
        assert_ok(mr_plan_check(&findings, &count, &plan.arena, &plan, graph, target, &test_error));
        assert_int_equal(count, count_clobbering_entries(graph, &plan));
        faulty += count > 0;
        mr_plan_free(&plan);
        mr_graph_free(graph);
    }
    assert_in_range(faulty, GRAPHS / 5, GRAPHS * 19 / 20);
    mr_target_free(target);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_plan_that_is_made_passes_and_fits_its_arena),
        cmocka_unit_test(test_check_finds_what_comparing_all_pairs_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
