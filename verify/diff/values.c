/* Differences in values. Both graphs run on the same inputs while matching tensors are watched, a
 * batch of them to a run, so that a large model's tensors need not all be held at once. */
#include "engine/runtime/session.h"
#include "verify/arrays/inputs.h"
#include "verify/diff/change.h"

enum {
    DEFAULT_WATCH_BYTES = 256 << 20,
    GUESSED_BYTES = 1 << 20 /* for a tensor whose size only a run will show */
};

typedef struct runner {
    const mr_graph *graph;
    const mr_tensor **watched; /* entry i of one runner is the partner of entry i of the other */
    mr_tensor_map inputs;
    mr_tensor_map results;
} runner;

typedef struct comparer {
    mr_diff *diff;
    const mr_diff_options *options;
    runner a;
    runner b;
    size_t watched_count;
} comparer;

static mr_status share_inputs(comparer *c, mr_error *err)
{
    const mr_diff_options *options = c->options;
    MR_TRY(options->inputs ? mr_arrays_fit(&c->a.inputs, options->inputs, "the inputs", c->a.graph,
                                           MR_INPUTS, NULL, err)
                           : mr_inputs_generate(&c->a.inputs, c->a.graph, options->seed,
                                                options->observer, err));
    const mr_block *block = c->b.graph->main;
    for (int i = 0; i < block->input_count; i++) {
        const mr_tensor *partner = c->diff->match.b.tensors[block->inputs[i]->id];
        const mr_array *value = partner ? mr_tensor_map_find(&c->a.inputs, partner->name) : NULL;
        if (!value)
            return mr_fail(err, MR_INVALID, "only one model has the input '%s'",
                           block->inputs[i]->name);
        MR_TRY(mr_tensor_map_add_copy(&c->b.inputs, block->inputs[i]->name, value, err));
    }
    return MR_OK;
}

static mr_status choose_watched(comparer *c, mr_error *err)
{
    const mr_graph *graph = c->a.graph;
    c->a.watched = mr_arena_alloc(&c->diff->arena, (size_t)graph->tensor_count, sizeof(void *));
    c->b.watched = mr_arena_alloc(&c->diff->arena, (size_t)graph->tensor_count, sizeof(void *));
    if (!c->a.watched || !c->b.watched)
        return mr_no_memory(err);
    for (int i = 0; i < graph->main->node_count; i++) {
        const mr_node *node = graph->main->nodes[i];
        for (int slot = 0; slot < node->output_count; slot++) {
            const mr_tensor *a = node->outputs[slot];
            const mr_tensor *b = a ? c->diff->match.a.tensors[a->id] : NULL;
            if (!b || a->role != MR_ROLE_RESULT || b->role != MR_ROLE_RESULT || b->block->owner)
                continue;
            c->a.watched[c->watched_count] = a;
            c->b.watched[c->watched_count++] = b;
        }
    }
    return MR_OK;
}

static size_t batch_from(const comparer *c, size_t first)
{
    int64_t room = c->options->watch_bytes ? c->options->watch_bytes : DEFAULT_WATCH_BYTES;
    size_t end = first;
    while (end < c->watched_count && room > 0) {
        const int64_t bytes = mr_array_bytes(&c->a.watched[end++]->value);
        room -= bytes < 0 ? GUESSED_BYTES : bytes;
    }
    return end - first;
}

static mr_status run(runner *r, const comparer *c, size_t first, size_t count, mr_error *err)
{
    const mr_session_options options = {.timeout_seconds = c->options->timeout_seconds,
                                        .watch = r->watched + first,
                                        .watch_count = count};
    mr_session *session = NULL;
    mr_tensor_map_free(&r->results);
    MR_TRY(mr_session_new(&session, r->graph, &options, err));
    const mr_status status = mr_session_run(&r->results, session, &r->inputs, err);
    mr_session_free(session);
    return status;
}

static mr_status compare_results(mr_changes *list, const comparer *c, const char *name,
                                 size_t a_index, size_t b_index, mr_error *err)
{
    const mr_array *a = &c->a.results.items[a_index].array;
    const mr_array *b = &c->b.results.items[b_index].array;
    if (mr_array_identical(a, b))
        return MR_OK;
    if (a->kind != MR_DENSE || b->kind != MR_DENSE)
        return mr_change_add(list, c->diff, "values", name, err, "other values");
    return mr_change_measure(list, c->diff, name, a,
                             &(mr_weight){.size_bytes = mr_array_bytes(a), .memory = a->data}, b,
                             &(mr_weight){.size_bytes = mr_array_bytes(b), .memory = b->data}, err);
}

static mr_status compare_outputs(const comparer *c, mr_error *err)
{
    const mr_block *a = c->a.graph->main;
    const mr_block *b = c->b.graph->main;
    const int *slots =
        mr_match_slots(&c->diff->arena, a->outputs, a->output_count, b->outputs, b->output_count);
    if (!slots)
        return mr_no_memory(err);
    for (int i = 0; i < a->output_count; i++)
        if (slots[i] >= 0)
            MR_TRY(compare_results(&c->diff->outputs, c, a->outputs[i]->name, (size_t)i,
                                   (size_t)slots[i], err));
    return MR_OK;
}

static mr_status compare(comparer *c, mr_error *err)
{
    mr_changes *found = &c->diff->first;
    MR_TRY(share_inputs(c, err));
    MR_TRY(choose_watched(c, err));
    size_t first = 0;
    do {
        const size_t count = batch_from(c, first);
        MR_TRY(run(&c->a, c, first, count, err));
        MR_TRY(run(&c->b, c, first, count, err));
        if (first == 0)
            MR_TRY(compare_outputs(c, err));
        for (size_t i = 0; i < count && found->count == 0; i++)
            MR_TRY(compare_results(found, c, c->a.watched[first + i]->name,
                                   c->a.results.count - count + i, c->b.results.count - count + i,
                                   err));
        first += count;
    } while (first < c->watched_count && found->count == 0);
    return MR_OK;
}

bool mr_diff_same(const mr_diff *diff)
{
    return diff->structure.count + diff->weights.count == 0;
}

mr_status mr_diff_values(mr_diff *diff, const mr_diff_options *options, mr_error *err)
{
    /* The engine is deterministic, so equal graphs need no run. */
    if (mr_diff_same(diff))
        return MR_OK;
    comparer c = {diff, options, {.graph = diff->match.a.graph}, {.graph = diff->match.b.graph}, 0};
    const mr_status status = compare(&c, err);
    mr_tensor_map_free(&c.a.inputs);
    mr_tensor_map_free(&c.a.results);
    mr_tensor_map_free(&c.b.inputs);
    mr_tensor_map_free(&c.b.results);
    if (status != MR_UNSUPPORTED && status != MR_INVALID && status != MR_LIMIT)
        return status;
    diff->not_run = mr_arena_string(&diff->arena, err->message);
    return diff->not_run ? MR_OK : mr_no_memory(err);
}
