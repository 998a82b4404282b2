#include "verify/cases/record.h"

#include <math.h>
#include <string.h>

#include "base/name.h"
#include "engine/graph/convert.h"
#include "engine/op/random.h"
#include "verify/arrays/inputs.h"

enum {
    SHAPE_RUN_SECONDS = 600
};

typedef struct recorder {
    mr_loaded_model *loaded;
    const mr_record_options *options;
    mr_producer *producer;
    mr_recording recording;
    const mr_recording *last; /* that holds for the version, or NULL */
    mr_series series;
    mr_watch watch;
    bool warned_of_nans;
    /* Of one sample. */
    mr_tensor_map inputs;
    mr_tensor_map parts[MR_PART_COUNT];
    mr_tensor_map produced;
    mr_arena arena;
} recorder;

static mr_status check_name(const char *name, mr_error *err)
{
    mr_text printable = {0};
    mr_name_add_printable(&printable, name, strlen(name));
    mr_status status = mr_text_status(&printable, err);
    if (status == MR_OK && (!*name || printable.size > MR_MAX_NAME_BYTES ||
                            strcmp(name, mr_text_string(&printable)) != 0))
        status = mr_fail(err, MR_INVALID, "a case's name must be 1 to %d bytes of printable text",
                         MR_MAX_NAME_BYTES);
    mr_text_free(&printable);
    return status;
}

static void keep_tolerance(mr_recording *recording, const mr_recording *last)
{
    const mr_tolerance given = recording->tolerance;
    recording->tolerance = last->tolerance;
    if (given.has_rtol || given.has_atol) {
        recording->tolerance.has_rtol = recording->tolerance.has_atol = false;
    } else {
        recording->output_tolerances = last->output_tolerances;
        recording->output_tolerance_count = last->output_tolerance_count;
    }
    mr_tolerance_change(&recording->tolerance, &given);
}

/* Takes the inputs of the case's last recording if they still fit. Samples that no longer do are
 * an error, as one seeded run is no stand-in for them. */
static mr_status reuse_inputs(bool *reused, recorder *r, mr_series_options source, mr_error *err)
{
    keep_tolerance(&r->recording, r->last);
    source.recording = r->last;
    source.origin = "its old inputs";
    source.observer = NULL;
    MR_TRY(mr_series_open(&r->series, r->loaded, &source, err));
    const mr_status status = mr_series_inputs(&r->inputs, &r->series, 0, NULL, err);
    mr_tensor_map_free(&r->inputs);
    *reused = status == MR_OK;
    if (status != MR_INVALID || r->last->sample_count > 0)
        return status;
    mr_notice(r->options->observer, "case '%s' gets new inputs, because of %s", r->last->name,
              err->message);
    mr_series_close(&r->series);
    return MR_OK;
}

static mr_status choose_inputs(recorder *r, mr_error *err)
{
    const mr_record_options *options = r->options;
    const mr_graph *graph = r->loaded->graph;
    mr_producer *producer = r->producer;
    mr_series_options source = {.path = options->inputs_path,
                                .arrays = options->inputs,
                                .seed = options->seed,
                                .stepping = options->stepping,
                                .memory_limit_bytes = options->memory_limit_bytes,
                                .observer = options->observer};
    if (options->inputs_path || options->seeded)
        return mr_series_open(&r->series, r->loaded, &source, err);
    bool beside = false;
    MR_TRY(mr_producer_holds_inputs(&beside, producer, graph, err));
    if (beside) {
        source.path = producer->path;
        return mr_series_open(&r->series, r->loaded, &source, err);
    }
    bool reused = false;
    if (r->last)
        MR_TRY(reuse_inputs(&reused, r, source, err));
    if (reused)
        return MR_OK;
    if (producer->ignores_inputs && graph->main->input_count > 0)
        mr_notice(options->observer,
                  "taking the outputs to belong to the inputs of seed 0; give --inputs otherwise");
    return mr_series_open(&r->series, r->loaded, &source, err);
}

/* What is worth a notice for one sample is not worth one for each. */
static const mr_observer *sample_observer(const recorder *r)
{
    return r->recording.sample_count == 0 ? r->options->observer : NULL;
}

/* A file may declare a shape that its model does not keep, so before outputs are refused the engine
 * shows what shapes these inputs really give. */
static mr_status fit_outside_outputs(recorder *r, mr_error *err)
{
    const mr_graph *graph = r->loaded->graph;
    const char *origin = r->producer->name;
    mr_tensor_map *outputs = &r->parts[MR_PART_OUTPUTS];
    mr_tensor_map seen = {0};
    mr_status status = mr_arrays_fit(outputs, &r->produced, origin, graph, MR_OUTPUTS, NULL, err);
    mr_tensor_map_free(outputs);
    if (status == MR_INVALID) {
        const mr_session_options options = {.memory_limit_bytes = r->options->memory_limit_bytes,
                                            .timeout_seconds = SHAPE_RUN_SECONDS};
        mr_session *session = NULL;
        status = mr_session_new(&session, graph, &options, err);
        if (status == MR_OK)
            status = mr_session_run(&seen, session, &r->inputs, err);
        mr_session_free(session);
    }
    const bool unknown = status == MR_UNSUPPORTED || status == MR_LIMIT;
    if (status == MR_OK || status == MR_INVALID || unknown)
        status = mr_outputs_fit(outputs, &r->produced, unknown ? &r->produced : &seen, origin,
                                graph, sample_observer(r), err);
    if (status == MR_OK && unknown)
        mr_notice(
            r->options->observer,
            "%s: the outputs have other shapes than the model declares, and the engine cannot "
            "run it to see which are right",
            origin);
    mr_tensor_map_free(&seen);
    return status;
}

/* The engine's outputs come first and are right even where the file declares other shapes. */
static mr_status take_outputs(recorder *r, mr_error *err)
{
    const mr_graph *graph = r->loaded->graph;
    mr_tensor_map *outputs = &r->parts[MR_PART_OUTPUTS];
    if (!r->producer->numerics)
        return fit_outside_outputs(r, err);
    for (int i = 0; i < graph->main->output_count; i++)
        MR_TRY(mr_tensor_map_add(outputs, r->produced.items[i].name, &r->produced.items[i].array,
                                 err));
    return MR_OK;
}

/* Layers are large, so they are lent rather than copied. */
static mr_status lend_layers(recorder *r, mr_error *err)
{
    for (size_t i = 0; i < r->watch.count; i++) {
        const char *name = r->watch.tensors[i]->name;
        const mr_array *array = mr_tensor_map_find(&r->produced, name);
        if (array)
            MR_TRY(mr_tensor_map_lend(&r->parts[MR_PART_LAYERS], name, array, err));
    }
    if (r->parts[MR_PART_LAYERS].count < r->watch.count)
        mr_notice(sample_observer(r), "%s gave only %zu of %zu layers", r->producer->name,
                  r->parts[MR_PART_LAYERS].count, r->watch.count);
    return MR_OK;
}

static void warn_of_nans(recorder *r)
{
    const mr_tensor_map *outputs = &r->parts[MR_PART_OUTPUTS];
    for (size_t i = 0; i < outputs->count; i++) {
        const mr_array *array = &outputs->items[i].array;
        if (array->kind != MR_DENSE || !mr_dtype_is_float(array->dtype))
            continue;
        const int64_t count = mr_shape_count(&array->shape);
        int64_t nans = 0;
        for (int64_t k = 0; k < count; k++)
            nans += isnan(mr_get_double(array->data, array->dtype, k)) != 0;
        r->warned_of_nans |= nans > 0;
        if (nans > 0)
            mr_notice(
                r->options->observer,
                "%s: %lld of %lld values of output '%s' are NaN, which makes a weak reference",
                r->loaded->label, (long long)nans, (long long)count, outputs->items[i].name);
    }
}

static void warn_of_replacing(const recorder *r)
{
    const mr_recording *last = r->last;
    if (last && !last->numerics && strcmp(last->producer, r->recording.producer) != 0)
        mr_notice(
            r->options->observer,
            "warning: %s: this replaces the outside reference of case '%s' (%s) with one from "
            "%s. 'modelrepo case set' changes a tolerance and keeps the reference",
            r->loaded->label, last->name, last->producer, r->recording.producer);
}

static void warn_of_randomness(const recorder *r)
{
    const mr_node *node = mr_graph_first_random(r->loaded->graph);
    if (node)
        mr_notice(
            r->options->observer,
            "warning: %s: node %s (%s) draws random numbers, and each runtime has its own. "
            "Unless the inputs turn that off, this reference holds only for its producer (%s)",
            r->loaded->label, mr_node_label(node), node->op, r->recording.producer);
}

static void free_parts(mr_tensor_map parts[MR_PART_COUNT])
{
    for (mr_part part = 0; part < MR_PART_COUNT; part++)
        mr_tensor_map_free(&parts[part]);
}

/* Replaces the parts of the sample before. State that was carried is among that one's outputs, and
 * so is not kept as an input too. */
static mr_status make_sample(recorder *r, int64_t index, mr_error *err)
{
    mr_producer *producer = r->producer;
    mr_tensor_map_free(&r->inputs);
    MR_TRY(mr_series_inputs(&r->inputs, &r->series, index, &r->parts[MR_PART_OUTPUTS], err));
    free_parts(r->parts);
    mr_tensor_map_free(&r->produced);
    mr_series_announce(&r->series, producer, index);
    producer->reference_numerics = 0;
    const mr_status status = producer->produce(&r->produced, producer, &r->inputs, r->watch, err);
    if (status != MR_OK)
        return mr_fail_in(err, status, "%s", r->loaded->label);
    for (size_t i = 0; i < r->inputs.count; i++) {
        const mr_named_array *item = &r->inputs.items[i];
        if (index == 0 || !mr_series_state_of(&r->series, item->name))
            MR_TRY(mr_tensor_map_lend(&r->parts[MR_PART_INPUTS], item->name, &item->array, err));
    }
    MR_TRY(take_outputs(r, err));
    if (!r->warned_of_nans)
        warn_of_nans(r);
    return lend_layers(r, err);
}

static mr_status store_sample(recorder *r, int64_t index, mr_error *err)
{
    mr_text name = {0};
    mr_status status = mr_series_name(&name, &r->series, index, err);
    if (status == MR_OK)
        status = mr_recording_add_sample(&r->recording, r->loaded->store,
                                         r->series.numbered ? mr_text_string(&name) : NULL,
                                         r->parts, err);
    mr_text_free(&name);
    return status;
}

/* The first sample has been made, so that a case of one does not run under the store's lock. */
static mr_status store_samples(recorder *r, mr_error *err)
{
    const mr_loaded_model *loaded = r->loaded;
    MR_TRY(mr_recording_begin(&r->recording, loaded->store, &loaded->version, err));
    for (int64_t i = 0; i < r->series.count; i++) {
        if (i > 0)
            MR_TRY(mr_series_fail(&r->series, i, make_sample(r, i, err), err));
        MR_TRY(store_sample(r, i, err));
        if (r->series.numbered)
            mr_progress(r->options->observer, "recording", i + 1, r->series.count);
    }
    return mr_recording_end(&r->recording, loaded->store, r->options->unless_held, err);
}

static mr_status record(recorder *r, mr_error *err)
{
    mr_loaded_model *loaded = r->loaded;
    mr_recording *recording = &r->recording;
    mr_recording *last = NULL;
    size_t count = 0;
    MR_TRY(mr_recordings_for(&last, &count, &loaded->arena, loaded->store, &loaded->version,
                             recording->name, err));
    r->last = last;
    if (r->options->layers)
        MR_TRY(mr_watch_layers(&r->watch, &r->arena, loaded->graph, err));
    MR_TRY(choose_inputs(r, err));
    MR_TRY(mr_series_check_producer(&r->series, r->producer, err));
    MR_TRY(mr_series_fail(&r->series, 0, make_sample(r, 0, err), err));

    recording->numerics = r->producer->numerics;
    recording->producer = mr_arena_string(&loaded->arena, r->producer->name);
    recording->state_count = r->series.state_count;
    if (recording->state_count > 0)
        recording->state = mr_arena_copy(&loaded->arena, r->series.state,
                                         recording->state_count * sizeof *recording->state);
    recording->stepped = r->series.stepped;
    recording->signature = loaded->signature;
    if (!recording->producer || (recording->state_count > 0 && !recording->state))
        return mr_no_memory(err);
    MR_TRY(mr_store_begin(loaded->store, err));
    MR_TRY(mr_store_end(loaded->store, store_samples(r, err), err));
    warn_of_replacing(r);
    warn_of_randomness(r);
    return MR_OK;
}

mr_status mr_record(mr_recording *out, mr_loaded_model *loaded, const mr_record_options *options,
                    mr_error *err)
{
    recorder r = {.loaded = loaded, .options = options, .producer = options->producer};
    r.recording.tolerance = options->tolerance;
    r.recording.name =
        mr_arena_string(&loaded->arena, options->name ? options->name : MR_DEFAULT_CASE);
    if (!r.recording.name)
        return mr_no_memory(err);
    MR_TRY(check_name(r.recording.name, err));
    if (loaded->graph->main->output_count == 0)
        return mr_fail(err, MR_INVALID, "%s has no outputs to record", loaded->label);
    if (!r.producer)
        MR_TRY(mr_producer_open_engine(&r.producer, loaded, MR_ENGINE_VERIFIED, NULL,
                                       options->observer, err));
    const mr_status status = record(&r, err);
    if (status == MR_OK)
        *out = r.recording;
    if (!options->producer)
        mr_producer_close(r.producer);
    free_parts(r.parts);
    mr_series_close(&r.series);
    mr_tensor_map_free(&r.inputs);
    mr_tensor_map_free(&r.produced);
    mr_arena_free(&r.arena);
    return status;
}

/* The last part of a folder's path, which may end with slashes. */
static const char *folder_name(mr_arena *arena, const char *folder)
{
    size_t end = strlen(folder);
    while (end > 0 && folder[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && folder[start - 1] != '/')
        start--;
    return mr_name_from_bytes(arena, folder + start, end - start);
}

/* The arrays are kept as they are. Where they contradict the model, that is for verify to say. */
mr_status mr_record_data_set(mr_recording *out, mr_loaded_model *loaded, const char *folder,
                             const mr_observer *observer, mr_error *err)
{
    mr_tensor_map parts[MR_PART_COUNT] = {0};
    mr_recording recording = {
        .name = folder_name(&loaded->arena, folder),
        .producer = "test folder",
        .tolerance =
            {.has_rtol = true, .has_atol = true, .rtol = 1e-3, .atol = 1e-7, .only = MR_F32},
    };
    mr_status status = recording.name ? MR_OK : mr_no_memory(err);
    if (status == MR_OK && loaded->graph->main->input_count > 0)
        status =
            mr_arrays_read(&parts[MR_PART_INPUTS], folder, loaded->graph, MR_INPUTS, observer, err);
    if (status == MR_OK)
        status = mr_arrays_read(&parts[MR_PART_OUTPUTS], folder, loaded->graph, MR_OUTPUTS,
                                observer, err);
    if (status == MR_OK && parts[MR_PART_OUTPUTS].count == 0)
        status = mr_fail(err, MR_INVALID, "%s holds no output_K.pb file", folder);
    if (status == MR_OK)
        status = mr_recording_add(&recording, loaded->store, &loaded->version, parts, true, err);
    if (status == MR_OK)
        *out = recording;
    free_parts(parts);
    return status;
}
