/* What a TFLite file holds that the analysis of its graph does not cover. */
#include <inttypes.h>
#include <string.h>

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

mr_status mr_tflite_gaps(mr_gaps *out, const mr_graph *graph, const mr_source *source,
                         mr_error *err)
{
    mr_tfl_file file;
    MR_TRY(mr_tfl_open(&file, source->files[0].stream, err));
    add_subgraphs(out, &file, graph);
    add_unknown_operators(out, graph);
    return mr_tfl_offline_gaps(out, &file, graph);
}
