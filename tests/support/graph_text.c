/* A recursive-descent reader for the notation of graph_text.h. */
#include "tests/support/graph_text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "engine/graph/convert.h"

enum {
    MAX_LIST = 256
};

typedef struct scope {
    mr_block *block;
    mr_map tensors;
    struct scope *outer;
} scope;

typedef struct parser {
    const char *at;
    mr_graph *graph;
    int opset;
    int literal_count;
    mr_error *err;
} parser;

typedef struct numbers {
    double *reals;
    int64_t *ints;
    size_t count;
    bool is_list;
    bool is_real;
} numbers;

static mr_status read_block(parser *p, mr_block *block, scope *outer);

static char peek(parser *p)
{
    while (isspace((unsigned char)*p->at))
        p->at++;
    return *p->at;
}

static bool accept(parser *p, char c)
{
    const bool found = peek(p) == c;
    p->at += found;
    return found;
}

static mr_status complain(const parser *p, const char *what)
{
    return mr_fail(p->err, MR_INVALID, "graph text: %s at \"%.30s\"", what, p->at);
}

static mr_status expect(parser *p, char c)
{
    char what[] = "expected ?";
    what[sizeof what - 2] = c;
    return accept(p, c) ? MR_OK : complain(p, what);
}

static mr_status held(const parser *p, bool succeeded)
{
    return succeeded ? MR_OK : mr_no_memory(p->err);
}

static size_t word_length(parser *p)
{
    peek(p);
    size_t length = 0;
    while (isalnum((unsigned char)p->at[length]) || (p->at[length] && strchr("_./", p->at[length])))
        length++;
    return length;
}

/* A bare word, or anything between double quotes. */
static mr_status read_word(char **out, parser *p)
{
    const bool quoted = accept(p, '"');
    const size_t length = quoted ? strcspn(p->at, "\"") : word_length(p);
    if (!quoted && length == 0)
        return complain(p, "expected a name");
    *out = mr_arena_copy(&p->graph->arena, p->at, length);
    p->at += length;
    if (!*out)
        return mr_no_memory(p->err);
    return quoted ? expect(p, '"') : MR_OK;
}

static bool accept_word(parser *p, const char *word)
{
    const bool found = word_length(p) == strlen(word) && strncmp(p->at, word, strlen(word)) == 0;
    p->at += found ? strlen(word) : 0;
    return found;
}

static bool at_number(parser *p)
{
    return isdigit((unsigned char)peek(p)) || *p->at == '-' || *p->at == '[';
}

static mr_status read_numbers(numbers *out, parser *p)
{
    *out = (numbers){.is_list = accept(p, '[')};
    if (out->is_list && accept(p, ']'))
        return MR_OK;
    do {
        mr_arena *arena = &p->graph->arena;
        if (!mr_arena_grow(arena, &out->reals, out->count, sizeof(double)) ||
            !mr_arena_grow(arena, &out->ints, out->count, sizeof(int64_t)))
            return mr_no_memory(p->err);
        char *real_end;
        char *int_end;
        out->reals[out->count] = strtod(p->at, &real_end);
        out->ints[out->count++] = strtoll(p->at, &int_end, 10);
        if (real_end == p->at)
            return complain(p, "expected a number");
        out->is_real |= real_end != int_end;
        p->at = real_end;
    } while (out->is_list && accept(p, ','));
    return out->is_list ? expect(p, ']') : MR_OK;
}

static mr_status read_dim(int64_t *out, parser *p)
{
    *out = MR_UNKNOWN;
    if (accept(p, '?'))
        return MR_OK;
    char *word = NULL;
    MR_TRY(read_word(&word, p));
    *out =
        isdigit((unsigned char)*word) ? strtoll(word, NULL, 10) : mr_graph_symbol(p->graph, word);
    return MR_OK;
}

static mr_status read_type(mr_array *out, parser *p)
{
    char *name = NULL;
    MR_TRY(read_word(&name, p));
    *out = mr_array_unknown();
    out->dtype = mr_dtype_from_name(name);
    if (out->dtype == MR_DTYPE_UNKNOWN && strcmp(name, "unknown") != 0)
        return complain(p, "unknown type");
    if (!accept(p, '['))
        return MR_OK;
    for (out->shape.rank = 0; !accept(p, ']'); accept(p, ',')) {
        if (out->shape.rank == MR_MAX_RANK)
            return complain(p, "too many dimensions");
        MR_TRY(read_dim(&out->shape.dims[out->shape.rank++], p));
    }
    return MR_OK;
}

static void fill_seeded(mr_array *array, const char *seed)
{
    uint64_t state = 0;
    for (; *seed; seed++)
        state = state * 131 + (unsigned char)*seed;
    for (int64_t i = 0; i < mr_shape_count(&array->shape); i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        const int64_t drawn = (int64_t)((state ^ state >> 29) * 0xbf58476d1ce4e5b9U >> 48);
        if (mr_dtype_is_float(array->dtype))
            mr_set_double(array->data, array->dtype, i, ((double)drawn - 32767.5) / 32768);
        else if (mr_dtype_in(array->dtype, MR_SIGNED))
            mr_set_int(array->data, array->dtype, i, drawn % 15 - 7);
        else
            mr_set_int(array->data, array->dtype, i, drawn % (array->dtype == MR_BOOL ? 2 : 15));
    }
}

/* Gives the array data in the graph's arena: `values`, or if that is NULL seeded ones. */
static mr_status fill(mr_array *array, parser *p, const numbers *values, const char *seed)
{
    const int64_t count = mr_shape_count(&array->shape);
    if (count < 0 || (values && (int64_t)values->count != count))
        return complain(p, "the values do not fill the shape");
    array->data = mr_arena_alloc(&p->graph->arena, (size_t)mr_array_bytes(array), 1);
    if (!array->data)
        return mr_no_memory(p->err);
    if (!values)
        fill_seeded(array, seed);
    for (int64_t i = 0; values && i < count; i++) {
        if (mr_dtype_is_float(array->dtype))
            mr_set_double(array->data, array->dtype, i, values->reals[i]);
        else
            mr_set_int(array->data, array->dtype, i, values->ints[i]);
    }
    return MR_OK;
}

static mr_status read_array(mr_array *out, parser *p, const char *seed)
{
    MR_TRY(read_type(out, p));
    if (!accept(p, '='))
        return fill(out, p, NULL, seed);
    numbers values;
    MR_TRY(read_numbers(&values, p));
    return fill(out, p, &values, seed);
}

static mr_status define(parser *p, scope *s, mr_tensor *tensor)
{
    return held(p, tensor && mr_map_put(&s->tensors, &p->graph->arena, tensor->name, tensor));
}

static mr_status read_literal(mr_tensor **out, parser *p, const scope *s)
{
    numbers values;
    MR_TRY(read_numbers(&values, p));
    mr_array array = {.dtype = values.is_real ? MR_F32 : MR_I64,
                      .shape = {values.is_list, {(int64_t)values.count}}};
    MR_TRY(fill(&array, p, &values, ""));
    const char *name = mr_arena_format(&p->graph->arena, "literal%d", ++p->literal_count);
    return name ? mr_graph_add_constant(out, p->graph, s->block, name, &array, p->err)
                : mr_no_memory(p->err);
}

static mr_status read_operand(mr_tensor **out, parser *p, const scope *s)
{
    *out = NULL;
    if (at_number(p))
        return read_literal(out, p, s);
    if (accept_word(p, "_"))
        return MR_OK;
    char *name = NULL;
    MR_TRY(read_word(&name, p));
    for (; s && !*out; s = s->outer)
        *out = mr_map_get(&s->tensors, name);
    return *out ? MR_OK : mr_fail(p->err, MR_INVALID, "graph text: '%s' is not defined", name);
}

static mr_status read_number_attr(parser *p, mr_node *node, const char *name)
{
    numbers values;
    MR_TRY(read_numbers(&values, p));
    if (!values.is_real)
        return held(p, mr_graph_add_ints(p->graph, node, name,
                                         values.is_list ? MR_ATTR_INTS : MR_ATTR_INT, values.ints,
                                         values.count));
    float floats[MAX_LIST];
    if (values.count > MAX_LIST)
        return complain(p, "too many floats");
    for (size_t i = 0; i < values.count; i++)
        floats[i] = (float)values.reals[i];
    return held(p, mr_graph_add_floats(p->graph, node, name,
                                       values.is_list ? MR_ATTR_FLOATS : MR_ATTR_FLOAT, floats,
                                       values.count));
}

static mr_status read_strings_attr(parser *p, mr_node *node, const char *name)
{
    mr_bytes *strings = mr_arena_alloc(&p->graph->arena, MAX_LIST, sizeof *strings);
    const bool is_list = accept(p, '[');
    mr_attr *attr =
        mr_graph_add_attr(p->graph, node, name, is_list ? MR_ATTR_STRINGS : MR_ATTR_STRING);
    if (!strings || !attr)
        return mr_no_memory(p->err);
    attr->strings = strings;
    do {
        char *string = NULL;
        MR_TRY(read_word(&string, p));
        strings[attr->count++] = (mr_bytes){string, strlen(string)};
    } while (is_list && attr->count < MAX_LIST && accept(p, ','));
    return is_list ? expect(p, ']') : MR_OK;
}

static mr_status read_array_attr(parser *p, mr_node *node, const char *name)
{
    mr_array *array = mr_arena_alloc(&p->graph->arena, 1, sizeof *array);
    mr_weight *weight = mr_arena_alloc(&p->graph->arena, 1, sizeof *weight);
    mr_attr *attr = mr_graph_add_attr(p->graph, node, name, MR_ATTR_ARRAY);
    if (!array || !weight || !attr)
        return mr_no_memory(p->err);
    MR_TRY(read_array(array, p, node->name));
    *weight = (mr_weight){.size_bytes = mr_array_bytes(array), .memory = array->data};
    array->data = NULL;
    attr->array = array;
    attr->weight = weight;
    attr->count = 1;
    return MR_OK;
}

static mr_status read_attr(parser *p, scope *s, mr_node *node)
{
    char *name = NULL;
    MR_TRY(read_word(&name, p));
    MR_TRY(expect(p, '='));
    if (accept(p, '{')) {
        mr_block *body = mr_graph_add_block(p->graph, node, name);
        if (!body)
            return mr_no_memory(p->err);
        body->name = name;
        MR_TRY(read_block(p, body, s));
        return expect(p, '}');
    }
    if (peek(p) == '"' || strncmp(p->at, "[\"", 2) == 0)
        return read_strings_attr(p, node, name);
    return at_number(p) ? read_number_attr(p, node, name) : read_array_attr(p, node, name);
}

static bool at_attr(parser *p)
{
    const size_t length = word_length(p);
    return length > 0 && p->at[length + strspn(p->at + length, " ")] == '=';
}

static void set_operator(const parser *p, mr_node *node, char *op)
{
    char *dot = strrchr(op, '.');
    if (dot)
        *dot = '\0';
    node->op = dot ? dot + 1 : op;
    node->domain = dot ? op : strcmp(op, "Copy") == 0 ? MR_DOMAIN : "";
    node->opset = *node->domain ? 1 : p->opset;
    node->added = mr_node_is_copy(node);
}

static mr_status add_results(parser *p, scope *s, mr_node *node, char **names)
{
    for (int slot = 0; slot < node->output_count; slot++) {
        if (!names[slot] || strcmp(names[slot], "_") == 0)
            continue;
        node->outputs[slot] = mr_graph_add_tensor(p->graph, s->block, names[slot]);
        MR_TRY(define(p, s, node->outputs[slot]));
    }
    const mr_attr *value = mr_node_is(node, "Constant") ? mr_node_attr(node, "value") : NULL;
    if (!value)
        return MR_OK;
    return mr_graph_set_weight(p->graph, node->outputs[0], value->array->dtype,
                               &value->array->shape, value->weight, p->err);
}

static mr_status read_node(parser *p, scope *s)
{
    char *names[MAX_LIST] = {0};
    int name_count = 0;
    do
        MR_TRY(read_word(&names[name_count++], p));
    while (name_count < MAX_LIST && accept(p, ','));
    char *op = NULL;
    MR_TRY(expect(p, '='));
    MR_TRY(read_word(&op, p));
    MR_TRY(expect(p, '('));

    mr_node *node = mr_graph_add_node(p->graph, s->block, op, 0, name_count);
    if (!node)
        return mr_no_memory(p->err);
    node->name = names[0];
    set_operator(p, node, op);
    for (; !accept(p, ')'); accept(p, ',')) {
        if (at_attr(p)) {
            MR_TRY(read_attr(p, s, node));
            continue;
        }
        MR_TRY(held(p, mr_arena_grow(&p->graph->arena, &node->inputs, (size_t)node->input_count,
                                     sizeof(mr_tensor *))));
        MR_TRY(read_operand(&node->inputs[node->input_count++], p, s));
    }
    return add_results(p, s, node, names);
}

static mr_status read_input(parser *p, scope *s)
{
    char *name = NULL;
    mr_array type;
    MR_TRY(read_word(&name, p));
    MR_TRY(expect(p, ':'));
    MR_TRY(read_type(&type, p));
    mr_tensor *tensor = mr_graph_add_tensor(p->graph, s->block, name);
    MR_TRY(define(p, s, tensor));
    return held(p, mr_graph_declare(p->graph, tensor, &type) &&
                       mr_graph_add_input(p->graph, s->block, tensor));
}

static mr_status read_constant(parser *p, scope *s)
{
    char *name = NULL;
    mr_array array;
    mr_tensor *tensor = NULL;
    MR_TRY(read_word(&name, p));
    MR_TRY(expect(p, ':'));
    MR_TRY(read_array(&array, p, name));
    MR_TRY(mr_graph_add_constant(&tensor, p->graph, s->block, name, &array, p->err));
    return define(p, s, tensor);
}

static mr_status read_declaration(parser *p, const scope *s)
{
    mr_tensor *tensor = NULL;
    mr_array type;
    MR_TRY(read_operand(&tensor, p, s));
    MR_TRY(expect(p, ':'));
    MR_TRY(read_type(&type, p));
    return held(p, tensor && mr_graph_declare(p->graph, tensor, &type));
}

static mr_status read_return(parser *p, const scope *s)
{
    do {
        mr_tensor *tensor = NULL;
        MR_TRY(read_operand(&tensor, p, s));
        MR_TRY(held(p, mr_graph_add_output(p->graph, s->block, tensor)));
    } while (accept(p, ','));
    return MR_OK;
}

static mr_status read_statement(parser *p, scope *s)
{
    if (accept_word(p, "opset")) {
        char *end;
        p->opset = (int)strtol(p->at, &end, 10);
        p->at = end;
        return MR_OK;
    }
    if (accept_word(p, "input"))
        return read_input(p, s);
    if (accept_word(p, "const"))
        return read_constant(p, s);
    if (accept_word(p, "declare"))
        return read_declaration(p, s);
    return accept_word(p, "return") ? read_return(p, s) : read_node(p, s);
}

static mr_status read_block(parser *p, mr_block *block, scope *outer)
{
    scope s = {.block = block, .outer = outer};
    while (peek(p) && *p->at != '}')
        if (!accept(p, ';'))
            MR_TRY(read_statement(p, &s));
    return MR_OK;
}

mr_status graph_from_text(mr_graph **out, const char *text, mr_error *err)
{
    parser p = {.at = text, .opset = 18, .err = err};
    MR_TRY(mr_graph_new(&p.graph, "onnx", err));
    p.graph->main->name = "main";
    mr_status status = read_block(&p, p.graph->main, NULL);
    if (status == MR_OK)
        status = peek(&p) ? complain(&p, "unmatched brace") : mr_graph_finish(p.graph, err);
    if (status == MR_OK)
        *out = p.graph;
    else
        mr_graph_free(p.graph);
    return status;
}

mr_status array_from_text(mr_array *out, const char *text, mr_error *err)
{
    parser p = {.at = text, .err = err};
    MR_TRY(mr_graph_new(&p.graph, "onnx", err));
    mr_array array;
    mr_status status = read_array(&array, &p, text);
    if (status == MR_OK)
        status = mr_array_clone(out, &array, err);
    mr_graph_free(p.graph);
    return status;
}
