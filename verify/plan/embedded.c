#include "verify/plan/embedded.h"

#include <string.h>

#include "base/checked.h"
#include "import/tflite/tflite.h"

/* Arm's Vela compiler makes this operator of whole networks, and plans its inside too: its scratch
 * operands span the arena, and its results may take the bytes of its operands. */
static bool is_npu(const mr_node *node)
{
    return node && strcmp(node->domain, MR_TFLITE_CUSTOM_DOMAIN) == 0 &&
           strcmp(node->op, "ethos-u") == 0;
}

static void leave_out_scratch(int64_t *offsets, const mr_node *node)
{
    for (int slot = 0; is_npu(node) && slot < node->input_count; slot++)
        if (node->inputs[slot] && node->inputs[slot]->role == MR_ROLE_CONSTANT)
            offsets[node->inputs[slot]->id] = -1;
}

/* A result that the runtime places shares with nothing, not even as a view, so it is given bytes of
 * its own beyond all that the file can name. */
static mr_status fill_plan(mr_plan *plan, int64_t *offsets, const mr_graph *graph, mr_error *err)
{
    int64_t beyond = (int64_t)1 << 40;
    for (int i = 0; i < graph->node_count; i++)
        leave_out_scratch(offsets, graph->nodes[i]);
    for (int id = 0; id < graph->tensor_count; id++) {
        const mr_tensor *tensor = graph->tensors[id];
        mr_plan_entry entry = {.tensor = tensor->name,
                               .offset = offsets[id] < 0 ? beyond : offsets[id],
                               .size_bytes = mr_array_bytes(&tensor->value)};
        if (tensor->block->owner || tensor->value.kind != MR_DENSE || entry.size_bytes <= 0 ||
            (offsets[id] < 0 && tensor->role != MR_ROLE_RESULT))
            continue;
        if (offsets[id] < 0 && !mr_add(&beyond, beyond, entry.size_bytes))
            return mr_fail(err, MR_LIMIT, "its tensors are too large for any arena");
        if (!mr_plan_add(plan, entry))
            return mr_no_memory(err);
    }
    return MR_OK;
}

static mr_status read_offsets(int64_t **out, mr_loaded_model *loaded, mr_error *err)
{
    mr_source stored = {0};
    const mr_source *source = loaded->store ? &stored : &loaded->source;
    mr_status status =
        loaded->store ? mr_version_source(&stored, loaded->store, loaded->version.id, err) : MR_OK;
    if (status == MR_OK && source->count > 0)
        status = mr_tflite_offline_offsets(out, &loaded->arena, loaded->graph,
                                           source->files[0].stream, err);
    mr_source_close(&stored);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "%s", loaded->label);
}

mr_status mr_plan_check_embedded(mr_plan_finding **out, size_t *count, const char **name,
                                 mr_loaded_model *loaded, mr_error *err)
{
    int64_t *offsets = NULL;
    *count = 0;
    *name = NULL;
    if (strcmp(loaded->graph->format, "tflite") == 0)
        MR_TRY(read_offsets(&offsets, loaded, err));
    if (!offsets)
        return MR_OK;
    mr_plan plan = {.origin = *name = MR_TFLITE_OFFLINE_PLAN, .partial = true};
    size_t found = 0;
    mr_status status = fill_plan(&plan, offsets, loaded->graph, err);
    if (status == MR_OK)
        status =
            mr_plan_check(out, &found, &loaded->arena, &plan, loaded->graph, loaded->target, err);
    mr_plan_free(&plan);
    for (size_t i = 0; status == MR_OK && i < found; i++)
        if (!is_npu((*out)[i].node) || (*out)[i].reader != (*out)[i].node)
            (*out)[(*count)++] = (*out)[i];
    return status;
}
