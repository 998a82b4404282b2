/* Building and reading the effects of a node. */
#include "verify/hazards/sharing.h"

const char *const mr_effect_names[MR_EFFECT_KIND_COUNT] = {"none",  "view", "overwrite", "take",
                                                           "place", "pass", "fold"};

const mr_effect *mr_effect_of(const mr_effect *first, int result)
{
    static const mr_effect none = {.certain = true};
    return result == 0 ? first : first->others ? &first->others[result - 1] : &none;
}

mr_effect *mr_effect_edit(mr_effect *first, mr_arena *arena, const mr_node *node, int result)
{
    if (result == 0)
        return first;
    if (!first->others) {
        first->others = mr_arena_alloc(arena, (size_t)node->output_count - 1, sizeof *first);
        for (int i = 0; first->others && i < node->output_count - 1; i++)
            first->others[i].certain = true;
    }
    return first->others ? &first->others[result - 1] : NULL;
}

mr_status mr_effect_flag(bool **flags, mr_arena *arena, const mr_node *node, int slot,
                         mr_error *err)
{
    if (!*flags)
        *flags = mr_arena_alloc(arena, (size_t)node->input_count, sizeof **flags);
    if (!*flags)
        return mr_no_memory(err);
    (*flags)[slot] = true;
    return MR_OK;
}

mr_status mr_effect_optimise(mr_effect *first, mr_arena *arena, const mr_node *node, int slot,
                             mr_optimisation optimisation, mr_error *err)
{
    if (!first->optimised)
        first->optimised = mr_arena_alloc(arena, (size_t)node->input_count, sizeof optimisation);
    if (!first->optimised)
        return mr_no_memory(err);
    first->optimised[slot] = optimisation;
    return MR_OK;
}

const mr_tensor *mr_effect_tensor(const mr_effect *effect, const mr_node *node)
{
    if (effect->bound)
        return effect->bound;
    return effect->kind != MR_EFFECT_NONE && effect->slot >= 0 ? node->inputs[effect->slot] : NULL;
}

bool mr_effects_only_view(const mr_effect *first, const mr_node *node)
{
    for (int result = 1; first->others && result < node->output_count; result++) {
        const mr_effect *other = mr_effect_of(first, result);
        if (other->kind == MR_EFFECT_VIEW ? other->slot != first->slot
                                          : other->kind != MR_EFFECT_NONE || other->rule)
            return false;
    }
    return first->kind == MR_EFFECT_VIEW;
}
