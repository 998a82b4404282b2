/* Building a FlatBuffer from the front: a parent is written first, with blank references, and each
 * child fills in the reference at `from` as it is added.
 *
 * References only point forwards, so an old file can be put behind the new bytes whole, and new
 * tables can refer to anything in it. */
#ifndef MR_IMPORT_TFLITE_BUILD_H
#define MR_IMPORT_TFLITE_BUILD_H

#include "base/text.h"

enum {
    MR_BUILD_MAX_SLOTS = 16,
    /* Of an old file behind the new bytes, so that its weights stay aligned. */
    MR_BUILD_ALIGNMENT = 64
};

/* A zeroed builder is empty. Running out of memory is remembered until mr_build_finish. */
typedef struct mr_flat_builder {
    mr_text bytes;
    mr_text shifts; /* the places that hold positions in the old file */
} mr_flat_builder;

/* The fields of a table, by slot. Zeroed, all are absent. */
typedef struct mr_fields {
    uint8_t sizes[MR_BUILD_MAX_SLOTS];
    int64_t values[MR_BUILD_MAX_SLOTS];
    int64_t at[MR_BUILD_MAX_SLOTS]; /* where mr_build_table put them */
} mr_fields;

void mr_fields_set(mr_fields *fields, int slot, size_t size, int64_t value);

/* Makes these slots references, each to be filled in by a child. */
#define MR_SLOT(slot) (1U << (slot))
void mr_fields_refer(mr_fields *fields, unsigned slots);

/* Begins the file. The root table is added with `from` 0. */
void mr_build_begin(mr_flat_builder *builder, const char identifier[4]);

void mr_build_table(mr_flat_builder *builder, int64_t from, mr_fields *fields);

/* Returns the position of the first item. Without `items` they are zero. */
int64_t mr_build_vector(mr_flat_builder *builder, int64_t from, const void *items, int64_t count,
                        size_t item_bytes);
void mr_build_string(mr_flat_builder *builder, int64_t from, const char *bytes, size_t size);

/* An entry in a TFLite model's list of operator codes. */
typedef struct mr_tfl_code_entry {
    int64_t code;
    int64_t version;
    const char *custom; /* NULL for a built-in operator */
} mr_tfl_code_entry;

void mr_build_code(mr_flat_builder *builder, int64_t from, const mr_tfl_code_entry *entry);

/* A TFLite buffer of zeros. Returns their position. */
int64_t mr_build_buffer(mr_flat_builder *builder, int64_t from, int64_t size);

/* Overwrites `size` bytes with the low ones of `value`. */
void mr_build_put(mr_flat_builder *builder, int64_t at, size_t size, int64_t value);

/* Makes the reference at `from` lead to a position in the old file. */
void mr_build_refer_to_old(mr_flat_builder *builder, int64_t from, int64_t position);

/* Marks a field of 4 or 8 bytes that is to grow by the size of the new bytes. */
void mr_build_shift(mr_flat_builder *builder, int64_t at, size_t size);

/* Pads the new bytes and settles all that refers to the old file. */
mr_status mr_build_finish(mr_flat_builder *builder, mr_error *err);
void mr_build_free(mr_flat_builder *builder);

#endif
