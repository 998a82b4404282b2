/* Finding the written and used regions of one root that overlap, without trying every pair. Each
 * region is projected onto an interval, and only those whose intervals meet get the exact test.
 *
 * Plain addresses would do for the rows of a matrix, but the intervals of its columns all meet.
 * Addresses modulo the row's length part those, so the best of a few moduli is taken. */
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

typedef struct mr_area {
    int id;
    bool written;
    unsigned needs;    /* a bit for each */
    mr_region *region; /* NULL if unknown: it may be any part of the root */
    int64_t low;       /* the interval, with both ends */
    int64_t high;
    struct mr_area *next;
} area;

static const char *key_of(mr_arena *arena, int root, const mr_region *region)
{
    mr_text key = {0};
    mr_text_format(&key, "%d+%" PRId64, root, region ? region->start : -1);
    for (int axis = 0; region && axis < region->rank; axis++)
        mr_text_format(&key, " %" PRId64 "x%" PRId64, region->counts[axis], region->strides[axis]);
    const char *copy = key.failed ? NULL : mr_arena_string(arena, key.bytes);
    mr_text_free(&key);
    return copy;
}

static area *intern(mr_atlas *atlas, int root, const mr_region *region)
{
    const char *key = key_of(&atlas->arena, root, region);
    area *found = key ? mr_map_get(&atlas->by_key, key) : NULL;
    if (found || !key)
        return found;
    area *added = mr_arena_alloc(&atlas->arena, 1, sizeof *added);
    mr_region *kept = region ? mr_arena_alloc(&atlas->arena, 1, sizeof *kept) : NULL;
    if (!added || (region && !kept) || !mr_map_put(&atlas->by_key, &atlas->arena, key, added))
        return NULL;
    if (region)
        *kept = *region;
    *added = (area){.id = ++atlas->count, .region = kept, .next = atlas->by_root[root]};
    atlas->by_root[root] = added;
    return added;
}

static area *area_of(mr_atlas *atlas, const mr_tensor *tensor)
{
    if (!atlas->by_root) {
        size_t count = (size_t)atlas->sharing->graph->tensor_count;
        atlas->by_tensor = mr_arena_alloc(&atlas->arena, count, sizeof(area *));
        atlas->by_root = mr_arena_alloc(&atlas->arena, count, sizeof(area *));
    }
    if (!atlas->by_tensor || !atlas->by_root)
        return NULL;
    if (!atlas->by_tensor[tensor->id]) {
        const mr_home *home = &atlas->sharing->homes[tensor->id];
        mr_region region = {0};
        if (home->known)
            region = mr_region_of(&home->layout, mr_shape_of(tensor));
        atlas->by_tensor[tensor->id] = intern(atlas, home->root, home->known ? &region : NULL);
    }
    return atlas->by_tensor[tensor->id];
}

int mr_atlas_write(mr_atlas *atlas, const mr_tensor *tensor)
{
    area *found = area_of(atlas, tensor);
    if (!found)
        return 0;
    found->written = true;
    return found->id;
}

int mr_atlas_use(mr_atlas *atlas, const mr_tensor *tensor, mr_need need)
{
    area *found = area_of(atlas, tensor);
    if (!found)
        return 0;
    found->needs |= 1U << need;
    return found->id;
}

/* Sets each interval to hold the region's addresses modulo `modulus`. Returns about how many of the
 * intervals cover an average point. */
static double project(area *list, int64_t modulus)
{
    double covered = 0;
    int64_t lowest = INT64_MAX;
    int64_t highest = 0;
    for (area *a = list; a; a = a->next) {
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

static void project_best(area *list)
{
    const area *sample = list;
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
    area **written;
    area **used;
} sweep;

static void try_pair(sweep *s, const area *written, const area *used)
{
    mr_answer overlap = MR_MAYBE;
    if (written->region && used->region)
        overlap = written == used ? MR_YES : mr_regions_overlap(written->region, used->region);
    for (int need = 0; overlap != MR_NO && need < MR_NEED_COUNT; need++)
        if (used->needs >> need & 1) {
            s->found++;
            mr_query_run(&s->insert,
                         MR_ARGS(mr_int(s->analysis->id), mr_int(written->id), mr_int(used->id),
                                 mr_string(mr_need_names[need]), mr_int(overlap == MR_YES)));
        }
}

static int by_low_end(const void *a, const void *b)
{
    const area *x = *(area *const *)a;
    const area *y = *(area *const *)b;
    return (x->low > y->low) - (x->low < y->low);
}

/* Merges the two sorted lists. Each interval meets those of the other list that start within it. */
static mr_status sweep_root(sweep *s, area *list, mr_error *err)
{
    size_t written_count = 0;
    size_t used_count = 0;
    for (area *a = list; a; a = a->next) {
        if (a->written)
            s->written[written_count++] = a;
        if (a->needs)
            s->used[used_count++] = a;
    }
    project_best(list);
    qsort((void *)s->written, written_count, sizeof(area *), by_low_end);
    qsort((void *)s->used, used_count, sizeof(area *), by_low_end);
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

mr_status mr_atlas_store(mr_atlas *atlas, const mr_analysis *analysis, mr_error *err)
{
    sweep s = {
        .analysis = analysis,
        .written = mr_arena_alloc(&atlas->arena, (size_t)atlas->count, sizeof(area *)),
        .used = mr_arena_alloc(&atlas->arena, (size_t)atlas->count, sizeof(area *)),
    };
    if (!s.written || !s.used)
        return mr_no_memory(err);
    s.insert = mr_query_open(analysis->store, "INSERT INTO overlap VALUES (?1, ?2, ?3, ?4, ?5)",
                             MR_NO_ARGS);
    mr_status status = MR_OK;
    int roots = atlas->count > 0 ? atlas->sharing->graph->tensor_count : 0;
    for (int root = 0; root < roots && status == MR_OK; root++)
        if (atlas->by_root[root])
            status = sweep_root(&s, atlas->by_root[root], err);
    return mr_query_finish(&s.insert, status, err);
}
