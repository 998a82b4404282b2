/* A sparse tensor is stored level by level: its dimensions in some order, and then those of the
 * blocks that it is cut into. Each level is dense, or compressed as the rows of a CSR matrix are.
 * The graph holds the dense array, and an export keeps the file's own form. */
#include "import/tflite/reader.h"

enum {
    SPARSITY_ORDER,
    SPARSITY_BLOCK_MAP,
    SPARSITY_LEVELS
};

/* Each of the two lists is a union, whose table follows its tag. */
enum {
    LEVEL_FORMAT,
    LEVEL_SIZE,
    LEVEL_SEGMENTS,
    LEVEL_INDICES = 4
};

typedef struct index_list {
    mr_flat_vector items;
    size_t item_bytes;
} index_list;

typedef struct level {
    bool compressed;
    int64_t size;
    int64_t stride; /* in the dense array */
    index_list segments;
    index_list indices;
} level;

typedef struct densifier {
    mr_flat *flat;
    level levels[2 * MR_MAX_RANK];
    int level_count;
    mr_flat_vector values; /* those not yet placed, as bytes */
    int64_t item_bytes;
    char *dense;
} densifier;

static void require(densifier *d, bool holds)
{
    if (!holds)
        mr_flat_fail(d->flat, MR_INVALID, "its sparsity does not fit its shape or its data");
}

static index_list read_list(densifier *d, int64_t table, int slot)
{
    const int64_t tag = mr_flat_int(d->flat, table, slot, 1, 0);
    require(d, tag >= 1 && tag <= 3);
    const size_t size = tag == 1 ? 4 : tag == 2 ? 2 : 1;
    return (index_list){mr_flat_list(d->flat, mr_flat_child(d->flat, table, slot + 1), 0, size),
                        size};
}

static int64_t index_at(densifier *d, const index_list *list, int64_t i)
{
    uint32_t value = 0;
    require(d, i < list->items.count);
    if (d->flat->status == MR_OK)
        mr_flat_read(&value, d->flat, list->items.at + i * (int64_t)list->item_bytes,
                     list->item_bytes);
    return value;
}

/* Levels are read from the last, so that blocks are divided out of their dimensions first. */
static void read_levels(densifier *d, int64_t sparsity, mr_shape shape)
{
    mr_flat *flat = d->flat;
    const mr_flat_vector order = mr_flat_list(flat, sparsity, SPARSITY_ORDER, 4);
    const mr_flat_vector blocks = mr_flat_list(flat, sparsity, SPARSITY_BLOCK_MAP, 4);
    const mr_flat_vector tables = mr_flat_list(flat, sparsity, SPARSITY_LEVELS, 4);
    require(d, blocks.count <= shape.rank && order.count == shape.rank + blocks.count &&
                   tables.count == order.count);
    int64_t strides[MR_MAX_RANK];
    for (int64_t axis = shape.rank - 1, stride = 1; axis >= 0; stride *= shape.dims[axis--])
        strides[axis] = stride;
    d->level_count = (int)order.count;
    for (int i = d->level_count - 1; i >= 0 && flat->status == MR_OK; i--) {
        const int64_t table = mr_flat_table_at(flat, tables, i, "dimension");
        const bool in_block = i >= shape.rank;
        int64_t axis = mr_flat_int_at(flat, order, i);
        if (in_block) {
            require(d, axis >= shape.rank && axis < order.count);
            axis = mr_flat_int_at(flat, blocks, axis - shape.rank);
        }
        require(d, axis >= 0 && axis < shape.rank);
        if (flat->status != MR_OK)
            return;
        level *l = &d->levels[i];
        l->size = in_block ? mr_flat_int(flat, table, LEVEL_SIZE, 4, 0) : shape.dims[axis];
        require(d, l->size > 0 && shape.dims[axis] % l->size == 0);
        if (flat->status != MR_OK)
            return;
        l->stride = strides[axis];
        strides[axis] *= l->size;
        shape.dims[axis] /= l->size;
        l->compressed = mr_flat_int(flat, table, LEVEL_FORMAT, 1, 0) != 0;
        if (l->compressed) {
            l->segments = read_list(d, table, LEVEL_SEGMENTS);
            l->indices = read_list(d, table, LEVEL_INDICES);
        }
    }
    require(d, mr_shape_count(&shape) == 1);
}

/* `parent` counts the stored entries of the level before, and `at` is a place in the array. */
static void fill(densifier *d, int depth, int64_t parent, int64_t at)
{
    if (depth == d->level_count) {
        require(d, d->values.count >= d->item_bytes);
        if (d->flat->status == MR_OK)
            mr_flat_read(d->dense + at * d->item_bytes, d->flat, d->values.at,
                         (size_t)d->item_bytes);
        d->values = (mr_flat_vector){d->values.at + d->item_bytes, d->values.count - d->item_bytes};
        return;
    }
    const level *l = &d->levels[depth];
    const int64_t first = l->compressed ? index_at(d, &l->segments, parent) : parent * l->size;
    const int64_t end = l->compressed ? index_at(d, &l->segments, parent + 1) : first + l->size;
    for (int64_t i = first; i < end && d->flat->status == MR_OK; i++) {
        const int64_t index = l->compressed ? index_at(d, &l->indices, i) : i - first;
        require(d, index < l->size);
        if (d->flat->status == MR_OK)
            fill(d, depth + 1, i, at + index * l->stride);
    }
}

mr_status mr_tfl_densify(void *dense, mr_flat *flat, int64_t sparsity, mr_flat_vector data,
                         const mr_array *type)
{
    if (!mr_dtype_in(type->dtype, MR_MOVABLE))
        return mr_flat_fail(flat, MR_UNSUPPORTED, "it is sparse, and of the type %s",
                            mr_dtype_name(type->dtype));
    if (mr_shape_count(&type->shape) == 0)
        return MR_OK;
    densifier d = {
        .flat = flat, .values = data, .item_bytes = mr_dtype_bits(type->dtype) / 8, .dense = dense};
    read_levels(&d, sparsity, type->shape);
    if (flat->status == MR_OK)
        fill(&d, 0, 0, 0);
    return flat->status;
}
