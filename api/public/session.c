/* A model that is loaded once and run on the caller's arrays. */
#include <stdlib.h>
#include <string.h>

#include "api/public/call.h"
#include "base/checked.h"
#include "verify/arrays/inputs.h"
#include "verify/arrays/ndarray.h"

struct mr_model_session {
    mr_options options;
    mr_workspace workspace; /* with a connection of its own */
    mr_loaded_model *loaded;
    mr_producer *producer;
    mr_ndarrays declared[2]; /* by mr_side */
    /* Of the last run. */
    mr_tensor_map outputs;
    mr_arena arena;
};

static mr_status describe(mr_ndarrays *out, mr_arena *arena, mr_tensor *const *tensors, int count,
                          mr_error *err)
{
    mr_ndarray *items = mr_arena_alloc(arena, (size_t)count, sizeof *items);
    mr_array *types = mr_arena_alloc(arena, (size_t)count, sizeof *types);
    if (!items || !types)
        return mr_no_memory(err);
    for (int i = 0; i < count; i++) {
        mr_array *type = &types[i];
        *type = (mr_array){.dtype = tensors[i]->value.dtype, .shape = tensors[i]->value.shape};
        for (int axis = 0; axis < type->shape.rank; axis++)
            type->shape.dims[axis] = mr_max(type->shape.dims[axis], MR_UNKNOWN);
        items[i] = mr_ndarray_of(tensors[i]->name, type);
    }
    *out = (mr_ndarrays){items, (size_t)count};
    return MR_OK;
}

/* ONNX's default target stands for no particular runtime. Those of the other formats say what
 * their files mean. */
static bool has_no_target(const mr_loaded_model *loaded)
{
    const char *preferred = getenv("MODELREPO_TARGET");
    return !loaded->store && !loaded->given_target && !(preferred && *preferred) &&
           strcmp(loaded->target->name, "inplace") == 0;
}

static mr_status start(mr_model_session *s, const mr_public_call *call, const char *model,
                       mr_error *err)
{
    mr_options *o = &s->options;
    const mr_observer *observer = call->options->observer;
    o->own_observer = *observer;
    o->observer = &o->own_observer;
    for (size_t i = 0; i < call->options->count; i++)
        MR_TRY(mr_options_add(o, call->options->items[i].name, call->options->items[i].value, err));
    const char *store_path = mr_workspace_store_file(&call->workspace);
    if (store_path && !(s->workspace.store_path = mr_arena_string(&o->arena, store_path)))
        return mr_no_memory(err);

    mr_load_options load;
    mr_executor executor;
    MR_TRY(mr_options_load(&load, o, err));
    MR_TRY(mr_options_executor(&executor, o, err));
    MR_TRY(mr_workspace_load(&s->loaded, &s->workspace, model, MR_STORED_OR_FILE, &load, err));
    if (has_no_target(s->loaded))
        executor.mode = MR_ENGINE_UNCHECKED;
    MR_TRY(mr_executor_open(&s->producer, &executor, s->loaded, o->observer, err));
    const mr_block *main = s->loaded->graph->main;
    MR_TRY(describe(&s->declared[MR_INPUTS], &o->arena, main->inputs, main->input_count, err));
    return describe(&s->declared[MR_OUTPUTS], &o->arena, main->outputs, main->output_count, err);
}

mr_status mr_model_session_open(mr_model_session **out, mr_store *store, const char *model,
                                mr_options *options, mr_error *err)
{
    mr_public_call call;
    mr_model_session *session = NULL;
    mr_status status = mr_public_begin(&call, store, options,
                                       MR_TAKES_LOADING MR_TAKES_LIMITS "signature= unverified ");
    if (status == MR_OK) {
        session = calloc(1, sizeof *session);
        status = session ? start(session, &call, model, &call.cause) : mr_no_memory(&call.cause);
    }
    if (status == MR_OK && out)
        *out = session;
    else
        mr_model_session_close(session);
    return mr_public_end(&call, status, err);
}

void mr_model_session_close(mr_model_session *session)
{
    if (!session)
        return;
    mr_tensor_map_free(&session->outputs);
    mr_arena_free(&session->arena);
    mr_producer_close(session->producer);
    mr_loaded_close(session->loaded);
    mr_store_close(session->workspace.store);
    mr_options_clear(&session->options);
    free(session);
}

void mr_model_session_describe(mr_ndarrays *inputs, mr_ndarrays *outputs,
                               const mr_model_session *session)
{
    if (inputs)
        *inputs = session->declared[MR_INPUTS];
    if (outputs)
        *outputs = session->declared[MR_OUTPUTS];
}

void mr_model_session_reset(mr_model_session *session)
{
    session->producer->step = 0;
}

static bool has_other_types(const mr_tensor_map *given, const mr_block *main)
{
    for (int i = 0; i < main->input_count; i++) {
        const mr_array *array = mr_tensor_map_find(given, main->inputs[i]->name);
        if (array && array->dtype != main->inputs[i]->value.dtype)
            return true;
    }
    return false;
}

/* The inputs may be the outputs of the run before, which are therefore freed last. */
static mr_status run(mr_ndarrays *outputs, mr_model_session *s, const mr_ndarrays *inputs,
                     mr_error *err)
{
    const mr_graph *graph = s->loaded->graph;
    mr_tensor_map given = {0};
    mr_tensor_map named = {0};
    mr_tensor_map converted = {0};
    mr_tensor_map results = {0};
    mr_status status = mr_ndarrays_to_map(&given, inputs, err);
    if (status == MR_OK)
        status = mr_arrays_lend(&named, &given, graph, MR_INPUTS, err);
    const bool converts = has_other_types(&named, graph->main);
    if (status == MR_OK && converts)
        status = mr_arrays_fit(&converted, &named, s->loaded->label, graph, MR_INPUTS,
                               s->options.observer, err);
    if (status == MR_OK)
        status = s->producer->produce(&results, s->producer, converts ? &converted : &named,
                                      (mr_watch){0}, err);
    s->producer->step += status == MR_OK;
    mr_tensor_map_free(&converted);
    mr_tensor_map_free(&named);
    mr_tensor_map_free(&given);
    mr_tensor_map_free(&s->outputs);
    s->outputs = results;
    mr_arena_reset(&s->arena);
    return status == MR_OK ? mr_ndarrays_from_map(outputs, &s->arena, &s->outputs, err) : status;
}

mr_status mr_model_session_run(mr_ndarrays *outputs, mr_model_session *session,
                               const mr_ndarrays *inputs, mr_error *err)
{
    mr_error cause;
    mr_ndarrays results;
    mr_locale_enter();
    const mr_status status = run(&results, session, inputs, &cause);
    mr_locale_leave();
    if (status != MR_OK)
        *err = cause;
    else if (outputs)
        *outputs = results;
    return status;
}
