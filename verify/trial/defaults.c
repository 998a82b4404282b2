#include "verify/trial/defaults.h"

#include <string.h>

#include "engine/op/op.h"

typedef struct default_value {
    const char *attr;
    const char *ops; /* each between spaces; NULL for all that have the attribute */
    double number;   /* for a list, of each item */
    const char *text;
    int since;    /* the opset from which it holds */
    int per_axis; /* the items of a list for each spatial axis */
} default_value;

/* The first that fits counts. */
static const default_value defaults[] = {
    {"axis", " Softmax LogSoftmax Hardmax ", -1, .since = 13},
    {"axis", " Softmax LogSoftmax Hardmax Flatten ", .number = 1},
    {"axis", " LayerNormalization RMSNormalization LpNormalization TopK ", .number = -1},
    {"axis", " ArgMax ArgMin Gather GatherElements ScatterElements Split ", .number = 0},
    {"alpha", " LeakyRelu ", .number = 0.01},
    {"alpha", " HardSigmoid ", .number = 0.2},
    {"alpha", " Selu ", .number = 1.67326319217681884765625},
    {"alpha", " LRN ", .number = 1e-4},
    {"alpha", " Elu Celu ThresholdedRelu Gemm ", .number = 1},
    {"beta", " HardSigmoid ", .number = 0.5},
    {"beta", " LRN ", .number = 0.75},
    {"beta", " Gemm ", .number = 1},
    {"gamma", " Selu ", .number = 1.05070102214813232421875},
    {"bias", " LRN ", .number = 1},
    {"bias", " Shrink ", .number = 0},
    {"lambd", " Shrink ", .number = 0.5},
    {"epsilon",
     " BatchNormalization InstanceNormalization LayerNormalization GroupNormalization "
     "RMSNormalization ",
     .number = 1e-5},
    {"p", " LpNormalization LpPool GlobalLpPool ", .number = 2},
    {"transA", .number = 0},
    {"transB", .number = 0},
    {"group", .number = 1},
    {"keepdims", .number = 1},
    {"largest", .number = 1},
    {"upper", .number = 1},
    {"fmod", .number = 0},
    {"exclusive", .number = 0},
    {"reverse", .number = 0},
    {"ceil_mode", " MaxPool AveragePool ", 0, .since = 10},
    {"count_include_pad", " AveragePool ", 0, .since = 7},
    {"mode", " Pad ", .text = "constant"},
    {"mode", " Resize ", .text = "nearest"},
    {"mode", " DepthToSpace ", .text = "DCR", .since = 11},
    {"coordinate_transformation_mode", " Resize ", .text = "half_pixel", .since = 11},
    {"nearest_mode", " Resize ", .text = "round_prefer_floor", .since = 11},
    {"approximate", " Gelu ", .text = "none"},
    {"strides", " Conv ConvTranspose MaxPool AveragePool LpPool ", 1, .per_axis = 1},
    {"dilations", " Conv ConvTranspose ", 1, .per_axis = 1},
    {"pads", " Conv ConvTranspose MaxPool AveragePool LpPool ", 0, .per_axis = 2},
};

/* What follows `word` in a list of words, if that is `after`; else NULL. */
static const char *find_word(const char *list, const char *word, char after)
{
    const size_t length = strlen(word);
    for (const char *at = list; at && (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && at[length] == after)
            return at + length + 1;
    return NULL;
}

static bool add_default(mr_graph *graph, mr_node *clone, const default_value *d, char type,
                        int rank)
{
    int64_t ints[2 * MR_MAX_RANK];
    for (size_t i = 0; i < MR_COUNT(ints); i++)
        ints[i] = (int64_t)d->number;
    if (type == 's')
        return mr_graph_add_string(graph, clone, d->attr, d->text);
    if (type == 'f')
        return mr_graph_add_floats(graph, clone, d->attr, MR_ATTR_FLOAT, &(float){(float)d->number},
                                   1);
    if (type == 'i')
        return mr_graph_add_ints(graph, clone, d->attr, MR_ATTR_INT, ints, 1);
    /* Padding that is worked out may not be given too. */
    const bool implied = d->per_axis == 2 &&
                         (mr_node_attr(clone, "auto_pad") || mr_node_attr(clone, "output_shape"));
    return rank < 3 || implied ||
           mr_graph_add_ints(graph, clone, d->attr, MR_ATTR_INTS, ints,
                             (size_t)d->per_axis * (size_t)(rank - 2));
}

/* Those whose defaults follow from the operands. */
static bool add_shapes(mr_graph *graph, mr_node *clone, const mr_node *node, int rank)
{
    if (mr_node_is(node, "Transpose") && !mr_node_attr(node, "perm") && rank > 0) {
        int64_t perm[MR_MAX_RANK];
        for (int i = 0; i < rank; i++)
            perm[i] = rank - 1 - i;
        return mr_graph_add_ints(graph, clone, "perm", MR_ATTR_INTS, perm, (size_t)rank);
    }
    if (!(mr_node_is(node, "Conv") || mr_node_is(node, "ConvTranspose")) ||
        mr_node_attr(node, "kernel_shape"))
        return true;
    const mr_shape *weights = &node->inputs[1]->value.shape;
    return weights->rank < 3 || !mr_shape_known(weights) ||
           mr_graph_add_ints(graph, clone, "kernel_shape", MR_ATTR_INTS, weights->dims + 2,
                             (size_t)weights->rank - 2);
}

bool mr_write_out_defaults(mr_graph *graph, mr_node *clone, const mr_node *node)
{
    const mr_op *op = mr_op_find(node);
    if (!op || op->domain || node->input_count == 0 || !node->inputs[0])
        return true;
    const int rank = node->inputs[0]->value.shape.rank;
    for (const default_value *d = defaults; d < defaults + MR_COUNT(defaults); d++) {
        const char *type = find_word(op->attrs, d->attr, ':');
        if (type && node->opset >= d->since && (!d->ops || find_word(d->ops, node->op, ' ')) &&
            !mr_node_attr(clone, d->attr) && !add_default(graph, clone, d, *type, rank))
            return false;
    }
    return add_shapes(graph, clone, node, rank);
}
