/* Storing which outputs of the graph share memory. This is a matter of buffers and not of roots: a
 * result that was written over an input still lies in the caller's memory. */
#include "repo/db.h"
#include "verify/hazards/sharing.h"

typedef struct partner {
    const mr_tensor *tensor; /* NULL if there is none */
    int root;
    mr_answer shared;
} partner;

static void consider(partner *best, const mr_tensor *tensor, const mr_alias *alias,
                     mr_answer shared)
{
    if (shared != MR_NO && (!best->tensor || (shared == MR_YES && best->shared != MR_YES)))
        *best = (partner){tensor, alias->root, shared};
}

static bool is_made_before(const mr_tensor *a, const mr_tensor *b)
{
    if (!a->producer || !b->producer)
        return b->producer != NULL;
    return a->producer == b->producer ? a->slot < b->slot
                                      : a->producer->position < b->producer->position;
}

/* An input or a weight in whose buffer the output lies, or else an output that is made earlier. */
static partner find_partner(const mr_sharing *sharing, const mr_tensor *output)
{
    const mr_block *main = sharing->graph->main;
    partner best = {0};
    for (const mr_alias *alias = &sharing->aliases[output->id]; alias; alias = alias->next) {
        const mr_tensor *owner = sharing->graph->tensors[alias->buffer];
        if ((owner->role == MR_ROLE_INPUT || mr_is_constant(sharing, owner)) &&
            sharing->bound[output->id] != owner)
            consider(&best, owner, alias,
                     mr_aliases_overlap(output, alias, owner, &sharing->aliases[owner->id]));
        for (int i = 0; i < main->output_count && best.shared != MR_YES; i++) {
            const mr_tensor *other = main->outputs[i];
            for (const mr_alias *its = &sharing->aliases[other->id];
                 its && is_made_before(other, output); its = its->next)
                consider(&best, other, alias, mr_aliases_overlap(output, alias, other, its));
        }
    }
    return best;
}

mr_status mr_shared_outputs_store(const mr_analysis *analysis, const mr_sharing *sharing,
                                  mr_error *err)
{
    const mr_block *main = sharing->graph->main;
    mr_query insert = mr_query_open(
        analysis->store, "INSERT OR IGNORE INTO shared_output VALUES (?, ?, ?, ?, ?, ?, ?)",
        MR_NO_ARGS);
    for (int i = 0; i < main->output_count; i++) {
        const mr_tensor *output = main->outputs[i];
        const mr_node *maker = output->producer;
        partner found = find_partner(sharing, output);
        for (int k = 0; k < i; k++)
            if (main->outputs[k] == output && !mr_tensor_is_empty(output))
                consider(&found, output, &sharing->aliases[output->id], MR_YES);
        if (found.tensor)
            mr_query_run(&insert,
                         MR_ARGS(mr_int(analysis->id), mr_int(output->id),
                                 maker ? mr_int(maker->position) : mr_null(),
                                 mr_int(maker ? output->slot : 0), mr_int(found.root),
                                 mr_int(found.tensor->id), mr_int(found.shared == MR_YES)));
    }
    return mr_query_close(&insert, err);
}
