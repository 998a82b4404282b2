/* Const layers. A plain one stays where it is in the file. One that is sparse, column-major or of
 * another type than the model is rebuilt in memory. */
#include "import/sadl/layout.h"

#include "base/checked.h"
#include "engine/graph/convert.h"

enum {
    /* A few bytes of a sparse matrix can claim any size, so the sum of those is bounded. */
    MAX_GROWTH = 256,
    FREE_BYTES = 64 << 20
};

typedef struct constant {
    mr_array stored;      /* type and shape */
    int64_t stored_count; /* of a sparse matrix; else 0 */
    int block_length;
    bool column_major;
} constant;

static mr_status read_form(constant *out, int64_t *quantizer, mr_sadl_cursor *cursor, int format)
{
    mr_shape *shape = &out->stored.shape;
    shape->rank = mr_sadl_list(shape->dims, cursor, "a Const's rank", 1, MR_SADL_MAX_LIST);
    if (format >= 5 && mr_sadl_int(cursor, 1)) {
        out->stored_count = mr_sadl_count(cursor, "the number of stored values", 0, INT32_MAX);
        out->block_length = mr_sadl_int(cursor, 2);
    }
    out->column_major = format >= 5 && mr_sadl_int(cursor, 1);
    out->stored.dtype = mr_sadl_type(cursor);
    *quantizer = out->stored.dtype == MR_F32 ? 0 : mr_sadl_int(cursor, 4);
    MR_TRY(cursor->status);
    if (!mr_shape_known(shape) || mr_array_bytes(&out->stored) < 0)
        return mr_fail(cursor->err, MR_INVALID, "a Const has a negative or enormous dimension");
    if ((out->stored_count || out->column_major) && shape->rank != 2)
        return mr_fail(cursor->err, MR_INVALID, "a sparse or column-major Const must be a matrix");
    if (out->stored_count && (out->block_length < 1 || out->stored_count % out->block_length))
        return mr_fail(cursor->err, MR_INVALID, "a sparse Const's values do not fill its blocks");
    return MR_OK;
}

/* Reads `count` elements into `arena`, in the model's type. */
static mr_status read_values(void **out, mr_arena *arena, mr_sadl_cursor *cursor, mr_dtype stored,
                             mr_dtype dtype, int64_t count)
{
    const int64_t size = count * (int64_t)mr_dtype_size(stored);
    if (!mr_within(cursor->at, size, cursor->stream->size_bytes))
        mr_sadl_take(NULL, cursor, size);
    MR_TRY(cursor->status);
    void *raw = mr_arena_buffer(arena, (size_t)size, 1);
    *out = stored == dtype ? raw : mr_arena_buffer(arena, (size_t)count, mr_dtype_size(dtype));
    if (!raw || !*out)
        return mr_no_memory(cursor->err);
    mr_sadl_take(raw, cursor, size);
    if (stored != dtype)
        mr_convert(*out, dtype, raw, stored, count);
    return cursor->status;
}

static void move(mr_array *to, int64_t index, const void *values, int64_t from)
{
    mr_set_double(to->data, to->dtype, index, mr_get_double(values, to->dtype, from));
}

/* Each column has its count of values, each block its first row, and then come the values. */
static mr_status fill_sparse(mr_array *matrix, const constant *form, mr_arena *scratch,
                             mr_sadl_cursor *cursor)
{
    const int64_t rows = matrix->shape.dims[0];
    const int64_t columns = matrix->shape.dims[1];
    const int length = form->block_length;
    const int64_t block_count = form->stored_count / length;
    void *counts = NULL;
    void *starts = NULL;
    void *values = NULL;
    MR_TRY(read_values(&counts, scratch, cursor, MR_U16, MR_U16, columns));
    MR_TRY(read_values(&starts, scratch, cursor, MR_U16, MR_U16, block_count));
    MR_TRY(read_values(&values, scratch, cursor, form->stored.dtype, matrix->dtype,
                       form->stored_count));

    /* Backwards, because where two blocks overlap the earlier one counts. */
    int64_t block = block_count;
    for (int64_t column = columns; column-- > 0;) {
        for (int left = ((const uint16_t *)counts)[column]; left > 0; left -= length) {
            const int64_t first = --block < 0 ? rows : ((const uint16_t *)starts)[block];
            if (left < length || first + length > rows)
                return mr_fail(cursor->err, MR_INVALID, "a sparse Const's blocks do not fit it");
            for (int i = 0; i < length; i++)
                move(matrix, (first + i) * columns + column, values, block * length + i);
        }
    }
    return block == 0 ? MR_OK
                      : mr_fail(cursor->err, MR_INVALID, "a sparse Const has values to spare");
}

static mr_status rebuild(mr_array *array, const constant *form, mr_graph *graph, mr_arena *scratch,
                         mr_sadl_cursor *cursor)
{
    const int64_t count = mr_shape_count(&array->shape);
    const int64_t size = mr_array_bytes(array);
    const int64_t allowed = FREE_BYTES + MAX_GROWTH * cursor->stream->size_bytes;
    if (size < 0 || size > allowed - (int64_t)graph->arena.held_bytes)
        return mr_fail(cursor->err, MR_LIMIT, "a Const of %s is far larger than the file",
                       mr_array_label(array).text);
    void *values = NULL;
    if (!form->stored_count)
        MR_TRY(read_values(&values, scratch, cursor, form->stored.dtype, array->dtype, count));
    array->data = mr_arena_alloc(&graph->arena, (size_t)size, 1);
    if (!array->data)
        return mr_no_memory(cursor->err);
    if (form->stored_count)
        return fill_sparse(array, form, scratch, cursor);
    const int64_t rows = array->shape.dims[0];
    for (int64_t i = 0; i < count; i++)
        move(array, form->column_major ? i % rows * array->shape.dims[1] + i / rows : i, values, i);
    return MR_OK;
}

mr_status mr_sadl_read_const(int64_t *quantizer, mr_graph *graph, mr_tensor *tensor,
                             mr_sadl_cursor *cursor, const mr_sadl_preamble *preamble)
{
    constant form = {0};
    MR_TRY(read_form(&form, quantizer, cursor, preamble->format));
    mr_array array = {.dtype = preamble->dtype, .shape = form.stored.shape};
    mr_weight weight = {.size_bytes = mr_array_bytes(&array)};
    if (form.stored_count || form.column_major || form.stored.dtype != array.dtype) {
        mr_arena scratch = {0};
        const mr_status status = rebuild(&array, &form, graph, &scratch, cursor);
        mr_arena_free(&scratch);
        MR_TRY(status);
        weight.memory = array.data;
    } else {
        weight.stream = cursor->stream;
        weight.offset = cursor->at;
        mr_sadl_take(NULL, cursor, weight.size_bytes);
        MR_TRY(cursor->status);
    }
    return mr_graph_set_weight(graph, tensor, array.dtype, &array.shape, &weight, cursor->err);
}
