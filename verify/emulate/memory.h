/* The emulated runtime's memory: buffers, and the live tensors that occupy footprints of them. */
#ifndef MR_VERIFY_EMULATE_MEMORY_H
#define MR_VERIFY_EMULATE_MEMORY_H

#include "verify/emulate/write_log.h"

typedef struct mr_emu_buffer {
    int users;
    int64_t cell_count;
    size_t cell_bytes;      /* a narrower element that overwrites a cell lies at its start */
    mr_array storage;       /* if it is not owned, it is copied before the first write */
    const mr_tensor *owner; /* the input or constant that it was made for, or NULL */
} mr_emu_buffer;

typedef struct mr_live_tensor {
    mr_emu_buffer *buffer;
    mr_write_log *log;
    mr_footprint footprint; /* a sequence or an empty optional counts as one cell */
    /* Its type and shape. If `detached`, its data is here too, where no write to the buffer can
     * corrupt it. Sequences and sub-byte types are always detached. */
    mr_array value;
    bool detached;
    bool is_view; /* of a tensor that was there before it */
    bool varies;  /* it derives from what a body hands through, so no planner knows its address */
    int since;    /* the writes in its log that came before a body handed it through */
} mr_live_tensor;

/* Whether each element fills whole bytes, and so can be given a cell. */
bool mr_has_cells(const mr_array *array);

/* Takes over `*array` as a tensor with its own buffer. Borrowed data is copied on write. */
mr_status mr_live_adopt(mr_live_tensor **out, mr_array *array, bool detached, mr_error *err);

/* A tensor of the type and shape of `type` in a footprint of another's buffer. A view shares the
 * other's write log; anything else is a new value with an empty log. */
mr_status mr_live_share(mr_live_tensor **out, const mr_live_tensor *base, const mr_array *type,
                        const mr_footprint *footprint, bool is_view, mr_error *err);

/* Takes over `*array` as the tensor's detached data. */
void mr_live_detach(mr_live_tensor *live, mr_array *array);

/* The elements as they are now. They may be borrowed until the next write; free them either way. */
mr_status mr_live_read(mr_array *out, const mr_live_tensor *live, mr_error *err);

/* The same, always owned. */
mr_status mr_live_copy(mr_array *out, const mr_live_tensor *live, mr_error *err);

/* Writes the first `count` elements of `array`, each no wider than a cell, to a footprint. */
mr_status mr_emu_buffer_write(mr_emu_buffer *buffer, const mr_footprint *footprint,
                              const mr_array *array, int64_t count, mr_error *err);

/* Poisons the tensor's cells. */
mr_status mr_live_poison(mr_live_tensor *live, mr_error *err);

/* Overwrites a dense array from a byte on with NaN, -1 or the opposite boolean. */
void mr_poison(mr_array *array, int64_t from_byte);

void mr_live_free(mr_live_tensor *live);

#endif
