/* Arrays are compared a block at a time, so weights of any size need no memory. */
#include "verify/diff/change.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"

enum {
    BLOCK_BYTES = 6144 /* a whole number of elements of every type */
};

mr_status mr_change_add(mr_changes *list, mr_diff *diff, const char *kind, const char *name,
                        mr_error *err, const char *format, ...)
{
    mr_text text = {0};
    va_list args;
    va_start(args, format);
    mr_text_format_list(&text, format, args);
    va_end(args);
    const char *detail = text.failed ? NULL : mr_arena_string(&diff->arena, mr_text_string(&text));
    mr_text_free(&text);
    if (!detail || !mr_arena_grow(&diff->arena, &list->items, list->count, sizeof(mr_change)))
        return mr_no_memory(err);
    list->items[list->count++] = (mr_change){.kind = kind, .name = name, .detail = detail};
    return MR_OK;
}

typedef struct tally {
    mr_distance distance;
    bool bytes_differ;
    double change_squares;
    double first_squares;
} tally;

static void add_elements(tally *t, mr_dtype dtype, const void *a, const void *b, int64_t count)
{
    const size_t width = (size_t)mr_dtype_bits(dtype) / 8;
    for (int64_t i = 0; i < count; i++) {
        const double first = mr_get_double(a, dtype, i);
        const double change = fabs(mr_get_double(b, dtype, i) - first);
        const size_t at = (size_t)i * width;
        t->first_squares += isfinite(first) ? first * first : 0;
        if (width ? memcmp((const char *)a + at, (const char *)b + at, width) == 0 : change == 0)
            continue;
        const double size = isnan(change) ? INFINITY : change;
        t->distance.differing++;
        t->distance.largest = fmax(t->distance.largest, size);
        t->change_squares += size * size;
    }
    t->distance.compared += count;
}

/* Without `type` it only finds out whether any byte differs. */
static mr_status scan(tally *t, const mr_array *type, const mr_weight *a, const mr_weight *b,
                      mr_error *err)
{
    uint64_t blocks[2][BLOCK_BYTES / sizeof(uint64_t)];
    for (int64_t at = 0; at < a->size_bytes && (type || !t->bytes_differ); at += BLOCK_BYTES) {
        const int64_t size = mr_min(a->size_bytes - at, BLOCK_BYTES);
        MR_TRY(mr_weight_read(blocks[0], a, at, (size_t)size, err));
        MR_TRY(mr_weight_read(blocks[1], b, at, (size_t)size, err));
        t->bytes_differ |= memcmp(blocks[0], blocks[1], (size_t)size) != 0;
        if (type)
            add_elements(t, type->dtype, blocks[0], blocks[1],
                         mr_min(size * 8 / mr_dtype_bits(type->dtype),
                                mr_shape_count(&type->shape) - t->distance.compared));
    }
    return MR_OK;
}

mr_status mr_change_measure(mr_changes *list, mr_diff *diff, const char *name,
                            const mr_array *a_type, const mr_weight *a, const mr_array *b_type,
                            const mr_weight *b, mr_error *err)
{
    if (a_type->dtype != b_type->dtype || !mr_shape_same(&a_type->shape, &b_type->shape))
        return mr_change_add(list, diff, "type", name, err, "%s -> %s", mr_array_label(a_type).text,
                             mr_array_label(b_type).text);
    if (a->digest && b->digest && memcmp(a->digest, b->digest, MR_DIGEST_BYTES) == 0)
        return MR_OK;
    tally t = {.bytes_differ = a->size_bytes != b->size_bytes};
    MR_TRY(scan(&t, NULL, a, b, err));
    if (!t.bytes_differ)
        return MR_OK;
    if (!mr_dtype_in(a_type->dtype, MR_MOVABLE | MR_PACKED))
        return mr_change_add(list, diff, "values", name, err, "other values");

    MR_TRY(scan(&t, a_type, a, b, err));
    t.distance.relative = t.change_squares > 0 ? sqrt(t.change_squares / t.first_squares) : 0;
    char in_norm[32] = ""; /* a change from all zeros has no relative size */
    if (isfinite(t.distance.relative))
        snprintf(in_norm, sizeof in_norm, " (%.3g%% in norm)", 100 * t.distance.relative);
    MR_TRY(mr_change_add(list, diff, "values", name, err,
                         "%" PRId64 " of %" PRId64 " elements differ, by at most %.3g%s",
                         t.distance.differing, t.distance.compared, t.distance.largest, in_norm));
    list->items[list->count - 1].distance = t.distance;
    return MR_OK;
}
