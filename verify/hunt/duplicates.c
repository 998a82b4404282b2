/* Whatever is left in a shrunk graph is needed for its failure, so the graph shows what sets a bug
 * off. Failures with different triggers are different bugs. Those with the same are compared by
 * the families of their operators, since runtimes treat a family in one place. */
#include "verify/hunt/duplicates.h"

#include <string.h>

#include "verify/graphs/operators.h"
#include "verify/trial/shrink.h"

/* The first that fits counts. */
typedef enum trigger {
    EQUAL_NODES,
    DEFAULT_ATTRIBUTE,
    SHAPE_ARITHMETIC,
    SHARED_CONSTANT,
    INNER_TENSOR, /* one that a node reads is needed elsewhere too */
    NODES_TOGETHER,
    ONE_NODE
} trigger;

static bool is_result(const mr_tensor *tensor)
{
    return tensor && tensor->role == MR_ROLE_RESULT;
}

static bool is_needed_twice(const mr_graph *graph, const mr_tensor *tensor)
{
    return is_result(tensor) && mr_use_count(graph, tensor) > 1;
}

static trigger trigger_of(const mr_failure *f)
{
    const mr_graph *graph = f->trial->graph;
    bool computes_sizes = false;
    bool has_inner = false;
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        for (int slot = 0; slot < node->input_count; slot++) {
            const mr_tensor *operand = node->inputs[slot];
            has_inner |= is_needed_twice(graph, operand) &&
                         (f->cure.edit.kind == MR_EDIT_COPY || mr_tensor_is_output(operand));
            /* Inference knows the values of what follows from shapes and constants. */
            computes_sizes |=
                is_result(operand) && operand->value.dtype == MR_I64 && operand->value.data;
        }
    }
    if (mr_most_twins(graph) > 1)
        return EQUAL_NODES;
    if (f->cure.edit.kind == MR_EDIT_DEFAULTS)
        return DEFAULT_ATTRIBUTE;
    if (computes_sizes)
        return SHAPE_ARITHMETIC;
    if (f->cure.edit.kind == MR_EDIT_OWN_CONSTANT)
        return SHARED_CONSTANT;
    if (has_inner)
        return INNER_TENSOR;
    return mr_trial_node_count(f->trial) > 1 ? NODES_TOGETHER : ONE_NODE;
}

/* Sum and its kin share the code of binary operators only when they have two operands. */
static const char *family_of(const mr_node *node)
{
    const char *family = mr_op_family(node->op);
    return node->input_count != 2 && strcmp(family, "binary") == 0 ? "variadic" : family;
}

static bool same_family(const mr_node *a, const mr_node *b)
{
    return strcmp(family_of(a), family_of(b)) == 0;
}

/* The node that the cure edits, else the last. */
static const mr_node *culprit(const mr_failure *f)
{
    const mr_edit *edit = &f->cure.edit;
    const mr_graph *graph = f->trial->graph;
    const bool placed = edit->kind != MR_EDIT_NONE && edit->position >= 0;
    return graph->nodes[placed ? edit->position : graph->node_count - 1];
}

/* Whether each operator of `part` has one of its family in `whole`. */
static bool has_families(const mr_graph *whole, const mr_graph *part)
{
    for (int i = 0; i < part->node_count; i++) {
        bool found = mr_node_is_constant(part->nodes[i]);
        for (int k = 0; k < whole->node_count; k++)
            found |= same_family(part->nodes[i], whole->nodes[k]);
        if (!found)
            return false;
    }
    return true;
}

/* Whether its operators stand in `whole` in the same order. */
static bool has_operators(const mr_graph *whole, const mr_graph *part)
{
    int k = 0;
    for (int i = 0; i < part->node_count; i++) {
        if (mr_node_is_constant(part->nodes[i]))
            continue;
        while (k < whole->node_count && strcmp(whole->nodes[k]->op, part->nodes[i]->op) != 0)
            k++;
        if (k++ >= whole->node_count)
            return false;
    }
    return true;
}

/* Whether some node of the graph reads a result as `reader` reads `operand`. Both families must
 * agree, or at a tensor that is needed twice, either. */
static bool has_edge(const mr_graph *graph, const mr_node *reader, const mr_tensor *operand,
                     bool needed_twice)
{
    for (int i = 0; i < graph->node_count; i++) {
        for (int slot = 0; slot < graph->nodes[i]->input_count; slot++) {
            const mr_tensor *other = graph->nodes[i]->inputs[slot];
            if (!is_result(other))
                continue;
            const int alike = same_family(graph->nodes[i], reader) +
                              same_family(other->producer, operand->producer);
            if (alike == 2 || (alike == 1 && needed_twice && is_needed_twice(graph, other)))
                return true;
        }
    }
    return false;
}

static bool share_an_edge(const mr_graph *a, const mr_graph *b)
{
    for (int i = 0; i < a->node_count; i++) {
        for (int slot = 0; slot < a->nodes[i]->input_count; slot++) {
            const mr_tensor *operand = a->nodes[i]->inputs[slot];
            if (is_result(operand) &&
                has_edge(b, a->nodes[i], operand, is_needed_twice(a, operand)))
                return true;
        }
    }
    return false;
}

enum {
    ODD_SCALAR = 1,
    ODD_INTEGER = 2,
    ODD_BOOL = 4,
    ODD_DOUBLE = 8
};

/* What sets the inputs apart from the float32 arrays that runtimes are mostly given. */
static unsigned oddities(const mr_graph *graph)
{
    unsigned found = 0;
    for (int i = 0; i < graph->main->input_count; i++) {
        const mr_array *x = &graph->main->inputs[i]->value;
        found |= (x->shape.rank == 0 ? ODD_SCALAR : 0) |
                 (mr_dtype_in(x->dtype, MR_INTEGERS) ? ODD_INTEGER : 0) |
                 (x->dtype == MR_BOOL ? ODD_BOOL : 0) | (x->dtype == MR_F64 ? ODD_DOUBLE : 0);
    }
    return found;
}

/* Whether both say what went wrong, in words that differ at most in one, such as an operator. */
static bool say_the_same(const mr_symptom *a, const mr_symptom *b)
{
    if (a->kind != b->kind ||
        !(a->kind == MR_SYMPTOM_MISSING_OUTPUT || (!mr_symptom_has_outputs(a) && *a->signature)))
        return false;
    const char *one = a->signature;
    const char *other = b->signature;
    int differences = 0;
    while (*one || *other) {
        const size_t length = strcspn(one, " ");
        const size_t other_length = strcspn(other, " ");
        differences += length != other_length || memcmp(one, other, length) != 0;
        one += length + (one[length] == ' ');
        other += other_length + (other[other_length] == ' ');
    }
    return differences <= 1;
}

static bool end_alike(const mr_graph *a, const mr_graph *b)
{
    return strcmp(a->nodes[a->node_count - 1]->op, b->nodes[b->node_count - 1]->op) == 0;
}

/* Whether it ends by leaving elements out, which optimisers move ahead of whatever comes before. */
static bool ends_strided(const mr_graph *graph)
{
    const mr_node *last = graph->nodes[graph->node_count - 1];
    const bool has_steps = mr_node_is(last, "Slice") && last->input_count > 4;
    const mr_array *steps = has_steps ? &last->inputs[4]->value : NULL;
    for (int i = 0; i < MR_MAX_RANK; i++)
        if (mr_node_int_at(last, "strides", i) > 1 ||
            (steps && steps->data && i < steps->shape.dims[0] &&
             ((const int64_t *)steps->data)[i] != 1))
            return true;
    return false;
}

static bool same_among_several_nodes(const mr_failure *a, const mr_failure *b)
{
    const mr_graph *one = a->trial->graph;
    const mr_graph *other = b->trial->graph;
    if (has_families(one, other) && has_families(other, one))
        return true;
    const mr_symptom *symptom = &a->trial->symptom;
    if (symptom->kind != b->trial->symptom.kind)
        return false;
    if ((a->cure.edit.kind == MR_EDIT_EXCHANGE && b->cure.edit.kind == MR_EDIT_EXCHANGE) ||
        (ends_strided(one) && ends_strided(other)))
        return true;
    /* What the runtime says outweighs a loose likeness. */
    const bool error = symptom->kind == MR_SYMPTOM_ERROR;
    if (error && *symptom->signature && !say_the_same(symptom, &b->trial->symptom))
        return false;
    return has_families(one, other) || has_families(other, one) || share_an_edge(one, other) ||
           (end_alike(one, other) && !error) || (oddities(one) & oddities(other));
}

static bool has_negative_parameter(const mr_node *node)
{
    for (int slot = 1; slot < node->input_count; slot++) {
        const mr_array *value = node->inputs[slot] ? &node->inputs[slot]->value : NULL;
        const bool known = value && value->data && value->dtype == MR_I64;
        for (int64_t i = 0; known && i < mr_shape_count(&value->shape); i++)
            if (((const int64_t *)value->data)[i] < 0)
                return true;
    }
    return false;
}

/* A negative size or index that is used as it stands may crash or give wrong results, but explains
 * no wrong result where there is none. */
static bool parted_by_sign(const mr_failure *a, const mr_failure *b)
{
    return mr_ends_process(&a->trial->symptom) && !mr_ends_process(&b->trial->symptom) &&
           has_negative_parameter(culprit(a)) && !has_negative_parameter(culprit(b));
}

bool mr_same_bug(const mr_failure *known, const mr_failure *other)
{
    const mr_graph *a = known->trial->graph;
    const mr_graph *b = other->trial->graph;
    const bool same_symptom = known->trial->symptom.kind == other->trial->symptom.kind;
    const trigger first = trigger_of(known);
    const trigger second = trigger_of(other);
    /* Some runtimes have one message for all that goes wrong, so a sharp trigger outweighs it. */
    if (second != EQUAL_NODES && second != DEFAULT_ATTRIBUTE &&
        say_the_same(&known->trial->symptom, &other->trial->symptom))
        return true;
    /* A kernel that strays out of its memory may well pass when it runs alone. */
    if (first == ONE_NODE && second == NODES_TOGETHER)
        return same_symptom &&
               (end_alike(a, b) || (other->cure.edit.kind == MR_EDIT_NONE && has_operators(b, a)));
    if (first == NODES_TOGETHER && second == ONE_NODE)
        return same_symptom && end_alike(a, b) && known->cure.edit.kind == MR_EDIT_NONE;
    if (first != second)
        return false;
    switch (first) {
    case EQUAL_NODES:
        return true;
    case SHAPE_ARITHMETIC:
        return same_symptom || has_families(a, b) || has_families(b, a);
    case DEFAULT_ATTRIBUTE:
        return same_family(culprit(known), culprit(other));
    case ONE_NODE:
        return (same_family(culprit(known), culprit(other)) && !parted_by_sign(known, other) &&
                !parted_by_sign(other, known)) ||
               (same_symptom && (oddities(a) & oddities(b)));
    default:
        return same_among_several_nodes(known, other);
    }
}

bool mr_plainly_repeats(const mr_failure *known, const mr_trial *trial)
{
    const mr_graph *graph = known->trial->graph;
    if (!mr_symptom_same(&trial->symptom, &known->trial->symptom))
        return false;
    if (trigger_of(known) == EQUAL_NODES && trial->symptom.kind != MR_SYMPTOM_WRONG_VALUES)
        return mr_most_twins(trial->graph) >= mr_most_twins(graph);
    return mr_ends_process(&trial->symptom) &&
           (mr_trial_node_count(known->trial) > 1) == (mr_trial_node_count(trial) > 1) &&
           has_operators(trial->graph, graph);
}
