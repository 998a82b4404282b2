/* Printing the result of `fix`, `import --fix` and `optimize`. */
#include "cli/fix_report.h"

#include "cli/findings.h"

const char *cli_proof(cli *c, const mr_loaded_model *loaded, const char *unproved)
{
    return unproved ? cli_format(c, "outputs not compared (%s)", unproved)
                    : cli_format(c, "outputs identical to %s", loaded->label);
}

void cli_json_rewrite(cli *c, const mr_loaded_model *loaded, const mr_rewrite *result, bool dry_run)
{
    cli_json_set(c, "model", mr_json_string(result->version.model));
    cli_json_set(c, "version", json_integer(result->version.number));
    cli_json_set(c, "new_version", json_boolean(result->changed && !dry_run));
    cli_json_set(c, "target", mr_json_string(loaded->target->name));
    cli_json_set(c, "proved", json_boolean(result->proved));
    cli_json_set(c, "unproved", mr_json_string(result->unproved));
}

static void print_obstacles(cli *c, const mr_loaded_model *loaded, const mr_rewrite *fix)
{
    cli_print_styled(c, CLI_BAD, "%s  no copy%s repairs %s under target %s; no version made\n",
                     loaded->label, loaded->plan_fault_count ? " or move" : "",
                     cli_count(c, (int64_t)fix->obstacle_count, "hazard", "hazards"),
                     loaded->target->name);
    for (size_t i = 0; i < fix->obstacle_count; i++) {
        const mr_fix_obstacle *obstacle = &fix->obstacles[i];
        cli_print(c, "  %s: %s (%s) on %s: %s\n", obstacle->kind, obstacle->writer, obstacle->op,
                  obstacle->tensor, obstacle->reason);
    }
}

void cli_print_fix(cli *c, const mr_loaded_model *loaded, const mr_rewrite *fix, bool dry_run)
{
    if (fix->obstacle_count) {
        print_obstacles(c, loaded, fix);
        return;
    }
    if (!fix->changed) {
        cli_print(c, "%s  %s under target %s, nothing to repair\n", loaded->label,
                  cli_no_hazards(loaded), loaded->target->name);
        return;
    }
    const char *change = cli_count(c, (int64_t)fix->copy_count, "copy", "copies");
    if (!fix->copy_count)
        change = cli_format(c, "target %s and no copies", loaded->target->name);
    else if (fix->copied_bytes >= 0)
        change = cli_format(c, "%s (%s)", change, cli_size(c, fix->copied_bytes));
    if (fix->move_count)
        change = cli_format(c, "%s%s%s moved (the arena grows by %s to %s)",
                            fix->copy_count ? change : "", fix->copy_count ? " and " : "",
                            cli_count(c, (int64_t)fix->move_count, "tensor", "tensors"),
                            cli_size(c, fix->grown_bytes), cli_size(c, fix->arena_bytes));
    cli_print(c, "%s  %s%s, %s, %s\n", fix->version.label, dry_run ? "would get " : "", change,
              cli_no_hazards(loaded), cli_proof(c, loaded, fix->unproved));
    for (size_t i = 0; dry_run && i < fix->copy_count; i++)
        cli_print(c, "  copy %s for %s\n", fix->copies[i].tensor, fix->copies[i].writer);
    for (size_t i = 0; dry_run && i < fix->move_count; i++)
        cli_print(c, "  move %s from offset %lld to %lld\n", fix->moves[i].tensor,
                  (long long)fix->moves[i].from, (long long)fix->moves[i].to);
}
