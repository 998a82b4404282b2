#include "engine/op/random.h"

#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "engine/graph/convert.h"
#include "engine/op/dispatch.h"
#include "engine/op/variables.h"

static bool is_always_zero(const mr_tensor *tensor)
{
    const mr_array *x = &tensor->value;
    return !tensor->replaceable && x->kind == MR_DENSE && x->data &&
           mr_dtype_in(x->dtype, MR_MOVABLE) && mr_shape_count(&x->shape) == 1 &&
           mr_get_double(x->data, x->dtype, 0) == 0;
}

bool mr_node_is_random(const mr_node *node)
{
    const mr_op *op = mr_op_find(node);
    if (!op || (!(op->flags & MR_OP_STATEFUL) && node->input_count != 3) ||
        !mr_op_attr_type(op, "seed"))
        return false;
    if (op->flags & MR_OP_STATEFUL)
        return true;
    return node->inputs[2] && !is_always_zero(node->inputs[2]) &&
           !(node->inputs[1] && is_always_zero(node->inputs[1]));
}

const mr_node *mr_graph_first_random(const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        if (mr_node_is_random(graph->nodes[i]))
            return graph->nodes[i];
    return NULL;
}

static uint64_t first_state(const mr_node *node)
{
    const mr_attr *seed = mr_node_attr(node, "seed");
    uint64_t state = 0;
    if (seed && seed->type == MR_ATTR_INT) {
        state = (uint64_t)seed->ints[0];
    } else if (seed) {
        uint32_t bits = 0;
        memcpy(&bits, seed->floats, sizeof bits);
        state = bits;
    } else {
        for (const char *at = mr_node_label(node); *at; at++)
            state = mr_random_bits(&state) ^ (unsigned char)*at;
    }
    return state;
}

mr_status mr_call_generator(uint64_t **out, const mr_call *call, mr_error *err)
{
    mr_tensor_map *variables = call->runtime->variables;
    if (!variables)
        return mr_fail(err, MR_UNSUPPORTED,
                       "it is random, so it cannot be run apart from its model");
    uint64_t state = first_state(call->node);
    const char *name = mr_arena_format(call->scratch, "generator %" PRIx64 " %s", state,
                                       mr_node_label(call->node));
    size_t place = 0;
    MR_TRY(name ? mr_variable_find(&place, variables, name, err) : mr_no_memory(err));
    mr_array *variable = &variables->items[place].array;
    if (variable->kind != MR_DENSE)
        MR_TRY(mr_variable_assign(variable, &(mr_array){.dtype = MR_U64, .data = &state}, err));
    *out = variable->data;
    return MR_OK;
}
