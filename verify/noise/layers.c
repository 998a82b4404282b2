/* A quantiser folds an activation into the range of a layer's codes, and gives the old name to the
 * tensor before them or after them. So a layer counts together with the pair of nodes that quantise
 * and dequantise its result. */
#include "verify/noise/layers.h"

#include <stdlib.h>

#include "engine/graph/convert.h"
#include "engine/op/dispatch.h"
#include "verify/noise/deviation.h"
#include "verify/noise/perturb.h"

/* What a tensor is compared with, if anything, and who answers for it. */
typedef struct checkpoint {
    const mr_array *layer;
    const mr_node *maker;
} checkpoint;

typedef struct search {
    checkpoint *checkpoints; /* by tensor id */
    const mr_node *culprit;
    double worst;
} search;

static void place_checkpoints(checkpoint *checkpoints, const mr_block *main,
                              const mr_tensor_map *layers)
{
    for (int i = 0; i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        for (int slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot])
                checkpoints[node->outputs[slot]->id] =
                    (checkpoint){mr_tensor_map_find(layers, node->outputs[slot]->name), node};
        const mr_node *quantiser = mr_node_dequantises(node) ? node->inputs[0]->producer : NULL;
        const mr_tensor *result = quantiser ? node->outputs[0] : NULL;
        if (!result || !mr_node_quantises(quantiser) || !quantiser->inputs[0]->producer ||
            checkpoints[node->inputs[0]->id].layer)
            continue;
        const mr_tensor *real = quantiser->inputs[0];
        checkpoint *after = &checkpoints[result->id];
        after->layer = after->layer ? after->layer : mr_tensor_map_find(layers, real->name);
        after->maker = real->producer;
        checkpoints[real->id].layer = NULL;
    }
}

static mr_status run_and_replace(void *context, mr_call *call, mr_error *err)
{
    search *s = context;
    MR_TRY(mr_call_run(call, err));
    for (int slot = 0; slot < call->out_count; slot++) {
        mr_array *result = call->out[slot];
        const checkpoint at =
            result ? s->checkpoints[call->node->outputs[slot]->id] : (checkpoint){0};
        if (!result || !at.layer || result->kind != MR_DENSE || at.layer->kind != MR_DENSE ||
            !mr_shape_same(&result->shape, &at.layer->shape) ||
            mr_dtype_is_float(result->dtype) != mr_dtype_is_float(at.layer->dtype))
            continue;
        const double error = mr_relative_deviation(result, at.layer);
        if (error > s->worst) {
            s->worst = error;
            s->culprit = at.maker;
        }
        mr_convert(result->data, result->dtype, at.layer->data, at.layer->dtype,
                   mr_shape_count(&result->shape));
    }
    return MR_OK;
}

mr_status mr_blame_by_layers(const mr_node **out, const mr_graph *graph,
                             const mr_tensor_map *inputs, const mr_tensor_map *layers,
                             const mr_session_options *limits, mr_error *err)
{
    search s = {.checkpoints = calloc((size_t)graph->tensor_count, sizeof(checkpoint))};
    if (!s.checkpoints)
        return mr_no_memory(err);
    place_checkpoints(s.checkpoints, graph->main, layers);
    mr_session_options options = *limits;
    options.run_node = run_and_replace;
    options.run_node_context = &s;
    mr_session *session = NULL;
    mr_tensor_map outputs = {0};
    mr_status status = mr_session_new(&session, graph, &options, err);
    if (status == MR_OK)
        status = mr_session_run(&outputs, session, inputs, err);
    *out = s.culprit;
    mr_tensor_map_free(&outputs);
    mr_session_free(session);
    free(s.checkpoints);
    return status;
}
