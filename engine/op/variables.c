#include "engine/op/variables.h"

mr_status mr_variable_find(size_t *out, mr_tensor_map *variables, const char *name, mr_error *err)
{
    const size_t *place = mr_map_get(&variables->positions, name);
    *out = place ? *place : variables->count;
    return place ? MR_OK : mr_tensor_map_add(variables, name, &(mr_array){.kind = MR_NOTHING}, err);
}

mr_status mr_variable_assign(mr_array *variable, const mr_array *value, mr_error *err)
{
    mr_array copy;
    MR_TRY(mr_array_clone(&copy, value, err));
    mr_array_free(variable);
    *variable = copy;
    return MR_OK;
}

mr_status mr_variables_copy(mr_tensor_map *out, const mr_tensor_map *variables, mr_error *err)
{
    for (size_t i = 0; i < variables->count; i++)
        MR_TRY(
            mr_tensor_map_add_copy(out, variables->items[i].name, &variables->items[i].array, err));
    return MR_OK;
}

const mr_tensor *mr_node_updates(const mr_graph *graph, const mr_node *node, int result)
{
    const mr_attr *names = mr_node_attr(node, "updates");
    if (!names || names->type != MR_ATTR_STRINGS || (size_t)result >= names->count ||
        names->strings[result].size == 0 || !node->outputs[result])
        return NULL;
    const mr_tensor *tensor = mr_graph_find_tensor(graph, names->strings[result].bytes);
    const bool is_state =
        tensor && tensor->role == MR_ROLE_CONSTANT && !tensor->replaceable && !tensor->block->owner;
    return is_state ? tensor : NULL;
}

bool mr_graph_has_state(const mr_graph *graph)
{
    for (int i = 0; i < graph->main->node_count; i++) {
        const mr_node *node = graph->main->nodes[i];
        if (mr_node_has_state(node))
            return true;
        for (int result = 0; result < node->output_count; result++)
            if (mr_node_updates(graph, node, result))
                return true;
    }
    return false;
}
