#include "repo/cases_arrays.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/hint.h"
#include "repo/content.h"
#include "repo/db.h"

static const char *const part_names[MR_PART_COUNT] = {"input", "output", "layer"};

static int64_t first_position(int64_t sample)
{
    return sample << 32;
}

typedef struct array_key {
    int64_t recording_id;
    mr_part part;
    int64_t position;
    const char *name;
} array_key;

static mr_status store_row(mr_store *store, const array_key *key, int64_t item,
                           const mr_array *array, mr_error *err)
{
    const bool dense = array->kind == MR_DENSE;
    const mr_weight bytes = {.size_bytes = dense ? mr_array_bytes(array) : 0,
                             .memory = array->data};
    if (array->kind == MR_OPAQUE || bytes.size_bytes < 0)
        return mr_fail(err, MR_UNSUPPORTED, "cannot store %s '%s', which is %s",
                       part_names[key->part], key->name, mr_array_label(array).text);
    int64_t content_id = -1;
    if (dense)
        MR_TRY(mr_content_put(&content_id, store, &bytes, err));
    const mr_label shape = mr_shape_label(&array->shape);
    return mr_db_run(store,
                     "INSERT INTO recorded_array (recording_id, part, position, item, name, kind,"
                     " dtype, shape, content_id) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
                     MR_ARGS(mr_int(key->recording_id), mr_string(part_names[key->part]),
                             mr_int(key->position), mr_int(item), mr_string(key->name),
                             mr_int(array->kind), mr_string(mr_dtype_name(array->dtype)),
                             mr_string(dense ? shape.text : NULL), mr_int_or_null(content_id)),
                     err);
}

mr_status mr_recording_store(mr_store *store, int64_t recording_id, int64_t sample, mr_part part,
                             const mr_tensor_map *arrays, mr_error *err)
{
    for (size_t i = 0; i < arrays->count; i++) {
        const array_key key = {recording_id, part, first_position(sample) + (int64_t)i,
                               arrays->items[i].name};
        const mr_array *array = &arrays->items[i].array;
        MR_TRY(store_row(store, &key, 0, array, err));
        for (int64_t item = 0; array->kind == MR_SEQUENCE && item < array->item_count; item++)
            MR_TRY(store_row(store, &key, item + 1, &array->items[item], err));
    }
    return MR_OK;
}

enum {
    COLUMN_ITEM,
    COLUMN_NAME,
    COLUMN_KIND,
    COLUMN_DTYPE,
    COLUMN_SHAPE,
    COLUMN_CONTENT
};

static mr_status damaged(mr_query *q, mr_error *err)
{
    return mr_fail(err, MR_DAMAGED, "the stored array '%s' is damaged; see: %s",
                   mr_column_text(q, COLUMN_NAME),
                   mr_hint(mr_db_path(q->store), "fsck", NULL, NULL).text);
}

static bool parse_shape(mr_shape *out, const char *text)
{
    json_t *dims = json_loads(text, 0, NULL);
    bool valid = json_is_array(dims) && json_array_size(dims) <= MR_MAX_RANK;
    out->rank = valid ? (int)json_array_size(dims) : 0;
    for (int axis = 0; axis < out->rank; axis++) {
        const json_t *dim = json_array_get(dims, (size_t)axis);
        out->dims[axis] = json_integer_value(dim);
        valid = valid && json_is_integer(dim) && out->dims[axis] >= 0;
    }
    json_decref(dims);
    return valid;
}

static mr_status load_row(mr_array *out, mr_query *q, mr_error *err)
{
    const int64_t kind = mr_column_int(q, COLUMN_KIND);
    mr_array type = {.dtype = mr_dtype_from_name(mr_column_text(q, COLUMN_DTYPE))};
    if (kind == MR_SEQUENCE || kind == MR_NOTHING) {
        *out = (mr_array){.kind = (mr_array_kind)kind,
                          .optional = kind == MR_NOTHING,
                          .owned = true,
                          .dtype = type.dtype,
                          .shape.rank = MR_UNKNOWN};
        return MR_OK;
    }
    if (!parse_shape(&type.shape, mr_column_text(q, COLUMN_SHAPE)))
        return damaged(q, err);
    mr_stream *bytes = NULL;
    MR_TRY(mr_content_open(&bytes, q->store, mr_column_int(q, COLUMN_CONTENT), err));
    mr_status status = bytes->size_bytes == mr_array_bytes(&type)
                           ? mr_array_new(out, type.dtype, &type.shape, err)
                           : damaged(q, err);
    if (status == MR_OK)
        status = mr_stream_read(out->data, bytes, 0, (size_t)bytes->size_bytes, err);
    mr_stream_close(bytes);
    return status;
}

/* Takes over `*item`. */
static mr_status append_item(mr_tensor_map *out, mr_array *item, mr_query *q, mr_error *err)
{
    mr_array *sequence = out->count ? &out->items[out->count - 1].array : NULL;
    if (!sequence || sequence->kind != MR_SEQUENCE || item->kind != MR_DENSE ||
        sequence->item_count + 1 != mr_column_int(q, COLUMN_ITEM))
        return damaged(q, err);
    mr_array *items = realloc(sequence->items, (size_t)(sequence->item_count + 1) * sizeof *items);
    if (!items)
        return mr_no_memory(err);
    sequence->items = items;
    items[sequence->item_count++] = *item;
    item->owned = false;
    return MR_OK;
}

mr_status mr_sample_load(mr_tensor_map *out, mr_store *store, int64_t recording_id, int64_t sample,
                         mr_part part, mr_error *err)
{
    mr_query q =
        mr_query_open(store,
                      "SELECT item, name, kind, dtype, shape, content_id"
                      " FROM recorded_array WHERE recording_id = ?1 AND part = ?2"
                      " AND position >= ?3 AND position < ?4 ORDER BY position, item",
                      MR_ARGS(mr_int(recording_id), mr_string(part_names[part]),
                              mr_int(first_position(sample)), mr_int(first_position(sample + 1))));
    mr_status status = MR_OK;
    while (status == MR_OK && mr_query_next(&q)) {
        mr_array array = {0};
        status = load_row(&array, &q, err);
        if (status == MR_OK)
            status = mr_column_int(&q, COLUMN_ITEM) == 0
                         ? mr_tensor_map_add(out, mr_column_text(&q, COLUMN_NAME), &array, err)
                         : append_item(out, &array, &q, err);
        mr_array_free(&array);
    }
    return mr_query_finish(&q, status, err);
}

mr_status mr_recording_load(mr_tensor_map *out, mr_store *store, int64_t recording_id, mr_part part,
                            mr_error *err)
{
    return mr_sample_load(out, store, recording_id, 0, part, err);
}

mr_status mr_recording_require_output(mr_store *store, const mr_recording *recording,
                                      const char *output, mr_error *err)
{
    int64_t found = 0;
    MR_TRY(mr_db_int(&found, store,
                     "SELECT 1 FROM recorded_array"
                     " WHERE recording_id = ?1 AND part = 'output' AND name = ?2",
                     MR_ARGS(mr_int(recording->id), mr_string(output)), err));
    return found ? MR_OK
                 : mr_fail(err, MR_NOT_FOUND, "case '%s' has no output '%s'", recording->name,
                           output);
}
