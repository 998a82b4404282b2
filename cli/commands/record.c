/* modelrepo record: store inputs and reference outputs as a case. */
#include "verify/cases/record.h"

#include "cli/running.h"

static void print_recording(cli *c, const mr_loaded_model *loaded, const mr_recording *recording)
{
    cli_print(c, "%s  recorded case %s from %s: %s%s\n", loaded->label, recording->name,
              recording->producer,
              cli_count(c, loaded->graph->main->output_count, "output", "outputs"),
              recording->layer_count
                  ? cli_format(c, ", %s", cli_count(c, recording->layer_count, "layer", "layers"))
                  : "");
    cli_json_append(
        c, "cases",
        json_pack("{s:o, s:I, s:o, s:o, s:I, s:s}", "model", mr_json_string(loaded->version.model),
                  "version", (json_int_t)recording->version, "name",
                  mr_json_string(recording->name), "producer", mr_json_string(recording->producer),
                  "layers", (json_int_t)recording->layer_count, "digest", recording->digest));
}

static mr_status record_one(cli *c, const char *ref, const cli_source *source,
                            mr_record_options options, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    mr_recording recording;
    MR_TRY(cli_load_model(&loaded, c, ref, CLI_STORED, err));
    mr_status status = cli_producer(&options.producer, source, loaded, &c->observer, err);
    if (status == MR_OK)
        status = mr_record(&recording, loaded, &options, err);
    if (status == MR_OK)
        print_recording(c, loaded, &recording);
    mr_producer_close(options.producer);
    mr_loaded_close(loaded);
    return status;
}

static mr_status run(cli *c, mr_error *err)
{
    mr_record_options options = {
        .name = cli_value(c, "case"),
        .inputs_path = cli_value(c, "inputs"),
        .seeded = cli_has(c, "seed"),
        .layers = cli_has(c, "layers"),
        .observer = &c->observer,
    };
    cli_source source;
    const char **refs = NULL;
    size_t count = 0;
    MR_TRY(cli_seed(&options.seed, c, err));
    MR_TRY(cli_tolerance(&options.tolerance, c, err));
    MR_TRY(cli_source_options(&source, c, err));
    options.memory_limit_bytes = source.session.memory_limit_bytes;
    MR_TRY(cli_refs(&refs, &count, c, err));
    if (source.outputs_path && count > 1)
        return mr_fail(err, MR_INVALID, "--outputs holds the outputs of one model; name it");

    mr_status status = MR_OK;
    mr_error next;
    cli_json_set(c, "cases", json_array());
    for (size_t i = 0; i < count && status != MR_INTERRUPTED; i++)
        status = cli_go_on(status, err, record_one(c, refs[i], &source, options, &next), &next);
    return status;
}

const cli_command cli_record = {
    .name = "record",
    .operands = "[REF...]",
    .summary = "Store inputs and reference outputs as a case",
    .description =
        "Runs each version in the engine, or takes its outputs from a file or a runner, and keeps "
        "them with the inputs for verify. Without --inputs or --seed, a case that exists "
        "keeps its inputs and tolerance, and a new one gets the inputs of seed 0. Earlier "
        "recordings stay in the store.",
    .example = "modelrepo record two_branch --layers\n"
               "modelrepo record resnet50 --case cat --inputs cat.npz --outputs torch.npz",
    .group = CLI_MAIN_JOB,
    .order = 50,
    .max_operands = CLI_ANY,
    .options =
        (const cli_option[]){
            {.name = "case", .value = "NAME", .help = "the case's name; else " MR_DEFAULT_CASE},
            CLI_OPTIONS_INPUTS,
            {.name = "outputs", .value = "FILE", .help = "take the references from this file"},
            CLI_OPTIONS_RUNNER,
            {.name = "layers", .help = "store every tensor, to find where a failure starts"},
            CLI_OPTIONS_TOLERANCE,
            CLI_OPTIONS_ENGINE,
            CLI_OPTIONS_BINDINGS,
            {0},
        },
    .run = run,
};
