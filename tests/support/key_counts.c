#include "tests/support/key_counts.h"

#include <stdio.h>

#include "verify/hazards/kinds.h"

static target_key key_of(const mr_node *node, const mr_effect *first, int result)
{
    const mr_effect *effect = mr_effect_of(first, result);
    if (first->kind == MR_EFFECT_FOLD)
        return KEY_FOLDS;
    if (effect->kind == MR_EFFECT_PASS)
        return effect->slot < 0 ? KEY_IF_VIEW : KEY_LOOP_VIEW;
    if (effect->bound)
        return node->block->owner ? KEY_CARRIED : KEY_BOUND;
    if (result > 0 && mr_effect_writes(effect))
        return KEY_RESULT;
    return effect->updates_carried ? KEY_CARRIED : KEY_NONE;
}

void key_counts_add(key_counts *counts, const trial *t)
{
    const mr_graph *graph = t->emulation.graph;
    const mr_effect *effects = t->emulation.effects;
    bool used[KEY_COUNT] = {[KEY_DISTINCT] = t->emulation.distinct_outputs};
    bool harmed[KEY_COUNT] = {false};
    for (int i = 0; i < graph->node_count; i++)
        for (int result = 0; result < graph->nodes[i]->output_count; result++)
            used[key_of(graph->nodes[i], &effects[i], result)] = true;
    for (const mr_hazard *h = t->hazards; h < t->hazards + t->hazard_count; h++) {
        const mr_tensor *tensors[] = {graph->tensors[h->tensor_id], graph->tensors[h->victim_id]};
        const mr_node *loop = tensors[0]->block->owner;
        if (mr_kind_find(h->kind) == &mr_kinds[MR_KIND_OUTPUT_ALIASED])
            harmed[KEY_DISTINCT] = true;
        else
            harmed[loop && h->slot < 0 ? KEY_CARRIED
                                       : key_of(graph->nodes[h->position], &effects[h->position],
                                                h->result)] = true;
        for (size_t i = 0; i < MR_COUNT(tensors); i++) {
            const mr_node *maker = tensors[i]->producer;
            const target_key made =
                maker ? key_of(maker, &effects[maker->position], tensors[i]->slot) : KEY_NONE;
            harmed[made] |= made == KEY_FOLDS || made == KEY_IF_VIEW || made == KEY_LOOP_VIEW;
        }
    }
    for (target_key k = 0; k < KEY_COUNT; k++)
        (harmed[k] ? counts->harmful : counts->harmless)[k] += used[k];
}

void key_counts_print(const key_counts *counts)
{
    static const char *const keys[KEY_COUNT] = {
        "",           "result",           "carried in place",
        "bound",      "distinct_outputs", "folds_constants",
        "view on If", "view on a loop"};
    for (target_key k = KEY_RESULT; k < KEY_COUNT; k++)
        printf("  %8ld with and %ld without a hazard: %s\n", counts->harmful[k],
               counts->harmless[k], keys[k]);
}
