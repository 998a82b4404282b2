/* modelrepo fix: add the copies that repair a version's hazards. */
#include "cli/findings.h"
#include "cli/fix_report.h"

static json_t *copy_json(const mr_fix_copy *copy)
{
    return json_pack("{s:o, s:o, s:o, s:o}", "node", mr_json_string(copy->writer), "slot",
                     copy->slot < 0 ? json_null() : json_integer(copy->slot), "tensor",
                     mr_json_string(copy->tensor), "bytes",
                     copy->size_bytes < 0 ? json_null() : json_integer(copy->size_bytes));
}

static json_t *move_json(const mr_fix_move *move)
{
    return json_pack("{s:o, s:I, s:I, s:I}", "tensor", mr_json_string(move->tensor), "from",
                     (json_int_t)move->from, "to", (json_int_t)move->to, "bytes",
                     (json_int_t)move->size_bytes);
}

static json_t *obstacle_json(const mr_fix_obstacle *obstacle)
{
    return json_pack("{s:s, s:o, s:o, s:o, s:s}", "kind", obstacle->kind, "node",
                     mr_json_string(obstacle->writer), "op", mr_json_string(obstacle->op), "tensor",
                     mr_json_string(obstacle->tensor), "reason", obstacle->reason);
}

static void set_json(cli *c, const mr_loaded_model *loaded, const mr_rewrite *fix, bool dry_run)
{
    cli_json_rewrite(c, loaded, fix, dry_run);
    cli_json_set(c, "copies", json_integer((json_int_t)fix->copy_count));
    cli_json_set(c, "added", json_array());
    for (size_t i = 0; i < fix->copy_count; i++)
        cli_json_append(c, "added", copy_json(&fix->copies[i]));
    cli_json_set(c, "moved", json_array());
    for (size_t i = 0; i < fix->move_count; i++)
        cli_json_append(c, "moved", move_json(&fix->moves[i]));
    cli_json_set(c, "arena_growth_bytes", json_integer(fix->grown_bytes));
    cli_json_set(c, "unrepaired", json_array());
    for (size_t i = 0; i < fix->obstacle_count; i++)
        cli_json_append(c, "unrepaired", obstacle_json(&fix->obstacles[i]));
}

static mr_status run_fix(cli *c, mr_error *err)
{
    const bool dry_run = cli_has(c, "dry-run");
    mr_loaded_model *loaded = NULL;
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], MR_STORED, err));
    mr_rewrite fix;
    mr_status status = mr_fix_model(&fix, loaded, dry_run, &c->observer, err);
    if (status == MR_OK)
        status = mr_loaded_analyse(loaded, false, err); /* for its gaps */
    if (status == MR_OK) {
        mr_fix_update_gaps(loaded, &fix);
        c->findings = fix.obstacle_count + mr_gaps_with_hazards(&loaded->gaps) > 0;
        cli_print_fix(c, loaded, &fix, dry_run);
        cli_print_gaps(c, loaded);
        if (c->json)
            set_json(c, loaded, &fix, dry_run);
    }
    mr_rewrite_free(&fix);
    mr_loaded_close(loaded);
    return status;
}

const cli_command cli_fix = {
    .name = "fix",
    .operands = "REF",
    .summary = "Repair hazards with copies, as a new version",
    .description = "Adds only copies that cannot be left out and, where the engine can run the "
                   "model, proves that the outputs keep their bits. The new version takes the "
                   "target and dimensions given. The memory plan in a model's file is repaired by "
                   "moving tensors. If nothing repairs a hazard, it names that, makes no version "
                   "and exits with 1.",
    .example = "modelrepo fix two_branch\nmodelrepo fix two_branch:1 --target sadl-v9 --dry-run",
    .group = CLI_MAIN_JOB,
    .order = 30,
    .min_operands = 1,
    .max_operands = 1,
    .options = (const cli_option[]){CLI_OPTION_TARGET,
                                    CLI_OPTIONS_BINDINGS,
                                    {.name = "dry-run", .help = "list the changes, store nothing"},
                                    {0}},
    .run = run_fix,
};
