/* What a picture shows: the nodes of the hazard's explanation, and one step of the graph around
 * them. */
#include "verify/report/picture.h"

#include "repo/db.h"

enum {
    MAX_CONTEXT_OPERANDS = 2
};

mr_status mr_buffers_find(int **out, mr_arena *arena, const mr_loaded_model *loaded, mr_error *err)
{
    const mr_graph *graph = loaded->graph;
    *out = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof **out);
    if (!*out)
        return mr_no_memory(err);
    mr_query q = mr_query_open(loaded->analysis.store,
                               "SELECT tensor_id, buffer_id FROM placement "
                               "WHERE analysis_id = ?1 AND tensor_id >= 0 AND tensor_id < ?2",
                               MR_ARGS(mr_int(loaded->analysis.id), mr_int(graph->tensor_count)));
    while (mr_query_next(&q)) {
        const int64_t id = mr_column_int(&q, 0);
        if (id >= 0 && id < graph->tensor_count)
            (*out)[id] = (int)mr_column_int(&q, 1);
    }
    return mr_query_close(&q, err);
}

bool mr_picture_shares(const mr_picture *picture, const mr_tensor *tensor)
{
    return picture->buffers[tensor->id] == picture->buffers[picture->finding->tensor->id];
}

/* The box of a node or, without one, of a tensor; -1 if there is none. */
static int find_box(const mr_picture *picture, const mr_node *node, const mr_tensor *tensor)
{
    for (int i = 0; i < picture->box_count; i++) {
        const mr_box *box = &picture->boxes[i];
        if (box->node == node && (node || box->tensor == tensor))
            return i;
    }
    return -1;
}

/* Gives -1 once the picture is full. */
static int add_box(mr_picture *picture, const mr_node *node, const mr_tensor *tensor,
                   mr_box_role role)
{
    int at = find_box(picture, node, tensor);
    if (at < 0 && picture->box_count == MR_MAX_BOXES)
        return -1;
    if (at < 0) {
        at = picture->box_count++;
        if (node && !tensor && node->output_count > 0)
            tensor = node->outputs[0];
        picture->boxes[at] = (mr_box){.node = node, .tensor = tensor};
    }
    if (role > picture->boxes[at].role)
        picture->boxes[at].role = role;
    return at;
}

static void add_arrow(mr_picture *picture, int from, int to, const mr_tensor *tensor)
{
    if (from < 0 || to < 0 || from == to || picture->arrow_count == MR_MAX_ARROWS)
        return;
    for (int i = 0; i < picture->arrow_count; i++)
        if (picture->arrows[i].from == from && picture->arrows[i].to == to)
            return;
    picture->arrows[picture->arrow_count++] = (mr_arrow){.from = from, .to = to, .tensor = tensor};
}

static void add_arrows(mr_picture *picture, int to, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i])
            add_arrow(picture, find_box(picture, tensors[i]->producer, tensors[i]), to, tensors[i]);
}

/* Weights are left out unless the hazard is about them. */
static void add_context(mr_picture *picture, mr_box box)
{
    int operands = 0;
    for (int slot = 0; slot < box.node->input_count && operands < MAX_CONTEXT_OPERANDS; slot++) {
        const mr_tensor *operand = box.node->inputs[slot];
        if (!operand)
            continue;
        const bool is_origin = !operand->producer && mr_picture_shares(picture, operand);
        if (operand->role == MR_ROLE_CONSTANT && !is_origin)
            continue;
        add_box(picture, operand->producer, operand, is_origin ? MR_BOX_ORIGIN : MR_BOX_CONTEXT);
        operands++;
    }
    const mr_node *next = box.tensor ? picture->lives[box.tensor->id].first_reader : NULL;
    if (next && box.role >= MR_BOX_READER)
        add_box(picture, next, NULL, MR_BOX_CONTEXT);
}

void mr_picture_choose(mr_picture *out)
{
    static const mr_box_role roles[] = {[MR_EVENT_DEFINES] = MR_BOX_ORIGIN,
                                        [MR_EVENT_SHARES] = MR_BOX_VIEW,
                                        [MR_EVENT_WRITES] = MR_BOX_WRITER,
                                        [MR_EVENT_NEEDS] = MR_BOX_READER};
    const mr_finding *finding = out->finding;
    const mr_tensor *victim = finding->victim;
    const int holder = add_box(out, victim->producer, victim, MR_BOX_ORIGIN);
    add_box(out, finding->tensor->producer, finding->tensor, MR_BOX_ORIGIN);
    const int writer = add_box(out, finding->node, NULL, MR_BOX_WRITER);
    int reader = -1;
    for (size_t i = 0; i < finding->event_count; i++) {
        const mr_event *event = &finding->events[i];
        if (event->role == MR_EVENT_NEEDS) {
            reader = add_box(out, event->node, NULL, MR_BOX_READER);
            if (reader >= 0 && !event->node)
                out->boxes[reader].outside = event;
        } else if (event->node) {
            add_box(out, event->node, NULL, roles[event->role]);
        }
    }
    const int explained = out->box_count;
    for (int i = 0; i < explained; i++)
        if (out->boxes[i].node)
            add_context(out, out->boxes[i]);

    add_arrow(out, holder, reader, victim);
    for (int i = 0; i < out->box_count; i++) {
        const mr_node *node = out->boxes[i].node;
        if (node) {
            add_arrows(out, i, node->inputs, node->input_count);
            add_arrows(out, i, node->captures, node->capture_count);
        }
    }
    add_arrow(out, writer, reader, NULL);
}
