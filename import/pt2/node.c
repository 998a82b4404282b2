/* One node of the file: its operands, its other arguments as attributes, and its results. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "engine/ops/aten/aten.h"
#include "import/pt2/reader.h"

enum {
    KEYWORD = 2 /* as the `kind` of an argument */
};

static mr_status stored(const mr_pt2_reader *r, bool done)
{
    return done ? MR_OK : mr_no_memory(r->err);
}

/* A choice is an object with one key. Gives the key, and the value in `payload`. */
static const char *choice(const json_t **payload, const json_t *json)
{
    void *only = json_object_iter((json_t *)json);
    *payload = json_object_iter_value(only);
    return only ? json_object_iter_key(only) : "";
}

static bool is(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static mr_status add_named(mr_pt2_reader *r, mr_pt2_operands *operands, const char *argument,
                           const json_t *json)
{
    const char *name = mr_pt2_name_in(json);
    MR_TRY(mr_pt2_add_operand(r, operands, argument, NULL));
    return name ? mr_pt2_find(&operands->items[operands->count - 1].value, r, name) : MR_OK;
}

static mr_status find_operands(mr_pt2_operands *operands, mr_pt2_reader *r, const json_t *input)
{
    const char *argument = mr_pt2_text(input, "name");
    const json_t *json = json_object_get(input, "arg");
    const json_t *payload = NULL;
    const char *kind = choice(&payload, json);
    if (is(kind, "as_graph"))
        return mr_fail(r->err, MR_UNSUPPORTED,
                       "it has a graph of its own, which modelrepo does not read");
    if (mr_pt2_name_in(json))
        return add_named(r, operands, argument, json);
    for (size_t i = 0; i < json_array_size(payload); i++)
        if (is(kind, "as_optional_tensors") || mr_pt2_name_in(json_array_get(payload, i)))
            MR_TRY(add_named(r, operands, argument, json_array_get(payload, i)));
    return MR_OK;
}

/* Infinities and NaN are strings. */
static double real_in(const json_t *json)
{
    return json_is_string(json) ? strtod(json_string_value(json), NULL) : json_number_value(json);
}

static int64_t integer_in(const json_t *json)
{
    if (json_is_object(json))
        return mr_pt2_name_in(json) ? MR_ATEN_OPEN : integer_in(json_object_get(json, "as_int"));
    return json_is_true(json) ? 1 : mr_max(json_integer_value(json), -INT64_MAX);
}

static bool may_be_real_or_integer(const mr_node *node, const char *argument)
{
    static const char *const names[] = {
        "a",           "alpha", "b",       "beta", "correction", "exponent",       "fill_value",
        "input_scale", "max",   "max_val", "min",  "min_val",    "negative_slope", "ord",
        "other",       "s",     "scale",   "self", "src",        "threshold",      "value",
        "t",           "f"};
    for (size_t i = 0; i < MR_COUNT(names); i++)
        if (is(argument, names[i]))
            return true;
    return strncmp(node->op, "arange", strlen("arange")) == 0 && !is(argument, "pin_memory");
}

static bool add_number_text(mr_graph *graph, mr_node *node, const char *name, const json_t *json,
                            bool real)
{
    char text[40];
    snprintf(text, sizeof text, "%lld", (long long)integer_in(json));
    for (int digits = 15; real && digits <= 17; digits++) {
        const int length = snprintf(text, sizeof text, "%.*g", digits, real_in(json));
        if (!text[strspn(text, "-0123456789")])
            memcpy(text + length, ".0", sizeof ".0");
        real = strtod(text, NULL) != real_in(json);
    }
    return mr_graph_add_string(graph, node, name, text);
}

static mr_status add_list(mr_pt2_reader *r, mr_node *node, const char *name, const json_t *list,
                          bool real)
{
    const size_t count = json_array_size(list);
    int64_t *ints = mr_arena_alloc(&r->arena, count, sizeof *ints);
    double *reals = mr_arena_alloc(&r->arena, count, sizeof *reals);
    if (!ints || !reals)
        return mr_no_memory(r->err);
    for (size_t i = 0; i < count; i++) {
        ints[i] = integer_in(json_array_get(list, i));
        reals[i] = real_in(json_array_get(list, i));
    }
    return stored(r, real ? mr_aten_add_reals(r->graph, node, name, MR_ATTR_FLOATS, reals, count)
                          : mr_graph_add_ints(r->graph, node, name, MR_ATTR_INTS, ints, count));
}

/* An argument of a custom operator must not take the name of an attribute that the reader adds. */
static const char *attribute_name(mr_pt2_reader *r, const char *argument)
{
    static const char *const ours[] = {"aliases",     "code", "exact_bits", "may_see", "operands",
                                       "result_type", "sees", "source",     "updates", "writes"};
    for (size_t i = 0; i < MR_COUNT(ours); i++)
        if (is(argument, ours[i]))
            return mr_arena_format(&r->arena, "%s_", argument);
    return argument;
}

static mr_status add_attribute(mr_pt2_reader *r, mr_node *node, const json_t *input)
{
    mr_graph *graph = r->graph;
    const char *name = attribute_name(r, mr_pt2_text(input, "name"));
    const json_t *json = json_object_get(input, "arg");
    const json_t *payload = NULL;
    const char *kind = choice(&payload, json);
    const bool real = is(kind, "as_float");
    if (!name)
        return mr_no_memory(r->err);
    if (mr_pt2_name_in(json) || is(kind, "as_none") || strstr(kind, "_tensors"))
        return MR_OK;
    if (is(kind, "as_ints") || is(kind, "as_sym_ints") || is(kind, "as_bools") ||
        is(kind, "as_floats"))
        return add_list(r, node, name, payload, is(kind, "as_floats"));
    if (is(kind, "as_scalar_type"))
        return stored(r,
                      mr_graph_add_string(graph, node, name, mr_dtype_name(mr_pt2_dtype(payload))));
    if (is(kind, "as_device") || is(kind, "as_string"))
        return stored(r, mr_graph_add_string(graph, node, name,
                                             is(kind, "as_device") ? mr_pt2_text(payload, "type")
                                                                   : mr_pt2_text(json, kind)));
    const bool number = real || is(kind, "as_int") || is(kind, "as_bool") || is(kind, "as_sym_int");
    if (number && may_be_real_or_integer(node, name))
        return stored(r, add_number_text(graph, node, name, payload, real));
    if (real)
        return stored(
            r, mr_aten_add_reals(graph, node, name, MR_ATTR_FLOAT, &(double){real_in(payload)}, 1));
    if (number || json_is_integer(payload))
        return stored(r, mr_graph_add_ints(graph, node, name, MR_ATTR_INT,
                                           &(int64_t){integer_in(payload)}, 1));
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    const bool done = text && mr_graph_add_string(graph, node, name, text);
    free(text);
    return json ? stored(r, done)
                : mr_fail(r->err, MR_INVALID, "the argument '%s' has no value", name);
}

static bool is_library(const char *path, size_t length)
{
    return strncmp(path, "torch/", strlen("torch/")) == 0 ||
           memmem(path, length, "/torch/", strlen("/torch/")) ||
           memmem(path, length, "\\torch\\", strlen("\\torch\\"));
}

/* A trace has frames `File "PATH", line N, in F` with the code on the next line. The user can
 * change the innermost that is not PyTorch's own. */
static mr_status add_source(mr_pt2_reader *r, mr_node *node, const char *trace)
{
    static const char opening[] = "File \"";
    static const char middle[] = "\", line ";
    const char *path = NULL;
    bool own = false;
    for (const char *at = trace; (at = strstr(at, opening));) {
        at += strlen(opening);
        const size_t length = strcspn(at, "\"");
        if (strncmp(at + length, middle, strlen(middle)) == 0 && !(own && is_library(at, length))) {
            own = !is_library(at, length);
            path = at;
        }
    }
    if (!path)
        return MR_OK;
    const size_t length = strcspn(path, "\"");
    const char *line = path + length + strlen(middle);
    const char *code = line + strcspn(line, "\n");
    code += strspn(code, "\n ");
    const char *source = mr_arena_format(&r->arena, "%.*s:%.*s", (int)length, path,
                                         (int)strspn(line, "0123456789"), line);
    const bool quoted = *code && strncmp(code, opening, strlen(opening)) != 0;
    code = mr_arena_copy(&r->arena, code, strcspn(code, "\n"));
    return stored(r, source && code && mr_graph_add_string(r->graph, node, "source", source) &&
                         (!quoted || mr_graph_add_string(r->graph, node, "code", code)));
}

static bool is_unused(const mr_pt2_reader *r, const json_t *output)
{
    const char *name = mr_pt2_name_in(output);
    return name && !mr_map_get(&r->used, name);
}

/* Lists the results as operands are listed. Those that have no name are left out, and so are the
 * last ones if nothing uses them, which spares the engine such things as a pooling's indices. */
static mr_status define_results(mr_pt2_operands *results, mr_pt2_reader *r, const json_t *outputs)
{
    size_t count = json_array_size(outputs);
    while (count > 1 && is_unused(r, json_array_get(outputs, count - 1)))
        count--;
    for (size_t i = 0; i < count; i++) {
        const json_t *output = json_array_get(outputs, i);
        const json_t *list = json_object_get(output, "as_tensors");
        for (size_t k = 0; k < (list ? json_array_size(list) : 1); k++) {
            const char *name = mr_pt2_name_in(list ? json_array_get(list, k) : output);
            mr_pt2_value *value = NULL;
            if (!name)
                continue;
            MR_TRY(mr_pt2_define(&value, r, name));
            if (!value->meta.json && (list || json_object_get(output, "as_tensor")))
                return mr_fail(r->err, MR_INVALID, "tensor '%s' has no sizes", name);
            if (json_object_get(output, "as_sym_bool") || json_object_get(output, "as_sym_float"))
                value->meta.dtype = json_object_get(output, "as_sym_bool") ? MR_BOOL : MR_F64;
            MR_TRY(mr_pt2_add_operand(r, results, name, value->tensor));
            results->items[results->count - 1].value = value;
        }
    }
    return MR_OK;
}

/* "torch.ops.aten.add_.Tensor" is add_.Tensor of the domain aten; "_operator.mul" is mul. */
static mr_status open_node(mr_node **out, mr_pt2_reader *r, const char *target,
                           const mr_pt2_operands *operands, const mr_pt2_operands *results)
{
    static const char prefix[] = "torch.ops.";
    char *domain = mr_arena_string(
        &r->arena, target + (strncmp(target, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0));
    if (!domain)
        return mr_no_memory(r->err);
    char *op = strchr(domain, '.');
    if (!op || op == domain || !op[1] || strncmp(domain, MR_DOMAIN ".", sizeof MR_DOMAIN) == 0)
        return mr_fail(r->err, MR_INVALID, "that is not the name of an operator");
    *op++ = '\0';
    char *overload = strrchr(op, '.');
    if (overload && is(overload, ".default"))
        *overload = '\0';
    if (results->count == 0) { /* the engine wants a result even of an assertion */
        MR_TRY(mr_pt2_insert(out, r, domain, op, operands, op));
        (*out)->added = false;
        return stored(r, mr_graph_add_string(r->graph, *out, "result_type", "bool"));
    }
    MR_TRY(mr_pt2_add_node(out, r, domain, op, operands, results->count));
    for (int i = 0; i < results->count; i++) {
        (*out)->outputs[i] = results->items[i].tensor;
        (*out)->outputs[i]->producer = *out;
    }
    (*out)->name = (*out)->outputs[0]->name;
    return stored(r, mr_graph_add_string(r->graph, *out, "result_type",
                                         mr_dtype_name(results->items[0].value->meta.dtype)));
}

/* as_strided addresses the storage of its operand, so that is what it is given. */
static mr_status address_storage(mr_pt2_reader *r, mr_pt2_operands *operands, int64_t *offset)
{
    const mr_pt2_value *self = operands->count ? operands->items[0].value : NULL;
    if (!self || !self->storage)
        return mr_fail(r->err, MR_INVALID, "it has no operand");
    MR_TRY(mr_pt2_whole_storage(&operands->items[0].tensor, r, self));
    return mr_pt2_size_argument(offset, r, operands, "storage_offset",
                                json_object_get(self->meta.json, "storage_offset"));
}

mr_status mr_pt2_read_node(mr_pt2_reader *r, const json_t *json)
{
    const char *target = mr_pt2_text(json, "target");
    const json_t *inputs = json_object_get(json, "inputs");
    mr_pt2_operands operands = {0};
    mr_pt2_operands results = {0};
    mr_node *node = NULL;
    int64_t offset = 0;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        int slot = operands.count;
        MR_TRY(find_operands(&operands, r, input));
        for (; slot < operands.count; slot++)
            operands.items[slot].by_keyword =
                json_integer_value(json_object_get(input, "kind")) == KEYWORD;
    }
    MR_TRY(mr_pt2_refresh(r, &operands));
    if (is(target, "torch.ops.aten.as_strided.default") ||
        is(target, "torch.ops.aten.as_strided_copy.default"))
        MR_TRY(address_storage(r, &operands, &offset));
    MR_TRY(define_results(&results, r, json_object_get(json, "outputs")));
    MR_TRY(open_node(&node, r, target, &operands, &results));
    for (size_t i = 0; i < json_array_size(inputs); i++)
        MR_TRY(add_attribute(r, node, json_array_get(inputs, i)));
    if (offset > 0 && !mr_node_attr(node, "storage_offset"))
        MR_TRY(stored(
            r, mr_graph_add_ints(r->graph, node, "storage_offset", MR_ATTR_INT, &offset, 1)));
    MR_TRY(add_source(r, node, mr_pt2_text(json_object_get(json, "metadata"), "stack_trace")));
    return mr_pt2_apply_effects(r, node, &operands, &results);
}
