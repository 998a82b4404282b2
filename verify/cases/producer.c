#include "verify/cases/producer.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/name.h"
#include "engine/graph/entry.h"
#include "engine/op/variables.h"
#include "verify/arrays/data_set.h"
#include "verify/arrays/ndarray.h"
#include "verify/emulate/emulate.h"

typedef struct engine_producer {
    mr_producer producer;
    mr_emulation emulation; /* the session needs only its graph and options */
    mr_session *session;
    int64_t last_step;
    mr_tensor_map before; /* the model's variables around that step */
    mr_tensor_map after;
    mr_arena arena;
} engine_producer;

static bool watches(const mr_session_options *options, mr_watch watch)
{
    return options->watch_count == watch.count &&
           (watch.count == 0 || memcmp((const void *)options->watch, (const void *)watch.tensors,
                                       watch.count * sizeof(mr_tensor *)) == 0);
}

/* A session plans for its options and the tensors that it hands back, so others need another. */
static mr_status set_options(engine_producer *p, mr_watch watch, mr_error *err)
{
    mr_session_options *options = &p->emulation.options;
    const bool float_qdq = p->producer.reference_numerics == 1;
    if (watches(options, watch) && options->float_qdq == float_qdq)
        return MR_OK;
    options->float_qdq = float_qdq;
    mr_session_free(p->session);
    p->session = NULL;
    options->watch = (const mr_tensor *const *)mr_arena_copy(
        &p->arena, watch.count ? (const void *)watch.tensors : "",
        watch.count * sizeof(mr_tensor *));
    options->watch_count = options->watch ? watch.count : 0;
    return options->watch ? MR_OK : mr_no_memory(err);
}

static mr_status begin_step(engine_producer *p, mr_error *err)
{
    const int64_t step = p->producer.step;
    if (step > 0 && step != p->last_step && step != p->last_step + 1)
        return mr_fail(err, MR_UNSUPPORTED,
                       "the model has state inside, so its steps can only be run from the first");
    if (step == 0 || step > p->last_step)
        mr_tensor_map_free(&p->before);
    if (step > p->last_step)
        p->before = p->after;
    else
        mr_tensor_map_free(&p->after);
    p->after = (mr_tensor_map){0};
    p->last_step = step;
    return mr_variables_copy(&p->after, &p->before, err);
}

static mr_status run_session(mr_tensor_map *out, mr_producer *producer, const mr_tensor_map *inputs,
                             mr_watch watch, mr_error *err)
{
    engine_producer *p = (engine_producer *)producer;
    MR_TRY(set_options(p, watch, err));
    if (!p->session)
        MR_TRY(mr_session_new(&p->session, p->emulation.graph, &p->emulation.options, err));
    MR_TRY(begin_step(p, err));
    return mr_session_step(out, p->session, inputs, &p->after, err);
}

static mr_status run_emulator(mr_tensor_map *out, mr_producer *producer,
                              const mr_tensor_map *inputs, mr_watch watch, mr_error *err)
{
    engine_producer *p = (engine_producer *)producer;
    if (producer->step > 0)
        return mr_fail(err, MR_UNSUPPORTED,
                       "the emulator does not carry the state inside a model from step to step");
    MR_TRY(set_options(p, watch, err));
    const mr_status status = mr_emulate(out, &p->emulation, inputs, err);
    p->emulation.observer = NULL; /* it would say the same after each run */
    return status;
}

static void close_engine(mr_producer *producer)
{
    engine_producer *p = (engine_producer *)producer;
    mr_session_free(p->session);
    mr_tensor_map_free(&p->before);
    mr_tensor_map_free(&p->after);
    mr_arena_free(&p->arena);
    free(p);
}

static mr_status start_emulator(engine_producer *p, mr_loaded_model *loaded,
                                const mr_observer *observer, mr_error *err)
{
    const mr_graph *whole = mr_loaded_whole(loaded);
    mr_effect *effects = NULL;
    MR_TRY(mr_loaded_analyse(loaded, false, err));
    MR_TRY(mr_analysis_effects(&effects, &p->arena, &loaded->analysis, whole, err));
    const mr_block *entry = whole->main;
    while (loaded->signature && entry->name != loaded->signature)
        entry = mr_entry_next(whole, entry);
    p->emulation.effects = effects + mr_entry_first_position(entry);
    p->emulation.any_order = loaded->target->any_order;
    p->emulation.owns_inputs = loaded->target->owns_inputs;
    p->emulation.distinct_outputs = loaded->target->distinct_outputs;
    p->emulation.observer = observer;
    p->producer.produce = run_emulator;
    p->producer.name = mr_arena_format(&p->arena, "emulator:%s", loaded->target->name);
    if (loaded->hazard_count > 0)
        mr_notice(observer, "%s has %zu hazard%s under target %s, so its outputs may be wrong",
                  loaded->label, loaded->hazard_count, loaded->hazard_count == 1 ? "" : "s",
                  loaded->target->name);
    return p->producer.name ? MR_OK : mr_no_memory(err);
}

mr_status mr_producer_open_engine(mr_producer **out, mr_loaded_model *loaded, mr_engine_mode mode,
                                  const mr_session_options *options, const mr_observer *observer,
                                  mr_error *err)
{
    if (mode == MR_ENGINE_VERIFIED)
        MR_TRY(mr_loaded_require_verified(loaded, err));
    engine_producer *p = calloc(1, sizeof *p);
    if (!p)
        return mr_no_memory(err);
    p->producer = (mr_producer){.name = "engine",
                                .numerics = MR_NUMERICS_VERSION,
                                .produce = run_session,
                                .close = close_engine};
    p->emulation.graph = loaded->graph;
    if (options)
        p->emulation.options = *options;
    p->emulation.options.own_buffers = mode == MR_ENGINE_UNVERIFIED;

    /* What the engine lacks is said before anyone looks for inputs. */
    mr_status status = mr_session_new(&p->session, loaded->graph, &p->emulation.options, err);
    if (status != MR_OK)
        mr_error_prefix(err, "%s", loaded->label);
    if (status == MR_OK && mode == MR_ENGINE_EMULATED) {
        mr_session_free(p->session);
        p->session = NULL;
        status = start_emulator(p, loaded, observer, err);
    }
    if (status == MR_OK)
        *out = &p->producer;
    else
        close_engine(&p->producer);
    return status;
}

const mr_session *mr_producer_session(const mr_producer *producer)
{
    return producer->produce == run_session ? ((const engine_producer *)producer)->session : NULL;
}

typedef struct file_producer {
    mr_producer producer;
    mr_tensor_map arrays;
    mr_strings samples;
    const mr_graph *graph;
} file_producer;

static mr_status copy_file(mr_tensor_map *out, mr_producer *producer, const mr_tensor_map *inputs,
                           mr_watch watch, mr_error *err)
{
    const file_producer *p = (file_producer *)producer;
    const mr_tensor_map *arrays = &p->arrays;
    (void)inputs;
    (void)watch;
    if (producer->sample < producer->sample_count)
        return mr_arrays_read(out, p->samples.items[producer->sample], p->graph, MR_OUTPUTS, NULL,
                              err);
    for (size_t i = 0; i < arrays->count; i++)
        MR_TRY(mr_tensor_map_add_copy(out, arrays->items[i].name, &arrays->items[i].array, err));
    return MR_OK;
}

static void close_file(mr_producer *producer)
{
    mr_tensor_map_free(&((file_producer *)producer)->arrays);
    free(producer);
}

static mr_status read_file(file_producer *p, const char *path, const mr_observer *observer,
                           mr_error *err)
{
    const char *base = mr_path_base(path);
    base = mr_name_from_bytes(&p->arrays.arena, base, strlen(base));
    p->producer.path = path;
    p->producer.name =
        base ? mr_arena_format(&p->arrays.arena, "file%s%s", *base ? ":" : "", base) : NULL;
    if (!p->producer.name)
        return mr_no_memory(err);
    MR_TRY(
        mr_data_set_list(&p->samples, &p->arrays.arena, path, p->graph, MR_OUTPUTS, observer, err));
    p->producer.sample_count = (int64_t)p->samples.count;
    return p->samples.count > 0
               ? MR_OK
               : mr_arrays_read(&p->arrays, path, p->graph, MR_OUTPUTS, observer, err);
}

mr_status mr_producer_open_file(mr_producer **out, const char *path, const mr_tensor_map *arrays,
                                const mr_graph *graph, const mr_observer *observer, mr_error *err)
{
    file_producer *p = calloc(1, sizeof *p);
    if (!p)
        return mr_no_memory(err);
    p->producer = (mr_producer){
        .name = path, .ignores_inputs = true, .produce = copy_file, .close = close_file};
    p->graph = graph;
    const mr_status status = arrays ? mr_arrays_lend(&p->arrays, arrays, graph, MR_OUTPUTS, err)
                                    : read_file(p, path, observer, err);
    if (status == MR_OK)
        *out = &p->producer;
    else
        close_file(&p->producer);
    return status;
}

void mr_producer_close(mr_producer *producer)
{
    if (producer)
        producer->close(producer);
}

mr_status mr_watch_layers(mr_watch *out, mr_arena *arena, const mr_graph *graph, mr_error *err)
{
    const mr_tensor **tensors =
        (const mr_tensor **)mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(mr_tensor *));
    if (!tensors)
        return mr_no_memory(err);
    *out = (mr_watch){tensors, 0};
    for (int i = 0; i < graph->main->node_count; i++) {
        const mr_node *node = graph->main->nodes[i];
        for (int slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] && node->outputs[slot]->role == MR_ROLE_RESULT)
                tensors[out->count++] = node->outputs[slot];
    }
    return MR_OK;
}
