/* The plan of a stored version, and what its check cannot see. */
#include <string.h>

#include "base/checked.h"
#include "engine/graph/entry.h"
#include "import/pte/reader.h"

enum {
    /* XNNPACK reads past the end of its operands, so the exporter leaves this after the last. */
    XNNPACK_PADDING_BYTES = 64
};

/* The graph's tensors by the ids that they have in `fresh`; NULL unless the two are alike. */
static const mr_tensor **match(mr_pte_reader *r, const mr_graph *graph, const mr_graph *fresh)
{
    const size_t count = (size_t)fresh->tensor_count;
    const mr_tensor **tensors =
        (const mr_tensor **)mr_arena_alloc(&r->program.arena, count, sizeof(mr_tensor *));
    if (!mr_pte_check(r, tensors) || !tensors || graph->tensor_count != fresh->tensor_count ||
        graph->node_count != fresh->node_count ||
        graph->main->output_count != fresh->main->output_count)
        return NULL;
    for (size_t id = 0; id < count; id++) {
        const mr_tensor *tensor = graph->tensors[id];
        const int64_t old = tensor->span.offset;
        if (tensor->span.size <= 0 || tensor->span.size > MR_PTE_MAX_BYTES ||
            !mr_within(old, 1, (int64_t)count) || tensors[old] ||
            tensor->role != fresh->tensors[old]->role ||
            strcmp(tensor->name, fresh->tensors[old]->name) != 0)
            return NULL;
        tensors[old] = tensor;
    }
    return tensors;
}

static bool methods_have_state(const mr_pte_reader *r)
{
    return r->state_count > 0 &&
           r->states[0].initial->block != r->states[r->state_count - 1].initial->block;
}

static void adopt(mr_plan *plan, const mr_pte_reader *r, const mr_tensor *const *tensors)
{
    for (size_t i = 0; methods_have_state(r) && i < r->state_count; i++)
        plan->entries[r->facts[r->states[i].initial->id].entry].pinned = true;
    for (mr_plan_entry *entry = plan->entries; entry && entry < plan->entries + plan->count;
         entry++) {
        entry->of = tensors[entry->of->id];
        entry->pinned |= r->has_copy_free_kernels || r->unread;
        if (entry->arena < 0 || mr_plan_moved_to(entry->of, -1) < 0)
            continue;
        int64_t *size_bytes = &plan->arenas[entry->arena].size_bytes;
        entry->offset = mr_plan_moved_to(entry->of, -1);
        const int64_t end =
            entry->offset + entry->size_bytes + (r->has_xnnpack ? XNNPACK_PADDING_BYTES : 0);
        if (end > *size_bytes)
            *size_bytes = mr_plan_aligned(end);
    }
    plan->origin = "ExecutionPlan";
    plan->is_explicit = true;
}

mr_status mr_pte_read_plan(mr_pte_reader *r, mr_plan *out, const mr_graph *graph,
                           const mr_source *source, mr_error *err)
{
    *r = (mr_pte_reader){0};
    mr_graph *fresh = NULL;
    MR_TRY(mr_graph_new(&fresh, graph->format, err));
    MR_TRY(mr_pte_read(r, fresh, out, source->files[0].stream, err));
    MR_TRY(mr_graph_finish(fresh, err));
    const mr_tensor **tensors = match(r, graph, fresh);
    if (tensors)
        adopt(out, r, tensors);
    return r->program.flat.status;
}

void mr_pte_close_plan(mr_pte_reader *r)
{
    mr_graph_free(r->graph);
    mr_arena_free(&r->program.arena);
}

mr_status mr_pte_embedded_plan(mr_plan *out, const mr_graph *graph, const mr_source *source,
                               mr_error *err)
{
    mr_pte_reader r;
    const mr_status status = mr_pte_read_plan(&r, out, graph, source, err);
    mr_pte_close_plan(&r);
    return status;
}

/* PyTorch's own kernels say by their names what they write. */
static bool is_custom(const mr_node *node)
{
    static const char *const namespaces[] = {
        "aten::", "executorch_prim::", "dim_order_ops::", "quantized_decomposed::"};
    for (size_t i = 0; i < MR_COUNT(namespaces); i++)
        if (strncmp(node->op, namespaces[i], strlen(namespaces[i])) == 0)
            return false;
    return !node->added && strcmp(node->domain, MR_PTE_DOMAIN) == 0;
}

static void add_opaque_calls(mr_gaps *out, const mr_graph *graph)
{
    mr_map seen = {0};
    for (int i = 0; i < graph->node_count && !out->failed; i++) {
        const mr_node *node = graph->nodes[i];
        const char *backend = mr_node_string(node, "backend", NULL);
        if (!is_custom(node) || mr_map_get(&seen, backend ? backend : node->op))
            continue;
        out->failed |= !mr_map_put(&seen, out->arena, backend ? backend : node->op, out);
        const char *reason =
            backend ? mr_arena_format(out->arena,
                                      "the inside of the delegate %s, which plans its own memory, "
                                      "and is taken to leave its operands alone",
                                      backend)
                    : mr_arena_format(out->arena,
                                      "the inside of %s, which is taken to write only what it "
                                      "returns",
                                      node->op);
        mr_gaps_add(out, (mr_gap){backend ? "delegate" : "operator", .reason = reason});
    }
}

static void add_state_gaps(mr_gaps *out, const mr_pte_reader *r)
{
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < r->state_count; i++)
        if (mr_pte_is_unwritten(r, &r->states[i]) && count++ == 0)
            first = r->states[i].initial->name;
    const char *more = count > 1 ? mr_arena_format(out->arena, " and %zu more", count - 1) : "";
    if (count > 0)
        mr_gaps_add(out, (mr_gap){"state", .reason = mr_arena_format(
                                               out->arena,
                                               "whether an update is missing for the state %s%s, "
                                               "which nothing is seen to write",
                                               first, more ? more : "")});
    if (methods_have_state(r))
        mr_gaps_add(out, (mr_gap){"state", .reason = "state across methods; each is taken to have "
                                                     "arenas of its own"});
}

mr_status mr_pte_gaps(mr_gaps *out, const mr_graph *graph, const mr_source *source, mr_error *err)
{
    mr_pte_reader r;
    mr_plan plan = {0};
    const mr_status status = mr_pte_read_plan(&r, &plan, graph, source, err);
    if (status == MR_OK && !plan.origin)
        mr_gaps_add(out, (mr_gap){"plan", .reason = "a memory plan, since the one in the file is "
                                                    "not for this graph"});
    if (status == MR_OK && r.has_copy_free_kernels)
        mr_gaps_add(out, (mr_gap){"plan", .reason = "whether the operands of kernels that end in "
                                                    "_nop are where those expect them"});
    if (status == MR_OK && r.unread)
        mr_gaps_add(out,
                    (mr_gap){"plan", .reason = mr_arena_format(
                                         out->arena,
                                         "whether a view was meant to show %s, which nothing reads",
                                         r.unread->name)});
    if (status == MR_OK) {
        add_opaque_calls(out, graph);
        add_state_gaps(out, &r);
    }
    mr_pte_close_plan(&r);
    mr_plan_free(&plan);
    return status;
}
