/* Views. To learn where the elements of a Slice or a Transpose lie, its own kernel is run on an
 * array of their addresses. */
#include <string.h>

#include "engine/infer/infer.h"
#include "verify/emulate/emulator.h"

static mr_status find_addresses(mr_turn *turn, mr_error *err)
{
    MR_TRY(mr_footprint_addresses(&turn->values[0], &turn->operands[0]->footprint, err));
    turn->in[0] = &turn->values[0];
    return mr_turn_evaluate(turn, err);
}

/* Addresses show no stride for an axis of one element, so there the operator's word is taken. It
 * moves no element, and only tells a Concat in which direction the next slice would lie. */
static void set_unseen_strides(mr_footprint *footprint, const mr_turn *turn, int slot)
{
    mr_layout stated = turn->operands[0]->footprint.layout;
    if (!mr_node_view(&stated, turn->node, slot))
        return;
    for (int axis = 0; axis < footprint->shape.rank; axis++)
        if (footprint->shape.dims[axis] == 1)
            footprint->layout.strides[axis] = stated.strides[axis];
}

static mr_status strided_view(mr_turn *turn, mr_error *err)
{
    const mr_held *base = turn->operands[0];
    MR_TRY(find_addresses(turn, err));
    for (int slot = 0; slot < turn->node->output_count; slot++) {
        mr_footprint footprint;
        if (!turn->node->outputs[slot])
            continue;
        if (!mr_footprint_from_addresses(&footprint, &turn->out[slot]))
            return mr_fail(err, MR_UNSUPPORTED, "node '%s' makes a view that has no strides",
                           mr_node_label(turn->node));
        set_unseen_strides(&footprint, turn, slot);
        const mr_array type = {.dtype = base->value.dtype, .shape = footprint.shape};
        MR_TRY(mr_held_share(&turn->results[slot], base, &type, &footprint, true, err));
    }
    if (!base->apart)
        return MR_OK;
    mr_turn_forget(turn);
    MR_TRY(mr_turn_evaluate(turn, err));
    for (int slot = 0; slot < turn->node->output_count; slot++)
        if (turn->results[slot])
            mr_held_set_apart(turn->results[slot], &turn->out[slot]);
    return MR_OK;
}

/* A target may call any operator a view. One that computes something keeps its values apart. */
static bool only_reshaped(const mr_turn *turn)
{
    const mr_array *operand = turn->in[turn->effect.slot];
    const mr_array *result = &turn->out[0];
    if (result->kind != MR_DENSE || result->dtype != operand->dtype)
        return false;
    return (turn->effect.slot == 0 && (turn->op->flags & MR_OP_RESHAPES)) ||
           memcmp(result->data, operand->data, (size_t)mr_array_bytes(result)) == 0;
}

/* Leaves the result without memory if it has to be a copy. */
static mr_status reshaping_view(mr_turn *turn, mr_error *err)
{
    const mr_held *base = turn->operands[turn->effect.slot];
    mr_array *result = &turn->out[0];
    mr_footprint footprint = base->footprint;
    MR_TRY(mr_turn_evaluate(turn, err));
    if (result->kind != base->value.kind ||
        (result->kind == MR_DENSE &&
         !mr_footprint_reshape(&footprint, &base->footprint, &result->shape)))
        return MR_OK;
    MR_TRY(mr_held_share(&turn->results[0], base, result, &footprint, true, err));
    if (base->apart || !only_reshaped(turn))
        mr_held_set_apart(turn->results[0], result);
    return MR_OK;
}

mr_status mr_turn_view(mr_turn *turn, mr_error *err)
{
    const int slot = turn->effect.slot;
    const bool strided = slot == 0 && turn->op->view && turn->operands[0]->value.kind == MR_DENSE;
    mr_turn_use_all_but(turn, slot);
    MR_TRY(strided ? strided_view(turn, err) : reshaping_view(turn, err));
    const bool copied = !turn->results[0];
    if (copied || !turn->effect.dropped)
        mr_turn_use(turn, slot, copied && mr_turn_reads_data(turn, slot));
    return MR_OK;
}
