/* Storing a graph's weights: each range of a file once, and in the order of the file. */
#include "repo/weights.h"

#include <stdlib.h>

#include "base/checked.h"
#include "repo/chunk.h"

static bool append(mr_weights *list, const mr_weight *weight)
{
    if (!mr_arena_grow(&list->arena, &list->items, list->count, sizeof *list->items))
        return false;
    list->items[list->count++].weight = weight;
    return true;
}

static bool collect(mr_weights *list, const mr_graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i]->role == MR_ROLE_CONSTANT &&
            !append(list, &graph->tensors[i]->weight))
            return false;
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        for (int k = 0; k < node->attr_count; k++)
            if (node->attrs[k].type == MR_ATTR_ARRAY && !append(list, node->attrs[k].weight))
                return false;
    }
    return true;
}

static mr_status lend(mr_weights *list, mr_store *store, mr_error *err)
{
    mr_status status = MR_OK;
    mr_query q = mr_query_open(store, "INSERT INTO content (id, size) VALUES (?1, ?2)", MR_NO_ARGS);
    for (size_t i = 0; i < list->count; i++) {
        mr_stored_weight *item = &list->items[i];
        if (!mr_arena_grow(&store->arena, &store->lent, store->lent_count, sizeof *store->lent)) {
            status = mr_no_memory(err);
            break;
        }
        store->lent[store->lent_count++] = *item->weight;
        item->content_id = -(int64_t)store->lent_count;
        mr_query_run(&q, MR_ARGS(mr_int(item->content_id), mr_int(item->weight->size_bytes)));
    }
    return mr_query_finish(&q, status, err);
}

static int by_place(const void *left, const void *right)
{
    const mr_weight *a = (*(mr_stored_weight *const *)left)->weight;
    const mr_weight *b = (*(mr_stored_weight *const *)right)->weight;
    if (a->stream != b->stream)
        return (uintptr_t)a->stream < (uintptr_t)b->stream ? -1 : 1;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->size_bytes < b->size_bytes) - (a->size_bytes > b->size_bytes);
}

static mr_status store_ranges(mr_weights *list, mr_store *store, const mr_observer *observer,
                              mr_error *err)
{
    qsort(list->ranges, list->range_count, sizeof(mr_stored_weight *), by_place);
    int64_t total = 0;
    for (size_t i = 0; i < list->range_count; i++)
        if (!mr_add(&total, total, list->ranges[i]->weight->size_bytes))
            return mr_fail(err, MR_LIMIT, "the weights are too large to count");
    int64_t done = 0;
    for (size_t i = 0; i < list->range_count; i++) {
        mr_stored_weight *item = list->ranges[i];
        if (i > 0 && by_place(&list->ranges[i - 1], &list->ranges[i]) == 0)
            item->content_id = list->ranges[i - 1]->content_id;
        else
            MR_TRY(mr_content_store(&item->content_id, store, item->weight, list->buffer, err));
        done += item->weight->size_bytes;
        mr_progress(observer, "storing weights", done, total);
    }
    return MR_OK;
}

mr_status mr_weights_store(mr_weights *out, mr_store *store, const mr_graph *graph,
                           const mr_observer *observer, mr_error *err)
{
    if (!collect(out, graph))
        return mr_no_memory(err);
    if (store->scratch)
        return lend(out, store, err);

    out->buffer = mr_arena_buffer(&out->arena, MR_CHUNK_BYTES, 1);
    out->ranges = mr_arena_alloc(&out->arena, out->count, sizeof(mr_stored_weight *));
    if (!out->buffer || !out->ranges)
        return mr_no_memory(err);
    for (size_t i = 0; i < out->count; i++) {
        mr_stored_weight *item = &out->items[i];
        if (!item->weight->memory && item->weight->size_bytes > 0)
            out->ranges[out->range_count++] = item;
        else
            MR_TRY(mr_content_store(&item->content_id, store, item->weight, out->buffer, err));
    }
    return store_ranges(out, store, observer, err);
}
