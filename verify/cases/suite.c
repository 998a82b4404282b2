/* Choosing the cases of a suite. */
#include "verify/cases/suite.h"

#include <stdlib.h>
#include <string.h>

mr_status mr_suite_add(mr_suite *suite, mr_store *store, const mr_version *version,
                       const char *name, mr_error *err)
{
    mr_recording *recordings = NULL;
    size_t count = 0;
    MR_TRY(mr_recordings_for(&recordings, &count, &suite->arena, store, version, name, err));
    mr_version *shared = mr_arena_alloc(&suite->arena, 1, sizeof *shared);
    if (!shared)
        return mr_no_memory(err);
    *shared = *version;
    for (size_t i = 0; i < count; i++) {
        if (!mr_arena_grow(&suite->arena, (void *)&suite->cases, suite->count,
                           sizeof *suite->cases))
            return mr_no_memory(err);
        suite->cases[suite->count++] =
            (mr_suite_case){.version = shared, .recording = recordings[i]};
    }
    return MR_OK;
}

typedef struct case_cost {
    const mr_suite_case *item;
    double cost;
} case_cost;

/* Ties go by name and digest, since version numbers and row ids differ between stores. */
static int costliest_first(const void *left, const void *right)
{
    const case_cost *a = left;
    const case_cost *b = right;
    int order = (a->cost < b->cost) - (a->cost > b->cost);
    if (order == 0)
        order = strcmp(a->item->version->model, b->item->version->model);
    if (order == 0)
        order = strcmp(a->item->recording.name, b->item->recording.name);
    if (order == 0)
        order = strcmp(a->item->version->digest, b->item->version->digest);
    return order != 0 ? order : (a->item > b->item) - (a->item < b->item);
}

/* Each case, the costliest first, goes to the shard that has least so far. */
mr_status mr_suite_shard(mr_suite *suite, mr_store *store, size_t index, size_t count,
                         mr_error *err)
{
    const size_t used = count < suite->count ? count : suite->count;
    case_cost *costs = mr_arena_alloc(&suite->arena, suite->count, sizeof *costs);
    double *loads = mr_arena_alloc(&suite->arena, used, sizeof *loads);
    bool *kept = mr_arena_alloc(&suite->arena, suite->count, sizeof *kept);
    if (!costs || !loads || !kept)
        return mr_no_memory(err);
    for (size_t i = 0; i < suite->count; i++) {
        const mr_suite_case *item = costs[i].item = &suite->cases[i];
        MR_TRY(mr_recording_cost(&costs[i].cost, store, item->version, item->recording.id, err));
    }
    qsort(costs, suite->count, sizeof *costs, costliest_first);
    for (size_t i = 0; i < suite->count; i++) {
        size_t lightest = 0;
        for (size_t shard = 1; shard < used; shard++)
            lightest = loads[shard] < loads[lightest] ? shard : lightest;
        loads[lightest] += costs[i].cost;
        kept[costs[i].item - suite->cases] = lightest == index;
    }
    size_t kept_count = 0;
    for (size_t i = 0; i < suite->count; i++)
        if (kept[i])
            suite->cases[kept_count++] = suite->cases[i];
    suite->count = kept_count;
    return MR_OK;
}

void mr_tolerance_describe(mr_text *out, const mr_tolerance *tolerance)
{
    const size_t start = out->size;
    if (tolerance->has_rtol)
        mr_text_format(out, "--rtol %g", tolerance->rtol);
    if (tolerance->has_atol)
        mr_text_format(out, "%s--atol %g", out->size > start ? " " : "", tolerance->atol);
    if (tolerance->kind != MR_TOLERANCE_UNSET)
        mr_text_format(out, "%s--tolerance %s", out->size > start ? " " : "",
                       tolerance->kind == MR_TOLERANCE_MEASURED ? "measured" : "fixed");
    if (tolerance->precision != MR_DTYPE_UNKNOWN)
        mr_text_format(out, "%s--precision %s", out->size > start ? " " : "",
                       mr_dtype_name(tolerance->precision));
}

void mr_suite_free(mr_suite *suite)
{
    for (size_t i = 0; i < suite->count; i++)
        mr_arena_free(&suite->cases[i].arena);
    mr_arena_free(&suite->arena);
    *suite = (mr_suite){0};
}
