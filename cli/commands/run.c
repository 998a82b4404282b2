/* modelrepo run: execute a model once, or time it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/deadline.h"
#include "base/file.h"
#include "cli/running.h"
#include "engine/graph/convert.h"
#include "verify/arrays/inputs.h"

enum {
    MAX_BENCH_RUNS = 10000000,
    MAX_VALUES_SHOWN = 8
};

typedef struct job {
    mr_loaded_model *loaded;
    mr_producer *producer;
    mr_watch watch;
    mr_tensor_map inputs;
    mr_tensor_map outputs;
    mr_step_profile *steps; /* with the least time of each over the warm runs */
    size_t step_count;
} job;

static bool is_among(const mr_tensor *tensor, const mr_tensor *const *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i] == tensor)
            return true;
    return false;
}

static mr_status find_watched(job *j, cli *c, mr_error *err)
{
    const mr_block *main = j->loaded->graph->main;
    const mr_tensor **tensors =
        (const mr_tensor **)mr_arena_alloc(&c->arena, c->given_count, sizeof(mr_tensor *));
    if (!tensors)
        return mr_no_memory(err);
    j->watch.tensors = tensors;
    const char *name = NULL;
    for (size_t i = 0; (name = cli_value_at(c, "tensor", i)); i++) {
        const mr_tensor *tensor = mr_graph_find_tensor(j->loaded->graph, name);
        if (!tensor)
            return mr_fail(err, MR_NOT_FOUND, "%s has no tensor '%s'; the tensors view lists them",
                           j->loaded->label, name);
        if (tensor->block != main)
            return mr_fail(err, MR_INVALID, "tensor '%s' exists only inside the body of %s", name,
                           mr_node_label(tensor->block->owner));
        if (!is_among(tensor, (const mr_tensor *const *)main->outputs,
                      (size_t)main->output_count) &&
            !is_among(tensor, tensors, j->watch.count))
            tensors[j->watch.count++] = tensor;
    }
    return MR_OK;
}

static mr_status execute(double *seconds, job *j, mr_error *err)
{
    mr_tensor_map_free(&j->outputs);
    const double start = mr_now();
    const mr_status status =
        j->producer->produce(&j->outputs, j->producer, &j->inputs, j->watch, err);
    *seconds = mr_now() - start;
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "%s", j->loaded->label);
}

static mr_status execute_warm(double *seconds, job *j, cli *c, mr_error *err)
{
    MR_TRY(execute(seconds, j, err));
    if (!cli_has(c, "profile"))
        return MR_OK;
    size_t count = 0;
    const mr_step_profile *steps = mr_session_profile(&count, mr_producer_session(j->producer));
    if (!j->steps) {
        j->steps = mr_arena_alloc(&c->arena, count, sizeof *steps);
        if (!j->steps)
            return mr_no_memory(err);
        for (; j->step_count < count; j->step_count++)
            j->steps[j->step_count] = steps[j->step_count];
    }
    for (size_t i = 0; i < count && i < j->step_count; i++)
        j->steps[i].seconds = fmin(j->steps[i].seconds, steps[i].seconds);
    return MR_OK;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static mr_status bench(job *j, cli *c, size_t runs, mr_error *err)
{
    double *seconds = mr_arena_alloc(&c->arena, runs, sizeof *seconds);
    if (!seconds)
        return mr_no_memory(err);
    for (size_t i = 0; i < runs; i++)
        MR_TRY(execute_warm(&seconds[i], j, c, err));
    qsort(seconds, runs, sizeof *seconds, by_value);
    const double median_ms = 500 * (seconds[(runs - 1) / 2] + seconds[runs / 2]);
    cli_print(c, "median %.3f ms, min %.3f ms over %s\n", median_ms, 1000 * seconds[0],
              cli_count(c, (int64_t)runs, "warm run", "warm runs"));
    cli_json_set(c, "median_ms", json_real(median_ms));
    cli_json_set(c, "min_ms", json_real(1000 * seconds[0]));
    cli_json_set(c, "runs", json_integer((json_int_t)runs));
    cli_json_set(c, "weight_bytes", json_integer(mr_graph_weight_bytes(j->loaded->graph)));
    const mr_session *session = mr_producer_session(j->producer);
    if (session)
        cli_json_set(c, "arena_bytes", json_integer(mr_session_arena_bytes(session)));
    return MR_OK;
}

static const char *rate(cli *c, double flops, double seconds)
{
    return flops > 0 && seconds > 0 ? cli_format(c, "%.1f", flops / seconds / 1e9) : "";
}

static mr_status print_profile(const job *j, cli *c, mr_error *err)
{
    static const char *const heading[] = {"node", "op", "kernel", "ms", "share", "GFLOP/s"};
    enum {
        COLUMNS = MR_COUNT(heading)
    };
    const size_t count = j->step_count;
    const mr_step_profile *steps = j->steps;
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

/* A file with room for one array gets the one tensor that was asked for. */
static mr_status write_outputs(const job *j, const cli *c, const char *path, mr_error *err)
{
    const char *name = cli_value_at(c, "tensor", 1) ? NULL : cli_value(c, "tensor");
    if (!name || !(mr_path_has_extension(path, ".npy") || mr_path_has_extension(path, ".pb")))
        return mr_arrays_write(path, &j->outputs, MR_OUTPUTS, err);
    mr_named_array item = {name, *mr_tensor_map_find(&j->outputs, name)};
    return mr_arrays_write(path, &(mr_tensor_map){.items = &item, .count = 1}, MR_OUTPUTS, err);
}

static mr_status run_job(job *j, cli *c, mr_error *err)
{
    cli_source source;
    uint64_t seed = 0;
    int64_t bench_runs = 0;
    double seconds = 0;
    const char *output_path = NULL;
    const char *inputs_path = NULL;
    if (cli_has(c, "output"))
        MR_TRY(cli_output_path(&output_path, c, err));
    if (cli_has(c, "save-inputs"))
        MR_TRY(cli_output_option(&inputs_path, c, "save-inputs", err));
    MR_TRY(cli_seed(&seed, c, err));
    MR_TRY(cli_int(&bench_runs, c, "bench", 1, MAX_BENCH_RUNS, err));
    MR_TRY(cli_source_options(&source, c, err));
    MR_TRY(cli_load_model(&j->loaded, c, c->operands[0], CLI_STORED_OR_FILE, err));
    MR_TRY(find_watched(j, c, err));
    source.session.watch = j->watch.tensors;
    source.session.watch_count = j->watch.count;
    MR_TRY(cli_producer(&j->producer, &source, j->loaded, &c->observer, err));

    const mr_graph *graph = j->loaded->graph;
    MR_TRY(cli_has(c, "inputs")
               ? mr_arrays_read_fitted(&j->inputs, cli_value(c, "inputs"), graph, MR_INPUTS,
                                       &c->observer, err)
               : mr_inputs_generate_within(&j->inputs, graph, seed,
                                           source.session.memory_limit_bytes, &c->observer, err));
    MR_TRY(execute(&seconds, j, err));
    if (output_path)
        MR_TRY(write_outputs(j, c, output_path, err));
    if (inputs_path)
        MR_TRY(mr_arrays_write(inputs_path, &j->inputs, MR_INPUTS, err));
    cli_json_set(c, "outputs", json_array());
    for (size_t i = 0; i < j->outputs.count; i++)
        print_array(c, j->outputs.items[i].name, &j->outputs.items[i].array);

    /* The first run packs weights and touches memory, so it is never the one that is timed. */
    if (bench_runs > 0)
        MR_TRY(bench(j, c, (size_t)bench_runs, err));
    else if (source.session.profile)
        MR_TRY(execute_warm(&seconds, j, c, err));
    return source.session.profile ? print_profile(j, c, err) : MR_OK;
}

static mr_status run(cli *c, mr_error *err)
{
    job j = {0};
    const mr_status status = run_job(&j, c, err);
    mr_tensor_map_free(&j.outputs);
    mr_tensor_map_free(&j.inputs);
    mr_producer_close(j.producer);
    mr_loaded_close(j.loaded);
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
               "modelrepo run resnet50.onnx --threads 1 --bench 20 --profile",
    .group = CLI_MAIN_JOB,
    .order = 40,
    .min_operands = 1,
    .max_operands = 1,
    .options =
        (const cli_option[]){
            CLI_OPTIONS_INPUTS,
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
