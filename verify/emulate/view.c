/* Views. To learn where the elements of a Slice or a Transpose lie, its own kernel is run on an
 * array of their addresses. */
#include <string.h>

#include "engine/infer/infer.h"
#include "verify/emulate/emulator.h"

static mr_status find_addresses(mr_emu_step *step, mr_error *err)
{
    MR_TRY(mr_footprint_addresses(&step->values[0], &step->operands[0]->footprint, err));
    step->in[0] = &step->values[0];
    return mr_emu_step_evaluate(step, err);
}

/* Addresses show no stride for an axis of one element, so that one comes from the operator's view
 * rule. It affects no address, and only tells a Concat in which direction the next slice would
 * lie. */
static void set_unseen_strides(mr_footprint *footprint, const mr_emu_step *step, int slot)
{
    mr_layout stated = step->operands[0]->footprint.layout;
    if (!mr_node_view(&stated, step->node, slot))
        return;
    for (int axis = 0; axis < footprint->shape.rank; axis++)
        if (footprint->shape.dims[axis] == 1)
            footprint->layout.strides[axis] = stated.strides[axis];
}

static bool is_strided_part(const mr_emu_step *step, int result)
{
    const mr_effect *effect = mr_effect_of(step->first, result);
    return step->node->outputs[result] && effect->kind == MR_EFFECT_VIEW && effect->slot == 0;
}

static mr_status strided_view(mr_emu_step *step, mr_error *err)
{
    const mr_live_tensor *base = step->operands[0];
    MR_TRY(find_addresses(step, err));
    for (int slot = 0; slot < step->node->output_count; slot++) {
        mr_footprint footprint;
        if (!is_strided_part(step, slot))
            continue;
        if (!mr_footprint_from_addresses(&footprint, &step->out[slot]))
            return mr_fail(err, MR_UNSUPPORTED, "node '%s' makes a view that has no strides",
                           mr_node_label(step->node));
        set_unseen_strides(&footprint, step, slot);
        const mr_array type = {.dtype = base->value.dtype, .shape = footprint.shape};
        MR_TRY(mr_live_share(&step->results[slot], base, &type, &footprint, true, err));
    }
    if (!base->detached)
        return MR_OK;
    mr_emu_step_reset(step);
    MR_TRY(mr_emu_step_evaluate(step, err));
    for (int slot = 0; slot < step->node->output_count; slot++)
        if (is_strided_part(step, slot))
            mr_live_detach(step->results[slot], &step->out[slot]);
    return MR_OK;
}

/* A target may call any operator a view. One that computes something is detached, to keep its
 * values. */
static bool only_reshaped(const mr_emu_step *step)
{
    const mr_array *operand = step->in[step->effect.slot];
    const mr_array *result = &step->out[step->result];
    if (result->kind != MR_DENSE || result->dtype != operand->dtype)
        return false;
    return (step->effect.slot == 0 && step->result == 0 && (step->op->flags & MR_OP_RESHAPES)) ||
           memcmp(result->data, operand->data, (size_t)mr_array_bytes(result)) == 0;
}

/* Leaves the result without memory if it has to be a copy. */
static mr_status reshaping_view(mr_emu_step *step, mr_error *err)
{
    const mr_live_tensor *base = step->operands[step->effect.slot];
    mr_array *result = &step->out[step->result];
    mr_footprint footprint = base->footprint;
    MR_TRY(mr_emu_step_evaluate(step, err));
    if (result->kind != base->value.kind ||
        (result->kind == MR_DENSE &&
         !mr_footprint_reshape(&footprint, &base->footprint, &result->shape)))
        return MR_OK;
    MR_TRY(mr_live_share(&step->results[step->result], base, result, &footprint, true, err));
    if (base->detached || !only_reshaped(step))
        mr_live_detach(step->results[step->result], result);
    return MR_OK;
}

mr_status mr_emu_step_view(mr_emu_step *step, mr_error *err)
{
    const int slot = step->effect.slot;
    const bool strided = slot == 0 && step->op->view && step->operands[0]->value.kind == MR_DENSE;
    mr_emu_step_use_except(step, slot);
    MR_TRY(strided ? strided_view(step, err) : reshaping_view(step, err));
    const bool copied = !step->results[step->result];
    if (copied || !step->effect.dropped)
        mr_emu_step_use(step, slot, copied && mr_emu_step_reads_data(step, slot));
    return MR_OK;
}
