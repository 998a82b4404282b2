#include "verify/plan/lifetime.h"

#include "base/checked.h"
#include "engine/op/op.h"

static void extend(mr_lifetime *life, const mr_node *node, const int *done_by)
{
    const int64_t end = mr_max(node->last_position, done_by ? done_by[node->position] : 0);
    life->last = (int)mr_max(life->last, end);
}

mr_lifetime *mr_lifetimes(mr_arena *arena, const mr_graph *graph, const mr_target *target,
                          const int *done_by)
{
    mr_lifetime *lives = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof *lives);
    for (int id = 0; lives && id < graph->tensor_count; id++) {
        const mr_tensor *tensor = graph->tensors[id];
        const mr_node *maker = tensor->producer ? tensor->producer : tensor->block->owner;
        const int first = maker ? maker->position : -1;
        const bool kept = tensor->role == MR_ROLE_CONSTANT ||
                          (!maker && (!target->owns_inputs || target->distinct_outputs));
        lives[id] = (mr_lifetime){.first = first, .last = kept ? MR_FOREVER : first};
        if (tensor->producer)
            extend(&lives[id], tensor->producer, done_by);
    }
    for (int position = graph->node_count - 1; lives && position >= 0; position--) {
        const mr_node *node = graph->nodes[position];
        for (int i = 0; i < mr_node_read_count(node); i++) {
            const mr_tensor *read = mr_node_read(node, i);
            if (!read || (i < node->input_count && !mr_node_reads_data(node, i)))
                continue;
            extend(&lives[read->id], node, done_by);
            lives[read->id].first_reader = node;
        }
    }
    for (int id = 0; lives && id < graph->block_count; id++) {
        const mr_block *block = graph->blocks[id];
        for (int i = 0; i < block->output_count; i++) {
            mr_lifetime *life = &lives[block->outputs[i]->id];
            life->last =
                block->owner ? (int)mr_max(life->last, block->owner->last_position) : MR_FOREVER;
        }
    }
    return lives;
}
