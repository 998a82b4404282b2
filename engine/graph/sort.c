/* Kahn's algorithm with a heap of file positions. A node depends on the producers of its operands
 * and of everything that its bodies capture. */
#include "engine/graph/sort.h"

typedef struct edge {
    struct edge *next;
    int reader;
} edge;

typedef struct vertex {
    mr_node *node;
    edge *readers;
    int64_t waits; /* for this many edges */
    int blocker;   /* after a failure: a node that it still waits for */
} vertex;

typedef struct sorter {
    mr_arena arena;
    mr_block *block;
    vertex *vertices; /* by file position, which is kept in mr_node.position meanwhile */
    int *heap;
    int heap_count;
} sorter;

static void push(sorter *s, int value)
{
    int at = s->heap_count++;
    for (; at > 0 && s->heap[(at - 1) / 2] > value; at = (at - 1) / 2)
        s->heap[at] = s->heap[(at - 1) / 2];
    s->heap[at] = value;
}

static int pop(sorter *s)
{
    const int least = s->heap[0];
    const int last = s->heap[--s->heap_count];
    int at = 0;
    for (int child = 1; child < s->heap_count; at = child, child = 2 * at + 1) {
        child += child + 1 < s->heap_count && s->heap[child + 1] < s->heap[child];
        if (last <= s->heap[child])
            break;
        s->heap[at] = s->heap[child];
    }
    s->heap[at] = last;
    return least;
}

static bool add_edges(sorter *s, int reader, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++) {
        const mr_node *producer = tensors[i] ? tensors[i]->producer : NULL;
        if (!producer || producer->block != s->block)
            continue;
        vertex *from = &s->vertices[producer->position];
        edge *e = mr_arena_alloc(&s->arena, 1, sizeof *e);
        if (!e)
            return false;
        *e = (edge){from->readers, reader};
        from->readers = e;
        s->vertices[reader].waits++;
    }
    return true;
}

/* `node` is the reader itself or lies in one of its bodies. */
static bool add_node_edges(sorter *s, int reader, const mr_node *node)
{
    bool ok = add_edges(s, reader, node->inputs, node->input_count);
    for (int i = 0; ok && i < node->attr_count; i++) {
        const mr_block *body = node->attrs[i].block;
        if (!body)
            continue;
        ok = add_edges(s, reader, body->outputs, body->output_count);
        for (int k = 0; ok && k < body->node_count; k++)
            ok = add_node_edges(s, reader, body->nodes[k]);
    }
    return ok;
}

/* Every node that is left waits for another, so going back far enough ends within a cycle. */
static mr_status report_cycle(sorter *s, mr_error *err)
{
    const int count = s->block->node_count;
    int at = 0;
    for (int i = 0; i < count; i++) {
        if (s->vertices[i].waits == 0)
            continue;
        at = i;
        for (const edge *e = s->vertices[i].readers; e; e = e->next)
            s->vertices[e->reader].blocker = i;
    }
    for (int i = 0; i < count; i++)
        at = s->vertices[at].blocker;
    const mr_node *node = s->vertices[at].node;
    const mr_node *blocker = s->vertices[s->vertices[at].blocker].node;
    return mr_fail(
        err, MR_INVALID,
        "the graph has a cycle: node '%s' (%s) needs node '%s' (%s), which depends on it",
        mr_node_label(node), node->op, mr_node_label(blocker), blocker->op);
}

static mr_status sort_block(bool *moved, sorter *s, mr_error *err)
{
    mr_node **nodes = s->block->nodes;
    const int count = s->block->node_count;
    s->vertices = mr_arena_alloc(&s->arena, (size_t)count, sizeof *s->vertices);
    s->heap = mr_arena_alloc(&s->arena, (size_t)count, sizeof *s->heap);
    if (!s->vertices || !s->heap)
        return mr_no_memory(err);
    for (int i = 0; i < count; i++) {
        s->vertices[i].node = nodes[i];
        nodes[i]->position = i;
    }
    for (int i = 0; i < count; i++) {
        if (!add_node_edges(s, i, nodes[i]))
            return mr_no_memory(err);
        if (s->vertices[i].waits == 0)
            push(s, i);
    }
    for (int placed = 0; placed < count; placed++) {
        if (s->heap_count == 0)
            return report_cycle(s, err);
        const int next = pop(s);
        *moved |= next != placed;
        nodes[placed] = s->vertices[next].node;
        for (const edge *e = s->vertices[next].readers; e; e = e->next)
            if (--s->vertices[e->reader].waits == 0)
                push(s, e->reader);
    }
    return MR_OK;
}

mr_status mr_sort_nodes(bool *moved, mr_graph *graph, mr_error *err)
{
    sorter s = {0};
    mr_status status = MR_OK;
    *moved = false;
    for (int i = 0; status == MR_OK && i < graph->block_count; i++) {
        mr_arena_reset(&s.arena);
        s.block = graph->blocks[i];
        status = sort_block(moved, &s, err);
    }
    mr_arena_free(&s.arena);
    return status;
}
