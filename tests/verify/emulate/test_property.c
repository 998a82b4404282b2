/* Random graphs under random targets. The SQL rules must say exactly what tracked execution sees,
 * and fix and optimize must be right according to both.
 *
 * usage: test_property [FIRST_SEED COUNT N]. Rewriting costs most, so one graph in N gets it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "engine/infer/infer.h"
#include "tests/support/key_counts.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"
#include "tests/support/trial.h"
#include "verify/arrays/inputs.h"
#include "verify/emulate/emulator.h"
#include "verify/rewrite/fix.h"
#include "verify/rewrite/lower_copies.h"
#include "verify/rewrite/optimize.h"

enum {
    MAX_NODES = 10,
    MAX_FAILURES = 5,
    MAX_CHOICES = 1 << RANDOM_MAX_CONDITIONS
};

static struct {
    long first_seed;
    long count;
    long rewrite_every;
} sweep = {0, 2000, 11};

static struct {
    key_counts keys;
    long uncertain;
    long unsafe;
    long faults[MR_KIND_COUNT];
    long repaired;
    long beyond_repair;
    struct {
        const char *reason;
        long count;
    } causes[16]; /* of the first obstacle of each */
    long copies;
    long constants;
    long removed;
} seen;

/* One graph and target. A choice is one way to set the conditions of its Ifs. */
typedef struct example {
    mr_text graph_text;
    mr_text target_text;
    mr_graph *graph;
    mr_target *target;
    int choice_count;
    mr_tensor_map inputs[MAX_CHOICES];
    mr_tensor_map outputs[MAX_CHOICES];
    mr_arena arena;
} example;

static mr_kind_id fault_named(const char *kind)
{
    return (mr_kind_id)(mr_kind_find(kind) - mr_kinds);
}

static mr_faults *new_faults(example *e, const trial *t)
{
    mr_faults *faults =
        mr_arena_alloc(&e->arena, (size_t)t->emulation.graph->node_count, sizeof *faults);
    assert_non_null(faults);
    return faults;
}

static mr_faults *reported_faults(example *e, const trial *t, bool only_certain)
{
    mr_faults *faults = new_faults(e, t);
    for (size_t i = 0; i < t->hazard_count; i++)
        if (t->hazards[i].certain || !only_certain)
            faults[t->hazards[i].position] |= mr_fault_bit(fault_named(t->hazards[i].kind));
    return faults;
}

/* Only then may a layout be unknown although all shapes are known. */
static bool hands_through(const trial *t)
{
    const mr_graph *graph = t->emulation.graph;
    for (int i = 0; i < graph->node_count; i++)
        for (int result = 0; result < graph->nodes[i]->output_count; result++)
            if (mr_effect_of(&t->emulation.effects[i], result)->kind == MR_EFFECT_PASS)
                return true;
    return false;
}

/* With a node, that one runs as early as the edges allow. */
static mr_status track(mr_emulator *emu, const mr_node *first, mr_error *err)
{
    const mr_scenario scenario = {.track_only = true, .focus = first, .focus_first = first != NULL};
    mr_tensor_map outputs = {0};
    const mr_status status = mr_emulator_run(&outputs, emu, &scenario, err);
    mr_tensor_map_free(&outputs);
    return status;
}

/* A stale read that shows only when its writer runs first is a race. */
static mr_status add_faults(mr_faults *faults, mr_emulator *emu, mr_error *err)
{
    const mr_graph *graph = emu->emulation->graph;
    const mr_faults stale = mr_fault_bit(MR_KIND_STALE_READ);
    MR_TRY(track(emu, NULL, err));
    for (int i = 0; i < graph->node_count; i++)
        faults[i] |= emu->faults[i];
    for (int i = 0; emu->emulation->any_order && i < graph->node_count; i++) {
        bool writes = false;
        for (int result = 0; result < graph->nodes[i]->output_count; result++)
            writes |= mr_effect_writes(mr_effect_of(&emu->emulation->effects[i], result));
        if (!writes || (faults[i] & stale))
            continue;
        MR_TRY(track(emu, graph->nodes[i], err));
        if (emu->faults[i] & stale)
            faults[i] |= mr_fault_bit(MR_KIND_RACE);
    }
    return MR_OK;
}

static mr_status observed_faults(mr_faults **out, example *e, const trial *t, mr_error *err)
{
    *out = new_faults(e, t);
    for (int choice = 0; choice < e->choice_count; choice++) {
        mr_emulator emu;
        mr_status status = mr_emulator_open(&emu, &t->emulation, &e->inputs[choice], err);
        if (status == MR_OK)
            status = add_faults(*out, &emu, err);
        mr_emulator_close(&emu);
        MR_TRY(status);
    }
    for (int i = 0; i < t->emulation.graph->node_count; i++)
        if ((*out)[i] & mr_fault_bit(MR_KIND_STALE_READ))
            (*out)[i] &= ~mr_fault_bit(MR_KIND_RACE);
    return MR_OK;
}

static mr_status same_bits(example *e, const trial *t, mr_error *err)
{
    for (int choice = 0; choice < e->choice_count; choice++) {
        mr_tensor_map outputs = {0};
        MR_TRY(mr_emulate(&outputs, &t->emulation, &e->inputs[choice], err));
        const bool same = maps_identical(&outputs, &e->outputs[choice]);
        mr_tensor_map_free(&outputs);
        if (!same)
            return mr_fail(err, MR_INVALID, "no hazard, but emulation gives other bits");
    }
    return MR_OK;
}

static mr_status check_verdict(example *e, const trial *t, mr_error *err)
{
    const mr_graph *graph = t->emulation.graph;
    const mr_faults *reported = reported_faults(e, t, false);
    const mr_faults *certain = reported_faults(e, t, true);
    const mr_faults race = mr_fault_bit(MR_KIND_RACE);
    mr_faults *observed = NULL;
    MR_TRY(observed_faults(&observed, e, t, err));
    for (int i = 0; i < graph->node_count; i++) {
        /* An uncertain stale read stands for the writer's race too. */
        const bool may_be_stale = reported[i] & ~certain[i] & mr_fault_bit(MR_KIND_STALE_READ);
        const mr_faults missed = observed[i] & ~reported[i] & ~(may_be_stale ? race : 0);
        for (mr_kind_id fault = 0; fault < MR_KIND_COUNT; fault++)
            if ((missed | (certain[i] & ~observed[i])) & mr_fault_bit(fault))
                return mr_fail(err, MR_INVALID, "%s: %s at %s",
                               missed & mr_fault_bit(fault) ? "miss" : "false alarm",
                               mr_kinds[fault].name, mr_node_label(graph->nodes[i]));
    }
    for (size_t i = 0; i < t->hazard_count; i++)
        if (!t->hazards[i].certain && !hands_through(t))
            return mr_fail(err, MR_INVALID, "uncertain, though all shapes are known");
    return t->hazard_count == 0 ? same_bits(e, t, err) : MR_OK;
}

/* Besides showing each finding, this runs the real damage, which must never crash. */
static mr_status check_proofs(example *e, const trial *t, mr_error *err)
{
    mr_faults *unproved = reported_faults(e, t, true);
    mr_proof *proofs = mr_arena_alloc(&e->arena, t->hazard_count, sizeof *proofs);
    for (int choice = 0; choice < e->choice_count; choice++) {
        MR_TRY(
            mr_prove(proofs, &t->emulation, t->hazards, t->hazard_count, &e->inputs[choice], err));
        for (size_t i = 0; i < t->hazard_count; i++)
            if (proofs[i].happened)
                unproved[t->hazards[i].position] &= ~mr_fault_bit(fault_named(t->hazards[i].kind));
    }
    for (int i = 0; i < e->graph->node_count; i++)
        if (unproved[i])
            return mr_fail(err, MR_INVALID, "no proof for %s", mr_node_label(e->graph->nodes[i]));
    mr_tensor_map damaged = {0};
    const mr_status status = mr_emulate(&damaged, &t->emulation, &e->inputs[0], err);
    mr_tensor_map_free(&damaged);
    return status == MR_INVALID && t->hazard_count ? MR_OK : status;
}

/* Whether a rewritten graph is clean, once rules and execution agree on it. */
static mr_status is_clean(bool *clean, example *e, const mr_graph *graph, mr_error *err)
{
    trial t;
    mr_status status = trial_open(&t, graph, e->target, err);
    if (status == MR_OK)
        status = check_verdict(e, &t, err);
    *clean = t.hazard_count == 0;
    trial_free(&t);
    return status;
}

static mr_status is_clean_also_lowered(bool *clean, example *e, const mr_graph *graph,
                                       mr_error *err)
{
    MR_TRY(is_clean(clean, e, graph, err));
    if (!*clean || !mr_graph_has_copies(graph))
        return MR_OK;
    mr_graph *lowered = NULL;
    MR_TRY(mr_lower_copies(&lowered, graph, e->target, err));
    const mr_status status = is_clean(clean, e, lowered, err);
    mr_graph_free(lowered);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "lowered");
}

static void swap_uses(mr_tensor **tensors, int count, const mr_tensor *from, mr_tensor *to)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] == from)
            tensors[i] = to;
}

static void *duplicate(mr_graph *graph, const void *items, int count, size_t item_bytes)
{
    void *copy = mr_arena_copy(&graph->arena, count ? items : "", (size_t)count * item_bytes);
    assert_non_null(copy);
    return copy;
}

/* Takes a copy out of the graph by hand, asks whether that is clean, and puts it back. */
static mr_status is_clean_without(bool *clean, example *e, mr_graph *graph, mr_node *copy,
                                  mr_error *err)
{
    mr_block *block = copy->block;
    mr_tensor *result = copy->outputs[0];
    const int node_count = graph->node_count;
    mr_node **nodes = duplicate(graph, graph->nodes, node_count, sizeof(mr_node *));
    mr_node **block_nodes = block->nodes;
    mr_tensor ***operands = mr_arena_alloc(&e->arena, (size_t)node_count, sizeof *operands);
    for (int i = 0; i < node_count; i++) {
        operands[i] = nodes[i]->inputs;
        nodes[i]->inputs =
            duplicate(graph, operands[i], nodes[i]->input_count, sizeof(mr_tensor *));
        swap_uses(nodes[i]->inputs, nodes[i]->input_count, result, copy->inputs[0]);
    }
    block->nodes = duplicate(graph, block_nodes, block->node_count--, sizeof(mr_node *));
    for (int i = 0; i < block->node_count; i++)
        block->nodes[i] = block_nodes[i + (block_nodes[i]->position >= copy->position)];
    mr_tensor *last = graph->tensors[--graph->tensor_count];
    graph->tensors[last->id = result->id] = last;
    graph->node_count--;
    assert_ok(mr_graph_finish(graph, &test_error));
    assert_ok(mr_graph_infer(graph, &test_error));

    const mr_status status = is_clean_also_lowered(clean, e, graph, err);

    graph->tensors[result->id = graph->tensor_count++] = result;
    block->nodes = block_nodes;
    block->node_count++;
    graph->node_count++;
    for (int i = 0; i < node_count; i++)
        nodes[i]->inputs = operands[i];
    assert_ok(mr_graph_finish(graph, &test_error));
    assert_ok(mr_graph_infer(graph, &test_error));
    return status;
}

static bool is_output(const mr_graph *graph, const mr_tensor *tensor)
{
    for (int b = 0; b < graph->block_count; b++)
        for (int i = 0; i < graph->blocks[b]->output_count; i++)
            if (graph->blocks[b]->outputs[i] == tensor)
                return true;
    return false;
}

/* Gives each operand that has a new constant the old one back, which must bring a hazard back. */
static mr_status check_constants(example *e, mr_graph *graph, const mr_graph *original,
                                 mr_error *err)
{
    for (int i = 0, old = 0; i < graph->node_count; i++) {
        mr_node *node = graph->nodes[i];
        if (mr_node_is_copy(node) && node->outputs[0]->id >= original->tensor_count)
            continue;
        const mr_node *was = original->nodes[old++];
        for (int slot = 0; slot < node->input_count; slot++) {
            mr_tensor *own = node->inputs[slot];
            if (!own || own->role != MR_ROLE_CONSTANT || own->id < original->tensor_count)
                continue;
            bool clean = false;
            seen.constants++;
            node->inputs[slot] = graph->tensors[was->inputs[slot]->id];
            assert_ok(mr_graph_finish(graph, &test_error));
            MR_TRY(is_clean_also_lowered(&clean, e, graph, err));
            node->inputs[slot] = own;
            assert_ok(mr_graph_finish(graph, &test_error));
            if (clean)
                return mr_fail(err, MR_INVALID, "%s can be dropped", own->name);
        }
    }
    return MR_OK;
}

/* The graph is clean and gives the same bits, and would not be without any one of its copies. With
 * `original`, the copies that this already had are left alone. */
static mr_status check_rewritten(example *e, mr_graph *graph, const mr_graph *original,
                                 mr_error *err)
{
    bool clean = false;
    MR_TRY(is_clean_also_lowered(&clean, e, graph, err));
    if (!clean)
        return mr_fail(err, MR_INVALID, "a hazard is left");
    if (original)
        MR_TRY(check_constants(e, graph, original, err));
    for (int i = 0; i < graph->node_count; i++) {
        mr_node *node = graph->nodes[i];
        if (!mr_node_is_copy(node) || is_output(graph, node->outputs[0]) ||
            (original && mr_graph_find_tensor(original, node->outputs[0]->name)))
            continue;
        const mr_status status = is_clean_without(&clean, e, graph, node, err);
        if (status != MR_OK)
            return mr_fail_in(err, status, "without %s", mr_node_label(node));
        if (clean)
            return mr_fail(err, MR_INVALID, "%s can be dropped", mr_node_label(node));
    }
    return MR_OK;
}

/* A reason is a literal, unless it is about a plan. */
static void count_cause(const char *reason)
{
    size_t i = 0;
    while (seen.causes[i].reason && strcmp(seen.causes[i].reason, reason) != 0)
        assert_true(++i < MR_COUNT(seen.causes));
    seen.causes[i].reason = reason;
    seen.causes[i].count++;
}

/* No copy helps a kernel that overwrites what it still reads, or a result that outgrows an operand
 * of any shape, and a target may leave no operator that copies. */
static mr_status check_obstacles(const mr_rewrite *fix, mr_error *err)
{
    for (size_t i = 0; i < fix->obstacle_count; i++) {
        const mr_fix_obstacle *o = &fix->obstacles[i];
        const bool reads_elsewhere = strstr("MatMul Softmax ReduceMean", o->op) != NULL;
        const bool outgrows = strstr("MatMul Cast", o->op) != NULL;
        /* One result may be drawn as a view of the operand that the other overwrites. */
        if (strcmp(o->op, "Split") != 0 &&
            !(reads_elsewhere && strcmp(o->kind, "operand-overlap") == 0) &&
            !(outgrows && strcmp(o->kind, "does-not-fit") == 0) &&
            !strstr(o->reason, "no operator") && !strstr(o->reason, "does not depend on the old"))
            return mr_fail(err, MR_INVALID, "gave up on %s at %s", o->kind, o->writer);
    }
    count_cause(fix->obstacles[0].reason);
    seen.beyond_repair++;
    return MR_OK;
}

static mr_status check_optimize(example *e, const mr_graph *graph, mr_error *err)
{
    mr_rewrite optimized;
    mr_status status = mr_optimize_graph(&optimized, graph, e->target, NULL, err);
    if (status == MR_OK && (optimized.removed_count > 0 || mr_graph_has_copies(e->graph)))
        status = check_rewritten(e, optimized.graph, NULL, err);
    seen.removed += (long)optimized.removed_count;
    mr_rewrite_free(&optimized);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "optimize");
}

static mr_status check_rewrites(example *e, mr_error *err)
{
    mr_rewrite fix;
    mr_status status = mr_fix_graph(&fix, e->graph, e->target, NULL, err);
    if (status == MR_OK)
        status =
            fix.graph ? check_rewritten(e, fix.graph, e->graph, err) : check_obstacles(&fix, err);
    if (status != MR_OK)
        mr_error_prefix(err, "fix");
    if (status == MR_OK && fix.graph)
        status = check_optimize(e, fix.graph, err);
    seen.repaired += fix.graph && fix.copy_count > 0;
    seen.copies += (long)fix.copy_count;
    mr_rewrite_free(&fix);
    return status;
}

/* The rules may report other writers if they take a Concat for a copy, or if a guard that they
 * cannot decide hides the later rule that really applies. */
static bool decided_alike(const trial *open, const trial *known)
{
    for (size_t i = 0; i < open->hazard_count; i++)
        if (fault_named(open->hazards[i].kind) == MR_KIND_PLACEMENT_CONFLICT)
            return false;
    for (int i = 0; i < known->emulation.graph->node_count; i++)
        if ((known->emulation.effects[i].kind == MR_EFFECT_FOLD) !=
            (open->emulation.effects[i].kind == MR_EFFECT_FOLD))
            return false;
        else if (known->emulation.effects[i].rule > open->emulation.effects[i].rule &&
                 open->emulation.effects[i].rule > 0)
            return false;
    return true;
}

/* Unknown is never safe: with a size left open, every writer that does harm is still reported. */
static mr_status check_unknown_size(example *e, const trial *known, mr_error *err)
{
    const char *rest = strchr(mr_text_string(&e->graph_text), ';');
    mr_graph *graph = test_graph("input x: float32[N,4]%s", rest);
    trial open = {0};
    mr_status status = mr_graph_infer(graph, err);
    if (status == MR_OK)
        status = trial_open(&open, graph, e->target, err);
    if (status == MR_OK && decided_alike(&open, known)) {
        const mr_faults *reported = reported_faults(e, &open, false);
        for (size_t i = 0; status == MR_OK && i < known->hazard_count; i++)
            if (!reported[known->hazards[i].position])
                status = mr_fail(err, MR_INVALID, "miss at %s",
                                 mr_node_label(graph->nodes[known->hazards[i].position]));
    }
    trial_free(&open);
    mr_graph_free(graph);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "with x of shape [N,4]");
}

static mr_status draw_example(example *e, long seed, mr_error *err)
{
    static const char *const built_in[] = {"inplace", "torch", "tflite", "acl", "sadl", "sadl-v9"};
    const random_graph_options options = {MAX_NODES, seed % 4 < 2, seed % 3 == 0, seed % 2 == 1};
    e->choice_count = 1 << random_graph(&e->graph_text, (uint64_t)seed, options);
    e->graph = test_graph("%s", mr_text_string(&e->graph_text));
    MR_TRY(mr_graph_infer(e->graph, err));
    if (seed % 7 == 0) {
        mr_text_add(&e->target_text, built_in[seed / 7 / 12 % (long)MR_COUNT(built_in)]);
        MR_TRY(mr_target_open(&e->target, NULL, mr_text_string(&e->target_text), err));
    } else {
        random_target(&e->target_text, (uint64_t)seed, options.state);
        MR_TRY(mr_target_parse(&e->target, mr_text_string(&e->target_text), "the target", err));
    }
    for (int choice = 0; choice < e->choice_count; choice++) {
        mr_tensor_map *inputs = &e->inputs[choice];
        MR_TRY(mr_inputs_generate(inputs, e->graph, (uint64_t)seed, NULL, err));
        for (size_t i = 1; 1 << i <= e->choice_count; i++)
            *(uint8_t *)inputs->items[i].array.data = choice >> (i - 1) & 1;
        MR_TRY(session_outputs(&e->outputs[choice], e->graph, inputs, err));
    }
    return MR_OK;
}

static mr_status check_example(example *e, long seed, mr_error *err)
{
    MR_TRY(draw_example(e, seed, err));
    trial t;
    mr_status status = trial_open(&t, e->graph, e->target, err);
    if (status == MR_OK)
        status = check_verdict(e, &t, err);
    if (status == MR_OK)
        status = check_proofs(e, &t, err);
    if (status == MR_OK)
        key_counts_add(&seen.keys, &t);
    seen.unsafe += t.hazard_count > 0;
    bool uncertain = false;
    for (size_t i = 0; i < t.hazard_count; i++)
        uncertain |= !t.hazards[i].certain;
    seen.uncertain += uncertain;
    for (size_t i = 0; i < t.hazard_count; i++)
        seen.faults[fault_named(t.hazards[i].kind)]++;
    if (status == MR_OK && seed % 5 == 0)
        status = check_unknown_size(e, &t, err);
    trial_free(&t);
    return status == MR_OK && seed % sweep.rewrite_every == 0 ? check_rewrites(e, err) : status;
}

static bool holds_for(long seed)
{
    example e = {0};
    mr_error err;
    const bool holds = check_example(&e, seed, &err) == MR_OK;
    if (!holds)
        (void)fprintf(stderr, "seed %ld: %s\n%s\n%s\n\n", seed, err.message,
                      mr_text_string(&e.graph_text), mr_text_string(&e.target_text));
    for (int choice = 0; choice < MAX_CHOICES; choice++) {
        mr_tensor_map_free(&e.inputs[choice]);
        mr_tensor_map_free(&e.outputs[choice]);
    }
    mr_target_free(e.target);
    mr_graph_free(e.graph);
    mr_text_free(&e.graph_text);
    mr_text_free(&e.target_text);
    mr_arena_free(&e.arena);
    return holds;
}

static void test_rules_and_rewrites_agree_with_tracked_execution(void **state)
{
    (void)state;
    const long most_failures = getenv("ALL_FAILURES") ? sweep.count : MAX_FAILURES;
    long failures = 0;
    for (long i = 0; i < sweep.count && failures < most_failures; i++)
        failures += !holds_for(sweep.first_seed + i);
    printf("%ld graphs, %ld unsafe; %ld repaired with %ld copies (%ld of them constants), "
           "%ld beyond repair; optimize removed %ld nodes\n",
           sweep.count, seen.unsafe, seen.repaired, seen.copies, seen.constants, seen.beyond_repair,
           seen.removed);
    for (size_t i = 0; i < MR_COUNT(seen.causes) && seen.causes[i].reason; i++)
        printf("  %8ld refused: %s\n", seen.causes[i].count, seen.causes[i].reason);
    for (mr_kind_id fault = 0; fault < MR_KIND_COUNT; fault++)
        printf("  %8ld %s\n", seen.faults[fault], mr_kinds[fault].name);
    key_counts_print(&seen.keys);
    printf("  %8ld graphs with an uncertain finding\n", seen.uncertain);
    assert_int_equal(failures, 0);
    for (target_key k = KEY_RESULT; sweep.count >= 1000 && k < KEY_COUNT; k++)
        assert_true(seen.keys.harmless[k] > 0 && seen.keys.harmful[k] > 0);

    /* A generator that stopped making some kind would let its rule go untested. It makes no plans.
     */
    for (mr_kind_id fault = 0; sweep.count >= 1000 && fault < MR_KIND_COUNT; fault++)
        assert_true(seen.faults[fault] > 0 || fault == MR_KIND_LIFETIME_OVERLAP);
}

int main(int argc, char **argv)
{
    const char *sanitizers = getenv("SANITIZE");
    if (sanitizers && *sanitizers)
        sweep.count /= 10;
    if (argc == 4) {
        sweep.first_seed = strtol(argv[1], NULL, 10);
        sweep.count = strtol(argv[2], NULL, 10);
        sweep.rewrite_every = mr_max(1, strtol(argv[3], NULL, 10));
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rules_and_rewrites_agree_with_tracked_execution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
