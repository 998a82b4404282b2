#include "import/tflite/offline.h"

#include <inttypes.h>
#include <string.h>

#include "import/tflite/tflite.h"

static mr_status find_plan(mr_tfl_offline *out, mr_arena *arena, mr_tfl_file *file)
{
    mr_flat *flat = &file->flat;
    const mr_flat_vector metadata = mr_flat_list(flat, file->root, MR_MODEL_METADATA, 4);
    int64_t buffer = 0;
    *out = (mr_tfl_offline){.entry = -1};
    for (int64_t i = 0; flat->status == MR_OK && i < metadata.count; i++) {
        const int64_t table = mr_flat_table_at(flat, metadata, i, "metadata entry");
        if (strcmp(mr_flat_name(flat, arena, table, MR_METADATA_NAME), MR_TFLITE_OFFLINE_PLAN) != 0)
            continue;
        out->entry = i;
        buffer = mr_flat_int(flat, table, MR_METADATA_BUFFER, 4, 0);
    }
    if (out->entry < 0)
        return flat->status;
    const mr_flat_vector bytes = mr_tfl_buffer(file, buffer);
    const mr_flat_vector ints = {bytes.at, bytes.count / 4};
    out->version = mr_flat_int_at(flat, ints, 0);
    out->offsets = (mr_flat_vector){ints.at + 4 * (int64_t)MR_OFFLINE_HEADER_INTS,
                                    mr_flat_int_at(flat, ints, MR_OFFLINE_HEADER_INTS - 1)};
    if (out->offsets.count < 0 || out->offsets.count > ints.count - MR_OFFLINE_HEADER_INTS)
        mr_flat_fail(flat, MR_INVALID, "its " MR_TFLITE_OFFLINE_PLAN " is cut short");
    return flat->status;
}

/* Copies only shorten lives. A node that is gone, or a new output, may lengthen one. */
static bool keeps_lifetimes(mr_tfl_file *file, const mr_block *block)
{
    const mr_tfl_subgraph subgraph = mr_tfl_subgraph_at(file, block->span.offset);
    int64_t kept = 0;
    for (int i = 0; i < block->node_count; i++)
        kept += block->nodes[i]->span.size > 0;
    bool same = kept == subgraph.operators.count && block->output_count == subgraph.outputs.count;
    for (int i = 0; same && i < block->output_count; i++) {
        const mr_span span = block->outputs[i]->span;
        same = span.size == 0 || span.offset == mr_flat_int_at(&file->flat, subgraph.outputs, i);
    }
    return same;
}

/* A result may have been given its operand's bytes, which are not those of a copy. */
static void release_readers_of_copies(int64_t *by_id, const mr_node *node)
{
    bool reads_copy = false;
    for (int i = 0; i < node->input_count; i++)
        reads_copy |= node->inputs[i] && node->inputs[i]->span.size == 0;
    if (!reads_copy || strcmp(node->domain, MR_TFLITE_CUSTOM_DOMAIN) == 0)
        return;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            by_id[node->outputs[i]->id] = -1;
}

mr_status mr_tfl_offline_read(mr_tfl_offline *out, mr_arena *arena, mr_tfl_file *file,
                              const mr_graph *graph)
{
    mr_flat *flat = &file->flat;
    if (find_plan(out, arena, file) != MR_OK || out->entry < 0)
        return flat->status;
    const int64_t count = file->subgraphs.count;
    out->firsts = mr_flat_allocate(flat, arena, count + 2, sizeof *out->firsts);
    out->by_id = mr_flat_allocate(flat, arena, graph->tensor_count, sizeof *out->by_id);
    if (!out->firsts || !out->by_id)
        return flat->status;
    for (int64_t i = 0; i < count; i++)
        out->firsts[i + 1] = out->firsts[i] + mr_tfl_subgraph_at(file, i).tensors.count;
    /* Older planners covered the first subgraph alone. */
    if (out->offsets.count != out->firsts[count] && out->offsets.count != out->firsts[1])
        return mr_flat_fail(flat, MR_INVALID,
                            "its " MR_TFLITE_OFFLINE_PLAN " has %" PRId64 " offsets for %" PRId64
                            " tensors",
                            out->offsets.count, out->firsts[count]);
    out->holds = true;
    for (int i = 0; i < graph->block_count; i++)
        out->holds &= keeps_lifetimes(file, graph->blocks[i]);
    MR_TRY(flat->status);
    for (int id = 0; id < graph->tensor_count; id++) {
        const mr_tensor *tensor = graph->tensors[id];
        const int64_t first = out->firsts[tensor->block->span.offset];
        out->by_id[id] = out->holds && tensor->span.size > 0
                             ? mr_plan_moved_to(tensor, mr_flat_int_at(flat, out->offsets,
                                                                       first + tensor->span.offset))
                             : -1;
    }
    for (int i = 0; i < graph->node_count; i++)
        release_readers_of_copies(out->by_id, graph->nodes[i]);
    return flat->status;
}

/* Arm's Vela compiler makes this operator of whole networks, and plans its inside too: its scratch
 * operands span the arena, and its results may take the bytes of its operands. */
static bool is_npu(const mr_node *node)
{
    return node && strcmp(node->domain, MR_TFLITE_CUSTOM_DOMAIN) == 0 &&
           strcmp(node->op, "ethos-u") == 0;
}

static void leave_out_scratch(int64_t *by_id, const mr_node *node)
{
    for (int slot = 0; is_npu(node) && slot < node->input_count; slot++)
        if (node->inputs[slot] && node->inputs[slot]->role == MR_ROLE_CONSTANT)
            by_id[node->inputs[slot]->id] = -1;
}

static bool can_be_checked(const mr_tensor *tensor)
{
    return !tensor->block->owner && tensor->value.kind == MR_DENSE &&
           mr_array_bytes(&tensor->value) >= 0;
}

static bool has_npu(const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        if (is_npu(graph->nodes[i]))
            return true;
    return false;
}

static int count_unchecked(const mr_tfl_offline *plan, const mr_graph *graph)
{
    int count = 0;
    for (int id = 0; id < graph->tensor_count; id++)
        count += plan->by_id[id] >= 0 && !can_be_checked(graph->tensors[id]);
    return count;
}

mr_status mr_tfl_embedded_plan(mr_plan *out, const mr_graph *graph, const mr_source *source,
                               mr_error *err)
{
    mr_tfl_file file;
    mr_tfl_offline plan;
    MR_TRY(mr_tfl_open(&file, source->files[0].stream, err));
    const mr_status status = mr_tfl_offline_read(&plan, &out->arena, &file, graph);
    if (status == MR_INVALID)
        return MR_OK; /* mr_tfl_offline_gaps reports it */
    MR_TRY(status);
    if (!plan.holds)
        return MR_OK;
    out->origin = MR_TFLITE_OFFLINE_PLAN;
    out->partial = true;
    out->owns_inputs = true; /* TFLite Micro's own planner frees them after their last reader */
    /* An NPU's commands hold addresses, and offsets that are not checked could be anywhere. */
    const bool pinned = has_npu(graph) || count_unchecked(&plan, graph) > 0;
    for (int i = 0; i < graph->node_count; i++)
        leave_out_scratch(plan.by_id, graph->nodes[i]);
    for (int id = 0; id < graph->tensor_count; id++) {
        const mr_tensor *tensor = graph->tensors[id];
        const mr_plan_entry entry = {.tensor = tensor->name,
                                     .of = tensor,
                                     .offset = plan.by_id[id],
                                     .size_bytes = mr_array_bytes(&tensor->value),
                                     .over_operands = is_npu(tensor->producer),
                                     .pinned = pinned};
        if (entry.offset >= 0 && can_be_checked(tensor) && entry.size_bytes > 0 &&
            !mr_plan_add(out, entry))
            return mr_no_memory(err);
    }
    return MR_OK;
}

mr_status mr_tfl_offline_gaps(mr_gaps *out, mr_tfl_file *file, const mr_graph *graph)
{
    mr_tfl_offline plan;
    MR_TRY(file->flat.status);
    const mr_status status = mr_tfl_offline_read(&plan, out->arena, file, graph);
    if (status == MR_INVALID) {
        const char *reason = mr_arena_format(
            out->arena, "the memory plan, which cannot be read: %s", file->flat.err->message);
        mr_gaps_add(out, (mr_gap){"unreadable-plan", .reason = reason});
        return MR_OK;
    }
    MR_TRY(status);
    if (!plan.holds)
        return MR_OK;
    if (has_npu(graph))
        mr_gaps_add(out,
                    (mr_gap){"plan", .reason =
                                         "the scratch tensors of ethos-u in " MR_TFLITE_OFFLINE_PLAN
                                         ", which that operator lays out itself"});
    const int count = count_unchecked(&plan, graph);
    if (count > 0)
        mr_gaps_add(
            out, (mr_gap){"plan",
                          .reason = mr_arena_format(
                              out->arena,
                              "%d of the offsets in " MR_TFLITE_OFFLINE_PLAN
                              ", whose tensors are outside the first subgraph or of unknown size",
                              count)});
    return MR_OK;
}
