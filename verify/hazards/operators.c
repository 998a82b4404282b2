/* Operator names in target files, and how a node's result relates to its operands. Shapes may be
 * partly unknown, so the second takes some reasoning: Relu keeps a shape that nobody knows. */
#include "verify/hazards/operators.h"

#include <fnmatch.h>
#include <string.h>

#include "base/checked.h"
#include "base/suggest.h"
#include "import/model.h"

/* Of ai.onnx.ml and ai.onnx.preview.training, which have no descriptors. */
/* clang-format off */
static const char *const other_onnx_operators[] = {
    "Adagrad", "Adam", "ArrayFeatureExtractor", "Binarizer", "CastMap", "CategoryMapper",
    "DictVectorizer", "FeatureVectorizer", "Gradient", "Imputer", "LabelEncoder",
    "LinearClassifier", "LinearRegressor", "Momentum", "Normalizer", "OneHotEncoder",
    "SVMClassifier", "SVMRegressor", "Scaler", "TreeEnsemble", "TreeEnsembleClassifier",
    "TreeEnsembleRegressor", "ZipMap",
};
/* clang-format on */

mr_status mr_operator_name_check(const char *name, mr_error *err)
{
    if (strpbrk(name, ".*") || mr_op_named(NULL, name))
        return MR_OK;
    mr_suggestion closest = {.word = name};
    for (size_t i = 0; i < MR_COUNT(other_onnx_operators); i++) {
        if (strcmp(name, other_onnx_operators[i]) == 0)
            return MR_OK;
        mr_suggestion_try(&closest, other_onnx_operators[i]);
    }
    for (size_t i = 0; mr_op_at(i); i++)
        if (!mr_op_at(i)->domain)
            mr_suggestion_try(&closest, mr_op_at(i)->name);
    /* SADL's PReLU, say, is more likely a slip for ONNX's PRelu, which it would never match. */
    const char *onnx_name = closest.best;
    for (size_t i = 0; mr_op_at(i); i++) {
        const mr_op *op = mr_op_at(i);
        if (strcmp(op->name, name) != 0)
            mr_suggestion_try(&closest, op->name);
        else if (onnx_name)
            return mr_fail(err, MR_INVALID, "unknown operator '%s'; did you mean '%s'? Or '%s.%s'?",
                           name, onnx_name, op->domain, name);
        else
            return MR_OK;
    }
    if (closest.best)
        return mr_fail(err, MR_INVALID, "unknown operator '%s'; did you mean '%s'?", name,
                       closest.best);
    return mr_fail(err, MR_INVALID,
                   "unknown operator '%s'; write a custom one with its domain, as 'com.example.%s'",
                   name, name);
}

static bool is_onnx(const mr_node *node)
{
    return !node->domain[0] || strncmp(node->domain, "ai.onnx", strlen("ai.onnx")) == 0;
}

bool mr_operator_name_matches(const char *name, const mr_node *node, const char *format)
{
    /* In an ONNX file, someone's own operator is not the standard one of the same name. */
    if (strcmp(name, node->op) == 0)
        return is_onnx(node) || mr_format_named(format)->domain[0] || mr_op_find(node);
    if (!strpbrk(name, ".*"))
        return false;
    const char *domain = node->domain[0] ? node->domain : "ai.onnx";
    size_t length = strlen(domain);
    if (strncmp(name, domain, length) == 0 && name[length] == '.')
        name += length + 1;
    else if (!strchr(name, '*'))
        return false;
    return fnmatch(name, node->op, 0) == 0;
}

bool mr_operand_is_read_elsewhere(const mr_node *node, int slot, int result)
{
    const bool safe =
        result == 0 ? mr_node_in_place_safe(node, slot) : !mr_node_reads_data(node, slot);
    return (is_onnx(node) || mr_op_find(node)) && !safe;
}

const mr_shape *mr_shape_of(const mr_tensor *tensor)
{
    static const mr_shape unknown = {.rank = MR_UNKNOWN};
    return tensor && tensor->value.kind == MR_DENSE ? &tensor->value.shape : &unknown;
}

mr_shape mr_shape_seen(const mr_tensor *tensor, bool doubts)
{
    mr_shape shape = *mr_shape_of(tensor);
    const mr_assumed assumed = doubts && tensor ? tensor->assumed : MR_ASSUMED_NOTHING;
    if (assumed == MR_ASSUMED_RANK)
        shape.rank = MR_UNKNOWN;
    for (int axis = 0; assumed && axis < shape.rank; axis++)
        shape.dims[axis] = MR_UNKNOWN;
    return shape;
}

bool mr_graph_rests_on_declarations(const mr_graph *graph)
{
    for (int id = 0; id < graph->tensor_count; id++)
        if (graph->tensors[id]->assumed)
            return true;
    return false;
}

bool mr_tensor_is_empty(const mr_tensor *tensor)
{
    const mr_shape *shape = mr_shape_of(tensor);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == 0)
            return true;
    return false;
}

/* Whether broadcasting `shape` against `other` certainly leaves it as it is. */
static bool absorbs(const mr_shape *shape, const mr_shape *other)
{
    if (other->rank == MR_UNKNOWN || (shape->rank != MR_UNKNOWN && other->rank > shape->rank))
        return false;
    for (int back = 1; back <= other->rank; back++) {
        int64_t theirs = other->dims[other->rank - back];
        int64_t ours = shape->rank == MR_UNKNOWN ? MR_UNKNOWN : shape->dims[shape->rank - back];
        if (theirs != 1 && ours <= 1 && (ours != theirs || ours == MR_UNKNOWN))
            return false;
    }
    return true;
}

static bool is_first_operand(const mr_node *node, const mr_tensor *tensor)
{
    return node->input_count > 0 && node->inputs[0] == tensor;
}

static bool keeps_shape(const mr_node *node, const mr_tensor *operand, bool doubts)
{
    /* A repair adds a Copy that broadcasts so that the result of its reader will fit. */
    if ((is_first_operand(node, operand) && mr_node_has(node, MR_OP_IN_PLACE)) ||
        mr_copy_broadcasts(operand->producer))
        return true;
    if (!mr_node_has(node, MR_OP_ELEMENTWISE))
        return false;
    const mr_shape ours = mr_shape_seen(operand, doubts);
    for (int i = 0; i < node->input_count; i++) {
        const mr_tensor *other = node->inputs[i];
        const mr_shape theirs = mr_shape_seen(other, doubts);
        if (other && other != operand && !absorbs(&ours, &theirs))
            return false;
    }
    return true;
}

static mr_answer compare_shapes(const mr_shape *a, const mr_shape *b)
{
    if (a->rank == MR_UNKNOWN || b->rank == MR_UNKNOWN)
        return MR_MAYBE;
    if (a->rank != b->rank)
        return MR_NO;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] >= 0 && b->dims[axis] >= 0 && a->dims[axis] != b->dims[axis])
            return MR_NO;
    return mr_shape_same(a, b) ? MR_YES : MR_MAYBE;
}

static int occurrences(const mr_shape *shape, int64_t dim)
{
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        count += shape->dims[axis] == dim;
    return count;
}

/* The element count of `shape` over the symbols that `other` has too, if no unknown is left. */
static bool relative_count(int64_t *count, const mr_shape *shape, const mr_shape *other)
{
    *count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t dim = shape->dims[axis];
        if (dim >= 0 ? !mr_mul(count, *count, dim)
                     : dim == MR_UNKNOWN || occurrences(shape, dim) != occurrences(other, dim))
            return false;
    }
    return shape->rank != MR_UNKNOWN;
}

static mr_answer answer(bool yes)
{
    return yes ? MR_YES : MR_NO;
}

mr_fit mr_result_fit(const mr_node *node, int index, const mr_tensor *operand)
{
    return mr_result_fit_seen(node, index, operand, false);
}

mr_fit mr_result_fit_seen(const mr_node *node, int index, const mr_tensor *operand, bool doubts)
{
    const mr_tensor *result = index < node->output_count ? node->outputs[index] : NULL;
    const mr_shape from = mr_shape_seen(operand, doubts);
    const mr_shape to = mr_shape_seen(result, doubts);
    mr_dtype from_type = operand->value.dtype;
    mr_dtype to_type = result ? result->value.dtype : MR_DTYPE_UNKNOWN;

    mr_fit fit = {compare_shapes(&from, &to), MR_MAYBE, MR_MAYBE, MR_MAYBE};
    if (fit.same_shape == MR_MAYBE && index == 0 && keeps_shape(node, operand, doubts))
        fit.same_shape = MR_YES;
    const mr_op *op = mr_op_find(node);
    if (from_type != MR_DTYPE_UNKNOWN && to_type != MR_DTYPE_UNKNOWN)
        fit.same_type = answer(from_type == to_type);
    else if (op && !op->result_types)
        fit.same_type = MR_YES;
    else
        return fit;

    int64_t have = !mr_tensor_is_empty(operand);
    int64_t need = have;
    bool same_count = fit.same_shape == MR_YES || (index == 0 && is_first_operand(node, operand) &&
                                                   mr_node_has(node, MR_OP_RESHAPES));
    if (!same_count && !(relative_count(&have, &from, &to) && relative_count(&need, &to, &from)))
        return fit;
    if (fit.same_type == MR_NO && !(mr_mul(&have, have, mr_dtype_bits(from_type)) &&
                                    mr_mul(&need, need, mr_dtype_bits(to_type))))
        return fit;
    fit.same_size = answer(need == have);
    fit.has_room = answer(need <= have);
    return fit;
}
