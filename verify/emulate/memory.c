#include "verify/emulate/memory.h"

#include <stdlib.h>
#include <string.h>

enum {
    POISON_BYTE = 0xff
};

bool mr_has_cells(const mr_array *array)
{
    return array->kind == MR_DENSE && mr_dtype_in(array->dtype, MR_MOVABLE);
}

static mr_array type_of(const mr_array *array)
{
    return (mr_array){.kind = array->kind, .dtype = array->dtype, .shape = array->shape};
}

void mr_live_detach(mr_live_tensor *live, mr_array *array)
{
    live->value = *array;
    live->detached = true;
    *array = type_of(array);
}

mr_status mr_live_adopt(mr_live_tensor **out, mr_array *array, bool detached, mr_error *err)
{
    mr_live_tensor *live = malloc(sizeof *live);
    mr_emu_buffer *buffer = malloc(sizeof *buffer);
    mr_write_log *log = mr_write_log_new();
    if (!live || !buffer || !log) {
        free(live);
        free(buffer);
        mr_write_log_release(log);
        mr_array_free(array);
        return mr_no_memory(err);
    }
    const mr_shape shape = array->kind == MR_DENSE ? array->shape : (mr_shape){0};
    *buffer = (mr_emu_buffer){.users = 1, .cell_count = mr_shape_count(&shape)};
    *live = (mr_live_tensor){buffer, log, mr_footprint_dense(&shape), type_of(array),
                             .detached = false};
    if (detached || !mr_has_cells(array)) {
        mr_live_detach(live, array);
    } else {
        buffer->cell_bytes = mr_dtype_size(array->dtype);
        buffer->storage = *array;
        *array = live->value;
    }
    *out = live;
    return MR_OK;
}

mr_status mr_live_share(mr_live_tensor **out, const mr_live_tensor *base, const mr_array *type,
                        const mr_footprint *footprint, bool is_view, mr_error *err)
{
    mr_live_tensor *live = malloc(sizeof *live);
    mr_write_log *log = live && !is_view ? mr_write_log_new() : base->log;
    if (!live || !log) {
        free(live);
        return mr_no_memory(err);
    }
    *live = (mr_live_tensor){base->buffer, log, *footprint, type_of(type), .is_view = is_view};
    live->varies = base->varies;
    live->since = is_view ? base->since : 0;
    log->users += is_view;
    base->buffer->users++;
    *out = live;
    return MR_OK;
}

void mr_live_free(mr_live_tensor *live)
{
    if (!live)
        return;
    if (--live->buffer->users == 0) {
        mr_array_free(&live->buffer->storage);
        free(live->buffer);
    }
    mr_write_log_release(live->log);
    mr_array_free(&live->value);
    free(live);
}

static char *cell_at(const mr_emu_buffer *buffer, int64_t address)
{
    return (char *)buffer->storage.data + (size_t)address * buffer->cell_bytes;
}

mr_status mr_live_read(mr_array *out, const mr_live_tensor *live, mr_error *err)
{
    *out = live->value;
    out->owned = false;
    if (live->detached)
        return MR_OK;
    const size_t size = mr_dtype_size(live->value.dtype);
    if (size == live->buffer->cell_bytes && mr_footprint_is_dense(&live->footprint)) {
        out->data = live->buffer->storage.data;
        return MR_OK;
    }
    MR_TRY(mr_array_new(out, live->value.dtype, &live->value.shape, err));
    for (mr_address_iter c = mr_address_first(&live->footprint); c.index < c.count;
         mr_address_next(&c))
        memcpy((char *)out->data + (size_t)c.index * size, cell_at(live->buffer, c.address), size);
    return MR_OK;
}

mr_status mr_live_copy(mr_array *out, const mr_live_tensor *live, mr_error *err)
{
    MR_TRY(mr_live_read(out, live, err));
    const mr_array seen = *out;
    return seen.owned ? MR_OK : mr_array_clone(out, &seen, err);
}

mr_status mr_emu_buffer_write(mr_emu_buffer *buffer, const mr_footprint *footprint,
                              const mr_array *array, int64_t count, mr_error *err)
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
    for (mr_address_iter c = mr_address_first(footprint); c.index < count; mr_address_next(&c)) {
        char *cell = cell_at(buffer, c.address);
        memmove(cell, (const char *)array->data + (size_t)c.index * size, size);
        memset(cell + size, POISON_BYTE, buffer->cell_bytes - size);
    }
    return MR_OK;
}

void mr_poison(mr_array *array, int64_t from_byte)
{
    uint8_t *bytes = array->data;
    const int64_t size = array->kind == MR_DENSE ? mr_array_bytes(array) : 0;
    for (int64_t i = from_byte; i < size; i++)
        bytes[i] = array->dtype == MR_BOOL ? !bytes[i] : POISON_BYTE;
}

mr_status mr_live_poison(mr_live_tensor *live, mr_error *err)
{
    if (live->detached)
        return MR_OK;
    mr_array poisoned;
    MR_TRY(mr_live_copy(&poisoned, live, err));
    mr_poison(&poisoned, 0);
    const mr_status status = mr_emu_buffer_write(live->buffer, &live->footprint, &poisoned,
                                                 mr_shape_count(&poisoned.shape), err);
    mr_array_free(&poisoned);
    return status;
}
