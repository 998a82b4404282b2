#include "verify/cases/series.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/name.h"
#include "engine/infer/infer.h"
#include "engine/op/variables.h"
#include "verify/arrays/data_set.h"
#include "verify/arrays/inputs.h"
#include "verify/arrays/ndarray.h"

static mr_status parse_pattern(mr_state_pattern *out, mr_arena *arena, const char *text,
                               mr_error *err)
{
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return mr_fail(err, MR_INVALID, "--state needs OUT=IN, as in present.*=past.*, not '%s'",
                       text);
    *out = (mr_state_pattern){mr_arena_copy(arena, text, (size_t)(equals - text)), equals + 1};
    return out->output ? mr_state_pattern_check(out, err) : mr_no_memory(err);
}

static mr_status find_state(mr_series *s, mr_error *err)
{
    const mr_strings given = s->options.stepping.state;
    const mr_recording *recording = s->options.recording;
    if (given.count == 0 && recording) {
        s->state = recording->state;
        s->state_count = recording->state_count;
        return MR_OK;
    }
    mr_state_pattern *patterns = mr_arena_alloc(&s->arena, given.count, sizeof *patterns);
    if (!patterns)
        return mr_no_memory(err);
    for (size_t i = 0; i < given.count; i++)
        MR_TRY(parse_pattern(&patterns[i], &s->arena, given.items[i], err));
    mr_state_pairs pairs;
    MR_TRY(mr_state_pairs_find(&pairs, &s->arena, s->loaded->graph, patterns, given.count, err));
    if (pairs.lacking_count > 0)
        return mr_fail(err, MR_NOT_FOUND, "--state: %s", pairs.lacking[0]);
    s->state = mr_arena_alloc(&s->arena, pairs.count, sizeof *s->state);
    if (!s->state)
        return mr_no_memory(err);
    for (const mr_state_pair *pair = pairs.items; s->state_count < pairs.count; pair++)
        s->state[s->state_count++] = (mr_state_pattern){pair->output->name, pair->input->name};
    return MR_OK;
}

static int64_t sample_count(const mr_series *s)
{
    return s->options.recording ? s->options.recording->sample_count : (int64_t)s->paths.count;
}

static mr_status read_repeated(mr_series *s, mr_error *err)
{
    const mr_series_options *o = &s->options;
    const mr_graph *graph = s->loaded->graph;
    if (o->arrays)
        return mr_arrays_lend(&s->repeated, o->arrays, graph, MR_INPUTS, err);
    if (o->path)
        return mr_arrays_read(&s->repeated, o->path, graph, MR_INPUTS, o->observer, err);
    if (o->recording)
        return mr_recording_load(&s->repeated, s->loaded->store, o->recording->id, MR_PART_INPUTS,
                                 err);
    return mr_inputs_generate_within(&s->repeated, graph, o->seed, o->memory_limit_bytes,
                                     o->observer, err);
}

/* A cache outgrows the sizes that --dim and --shape gave it, so they hold for the first inputs
 * only. */
static mr_status let_state_grow(const mr_series *s, mr_error *err)
{
    mr_graph *graph = s->loaded->graph;
    for (size_t i = 0; s->loaded->rebound && i < s->state_count; i++) {
        const mr_tensor *input = mr_graph_find_tensor(graph, s->state[i].input);
        const mr_tensor *output = mr_graph_find_tensor(graph, s->state[i].output);
        if (input && output && !mr_shape_same(&input->value.shape, &output->value.shape)) {
            graph->binding_count = 0;
            return mr_graph_infer(graph, err);
        }
    }
    return MR_OK;
}

static mr_status check_signature(const mr_series *s, mr_error *err)
{
    const mr_recording *recording = s->options.recording;
    const char *chosen = s->loaded->signature;
    if (!recording || (recording->signature && chosen ? strcmp(recording->signature, chosen) == 0
                                                      : recording->signature == chosen))
        return MR_OK;
    return mr_fail(
        err, MR_UNSUPPORTED, "case '%s' is of signature '%s', not of '%s'", recording->name,
        recording->signature ? recording->signature : mr_loaded_whole(s->loaded)->main->name,
        s->loaded->graph->main->name);
}

/* The samples of a data set are independent, unless they are said to be steps. */
static bool is_stepped(const mr_series *s)
{
    const mr_series_options *o = &s->options;
    const bool asked = o->stepping.steps > 0 || o->stepping.state.count > 0;
    return (asked || (o->recording && o->recording->stepped)) &&
           mr_graph_has_state(s->loaded->graph);
}

mr_status mr_series_open(mr_series *out, const mr_loaded_model *loaded,
                         const mr_series_options *options, mr_error *err)
{
    *out = (mr_series){.loaded = loaded, .options = *options};
    if (options->path) {
        out->options.recording = NULL;
        out->options.origin = options->path;
    }
    if (options->path && !options->arrays) {
        MR_TRY(mr_data_set_list(&out->paths, &out->arena, options->path, loaded->graph, MR_INPUTS,
                                options->observer, err));
    }
    if (!out->options.origin)
        out->options.origin = "the inputs";
    MR_TRY(check_signature(out, err));
    MR_TRY(find_state(out, err));
    out->stepped = is_stepped(out);
    const int64_t samples = sample_count(out);
    const int64_t steps = options->stepping.steps;
    if (samples > 0 && steps > samples)
        return mr_fail(err, MR_INVALID, "%s: %" PRId64 " samples are too few for %" PRId64 " steps",
                       out->options.origin, samples, steps);
    out->numbered = samples > 0 || steps > 0;
    out->count = !out->numbered ? 1 : steps ? steps : samples;
    if (out->state_count > 0 && !out->numbered)
        return mr_fail(err, MR_INVALID, "--state needs --steps N, or a data set for --inputs");
    if (samples == 0)
        MR_TRY(read_repeated(out, err));
    return let_state_grow(out, err);
}

mr_status mr_series_choose(mr_series *series, int64_t index, mr_error *err)
{
    if (index < 0 || index >= series->count)
        return mr_fail(err, MR_NOT_FOUND, "the case has samples 0 to %" PRId64 ", not %" PRId64,
                       series->count - 1, index);
    if (series->stepped && index > 0)
        return mr_fail(
            err, MR_UNSUPPORTED,
            "the model has state inside, so a step cannot be taken alone; verify the whole case");
    series->first = index;
    series->count = index + 1;
    return MR_OK;
}

void mr_series_close(mr_series *series)
{
    mr_tensor_map_free(&series->repeated);
    mr_arena_free(&series->arena);
    *series = (mr_series){0};
}

const char *mr_series_state_of(const mr_series *series, const char *input)
{
    for (size_t i = 0; i < series->state_count; i++)
        if (strcmp(series->state[i].input, input) == 0)
            return series->state[i].output;
    return NULL;
}

/* A size that the file leaves open is the one that a given input has for the same symbol. Else a
 * named one that the output does not keep belongs to a cache that grows, and starts at 0. */
static int64_t first_size(const mr_graph *graph, const mr_tensor_map *given, int64_t dim,
                          bool is_kept)
{
    for (int i = 0; dim < MR_UNKNOWN && i < graph->main->input_count; i++) {
        const mr_shape *declared = &graph->main->inputs[i]->value.shape;
        const mr_array *array = mr_tensor_map_find(given, graph->main->inputs[i]->name);
        for (int axis = 0; array && axis < declared->rank && axis < array->shape.rank; axis++)
            if (declared->dims[axis] == dim)
                return array->shape.dims[axis];
    }
    return dim >= 0 ? dim : is_kept || !mr_graph_symbol_name(graph, dim);
}

static mr_status add_zeros(mr_tensor_map *given, const mr_graph *graph, mr_state_pattern pair,
                           mr_error *err)
{
    const mr_tensor *input = mr_graph_find_tensor(graph, pair.input);
    const mr_tensor *output = mr_graph_find_tensor(graph, pair.output);
    if (!input || !output || input->value.kind != MR_DENSE || input->value.shape.rank < 0)
        return MR_OK; /* it will be reported as missing */
    mr_shape shape = input->value.shape;
    const mr_shape *next = &output->value.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = first_size(graph, given, shape.dims[axis],
                                      axis < next->rank && next->dims[axis] == shape.dims[axis]);
    mr_array zeros;
    MR_TRY(mr_array_new(&zeros, input->value.dtype, &shape, err));
    memset(zeros.data, 0, (size_t)mr_array_bytes(&zeros));
    return mr_tensor_map_add(given, pair.input, &zeros, err);
}

static mr_status start_state(mr_tensor_map *given, const mr_series *s, mr_error *err)
{
    const size_t first = given->count;
    for (size_t i = 0; i < s->state_count; i++)
        if (!mr_tensor_map_find(given, s->state[i].input))
            MR_TRY(add_zeros(given, s->loaded->graph, s->state[i], err));
    if (given->count > first)
        mr_notice(s->options.observer, "state that %s does not give starts as zeros: '%s' is %s",
                  s->options.origin, given->items[first].name,
                  mr_array_label(&given->items[first].array).text);
    return MR_OK;
}

static mr_status carry_state(mr_tensor_map *given, const mr_series *s, const mr_tensor_map *before,
                             mr_error *err)
{
    for (size_t i = 0; i < s->state_count; i++) {
        const mr_array *array = mr_tensor_map_find(before, s->state[i].output);
        if (!array)
            return mr_fail(err, MR_INVALID, "the step before gave no output '%s' for '%s'",
                           s->state[i].output, s->state[i].input);
        MR_TRY(mr_tensor_map_lend(given, s->state[i].input, array, err));
    }
    return MR_OK;
}

/* `given` has the state that was carried, which wins over any in the sample. */
static mr_status gather(mr_tensor_map *given, const mr_series *s, int64_t index,
                        const mr_tensor_map *sample, mr_error *err)
{
    for (size_t i = 0; i < sample->count; i++)
        if (!mr_tensor_map_find(given, sample->items[i].name))
            MR_TRY(mr_tensor_map_lend(given, sample->items[i].name, &sample->items[i].array, err));
    return index == 0 ? start_state(given, s, err) : MR_OK;
}

mr_status mr_series_inputs(mr_tensor_map *out, const mr_series *series, int64_t index,
                           const mr_tensor_map *before, mr_error *err)
{
    const mr_series *s = series;
    mr_tensor_map sample = {0};
    mr_tensor_map given = {0};
    mr_tensor_map recorded = {0};
    mr_status status = MR_OK;
    if (index > 0 && index == s->first)
        status = mr_sample_load(&recorded, s->loaded->store, s->options.recording->id, index - 1,
                                MR_PART_OUTPUTS, err);
    if (status == MR_OK && index > 0)
        status = carry_state(&given, s, index == s->first ? &recorded : before, err);
    if (status == MR_OK && s->paths.count > 0)
        status = mr_arrays_read(&sample, s->paths.items[index], s->loaded->graph, MR_INPUTS,
                                s->options.observer, err);
    else if (status == MR_OK && sample_count(s) > 0)
        status = mr_sample_load(&sample, s->loaded->store, s->options.recording->id, index,
                                MR_PART_INPUTS, err);
    if (status == MR_OK)
        status = gather(&given, s, index, sample_count(s) ? &sample : &s->repeated, err);
    if (status == MR_OK)
        status = mr_arrays_fit(
            out, &given, s->paths.count ? s->paths.items[index] : s->options.origin,
            s->loaded->graph, MR_INPUTS, index == 0 ? s->options.observer : NULL, err);
    mr_tensor_map_free(&given);
    mr_tensor_map_free(&sample);
    mr_tensor_map_free(&recorded);
    return status;
}

mr_status mr_series_name(mr_text *out, const mr_series *series, int64_t index, mr_error *err)
{
    if (series->options.recording)
        return mr_sample_name(out, series->loaded->store, series->options.recording->id, index,
                              err);
    const char *name = series->paths.count ? mr_path_base(series->paths.items[index]) : "";
    mr_name_add_printable(out, name, strlen(name));
    return mr_text_status(out, err);
}

void mr_series_describe(mr_text *out, const mr_series *series, int64_t index)
{
    mr_text name = {0};
    mr_text_format(out, "%s %" PRId64, mr_series_has_state(series) ? "step" : "sample", index);
    if (mr_series_name(&name, series, index, &(mr_error){0}) == MR_OK && name.size > 0)
        mr_text_format(out, " (%s)", name.bytes);
    mr_text_free(&name);
}

mr_status mr_series_fail(const mr_series *series, int64_t index, mr_status status, mr_error *err)
{
    if (status == MR_OK || !series->numbered)
        return status;
    mr_text where = {0};
    mr_series_describe(&where, series, index);
    mr_error_prefix(err, "%s", mr_text_string(&where));
    mr_text_free(&where);
    return status;
}

mr_status mr_producer_holds_inputs(bool *out, mr_producer *producer, const mr_graph *graph,
                                   mr_error *err)
{
    mr_tensor_map held = {0};
    const mr_status status =
        producer->path ? producer->produce(&held, producer, NULL, (mr_watch){0}, err) : MR_OK;
    *out = held.count > 0 && graph->main->input_count > 0;
    for (int i = 0; i < graph->main->input_count; i++)
        *out &= mr_tensor_map_find(&held, graph->main->inputs[i]->name) != NULL;
    mr_tensor_map_free(&held);
    return status;
}

mr_status mr_series_check_producer(const mr_series *series, const mr_producer *producer,
                                   mr_error *err)
{
    const int64_t held = producer->sample_count ? producer->sample_count : 1;
    if (!producer->ignores_inputs || held == series->count - series->first)
        return MR_OK;
    return mr_fail(err, MR_NOT_FOUND,
                   "--outputs holds the outputs of %" PRId64 " run%s, not of %" PRId64
                   "; a folder needs an .npy or .npz for each sample or step",
                   held, held == 1 ? "" : "s", series->count);
}
