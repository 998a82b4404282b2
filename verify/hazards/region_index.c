/* Finding the written and used regions of one root that overlap, without trying every pair. Each
 * region is projected onto an interval, and only those whose intervals meet get the exact test.
 *
 * Plain addresses would do for the rows of a matrix, but the intervals of its columns all meet.
 * Addresses modulo the row's length separate those, so the best of a few moduli is taken. */
#include "verify/hazards/region_index.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/deadline.h"
#include "repo/db.h"
#include "verify/hazards/region.h"

enum {
    MAX_OVERLAPS = 50000000
};

const char *const mr_need_names[MR_NEED_COUNT] = {"data", "shape", "output"};

typedef struct mr_indexed_region {
    int id;
    int since; /* as in mr_alias */
    bool written;
    unsigned needs;    /* a bit for each */
    mr_region *region; /* NULL if unknown: it may be any part of the root */
    int64_t low;       /* the interval, with both ends */
    int64_t high;
    struct mr_indexed_region *next;
} indexed_region;

static const char *key_of(mr_arena *arena, const mr_alias *alias, const mr_region *region)
{
    mr_text key = {0};
    mr_text_format(&key, "%d %d+%" PRId64, alias->since, alias->root, region ? region->start : -1);
    for (int axis = 0; region && axis < region->rank; axis++)
        mr_text_format(&key, " %" PRId64 "x%" PRId64, region->counts[axis], region->strides[axis]);
    const char *copy = key.failed ? NULL : mr_arena_string(arena, key.bytes);
    mr_text_free(&key);
    return copy;
}

static indexed_region *intern(mr_region_index *index, const mr_alias *alias,
                              const mr_region *region)
{
    const int root = alias->root;
    const char *key = key_of(&index->arena, alias, region);
    indexed_region *found = key ? mr_map_get(&index->by_key, key) : NULL;
    if (found || !key)
        return found;
    indexed_region *added = mr_arena_alloc(&index->arena, 1, sizeof *added);
    mr_region *kept = region ? mr_arena_alloc(&index->arena, 1, sizeof *kept) : NULL;
    if (!added || (region && !kept) || !mr_map_put(&index->by_key, &index->arena, key, added))
        return NULL;
    if (region)
        *kept = *region;
    *added = (indexed_region){
        .id = ++index->count, .since = alias->since, .region = kept, .next = index->by_root[root]};
    index->by_root[root] = added;
    return added;
}

static indexed_region *region_of(mr_region_index *index, const mr_tensor *tensor,
                                 const mr_alias *alias)
{
    if (!index->by_root) {
        size_t count = (size_t)index->sharing->graph->tensor_count;
        index->by_tensor = mr_arena_alloc(&index->arena, count, sizeof(indexed_region *));
        index->by_root = mr_arena_alloc(&index->arena, count, sizeof(indexed_region *));
    }
    if (!index->by_tensor || !index->by_root)
        return NULL;
    indexed_region **first =
        alias == &index->sharing->aliases[tensor->id] ? &index->by_tensor[tensor->id] : NULL;
    if (first && *first)
        return *first;
    mr_region region = {0};
    if (alias->known)
        region = mr_region_of(&alias->layout, mr_shape_of(tensor));
    indexed_region *found = intern(index, alias, alias->known ? &region : NULL);
    if (first)
        *first = found;
    return found;
}

int mr_region_index_write(mr_region_index *index, const mr_tensor *tensor, const mr_alias *alias)
{
    indexed_region *found = region_of(index, tensor, alias);
    if (!found)
        return 0;
    found->written = true;
    return found->id;
}

int mr_region_index_use(mr_region_index *index, const mr_tensor *tensor, const mr_alias *alias,
                        mr_need need)
{
    indexed_region *found = region_of(index, tensor, alias);
    if (!found)
        return 0;
    found->needs |= 1U << need;
    return found->id;
}

/* Sets each interval to hold the region's addresses modulo `modulus`. Returns about how many of the
 * intervals cover an average point. */
static double project(indexed_region *list, int64_t modulus)
{
    double covered = 0;
    int64_t lowest = INT64_MAX;
    int64_t highest = 0;
    for (indexed_region *a = list; a; a = a->next) {
        a->low = 0;
        a->high = INT64_MAX;
        if (!a->region)
            continue;
        a->high = a->low = a->region->start % modulus;
        for (int axis = 0; axis < a->region->rank; axis++)
            a->high += a->region->strides[axis] % modulus * (a->region->counts[axis] - 1);
        if (a->high >= modulus) {
            a->low = 0;
            a->high = modulus - 1;
        }
        covered += (double)(a->high - a->low + 1);
        lowest = a->low < lowest ? a->low : lowest;
        highest = a->high > highest ? a->high : highest;
    }
    return covered / ((double)highest - (double)lowest + 1);
}

static void project_best(indexed_region *list)
{
    const indexed_region *sample = list;
    while (sample && !(sample->written && sample->region))
        sample = sample->next;
    int64_t best = INT64_MAX;
    double least = project(list, best);
    for (int axis = 0; sample && axis < sample->region->rank; axis++) {
        double crowding = project(list, sample->region->strides[axis]);
        if (crowding < least) {
            least = crowding;
            best = sample->region->strides[axis];
        }
    }
    project(list, best);
}

typedef struct sweep {
    const mr_analysis *analysis;
    mr_query insert;
    int64_t found;
    indexed_region **written;
    indexed_region **used;
} sweep;

static void try_pair(sweep *s, const indexed_region *written, const indexed_region *used)
{
    mr_answer overlap = MR_MAYBE;
    if (written->region && used->region)
        overlap = written == used ? MR_YES : mr_regions_overlap(written->region, used->region);
    for (int need = 0; overlap != MR_NO && need < MR_NEED_COUNT; need++)
        if (used->needs >> need & 1) {
            s->found++;
            mr_query_run(&s->insert, MR_ARGS(mr_int(s->analysis->id), mr_int(written->id),
                                             mr_int(used->id), mr_string(mr_need_names[need]),
                                             mr_int(used->since), mr_int(overlap == MR_YES)));
        }
}

static int by_low_end(const void *a, const void *b)
{
    const indexed_region *x = *(indexed_region *const *)a;
    const indexed_region *y = *(indexed_region *const *)b;
    return (x->low > y->low) - (x->low < y->low);
}

/* Merges the two sorted lists. Each interval meets those of the other list that start within it. */
static mr_status sweep_root(sweep *s, indexed_region *list, mr_error *err)
{
    size_t written_count = 0;
    size_t used_count = 0;
    for (indexed_region *a = list; a; a = a->next) {
        if (a->written)
            s->written[written_count++] = a;
        if (a->needs)
            s->used[used_count++] = a;
    }
    project_best(list);
    qsort((void *)s->written, written_count, sizeof(indexed_region *), by_low_end);
    qsort((void *)s->used, used_count, sizeof(indexed_region *), by_low_end);
    for (size_t w = 0, u = 0; w < written_count && u < used_count;) {
        if (s->written[w]->low <= s->used[u]->low) {
            for (size_t i = u; i < used_count && s->used[i]->low <= s->written[w]->high; i++)
                try_pair(s, s->written[w], s->used[i]);
            w++;
        } else {
            for (size_t i = w; i < written_count && s->written[i]->low <= s->used[u]->high; i++)
                try_pair(s, s->written[i], s->used[u]);
            u++;
        }
        MR_TRY(mr_deadline_check(&(mr_deadline){0}, "the analysis", err));
        if (s->found > MAX_OVERLAPS)
            return mr_fail(err, MR_LIMIT, "more than %d pairs of different slices overlap",
                           MAX_OVERLAPS);
    }
    return MR_OK;
}

mr_status mr_region_index_store(mr_region_index *index, const mr_analysis *analysis, mr_error *err)
{
    sweep s = {
        .analysis = analysis,
        .written = mr_arena_alloc(&index->arena, (size_t)index->count, sizeof(indexed_region *)),
        .used = mr_arena_alloc(&index->arena, (size_t)index->count, sizeof(indexed_region *)),
    };
    if (!s.written || !s.used)
        return mr_no_memory(err);
    s.insert = mr_query_open(analysis->store, "INSERT INTO overlap VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
                             MR_NO_ARGS);
    mr_status status = MR_OK;
    int roots = index->count > 0 ? index->sharing->graph->tensor_count : 0;
    for (int root = 0; root < roots && status == MR_OK; root++)
        if (index->by_root[root])
            status = sweep_root(&s, index->by_root[root], err);
    return mr_query_finish(&s.insert, status, err);
}
