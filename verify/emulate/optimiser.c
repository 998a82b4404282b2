/* Fusing and repacking. Both are done as the model is loaded, so they harm a use whether or not
 * their own node has run yet, or ever does. What a real runtime leaves for that use is unknown, so
 * it finds poison. */
#include "verify/emulate/emulator.h"

bool mr_emulator_optimise(mr_emulator *emulator)
{
    const mr_emulation *emulation = emulator->emulation;
    for (int position = 0; position < emulation->graph->node_count; position++) {
        const mr_node *node = emulation->graph->nodes[position];
        for (int slot = 0; slot < node->input_count; slot++) {
            const mr_optimisation done = mr_optimisation_of(&emulation->effects[position], slot);
            if (done.effect == MR_RULE_NONE)
                continue;
            mr_optimised_use **list = &emulator->tensors[node->inputs[slot]->id].optimised;
            const mr_optimised_use use = {node, slot, done.effect == MR_RULE_FUSE, *list};
            *list = mr_arena_copy(&emulator->arena, &use, sizeof use);
            if (!*list)
                return false;
        }
    }
    return true;
}

bool mr_emulator_misses(mr_emulator *emulator, const mr_tensor *tensor, const mr_node *node,
                        int slot)
{
    bool misses = false;
    for (const mr_optimised_use *use = emulator->tensors[tensor->id].optimised; use;
         use = use->next) {
        if ((use->node == node && (use->fuses || use->slot == slot)) ||
            mr_emulator_is_exempt(emulator, use->node))
            continue;
        emulator->faults[use->node->position] |=
            mr_fault_bit(use->fuses ? MR_KIND_FUSED_AWAY : MR_KIND_SHARED_CONSTANT);
        misses = true;
    }
    return misses && !emulator->scenario.track_only;
}

mr_status mr_emulator_spoil(mr_live_tensor **out, const mr_live_tensor *live, mr_error *err)
{
    mr_array poison;
    MR_TRY(mr_live_copy(&poison, live, err));
    mr_poison(&poison, 0);
    const mr_status status = mr_live_share(out, live, &poison, &live->footprint, true, err);
    if (status == MR_OK) {
        (*out)->is_view = live->is_view;
        mr_live_detach(*out, &poison);
    }
    mr_array_free(&poison);
    return status;
}
