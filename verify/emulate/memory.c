#include "verify/emulate/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    RUBBISH = 0xff
};

bool mr_has_cells(const mr_array *array)
{
    return array->kind == MR_DENSE && mr_dtype_in(array->dtype, MR_MOVABLE);
}

static mr_array type_of(const mr_array *array)
{
    return (mr_array){.kind = array->kind, .dtype = array->dtype, .shape = array->shape};
}

void mr_held_set_apart(mr_held *held, mr_array *array)
{
    held->value = *array;
    held->apart = true;
    *array = type_of(array);
}

mr_status mr_held_adopt(mr_held **out, mr_array *array, bool apart, mr_error *err)
{
    mr_held *held = malloc(sizeof *held);
    mr_cells *buffer = malloc(sizeof *buffer);
    mr_ledger *ledger = mr_ledger_new();
    if (!held || !buffer || !ledger) {
        free(held);
        free(buffer);
        mr_ledger_release(ledger);
        mr_array_free(array);
        return mr_no_memory(err);
    }
    const mr_shape shape = array->kind == MR_DENSE ? array->shape : (mr_shape){0};
    *buffer = (mr_cells){.users = 1, .cell_count = mr_shape_count(&shape)};
    *held = (mr_held){buffer, ledger, mr_footprint_dense(&shape), type_of(array), .apart = false};
    if (apart || !mr_has_cells(array)) {
        mr_held_set_apart(held, array);
    } else {
        buffer->cell_bytes = mr_dtype_size(array->dtype);
        buffer->storage = *array;
        *array = held->value;
    }
    *out = held;
    return MR_OK;
}

mr_status mr_held_share(mr_held **out, const mr_held *base, const mr_array *type,
                        const mr_footprint *footprint, bool is_view, mr_error *err)
{
    mr_held *held = malloc(sizeof *held);
    mr_ledger *ledger = held && !is_view ? mr_ledger_new() : base->ledger;
    if (!held || !ledger) {
        free(held);
        return mr_no_memory(err);
    }
    *held = (mr_held){base->buffer, ledger, *footprint, type_of(type), .is_view = is_view};
    ledger->users += is_view;
    base->buffer->users++;
    *out = held;
    return MR_OK;
}

void mr_held_free(mr_held *held)
{
    if (!held)
        return;
    if (--held->buffer->users == 0) {
        mr_array_free(&held->buffer->storage);
        free(held->buffer);
    }
    mr_ledger_release(held->ledger);
    mr_array_free(&held->value);
    free(held);
}

static char *cell_at(const mr_cells *buffer, int64_t address)
{
    return (char *)buffer->storage.data + (size_t)address * buffer->cell_bytes;
}

mr_status mr_held_read(mr_array *out, const mr_held *held, mr_error *err)
{
    *out = held->value;
    out->owned = false;
    if (held->apart)
        return MR_OK;
    const size_t size = mr_dtype_size(held->value.dtype);
    if (size == held->buffer->cell_bytes && mr_footprint_is_dense(&held->footprint)) {
        out->data = held->buffer->storage.data;
        return MR_OK;
    }
    MR_TRY(mr_array_new(out, held->value.dtype, &held->value.shape, err));
    for (mr_tour c = mr_tour_start(&held->footprint); c.index < c.count; mr_tour_step(&c))
        memcpy((char *)out->data + (size_t)c.index * size, cell_at(held->buffer, c.address), size);
    return MR_OK;
}

mr_status mr_held_copy(mr_array *out, const mr_held *held, mr_error *err)
{
    MR_TRY(mr_held_read(out, held, err));
    const mr_array seen = *out;
    return seen.owned ? MR_OK : mr_array_clone(out, &seen, err);
}

mr_status mr_cells_write(mr_cells *buffer, const mr_footprint *footprint, const mr_array *array,
                         int64_t count, mr_error *err)
{
    if (!buffer->storage.data || count == 0)
        return MR_OK;
    if (!buffer->storage.owned) {
        mr_array copy;
        MR_TRY(mr_array_clone(&copy, &buffer->storage, err));
        buffer->storage = copy;
    }
    const size_t size = mr_dtype_size(array->dtype);
    if (size == buffer->cell_bytes && mr_footprint_is_dense(footprint)) {
        memmove(buffer->storage.data, array->data, (size_t)count * size);
        return MR_OK;
    }
    for (mr_tour c = mr_tour_start(footprint); c.index < count; mr_tour_step(&c)) {
        char *cell = cell_at(buffer, c.address);
        memmove(cell, (const char *)array->data + (size_t)c.index * size, size);
        memset(cell + size, RUBBISH, buffer->cell_bytes - size);
    }
    return MR_OK;
}

void mr_poison(mr_array *array, int64_t from_byte)
{
    uint8_t *bytes = array->data;
    const int64_t size = array->kind == MR_DENSE ? mr_array_bytes(array) : 0;
    for (int64_t i = from_byte; i < size; i++)
        bytes[i] = array->dtype == MR_BOOL ? !bytes[i] : RUBBISH;
}

mr_status mr_held_poison(mr_held *held, mr_error *err)
{
    if (held->apart)
        return MR_OK;
    mr_array rubbish;
    MR_TRY(mr_held_copy(&rubbish, held, err));
    mr_poison(&rubbish, 0);
    const mr_status status = mr_cells_write(held->buffer, &held->footprint, &rubbish,
                                            mr_shape_count(&rubbish.shape), err);
    mr_array_free(&rubbish);
    return status;
}
