/* The graph of a .pt2 file: its inputs and weights, its nodes in their order, and its outputs. */
#include <string.h>

#include "import/pt2/pt2.h"
#include "import/pt2/reader.h"

enum {
    SCHEMA_MAJOR = 8
};

typedef struct weight_index {
    const char *folder;
    json_t *json;
    mr_map tenants; /* for each file, the first value that lives in it */
} weight_index;

typedef struct documents {
    json_t *model;
    weight_index weights;
    weight_index constants;
} documents;

static mr_status read_weight(mr_pt2_reader *r, weight_index *index, const json_t *spec,
                             const char *key)
{
    const char *name = mr_pt2_text(spec, key);
    const json_t *entry = json_object_get(json_object_get(index->json, "config"), name);
    mr_pt2_value *value = NULL;
    if (!entry)
        return mr_fail(r->err, MR_INVALID, "'%s' is not among the archive's %s", name,
                       index->folder);
    MR_TRY(mr_pt2_define(&value, r, mr_pt2_name_in(json_object_get(spec, "arg"))));
    const mr_status status = mr_pt2_load_weight(r, value, index->folder, entry);
    if (status != MR_OK)
        return mr_fail_in(r->err, status, "weight '%s'", name);
    const char *file = mr_pt2_text(entry, "path_name");
    const mr_pt2_value *first = mr_map_get(&index->tenants, file);
    if (!first && !mr_map_put(&index->tenants, &r->arena, file, value))
        return mr_no_memory(r->err);
    return mr_pt2_allocate(r, value,
                           first && first->meta.dtype == value->meta.dtype ? first : NULL);
}

static mr_status read_user_input(mr_pt2_reader *r, const json_t *argument)
{
    mr_pt2_value *value = NULL;
    if (!mr_pt2_name_in(argument)) /* a Python value that was frozen at export */
        return MR_OK;
    MR_TRY(mr_pt2_define(&value, r, mr_pt2_name_in(argument)));
    if (!value->meta.json && !json_object_get(argument, "as_sym_int"))
        return mr_fail(r->err, MR_INVALID, "the input '%s' has no sizes", value->name);
    if (!mr_graph_add_input(r->graph, r->graph->main, value->tensor) ||
        (!value->meta.json &&
         !mr_graph_declare(r->graph, value->tensor, &(mr_array){.dtype = MR_I64})))
        return mr_no_memory(r->err);
    return mr_pt2_allocate(r, value, NULL);
}

static mr_status read_input(mr_pt2_reader *r, documents *files, const json_t *spec)
{
    const json_t *user = json_object_get(spec, "user_input");
    const json_t *parameter = json_object_get(spec, "parameter");
    const json_t *buffer = json_object_get(spec, "buffer");
    const json_t *constant = json_object_get(spec, "tensor_constant");
    if (user)
        return read_user_input(r, json_object_get(user, "arg"));
    if (parameter)
        return read_weight(r, &files->weights, parameter, "parameter_name");
    if (buffer)
        return read_weight(r,
                           json_is_false(json_object_get(buffer, "persistent")) ? &files->constants
                                                                                : &files->weights,
                           buffer, "buffer_name");
    if (constant)
        return read_weight(r, &files->constants, constant, "tensor_constant_name");
    if (json_object_get(spec, "constant_input"))
        return MR_OK;
    return mr_fail(r->err, MR_UNSUPPORTED,
                   "an input is a Python object or a token, and not a tensor");
}

/* An output keeps the name that the file gives it, so a rebuilt view takes over that name. */
static mr_status read_output(mr_pt2_reader *r, const char *name)
{
    struct mr_pt2_operand output = {.argument = name};
    mr_pt2_operands one = {&output, 1};
    MR_TRY(mr_pt2_find(&output.value, r, name));
    MR_TRY(mr_pt2_refresh(r, &one));
    mr_tensor *first = output.value->first;
    mr_node *maker = output.tensor->producer;
    if (output.tensor != first && !mr_node_attr(maker, "sees") && !mr_node_attr(maker, "may_see"))
        MR_TRY(mr_pt2_note_writes(r, maker, &one));
    if (output.tensor != first && first->role == MR_ROLE_RESULT && strcmp(first->name, name) == 0) {
        output.tensor->name = first->name;
        first->name = mr_arena_format(&r->graph->arena, "%s.before", name);
    }
    return first->name && mr_graph_add_output(r->graph, r->graph->main, output.tensor)
               ? MR_OK
               : mr_no_memory(r->err);
}

/* The name in the graph of the input that has `name` as its `key`, or "". */
static const char *input_named(const json_t *specs, const char *key, const char *name)
{
    for (size_t i = 0; i < json_array_size(specs); i++) {
        const json_t *spec = json_object_iter_value(json_object_iter(json_array_get(specs, i)));
        if (strcmp(mr_pt2_text(spec, key), name) == 0 &&
            mr_pt2_name_in(json_object_get(spec, "arg")))
            return mr_pt2_name_in(json_object_get(spec, "arg"));
    }
    return "";
}

/* Whether a tensor is a result that is not yet the new value of anything. */
static bool can_update(const mr_tensor *tensor)
{
    const mr_node *node = tensor->producer;
    const mr_attr *names = node ? mr_node_attr(node, "updates") : NULL;
    for (int i = 0; names && i < node->output_count; i++)
        if (node->outputs[i] == tensor && names->strings[i].size > 0)
            return false;
    return node != NULL;
}

/* The exporter leaves it to its caller to convert and broadcast a new value. */
static bool fits(const mr_pt2_value *value, const mr_pt2_value *state)
{
    return !state || (value->meta.dtype == state->meta.dtype &&
                      mr_shape_same(&value->meta.shape, &state->meta.shape));
}

/* A clone of `value`, or unless that fits, a copy of it in the type and shape of `state`. */
static mr_status insert_copy(const mr_tensor **out, mr_pt2_reader *r, const mr_pt2_value *value,
                             const mr_pt2_value *state)
{
    const bool clones = fits(value, state);
    const mr_pt2_value *self = clones ? value : state;
    struct mr_pt2_operand operands[] = {{.argument = "self", .tensor = self->tensor},
                                        {.argument = "src", .tensor = value->tensor}};
    mr_node *node = NULL;
    MR_TRY(mr_pt2_insert(&node, r, "aten", clones ? "clone" : "copy",
                         &(mr_pt2_operands){operands, clones ? 1 : 2}, value->name));
    node->outputs[0]->producer = node;
    *out = node->outputs[0];
    return mr_graph_add_string(r->graph, node, "result_type", mr_dtype_name(self->meta.dtype))
               ? MR_OK
               : mr_no_memory(r->err);
}

/* After run_decompositions(), the new value of a buffer or an input is an output. The node that
 * makes it gets the attribute `updates`, with that tensor's name in the place of that result. A
 * copy stands in where no node makes it, where it is the new value of two, or does not fit. */
static mr_status note_update(mr_pt2_reader *r, const json_t *input_specs, const json_t *spec)
{
    const json_t *change = json_object_iter_value(json_object_iter((json_t *)spec));
    const char *key = json_object_get(spec, "buffer_mutation") ? "buffer_name" : "parameter_name";
    const char *state = mr_pt2_text(change, "user_input_name");
    const char *name = mr_pt2_name_in(json_object_get(change, "arg"));
    if (json_object_get(spec, "buffer_mutation") || json_object_get(spec, "parameter_mutation"))
        state = input_named(input_specs, key, mr_pt2_text(change, key));
    const mr_pt2_value *value = name ? mr_map_get(&r->values, name) : NULL;
    if (!state[0] || !value || !value->tensor)
        return MR_OK;
    const mr_tensor *next = value->tensor;
    const mr_pt2_value *old = mr_map_get(&r->values, state);
    if (!can_update(next) || !fits(value, old))
        MR_TRY(insert_copy(&next, r, value, old));
    mr_node *node = next->producer;
    const mr_attr *before = mr_node_attr(node, "updates");
    const char **names =
        (const char **)mr_arena_alloc(&r->arena, (size_t)node->output_count, sizeof(char *));
    if (!names)
        return mr_no_memory(r->err);
    for (int i = 0; i < node->output_count; i++)
        names[i] = node->outputs[i] == next ? state : before ? before->strings[i].bytes : "";
    node->attr_count -= before != NULL; /* it was the last to be added */
    return mr_pt2_add_strings(r, node, "updates", names, (size_t)node->output_count);
}

/* `json` is an argument, or a list of them, as deep as the JSON parser allows. */
static bool note_uses(mr_pt2_reader *r, json_t *json)
{
    const char *name = json_object_get(json, "arg") ? NULL : mr_pt2_name_in(json);
    bool noted = !name || mr_map_put(&r->used, &r->arena, name, json);
    for (size_t i = 0; noted && i < json_array_size(json); i++)
        noted = note_uses(r, json_array_get(json, i));
    for (void *at = json_object_iter(json); noted && !name && at;
         at = json_object_iter_next(json, at))
        noted = note_uses(r, json_object_iter_value(at));
    return noted;
}

static mr_status read_graph(mr_pt2_reader *r, documents *files)
{
    const json_t *module = json_object_get(files->model, "graph_module");
    const json_t *graph = json_object_get(module, "graph");
    const json_t *specs = json_object_get(json_object_get(module, "signature"), "input_specs");
    const json_t *nodes = json_object_get(graph, "nodes");
    const json_t *outputs = json_object_get(graph, "outputs");
    const json_int_t major = json_integer_value(
        json_object_get(json_object_get(files->model, "schema_version"), "major"));
    if (!json_is_array(specs) || !json_is_array(nodes) || !json_is_array(outputs))
        return mr_fail(r->err, MR_INVALID, "models/model.json lacks its inputs, nodes or outputs");
    if (major != SCHEMA_MAJOR)
        return mr_fail(r->err, MR_UNSUPPORTED,
                       "its graph has schema %" JSON_INTEGER_FORMAT ", and modelrepo reads %d",
                       major, SCHEMA_MAJOR);
    bool noted = note_uses(r, json_object_get(graph, "outputs"));
    for (size_t i = 0; noted && i < json_array_size(nodes); i++)
        noted = note_uses(r, json_object_get(json_array_get(nodes, i), "inputs"));
    if (!noted)
        return mr_no_memory(r->err);
    r->tensor_metas = json_object_get(graph, "tensor_values");
    for (size_t i = 0; i < json_array_size(specs); i++)
        MR_TRY(read_input(r, files, json_array_get(specs, i)));
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const mr_status status = mr_pt2_read_node(r, node);
        if (status != MR_OK)
            return mr_fail_in(r->err, status, "node %zu (%s)", i, mr_pt2_text(node, "target"));
    }
    for (size_t i = 0; i < json_array_size(outputs); i++)
        if (mr_pt2_name_in(json_array_get(outputs, i)))
            MR_TRY(read_output(r, mr_pt2_name_in(json_array_get(outputs, i))));
    const json_t *changes = json_object_get(json_object_get(module, "signature"), "output_specs");
    for (size_t i = 0; i < json_array_size(changes); i++)
        MR_TRY(note_update(r, specs, json_array_get(changes, i)));
    return MR_OK;
}

static mr_status read_archive(mr_pt2_reader *r, documents *files, mr_stream *stream)
{
    MR_TRY(mr_pt2_open(r, stream));
    MR_TRY(mr_pt2_load_json(&files->model, r, "models/model.json"));
    MR_TRY(mr_pt2_load_json(&files->weights.json, r, "data/weights/model_weights_config.json"));
    MR_TRY(
        mr_pt2_load_json(&files->constants.json, r, "data/constants/model_constants_config.json"));
    return read_graph(r, files);
}

static mr_status read_file(mr_graph *graph, mr_source *source, const char *path,
                           const mr_observer *observer, mr_error *err)
{
    (void)path;
    (void)observer;
    mr_pt2_reader r = {.graph = graph, .err = err};
    documents files = {.weights.folder = "weights", .constants.folder = "constants"};
    const mr_status status = read_archive(&r, &files, source->files[0].stream);
    json_decref(files.model);
    json_decref(files.weights.json);
    json_decref(files.constants.json);
    mr_zip_close(&r.zip);
    mr_arena_free(&r.arena);
    return status;
}

const mr_format mr_pt2_format = {
    .name = "pt2",
    .extension = ".pt2",
    .target = "pt2",
    .domain = "aten",
    .recognise = mr_pt2_recognise,
    .read = read_file,
    .unwritable =
        "a changed PyTorch model cannot be written as .pt2; make the change in the Python, and run "
        "torch.export again. For a repair, check the imported version to see what to change",
    .repaired_in_python = true,
    .effects_on_import = true,
};
