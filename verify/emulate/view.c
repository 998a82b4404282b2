/* Views. To learn where the elements of a Slice or a Transpose lie, its own kernel is run on an
 * array of their addresses. */
#include <string.h>

#include "verify/emulate/machine.h"

static mr_status find_addresses(mr_step *step, mr_error *err)
{
    MR_TRY(mr_region_addresses(&step->values[0], &step->operands[0]->region, err));
    step->in[0] = &step->values[0];
    return mr_step_evaluate(step, err);
}

static mr_status strided_view(mr_step *step, mr_error *err)
{
    const mr_held *base = step->operands[0];
    MR_TRY(find_addresses(step, err));
    for (int slot = 0; slot < step->node->output_count; slot++) {
        mr_region region;
        if (!step->node->outputs[slot])
            continue;
        if (!mr_region_from_addresses(&region, &step->out[slot]))
            return mr_fail(err, MR_UNSUPPORTED, "node '%s' makes a view that has no strides",
                           mr_node_label(step->node));
        const mr_array type = {.dtype = base->value.dtype, .shape = region.shape};
        MR_TRY(mr_held_share(&step->results[slot], base, &type, &region, base->ledger, err));
    }
    if (!base->apart)
        return MR_OK;
    mr_step_forget(step);
    MR_TRY(mr_step_evaluate(step, err));
    for (int slot = 0; slot < step->node->output_count; slot++)
        if (step->results[slot])
            mr_held_set_apart(step->results[slot], &step->out[slot]);
    return MR_OK;
}

/* A target may call any operator a view. One that computes something keeps its values apart. */
static bool only_reshaped(const mr_step *step)
{
    const mr_array *operand = step->in[step->effect.slot];
    const mr_array *result = &step->out[0];
    if (result->kind != MR_DENSE || result->dtype != operand->dtype)
        return false;
    return (step->effect.slot == 0 && (step->op->flags & MR_OP_RESHAPES)) ||
           memcmp(result->data, operand->data, (size_t)mr_array_bytes(result)) == 0;
}

/* Leaves the result without memory if it has to be a copy. */
static mr_status reshaping_view(mr_step *step, mr_error *err)
{
    const mr_held *base = step->operands[step->effect.slot];
    mr_array *result = &step->out[0];
    mr_region region = base->region;
    MR_TRY(mr_step_evaluate(step, err));
    if (result->kind != base->value.kind ||
        (result->kind == MR_DENSE && !mr_region_reshape(&region, &base->region, &result->shape)))
        return MR_OK;
    MR_TRY(mr_held_share(&step->results[0], base, result, &region, base->ledger, err));
    if (base->apart || !only_reshaped(step))
        mr_held_set_apart(step->results[0], result);
    return MR_OK;
}

mr_status mr_step_view(mr_step *step, mr_error *err)
{
    const int slot = step->effect.slot;
    const bool strided = slot == 0 && step->op->view && step->operands[0]->value.kind == MR_DENSE;
    mr_step_use_all_but(step, slot);
    MR_TRY(strided ? strided_view(step, err) : reshaping_view(step, err));
    const bool copied = !step->results[0];
    if (copied || !step->effect.dropped)
        mr_step_use(step, slot, copied && mr_step_reads_data(step, slot));
    return MR_OK;
}
