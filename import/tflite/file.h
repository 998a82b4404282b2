/* The lists at the top of a TFLite file, where reading and rewriting both begin. */
#ifndef MR_IMPORT_TFLITE_FILE_H
#define MR_IMPORT_TFLITE_FILE_H

#include "import/common/flat.h"
#include "import/tflite/schema.h"

typedef struct mr_tfl_file {
    mr_flat flat;
    int64_t root;
    mr_flat_vector codes;
    mr_flat_vector subgraphs;
    mr_flat_vector buffers;
} mr_tfl_file;

typedef struct mr_tfl_subgraph {
    int64_t table;
    mr_flat_vector tensors;
    mr_flat_vector inputs;
    mr_flat_vector outputs;
    mr_flat_vector operators;
} mr_tfl_subgraph;

mr_status mr_tfl_open(mr_tfl_file *out, mr_stream *stream, mr_error *err);

/* These fail as the functions of flat.h do. */
mr_tfl_subgraph mr_tfl_subgraph_at(mr_tfl_file *file, int64_t index);

/* The bytes of a buffer, whether they are in the FlatBuffer or behind it. */
mr_flat_vector mr_tfl_buffer(mr_tfl_file *file, int64_t index);

/* An operator's entry in the list of codes, and the built-in operator that it names. */
int64_t mr_tfl_code_table(mr_tfl_file *file, int64_t operator_table);
int64_t mr_tfl_code(mr_tfl_file *file, int64_t operator_table);

#endif
