#include "cli/target_probe.h"

#include <string.h>

#include "base/file.h"
#include "base/name.h"
#include "verify/probe/learn.h"

static void report_words(cli *c, const char *key, const char *heading, const mr_words *words,
                         bool are_sentences)
{
    cli_json_set(c, key, json_array());
    for (size_t i = 0; i < words->count; i++) {
        cli_json_append(c, key, json_string(words->items[i]));
        cli_print(c, "%s %s", i == 0 || are_sentences ? heading : ",", words->items[i]);
        if (are_sentences || i + 1 == words->count)
            cli_print(c, "\n");
    }
}

static void report_flaw(cli *c, const mr_flaw *flaw, const char *folder)
{
    const char *evidence = cli_format(c, "%s/%s", folder, flaw->evidence);
    if (flaw->effect == MR_RULE_VIEW)
        cli_print(c, "  %s is a view\n", flaw->op);
    else
        cli_print(c, "  %s %s operand %d%s%s\n", flaw->op,
                  flaw->effect == MR_RULE_TAKE ? "takes" : "overwrites", flaw->slot,
                  *flaw->when ? " when " : ", with no guard", flaw->when);
    cli_json_append(c, "flaws",
                    json_pack("{ss ss si ss? so}", "op", flaw->op, "effect",
                              mr_rule_effect_names[flaw->effect], "input", flaw->slot, "when",
                              *flaw->when ? flaw->when : NULL, "evidence",
                              mr_json_string(evidence)));
}

static void report(cli *c, const mr_learnt_target *learnt, const char *name, const char *path,
                   const char *folder)
{
    cli_print_styled(c, CLI_STRONG, "%s", name);
    cli_print(c, "  %s in %d runs, written to %s\n",
              learnt->flaw_count ? "buffers are shared unsafely; learnt" : "no flaw found",
              learnt->run_count, path);
    cli_json_set(c, "name", mr_json_string(name));
    cli_json_set(c, "runs", json_integer(learnt->run_count));
    cli_json_set(c, "copy", json_string(learnt->copy));
    cli_json_set(c, "flaws", json_array());
    for (size_t i = 0; i < learnt->flaw_count; i++)
        report_flaw(c, &learnt->flaws[i], folder);
    if (learnt->flaw_count > 0)
        cli_print(c, "copies are spelled %s; a failing graph for each line is in %s\n",
                  learnt->copy, folder);
    report_words(c, "unsupported", "not supported:", &learnt->unsupported, false);
    report_words(c, "wrong", "wrong with nothing shared:", &learnt->wrong, false);
    report_words(c, "undecided", "undecided:", &learnt->undecided, true);
    mr_notice(&c->observer, "a runner cannot show whether the caller's inputs survive, so the "
                            "target has \"owns_inputs\": true");
}

/* Also shows, before the first run, whether the name and the path will do. */
static mr_status write_target(cli *c, const mr_learnt_target *learnt, const char *name,
                              const char *path, const char *folder, bool keep, mr_error *err)
{
    const char *base = mr_path_base(folder);
    const char *label = mr_name_from_bytes(&c->arena, base, strlen(base));
    mr_text text = {0};
    mr_target *target = NULL;
    mr_output *output = NULL;
    mr_status status =
        label ? mr_learnt_target_write(&text, learnt, name, label, err) : mr_no_memory(err);
    if (status == MR_OK)
        status = mr_target_parse(&target, text.bytes, path, err);
    if (status == MR_OK)
        status = mr_output_open(&output, path, err);
    if (status == MR_OK && keep)
        status = mr_output_close(output, mr_output_write(output, text.bytes, text.size, err), err);
    else
        mr_output_close(output, MR_INTERRUPTED, err);
    mr_target_free(target);
    mr_text_free(&text);
    return status;
}

mr_status cli_target_probe(cli *c, mr_error *err)
{
    mr_runner runner;
    const char *name = NULL;
    const char *path = NULL;
    MR_TRY(cli_runner(&runner, c, err));
    MR_TRY(cli_require(&runner.command, c, "runner", err));
    MR_TRY(cli_require(&name, c, "name", err));
    MR_TRY(cli_output_path(&path, c, err));
    const size_t stem = strlen(path) - (mr_path_has_extension(path, ".json") ? strlen(".json") : 0);
    const char *folder = cli_format(c, "%.*s.evidence", (int)stem, path);
    MR_TRY(write_target(c, &(mr_learnt_target){.copy = "Slice"}, name, path, folder, false, err));

    mr_learnt_target learnt;
    mr_status status = mr_learn(&learnt, &runner, folder, &c->observer, err);
    if (status == MR_OK)
        status = write_target(c, &learnt, name, path, folder, true, err);
    if (status == MR_OK)
        report(c, &learnt, name, path, folder);
    mr_learnt_target_free(&learnt);
    return status;
}
