/* modelrepo tag */
#include <inttypes.h>

#include "cli/cli.h"
#include "repo/tag.h"

static mr_status run(cli *c, mr_error *err)
{
    const char *tag = c->operands[0];
    const bool deleting = cli_has(c, "delete");
    if (c->operand_count != (deleting ? 1 : 2))
        return mr_fail(err, MR_INVALID, "give NAME@TAG and a REF, or --delete and NAME@TAG alone");
    mr_store *store = NULL;
    mr_version to = {0};
    int64_t from = 0;
    MR_TRY(mr_workspace_store(&store, &c->workspace, false, err));
    if (!deleting)
        MR_TRY(mr_version_find(&to, store, c->operands[1], err));
    MR_TRY(mr_tag_move(&from, store, tag, deleting ? NULL : &to, err));

    cli_json_set(c, "tag", mr_json_string(tag));
    cli_json_set(c, "from", from ? json_integer(from) : json_null());
    cli_json_set(c, "to", deleting ? json_null() : json_integer(to.number));
    cli_print(c, "%s  %s", tag, deleting ? "deleted" : to.label);
    if (from != 0 && from != to.number)
        cli_print(c, ", was version %" PRId64, from);
    cli_print(c, "\n");
    return MR_OK;
}

const cli_command cli_tag = {
    .name = "tag",
    .operands = "NAME@TAG [REF]",
    .summary = "Point a tag at a version",
    .description =
        "Sets or moves a tag of the model NAME. NAME@TAG then works wherever a REF does, "
        "and the version cannot be removed. 'modelrepo log' shows every move.",
    .example = "modelrepo tag two_branch@stable two_branch:2\n"
               "modelrepo tag --delete two_branch@stable",
    .group = CLI_KEEP,
    .order = 10,
    .min_operands = 1,
    .max_operands = 2,
    .options =
        (const cli_option[]){{.name = "delete", .letter = 'd', .help = "delete the tag"}, {0}},
    .run = run,
};
