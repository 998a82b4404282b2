/* A proof has two runs. A track-only run shows from the write logs that the hazard happens,
 * whatever the data, and gives the correct outputs. A real run, with the other hazardous nodes out
 * of place, shows what this writer does to those outputs. */
#include "verify/emulate/prove.h"

#include <inttypes.h>
#include <string.h>

#include "verify/arrays/compare.h"
#include "verify/emulate/emulator.h"

enum {
    /* Writers times nodes. Past this, one run for each writer would take too long. */
    MAX_STEPS_ALONE = 200000
};

static mr_status track(mr_emulator *emu, mr_scenario scenario, mr_tensor_map *outputs,
                       mr_error *err)
{
    mr_tensor_map_free(outputs);
    scenario.track_only = true;
    return mr_emulator_run(outputs, emu, &scenario, err);
}

typedef struct prover {
    mr_emulator emulator;
    bool branches;         /* the graph has an If */
    bool alone;            /* there is time to run each writer by itself */
    bool *hazardous;       /* by position */
    mr_faults *faults;     /* of the track-only run in stored order */
    mr_tensor_map correct; /* its outputs */
    mr_tensor_map forced;  /* those of the last track-only run that forced something */
    /* Several findings often share one real run. */
    bool measured;
    mr_scenario last_scenario;
    mr_proof last_damage;
} prover;

/* A race that is forced to happen shows as a stale read. */
static mr_faults faults_named(const char *kind)
{
    for (mr_kind_id fault = 0; fault < MR_KIND_COUNT; fault++)
        if (strcmp(kind, mr_kinds[fault].name) == 0)
            return mr_fault_bit(fault == MR_KIND_RACE ? MR_KIND_STALE_READ : fault);
    return 0;
}

static void count_changes(mr_proof *proof, const mr_tensor_map *damaged,
                          const mr_tensor_map *correct, int output_count)
{
    proof->output_count = output_count;
    for (int i = 0; i < output_count; i++) {
        const mr_array *expected = &correct->items[i].array;
        const mr_comparison c = mr_compare(proof->stopped ? NULL : &damaged->items[i].array,
                                           expected, (mr_bounds){.bits = true});
        const int64_t count = mr_compare(expected, expected, c.bounds).compared;
        proof->outputs_changed += c.verdict != MR_MATCHES;
        proof->elements_changed +=
            c.verdict == MR_MISSING || c.verdict == MR_OTHER_FORM ? count : c.differing;
        proof->element_count += count;
    }
}

static mr_status measure(mr_proof *proof, prover *p, mr_scenario scenario, mr_error *err)
{
    const bool forced_branch = scenario.branching != MR_BRANCH_BY_CONDITION;
    const bool alone = p->alone || scenario.focus_first || forced_branch;
    if (alone)
        scenario.exempt = p->hazardous;
    else
        scenario.focus = NULL;
    if (p->measured && scenario.focus == p->last_scenario.focus &&
        scenario.focus_first == p->last_scenario.focus_first &&
        scenario.branching == p->last_scenario.branching) {
        *proof = p->last_damage;
        return MR_OK;
    }

    mr_tensor_map damaged = {0};
    const mr_status status = mr_emulator_run(&damaged, &p->emulator, &scenario, err);
    *proof = (mr_proof){
        .happened = true,
        .forced_branch = forced_branch,
        .forced_order = scenario.focus_first,
        .alone = alone,
        .stopped = status == MR_INVALID,
        .past_limit = status == MR_LIMIT,
        .second_run = mr_emulator_faults(&p->emulator) & mr_fault_bit(MR_KIND_CONSTANT_OVERWRITTEN),
    };
    if (status == MR_OK || proof->stopped)
        count_changes(proof, &damaged, forced_branch ? &p->forced : &p->correct,
                      p->emulator.emulation->graph->main->output_count);
    mr_tensor_map_free(&damaged);
    p->measured = true;
    p->last_scenario = scenario;
    p->last_damage = *proof;
    return proof->stopped || proof->past_limit ? MR_OK : status;
}

static mr_status prove_one(mr_proof *proof, prover *p, const mr_hazard *hazard, mr_error *err)
{
    mr_emulator *emu = &p->emulator;
    const mr_faults wanted = faults_named(hazard->kind);
    const mr_graph *graph = emu->emulation->graph;
    const int position = hazard->position < 0 ? graph->node_count : hazard->position;
    mr_scenario scenario = {
        .focus = hazard->position < 0 ? NULL : graph->nodes[position],
        .focus_first = strcmp(hazard->kind, mr_kinds[MR_KIND_RACE].name) == 0,
    };
    if (scenario.focus_first && !emu->emulation->any_order)
        return MR_OK;
    if (!scenario.focus_first && (p->faults[position] & wanted))
        return measure(proof, p, scenario, err);

    const mr_branching last = p->branches ? MR_BRANCH_ELSE : MR_BRANCH_BY_CONDITION;
    scenario.branching = scenario.focus_first ? MR_BRANCH_BY_CONDITION : MR_BRANCH_THEN;
    for (; scenario.branching <= last; scenario.branching++) {
        const mr_status status = track(emu, scenario, &p->forced, err);
        /* A branch need not be able to run on inputs that do not choose it. */
        if (status != MR_OK && status != MR_INVALID)
            return status;
        if (status == MR_OK && (emu->faults[position] & wanted))
            return measure(proof, p, scenario, err);
    }
    return MR_OK;
}

static mr_status prepare(prover *p, const mr_hazard *hazards, size_t hazard_count, mr_error *err)
{
    mr_emulator *emu = &p->emulator;
    const mr_graph *graph = emu->emulation->graph;
    p->hazardous = mr_arena_alloc(&emu->arena, (size_t)graph->node_count, sizeof *p->hazardous);
    p->faults = mr_arena_alloc(&emu->arena, (size_t)graph->node_count + 1, sizeof *p->faults);
    if (!p->hazardous || !p->faults)
        return mr_no_memory(err);
    MR_TRY(track(emu, (mr_scenario){0}, &p->correct, err));
    for (size_t i = 0; i < hazard_count; i++)
        if (hazards[i].position >= 0)
            p->hazardous[hazards[i].position] = true;
    memcpy(p->faults, emu->faults, ((size_t)graph->node_count + 1) * sizeof *p->faults);
    int64_t hazardous_count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        p->hazardous[i] |= emu->faults[i] != 0;
        p->branches |= mr_node_has(graph->nodes[i], MR_OP_BRANCHES);
        hazardous_count += p->hazardous[i];
    }
    p->alone = hazardous_count <= 1 || hazardous_count * graph->node_count <= MAX_STEPS_ALONE;
    return MR_OK;
}

mr_status mr_prove(mr_proof *proofs, const mr_emulation *emulation, const mr_hazard *hazards,
                   size_t hazard_count, const mr_tensor_map *inputs, mr_error *err)
{
    if (hazard_count == 0)
        return MR_OK;
    prover p = {0};
    mr_status status = mr_emulator_open(&p.emulator, emulation, inputs, err);
    if (status == MR_OK)
        status = prepare(&p, hazards, hazard_count, err);
    for (size_t i = 0; status == MR_OK && i < hazard_count; i++) {
        proofs[i] = (mr_proof){0};
        status = prove_one(&proofs[i], &p, &hazards[i], err);
        mr_progress(emulation->observer, "proving", (int64_t)i + 1, (int64_t)hazard_count);
    }
    mr_tensor_map_free(&p.correct);
    mr_tensor_map_free(&p.forced);
    mr_emulator_close(&p.emulator);
    return status;
}

void mr_proof_describe(mr_text *out, const mr_proof *proof)
{
    if (!proof->happened) {
        mr_text_add(out, "did not happen on these inputs");
        return;
    }
    mr_text_add(out, "happened");
    if (proof->forced_order)
        mr_text_add(out, " with the writer run first");
    if (proof->forced_branch)
        mr_text_add(out, " in a branch that was forced");
    if (proof->stopped)
        mr_text_add(out, ": the damage stopped the run");
    else if (proof->past_limit)
        mr_text_add(out, ": the damage was not counted, as its run passed a limit");
    else
        mr_text_format(out, ": %d of %d output%s changed (%" PRId64 " of %" PRId64 " values)",
                       proof->outputs_changed, proof->output_count,
                       proof->output_count == 1 ? "" : "s", proof->elements_changed,
                       proof->element_count);
    if (proof->second_run)
        mr_text_add(out, " by the second run");
    if (!proof->alone)
        mr_text_add(out, ", all hazards together");
}
