/* PyTorch's operators that give operand 0 unchanged, and its views that the engine does not run.
 * The importer learns from `aliasing` which results certainly share a storage. */
#include "engine/ops/aten/aten.h"

static const mr_array *same(mr_composer *c)
{
    if (mr_node_int(c->node, "train", 0) && mr_node_float(c->node, "p", 0) > 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "training mode; call eval() before exporting");
    return c->in[0];
}

/* Here `train` is true unless it is given. */
static const mr_array *keep_all(mr_composer *c)
{
    if (mr_node_int(c->node, "train", 1) && mr_node_float(c->node, "p", 0) > 0)
        return mr_compose_fail(c, MR_UNSUPPORTED, "training mode; call eval() before exporting");
    mr_compose_yield(c, 1, mr_aten_spread(c, mr_literal(c, MR_BOOL, 1), &c->in[0]->shape));
    return c->in[0];
}

static void mask_type(mr_call *call)
{
    if (mr_call_output(call, 1))
        call->out[1]->dtype = MR_BOOL;
}

#define SAME(op, attributes, when)                                                        \
    {                                                                                     \
        MR_ATEN_MOVE(op, 1, attributes), MR_COMPOSED(same), .flags = MR_OP_RESHAPES,      \
                                                            .aliasing = MR_ALIASES_##when \
    }
#define COPY(op, attributes)                                                                      \
    {                                                                                             \
        MR_ATEN_MOVE(op, 1, attributes), MR_COMPOSED(same), .flags = MR_OP_RESHAPES,              \
                                                            .only_copies = mr_copies_sole_operand \
    }
#define NOT_RUN(op, kind, when)                                            \
    {                                                                      \
        MR_ATEN(op, 1, ""), .flags = (kind), .aliasing = MR_ALIASES_##when \
    }
#define RESHAPE(op, when) NOT_RUN(op, MR_OP_RESHAPES, when)
#define INJECTIVE(op) NOT_RUN(op, MR_OP_INJECTIVE, ALWAYS)
#define OTHER(op) NOT_RUN(op, 0, ALWAYS)
#define EACH(op) NOT_RUN(op, 0, EACH)
#define DROPOUT(op)                                  \
    NOT_RUN(op, MR_OP_ELEMENTWISE, UNLESS_TRAINING), \
        NOT_RUN(op "_", MR_OP_ELEMENTWISE, UNLESS_TRAINING)

const mr_op mr_ops_aten_aliases[] = {
    SAME("alias", "", ALWAYS),
    SAME("detach", "", ALWAYS),
    SAME("detach_", "", ALWAYS),
    SAME("contiguous", "memory_format:i", IF_UNCHANGED),
    COPY("clone", "memory_format:i"),
    COPY("lift_fresh_copy", ""),
    COPY("alias_copy", ""),
    COPY("detach_copy", ""),
    {MR_ATEN_MOVE("native_dropout", 1, "p:f train:i"), MR_COMPOSED(keep_all), .max_outputs = 2,
     .result_types = mask_type},
    SAME("dropout", "p:f train:i", UNLESS_TRAINING),
    SAME("dropout_", "p:f train:i", UNLESS_TRAINING),

    /* clang-format off */
    DROPOUT("alpha_dropout"), DROPOUT("feature_dropout"), DROPOUT("feature_alpha_dropout"),
    RESHAPE("ravel", IF_STRIDES_ALLOW),
    RESHAPE("lift_fresh", ALWAYS), RESHAPE("requires_grad_", ALWAYS), RESHAPE("positive", ALWAYS),
    RESHAPE("real", ALWAYS), RESHAPE("conj", ALWAYS), RESHAPE("_conj", ALWAYS),
    RESHAPE("resolve_conj", ALWAYS), RESHAPE("resolve_neg", ALWAYS), RESHAPE("_neg_view", ALWAYS),
    RESHAPE("atleast_1d", ALWAYS), RESHAPE("atleast_2d", ALWAYS), RESHAPE("atleast_3d", ALWAYS),
    INJECTIVE("adjoint"), INJECTIVE("mH"), INJECTIVE("mT"), INJECTIVE("matrix_H"),
    INJECTIVE("swapaxes"), INJECTIVE("swapaxes_"), INJECTIVE("swapdims"),
    INJECTIVE("swapdims_"), INJECTIVE("moveaxis.int"), INJECTIVE("moveaxis.intlist"),
    INJECTIVE("movedim.int"), INJECTIVE("movedim.intlist"), INJECTIVE("linalg_diagonal"),
    INJECTIVE("narrow.Tensor"), INJECTIVE("split.sizes"), INJECTIVE("unsafe_chunk"),
    INJECTIVE("unsafe_split.Tensor"), INJECTIVE("unsafe_split_with_sizes"),
    INJECTIVE("dsplit.array"), INJECTIVE("dsplit.int"), INJECTIVE("hsplit.array"),
    INJECTIVE("hsplit.int"), INJECTIVE("vsplit.array"), INJECTIVE("vsplit.int"),
    INJECTIVE("tensor_split.indices"), INJECTIVE("tensor_split.sections"),
    INJECTIVE("tensor_split.tensor_indices_or_sections"),
    OTHER("as_strided_"), OTHER("_reshape_alias"), OTHER("slice_inverse"), OTHER("view.dtype"),
    EACH("atleast_1d.Sequence"), EACH("atleast_2d.Sequence"), EACH("atleast_3d.Sequence"),
    /* clang-format on */
    {0},
};
