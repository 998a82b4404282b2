#include "cli/target_probe.h"

#include "api/probe.h"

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
    mr_text when = {0};
    mr_flaw_when(&when, flaw);
    if (flaw->effect == MR_RULE_VIEW)
        cli_print(c, "  %s is a view\n", flaw->op);
    else
        cli_print(c, "  %s %s operand %d%s%s\n", flaw->op,
                  flaw->effect == MR_RULE_FUSE   ? "is fused with the maker of"
                  : flaw->effect == MR_RULE_TAKE ? "takes"
                                                 : "overwrites",
                  flaw->slot, when.size ? " when " : ", with no guard", mr_text_string(&when));
    cli_json_append(c, "flaws",
                    json_pack("{ss ss si ss? so}", "op", flaw->op, "effect",
                              mr_rule_effect_names[flaw->effect], "input", flaw->slot, "when",
                              when.size ? when.bytes : NULL, "evidence", mr_json_string(evidence)));
    mr_text_free(&when);
}

static void report_check(cli *c, const mr_target_check *check)
{
    cli_print(c, "on fresh random graphs it flags %d of %d wrong ones and %d of %d right ones",
              check->wrong - check->missed, check->wrong, check->false_alarms, check->right);
    if (check->refused > 0)
        cli_print(c, "; %d more did not run", check->refused);
    cli_print(c, "\n");
    cli_json_set(c, "check",
                 json_pack("{si si si si si si si}", "wrong", check->wrong, "other_bugs",
                           check->other_bugs, "missed", check->missed, "right", check->right,
                           "false_alarms", check->false_alarms, "refused", check->refused,
                           "widenings", check->widenings));
}

static void report(cli *c, const mr_learnt_target *learnt, const char *name, const char *path,
                   const char *folder)
{
    cli_print_styled(c, CLI_STRONG, "%s", name);
    cli_print(c, "  %s in %d runs, written to %s\n",
              learnt->flaw_count     ? "flaws learnt"
              : learnt->check.missed ? "some graphs go wrong, but no rule was found"
                                     : "no flaw found",
              learnt->run_count, path);
    cli_json_set(c, "name", mr_json_string(name));
    cli_json_set(c, "runs", json_integer(learnt->run_count));
    cli_json_set(c, "copy", json_string(learnt->copy));
    cli_json_set(c, "flaws", json_array());
    for (size_t i = 0; i < learnt->flaw_count; i++)
        report_flaw(c, &learnt->flaws[i], folder);
    if (learnt->private_copies)
        cli_print(c, "of a tensor's readers that work in place, all but the first get a copy\n");
    if (learnt->flaw_count > 0)
        cli_print(c, "copies are spelled %s; a failing graph for each line is in %s\n",
                  learnt->copy, folder);
    report_check(c, &learnt->check);
    report_words(c, "probed", "it says nothing of operators other than", &learnt->probed, false);
    report_words(c, "unsupported", "not supported:", &learnt->unsupported, false);
    report_words(c, "wrong", "wrong with nothing shared:", &learnt->wrong, false);
    report_words(c, "undecided", "undecided:", &learnt->undecided, true);
    mr_notice(&c->observer, "a runner cannot show whether the caller's inputs survive, so the "
                            "target has \"owns_inputs\": true");
}

mr_status cli_target_probe(cli *c, mr_error *err)
{
    mr_probe_options options = {.observer = &c->observer};
    MR_TRY(cli_required_runner(&options.runner, c, err));
    MR_TRY(cli_require(&options.name, c, "name", err));
    MR_TRY(cli_require(&options.path, c, "output", err));
    mr_probe_result result;
    const mr_status status = mr_probe(&result, &c->workspace, &options, err);
    if (status == MR_OK)
        report(c, &result.learnt, options.name, options.path, result.evidence_folder.bytes);
    mr_probe_result_free(&result);
    return status;
}
