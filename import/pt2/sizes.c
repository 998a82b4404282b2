/* Symbolic sizes. The file has them as SymPy's constructor calls, such as
 * Mul(Integer(6), Symbol('s31', positive=True, integer=True)). Where an added node needs the value
 * of one, more nodes are added that compute it from the shapes of earlier tensors. */
#include <stdlib.h>
#include <string.h>

#include "engine/ops/aten/aten.h"
#include "import/pt2/reader.h"

typedef struct place {
    mr_tensor *tensor;
    int64_t axis;
} place;

static bool take(const char **text, const char *prefix)
{
    const bool found = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += found ? strlen(prefix) : 0;
    return found;
}

/* The name that follows "Symbol('". Leaves `text` at the call's closing bracket. */
static const char *take_symbol(mr_pt2_reader *r, const char **text)
{
    const char *name = mr_arena_copy(&r->arena, *text, strcspn(*text, "')"));
    *text += strcspn(*text, ")");
    return name;
}

static const char *expression_of(const json_t *size)
{
    return mr_pt2_text(json_object_get(size, "as_expr"), "expr_str");
}

mr_status mr_pt2_dimension(int64_t *out, mr_pt2_reader *r, const json_t *size, mr_tensor *tensor,
                           int axis)
{
    const char *text = expression_of(size);
    *out = json_object_get(size, "as_expr") ? MR_UNKNOWN
                                            : json_integer_value(json_object_get(size, "as_int"));
    if (!take(&text, "Symbol('"))
        return MR_OK;
    const char *name = take_symbol(r, &text);
    *out = name ? mr_graph_symbol(r->graph, name) : MR_UNKNOWN;
    if (*out == MR_UNKNOWN)
        return mr_no_memory(r->err);
    if (mr_map_get(&r->axes, name))
        return MR_OK;
    place *first = mr_arena_copy(&r->arena, &(place){tensor, axis}, sizeof *first);
    return first && mr_map_put(&r->axes, &r->arena, name, first) ? MR_OK : mr_no_memory(r->err);
}

static mr_status insert(mr_node **out, mr_pt2_reader *r, const char *domain, const char *op,
                        const mr_pt2_operands *operands)
{
    MR_TRY(mr_pt2_insert(out, r, domain, op, operands, "size"));
    return mr_graph_add_string(r->graph, *out, "result_type", "int64") ? MR_OK
                                                                       : mr_no_memory(r->err);
}

static mr_status compute_symbol(mr_tensor **out, mr_pt2_reader *r, const char **text)
{
    const char *name = take_symbol(r, text);
    if (!name)
        return mr_no_memory(r->err);
    const place *first = mr_map_get(&r->axes, name);
    if (!first)
        return MR_OK;
    mr_node *node = NULL;
    MR_TRY(insert(&node, r, "aten", "sym_size.int",
                  &(mr_pt2_operands){
                      &(struct mr_pt2_operand){.argument = "self", .tensor = first->tensor}, 1}));
    *out = node->outputs[0];
    return mr_graph_add_ints(r->graph, node, "dim", MR_ATTR_INT, &first->axis, 1)
               ? MR_OK
               : mr_no_memory(r->err);
}

static mr_status compute_integer(mr_tensor **out, mr_pt2_reader *r, const char **text)
{
    char *end = NULL;
    int64_t number = strtoll(*text, &end, 10);
    const char *name = mr_arena_format(&r->arena, "integer.%d", r->graph->tensor_count);
    *text = end;
    if (!name)
        return mr_no_memory(r->err);
    return mr_graph_add_constant(out, r->graph, r->graph->main, name,
                                 &(mr_array){.dtype = MR_I64, .data = &number}, r->err);
}

static mr_status compute(mr_tensor **out, mr_pt2_reader *r, const char **text, int depth);

static mr_status compute_call(mr_tensor **out, mr_pt2_reader *r, const char **text, int depth)
{
    static const struct {
        const char *call;
        const char *domain;
        const char *op;
    } functions[] = {
        {"Add(", "_operator", "add"},       {"Mul(", "_operator", "mul"},
        {"Pow(", "_operator", "pow"},       {"FloorDiv(", "_operator", "floordiv"},
        {"PythonMod(", "_operator", "mod"}, {"Mod(", "_operator", "mod"},
        {"Max(", "torch", "sym_max"},       {"Min(", "torch", "sym_min"},
    };
    size_t i = 0;
    while (i < MR_COUNT(functions) && !take(text, functions[i].call))
        i++;
    if (i == MR_COUNT(functions) || depth == MR_MAX_NESTING)
        return MR_OK;
    MR_TRY(compute(out, r, text, depth + 1));
    while (*out && take(text, ", ")) {
        struct mr_pt2_operand pair[] = {{.argument = "a", .tensor = *out}, {.argument = "b"}};
        mr_node *node = NULL;
        MR_TRY(compute(&pair[1].tensor, r, text, depth + 1));
        if (pair[1].tensor)
            MR_TRY(insert(&node, r, functions[i].domain, functions[i].op,
                          &(mr_pt2_operands){pair, 2}));
        *out = node ? node->outputs[0] : NULL;
    }
    return MR_OK;
}

/* Gives NULL for what it does not understand. */
static mr_status compute(mr_tensor **out, mr_pt2_reader *r, const char **text, int depth)
{
    *out = NULL;
    if (take(text, "Symbol('"))
        MR_TRY(compute_symbol(out, r, text));
    else if (take(text, "Integer("))
        MR_TRY(compute_integer(out, r, text));
    else
        MR_TRY(compute_call(out, r, text, depth));
    if (!take(text, ")"))
        *out = NULL;
    return MR_OK;
}

mr_status mr_pt2_size_argument(int64_t *out, mr_pt2_reader *r, mr_pt2_operands *operands,
                               const char *argument, const json_t *size)
{
    *out = json_integer_value(json_object_get(size, "as_int"));
    if (!json_object_get(size, "as_expr"))
        return MR_OK;
    const char *expression = expression_of(size);
    const char *rest = expression;
    mr_tensor *tensor = mr_map_get(&r->sizes, expression);
    if (!tensor)
        MR_TRY(compute(&tensor, r, &rest, 0));
    if (!tensor)
        return mr_fail(r->err, MR_UNSUPPORTED,
                       "cannot follow a write through a view whose size is %.200s", expression);
    if (!mr_map_put(&r->sizes, &r->arena, expression, tensor))
        return mr_no_memory(r->err);
    *out = MR_ATEN_OPEN;
    return mr_pt2_add_operand(r, operands, argument, tensor);
}
