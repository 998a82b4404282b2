/* Reading a FlatBuffer from a stream, trusting nothing in it.
 *
 * A table is its position in the file, and 0 is an absent table, in which every field is absent.
 * The reader remembers its first failure and from then on gives zeros and empty vectors, so a
 * caller checks only before it acts on what it has read. */
#ifndef MR_IMPORT_COMMON_FLAT_H
#define MR_IMPORT_COMMON_FLAT_H

#include "base/arena.h"
#include "base/stream.h"

typedef struct mr_flat {
    mr_stream *stream;
    int64_t budget_bytes; /* tables may be shared, so a small file can stand for endless reading */
    mr_status status;
    mr_error *err;
} mr_flat;

/* Its items are known to lie within the file. */
typedef struct mr_flat_vector {
    int64_t at;
    int64_t count;
} mr_flat_vector;

mr_flat mr_flat_open(mr_stream *stream, mr_error *err);

/* Fails the reader, unless it has failed already, and returns its status. */
mr_status mr_flat_fail(mr_flat *flat, mr_status status, const char *format, ...) MR_PRINTF(3, 4);

void mr_flat_read(void *out, mr_flat *flat, int64_t at, size_t size);

/* A signed integer of 1, 2, 4 or 8 bytes. */
int64_t mr_flat_signed(mr_flat *flat, int64_t at, size_t size);

int64_t mr_flat_root(mr_flat *flat);

/* The number of slots that a table describes, and the position of one's field, or 0. */
int mr_flat_slot_count(mr_flat *flat, int64_t table);
int64_t mr_flat_field(mr_flat *flat, int64_t table, int slot);

int64_t mr_flat_int(mr_flat *flat, int64_t table, int slot, size_t size, int64_t otherwise);

/* The position of the table, vector or string that a field refers to, or 0. */
int64_t mr_flat_child(mr_flat *flat, int64_t table, int slot);

mr_flat_vector mr_flat_list(mr_flat *flat, int64_t table, int slot, size_t item_bytes);

/* Items of a vector of tables and of int32. An index out of range fails, naming `what`. */
int64_t mr_flat_table_at(mr_flat *flat, mr_flat_vector tables, int64_t index, const char *what);
int64_t mr_flat_int_at(mr_flat *flat, mr_flat_vector ints, int64_t index);

/* A string field as a name (base/name.h); "" if it is absent, and after a failure. */
const char *mr_flat_name(mr_flat *flat, mr_arena *arena, int64_t table, int slot);

/* Charges other work to the budget. False after a failure. */
bool mr_flat_spend(mr_flat *flat, int64_t bytes);

/* Zeroed memory for what is about to be read, charged to the budget. NULL after a failure. */
void *mr_flat_allocate(mr_flat *flat, mr_arena *arena, int64_t count, size_t item_bytes);

#endif
