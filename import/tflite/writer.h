/* What the parts of the TFLite writer share. Failures are remembered by the old file's reader. */
#ifndef MR_IMPORT_TFLITE_WRITER_H
#define MR_IMPORT_TFLITE_WRITER_H

#include "import/tflite/build.h"
#include "import/tflite/offline.h"

/* A subgraph of the new file. The tensors of the old one keep their indices. */
typedef struct mr_tfl_part {
    mr_tfl_subgraph old;
    int64_t old_index;
    const mr_block *block;     /* NULL for a subgraph that the graph does not hold */
    const mr_tensor **tensors; /* by index; NULL for one that the graph does not hold */
    int64_t tensor_count;
} mr_tfl_part;

typedef struct mr_tfl_writer {
    mr_tfl_file file;
    const mr_graph *graph;
    mr_flat_builder builder;
    mr_tfl_part *parts;
    int64_t part_count;
    int64_t *part_of;         /* by block id */
    int64_t *index_of;        /* by tensor id */
    int64_t *like;            /* by tensor id: the old table that has its type and quantisation */
    mr_tfl_code_entry *codes; /* that follow the old ones */
    int64_t code_count;
    mr_flat_vector *buffers; /* likewise: the bytes of the old file that each is to hold */
    int64_t buffer_count;
    mr_arena arena;
} mr_tfl_writer;

/* Adds a table that is `old` but for the slots set in `fields`, and without those in `dropped`.
 * `layout` has a letter for each slot: a size in bytes, r for a reference, or p for a position. */
void mr_tfl_copy_table(mr_tfl_writer *writer, int64_t from, int64_t old, const char *layout,
                       mr_fields *fields, unsigned dropped);

/* Sets `parts` and the arrays by id. */
mr_status mr_tfl_place_graph(mr_tfl_writer *writer);

void mr_tfl_write_part(mr_tfl_writer *writer, int64_t from, const mr_tfl_part *part);

/* The version of MAXIMUM that first took the type, or 0 if none does. */
int mr_tfl_maximum_version(mr_dtype dtype);

#endif
