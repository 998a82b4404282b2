#include "engine/graph/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"

bool mr_shape_known(const mr_shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 0)
            return false;
    return shape->rank >= 0;
}

bool mr_shape_same(const mr_shape *a, const mr_shape *b)
{
    if (a->rank < 0 || a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] == MR_UNKNOWN || a->dims[i] != b->dims[i])
            return false;
    return true;
}

int64_t mr_shape_product(const mr_shape *shape, int from, int to)
{
    bool known = shape->rank >= 0;
    int64_t product = 1;
    for (int i = from; i < to; i++) {
        if (shape->dims[i] == 0)
            return 0;
        known = known && shape->dims[i] > 0 && mr_mul(&product, product, shape->dims[i]);
    }
    return known ? product : MR_UNKNOWN;
}

int64_t mr_shape_count(const mr_shape *shape)
{
    return mr_shape_product(shape, 0, shape->rank);
}

static void label_add(mr_label *label, const char *text)
{
    const size_t used = strlen(label->text);
    snprintf(label->text + used, sizeof label->text - used, "%s", text);
}

mr_label mr_shape_label(const mr_shape *shape)
{
    mr_label label = {"["};
    if (shape->rank < 0)
        label_add(&label, "...");
    for (int i = 0; i < shape->rank; i++) {
        char dim[24] = "?";
        if (shape->dims[i] >= 0)
            snprintf(dim, sizeof dim, "%" PRId64, shape->dims[i]);
        label_add(&label, i > 0 ? "," : "");
        label_add(&label, dim);
    }
    label_add(&label, "]");
    return label;
}

mr_label mr_array_label(const mr_array *array)
{
    if (array->kind == MR_NOTHING)
        return (mr_label){"an empty optional"};
    if (array->kind == MR_OPAQUE)
        return (mr_label){"not a tensor"};
    mr_label label = {""};
    label_add(&label, array->kind == MR_SEQUENCE ? "sequence of " : "");
    label_add(&label, mr_dtype_name(array->dtype));
    label_add(&label, mr_shape_label(&array->shape).text);
    return label;
}

mr_array mr_array_unknown(void)
{
    return (mr_array){.shape.rank = MR_UNKNOWN};
}

int64_t mr_array_bytes(const mr_array *array)
{
    const int64_t count = mr_shape_count(&array->shape);
    const int width = mr_dtype_bits(array->dtype);
    int64_t bits;
    if (array->kind != MR_DENSE || count < 0 || width == 0 || !mr_mul(&bits, count, width))
        return MR_UNKNOWN;
    return mr_ceil_div(bits, 8);
}

mr_status mr_array_new(mr_array *out, mr_dtype dtype, const mr_shape *shape, mr_error *err)
{
    mr_array array = {.dtype = dtype, .shape = *shape, .owned = true};
    if (mr_dtype_bits(dtype) == 0)
        return mr_fail(err, MR_UNSUPPORTED, "arrays of type %s are not supported",
                       mr_dtype_name(dtype));
    const int64_t size_bytes = mr_array_bytes(&array);
    if (size_bytes < 0)
        return mr_fail(err, MR_LIMIT, "an array of %s is too large", mr_array_label(&array).text);
    array.data = mr_allocate_bulk((size_t)mr_max(size_bytes, 1));
    if (!array.data)
        return mr_fail(err, MR_NO_MEMORY, "out of memory for an array of %s",
                       mr_array_label(&array).text);
    /* Packed elements may not fill the last byte, and its spare bits must not vary. */
    if (mr_dtype_in(dtype, MR_PACKED) && size_bytes > 0)
        ((char *)array.data)[size_bytes - 1] = 0;
    *out = array;
    return MR_OK;
}

static mr_status clone_items(mr_array *copy, const mr_array *array, mr_error *err)
{
    copy->items = calloc((size_t)array->item_count + 1, sizeof *copy->items);
    if (!copy->items)
        return mr_no_memory(err);
    for (; copy->item_count < array->item_count; copy->item_count++)
        MR_TRY(
            mr_array_clone(&copy->items[copy->item_count], &array->items[copy->item_count], err));
    return MR_OK;
}

mr_status mr_array_clone(mr_array *out, const mr_array *array, mr_error *err)
{
    mr_array copy = {.kind = array->kind, .dtype = array->dtype, .shape = array->shape};
    copy.owned = true;
    if (array->kind == MR_SEQUENCE) {
        const mr_status status = clone_items(&copy, array, err);
        if (status != MR_OK) {
            mr_array_free(&copy);
            return status;
        }
    } else if (array->kind == MR_DENSE && array->data) {
        MR_TRY(mr_array_new(&copy, array->dtype, &array->shape, err));
        memcpy(copy.data, array->data, (size_t)mr_array_bytes(array));
    }
    copy.optional = array->optional;
    *out = copy;
    return MR_OK;
}

bool mr_array_identical(const mr_array *a, const mr_array *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == MR_SEQUENCE) {
        bool same = a->item_count == b->item_count;
        for (int64_t i = 0; same && i < a->item_count; i++)
            same = mr_array_identical(&a->items[i], &b->items[i]);
        return same;
    }
    if (a->kind != MR_DENSE)
        return a->kind == MR_NOTHING;
    const int64_t size_bytes = mr_array_bytes(a);
    return a->dtype == b->dtype && mr_shape_same(&a->shape, &b->shape) && size_bytes >= 0 &&
           a->data && b->data && memcmp(a->data, b->data, (size_t)size_bytes) == 0;
}

void mr_array_free(mr_array *array)
{
    if (array->owned) {
        for (int64_t i = 0; array->items && i < array->item_count; i++)
            mr_array_free(&array->items[i]);
        free(array->items);
        mr_free_bulk(array->data);
    }
    array->owned = false;
    array->data = NULL;
    array->items = NULL;
    array->item_count = 0;
}
