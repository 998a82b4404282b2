/* Where inference starts: the declared inputs, with the sizes that the user has bound. */
#include <inttypes.h>
#include <string.h>

#include "engine/graph/entry.h"
#include "engine/infer/inference.h"

mr_array mr_infer_declared(const mr_inference *inference, const mr_tensor *tensor)
{
    mr_array value = tensor->declared ? *tensor->declared : mr_array_unknown();
    if (value.kind == MR_SEQUENCE)
        value.item_count = MR_UNKNOWN;
    for (int i = 0; i < value.shape.rank; i++) {
        const char *name = mr_graph_symbol_name(inference->graph, value.shape.dims[i]);
        const int64_t *size = name ? mr_map_get(&inference->bound_symbols, name) : NULL;
        if (size)
            value.shape.dims[i] = *size;
    }
    return value;
}

static mr_status bind_symbol(mr_inference *inference, const char *name, const int64_t *size,
                             mr_error *err)
{
    const int64_t *earlier = mr_map_get(&inference->bound_symbols, name);
    if (earlier && *earlier != *size)
        return mr_fail(err, MR_INVALID, "dimension %s cannot be both %" PRId64 " and %" PRId64,
                       name, *earlier, *size);
    if (!mr_map_put(&inference->bound_symbols, &inference->tables, name, (void *)size))
        return mr_no_memory(err);
    return MR_OK;
}

static mr_status refuse_name(const char *what, const char *name, mr_text *known, mr_error *err)
{
    mr_error_set(err, "the model has no %s named %s; it has %s", what, name,
                 known->size ? mr_text_string(known) : "none");
    mr_text_free(known);
    return MR_INVALID;
}

static mr_status bind_dim(mr_inference *inference, const mr_binding *binding, mr_error *err)
{
    const mr_graph *graph = inference->graph;
    if (binding->shape.dims[0] < 0)
        return mr_fail(err, MR_INVALID, "dimension %s cannot be negative", binding->name);
    for (int i = 0; i < graph->symbol_count; i++)
        if (strcmp(graph->symbols[i], binding->name) == 0)
            return bind_symbol(inference, binding->name, &binding->shape.dims[0], err);
    mr_text known = {0};
    for (int i = 0; i < graph->symbol_count; i++)
        mr_text_format(&known, "%s%s", i ? ", " : "", graph->symbols[i]);
    return refuse_name("dimension", binding->name, &known, err);
}

static mr_status bind_input(mr_inference *inference, const mr_tensor *input, const mr_shape *shape,
                            mr_error *err)
{
    const mr_array declared = input->declared ? *input->declared : mr_array_unknown();
    bool fits =
        mr_shape_known(shape) && (declared.shape.rank < 0 || declared.shape.rank == shape->rank);
    for (int i = 0; fits && i < declared.shape.rank; i++) {
        const int64_t dim = declared.shape.dims[i];
        const char *name = mr_graph_symbol_name(inference->graph, dim);
        if (name)
            MR_TRY(bind_symbol(inference, name, &shape->dims[i], err));
        fits = dim < 0 || dim == shape->dims[i];
    }
    if (!fits)
        return mr_fail(err, MR_INVALID, "input %s is declared as %s and cannot have the shape %s",
                       input->name, mr_array_label(&declared).text, mr_shape_label(shape).text);
    inference->values[input->id].shape = *shape;
    return MR_OK;
}

static mr_status bind_shape(mr_inference *inference, const mr_binding *binding, mr_error *err)
{
    const mr_graph *graph = inference->graph;
    mr_text known = {0};
    for (const mr_block *entry = graph->main; entry; entry = mr_entry_next(graph, entry)) {
        for (int i = 0; i < entry->input_count; i++) {
            if (strcmp(entry->inputs[i]->name, binding->name) == 0) {
                mr_text_free(&known);
                return bind_input(inference, entry->inputs[i], &binding->shape, err);
            }
            mr_text_format(&known, "%s%s", known.size ? ", " : "", entry->inputs[i]->name);
        }
    }
    return refuse_name("input", binding->name, &known, err);
}

mr_status mr_infer_inputs(mr_inference *inference, mr_error *err)
{
    const mr_graph *graph = inference->graph;
    for (int i = 0; i < graph->binding_count; i++) {
        const mr_binding *binding = &graph->bindings[i];
        MR_TRY(binding->is_shape ? bind_shape(inference, binding, err)
                                 : bind_dim(inference, binding, err));
    }
    for (const mr_block *entry = graph->main; entry; entry = mr_entry_next(graph, entry)) {
        for (int i = 0; i < entry->input_count; i++) {
            const mr_tensor *input = entry->inputs[i];
            mr_array value = mr_infer_declared(inference, input);
            if (inference->values[input->id].shape.rank >= 0)
                value.shape = inference->values[input->id].shape;
            mr_infer_set(inference, input, &value);
            if (!input->declared || !mr_shape_known(&input->declared->shape))
                inference->dynamic_inputs = true;
        }
    }
    return MR_OK;
}
