/* modelrepo export: a version as a model file. */
#include "api/outputs.h"
#include "base/file.h"
#include "cli/cli.h"

static mr_status run_export(cli *c, mr_error *err)
{
    const char *path = NULL;
    mr_loaded_model *loaded = NULL;
    MR_TRY(cli_require(&path, c, "output", err));
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], MR_STORED, err));
    const mr_status status = mr_write_model(&c->workspace, loaded, path, err);
    if (status == MR_OK) {
        if (!mr_path_same_file(path, "/dev/stdout"))
            cli_print(c, "%s  written to %s\n", loaded->label, path);
        cli_json_set(c, "model", mr_json_string(loaded->version.model));
        cli_json_set(c, "version", json_integer(loaded->version.number));
        cli_json_set(c, "path", mr_json_string(path));
    }
    mr_loaded_close(loaded);
    return status;
}

const cli_command cli_export = {
    .name = "export",
    .operands = "REF",
    .summary = "Write a version in the format that it came in",
    .description = "An imported version comes out byte for byte, with its external data beside it. "
                   "In a repaired one, each copy is spelled as the version's target says.",
    .example = "modelrepo export two_branch -o fixed.onnx",
    .group = CLI_MAIN_JOB,
    .order = 90,
    .min_operands = 1,
    .max_operands = 1,
    .options =
        (const cli_option[]){
            {.name = "output", .letter = 'o', .value = "FILE", .help = "the file to write"},
            {0},
        },
    .run = run_export,
};
