/* target probe against a stand-in runtime whose flaws are drawn at random. PROBE_SETS sets how many
 * sets of flaws are drawn. */
#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/infer/infer.h"
#include "tests/support/random_graph.h"
#include "tests/support/standin.h"
#include "verify/arrays/inputs.h"
#include "verify/probe/learn.h"
#include "verify/rewrite/fix.h"
#include "verify/rewrite/lower_copies.h"

enum {
    GRAPHS = 60,
    NODES = 7
};

static const char *const unary[] = {"Neg", "Tanh", "Sigmoid", "Sin", "Softsign", "Softmax"};
static const char *const binary[] = {"Add", "Sub", "Mul"};
static const char *const views[] = {"Reshape", "Flatten", "Identity"};

#define PICK(state, list) ((list)[random_below(state, MR_COUNT(list))])

static void draw_flaws(mr_text *out, uint64_t state)
{
    mr_text lists[2] = {0};
    for (size_t i = 0; i < MR_COUNT(unary); i++)
        if (i == state % MR_COUNT(unary) || random_below(&state, 3) == 0)
            mr_text_format(&lists[random_below(&state, 4) == 0], "%s,", unary[i]);
    for (size_t i = 0; i < MR_COUNT(binary); i++)
        if (random_below(&state, 2))
            mr_text_format(&lists[0], "%s%s,", binary[i], random_below(&state, 3) ? "" : ":1");
    mr_text_format(out, "overwrite=%s take=%s view=", mr_text_string(&lists[0]),
                   mr_text_string(&lists[1]));
    for (size_t i = 0; i < MR_COUNT(views); i++)
        mr_text_format(out, "%s,", random_below(&state, 3) ? views[i] : "");
    mr_text_format(out, " guard=%s", PICK(&state, ((const char *[]){"none", "sole", "last"})));
    mr_text_format(out, " see=%s", PICK(&state, ((const char *[]){"none", "hop", "ends", "all"})));
    mr_text_add(out, " spare=");
    const char *const spared[] = {"outputs,", "constants,", "inputs,"};
    for (size_t i = 0; i < MR_COUNT(spared); i++)
        mr_text_add(out, random_below(&state, 2) ? spared[i] : "");
    mr_text_free(&lists[0]);
    mr_text_free(&lists[1]);
}

/* Every result that nothing reads is an output, so that damage has somewhere to show. */
static mr_graph *draw_graph(uint64_t state)
{
    mr_text text = {0};
    bool read[NODES + 3] = {true, true};
    mr_text_add(&text, "input t0: float32[4,4]; const t1: float32[4,4]; const w: float32[4,4];"
                       "t2 = MatMul(t0, w);");
    for (int i = 3; i < NODES + 3; i++) {
        const int a = random_below(&state, 2) ? i - 1 : random_below(&state, i);
        const int b = (a + 1 + random_below(&state, i - 1)) % i;
        const int kind = random_below(&state, 3);
        const char *op = kind == 0   ? PICK(&state, unary)
                         : kind == 1 ? PICK(&state, binary)
                                     : PICK(&state, views);
        mr_text_format(&text, "t%d = %s(t%d", i, op, a);
        if (kind == 1)
            mr_text_format(&text, ", t%d", b);
        mr_text_add(&text, strcmp(op, "Reshape") == 0 ? ", [4,4]);" : ");");
        read[a] = true;
        read[b] |= kind == 1;
    }
    for (int i = 2; i < NODES + 3; i++)
        if (!read[i] || random_below(&state, 8) == 0)
            mr_text_format(&text, "return t%d;", i);
    mr_graph *graph = test_graph("%s", text.bytes);
    assert_ok(mr_graph_infer(graph, &test_error));
    mr_text_free(&text);
    return graph;
}

static bool gets_right(const char *flaws, const mr_graph *graph, int runs)
{
    mr_tensor_map inputs = {0};
    mr_tensor_map expected = {0};
    mr_tensor_map actual = {0};
    assert_ok(mr_inputs_generate(&inputs, graph, 1, NULL, &test_error));
    assert_ok(standin_run(&expected, "", graph, &inputs, 1, &test_error));
    assert_ok(standin_run(&actual, flaws, graph, &inputs, runs, &test_error));
    bool right = true;
    for (size_t i = 0; i < expected.count; i++)
        right &= mr_array_identical(&expected.items[i].array, &actual.items[i].array);
    mr_tensor_map_free(&inputs);
    mr_tensor_map_free(&expected);
    mr_tensor_map_free(&actual);
    return right;
}

static void learn_from(mr_learnt_target *learnt, const char *command)
{
    const mr_runner runner = {.command = command, .timeout_seconds = 60};
    assert_ok(mr_learn(learnt, &runner, test_path("evidence"), NULL, &test_error));
    assert_in_range(learnt->run_count, 1, 750); /* five minutes at 0.4 s */
}

static void learn(mr_learnt_target *learnt, const char *flaws)
{
    mr_text command = {0};
    mr_text_format(&command,
                   "exec \"${BUILD:-build}/tests/tools/standin\" '%s' {model} {inputs} {outputs}",
                   flaws);
    learn_from(learnt, command.bytes);
    mr_text_free(&command);
}

typedef struct tally {
    int wrong;
    int right;
    int false_alarms;
} tally;

static void check_against_target(tally *counts, const char *flaws, const mr_target *target,
                                 uint64_t seed)
{
    mr_graph *graph = draw_graph(seed);
    mr_rewrite fix;
    assert_ok(mr_fix_graph(&fix, graph, target, NULL, &test_error));
    assert_int_equal(fix.obstacle_count, 0);
    /* A graph that goes wrong only on a second run is neither: no runner can show it. */
    const bool right = gets_right(flaws, graph, 1) && gets_right(flaws, graph, 2);
    counts->wrong += !gets_right(flaws, graph, 1);
    counts->right += right;
    counts->false_alarms += right && fix.copy_count > 0;

    mr_graph *lowered = NULL;
    assert_ok(mr_lower_copies(&lowered, fix.graph, target, &test_error));
    if (!gets_right(flaws, lowered, 1))
        fail_msg("graph %d is %s under %s\n%s", (int)seed,
                 fix.copy_count ? "still wrong" : "missed", flaws, target->definition);
    mr_graph_free(lowered);
    mr_rewrite_free(&fix);
    mr_graph_free(graph);
}

static void test_learnt_targets_flag_what_goes_wrong_and_little_else(void **state)
{
    (void)state;
    const char *asked = getenv("PROBE_SETS");
    const char *sanitizers = getenv("SANITIZE");
    const int sets = asked ? (int)strtol(asked, NULL, 10) : (sanitizers && *sanitizers) ? 1 : 2;
    tally total = {0};
    for (int set = 0; set < sets; set++) {
        mr_text flaws = {0};
        mr_text file = {0};
        mr_learnt_target learnt;
        mr_target *target = NULL;
        draw_flaws(&flaws, (uint64_t)set);
        learn(&learnt, flaws.bytes);
        assert_int_equal(learnt.check.missed, 0);
        assert_ok(mr_learnt_target_write(&file, &learnt, "learnt", "evidence", &test_error));
        assert_ok(mr_target_parse(&target, file.bytes, "learnt", &test_error));

        tally counts = {0};
        for (int i = 0; i < GRAPHS; i++)
            check_against_target(&counts, flaws.bytes, target, (uint64_t)(set * GRAPHS + i));
        if (10 * counts.false_alarms > counts.right)
            fail_msg("%d false alarms in %d under %s\n%s", counts.false_alarms, counts.right,
                     flaws.bytes, file.bytes);
        total = (tally){total.wrong + counts.wrong, total.right + counts.right,
                        total.false_alarms + counts.false_alarms};
        mr_target_free(target);
        mr_learnt_target_free(&learnt);
        mr_text_free(&file);
        mr_text_free(&flaws);
    }
    print_message("%d sets: %d wrong graphs, all flagged; %d right ones, %d flagged\n", sets,
                  total.wrong, total.right, total.false_alarms);
    assert_true(total.wrong > sets * GRAPHS / 20);
}

static void test_missing_and_wrong_kernels_are_not_taken_for_sharing(void **state)
{
    (void)state;
    mr_learnt_target learnt;
    learn(&learnt, "lacks=Erf,Conv,Slice wrong=Tanh rigid=Add take=Identity overwrite=Relu");
    assert_int_equal(learnt.unsupported.count, 4);
    assert_string_equal(learnt.unsupported.items[2], "Erf");
    assert_string_equal(learnt.unsupported.items[3], "broadcasting Add");
    assert_int_equal(learnt.wrong.count, 1);
    assert_string_equal(learnt.wrong.items[0], "Tanh");
    assert_int_equal(learnt.undecided.count, 0);
    assert_int_equal(learnt.flaw_count, 2);
    assert_string_equal(learnt.flaws[0].op, "Identity");
    assert_int_equal(learnt.flaws[0].effect, MR_RULE_TAKE);
    assert_string_equal(learnt.flaws[1].op, "Relu");
    assert_int_equal(learnt.flaws[1].effect, MR_RULE_OVERWRITE);
    assert_int_equal(learnt.flaws[1].guard, 0);
    assert_string_equal(learnt.copy, "Concat");
    mr_learnt_target_free(&learnt);
}

/* Emulates a target in a runtime that has only a few operators, and crashes on the others. */
static void learn_small_runtime(mr_learnt_target *learnt, const char *ops, const char *target)
{
    mr_text command = {0};
    mr_text_format(&command,
                   "grep -aoE '[A-Z][A-Za-z]+_[0-9]' {model} | grep -qvE '(%s)_' && kill -SEGV $$\n"
                   "exec \"${BUILD:-build}/modelrepo\" run {model} --inputs {inputs} -o {outputs} "
                   "--emulate --target '%s'",
                   ops, target);
    learn_from(learnt, command.bytes);
    mr_text_free(&command);
}

static bool flags(const mr_learnt_target *learnt, const char *text)
{
    mr_text file = {0};
    mr_target *target = NULL;
    mr_rewrite fix;
    mr_graph *graph = test_graph("input x: float32[1,2,4,4]; const w: float32[2,2,1,1];"
                                 "t = Conv(x, w); %s",
                                 text);
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(mr_learnt_target_write(&file, learnt, "learnt", "evidence", &test_error));
    assert_ok(mr_target_parse(&target, file.bytes, "learnt", &test_error));
    assert_ok(mr_fix_graph(&fix, graph, target, NULL, &test_error));
    const bool flagged = fix.copy_count > 0;
    mr_rewrite_free(&fix);
    mr_target_free(target);
    mr_text_free(&file);
    mr_graph_free(graph);
    return flagged;
}

/* The verdicts are those of SADL v14.1 itself. */
static void test_a_guard_that_asks_which_readers_work_in_place_is_learnt(void **state)
{
    (void)state;
    mr_learnt_target learnt;
    learn_small_runtime(&learnt, "Conv|Relu|LeakyRelu|Add", "sadl");
    assert_true(flags(&learnt, "a = Relu(t); b = LeakyRelu(t); return t, a, b"));
    assert_false(flags(&learnt, "a = Relu(t); b = LeakyRelu(t); return a, b"));
    assert_false(flags(&learnt, "a = Conv(t, w); b = Relu(t); return t, a, b"));
    assert_true(learnt.check.wrong > 10);
    assert_int_equal(learnt.check.missed, 0);
    assert_true(10 * learnt.check.false_alarms <= learnt.check.right);
    mr_learnt_target_free(&learnt);
}

static const char *write_target(const char *rules)
{
    FILE *file = fopen(test_path("hidden.json"), "w");
    assert_non_null(file);
    assert_true(fprintf(file, "{\"owns_inputs\": true, \"rules\": [%s]}", rules) > 0);
    assert_int_equal(fclose(file), 0);
    return test_path("hidden.json");
}

/* No image can be given to a Gemm, and this runtime has no operator that could copy. */
static void test_a_runtime_of_matrices_is_probed_with_them(void **state)
{
    (void)state;
    mr_learnt_target learnt;
    learn_small_runtime(&learnt, "Gemm|Tanh",
                        write_target("{\"ops\": [\"Tanh\"], \"effect\": \"overwrite\", "
                                     "\"when\": \"producer_op = 'Gemm'\"}"));
    assert_true(flags(&learnt, "const m: float32[32,4]; f = Flatten(t); g = Gemm(f, m);"
                               "a = Tanh(g); return a, g"));
    assert_int_equal(learnt.probed.count, 2);
    mr_learnt_target_free(&learnt);
}

static void test_a_write_that_needs_one_maker_is_found(void **state)
{
    (void)state;
    mr_learnt_target learnt;
    learn_small_runtime(&learnt, "Conv|Gemm|Neg|Tanh|Slice",
                        write_target("{\"ops\": [\"Tanh\"], \"effect\": \"overwrite\", "
                                     "\"when\": \"producer_op = 'Gemm'\"}"));
    assert_true(flags(&learnt, "const m: float32[32,4]; f = Flatten(t); g = Gemm(f, m);"
                               "a = Tanh(g); b = Neg(g); return a, b"));
    assert_false(flags(&learnt, "a = Tanh(t); b = Neg(t); return a, b"));
    assert_int_equal(learnt.undecided.count, 0);
    mr_learnt_target_free(&learnt);
}

/* These rules give MNN's results, though it only moves Relu in front of the Reshapes. */
static void test_an_overwrite_that_a_rewrite_could_explain_is_left_in_doubt(void **state)
{
    (void)state;
    mr_learnt_target learnt;
    learn_small_runtime(
        &learnt, "Conv|Relu|Reshape|Slice",
        write_target("{\"ops\": [\"Reshape\"], \"effect\": \"view\"},"
                     "{\"ops\": [\"Relu\"], \"effect\": \"overwrite\", \"when\": "
                     "\"is_view AND alias_later_readers = 0 AND NOT root_is_output\"}"));
    assert_true(flags(&learnt, "a = Reshape(t, [32]); b = Reshape(a, [4,8]); y = Relu(b);"
                               "return a, y"));
    assert_true(learnt.undecided.count > 0);
    assert_contains(learnt.undecided.items[0], "Relu: not shown to overwrite");
    mr_learnt_target_free(&learnt);
}

/* MNN merges equal weights, and then leaves out the rewrite of Gemm that loses an output. */
static void test_the_products_of_a_pack_have_different_weights(void **state)
{
    (void)state;
    static const mr_probed_op gemm = {"Gemm", .slot_count = 1, .opset = 13};
    static const mr_probed_op readers[] = {{"Relu", .slot_count = 1, .opset = 13},
                                           {"Sigmoid", .slot_count = 1, .opset = 13}};
    mr_trial *trials[2];
    const mr_node *makers[2];
    for (int i = 0; i < 2; i++) {
        const mr_test_graph test = {{.use = MR_VICTIM_OUTPUT}, &readers[i], .maker = &gemm};
        assert_ok(mr_test_graph_build(&trials[i], &(mr_test_marks){0}, &test, &test_error));
        makers[i] = trials[i]->graph->nodes[0];
    }
    for (int slot = 1; slot <= 2; slot++)
        assert_false(
            mr_array_identical(&makers[0]->inputs[slot]->value, &makers[1]->inputs[slot]->value));
    mr_trial_free(trials[0]);
    mr_trial_free(trials[1]);
}

/* In test graphs the other reader is a Conv, so only random graphs can show this. */
static void test_what_only_random_graphs_show_widens_the_target(void **state)
{
    (void)state;
    static const char rules[] =
        "{\"ops\": [\"Relu\"], \"effect\": \"take\", \"when\": \"NOT is_constant AND "
        "(readers = 1 OR (SELECT count(*) FROM operands WHERE tensor = this.tensor "
        "AND op = 'Neg'))\"}";
    mr_learnt_target learnt;
    learn_small_runtime(&learnt, "Conv|Relu|Neg", write_target(rules));
    assert_true(learnt.check.widenings > 0);
    assert_int_equal(learnt.check.missed, 0);
    assert_true(flags(&learnt, "a = Relu(t); b = Neg(t); return a, b"));
    mr_learnt_target_free(&learnt);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_products_of_a_pack_have_different_weights),
        cmocka_unit_test(test_learnt_targets_flag_what_goes_wrong_and_little_else),
        cmocka_unit_test(test_missing_and_wrong_kernels_are_not_taken_for_sharing),
        cmocka_unit_test(test_a_guard_that_asks_which_readers_work_in_place_is_learnt),
        cmocka_unit_test(test_a_runtime_of_matrices_is_probed_with_them),
        cmocka_unit_test(test_a_write_that_needs_one_maker_is_found),
        cmocka_unit_test(test_an_overwrite_that_a_rewrite_could_explain_is_left_in_doubt),
        cmocka_unit_test(test_what_only_random_graphs_show_widens_the_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
