#include "verify/graphs/operators.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "engine/op/compose.h"
#include "verify/graphs/recipes.h"

enum {
    MAX_DRAWABLE = 256,
    NEWEST_DRAWN_OPSET = 21,
    /* Before this, most operators took fewer types than the engine does. */
    ALL_TYPES_OPSET = 14
};

static const mr_recipe *const recipe_lists[] = {mr_elementwise_recipes, mr_layer_recipes,
                                                mr_movement_recipes};

static const mr_recipe *find_recipe(const char *op)
{
    for (size_t i = 0; i < MR_COUNT(recipe_lists); i++)
        for (const mr_recipe *recipe = recipe_lists[i]; recipe->op; recipe++)
            if (strcmp(recipe->op, op) == 0)
                return recipe;
    return NULL;
}

/* What ONNX Runtime adds to the default domain is composed, and ONNX's own operators are not. */
const mr_op *mr_standard_op(const char *op, int opset)
{
    const mr_op *found = mr_op_find(&(mr_node){.op = op, .domain = "", .opset = opset});
    return found && !mr_op_is_composed(found) ? found : NULL;
}

static const char *drawable[MAX_DRAWABLE];
static size_t drawable_count;
static pthread_once_t drawable_listed = PTHREAD_ONCE_INIT;

static void list_drawable(void)
{
    const mr_op *op;
    for (size_t i = 0; drawable_count < MAX_DRAWABLE && (op = mr_op_at(i)) != NULL; i++)
        if (!op->domain && op->run && op == mr_standard_op(op->name, NEWEST_DRAWN_OPSET) &&
            ((op->flags & MR_OP_ELEMENTWISE) || find_recipe(op->name)))
            drawable[drawable_count++] = op->name;
}

mr_strings mr_drawable_ops(void)
{
    pthread_once(&drawable_listed, list_drawable);
    return (mr_strings){drawable, drawable_count};
}

const char *mr_op_family(const char *op)
{
    const mr_recipe *recipe = find_recipe(op);
    const mr_op *descriptor = mr_op_named(NULL, op);
    if (recipe && recipe->family)
        return recipe->family;
    if (recipe || !descriptor || !(descriptor->flags & MR_OP_ELEMENTWISE))
        return op;
    return descriptor->max_inputs == 1 ? "unary" : "binary";
}

mr_tensor *mr_build_op(mr_builder *b, const char *op, mr_tensor *x)
{
    const mr_recipe elementwise = {.op = op, .complete = mr_draw_elementwise};
    const mr_op *descriptor = mr_standard_op(op, b->opset);
    const mr_recipe *recipe = find_recipe(op);
    if (!recipe && descriptor && (descriptor->flags & MR_OP_ELEMENTWISE))
        recipe = &elementwise;
    if (!x || !descriptor || !recipe || x->value.shape.rank < recipe->min_rank)
        return NULL;
    const mr_dtype dtype = x->value.dtype;
    if ((recipe->dtypes && !mr_dtype_in(dtype, recipe->dtypes)) ||
        (b->opset < ALL_TYPES_OPSET && mr_dtype_in(dtype, MR_INTEGERS)))
        return NULL;

    const mr_build_mark before = mr_build_here(b);
    mr_drawing d = {b, {.op = op, {x}, 1}, x, dtype, x->value.shape};
    mr_tensor *result =
        !recipe->complete || recipe->complete(&d) ? mr_build_draft(b, &d.draft) : NULL;
    if (!result)
        mr_build_undo(b, before);
    return result;
}

mr_shape mr_build_broadcast_shape(mr_builder *b, mr_shape shape)
{
    const int dropped = mr_build_one_in(b, 3) ? (int)mr_build_between(b, 0, shape.rank) : 0;
    mr_shape smaller = {.rank = shape.rank - dropped};
    for (int axis = 0; axis < smaller.rank; axis++)
        smaller.dims[axis] = mr_build_one_in(b, 2) ? 1 : shape.dims[dropped + axis];
    return smaller;
}

mr_shape mr_channel_shape(mr_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != 1)
            shape.dims[axis] = 1;
    return shape;
}

void mr_draft_axes(mr_draft *draft, mr_builder *b, int count, const int64_t *axes)
{
    const bool late = strncmp(draft->op, "Reduce", 6) == 0 && strcmp(draft->op, "ReduceSum") != 0;
    if (b->opset >= (late ? 18 : 13))
        mr_draft_operand(draft, mr_build_ints(b, count, axes));
    else
        mr_draft_list(draft, "axes", count, axes);
}

bool mr_drawing_is(const mr_drawing *d, const char *op)
{
    return strcmp(d->draft.op, op) == 0;
}

void mr_draw_int(mr_drawing *d, const char *name, int64_t value, int64_t otherwise)
{
    if (value != otherwise || !mr_build_rarely(d->b, 2))
        mr_draft_attr(&d->draft, "%s=%" PRId64, name, value);
}

void mr_draw_list(mr_drawing *d, const char *name, int count, const int64_t *values,
                  int64_t otherwise)
{
    bool needed = false;
    for (int i = 0; i < count; i++)
        needed |= values[i] != otherwise;
    if (needed || !mr_build_rarely(d->b, 2))
        mr_draft_list(&d->draft, name, count, values);
}

void mr_draw_string(mr_drawing *d, const char *name, const char *value, const char *otherwise)
{
    if (strcmp(value, otherwise) != 0 || !mr_build_rarely(d->b, 2))
        mr_draft_attr(&d->draft, "%s=%s", name, value);
}

bool mr_draw_flag(mr_drawing *d, const char *name, int one_in)
{
    const bool set = mr_build_rarely(d->b, one_in);
    mr_draw_int(d, name, set, 0);
    return set;
}

int mr_draw_any_axis(mr_drawing *d)
{
    return (int)mr_build_between(d->b, 0, d->shape.rank - 1);
}

int64_t mr_draw_wrapped(mr_drawing *d, int64_t index, int64_t size)
{
    return mr_build_rarely(d->b, 3) ? index - size : index;
}

int mr_draw_axes(int64_t axes[MR_MAX_RANK], mr_drawing *d, int rank)
{
    const int64_t certain = mr_build_between(d->b, 0, rank - 1);
    int count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (axis == certain || mr_build_one_in(d->b, 4))
            axes[count++] = mr_draw_wrapped(d, axis, rank);
    if (count > 1 && mr_build_rarely(d->b, 4)) {
        const int64_t first = axes[0];
        axes[0] = axes[count - 1];
        axes[count - 1] = first;
    }
    return count;
}

mr_tensor *mr_draw_partner(mr_drawing *d, mr_shape shape)
{
    mr_builder *b = d->b;
    const mr_graph *graph = b->example.graph;
    mr_tensor *chosen = NULL;
    int seen = 0;
    for (int id = 0; id < graph->tensor_count; id++) {
        mr_tensor *other = graph->tensors[id];
        if (other != d->x && other->role != MR_ROLE_CONSTANT && other->value.dtype == d->dtype &&
            mr_shape_same(&other->value.shape, &shape) && mr_build_one_in(b, ++seen))
            chosen = other;
    }
    if (chosen && !mr_build_one_in(b, 4))
        return chosen;
    if (mr_shape_same(&d->shape, &shape) && mr_build_rarely(b, 10))
        return d->x;
    return mr_build_rarely(b, 2) ? mr_build_weight(b, d->dtype, shape)
                                 : mr_build_input(b, d->dtype, shape);
}

mr_tensor *mr_draw_weight(mr_drawing *d, mr_shape shape)
{
    return mr_build_rarely(d->b, 16) ? mr_build_input(d->b, d->dtype, shape)
                                     : mr_build_weight(d->b, d->dtype, shape);
}

static mr_tensor *size_of_axis(mr_builder *b, mr_tensor *shape, int axis)
{
    mr_tensor *index = mr_build_scalar(b, MR_I64, axis);
    mr_draft list = {
        .op = "Unsqueeze", {mr_build_node(b, "Gather", MR_TENSORS(shape, index), "axis=0")}, 1};
    mr_draft_axes(&list, b, 1, (const int64_t[]){0});
    return mr_build_draft(b, &list);
}

/* As x.view(x.size(0), 8) is exported: one size is read from x, if it has it. */
static mr_tensor *sizes_from_shape(mr_drawing *d, int count, const int64_t *sizes)
{
    mr_builder *b = d->b;
    for (int at = 0; at < count; at++) {
        for (int axis = 0; axis < d->shape.rank; axis++) {
            if (d->shape.dims[axis] != sizes[at])
                continue;
            mr_tensor *shape = mr_build_node(b, "Shape", MR_TENSORS(d->x), "");
            mr_draft concat = {.op = "Concat", .attrs = "axis=0"};
            if (at > 0)
                mr_draft_operand(&concat, mr_build_ints(b, at, sizes));
            mr_draft_operand(&concat, size_of_axis(b, shape, axis));
            if (at + 1 < count)
                mr_draft_operand(&concat, mr_build_ints(b, count - at - 1, sizes + at + 1));
            return mr_build_draft(b, &concat);
        }
    }
    return mr_build_ints(b, count, sizes);
}

/* As x.expand(-1, 8) is exported: each -1 is replaced by 1. */
static mr_tensor *sizes_by_selection(mr_builder *b, int count, const int64_t *sizes)
{
    int64_t open[2 * MR_MAX_RANK];
    for (int i = 0; i < count; i++)
        open[i] = sizes[i] == 1 && mr_build_one_in(b, 2) ? -1 : sizes[i];
    mr_tensor *list = mr_build_ints(b, count, open);
    mr_tensor *length = mr_build_one_in(b, 2) ? mr_build_node(b, "Shape", MR_TENSORS(list), "")
                                              : mr_build_ints(b, 1, (const int64_t[]){count});
    mr_tensor *ones = mr_build_node(b, "ConstantOfShape", MR_TENSORS(length), "value=1");
    mr_tensor *minus_one = mr_build_scalar(b, MR_I64, -1);
    mr_tensor *marks = mr_build_node(b, "Mul", MR_TENSORS(ones, minus_one), "");
    mr_tensor *is_open = mr_build_node(b, "Equal", MR_TENSORS(list, marks), "");
    return mr_build_node(b, "Where", MR_TENSORS(is_open, ones, list), "");
}

mr_tensor *mr_draw_sizes(mr_drawing *d, int count, const int64_t *sizes)
{
    mr_builder *b = d->b;
    if (count == 0 || !mr_build_rarely(b, 3))
        return mr_build_ints(b, count, sizes);
    if (mr_drawing_is(d, "Expand") && !mr_build_one_in(b, 3))
        return sizes_by_selection(b, count, sizes);
    if (!mr_build_one_in(b, 4))
        return sizes_from_shape(d, count, sizes);
    return mr_build_node(b, "Cast", MR_TENSORS(mr_build_ints(b, count, sizes)), "to=7");
}
