/* What a TFLite file holds that the analysis of its graph does not cover. */
#include <inttypes.h>
#include <string.h>

#include "engine/ops/tflite/tflite.h"
#include "import/tflite/offline.h"
#include "import/tflite/tflite.h"

static void add_subgraphs(mr_gaps *out, mr_tfl_file *file, const mr_graph *graph)
{
    const int64_t count = file->subgraphs.count;
    bool *held = mr_flat_allocate(&file->flat, out->arena, count, sizeof *held);
    int64_t left = count;
    for (int id = 0; held && id < graph->block_count; id++) {
        const int64_t index = graph->blocks[id]->span.offset;
        if (index >= 0 && index < count && !held[index]) {
            held[index] = true;
            left--;
        }
    }
    out->lacks_subgraphs = left > 0;
    if (left > 0)
        mr_gaps_add(out, (mr_gap){"subgraph", .reason = mr_arena_format(
                                                  out->arena,
                                                  "%" PRId64 " of its %" PRId64
                                                  " subgraphs, which cannot be read, or to which "
                                                  "no signature or built-in operator leads",
                                                  left, count)});
}

static void add_unknown_operators(mr_gaps *out, const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        if (strcmp(node->domain, mr_tflite_format.domain) != 0 ||
            (strncmp(node->op, "CODE_", strlen("CODE_")) != 0 && strcmp(node->op, "DELEGATE") != 0))
            continue;
        mr_gaps_add(out, (mr_gap){"operator", .reason = mr_arena_format(
                                                  out->arena,
                                                  "the inside of operators that modelrepo "
                                                  "does not know, such as %s; they are "
                                                  "taken to leave their operands alone",
                                                  node->name)});
        return;
    }
}

static bool is_variable(mr_tfl_file *file, const mr_tensor *tensor)
{
    if (!tensor || tensor->role != MR_ROLE_CONSTANT || tensor->span.size == 0)
        return false;
    const mr_tfl_subgraph subgraph = mr_tfl_subgraph_at(file, tensor->block->span.offset);
    const int64_t table =
        mr_flat_table_at(&file->flat, subgraph.tensors, tensor->span.offset, "tensor");
    return mr_flat_int(&file->flat, table, MR_TENSOR_IS_VARIABLE, 1, 0) != 0;
}

/* The graph has a variable tensor as a constant, which is harmless while one operator has it. */
static void add_shared_variables(mr_gaps *out, mr_tfl_file *file, const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        for (int slot = 0; slot < node->input_count; slot++) {
            if (!is_variable(file, node->inputs[slot]) || !mr_tflite_has_other_uses(node, slot))
                continue;
            mr_gaps_add(
                out,
                (mr_gap){
                    "operator",
                    .reason = mr_arena_format(
                        out->arena,
                        "what is written to variable tensors that have several uses, such as '%s'",
                        node->inputs[slot]->name)});
            return;
        }
    }
}

mr_status mr_tflite_gaps(mr_gaps *out, const mr_graph *graph, const mr_source *source,
                         mr_error *err)
{
    mr_tfl_file file;
    MR_TRY(mr_tfl_open(&file, source->files[0].stream, err));
    add_subgraphs(out, &file, graph);
    add_unknown_operators(out, graph);
    add_shared_variables(out, &file, graph);
    return mr_tfl_offline_gaps(out, &file, graph);
}
