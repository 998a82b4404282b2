/* modelrepo runtimes: the names that --runtime takes. */
#include "cli/cli.h"
#include "verify/runner/resident.h"

enum {
    COLUMNS = 3
};

/* Fills a row of the table. A runtime that cannot be started is no failure. */
static mr_status describe(const char **row, cli *c, const mr_adapter *adapter, mr_error *err)
{
    const mr_runner runner = {.command = adapter->name,
                              .timeout_seconds = MR_RUNNER_TIMEOUT_SECONDS,
                              .residents = &c->options.residents,
                              .adapter = adapter};
    mr_text version = {0};
    mr_text install = {0};
    const mr_status status = mr_resident_version(&version, &runner, err);
    mr_residents_stop(&c->options.residents);
    mr_adapter_add_install(&install, adapter);

    json_t *formats = json_array();
    row[0] = adapter->name;
    for (const char *const *format = adapter->formats; *format; format++) {
        row[1] = row[1] ? cli_format(c, "%s, %s", row[1], *format) : *format;
        c->out_of_memory |= json_array_append_new(formats, json_string(*format)) != 0;
    }
    row[2] = status == MR_OK ? cli_format(c, "%s", mr_text_string(&version))
                             : cli_format(c, "missing: %s", mr_text_string(&install));
    cli_json_append(c, "runtimes",
                    json_pack("{ss so so so}", "name", adapter->name, "formats", formats, "version",
                              mr_json_string(status == MR_OK ? row[2] : NULL), "install",
                              mr_json_string(mr_text_string(&install))));
    mr_text_free(&version);
    mr_text_free(&install);
    return status == MR_NOT_FOUND ? MR_OK : status;
}

static mr_status run(cli *c, mr_error *err)
{
    size_t rows = 1;
    while (mr_adapters[rows - 1].name)
        rows++;
    const char **cells = (const char **)mr_arena_alloc(&c->arena, rows * COLUMNS, sizeof *cells);
    if (!cells)
        return mr_no_memory(err);
    cells[0] = "runtime";
    cells[1] = "reads";
    cells[2] = "version";
    for (size_t i = 1; i < rows; i++)
        MR_TRY(describe(&cells[i * COLUMNS], c, &mr_adapters[i - 1], err));
    cli_print_table(c, cells, rows, COLUMNS);
    return MR_OK;
}

const cli_command cli_runtimes = {
    .name = "runtimes",
    .operands = "",
    .summary = "List the runtimes that --runtime takes",
    .description = "Starts each runtime in $MODELREPO_PYTHON, else python3, and prints its version "
                   "or the command that installs it.",
    .example = "modelrepo runtimes",
    .group = CLI_INSPECT,
    .order = 90,
    .options = (const cli_option[]){{0}},
    .run = run,
};
