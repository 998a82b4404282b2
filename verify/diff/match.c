/* Nodes are paired in rounds, surest evidence first: the whole structure around a node, then its
 * weights, then its name with the structure on one side. Pairs then spread along the edges, and
 * what is left is paired by name and at last by its result's type alone. Structure is summed up in
 * two hashes, of all that lies upstream and downstream. Both see through Copy nodes, so that a
 * repair shows as its copies and nothing else. */
#include "verify/diff/match.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "repo/digest.h"

/* What goes into a node's key, besides its operator. */
enum {
    UPSTREAM = 1,
    DOWNSTREAM = 2,
    WEIGHTS = 4,
    NAME = 8,
    RESULT_TYPE = 16,
    SPREAD = 32 /* not a key: follow the edges */
};

static const int rounds[] = {
    UPSTREAM | DOWNSTREAM, WEIGHTS, NAME | UPSTREAM, NAME | DOWNSTREAM, SPREAD, NAME, SPREAD,
    RESULT_TYPE,           SPREAD};

typedef struct traits {
    uint64_t op;
    uint64_t upstream;
    uint64_t downstream;
    uint64_t weights; /* 0 if it has no large ones */
} traits;

typedef struct candidate {
    uint64_t key;
    const mr_node *node;
} candidate;

typedef struct candidates {
    candidate *items;
    size_t count;
} candidates;

typedef struct side {
    mr_match_side *partners;
    traits *traits;      /* by position */
    candidates *readers; /* by tensor id, keyed by operator and slot */
    candidates pool;
} side;

typedef struct matcher {
    mr_match *match;
    side a;
    side b;
    const mr_node **paired; /* nodes of `a`, in the order in which they found partners */
    size_t paired_count;
    size_t spread_count;
} matcher;

static uint64_t mix(uint64_t a, uint64_t b)
{
    const uint64_t both[] = {a, b};
    return mr_checksum(both, sizeof both);
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return mix(hash, mr_checksum(text, strlen(text)));
}

static const mr_tensor *copied_by(const mr_node *node)
{
    return node && mr_node_is_copy(node) && node->input_count > 0 ? node->inputs[0] : NULL;
}

const mr_tensor *mr_before_copies(const mr_tensor *tensor)
{
    while (tensor && copied_by(tensor->producer))
        tensor = copied_by(tensor->producer);
    return tensor;
}

static uint64_t upstream_of(const side *s, const mr_tensor *tensor)
{
    if (!tensor || tensor->role == MR_ROLE_CONSTANT)
        return tensor != NULL;
    return mix(tensor->producer ? s->traits[tensor->producer->position].upstream : 0,
               (uint64_t)tensor->slot);
}

/* The start of a weight tells it from others well enough. */
static mr_status mix_weight(uint64_t *hash, const mr_tensor *tensor, mr_error *err)
{
    uint8_t start[256];
    if (!tensor || tensor->role != MR_ROLE_CONSTANT ||
        tensor->weight.size_bytes < (int64_t)sizeof start)
        return MR_OK;
    MR_TRY(mr_weight_read(start, &tensor->weight, 0, sizeof start, err));
    *hash = mix(*hash, mr_checksum(start, sizeof start));
    return MR_OK;
}

static mr_status hash_upstream(side *s, mr_arena *arena, const mr_node *node, mr_error *err)
{
    traits *own = &s->traits[node->position];
    own->op = mix_text(mix_text(0, node->op), node->domain);
    own->upstream = own->op;
    for (int slot = 0; slot < node->input_count; slot++) {
        const mr_tensor *operand = mr_before_copies(node->inputs[slot]);
        own->upstream = mix(own->upstream, upstream_of(s, operand));
        MR_TRY(mix_weight(&own->weights, operand, err));
        if (!operand)
            continue;
        candidates *readers = &s->readers[operand->id];
        if (!mr_arena_grow(arena, &readers->items, readers->count, sizeof(candidate)))
            return mr_no_memory(err);
        readers->items[readers->count++] = (candidate){mix(own->op, (uint64_t)slot), node};
    }
    return MR_OK;
}

/* Uses are summed, since they have no order. */
static void add_uses(side *s, uint64_t user, mr_tensor *const *tensors, int count)
{
    for (int slot = 0; slot < count; slot++) {
        const mr_tensor *tensor = mr_before_copies(tensors[slot]);
        if (tensor && tensor->producer)
            s->traits[tensor->producer->position].downstream +=
                mix(mix(user, (uint64_t)slot), (uint64_t)tensor->slot);
    }
}

static mr_status hash_graph(side *s, mr_arena *arena, mr_match_side *partners, mr_error *err)
{
    const mr_graph *graph = partners->graph;
    const size_t nodes = (size_t)graph->node_count;
    s->partners = partners;
    s->traits = mr_arena_alloc(arena, nodes, sizeof(traits));
    s->readers = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(candidates));
    s->pool.items = mr_arena_alloc(arena, nodes, sizeof(candidate));
    if (!s->traits || !s->readers || !s->pool.items)
        return mr_no_memory(err);
    for (size_t i = 0; i < nodes; i++)
        MR_TRY(hash_upstream(s, arena, graph->nodes[i], err));
    for (int id = 0; id < graph->block_count; id++)
        add_uses(s, id == 0, graph->blocks[id]->outputs, graph->blocks[id]->output_count);
    for (size_t i = nodes; i-- > 0;)
        if (!copied_by(graph->nodes[i]))
            add_uses(s, mix(s->traits[i].op, s->traits[i].downstream), graph->nodes[i]->inputs,
                     graph->nodes[i]->input_count);
    return MR_OK;
}

void mr_match_tensors(mr_match *match, const mr_tensor *a, const mr_tensor *b)
{
    if (!a || !b || match->a.tensors[a->id] || match->b.tensors[b->id])
        return;
    match->a.tensors[a->id] = b;
    match->b.tensors[b->id] = a;
}

static bool is_free(const side *s, const mr_node *node)
{
    return node && !s->partners->nodes[node->position];
}

static void pair(matcher *m, const mr_node *a, const mr_node *b)
{
    if (!is_free(&m->a, a) || !is_free(&m->b, b) || strcmp(a->op, b->op) != 0 ||
        strcmp(a->domain, b->domain) != 0)
        return;
    m->match->a.nodes[a->position] = b;
    m->match->b.nodes[b->position] = a;
    m->paired[m->paired_count++] = a;
    for (int slot = 0; slot < a->output_count && slot < b->output_count; slot++)
        mr_match_tensors(m->match, a->outputs[slot], b->outputs[slot]);
}

static int by_key_and_position(const void *left, const void *right)
{
    const candidate *a = left;
    const candidate *b = right;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->node->position - b->node->position;
}

/* Pairs free nodes whose keys are equal, in execution order where there are several. */
static void pair_equal(matcher *m, candidates a, candidates b)
{
    if (a.count == 0 || b.count == 0)
        return;
    qsort(a.items, a.count, sizeof(candidate), by_key_and_position);
    qsort(b.items, b.count, sizeof(candidate), by_key_and_position);
    for (size_t i = 0, k = 0; i < a.count && k < b.count;) {
        if (!is_free(&m->a, a.items[i].node) || a.items[i].key < b.items[k].key)
            i++;
        else if (!is_free(&m->b, b.items[k].node) || b.items[k].key < a.items[i].key)
            k++;
        else
            pair(m, a.items[i++].node, b.items[k++].node);
    }
}

static candidates keyed_by(side *s, int evidence)
{
    const mr_graph *graph = s->partners->graph;
    s->pool.count = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        const traits *own = &s->traits[i];
        if (!is_free(s, node) || (evidence & WEIGHTS && !own->weights))
            continue;
        uint64_t key = mix(own->op, evidence & WEIGHTS ? own->weights : 0);
        key = mix(key, evidence & UPSTREAM ? own->upstream : 0);
        key = mix(key, evidence & DOWNSTREAM ? own->downstream : 0);
        if (evidence & NAME)
            key = mix_text(key, mr_node_label(node));
        if (evidence & RESULT_TYPE && node->output_count > 0 && node->outputs[0])
            key = mix_text(key, mr_array_label(&node->outputs[0]->value).text);
        s->pool.items[s->pool.count++] = (candidate){key, node};
    }
    return s->pool;
}

static void pair_producers(matcher *m, mr_tensor *const *a, mr_tensor *const *b, int64_t count)
{
    for (int slot = 0; slot < count; slot++)
        if (a[slot] && b[slot])
            pair(m, mr_before_copies(a[slot])->producer, mr_before_copies(b[slot])->producer);
}

static void pair_readers(matcher *m, mr_tensor *const *tensors, int count)
{
    for (int slot = 0; slot < count; slot++) {
        const mr_tensor *partner = tensors[slot] ? m->match->a.tensors[tensors[slot]->id] : NULL;
        if (partner)
            pair_equal(m, m->a.readers[tensors[slot]->id], m->b.readers[partner->id]);
    }
}

static void spread_into(matcher *m, const mr_block *a, const mr_block *b)
{
    for (int slot = 0; a->owner && slot < a->input_count && slot < b->input_count; slot++)
        mr_match_tensors(m->match, a->inputs[slot], b->inputs[slot]);
    pair_readers(m, a->inputs, a->input_count);
    pair_producers(m, a->outputs, b->outputs, mr_min(a->output_count, b->output_count));
}

static void spread(matcher *m)
{
    spread_into(m, m->match->a.graph->main, m->match->b.graph->main);
    while (m->spread_count < m->paired_count) {
        const mr_node *a = m->paired[m->spread_count++];
        const mr_node *b = m->match->a.nodes[a->position];
        pair_producers(m, a->inputs, b->inputs, mr_min(a->input_count, b->input_count));
        pair_readers(m, a->outputs, a->output_count);
        for (const mr_attr *attr = a->attrs; attr && attr < a->attrs + a->attr_count; attr++)
            if (attr->block && mr_node_block(b, attr->name))
                spread_into(m, attr->block, mr_node_block(b, attr->name));
    }
}

int *mr_match_slots(mr_arena *arena, mr_tensor *const *a, int a_count, mr_tensor *const *b,
                    int b_count)
{
    int *slots = mr_arena_alloc(arena, (size_t)a_count, sizeof *slots);
    bool *taken = mr_arena_alloc(arena, (size_t)b_count, sizeof *taken);
    if (!slots || !taken)
        return NULL;
    mr_map by_name = {0};
    for (int k = b_count; k-- > 0;)
        if (!mr_map_put(&by_name, arena, b[k]->name, &taken[k]))
            return NULL;
    for (int i = 0; i < a_count; i++) {
        bool *found = i < b_count && strcmp(a[i]->name, b[i]->name) == 0
                          ? &taken[i]
                          : mr_map_get(&by_name, a[i]->name);
        slots[i] = found && !*found ? (int)(found - taken) : -1;
        if (found)
            *found = true;
    }
    for (int i = 0; i < a_count && i < b_count; i++)
        if (slots[i] < 0 && !taken[i])
            slots[i] = i;
    return slots;
}

static bool make_side(mr_match_side *out, mr_arena *arena, const mr_graph *graph)
{
    *out = (mr_match_side){graph, mr_arena_alloc(arena, (size_t)graph->node_count, sizeof(void *)),
                           mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(void *))};
    return out->nodes && out->tensors;
}

static mr_status match_in(mr_match *match, mr_arena *scratch, mr_error *err)
{
    const mr_block *a = match->a.graph->main;
    const mr_block *b = match->b.graph->main;
    matcher m = {.match = match};
    m.paired = mr_arena_alloc(scratch, (size_t)match->a.graph->node_count, sizeof(void *));
    const int *slots =
        mr_match_slots(scratch, a->inputs, a->input_count, b->inputs, b->input_count);
    if (!m.paired || !slots)
        return mr_no_memory(err);
    for (int i = 0; i < a->input_count; i++)
        if (slots[i] >= 0)
            mr_match_tensors(match, a->inputs[i], b->inputs[slots[i]]);
    MR_TRY(hash_graph(&m.a, scratch, &match->a, err));
    MR_TRY(hash_graph(&m.b, scratch, &match->b, err));
    for (size_t i = 0; i < MR_COUNT(rounds); i++) {
        if (rounds[i] == SPREAD)
            spread(&m);
        else
            pair_equal(&m, keyed_by(&m.a, rounds[i]), keyed_by(&m.b, rounds[i]));
    }
    return MR_OK;
}

mr_status mr_match_graphs(mr_match *out, mr_arena *arena, const mr_graph *a, const mr_graph *b,
                          mr_error *err)
{
    if (!make_side(&out->a, arena, a) || !make_side(&out->b, arena, b))
        return mr_no_memory(err);
    mr_arena scratch = {0};
    const mr_status status = match_in(out, &scratch, err);
    mr_arena_free(&scratch);
    return status;
}
