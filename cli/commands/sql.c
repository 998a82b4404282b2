/* modelrepo sql */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "cli/rows.h"

enum {
    DEFAULT_TIMEOUT_SECONDS = 20,
    MAX_QUERY_BYTES = 16 << 20
};

static mr_status ask(cli *c, const char *sql, mr_error *err)
{
    double timeout = DEFAULT_TIMEOUT_SECONDS;
    mr_query query;
    MR_TRY(mr_option_real(&timeout, &c->options, "timeout", err));
    MR_TRY(mr_workspace_query(&query, &c->workspace, sql, MR_NO_ARGS, timeout, err));
    if (cli_has(c, "csv"))
        return cli_print_csv(&query, err);
    return cli_print_rows(c, &query, &(cli_rows){.key = "rows"}, err);
}

static mr_status run(cli *c, mr_error *err)
{
    MR_TRY(mr_options_exclusive(&c->options, "csv", "json", err));
    if (strcmp(c->operands[0], "-") != 0)
        return ask(c, c->operands[0], err);
    mr_text sql = {0};
    /* Not by way of /dev/stdin, which cannot be opened where stdin is a socket. */
    mr_status status = mr_file_read_text_from(&sql, stdin, "the query", MAX_QUERY_BYTES, err);
    if (status == MR_OK)
        status = ask(c, mr_text_string(&sql), err);
    mr_text_free(&sql);
    return status;
}

const cli_command cli_sql = {
    .name = "sql",
    .operands = "QUERY",
    .summary = "Run a read-only SQL query",
    .description =
        "Runs one statement, or reads it from stdin if QUERY is '-'. The views are "
        "versions, tags, nodes, attributes, tensors, edges, hazards, hazards_by_target, "
        "unchecked, notes, cases and results; 'PRAGMA table_info(nodes)' lists the columns of one.",
    .example = "modelrepo sql \"SELECT kind, node, tensor, reader FROM hazards WHERE latest\"\n"
               "modelrepo sql --csv - < query.sql > rows.csv",
    .group = CLI_INSPECT,
    .order = 30,
    .min_operands = 1,
    .max_operands = 1,
    .options =
        (const cli_option[]){
            {.name = "csv", .help = "print CSV"},
            {.name = "timeout",
             .value = "SECONDS",
             .help = "stop after this long (20; 0 for never)"},
            {0},
        },
    .run = run,
};
