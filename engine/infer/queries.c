/* Questions about an inferred graph: what the engine lacks for it, and where views lie. */
#include "engine/graph/entry.h"
#include "engine/infer/infer.h"
#include "engine/infer/inference.h"

/* A call on what inference found. Replaceable constants show no data. */
static mr_status open_inferred(mr_call *call, const mr_node *node, mr_arena *arena, mr_error *err)
{
    MR_TRY(mr_call_open(call, node, arena, err));
    call->scratch = arena;
    for (int i = 0; i < call->in_count; i++) {
        const mr_tensor *operand = node->inputs[i];
        call->in[i] = operand ? &operand->value : NULL;
        if (operand && operand->replaceable) {
            mr_array *hidden = mr_arena_copy(arena, &operand->value, sizeof *hidden);
            if (!hidden)
                return mr_no_memory(err);
            hidden->data = NULL;
            call->in[i] = hidden;
        }
    }
    for (int i = 0; i < call->out_count; i++)
        call->out[i] = node->outputs[i] ? &node->outputs[i]->value : NULL;
    return MR_OK;
}

bool mr_node_view(mr_layout *layout, const mr_node *node, int result)
{
    const mr_op *op = mr_op_find(node);
    if (!op || !op->view)
        return false;
    mr_arena arena = {0};
    mr_error ignored;
    mr_call call;
    bool known = open_inferred(&call, node, &arena, &ignored) == MR_OK &&
                 mr_call_output(&call, result) && call.out[result]->shape.rank >= 0;
    for (int i = 0; known && i < call.in_count; i++)
        known = !call.in[i] || call.in[i]->shape.rank >= 0;
    known = known && op->view(layout, &call, result);
    mr_arena_free(&arena);
    return known;
}

typedef struct lack_list {
    mr_text *out;
    mr_map seen;
    mr_arena arena;
} lack_list;

static void add_lack(lack_list *list, const char *line)
{
    if (mr_map_get(&list->seen, line))
        return;
    char *key = mr_arena_string(&list->arena, line);
    if (!key || !mr_map_put(&list->seen, &list->arena, key, key))
        list->out->failed = true;
    mr_text_format(list->out, "%s\n", line);
}

static void check_node(lack_list *list, const mr_node *node, mr_arena *scratch)
{
    mr_error lack;
    mr_call call;
    if (!node->domain[0] && node->opset > MR_NEWEST_OPSET) {
        mr_error_set(&lack, "opset %d (the newest known is %d)", node->opset, MR_NEWEST_OPSET);
        add_lack(list, lack.message);
        return;
    }
    mr_status status = open_inferred(&call, node, scratch, &lack);
    if (status == MR_OK)
        status = mr_call_supported(&call, &lack);
    if (status == MR_NO_MEMORY)
        list->out->failed = true;
    if (status != MR_UNSUPPORTED)
        return;
    if (call.op)
        mr_error_prefix(&lack, "%s", node->op);
    add_lack(list, lack.message);
}

static void check_boundary(lack_list *list, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        const mr_array *value = &tensors[i]->value;
        mr_error lack;
        if (value->kind == MR_OPAQUE)
            mr_error_set(&lack, "inputs and outputs other than tensors, sequences and optionals");
        else if (value->dtype != MR_DTYPE_UNKNOWN &&
                 !mr_dtype_in(value->dtype, MR_MOVABLE | MR_PACKED))
            mr_error_set(&lack, "inputs and outputs of type %s", mr_dtype_name(value->dtype));
        else
            continue;
        add_lack(list, lack.message);
    }
}

void mr_graph_unsupported(mr_text *out, const mr_graph *graph)
{
    lack_list list = {.out = out};
    mr_arena scratch = {0};
    for (int i = 0; i < graph->node_count && !mr_node_is_entry(graph->nodes[i]); i++) {
        if (!mr_node_is_constant(graph->nodes[i]))
            check_node(&list, graph->nodes[i], &scratch);
        mr_arena_reset(&scratch);
    }
    check_boundary(&list, graph->main->inputs, graph->main->input_count);
    check_boundary(&list, graph->main->outputs, graph->main->output_count);
    mr_arena_free(&scratch);
    mr_arena_free(&list.arena);
}
