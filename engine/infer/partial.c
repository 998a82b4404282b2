/* Shapes as values. Exported models compute a Reshape's target from the Shape of another tensor;
 * when a size is open, the rest of that arithmetic is still known element by element. Following it
 * keeps ranks, fixed sizes and equal symbols through a dynamic model. */

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/infer/inference.h"

enum {
    MAX_ELEMENTS = 2 * MR_MAX_RANK
};

typedef struct element {
    int64_t number;
    int64_t symbol; /* as in mr_partial */
} element;

static const element anything = {.symbol = MR_UNKNOWN};

/* The number of elements, or MR_UNKNOWN if the array is not of the kind that is followed. */
static int64_t followed_count(const mr_array *array)
{
    if (!array || array->kind != MR_DENSE || !mr_shape_known(&array->shape) ||
        !mr_dtype_in(array->dtype, MR_ONLY(MR_I32) | MR_ONLY(MR_I64) | MR_ONLY(MR_BOOL)))
        return MR_UNKNOWN;
    const int64_t count = mr_shape_count(&array->shape);
    return count <= MAX_ELEMENTS ? count : MR_UNKNOWN;
}

/* An operand of one element is broadcast. */
static element element_of(const mr_inference *inference, const mr_call *call, int slot, int64_t i)
{
    const mr_array *array = call->in[slot];
    const mr_partial *partial = &inference->partials[call->node->inputs[slot]->id];
    if (followed_count(array) == 1)
        i = 0;
    if (array->data)
        return (element){.number = mr_get_int(array->data, array->dtype, i)};
    return partial->numbers ? (element){partial->numbers[i], partial->symbols[i]} : anything;
}

static bool is_number(element e, int64_t number)
{
    return !e.symbol && e.number == number;
}

static bool is_size(element e)
{
    return e.symbol ? e.symbol != MR_UNKNOWN : e.number >= 0;
}

static int64_t as_dim(element e)
{
    if (e.symbol)
        return e.symbol;
    return e.number >= 0 ? e.number : MR_UNKNOWN;
}

/* Records a result's elements: as its data if all are known. */
static bool record(mr_inference *inference, mr_call *call, int slot, const element *elements)
{
    mr_array *result = call->out[slot];
    const size_t count = (size_t)followed_count(result);
    int64_t *lists = mr_arena_alloc(&inference->tables, 2 * count, sizeof *lists);
    if (!lists)
        return false;
    bool all_known = true;
    for (size_t i = 0; i < count; i++) {
        lists[i] = elements[i].number;
        lists[count + i] = elements[i].symbol;
        all_known = all_known && !elements[i].symbol;
    }
    inference->partials[call->node->outputs[slot]->id] = (mr_partial){lists, lists + count};
    if (!all_known)
        return true;
    result->data = mr_arena_alloc(inference->keep, count, mr_dtype_size(result->dtype));
    if (result->data)
        mr_convert(result->data, result->dtype, lists, MR_I64, (int64_t)count);
    return result->data != NULL;
}

static bool follow_shape(mr_inference *inference, mr_call *call)
{
    const mr_shape *shape = &call->in[0]->shape;
    int64_t start = mr_node_int(call->node, "start", 0);
    if (start < 0)
        start = mr_max(0, start + shape->rank);
    element elements[MAX_ELEMENTS] = {0};
    for (int64_t i = 0; i < followed_count(call->out[0]); i++) {
        const int64_t dim = shape->dims[start + i];
        elements[i] = dim < 0 ? (element){.symbol = dim} : (element){.number = dim};
    }
    return record(inference, call, 0, elements);
}

/* Stands in for an array with two int64 lists of its shape, to which `data` can point. */
typedef struct twin {
    mr_array array;
    int64_t lists[2][MAX_ELEMENTS];
} twin;

/* An operator that only moves elements can move symbols too, so its own kernel runs twice: on the
 * numbers and on the symbols. The first `moved` operands hold the elements. */
static bool follow_moves(mr_inference *inference, mr_call *call, int moved)
{
    for (int i = 0; i < call->in_count; i++)
        if (i < moved ? followed_count(call->in[i]) < 0 : call->in[i] && !call->in[i]->data)
            return true;
    for (int i = 0; i < call->out_count; i++)
        if (followed_count(call->out[i]) < 0)
            return true;

    mr_runtime runtime = {0};
    mr_call moving = *call;
    moving.runtime = &runtime;
    moving.in = mr_arena_copy(call->scratch, call->in, (size_t)call->in_count * sizeof(void *));
    moving.out = mr_arena_alloc(call->scratch, (size_t)call->out_count, sizeof(void *));
    const int twin_count = moved + call->out_count;
    twin *twins = mr_arena_alloc(call->scratch, (size_t)twin_count, sizeof *twins);
    if (!moving.in || !moving.out || !twins)
        return false;
    for (int i = 0; i < moved; i++) {
        twins[i].array = (mr_array){.dtype = MR_I64, .shape = call->in[i]->shape};
        moving.in[i] = &twins[i].array;
        for (int64_t k = 0; k < followed_count(call->in[i]); k++) {
            const element e = element_of(inference, call, i, k);
            twins[i].lists[0][k] = e.number;
            twins[i].lists[1][k] = e.symbol;
        }
    }
    twin *results = twins + moved;
    for (int i = 0; i < call->out_count; i++) {
        results[i].array = (mr_array){.dtype = MR_I64, .shape = call->out[i]->shape};
        moving.out[i] = &results[i].array;
    }
    for (int list = 0; list < 2; list++) {
        for (int i = 0; i < twin_count; i++)
            twins[i].array.data = twins[i].lists[list];
        mr_error ignored;
        const mr_status status = mr_call_run(&moving, &ignored);
        if (status != MR_OK)
            return status != MR_NO_MEMORY;
    }
    for (int i = 0; i < call->out_count; i++) {
        element elements[MAX_ELEMENTS];
        for (int k = 0; k < MAX_ELEMENTS; k++)
            elements[k] = (element){results[i].lists[0][k], results[i].lists[1][k]};
        if (!record(inference, call, i, elements))
            return false;
    }
    return true;
}

static element arithmetic(mr_inference *inference, mr_symbolic rule, element a, element b)
{
    const bool adds = rule == MR_SYMBOLIC_ADD;
    const bool multiplies = rule == MR_SYMBOLIC_MUL;
    const bool divides = rule == MR_SYMBOLIC_DIV;
    if (!adds && !multiplies && !divides)
        return anything;
    if (is_number(b, adds ? 0 : 1))
        return a;
    if (!divides && is_number(a, adds ? 0 : 1))
        return b;
    if (!is_size(a) || !is_size(b))
        return anything;
    if (a.symbol || b.symbol)
        return (element){.symbol = mr_fresh_symbol(inference)};
    element result = {0};
    if (divides)
        return b.number ? (element){.number = a.number / b.number} : anything;
    const bool exact = adds ? mr_add(&result.number, a.number, b.number)
                            : mr_mul(&result.number, a.number, b.number);
    return exact ? result : anything;
}

static element equality(element a, element b)
{
    if (a.symbol == MR_UNKNOWN || b.symbol == MR_UNKNOWN)
        return anything;
    if (a.symbol == b.symbol)
        return (element){.number = a.symbol || a.number == b.number};
    return is_size(a) && is_size(b) ? anything : (element){.number = false};
}

static element element_result(mr_inference *inference, const mr_call *call, int64_t i)
{
    const mr_symbolic rule = call->op->symbolic;
    const element first = element_of(inference, call, 0, i);
    if (rule == MR_SYMBOLIC_CAST)
        return call->out[0]->dtype == MR_BOOL ? anything : first;
    if (rule == MR_SYMBOLIC_WHERE)
        return first.symbol ? anything : element_of(inference, call, first.number ? 1 : 2, i);
    if (call->in_count != 2 || !call->in[1])
        return anything;
    const element second = element_of(inference, call, 1, i);
    return rule == MR_SYMBOLIC_EQUAL ? equality(first, second)
                                     : arithmetic(inference, rule, first, second);
}

static bool follow_elementwise(mr_inference *inference, mr_call *call)
{
    const int64_t count = followed_count(call->out[0]);
    for (int i = 0; i < call->in_count; i++)
        if (call->in[i] && followed_count(call->in[i]) != count && followed_count(call->in[i]) != 1)
            return true;
    element elements[MAX_ELEMENTS] = {0};
    for (int64_t i = 0; i < count; i++) {
        elements[i] = element_result(inference, call, i);
        if (call->out[0]->dtype == MR_I32 && elements[i].number != (int32_t)elements[i].number)
            elements[i] = anything;
    }
    return record(inference, call, 0, elements);
}

/* The size at `open` that gives `to` as many elements as `from`, once their symbols cancel. */
static int64_t solve_size(const mr_shape *from, mr_shape to, int open)
{
    int64_t have = 1;
    int64_t left_over = 0;
    for (int i = 0; i < from->rank; i++) {
        int match = 0;
        while (match < to.rank && to.dims[match] != from->dims[i])
            match++;
        if (from->dims[i] >= 0) {
            if (!mr_mul(&have, have, from->dims[i]))
                return MR_UNKNOWN;
        } else if (from->dims[i] != MR_UNKNOWN && match < to.rank) {
            to.dims[match] = 1;
        } else if (left_over) {
            return MR_UNKNOWN;
        } else {
            left_over = from->dims[i];
        }
    }
    to.dims[open] = 1;
    const int64_t used = mr_shape_count(&to);
    if (used <= 0 || have % used != 0)
        return MR_UNKNOWN;
    if (left_over)
        return have == used ? left_over : MR_UNKNOWN;
    return have / used;
}

/* Reads a shape operand into `shape`. Returns false if not even its length is known. */
static bool read_shape(mr_shape *shape, const mr_inference *inference, const mr_call *call,
                       int slot)
{
    const int64_t rank = followed_count(mr_call_input(call, slot));
    if (rank < 0 || rank > MR_MAX_RANK)
        return false;
    shape->rank = (int)rank;
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = as_dim(element_of(inference, call, slot, i));
    return true;
}

static void refine_reshape(const mr_inference *inference, mr_call *call)
{
    const mr_shape *from = &call->in[0]->shape;
    mr_shape to;
    if (!read_shape(&to, inference, call, 1))
        return;
    int open = -1;
    for (int i = 0; i < to.rank; i++) {
        if (to.dims[i] == 0 && !mr_node_int(call->node, "allowzero", 0))
            to.dims[i] = i < from->rank ? from->dims[i] : MR_UNKNOWN;
        if (is_number(element_of(inference, call, 1, i), -1))
            open = i;
    }
    if (open >= 0 && from->rank >= 0)
        to.dims[open] = solve_size(from, to, open);
    call->out[0]->shape = to;
}

static void refine_shape(const mr_inference *inference, mr_call *call)
{
    const mr_symbolic rule = call->op->symbolic;
    mr_shape shape;
    mr_error ignored;
    if (rule == MR_SYMBOLIC_RESHAPE) {
        refine_reshape(inference, call);
    } else if (rule == MR_SYMBOLIC_CONSTANT_OF_SHAPE) {
        if (read_shape(&shape, inference, call, 0))
            call->out[0]->shape = shape;
    } else if (rule == MR_SYMBOLIC_EXPAND) {
        if (call->in[0]->shape.rank >= 0 && read_shape(&shape, inference, call, 1) &&
            mr_broadcast(&shape, &call->in[0]->shape, &ignored) == MR_OK)
            call->out[0]->shape = shape;
    } else if (rule == MR_SYMBOLIC_RANGE) {
        for (int i = 0; i < 3; i++)
            if (followed_count(call->in[i]) != 1)
                return;
        if (is_number(element_of(inference, call, 0, 0), 0) &&
            is_number(element_of(inference, call, 2, 0), 1))
            call->out[0]->shape = (mr_shape){1, {as_dim(element_of(inference, call, 1, 0))}};
    }
}

static bool has_partial_operand(const mr_inference *inference, const mr_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && inference->partials[node->inputs[i]->id].numbers)
            return true;
    return false;
}

bool mr_infer_partial(mr_inference *inference, mr_call *call)
{
    if (!mr_call_input(call, 0) || !mr_call_output(call, 0))
        return true;
    if (!mr_shape_known(&call->out[0]->shape))
        refine_shape(inference, call);
    if (followed_count(call->out[0]) < 0)
        return true;
    if (call->op->symbolic == MR_SYMBOLIC_SHAPE)
        return call->in[0]->shape.rank < 0 || follow_shape(inference, call);
    if (!has_partial_operand(inference, call->node))
        return true;
    if (call->op->flags & MR_OP_CONCATENATES)
        return follow_moves(inference, call, call->in_count);
    if (call->op->view || call->op->flags & MR_OP_RESHAPES)
        return follow_moves(inference, call, 1);
    if (call->op->flags & MR_OP_ELEMENTWISE)
        return follow_elementwise(inference, call);
    return true;
}
