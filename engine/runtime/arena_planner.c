/* Packing by first fit, largest buffers first, with a few other orders tried while the result is
 * above the lower bound. Each buffer must look at all that are live with it; where those are too
 * many, a sweep through time with free lists by size does instead. */
#include "engine/runtime/arena_planner.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/checked.h"

enum {
    /* First fit may look at this many neighbours for each buffer on average, beyond a start. */
    NEIGHBOURS_PER_BUFFER = 32,
    FREE_NEIGHBOURS = 1 << 21,
    /* After each attempt, the buffer that ended highest moves to the front of the order. */
    MAX_ATTEMPTS = 24
};

typedef struct item {
    mr_arena_item *buffer;
    int64_t size; /* rounded up to the alignment */
    int64_t offset;
    int64_t priority;
    size_t *neighbours; /* the items that are live with it */
    size_t neighbour_count;
    struct item *next_free;
} item;

typedef struct event {
    int64_t time; /* twice the step, plus one for an end */
    size_t index;
} event;

typedef struct packer {
    item *items;
    size_t count;
    event *events;
    mr_arena arena;
} packer;

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_time(const void *left, const void *right)
{
    const event *a = left;
    const event *b = right;
    return a->time != b->time ? compare(a->time, b->time)
                              : compare((int64_t)a->index, (int64_t)b->index);
}

static int by_priority(const void *left, const void *right)
{
    const item *a = *(item *const *)left;
    const item *b = *(item *const *)right;
    if (a->priority != b->priority)
        return compare(b->priority, a->priority);
    if (a->buffer->first != b->buffer->first)
        return compare(a->buffer->first, b->buffer->first);
    return compare(a - b, 0);
}

static int by_offset(const void *left, const void *right)
{
    return compare((*(item *const *)left)->offset, (*(item *const *)right)->offset);
}

static bool is_start(const event *e)
{
    return e->time % 2 == 0;
}

/* Checks that all sizes together fit in 63 bits, so that no later sum overflows. */
static mr_status begin(packer *p, const mr_arena_item *buffers, int64_t alignment, mr_error *err)
{
    p->items = mr_arena_alloc(&p->arena, p->count, sizeof *p->items);
    p->events = mr_arena_alloc(&p->arena, p->count, 2 * sizeof *p->events);
    if (!p->items || !p->events)
        return mr_no_memory(err);
    int64_t total = 0;
    for (size_t i = 0; i < p->count; i++) {
        const mr_arena_item *buffer = &buffers[i];
        if (buffer->size_bytes < 0 || buffer->first > buffer->last || alignment < 1)
            return mr_fail(err, MR_INVALID, "buffer %zu has no valid size and lifetime", i);
        if (!mr_mul(&p->items[i].size, mr_ceil_div(buffer->size_bytes, alignment), alignment) ||
            !mr_add(&total, total, p->items[i].size))
            return mr_fail(err, MR_LIMIT, "the tensors are too large for any memory");
        p->events[2 * i] = (event){2 * (int64_t)buffer->first, i};
        p->events[2 * i + 1] = (event){2 * (int64_t)buffer->last + 1, i};
    }
    qsort(p->events, 2 * p->count, sizeof *p->events, by_time);
    return MR_OK;
}

/* The most bytes live at once. Also counts the pairs of buffers that are live together. */
static int64_t peak_bytes(const packer *p, size_t *pairs)
{
    int64_t bytes = 0;
    int64_t peak = 0;
    size_t live = 0;
    *pairs = 0;
    for (const event *e = p->events; e < p->events + 2 * p->count; e++) {
        if (is_start(e)) {
            bytes += p->items[e->index].size;
            *pairs += live++;
        } else {
            bytes -= p->items[e->index].size;
            live--;
        }
        peak = mr_max(peak, bytes);
    }
    return peak;
}

static void add_neighbour(item *one, size_t other)
{
    if (one->neighbours)
        one->neighbours[one->neighbour_count] = other;
    one->neighbour_count++;
}

/* Counts each item's neighbours, and lists them once it has a list. */
static void sweep_neighbours(packer *p, size_t *live)
{
    size_t live_count = 0;
    for (const event *e = p->events; e < p->events + 2 * p->count; e++) {
        for (size_t i = 0; i < live_count; i++) {
            if (is_start(e)) {
                add_neighbour(&p->items[e->index], live[i]);
                add_neighbour(&p->items[live[i]], e->index);
            } else if (live[i] == e->index) {
                live[i] = live[--live_count];
            }
        }
        if (is_start(e))
            live[live_count++] = e->index;
    }
}

static bool find_neighbours(packer *p, size_t pairs)
{
    size_t *live = mr_arena_alloc(&p->arena, p->count, sizeof *live);
    size_t *lists = mr_arena_alloc(&p->arena, pairs, 2 * sizeof *lists);
    if (!live || !lists)
        return false;
    sweep_neighbours(p, live);
    for (item *it = p->items; it < p->items + p->count; it++) {
        it->neighbours = lists;
        lists += it->neighbour_count;
        it->neighbour_count = 0;
    }
    sweep_neighbours(p, live);
    return true;
}

/* Places the items by falling priority. Returns the one that ends highest. */
static item *first_fit(packer *p, item **order, item **placed)
{
    for (size_t i = 0; i < p->count; i++) {
        order[i] = &p->items[i];
        order[i]->offset = -1;
    }
    qsort(order, p->count, sizeof(item *), by_priority);
    item *highest = order[0];
    for (size_t i = 0; i < p->count; i++) {
        item *it = order[i];
        size_t placed_count = 0;
        for (size_t k = 0; k < it->neighbour_count; k++)
            if (p->items[it->neighbours[k]].offset >= 0)
                placed[placed_count++] = &p->items[it->neighbours[k]];
        qsort(placed, placed_count, sizeof(item *), by_offset);
        it->offset = 0;
        for (size_t k = 0; k < placed_count && placed[k]->offset < it->offset + it->size; k++)
            it->offset = mr_max(it->offset, placed[k]->offset + placed[k]->size);
        if (it->offset + it->size > highest->offset + highest->size)
            highest = it;
    }
    return highest;
}

static void keep_offsets(const packer *p)
{
    for (size_t i = 0; i < p->count; i++)
        p->items[i].buffer->offset = p->items[i].offset;
}

static bool pack_by_first_fit(int64_t *arena_bytes, packer *p, int64_t bound, size_t pairs)
{
    item **order = mr_arena_alloc(&p->arena, p->count, 2 * sizeof(item *));
    if (!order || !find_neighbours(p, pairs))
        return false;
    int64_t top_priority = 0;
    for (item *it = p->items; it < p->items + p->count; it++) {
        it->priority = it->size / 2;
        top_priority = mr_max(top_priority, it->priority);
    }
    const int64_t attempts =
        mr_min(MAX_ATTEMPTS, 1 + FREE_NEIGHBOURS / 8 / mr_max((int64_t)(pairs + p->count), 1));
    *arena_bytes = INT64_MAX;
    for (int64_t attempt = 0; attempt<attempts && * arena_bytes> bound; attempt++) {
        item *highest = first_fit(p, order, order + p->count);
        if (highest->offset + highest->size <= *arena_bytes) {
            *arena_bytes = highest->offset + highest->size;
            keep_offsets(p);
        }
        highest->priority = ++top_priority;
    }
    return true;
}

/* Sizes fall into classes that are an eighth of a power of two apart. */
static int size_class(int64_t size)
{
    if (size < 8)
        return (int)size;
    const int shift = 60 - __builtin_clzll((uint64_t)size);
    return 8 * shift + (int)(size >> shift);
}

/* Each class has slots as large as its largest member, and a free slot is used again. */
static mr_status pack_by_class(int64_t *arena_bytes, packer *p, mr_error *err)
{
    int64_t slot_bytes[512] = {0};
    item *free_slots[512] = {0};
    for (const item *it = p->items; it < p->items + p->count; it++)
        slot_bytes[size_class(it->size)] = mr_max(slot_bytes[size_class(it->size)], it->size);
    *arena_bytes = 0;
    for (const event *e = p->events; e < p->events + 2 * p->count; e++) {
        item *it = &p->items[e->index];
        item **list = &free_slots[size_class(it->size)];
        if (!is_start(e)) {
            it->next_free = *list;
            *list = it;
        } else if (*list) {
            it->offset = (*list)->offset;
            *list = (*list)->next_free;
        } else {
            it->offset = *arena_bytes;
            if (!mr_add(arena_bytes, *arena_bytes, slot_bytes[size_class(it->size)]))
                return mr_fail(err, MR_LIMIT, "the tensors are too large for any memory");
        }
    }
    keep_offsets(p);
    return MR_OK;
}

mr_status mr_pack(int64_t *arena_bytes, mr_arena_item *buffers, size_t count, int64_t alignment,
                  mr_error *err)
{
    *arena_bytes = 0;
    packer p = {.count = count};
    mr_status status = begin(&p, buffers, alignment, err);
    if (status == MR_OK && count > 0) {
        for (size_t i = 0; i < count; i++)
            p.items[i].buffer = &buffers[i];
        size_t pairs;
        const int64_t bound = peak_bytes(&p, &pairs);
        if (pairs > FREE_NEIGHBOURS + NEIGHBOURS_PER_BUFFER * count)
            status = pack_by_class(arena_bytes, &p, err);
        else if (!pack_by_first_fit(arena_bytes, &p, bound, pairs))
            status = mr_no_memory(err);
    }
    mr_arena_free(&p.arena);
    return status;
}

mr_status mr_pack_lower_bound(int64_t *out, const mr_arena_item *buffers, size_t count,
                              mr_error *err)
{
    packer p = {.count = count};
    size_t pairs;
    const mr_status status = begin(&p, buffers, 1, err);
    if (status == MR_OK)
        *out = peak_bytes(&p, &pairs);
    mr_arena_free(&p.arena);
    return status;
}
