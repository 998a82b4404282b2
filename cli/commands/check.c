/* modelrepo check: hazards, with their explanations and proofs; memory plans; a team's rules. */
#include "cli/findings.h"
#include "repo/db.h"
#include "verify/arrays/inputs.h"
#include "verify/plan/embedded.h"

static mr_status run_proofs(mr_proof *proofs, cli *c, mr_loaded_model *loaded, mr_error *err)
{
    mr_effect *effects = NULL;
    MR_TRY(mr_analysis_effects(&effects, &loaded->arena, &loaded->analysis, loaded->graph, err));
    const mr_emulation emulation = {.graph = loaded->graph,
                                    .effects = effects,
                                    .any_order = loaded->target->any_order,
                                    .owns_inputs = loaded->target->owns_inputs,
                                    .observer = &c->observer};
    mr_tensor_map inputs = {0};
    mr_status status = mr_inputs_generate(&inputs, loaded->graph, 0, &c->observer, err);
    if (status == MR_OK)
        status = mr_prove(proofs, &emulation, loaded->hazards, loaded->hazard_count, &inputs, err);
    mr_tensor_map_free(&inputs);
    return status;
}

/* Findings stand whether or not the engine can run the model to show them. */
static mr_status prove(mr_proof **out, cli *c, mr_loaded_model *loaded, mr_error *err)
{
    *out = mr_arena_alloc(&loaded->arena, loaded->hazard_count, sizeof **out);
    if (!*out)
        return mr_no_memory(err);
    const mr_status status = run_proofs(*out, c, loaded, err);
    if (status != MR_UNSUPPORTED && status != MR_INVALID && status != MR_LIMIT)
        return status;
    mr_notice(&c->observer, "%s: nothing could be proven: %s", loaded->label, err->message);
    *out = NULL;
    return MR_OK;
}

static void advise(cli *c, const mr_loaded_model *loaded, const mr_finding *findings)
{
    bool uncertain = false;
    bool repairable = false;
    for (size_t i = 0; i < loaded->hazard_count; i++) {
        uncertain |= !findings[i].certain;
        repairable |= !findings[i].advice;
    }
    if (uncertain)
        cli_print(c,
                  "  uncertain: a shape or a bound is unknown; --dim or --shape may settle it\n");
    if (!repairable)
        return;
    const char *target = cli_value(c, "target");
    const char *option = target ? cli_format(c, " --target %s", target) : "";
    if (loaded->store)
        cli_print(c, "  repair: modelrepo fix %s%s\n", loaded->label, option);
    else
        cli_print(c, "  repair: modelrepo import %s%s --fix\n", loaded->label, option);
}

static mr_status check_hazards(const cli_findings *to, mr_loaded_model *loaded, mr_error *err)
{
    cli *c = to->c;
    if (loaded->hazard_count == 0) {
        cli_print_styled(c, CLI_STRONG, "%s  ", loaded->label);
        cli_print_styled(c, CLI_GOOD, "no hazards");
        cli_print(c, " under target %s\n", loaded->target->name);
        return MR_OK;
    }
    mr_finding *findings = NULL;
    mr_proof *proofs = NULL;
    MR_TRY(mr_hazards_explain(&findings, &loaded->arena, loaded->hazards, loaded->hazard_count,
                              &loaded->analysis, loaded->graph, loaded->target, err));
    if (cli_has(c, "prove"))
        MR_TRY(prove(&proofs, c, loaded, err));
    for (size_t i = 0; i < loaded->hazard_count; i++)
        cli_report_hazard(to, &findings[i], proofs ? &proofs[i] : NULL);
    advise(c, loaded, findings);
    return MR_OK;
}

static void report_faults(const cli_findings *to, const mr_plan_finding *faults, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const mr_finding finding = {.kind = faults[i].kind,
                                    .node = faults[i].node,
                                    .slot = -1,
                                    .tensor = faults[i].tensor,
                                    .victim = faults[i].victim,
                                    .reader = faults[i].reader,
                                    .certain = faults[i].certain,
                                    .summary = faults[i].explanation};
        cli_report_hazard(to, &finding, NULL);
    }
}

static mr_status check_embedded_plan(const cli_findings *to, mr_loaded_model *loaded, mr_error *err)
{
    mr_plan_finding *faults = NULL;
    size_t count = 0;
    const char *name = NULL;
    MR_TRY(mr_plan_check_embedded(&faults, &count, &name, loaded, err));
    report_faults(to, faults, count);
    if (count > 0)
        cli_print(to->c, "  repair: change the plan in the file's metadata, %s\n", name);
    else if (name)
        cli_print(to->c, "%s  no hazards in its plan %s\n", loaded->label, name);
    return MR_OK;
}

/* The plan's offsets say what runs in place, so the target's own hazards do not count here. */
static mr_status check_plan(const cli_findings *to, mr_loaded_model *loaded, const char *path,
                            mr_error *err)
{
    cli *c = to->c;
    mr_plan plan = {0};
    mr_plan_finding *faults = NULL;
    size_t count = 0;
    mr_status status = mr_plan_read_csv(&plan, path, err);
    if (status == MR_OK)
        status = mr_plan_check(&faults, &count, &loaded->arena, &plan, loaded->graph,
                               loaded->target, err);
    mr_plan_free(&plan);
    MR_TRY(status);
    report_faults(to, faults, count);
    if (count > 0)
        cli_print(c, "  repair: change the plan, or write one with modelrepo plan\n");
    else
        cli_print(c, "%s  no hazards in the plan %s\n", loaded->label, path);
    if (loaded->hazard_count > 0)
        mr_notice(&c->observer, "without this plan, %s has %s under target %s", loaded->label,
                  cli_count(c, (int64_t)loaded->hazard_count, "hazard", "hazards"),
                  loaded->target->name);
    return MR_OK;
}

static mr_status check_model(cli *c, mr_loaded_model *loaded, mr_sarif *sarif, mr_error *err)
{
    MR_TRY(mr_loaded_analyse(loaded, true, err));
    int64_t latest = 1;
    if (loaded->store)
        MR_TRY(mr_db_int(&latest, loaded->store, "SELECT latest FROM version WHERE id = ?1",
                         MR_ARGS(mr_int(loaded->version.id)), err));
    const cli_findings to = {.c = c, .loaded = loaded, .latest = latest != 0, .sarif = sarif};
    const char *plan = cli_value(c, "plan");
    MR_TRY(plan ? check_plan(&to, loaded, plan, err) : check_hazards(&to, loaded, err));
    if (!plan)
        MR_TRY(check_embedded_plan(&to, loaded, err));
    for (size_t i = 0; cli_value_at(c, "rule", i); i++) {
        size_t count = 0;
        MR_TRY(cli_report_rule(&count, &to, cli_value_at(c, "rule", i), err));
        if (count == 0)
            cli_print(c, "%s  passes %s\n", loaded->label, cli_value_at(c, "rule", i));
    }
    return MR_OK;
}

static mr_status check_ref(cli *c, const char *ref, mr_sarif *sarif, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(cli_load_model(&loaded, c, ref, CLI_STORED_OR_FILE, err));
    const mr_status status = check_model(c, loaded, sarif, err);
    mr_loaded_close(loaded);
    return status;
}

static mr_status run_check(cli *c, mr_error *err)
{
    const char **refs = NULL;
    size_t count = 0;
    const char *sarif_path = NULL;
    MR_TRY(cli_exclusive(c, "prove", "plan", err));
    MR_TRY(cli_refs(&refs, &count, c, err));
    if (cli_has(c, "plan") && count > 1)
        return mr_fail(err, MR_INVALID, "a plan is for one model; name that one");
    if (cli_has(c, "sarif"))
        MR_TRY(cli_output_option(&sarif_path, c, "sarif", err));
    cli_json_set(c, "hazards", json_array());
    if (cli_has(c, "rule"))
        cli_json_set(c, "findings", json_array());

    mr_sarif sarif = {0};
    mr_status status = MR_OK;
    mr_error next;
    for (size_t i = 0; i < count && status != MR_INTERRUPTED; i++)
        status =
            cli_go_on(status, err, check_ref(c, refs[i], sarif_path ? &sarif : NULL, &next), &next);
    if (sarif_path && status != MR_INTERRUPTED)
        status = cli_go_on(status, err, mr_sarif_write(&sarif, sarif_path, status == MR_OK, &next),
                           &next);
    mr_sarif_free(&sarif);
    return status;
}

const cli_command cli_check = {
    .name = "check",
    .operands = "[REF...]",
    .summary = "Find and explain hazards",
    .description = "Reports each place where the target's sharing of buffers changes what a model "
                   "computes, and exits 1 if there is one. REF may also be a model file, which "
                   "needs no store. Without a REF, checks the latest version of every model.",
    .example = "modelrepo check two_branch --prove\n"
               "modelrepo check model.onnx --target sadl --sarif hazards.sarif",
    .group = CLI_MAIN_JOB,
    .order = 20,
    .max_operands = CLI_ANY,
    .options =
        (const cli_option[]){
            CLI_OPTION_TARGET,
            CLI_OPTIONS_BINDINGS,
            {.name = "prove", .help = "emulate the target to show each hazard happening"},
            {.name = "plan", .value = "FILE.csv", .help = "check this memory plan instead"},
            {.name = "rule",
             .value = "FILE.sql",
             .help = "also report the rows of this query",
             .repeats = true},
            {.name = "sarif", .value = "FILE", .help = "write the findings as SARIF 2.1.0"},
            {0}},
    .run = run_check,
};
