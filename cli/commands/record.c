/* modelrepo record: store inputs and reference outputs as a case. */
#include "api/cases.h"
#include "cli/running.h"

static void print_recording(cli *c, const mr_loaded_model *loaded, const mr_recording *recording)
{
    const int64_t samples = recording->sample_count;
    const char *series = cli_samples(c, samples, recording->state_count > 0 || recording->stepped);
    cli_print(c, "%s  recorded case %s from %s: %s%s%s\n", loaded->label, recording->name,
              recording->producer, samples ? cli_format(c, "%s, ", series) : "",
              cli_count(c, loaded->graph->main->output_count, "output", "outputs"),
              recording->layer_count
                  ? cli_format(c, ", %s", cli_count(c, recording->layer_count, "layer", "layers"))
                  : "");
    cli_json_append(
        c, "cases",
        json_pack("{s:o, s:I, s:o, s:o, s:I, s:s, s:I}", "model",
                  mr_json_string(loaded->version.model), "version", (json_int_t)recording->version,
                  "name", mr_json_string(recording->name), "producer",
                  mr_json_string(recording->producer), "layers", (json_int_t)recording->layer_count,
                  "digest", recording->digest, "samples", (json_int_t)(samples ? samples : 1)));
}

static mr_status record_one(cli *c, const char *ref, const mr_executor *executor,
                            mr_record_options options, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    mr_recording recording;
    MR_TRY(cli_load_model(&loaded, c, ref, MR_STORED, err));
    const mr_status status = mr_record_from(&recording, loaded, executor, options, err);
    if (status == MR_OK)
        print_recording(c, loaded, &recording);
    mr_loaded_close(loaded);
    return status;
}

static mr_status run(cli *c, mr_error *err)
{
    mr_record_options options;
    mr_executor executor;
    mr_strings refs;
    MR_TRY(mr_options_record(&options, &executor, &c->options, err));
    MR_TRY(cli_refs(&refs, c, err));
    if (executor.outputs_path && refs.count > 1)
        return mr_fail(err, MR_INVALID, "--outputs holds the outputs of one model; name it");

    mr_status status = MR_OK;
    mr_error next;
    cli_json_set(c, "cases", json_array());
    for (size_t i = 0; i < refs.count && status != MR_INTERRUPTED; i++)
        status =
            cli_go_on(status, err, record_one(c, refs.items[i], &executor, options, &next), &next);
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
            CLI_OPTIONS_STEPPING,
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
