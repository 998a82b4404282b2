/* modelrepo run: execute a model once, or time it. */
#include <math.h>
#include <string.h>

#include "api/run.h"
#include "base/checked.h"
#include "cli/running.h"
#include "engine/graph/convert.h"

enum {
    MAX_BENCH_RUNS = 10000000,
    MAX_VALUES_SHOWN = 8
};

static void print_timing(cli *c, const mr_graph *graph, const mr_run_result *result, size_t runs)
{
    cli_print(c, "median %.3f ms, min %.3f ms over %s\n", 1000 * result->median_seconds,
              1000 * result->min_seconds, cli_count(c, (int64_t)runs, "warm run", "warm runs"));
    cli_json_set(c, "median_ms", json_real(1000 * result->median_seconds));
    cli_json_set(c, "min_ms", json_real(1000 * result->min_seconds));
    cli_json_set(c, "min_cpu_ms", json_real(1000 * result->min_cpu_seconds));
    cli_json_set(c, "runs", json_integer((json_int_t)runs));
    cli_json_set(c, "weight_bytes", json_integer(mr_graph_weight_bytes(graph)));
    if (result->arena_bytes >= 0)
        cli_json_set(c, "arena_bytes", json_integer(result->arena_bytes));
}

static const char *rate(cli *c, double flops, double seconds)
{
    return flops > 0 && seconds > 0 ? cli_format(c, "%.1f", flops / seconds / 1e9) : "";
}

static mr_status print_profile(cli *c, const mr_step_profile *steps, size_t count, mr_error *err)
{
    static const char *const heading[] = {"node", "op", "kernel", "ms", "share", "GFLOP/s"};
    enum {
        COLUMNS = MR_COUNT(heading)
    };
    const char **cells = (const char **)mr_arena_alloc(&c->arena, count + 2, sizeof heading);
    if (!cells)
        return mr_no_memory(err);
    mr_step_profile total = {.kernel = ""};
    for (size_t i = 0; i < count; i++) {
        total.seconds += steps[i].seconds;
        total.flops += steps[i].flops;
    }
    memcpy((void *)cells, (const void *)heading, sizeof heading);
    cli_json_set(c, "profile", json_array());
    for (size_t i = 0; i <= count; i++) {
        const mr_step_profile *step = i < count ? &steps[i] : &total;
        const char **row = &cells[(i + 1) * COLUMNS];
        const char *unnamed = i < count ? "" : "total";
        row[0] = step->node ? mr_node_label(step->node) : unnamed;
        row[1] = step->node ? step->node->op : "";
        row[2] = step->kernel ? step->kernel : "";
        row[3] = cli_format(c, "%.3f", 1000 * step->seconds);
        row[4] = cli_format(c, "%.1f%%", 100 * step->seconds / fmax(total.seconds, 1e-12));
        row[5] = rate(c, step->flops, step->seconds);
        if (i < count)
            cli_json_append(c, "profile",
                            json_pack("{s:o, s:o, s:s, s:f, s:f}", "node", mr_json_string(row[0]),
                                      "op", mr_json_string(row[1]), "kernel", row[2], "ms",
                                      1000 * step->seconds, "gflops",
                                      step->flops / fmax(step->seconds, 1e-12) / 1e9));
    }
    cli_print_table(c, cells, count + 2, COLUMNS);
    return MR_OK;
}

typedef struct summary {
    double min;
    double max;
    double mean;
    int64_t nans;
} summary;

/* Of the values that are not NaN. */
static summary summarise(const mr_array *array, int64_t count)
{
    summary s = {(double)INFINITY, -(double)INFINITY, 0, 0};
    double values[1024];
    const int64_t bits = mr_dtype_bits(array->dtype);
    for (int64_t at = 0; at < count; at += (int64_t)MR_COUNT(values)) {
        const int64_t length = mr_min(count - at, (int64_t)MR_COUNT(values));
        mr_convert(values, MR_F64, (const char *)array->data + at / 8 * bits, array->dtype, length);
        for (int64_t i = 0; i < length; i++) {
            s.min = values[i] < s.min ? values[i] : s.min;
            s.max = values[i] > s.max ? values[i] : s.max;
            s.mean += isnan(values[i]) ? 0 : values[i];
            s.nans += isnan(values[i]) != 0;
        }
    }
    if (s.nans == count)
        s.min = s.max = (double)NAN;
    s.mean = s.nans == count ? (double)NAN : s.mean / (double)(count - s.nans);
    return s;
}

static void print_array(cli *c, const char *name, const mr_array *array)
{
    if (array->kind != MR_DENSE) {
        cli_print(c, "%s  %s\n", name,
                  array->kind == MR_SEQUENCE
                      ? cli_format(c, "sequence of %s",
                                   cli_count(c, array->item_count, "array", "arrays"))
                      : "empty optional");
        cli_json_append(c, "outputs",
                        json_pack("{s:o, s:I}", "name", mr_json_string(name), "items",
                                  (json_int_t)array->item_count));
        return;
    }
    const int64_t count = mr_shape_count(&array->shape);
    const summary s = summarise(array, count);
    cli_print(c, "%s  %s ", name, mr_array_label(array).text);
    for (int64_t i = 0; count <= MAX_VALUES_SHOWN && i < count; i++)
        cli_print(c, " %.*g", mr_dtype_is_float(array->dtype) ? 6 : 16,
                  mr_get_double(array->data, array->dtype, i));
    if (count > MAX_VALUES_SHOWN)
        cli_print(c, " min %g  max %g  mean %g%s", s.min, s.max, s.mean,
                  s.nans ? cli_format(c, "  %s", cli_count(c, s.nans, "NaN", "NaNs")) : "");
    cli_print(c, "\n");
    cli_json_append(c, "outputs",
                    json_pack("{s:o, s:s, s:o, s:o, s:o, s:o, s:I}", "name", mr_json_string(name),
                              "dtype", mr_dtype_name(array->dtype), "shape",
                              cli_json_shape(&array->shape), "min", mr_json_real(s.min), "max",
                              mr_json_real(s.max), "mean", mr_json_real(s.mean), "nans",
                              (json_int_t)s.nans));
}

static mr_status read_options(mr_run_options *out, cli *c, mr_error *err)
{
    int64_t timed_runs = 0;
    MR_TRY(mr_option_int(&timed_runs, &c->options, "bench", 1, MAX_BENCH_RUNS, err));
    *out = (mr_run_options){.inputs_path = cli_value(c, "inputs"),
                            .save_outputs = cli_value(c, "output"),
                            .save_inputs = cli_value(c, "save-inputs"),
                            .timed_runs = (size_t)timed_runs,
                            .observer = &c->observer};
    MR_TRY(mr_options_seed(&out->seed, &c->options, err));
    MR_TRY(mr_options_stepping(&out->stepping, &c->options, err));
    MR_TRY(mr_option_values(&out->tensors, &c->options, "tensor", err));
    return mr_options_executor(&out->executor, &c->options, err);
}

static mr_status run(cli *c, mr_error *err)
{
    mr_run_options options;
    mr_loaded_model *loaded = NULL;
    mr_run_result result;
    MR_TRY(read_options(&options, c, err));
    MR_TRY(cli_load_model(&loaded, c, c->operands[0], MR_STORED_OR_FILE, err));
    mr_status status = mr_run(&result, &c->workspace, loaded, &options, err);
    if (status == MR_OK) {
        if (result.sample_count > 0) {
            cli_print(c, "the last of %s:\n",
                      cli_samples(c, result.sample_count,
                                  options.stepping.state.count > 0 || result.producer->step > 0));
            cli_json_set(c, "samples", json_integer(result.sample_count));
        }
        cli_json_set(c, "outputs", json_array());
        for (size_t i = 0; i < result.outputs.count; i++)
            print_array(c, result.outputs.items[i].name, &result.outputs.items[i].array);
        if (options.timed_runs > 0)
            print_timing(c, loaded->graph, &result, options.timed_runs);
        if (options.executor.session.profile)
            status = print_profile(c, result.steps, result.step_count, err);
    }
    mr_run_result_free(&result);
    mr_loaded_close(loaded);
    return status;
}

const cli_command cli_run = {
    .name = "run",
    .operands = "REF|FILE",
    .summary = "Execute a model that has no hazards",
    .description = "Runs a stored version or a model file in the embedded engine, on given inputs "
                   "or on those of seed 0, and summarises each output. A model with hazards under "
                   "its target is refused unless --unverified or --emulate is given.",
    .example = "modelrepo run two_branch --inputs x.npy -o y.npy\n"
               "modelrepo run two_branch:1 --emulate -o damaged.npz\n"
               "modelrepo run gpt.onnx --inputs tokens/ --state 'present.*=past.*' -o last.npz\n"
               "modelrepo run resnet50.onnx --threads 1 --bench 20 --profile",
    .group = CLI_MAIN_JOB,
    .order = 40,
    .min_operands = 1,
    .max_operands = 1,
    .options =
        (const cli_option[]){
            CLI_OPTIONS_INPUTS,
            CLI_OPTIONS_STEPPING,
            {.name = "output",
             .letter = 'o',
             .value = "FILE",
             .help = "write an .npz, an .npy, or output_K.pb into FOLDER/"},
            {.name = "save-inputs", .value = "FILE", .help = "write the inputs likewise"},
            {.name = "tensor", .value = "NAME", .help = "also give this tensor", .repeats = true},
            {.name = "bench", .value = "N", .help = "time N warm runs"},
            {.name = "profile", .help = "show time and GFLOP/s by node"},
            CLI_OPTION_EMULATE,
            CLI_OPTIONS_ENGINE,
            CLI_OPTIONS_BINDINGS,
            {0},
        },
    .run = run,
};
