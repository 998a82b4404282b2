/* The file's names with what it records of them, and the making of nodes. */
#include <string.h>

#include "base/checked.h"
#include "engine/graph/layout.h"
#include "import/pt2/reader.h"

enum {
    STRIDED_LAYOUT = 7,
    /* PyTorch takes a symbolic size to be neither 0 nor 1. */
    SIZE_WITHOUT_EXAMPLE = 2
};

const char *mr_pt2_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

mr_dtype mr_pt2_dtype(const json_t *code)
{
    static const mr_dtype dtypes[] = {
        [1] = MR_U8,  [2] = MR_I8,  [3] = MR_I16,   [4] = MR_I32,   [5] = MR_I64, [6] = MR_F16,
        [7] = MR_F32, [8] = MR_F64, [12] = MR_BOOL, [13] = MR_BF16, [28] = MR_U16};
    const json_int_t number = json_integer_value(code);
    return number > 0 && number < (json_int_t)MR_COUNT(dtypes) ? dtypes[number] : MR_DTYPE_UNKNOWN;
}

static bool read_size(int64_t *out, bool *symbolic, const json_t *size)
{
    const json_t *expression = json_object_get(size, "as_expr");
    const json_t *number =
        json_object_get(expression ? json_object_get(expression, "hint") : size, "as_int");
    *symbolic |= expression != NULL;
    *out = number ? json_integer_value(number) : SIZE_WITHOUT_EXAMPLE;
    return (json_is_integer(number) || expression) && *out >= 0;
}

mr_status mr_pt2_read_meta(mr_pt2_meta *out, const json_t *json, mr_error *err)
{
    const json_t *sizes = json_object_get(json, "sizes");
    const json_t *strides = json_object_get(json, "strides");
    const json_t *dtype = json_object_get(json, "dtype");
    *out = (mr_pt2_meta){.json = json, .dtype = mr_pt2_dtype(dtype)};
    if (!json_is_array(sizes))
        return mr_fail(err, MR_INVALID, "it has no sizes");
    if (out->dtype == MR_DTYPE_UNKNOWN)
        return mr_fail(err, MR_UNSUPPORTED,
                       "its type, number %" JSON_INTEGER_FORMAT ", is not supported",
                       json_integer_value(dtype));
    if (json_integer_value(json_object_get(json, "layout")) != STRIDED_LAYOUT)
        return mr_fail(err, MR_UNSUPPORTED, "it is sparse, or otherwise not strided");
    if (json_array_size(sizes) > MR_MAX_RANK)
        return mr_fail(err, MR_UNSUPPORTED, "it has more than %d axes", MR_MAX_RANK);
    out->shape.rank = (int)json_array_size(sizes);
    bool sound =
        read_size(&out->layout.offset, &out->symbolic, json_object_get(json, "storage_offset")) &&
        mr_add(&out->reach, out->layout.offset, 1);
    for (int i = 0; sound && i < out->shape.rank; i++) {
        int64_t span = 0;
        sound = read_size(&out->shape.dims[i], &out->symbolic, json_array_get(sizes, (size_t)i)) &&
                read_size(&out->layout.strides[i], &out->symbolic,
                          json_array_get(strides, (size_t)i)) &&
                mr_mul(&span, out->shape.dims[i] - 1, out->layout.strides[i]) &&
                mr_add(&out->reach, out->reach, span);
        if (out->shape.dims[i] == 1)
            out->layout.strides[i] = 0;
    }
    if (!sound || mr_shape_count(&out->shape) < 0)
        return mr_fail(err, MR_INVALID, "its sizes, strides or offset are out of range");
    if (mr_shape_count(&out->shape) == 0)
        out->reach = 0;
    return MR_OK;
}

bool mr_pt2_is_dense(const mr_pt2_meta *meta)
{
    return meta->reach == 0 || mr_layout_is_dense(&meta->layout, &meta->shape);
}

const char *mr_pt2_name_in(const json_t *argument)
{
    static const char *const wrappers[] = {"as_tensor", "as_sym_int", "as_sym_bool",
                                           "as_sym_float"};
    for (size_t i = 0; i < MR_COUNT(wrappers); i++)
        if (json_object_get(argument, wrappers[i]))
            argument = json_object_get(argument, wrappers[i]);
    const json_t *name = json_object_get(argument, "as_name");
    return json_string_value(name ? name : json_object_get(argument, "name"));
}

static mr_status declare(mr_pt2_reader *r, mr_pt2_value *value, const json_t *json)
{
    const mr_status status = mr_pt2_read_meta(&value->meta, json, r->err);
    if (status != MR_OK)
        return mr_fail_in(r->err, status, "tensor '%s'", value->name);
    mr_array type = {.dtype = value->meta.dtype, .shape = value->meta.shape};
    for (int i = 0; i < type.shape.rank; i++)
        MR_TRY(mr_pt2_dimension(&type.shape.dims[i], r,
                                json_array_get(json_object_get(json, "sizes"), (size_t)i),
                                value->tensor, i));
    return mr_graph_declare(r->graph, value->tensor, &type) ? MR_OK : mr_no_memory(r->err);
}

mr_status mr_pt2_define(mr_pt2_value **out, mr_pt2_reader *r, const char *name)
{
    /* Added tensors have dots in their names, which Python's cannot. */
    if (!name || !name[0] || strchr(name, '.'))
        return mr_fail(r->err, MR_INVALID, "a value has no Python name");
    if (mr_map_get(&r->values, name))
        return mr_fail(r->err, MR_INVALID, "'%s' is defined twice", name);
    mr_pt2_value *value = *out = mr_arena_alloc(&r->arena, 1, sizeof *value);
    mr_tensor *tensor = mr_graph_add_tensor(r->graph, r->graph->main, name);
    if (!value || !tensor || !mr_map_put(&r->values, &r->arena, name, value))
        return mr_no_memory(r->err);
    *value = (mr_pt2_value){.name = name, .first = tensor, .tensor = tensor, .meta.dtype = MR_I64};
    const json_t *json = json_object_get(r->tensor_metas, name);
    return json ? declare(r, value, json) : MR_OK;
}

mr_status mr_pt2_find(mr_pt2_value **out, const mr_pt2_reader *r, const char *name)
{
    *out = mr_map_get(&r->values, name);
    return *out ? MR_OK : mr_fail(r->err, MR_INVALID, "'%s' is used before it is defined", name);
}

mr_pt2_value *mr_pt2_tensor_in(const mr_pt2_operands *operands, int slot)
{
    mr_pt2_value *value = slot < operands->count ? operands->items[slot].value : NULL;
    return value && value->storage ? value : NULL;
}

mr_status mr_pt2_add_operand(mr_pt2_reader *r, mr_pt2_operands *operands, const char *argument,
                             mr_tensor *tensor)
{
    if (!mr_arena_grow(&r->arena, (void *)&operands->items, (size_t)operands->count,
                       sizeof *operands->items))
        return mr_no_memory(r->err);
    operands->items[operands->count++] =
        (struct mr_pt2_operand){.argument = argument, .tensor = tensor};
    return MR_OK;
}

mr_status mr_pt2_add_strings(mr_pt2_reader *r, mr_node *node, const char *name,
                             const char *const *strings, size_t count)
{
    mr_bytes *list = mr_arena_alloc(&r->graph->arena, count, sizeof *list);
    mr_attr *attr = list ? mr_graph_add_attr(r->graph, node, name, MR_ATTR_STRINGS) : NULL;
    if (!attr)
        return mr_no_memory(r->err);
    attr->strings = list;
    for (; attr->count < count; attr->count++) {
        const char *string = strings[attr->count];
        list[attr->count] = (mr_bytes){mr_arena_string(&r->graph->arena, string), strlen(string)};
        if (!list[attr->count].bytes)
            return mr_no_memory(r->err);
    }
    return MR_OK;
}

mr_status mr_pt2_add_node(mr_node **out, mr_pt2_reader *r, const char *domain, const char *op,
                          const mr_pt2_operands *operands, int output_count)
{
    if (r->graph->main->node_count >= MR_MAX_NODES)
        return mr_fail(r->err, MR_UNSUPPORTED, "more than %d nodes", MR_MAX_NODES);
    const char **arguments =
        (const char **)mr_arena_alloc(&r->arena, (size_t)operands->count, sizeof(char *));
    mr_node *node = *out =
        mr_graph_add_node(r->graph, r->graph->main, op, operands->count, output_count);
    if (!node || !arguments)
        return mr_no_memory(r->err);
    node->domain = mr_arena_string(&r->graph->arena, domain);
    node->opset = 1;
    for (int slot = 0; slot < operands->count; slot++) {
        node->inputs[slot] = operands->items[slot].tensor;
        arguments[slot] = operands->items[slot].argument;
    }
    if (!node->domain)
        return mr_no_memory(r->err);
    return mr_pt2_add_strings(r, node, "operands", arguments, (size_t)operands->count);
}

mr_status mr_pt2_insert(mr_node **out, mr_pt2_reader *r, const char *domain, const char *op,
                        const mr_pt2_operands *operands, const char *stem)
{
    const char *name = mr_arena_format(&r->graph->arena, "%s.%d", stem, r->graph->main->node_count);
    mr_tensor *result = name ? mr_graph_add_tensor(r->graph, r->graph->main, name) : NULL;
    if (!result)
        return mr_no_memory(r->err);
    MR_TRY(mr_pt2_add_node(out, r, domain, op, operands, 1));
    (*out)->name = name;
    (*out)->added = true;
    (*out)->outputs[0] = result;
    return MR_OK;
}
