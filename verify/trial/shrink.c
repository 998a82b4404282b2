/* The search keeps two sets whose union is known to fail: nodes that the failure needs, and a list
 * of candidates. The shortest prefix of that list which still fails ends with a needed node, and
 * whatever follows it can go.
 *
 * In execution order, bisection finds the node where the failure first shows. The others that a
 * sharing bug needs (the writer, a view, the node that made the buffer) are its neighbours in the
 * graph however far away they run, so the list is then sorted by distance and searched from its
 * near end in doubling steps.
 *
 * What is left is then edited, one node or output at a time, for as long as that helps. */
#include "verify/trial/shrink.h"

#include <string.h>

#include "verify/rewrite/clone.h"
#include "verify/trial/edit.h"

typedef struct search {
    mr_tester *tester;
    mr_shrink_options options;
    mr_symptom sought;
    mr_trial *whole; /* what candidates are made from */
    mr_trial *best;  /* the last of them that failed, or NULL */
    bool stopped;

    const mr_graph *graph;
    bool *needed; /* by position */
    const mr_node **candidates;
    size_t count;
    bool *tried; /* by position */
    mr_arena arena;
} search;

int mr_trial_node_count(const mr_trial *trial)
{
    int count = 0;
    for (int i = 0; i < trial->graph->main->node_count; i++)
        count += !mr_node_is_constant(trial->graph->main->nodes[i]);
    return count;
}

/* Takes a candidate over, which may be NULL, and keeps it if it fails. */
static mr_status try_candidate(bool *out, search *s, mr_trial *candidate, mr_error *err)
{
    *out = false;
    const mr_status status =
        candidate ? mr_trial_shows(out, candidate, s->tester, &s->sought, err) : MR_OK;
    *out &= status == MR_OK;
    mr_trial_free(*out ? s->best : candidate);
    if (*out) {
        s->best = candidate;
        s->stopped = s->options.stops_at && s->options.stops_at(s->options.context, candidate);
    }
    return status;
}

static mr_status try_cut(bool *out, search *s, mr_error *err)
{
    mr_trial *part = NULL;
    const mr_status status = s->stopped ? MR_OK : mr_trial_cut(&part, s->whole, s->tried, err);
    /* The engine has no say in parts that make no graph, such as one that gives nothing. */
    MR_TRY(status == MR_INVALID ? MR_OK : status);
    return try_candidate(out, s, part, err);
}

static mr_status fails_with(bool *out, search *s, size_t length, mr_error *err)
{
    memcpy(s->tried, s->needed, (size_t)s->graph->node_count * sizeof(bool));
    for (size_t i = 0; i < length; i++)
        s->tried[s->candidates[i]->position] = true;
    return try_cut(out, s, err);
}

/* Goes on from the best candidate, if there is one. */
static void advance(search *s)
{
    if (s->best) {
        s->best->basis = s->whole;
        s->whole = s->best;
        s->best = NULL;
    }
    s->graph = s->whole->graph;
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

static bool has_open_sizes(const mr_graph *graph)
{
    for (int i = 0; i < graph->main->input_count; i++) {
        const mr_array *declared = graph->main->inputs[i]->declared;
        if (declared && !mr_shape_known(&declared->shape))
            return true;
    }
    return false;
}

static bool fix_sizes(mr_graph *graph, mr_tensor **tensors, int count, const mr_tensor_map *values)
{
    for (int i = 0; i < count; i++) {
        const mr_array *value = mr_tensor_map_find(values, tensors[i]->name);
        const mr_array *declared = tensors[i]->declared;
        if (value && value->kind == MR_DENSE && declared && !declared->optional &&
            !mr_graph_declare(graph, tensors[i], value))
            return false;
    }
    return true;
}

/* The graph with the sizes of these inputs, or else with no binding at all. */
static mr_status resize(mr_trial **out, mr_trial *from, bool open, mr_error *err)
{
    mr_cloner cloner;
    mr_graph *graph = NULL;
    mr_status status = mr_cloner_open(&cloner, from->graph, NULL, err);
    if (status == MR_OK)
        status = mr_clone_block(&cloner, cloner.to->main, from->graph->main, err);
    mr_graph *to = cloner.to;
    if (status == MR_OK && !open &&
        !(fix_sizes(to, to->main->inputs, to->main->input_count, &from->inputs) &&
          fix_sizes(to, to->main->outputs, to->main->output_count, &from->expected)))
        status = mr_no_memory(err);
    if (status == MR_OK)
        status = mr_cloner_finish(&cloner, err);
    MR_TRY(mr_cloner_close(&graph, &cloner, status));
    MR_TRY(mr_trial_derive(out, from, graph, err));
    (*out)->open_sizes = open;
    return MR_OK;
}

/* Fixed sizes let shape arithmetic be cut away, but a bug may need open ones. */
static mr_status settle_sizes(search *s, mr_error *err)
{
    bool fails = !has_open_sizes(s->graph) || s->whole->open_sizes;
    for (int open = 0; open < 2 && !fails; open++) {
        mr_trial *resized = NULL;
        MR_TRY(resize(&resized, s->whole, open, err));
        MR_TRY(try_candidate(&fails, s, resized, err));
    }
    advance(s);
    return MR_OK;
}

/* Constant nodes come along with whatever uses them. */
static mr_status search_nodes(search *s, mr_error *err)
{
    const mr_block *main = s->graph->main;
    const size_t node_count = (size_t)s->graph->node_count;
    s->needed = mr_arena_alloc(&s->arena, node_count, sizeof(bool));
    s->tried = mr_arena_alloc(&s->arena, node_count, sizeof(bool));
    s->candidates = mr_arena_alloc(&s->arena, node_count, sizeof(mr_node *));
    if (!s->needed || !s->tried || !s->candidates)
        return mr_no_memory(err);
    for (int i = 0; i < main->node_count; i++)
        if (!mr_node_is_constant(main->nodes[i]))
            s->candidates[s->count++] = main->nodes[i];

    MR_TRY(bisect(s, 1, err));
    if (s->count > 0)
        MR_TRY(sort_by_distance(s, take_last(s), err));
    while (s->count > 0 && !s->stopped) {
        MR_TRY(gallop(s, err));
        if (s->count > 0)
            take_last(s);
    }
    advance(s);
    return MR_OK;
}

static mr_status try_edit(bool *out, search *s, mr_edit edit, mr_error *err)
{
    mr_trial *edited = NULL;
    MR_TRY(mr_trial_edit(&edited, s->whole, &edit, err));
    return try_candidate(out, s, edited, err);
}

static mr_status try_without(bool *out, search *s, const mr_node *node, mr_error *err)
{
    const mr_block *main = s->graph->main;
    *out = false;
    if (mr_node_is_constant(node) || mr_trial_node_count(s->whole) == 1)
        return MR_OK;
    memset(s->tried, 0, (size_t)s->graph->node_count * sizeof(bool));
    for (int i = 0; i < main->node_count; i++)
        s->tried[main->nodes[i]->position] =
            main->nodes[i] != node && !mr_node_is_constant(main->nodes[i]);
    MR_TRY(try_cut(out, s, err));
    for (int slot = 0; !*out && slot < node->input_count; slot++)
        MR_TRY(try_edit(out, s, (mr_edit){MR_EDIT_BYPASS, node->position, slot, NULL}, err));
    return MR_OK;
}

/* Goes round the nodes and then the outputs, until a whole round changes nothing. */
static mr_status edit_down(search *s, mr_error *err)
{
    for (int at = 0, misses = 0; !s->stopped; advance(s)) {
        const mr_block *main = s->graph->main;
        const int places = main->node_count + main->output_count;
        if (misses >= places || mr_trial_node_count(s->whole) <= s->options.enough_nodes)
            break;
        at %= places;
        bool fails = false;
        const mr_edit drop = {.kind = MR_EDIT_DROP_OUTPUT, .slot = at - main->node_count};
        MR_TRY(at < main->node_count ? try_without(&fails, s, main->nodes[at], err)
                                     : try_edit(&fails, s, drop, err));
        misses = fails ? 0 : misses + 1;
        at += !fails;
    }
    return MR_OK;
}

mr_status mr_trial_shrink(mr_trial **trial, mr_tester *tester, const mr_shrink_options *options,
                          mr_error *err)
{
    search s = {.tester = tester,
                .options = options ? *options : (mr_shrink_options){0},
                .sought = (*trial)->symptom,
                .whole = *trial,
                .graph = (*trial)->graph};
    mr_status status = settle_sizes(&s, err);
    if (status == MR_OK)
        status = search_nodes(&s, err);
    if (status == MR_OK)
        status = edit_down(&s, err);
    advance(&s);
    *trial = s.whole;
    mr_arena_free(&s.arena);
    return tester->exhausted ? MR_OK : status;
}
