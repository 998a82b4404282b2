#include "verify/graphs/conditioning.h"

#include <math.h>

#include "engine/graph/convert.h"
#include "engine/op/op.h"

enum {
    MAX_AXES = 6,
    MAX_ELEMENTS = 4096
};

/* A runtime may flush what is tiny to zero, of which a later Log or Div would make an infinity. */
static const double min_magnitude = 1e-12;
static const double max_magnitude = 1e3;

/* Their results are whole numbers or operands' elements, so correct runtimes agree to the bit. */
static const char *const exact_ops[] = {"Abs", "Cast", "Ceil", "Clip",  "Floor", "Max",
                                        "Min", "Neg",  "Relu", "Round", "Sign",  "Where"};

/* Besides those that rank floats, or turn them into integers or truth values. */
static const char *const jumping_ops[] = {"Ceil",  "Floor",  "Hardmax", "Mod",
                                          "Round", "Shrink", "Sign",    "ThresholdedRelu"};

bool mr_shape_is_small(const mr_shape *shape)
{
    const int64_t count = mr_shape_count(shape);
    return shape->rank <= MAX_AXES && count > 0 && count <= MAX_ELEMENTS;
}

bool mr_array_is_moderate(const mr_array *array)
{
    if (array->kind != MR_DENSE || !mr_shape_is_small(&array->shape))
        return false;
    const int64_t count = mr_shape_count(&array->shape);
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        const double size = fabs(mr_get_double(array->data, array->dtype, i));
        if (size != 0 && !(size >= min_magnitude && size <= max_magnitude))
            return false;
        largest = fmax(largest, size);
    }
    return largest == 0 || largest >= 1 / max_magnitude;
}

static bool is_among(const mr_node *node, const char *const *ops, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (mr_node_is(node, ops[i]))
            return true;
    return false;
}

static bool reads_rounded(const mr_node *node);

static bool is_rounded(const mr_tensor *tensor)
{
    const mr_node *maker = tensor->producer;
    if (!maker || tensor->role != MR_ROLE_RESULT || !mr_dtype_is_float(tensor->value.dtype))
        return false;
    const bool exact = mr_node_has(maker, MR_OP_MOVES | MR_OP_RESHAPES) ||
                       mr_op_find(maker)->arithmetic == MR_SELECTS ||
                       is_among(maker, exact_ops, MR_COUNT(exact_ops));
    return !exact || reads_rounded(maker);
}

static bool reads_rounded(const mr_node *node)
{
    for (int slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] && mr_node_reads_data(node, slot) && is_rounded(node->inputs[slot]))
            return true;
    return false;
}

static bool jumps_on_rounding(const mr_node *node)
{
    const bool jumps = !mr_dtype_is_float(node->outputs[0]->value.dtype) ||
                       mr_op_find(node)->arithmetic == MR_RANKS ||
                       is_among(node, jumping_ops, MR_COUNT(jumping_ops));
    return jumps && reads_rounded(node);
}

static bool has_magnitude_below(const mr_array *x, double bound)
{
    for (int64_t i = 0; i < mr_shape_count(&x->shape); i++)
        if (fabs(mr_get_double(x->data, x->dtype, i)) < bound)
            return true;
    return false;
}

/* A rounding error may take Acosh out of its domain, and a tiny divisor makes it large. The noise
 * does not show either after a quotient or a mean that happens to be whole: it leaves those exact,
 * since models count with them. */
static bool is_near_singularity(const mr_node *node)
{
    if (mr_node_is(node, "Div"))
        return is_rounded(node->inputs[0]) &&
               has_magnitude_below(&node->inputs[1]->value, 1 / max_magnitude);
    return mr_node_is(node, "Acosh") && is_rounded(node->inputs[0]) &&
           !mr_node_is(node->inputs[0]->producer, "Clip") &&
           has_magnitude_below(&node->inputs[0]->value, 1 + 1 / max_magnitude);
}

static bool may_rank_ties(const mr_node *node)
{
    if (mr_op_find(node)->arithmetic != MR_RANKS)
        return false;
    const mr_array *x = &node->inputs[0]->value;
    for (int64_t i = 0; i < mr_shape_count(&x->shape); i++)
        for (int64_t k = 0; k < i; k++)
            if (mr_get_double(x->data, x->dtype, i) == mr_get_double(x->data, x->dtype, k))
                return true;
    return false;
}

/* A product can overflow on its way to a small result, and ONNX does not say what follows. */
static bool may_overflow(const mr_node *node)
{
    if (!mr_node_is(node, "ReduceProd"))
        return false;
    const mr_array *x = &node->inputs[0]->value;
    const int64_t count = mr_shape_count(&x->shape);
    const int64_t factors = count / mr_shape_count(&node->outputs[0]->value.shape);
    for (int64_t i = 0; i < count; i++)
        if (pow(fabs(mr_get_double(x->data, x->dtype, i)), (double)factors) > INT32_MAX)
            return true;
    return false;
}

bool mr_node_is_ill_conditioned(const mr_node *node)
{
    return jumps_on_rounding(node) || is_near_singularity(node) || may_rank_ties(node) ||
           may_overflow(node);
}
