/* The emulated runtime's memory: buffers, and tensors that are held in footprints of them. */
#ifndef MR_VERIFY_EMULATE_MEMORY_H
#define MR_VERIFY_EMULATE_MEMORY_H

#include "verify/emulate/write_log.h"

typedef struct mr_cells {
    int users;
    int64_t cell_count;
    size_t cell_bytes; /* a narrower element that overwrites a cell lies at its start */
    mr_array storage;  /* if it is not owned, it is copied before the first write */
} mr_cells;

typedef struct mr_held {
    mr_cells *buffer;
    mr_ledger *ledger;
    mr_footprint footprint; /* a sequence or an empty optional counts as one cell */
    /* Its type and shape. If it is `apart` it has its data too, which no write can then reach.
     * Sequences and packed types always are. */
    mr_array value;
    bool apart;
    bool is_view; /* of a tensor that was there before it */
} mr_held;

/* Whether each element fills whole bytes, and so can be given a cell. */
bool mr_has_cells(const mr_array *array);

/* Holds `*array` in a buffer of its own, taking it over. What it borrows is never changed. */
mr_status mr_held_adopt(mr_held **out, mr_array *array, bool apart, mr_error *err);

/* A tensor of the type and shape of `type` in a footprint of another's buffer. A view shares the
 * other's ledger, and anything else is a new value. */
mr_status mr_held_share(mr_held **out, const mr_held *base, const mr_array *type,
                        const mr_footprint *footprint, bool is_view, mr_error *err);

/* Takes over `*array` as data that lies apart. */
void mr_held_set_apart(mr_held *held, mr_array *array);

/* The elements as they are now. They may be borrowed until the next write; free them either way. */
mr_status mr_held_read(mr_array *out, const mr_held *held, mr_error *err);

/* The same, always owned. */
mr_status mr_held_copy(mr_array *out, const mr_held *held, mr_error *err);

/* Writes the first `count` elements of `array`, each no wider than a cell, to those of a footprint.
 */
mr_status mr_cells_write(mr_cells *buffer, const mr_footprint *footprint, const mr_array *array,
                         int64_t count, mr_error *err);

/* Fills the tensor's cells with rubbish. */
mr_status mr_held_poison(mr_held *held, mr_error *err);

/* Turns the data of a dense array into rubbish, from a byte on: NaN, -1 or the other boolean. */
void mr_poison(mr_array *array, int64_t from_byte);

void mr_held_free(mr_held *held);

#endif
