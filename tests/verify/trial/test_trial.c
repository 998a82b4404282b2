/* Judging, shrinking and curing, against the stand-in runtime and runners in the shell. */
#include "tests/support/support.h"

#include <stdio.h>
#include <string.h>

#include "engine/infer/infer.h"
#include "verify/arrays/inputs.h"
#include "verify/trial/cure.h"
#include "verify/trial/pack.h"
#include "verify/trial/shrink.h"

static struct {
    char command[1000];
    mr_runner runner;
    mr_tester tester;
    mr_graph *graph;
    mr_tensor_map inputs;
    mr_trial *trial;
} f;

static int clear(void **state)
{
    (void)state;
    mr_trial_free(f.trial);
    mr_tensor_map_free(&f.inputs);
    mr_graph_free(f.graph);
    memset(&f, 0, sizeof f);
    return 0;
}

/* Runs `before` in the shell, and then the stand-in with these flaws. */
static const mr_symptom *run(const char *before, const char *flaws, const char *text)
{
    clear(NULL);
    (void)snprintf(f.command, sizeof f.command,
                   "%s\nexec \"$BUILD/tests/tools/standin\" '%s' {model} {inputs} {outputs}",
                   before, flaws);
    f.runner = (mr_runner){.command = f.command};
    f.tester = (mr_tester){.runner = &f.runner};
    f.graph = test_graph("%s", text);
    assert_ok(mr_graph_infer(f.graph, &test_error));
    assert_ok(mr_inputs_generate(&f.inputs, f.graph, 1, NULL, &test_error));
    assert_ok(mr_trial_new(&f.trial, f.graph, &f.inputs, NULL, &test_error));
    assert_ok(mr_trial_run(f.trial, &f.tester, &test_error));
    return &f.trial->symptom;
}

static const char *const two = "input x: float32[4,4]; t = Tanh(x); y = Neg(t); return y, t";

static void test_each_way_to_fail_has_its_symptom(void **state)
{
    (void)state;
    assert_int_equal(run("", "", two)->kind, MR_SYMPTOM_RIGHT);
    assert_null(f.trial->noise);
    assert_int_equal(run("", "wrong=Neg", two)->kind, MR_SYMPTOM_WRONG_VALUES);
    assert_int_equal(run("echo Tanh is not supported; exit 1", "", two)->kind,
                     MR_SYMPTOM_UNSUPPORTED);
    assert_int_equal(run("echo bad index; exit 1", "", two)->kind, MR_SYMPTOM_ERROR);
    assert_int_equal(run("kill -SEGV $$", "", two)->kind, MR_SYMPTOM_CRASH);

    f.runner = (mr_runner){.command = "sleep 9", .timeout_seconds = 0.05};
    assert_ok(mr_trial_run(f.trial, &f.tester, &test_error));
    assert_int_equal(f.trial->symptom.kind, MR_SYMPTOM_HANG);

    /* A run that the budget cuts short is no hang. */
    f.runner.timeout_seconds = 0;
    f.tester.deadline = mr_deadline_after(0.05);
    assert_fails(mr_trial_run(f.trial, &f.tester, &test_error), MR_LIMIT, "budget");
    assert_true(f.tester.exhausted);
}

static void test_errors_are_alike_whatever_their_names_and_sizes(void **state)
{
    (void)state;
    const mr_symptom first = *run("echo \"bad index 3 in 'conv' at /a/b.c\"; exit 1", "", two);
    assert_true(
        mr_symptom_same(&first, run("echo \"bad index 17 in 'relu' at /c.c\"; exit 1", "", two)));
    assert_false(mr_symptom_same(&first, run("echo bad shape 3; exit 1", "", two)));
}

static mr_symptom_kind judge(void)
{
    assert_ok(mr_trial_judge(f.trial, &f.tester, &test_error));
    return f.trial->symptom.kind;
}

static void test_wrong_values_outweigh_a_shape_and_rounding_does_not(void **state)
{
    (void)state;
    run("", "", two);
    float *values = f.trial->actual.items[1].array.data;
    values[0] *= 1 + 1e-7F;
    assert_int_equal(judge(), MR_SYMPTOM_ROUNDING);
    f.trial->actual.items[0].array.shape = (mr_shape){1, {16}};
    assert_int_equal(judge(), MR_SYMPTOM_WRONG_FORM);
    values[0] += 1e-3F;
    assert_int_equal(judge(), MR_SYMPTOM_WRONG_VALUES);
    assert_int_equal(f.trial->symptom.output, 1);
    f.tester.floor = 0.01;
    assert_int_equal(judge(), MR_SYMPTOM_WRONG_FORM);
}

static const char *const chain = "input x: float32[4,4]; a = Sin(x); t = Neg(a); r = Relu(t);"
                                 "b = Sin(r); c = Erf(b); d = Add(c, t); y = Tanh(d); return y, b";

static void test_shrinking_does_not_drift_to_another_failure(void **state)
{
    (void)state;
    /* It crashes on any part without the Erf. */
    run("grep -q Erf {model} || kill -SEGV $$", "wrong=Tanh", chain);
    assert_ok(mr_trial_shrink(&f.trial, &f.tester, NULL, &test_error));
    assert_int_equal(f.trial->symptom.kind, MR_SYMPTOM_WRONG_VALUES);
    assert_int_equal(mr_trial_node_count(f.trial), 2);
}

static void test_an_exhausted_tester_leaves_the_best_so_far(void **state)
{
    (void)state;
    run("", "wrong=Relu", chain);
    f.tester.max_runs = 2;
    assert_ok(mr_trial_shrink(&f.trial, &f.tester, NULL, &test_error));
    assert_true(f.tester.exhausted);
    assert_in_range(mr_trial_node_count(f.trial), 2, 6);
    assert_int_equal(f.trial->symptom.kind, MR_SYMPTOM_WRONG_VALUES);
}

static void assert_cure(const char *node, const char *words)
{
    mr_cure cure;
    mr_text text = {0};
    assert_ok(mr_trial_shrink(&f.trial, &f.tester, NULL, &test_error));
    assert_ok(mr_trial_find_cure(&cure, f.trial, &f.tester, &test_error));
    mr_cure_describe(&text, &cure, f.trial->graph);
    assert_contains(mr_text_string(&text), words);
    assert_string_equal(mr_node_label(f.trial->graph->nodes[cure.edit.position]), node);
    mr_text_free(&text);
}

static void test_an_overwrite_and_a_take_are_called_so(void **state)
{
    (void)state;
    run("", "overwrite=Relu spare=inputs,outputs", chain);
    assert_cure("r", "overwrites t");
    assert_int_equal(mr_trial_node_count(f.trial), 3);
    run("", "take=Relu spare=inputs,outputs", chain);
    assert_cure("r", "overwrites t");
}

static void test_a_copy_that_only_parts_two_nodes_shows_no_overwrite(void **state)
{
    (void)state;
    run("grep -q Neg {model} && grep -q Relu {model} && ! grep -q t_copy {model} && exit 1", "",
        chain);
    assert_cure("r", "fails next to t (Neg)");
}

static void test_a_shared_constant_and_a_missing_default_are_named(void **state)
{
    (void)state;
    run("[ $(grep -ao weight {model} | wc -l) -gt 2 ] && ! grep -q _own {model} && exit 1", "",
        "input x: float32[4,4]; const weight: float32[4,4]; a = MatMul(x, weight); b = Neg(a);"
        "y = Mul(b, weight); return y");
    assert_cure("y", "shares the constant weight with a (MatMul)");
    run("grep -q Conv {model} && ! grep -q strides {model} && exit 1", "",
        "input x: float32[1,2,4,4]; const w: float32[2,2,3,3]; c = Conv(x, w); y = Softmax(c);"
        "return y");
    assert_cure("c", "default attributes");
}

static void test_only_operands_that_commute_are_exchanged(void **state)
{
    (void)state;
    run("", "", "input x: float32[4]; input z: float32[4]; a = Sub(x, z); y = Mul(a, z); return y");
    for (int position = 0; position < 2; position++) {
        mr_trial *edited = NULL;
        assert_ok(mr_trial_edit(&edited, f.trial,
                                &(mr_edit){.kind = MR_EDIT_EXCHANGE, .position = position},
                                &test_error));
        assert_int_equal(edited != NULL, position);
        mr_trial_free(edited);
    }
}

/* ONNX Runtime refuses two nodes of one name, and SADL's converter loses what follows them. */
static void test_a_copy_behind_a_node_has_a_name_of_its_own(void **state)
{
    (void)state;
    run("", "", two);
    for (mr_edit_kind kind = MR_EDIT_COPY_RESULT; kind <= MR_EDIT_COPY_OUTPUT; kind++) {
        mr_trial *edited = NULL;
        assert_ok(mr_trial_edit(&edited, f.trial, &(mr_edit){.kind = kind}, &test_error));
        const mr_node *copy = edited->graph->main->outputs[1]->producer;
        assert_int_equal(copy->position, kind == MR_EDIT_COPY_RESULT ? 1 : 2);
        assert_string_not_equal(copy->name, edited->graph->nodes[0]->name);
        mr_trial_free(edited);
    }
}

/* An initializer would also cure a bug that needs Constant nodes, shared or not. */
static void test_a_constant_of_its_own_is_spelled_like_the_shared_one(void **state)
{
    (void)state;
    run("", "",
        "input x: float32[4]; c = Constant(value=float32[1] = [2.5]); t = Mul(x, c);"
        "y = Add(t, c); return y");
    mr_trial *edited = NULL;
    const mr_edit own = {MR_EDIT_OWN_CONSTANT, 2, 1, NULL};
    assert_ok(mr_trial_edit(&edited, f.trial, &own, &test_error));
    const mr_tensor *operand = edited->graph->main->outputs[0]->producer->inputs[1];
    assert_int_equal(mr_use_count(edited->graph, operand), 1);
    assert_non_null(operand->producer);
    assert_ok(mr_trial_run(edited, &f.tester, &test_error));
    assert_int_equal(edited->symptom.kind, MR_SYMPTOM_RIGHT);
    mr_trial_free(edited);
}

/* For 600 trials, with a runner that fails if the command succeeds. */
static int runs_of_packs(const char *command)
{
    char before[600];
    mr_trial *trials[600];
    size_t done = 0;
    (void)snprintf(before, sizeof before, "cd '%s'; echo >>runs; runs=$(wc -l <runs); %s && exit 1",
                   test_path("."), command);
    run(before, "", two);
    for (size_t i = 0; i < MR_COUNT(trials); i++)
        trials[i] = f.trial;
    assert_ok(mr_trials_run_packed(&done, trials, MR_COUNT(trials), &(mr_packing){0}, &f.tester,
                                   &test_error));
    assert_int_equal(done, MR_COUNT(trials));
    return f.tester.run_count;
}

/* MNN fails on packs whose members it merges, though each is right by itself. */
static void test_packs_grow_again_after_failures_that_no_member_explains(void **state)
{
    (void)state;
    assert_in_range(runs_of_packs("[ $runs -gt 4 ] && [ $runs -lt 45 ] && grep -q g1_ {model}"), 45,
                    60);
}

static void test_packs_stay_within_what_a_runtime_can_take(void **state)
{
    (void)state;
    assert_in_range(runs_of_packs("grep -q g20_ {model}"), 30, 65);
}

static void test_an_interrupt_is_not_taken_for_the_end_of_an_earlier_budget(void **state)
{
    (void)state;
    size_t done = 0;
    run("", "", two);
    f.tester.exhausted = true;
    mr_interrupt_set(true);
    const mr_status status =
        mr_trials_run_packed(&done, &f.trial, 1, &(mr_packing){0}, &f.tester, &test_error);
    mr_interrupt_set(false);
    assert_int_equal(status, MR_INTERRUPTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_way_to_fail_has_its_symptom),
        cmocka_unit_test(test_errors_are_alike_whatever_their_names_and_sizes),
        cmocka_unit_test(test_wrong_values_outweigh_a_shape_and_rounding_does_not),
        cmocka_unit_test(test_shrinking_does_not_drift_to_another_failure),
        cmocka_unit_test(test_an_exhausted_tester_leaves_the_best_so_far),
        cmocka_unit_test(test_an_overwrite_and_a_take_are_called_so),
        cmocka_unit_test(test_a_copy_that_only_parts_two_nodes_shows_no_overwrite),
        cmocka_unit_test(test_a_shared_constant_and_a_missing_default_are_named),
        cmocka_unit_test(test_only_operands_that_commute_are_exchanged),
        cmocka_unit_test(test_a_copy_behind_a_node_has_a_name_of_its_own),
        cmocka_unit_test(test_a_constant_of_its_own_is_spelled_like_the_shared_one),
        cmocka_unit_test(test_packs_grow_again_after_failures_that_no_member_explains),
        cmocka_unit_test(test_packs_stay_within_what_a_runtime_can_take),
        cmocka_unit_test(test_an_interrupt_is_not_taken_for_the_end_of_an_earlier_budget),
    };
    return cmocka_run_group_tests(tests, NULL, clear);
}
