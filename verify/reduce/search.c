/* The search keeps two sets whose union is known to fail: nodes that the failure needs, and a list
 * of candidates. The shortest prefix of that list which still fails ends with a needed node, and
 * whatever follows it can go.
 *
 * In execution order, bisection finds the node where the failure first shows. The others that a
 * sharing bug needs (the writer, a view, the node that made the buffer) are its neighbours in the
 * graph however far away they run, so the list is then sorted by distance and searched from its
 * near end in doubling steps. */
#include "verify/reduce/search.h"

#include <string.h>

typedef struct search {
    mr_trials *trials;
    const mr_graph *graph;
    bool *needed; /* by position */
    const mr_node **candidates;
    size_t count;
    bool *tried; /* by position */
    mr_arena arena;
} search;

static mr_status fails_with(bool *out, search *s, size_t length, mr_error *err)
{
    memcpy(s->tried, s->needed, (size_t)s->graph->node_count * sizeof(bool));
    for (size_t i = 0; i < length; i++)
        s->tried[s->candidates[i]->position] = true;
    return mr_trial_fails(out, s->trials, s->tried, err);
}

/* Cuts the list to its shortest failing prefix, given that those shorter than `least` pass. */
static mr_status bisect(search *s, size_t least, mr_error *err)
{
    while (least < s->count) {
        const size_t middle = least + (s->count - least) / 2;
        bool fails;
        MR_TRY(fails_with(&fails, s, middle, err));
        if (fails)
            s->count = middle;
        else
            least = middle + 1;
    }
    return MR_OK;
}

static mr_status gallop(search *s, mr_error *err)
{
    size_t least = 0;
    for (size_t length = 0; length < s->count; length = length ? 2 * length : 2) {
        bool fails;
        MR_TRY(fails_with(&fails, s, length, err));
        if (fails)
            s->count = length;
        else
            least = length + 1;
    }
    return bisect(s, least, err);
}

/* What a node reads, and then its results. Some may be NULL. */
static const mr_tensor *tensor_of(const mr_node *node, int index)
{
    const int reads = mr_node_read_count(node);
    return index < reads ? mr_node_read(node, index) : node->outputs[index - reads];
}

static int tensor_count_of(const mr_node *node)
{
    return mr_node_read_count(node) + node->output_count;
}

typedef struct tensor_user {
    const mr_node *node;
    struct tensor_user *next;
} tensor_user;

/* For each tensor, the candidates that read or make it, in execution order. */
static tensor_user **list_users(search *s)
{
    tensor_user **lists =
        mr_arena_alloc(&s->arena, (size_t)s->graph->tensor_count, sizeof(tensor_user *));
    for (size_t i = s->count; lists && i-- > 0;) {
        const mr_node *node = s->candidates[i];
        for (int k = 0; k < tensor_count_of(node); k++) {
            const mr_tensor *tensor = tensor_of(node, k);
            if (!tensor)
                continue;
            tensor_user *entry = mr_arena_alloc(&s->arena, 1, sizeof *entry);
            if (!entry)
                return NULL;
            *entry = (tensor_user){node, lists[tensor->id]};
            lists[tensor->id] = entry;
        }
    }
    return lists;
}

/* Breadth first from `start` through shared tensors. Weights that many nodes use would make all of
 * them neighbours, so nodes that are reached only through a weight come last, with the rest. */
static mr_status sort_by_distance(search *s, const mr_node *start, mr_error *err)
{
    tensor_user **users = list_users(s);
    const mr_node **queue = mr_arena_alloc(&s->arena, s->count + 1, sizeof(mr_node *));
    bool *queued = mr_arena_alloc(&s->arena, (size_t)s->graph->node_count, sizeof(bool));
    if (!users || !queue || !queued)
        return mr_no_memory(err);
    size_t length = 0;
    queue[length++] = start;
    for (size_t next = 0; next < length; next++) {
        for (int k = 0; k < tensor_count_of(queue[next]); k++) {
            const mr_tensor *tensor = tensor_of(queue[next], k);
            if (!tensor || tensor->role == MR_ROLE_CONSTANT)
                continue;
            for (const tensor_user *t = users[tensor->id]; t; t = t->next) {
                if (!queued[t->node->position])
                    queue[length++] = t->node;
                queued[t->node->position] = true;
            }
            users[tensor->id] = NULL;
        }
    }
    for (size_t i = s->count; i-- > 0;)
        if (!queued[s->candidates[i]->position])
            queue[length++] = s->candidates[i];
    s->candidates = queue + 1;
    return MR_OK;
}

static const mr_node *take_last(search *s)
{
    const mr_node *last = s->candidates[--s->count];
    s->needed[last->position] = true;
    return last;
}

static mr_status shrink(search *s, bool *kept, mr_error *err)
{
    const mr_block *main = s->graph->main;
    const size_t node_count = (size_t)s->graph->node_count;
    s->needed = mr_arena_alloc(&s->arena, node_count, sizeof(bool));
    s->tried = mr_arena_alloc(&s->arena, node_count, sizeof(bool));
    s->candidates = mr_arena_alloc(&s->arena, node_count, sizeof(mr_node *));
    if (!s->needed || !s->tried || !s->candidates)
        return mr_no_memory(err);
    for (int i = 0; i < main->node_count; i++)
        if (kept[main->nodes[i]->position])
            s->candidates[s->count++] = main->nodes[i];

    MR_TRY(bisect(s, 1, err));
    if (s->count > 0)
        MR_TRY(sort_by_distance(s, take_last(s), err));
    while (s->count > 0) {
        MR_TRY(gallop(s, err));
        if (s->count > 0)
            take_last(s);
    }
    memcpy(kept, s->needed, node_count * sizeof(bool));
    return MR_OK;
}

mr_status mr_reduce_search(bool *kept, mr_trials *trials, mr_error *err)
{
    search s = {.trials = trials, .graph = trials->loaded->graph};
    const mr_status status = shrink(&s, kept, err);
    mr_arena_free(&s.arena);
    return status;
}
