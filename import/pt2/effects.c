/* Which operands a node writes to, and which it gives views of. The file says neither. Views are
 * told from the descriptors and the recorded strides, and writes from PyTorch's conventions for
 * names and arguments. What nothing describes may be a view of any operand. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "import/pt2/reader.h"

enum {
    MAX_NAME = 128
};

bool mr_pt2_listed(const char *patterns, const char *name)
{
    char stem[MAX_NAME];
    char pattern[MAX_NAME];
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, "."), name);
    while (*patterns) {
        const int length = (int)strcspn(patterns, " ");
        snprintf(pattern, sizeof pattern, "%.*s", length, patterns);
        if (fnmatch(pattern, stem, 0) == 0)
            return true;
        patterns += length + (patterns[length] == ' ');
    }
    return false;
}

static bool is_aten(const mr_node *node)
{
    return strcmp(node->domain, "aten") == 0;
}

static bool is_described(const mr_node *node)
{
    return mr_op_find(node) || (is_aten(node) && mr_pt2_is_fresh(node->op));
}

/* An overload that has no descriptor, as in another version of PyTorch, follows the others. */
static mr_aliasing aliasing_of(const mr_node *node)
{
    const mr_op *op = mr_op_find(node);
    if (op)
        return op->aliasing;
    const size_t length = strcspn(node->op, ".");
    for (size_t i = 0; is_aten(node) && (op = mr_op_at(i)); i++)
        if (op->aliasing && strcspn(op->name, ".") == length &&
            strncmp(op->name, node->op, length) == 0)
            return op->aliasing;
    return MR_ALIASES_NEVER;
}

static bool is_unchanged(const mr_pt2_meta *from, const mr_pt2_meta *to)
{
    return from->dtype == to->dtype &&
           memcmp(from->layout.strides, to->layout.strides, sizeof to->layout.strides) == 0 &&
           json_equal(json_object_get(from->json, "device"), json_object_get(to->json, "device"));
}

mr_pt2_sharing mr_pt2_sharing_of(const mr_node *node, const mr_pt2_operands *operands,
                                 const mr_pt2_meta *result)
{
    const mr_pt2_value *first = mr_pt2_tensor_in(operands, 0);
    const mr_aliasing aliasing = first && result->json ? aliasing_of(node) : MR_ALIASES_NEVER;
    bool view = true;
    switch (aliasing) {
    case MR_ALIASES_NEVER:
        return is_described(node) ? MR_PT2_FRESH : MR_PT2_MAY_BE_VIEWS;
    case MR_ALIASES_MAYBE_IF_ALONE:
        return operands->count == 1 ? MR_PT2_MAY_BE_VIEWS : MR_PT2_FRESH;
    case MR_ALIASES_EACH:
        return MR_PT2_VIEW_OF_EACH;
    case MR_ALIASES_ALWAYS:
        break;
    case MR_ALIASES_IF_STRIDES_ALLOW:
        /* A copy is always dense, and a view of what is not dense never is. */
        view = mr_pt2_is_dense(&first->meta) || !mr_pt2_is_dense(result);
        break;
    case MR_ALIASES_IF_UNCHANGED:
        view = !mr_node_int(node, "copy", 0) && is_unchanged(&first->meta, result);
        break;
    case MR_ALIASES_UNLESS_TRAINING:
        view = !mr_node_int(node, "train", 0) || mr_node_float(node, "p", 0) == 0;
        break;
    }
    return view ? MR_PT2_VIEWS : MR_PT2_FRESH;
}

/* Such as add_, and the augmented assignments, such as __iand__. set_ and its like give their
 * operand another storage, and write to none. */
static bool is_in_place(const mr_node *node)
{
    return mr_pt2_listed("*[!_]_ __i*__", node->op) &&
           !mr_pt2_listed("set_ shallow_copy_data_", node->op);
}

/* The arguments that take results have many names, but all are passed by keyword, and few other
 * tensors are. */
static bool takes_result(const mr_node *node, const struct mr_pt2_operand *operand)
{
    static const char only_read[] =
        "[af]weights [ar]tol alibi_slopes attn_mask bias block_table found_inf grad_scale lengths "
        "lr offsets scales seqlen_k seqused_k sorter spacing weight zero_points";
    if (strcmp(operand->argument, "out") == 0)
        return true;
    if (!operand->by_keyword || mr_op_find(node) || mr_pt2_listed("segment_reduce", node->op))
        return false;
    return is_aten(node) ? !mr_pt2_listed(only_read, operand->argument)
                         : mr_pt2_listed("out*", operand->argument);
}

/* Writes that neither the operator's name nor the kind of argument shows. */
static bool is_side_effect(const mr_node *node, const char *argument)
{
    static const struct {
        const char *ops;
        const char *arguments;
    } writes[] = {
        {"*batch_norm* instance_norm", "running_mean running_var"},
        {"*fused_moving_avg_obs_*", "running_min running_max scale zero_point"},
        {"rrelu_with_noise*", "noise"},
        {"_cumm??_helper", "values indices"},
        {"_amp_*", "found_inf growth_tracker"},
        {"fbgemm_linear_*", "output"},
        {"_fused_adagrad* _fused_adam* _fused_sgd*",
         "grads *exp_avg* momentum_buffer_list state_sums state_steps"},
    };
    if (!is_aten(node) || !mr_node_int(node, "training", 1) ||
        !mr_node_int(node, "use_input_stats", 1) ||
        mr_pt2_listed("*_functional *_no_training *_no_update *_backward", node->op))
        return false;
    for (size_t i = 0; i < MR_COUNT(writes); i++)
        if (mr_pt2_listed(writes[i].arguments, argument) && mr_pt2_listed(writes[i].ops, node->op))
            return true;
    return false;
}

mr_pt2_write mr_pt2_write_of(const mr_node *node, const mr_pt2_operands *operands, int slot,
                             bool has_results)
{
    const struct mr_pt2_operand *operand = &operands->items[slot];
    if (!mr_pt2_tensor_in(operands, slot))
        return MR_PT2_UNWRITTEN;
    if (takes_result(node, operand))
        return MR_PT2_OUT;
    if (is_in_place(node) && strcmp(operand->argument, operands->items[0].argument) == 0)
        return MR_PT2_IN_PLACE;
    if (is_side_effect(node, operand->argument))
        return MR_PT2_SIDE_EFFECT;
    /* A call that gives nothing is made for what it does to its operands. */
    const bool may = !has_results && !is_in_place(node) && !is_described(node);
    return may ? MR_PT2_MAYBE_WRITTEN : MR_PT2_UNWRITTEN;
}
