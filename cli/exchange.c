#include "cli/exchange.h"

#include <string.h>

#include "api/pull.h"

static void report_lines(cli *c, const char *key, const mr_text *lines)
{
    c->out_of_memory |= lines->failed;
    cli_json_set(c, key, json_array());
    for (const char *line = mr_text_string(lines); *line; line += strspn(line, "\n")) {
        const int length = (int)strcspn(line, "\n");
        cli_print(c, "%.*s\n", length, line);
        cli_json_append(c, key, mr_json_string(cli_format(c, "%.*s", length, line)));
        line += length;
    }
}

static void report(cli *c, const mr_exchange *x, bool push)
{
    static const char *const words[][2] = {
        {"version", "versions"}, {"case", "cases"}, {"tag", "tags"}, {"target", "targets"}};
    cli_print(c, "%s %s: ", push ? "pushed to" : "pulled from", x->remote.label);
    for (size_t kind = 0; kind < MR_COUNT(words); kind++) {
        cli_print(c, "%s, ", cli_count(c, (int64_t)x->moved[kind], words[kind][0], words[kind][1]));
        cli_json_set(c, words[kind][1], json_integer((json_int_t)x->moved[kind]));
    }
    cli_print(c, "%s in %s\n", cli_size(c, x->traffic.bytes),
              cli_count(c, x->traffic.files, "object", "objects"));
    cli_json_set(c, "objects", json_integer(x->traffic.files));
    cli_json_set(c, "bytes", json_integer(x->traffic.bytes));
    report_lines(c, "collisions", &x->collisions);
    report_lines(c, "forks", &x->forks);
    report_lines(c, "conflicts", &x->conflicts);
    report_lines(c, "damage", &x->catalogue.damage);
    c->findings = x->conflicts.size > 0;
}

mr_status cli_exchange(cli *c, bool push, mr_error *err)
{
    mr_exchange x = {.address = c->operands[0],
                     .refs = c->operands + 1,
                     .ref_count = (size_t)c->operand_count - 1,
                     .as_latest = push && cli_has(c, "latest"),
                     .observer = &c->observer};
    if (!*x.address)
        return mr_fail(err, MR_INVALID, "the REMOTE is empty");
    if (x.as_latest && x.ref_count == 0)
        return mr_fail(err, MR_INVALID, "--latest needs a REF: the version to make the latest");
    MR_TRY(mr_workspace_store(&x.store, &c->workspace, !push, err));
    const mr_status status = push ? mr_push(&x, err) : mr_pull_and_analyse(&x, err);
    if (x.finished)
        report(c, &x, push);
    mr_exchange_free(&x);
    return status;
}
