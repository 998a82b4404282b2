/* modelrepo import: models into the store. */
#include "api/import.h"
#include "cli/findings.h"
#include "cli/fix_report.h"

static void print_import(cli *c, const mr_import_result *import)
{
    const mr_loaded_model *loaded = import->loaded;
    const size_t hazard_count = loaded->hazard_count;
    cli_print_styled(c, CLI_STRONG, "%s", loaded->label);
    cli_print(c, "  %s%s, %s of weights, ", import->added ? "" : "already stored: ",
              cli_count(c, loaded->graph->node_count, "node", "nodes"),
              cli_size(c, mr_graph_weight_bytes(loaded->graph)));
    if (import->data_set_count > 0)
        cli_print(c, "%s, ", cli_count(c, (int64_t)import->data_set_count, "case", "cases"));
    if (hazard_count > 0)
        cli_print_styled(c, CLI_BAD, "%s",
                         cli_count(c, (int64_t)hazard_count, "hazard", "hazards"));
    else
        cli_print_styled(c, loaded->gaps.count ? CLI_STRONG : CLI_GOOD, "%s",
                         cli_no_hazards(loaded));
    cli_print(c, " under target %s\n", loaded->target->name);
}

static json_t *import_json(const mr_import_result *import)
{
    const mr_loaded_model *loaded = import->loaded;
    const mr_version *version = &import->version;
    return json_pack(
        "{so sI ss sI sb ss sI sI sI sI sI sb so*}", "model", mr_json_string(version->model),
        "version", (json_int_t)version->number, "digest", version->digest, "imported_version",
        (json_int_t)loaded->version.number, "added", import->added, "target", loaded->target->name,
        "nodes", (json_int_t)loaded->graph->node_count, "weight_bytes",
        (json_int_t)mr_graph_weight_bytes(loaded->graph), "hazards",
        (json_int_t)import->hazard_count, "copies", (json_int_t)import->fix.copy_count, "data_sets",
        (json_int_t)import->data_set_count, "recorded", import->recorded, "warning",
        *import->warning.message ? mr_json_string(import->warning.message) : NULL);
}

static mr_status import_one(cli *c, mr_store *store, const mr_import_options *spec, mr_error *err)
{
    mr_import_result import;
    mr_status status = mr_import(&import, store, spec, err);
    if (status == MR_OK) {
        print_import(c, &import);
        if (spec->fix)
            mr_fix_update_gaps(import.loaded, &import.fix);
        if (import.fix.changed || import.fix.obstacle_count > 0)
            cli_print_fix(c, import.loaded, &import.fix, false);
        cli_print_gaps(c, import.loaded);
        if (import.recorded)
            cli_print(c, "%s  reference outputs recorded\n", import.version.label);
        cli_json_append(c, "imports", import_json(&import));
        c->findings |= import.fix.obstacle_count > 0;
        if (import.refused != MR_OK)
            status = mr_fail(err, import.refused, "imported, but not recorded: %s",
                             import.refusal.message);
    }
    mr_import_result_free(&import);
    return status;
}

static mr_status run_import(cli *c, mr_error *err)
{
    mr_import_options spec = {.name = cli_value(c, "name"),
                              .sha256 = cli_value(c, "sha256"),
                              .fix = cli_has(c, "fix"),
                              .record = cli_has(c, "record")};
    if (c->operand_count > 1 && (spec.name || spec.sha256))
        return mr_fail(err, MR_INVALID, "--%s goes with one source, but %d are given",
                       spec.name ? "name" : "sha256", c->operand_count);
    mr_store *store = NULL;
    MR_TRY(mr_options_load(&spec.load, &c->options, err));
    MR_TRY(mr_workspace_store(&store, &c->workspace, true, err));

    mr_status status = MR_OK;
    for (int i = 0; i < c->operand_count && status != MR_INTERRUPTED; i++) {
        mr_error this_err;
        spec.source = c->operands[i];
        status = cli_go_on(status, err, import_one(c, store, &spec, &this_err), &this_err);
    }
    return status;
}

const cli_command cli_import = {
    .name = "import",
    .operands = "SOURCE...",
    .summary = "Store a model as a new version and find its hazards",
    .description =
        "A SOURCE is a model file, an ONNX test folder, whose data sets become cases, or an "
        "http(s):// or hf://OWNER/REPO[@REVISION]/PATH address. Each is one transaction, and one "
        "that fails does not stop the others. If bytes, target and dimensions equal those last "
        "imported under the name, no version is added. Hazards alone do not change the exit "
        "status.",
    .example = "modelrepo import two_branch.onnx\n"
               "modelrepo import bert.onnx --dim batch=1 --target tflite --fix --record",
    .group = CLI_MAIN_JOB,
    .order = 0,
    .min_operands = 1,
    .max_operands = CLI_ANY,
    .options =
        (const cli_option[]){
            {.name = "name",
             .value = "NAME",
             .help = "the model's name; else the file's stem, or for 'model' and 'test' its "
                     "folder's name"},
            CLI_OPTION_TARGET,
            CLI_OPTIONS_BINDINGS,
            {.name = "sha256", .value = "HEX", .help = "refuse a model file with another hash"},
            {.name = "fix", .help = "also repair the hazards, in a further version"},
            {.name = "record", .help = "also record reference outputs"},
            {0},
        },
    .run = run_import,
};
