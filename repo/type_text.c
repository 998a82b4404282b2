/* The text is written by hand, so that no library's choice of spelling can change a digest. */
#include "repo/type_text.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>

#include "repo/handle.h"

void mr_text_add_json_string(mr_text *out, const char *string)
{
    mr_text_add(out, "\"");
    for (; *string; string++) {
        if (*string == '"' || *string == '\\')
            mr_text_format(out, "\\%c", *string);
        else if ((unsigned char)*string < ' ')
            mr_text_format(out, "\\u%04x", (unsigned)*string);
        else
            mr_text_append(out, string, 1);
    }
    mr_text_add(out, "\"");
}

/* Not with printf, which would take much of the time needed to store a graph. */
static void add_size(mr_text *out, int64_t size)
{
    char digits[20];
    size_t at = sizeof digits;
    do {
        digits[--at] = (char)('0' + size % 10);
        size /= 10;
    } while (size > 0);
    mr_text_append(out, digits + at, sizeof digits - at);
}

void mr_text_add_shape(mr_text *out, const mr_graph *graph, const mr_shape *shape)
{
    if (shape->rank < 0) {
        mr_text_add(out, "null");
        return;
    }
    mr_text_add(out, "[");
    for (int axis = 0; axis < shape->rank; axis++) {
        const char *symbol = mr_graph_symbol_name(graph, shape->dims[axis]);
        if (axis > 0)
            mr_text_add(out, ",");
        if (symbol)
            mr_text_add_json_string(out, symbol);
        else if (shape->dims[axis] < 0)
            mr_text_add(out, "null");
        else
            add_size(out, shape->dims[axis]);
    }
    mr_text_add(out, "]");
}

void mr_text_add_type(mr_text *out, const mr_graph *graph, const mr_array *type)
{
    mr_text_add(out, "{\"dtype\":");
    if (type->dtype == MR_DTYPE_UNKNOWN)
        mr_text_add(out, "null");
    else
        mr_text_add_json_string(out, mr_dtype_name(type->dtype));
    mr_text_add(out, ",\"shape\":");
    mr_text_add_shape(out, graph, &type->shape);
    if (type->kind != MR_DENSE)
        mr_text_format(out, ",\"kind\":%d", (int)type->kind);
    mr_text_add(out, type->optional ? ",\"optional\":true}" : "}");
}

static void add_binding_group(mr_text *out, const mr_graph *graph, bool shapes)
{
    const char *separator = "";
    for (int i = 0; i < graph->binding_count; i++) {
        const mr_binding *binding = &graph->bindings[i];
        if (binding->is_shape != shapes)
            continue;
        mr_text_add(out, separator);
        separator = ",";
        mr_text_add_json_string(out, binding->name);
        mr_text_add(out, ":");
        if (shapes)
            mr_text_add_shape(out, graph, &binding->shape);
        else
            mr_text_format(out, "%" PRId64, binding->shape.dims[0]);
    }
}

void mr_text_add_bindings(mr_text *out, const mr_graph *graph)
{
    mr_text_add(out, "{\"dims\":{");
    add_binding_group(out, graph, false);
    mr_text_add(out, "},\"shapes\":{");
    add_binding_group(out, graph, true);
    mr_text_add(out, "}}");
}

static mr_status parse_object(json_t **out, const char *text, const char *what, mr_error *err)
{
    errno = 0;
    *out = json_loads(text, 0, NULL);
    if (!*out && errno == ENOMEM)
        return mr_no_memory(err);
    return json_is_object(*out) ? MR_OK : mr_odd_rows(err, what);
}

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

static mr_status read_dim(int64_t *out, mr_graph *graph, const json_t *dim, mr_error *err)
{
    if (json_is_string(dim)) {
        *out = mr_graph_symbol(graph, json_string_value(dim));
        return *out == MR_UNKNOWN ? mr_no_memory(err) : MR_OK;
    }
    *out = json_is_integer(dim) ? json_integer_value(dim) : MR_UNKNOWN;
    return *out >= 0 || json_is_null(dim) ? MR_OK : mr_odd_rows(err, "dimensions");
}

static mr_status read_shape(mr_shape *out, mr_graph *graph, const json_t *dims, mr_error *err)
{
    *out = (mr_shape){.rank = MR_UNKNOWN};
    if (is_absent(dims))
        return MR_OK;
    if (!json_is_array(dims) || json_array_size(dims) > MR_MAX_RANK)
        return mr_odd_rows(err, "shapes");
    out->rank = (int)json_array_size(dims);
    for (int axis = 0; axis < out->rank; axis++)
        MR_TRY(read_dim(&out->dims[axis], graph, json_array_get(dims, (size_t)axis), err));
    return MR_OK;
}

static mr_status read_type(mr_array *out, mr_graph *graph, const json_t *type, mr_error *err)
{
    const json_t *dtype = json_object_get(type, "dtype");
    const json_int_t kind = json_integer_value(json_object_get(type, "kind"));
    if (json_is_string(dtype))
        out->dtype = mr_dtype_from_name(json_string_value(dtype));
    if (kind < MR_DENSE || kind > MR_OPAQUE ||
        (out->dtype == MR_DTYPE_UNKNOWN && !is_absent(dtype)))
        return mr_odd_rows(err, "types");
    out->kind = (mr_array_kind)kind;
    out->optional = json_is_true(json_object_get(type, "optional"));
    return read_shape(&out->shape, graph, json_object_get(type, "shape"), err);
}

mr_status mr_type_read(const mr_array **out, mr_type_reader *reader, const char *text,
                       mr_error *err)
{
    *out = mr_map_get(&reader->types, text);
    if (*out)
        return MR_OK;
    mr_arena *arena = &reader->graph->arena;
    mr_array *type = mr_arena_alloc(arena, 1, sizeof *type);
    const char *key = mr_arena_string(arena, text);
    if (!type || !key || !mr_map_put(&reader->types, arena, key, type))
        return mr_no_memory(err);
    json_t *json = NULL;
    mr_status status = parse_object(&json, text, "types", err);
    if (status == MR_OK)
        status = read_type(type, reader->graph, json, err);
    json_decref(json);
    *out = type;
    return status;
}

static mr_status read_binding_group(mr_graph *graph, json_t *group, bool shapes, mr_error *err)
{
    for (void *at = json_object_iter(group); at; at = json_object_iter_next(group, at)) {
        const json_t *value = json_object_iter_value(at);
        mr_binding binding = {json_object_iter_key(at), shapes, {.rank = 1}};
        MR_TRY(shapes ? read_shape(&binding.shape, graph, value, err)
                      : read_dim(binding.shape.dims, graph, value, err));
        if (binding.shape.rank < 0 || (!shapes && binding.shape.dims[0] < 0))
            return mr_odd_rows(err, "bindings");
        /* The part of a graph that `extract` took may not mention a bound symbol any more. */
        if ((!shapes && mr_graph_symbol(graph, binding.name) == MR_UNKNOWN) ||
            !mr_graph_bind(graph, &binding))
            return mr_no_memory(err);
    }
    return MR_OK;
}

mr_status mr_bindings_read(mr_graph *graph, const char *text, mr_error *err)
{
    json_t *json = NULL;
    mr_status status = parse_object(&json, text, "bindings", err);
    if (status == MR_OK)
        status = read_binding_group(graph, json_object_get(json, "dims"), false, err);
    if (status == MR_OK)
        status = read_binding_group(graph, json_object_get(json, "shapes"), true, err);
    json_decref(json);
    return status;
}
