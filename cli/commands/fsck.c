/* modelrepo fsck */
#include "api/fsck.h"
#include "cli/cli.h"

static void print_damage(cli *c, const mr_damage *damage)
{
    c->findings = true;
    cli_json_append(c, "damage",
                    json_pack("{so so}", "version", mr_json_string(damage->version), "problem",
                              mr_json_string(damage->problem)));
    if (damage->version)
        cli_print_styled(c, CLI_STRONG, "%s  ", damage->version);
    cli_print(c, "%s\n", damage->problem);
}

static void print_report(cli *c, const mr_fsck_report *report, int64_t repaired)
{
    if (repaired > 0)
        cli_print(c, "%s made again\n", cli_count(c, repaired, "analysis", "analyses"));
    cli_json_set(c, "repaired", json_integer(repaired));
    cli_json_set(c, "damage", json_array());
    for (size_t i = 0; i < report->damage_count; i++)
        print_damage(c, &report->damage[i]);
    cli_json_set(c, "versions", json_integer(report->version_count));
    cli_json_set(c, "content_bytes", json_integer(report->content_bytes));
    cli_print(c, "%s and %s checked, ", cli_count(c, report->version_count, "version", "versions"),
              cli_size(c, report->content_bytes));
    if (c->findings)
        cli_print_styled(c, CLI_BAD, "%s\n",
                         cli_count(c, (int64_t)report->damage_count, "problem", "problems"));
    else
        cli_print_styled(c, CLI_GOOD, "no damage\n");
}

static mr_status run(cli *c, mr_error *err)
{
    mr_fsck_report report = {0};
    int64_t repaired = 0;
    const mr_status status =
        mr_fsck(&report, &repaired, &c->workspace, cli_has(c, "repair"), &c->observer, err);
    if (status == MR_OK)
        print_report(c, &report, repaired);
    mr_arena_free(&report.arena);
    return status;
}

const cli_command cli_fsck = {
    .name = "fsck",
    .operands = "",
    .summary = "Check the store for damage",
    .description =
        "Hashes all weights, files, cases and graphs again, analyses each version again, checks "
        "the database's own "
        "structure, and names each version that damage affects. Changes nothing without --repair. "
        "Importing the original file again mends damaged weights.",
    .example = "modelrepo fsck",
    .group = CLI_KEEP,
    .order = 40,
    .options =
        (const cli_option[]){
            {.name = "repair", .help = "replace analyses that are missing or altered"}, {0}},
    .run = run,
};
