/* modelrepo export: a version as a model file. */
#include "verify/rewrite/export.h"
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

static bool is_stdout(const char *path)
{
    struct stat file;
    struct stat out;
    return stat(path, &file) == 0 && fstat(STDOUT_FILENO, &out) == 0 && file.st_dev == out.st_dev &&
           file.st_ino == out.st_ino;
}

static mr_status run_export(cli *c, mr_error *err)
{
    const char *path = NULL;
    mr_loaded_model *loaded = NULL;
    MR_TRY(cli_output_path(&path, c, err));
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], CLI_STORED, err));
    const mr_status status = mr_loaded_export(loaded, path, err);
    if (status == MR_OK) {
        if (!is_stdout(path))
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
