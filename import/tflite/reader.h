/* What the parts of the TFLite reader share. */
#ifndef MR_IMPORT_TFLITE_READER_H
#define MR_IMPORT_TFLITE_READER_H

#include "engine/graph/graph.h"
#include "import/tflite/file.h"

typedef struct mr_tfl_reader {
    mr_tfl_file file;
    mr_graph *graph;
    mr_map names;
    int64_t state_bytes;      /* of the tensors that start as zeros, and the sparse ones */
    const char **entry_names; /* by subgraph; NULL for one that is no entry point */
    int64_t *entries;         /* the subgraphs of those found so far, but for the first */
    int64_t entry_count;
    bool first_has_signature;
    mr_arena scratch;
    mr_error *err;
} mr_tfl_reader;

/* A tensor of the file. Only those that something uses join the graph. */
typedef struct mr_tfl_entry {
    mr_tensor *tensor;
    bool written; /* by an operator */
    bool unset;   /* nothing gives it a value, so it can only be an operator's working memory */
    bool sparse;
    int64_t scheme;  /* of quantisation, as the schema numbers them: 0 is scales and zero points */
    int64_t details; /* the table of any other */
    mr_flat_vector scales;
    mr_flat_vector zero_points;
    int64_t dimension;
} mr_tfl_entry;

/* One use of a subgraph. */
typedef struct mr_tfl_scope {
    mr_tfl_subgraph subgraph;
    mr_block *block;
    mr_tfl_entry *entries;
    int depth;
} mr_tfl_scope;

/* The entry for a tensor's index, with the tensor added to the graph if this is its first use. */
mr_status mr_tfl_use_tensor(mr_tfl_entry **out, mr_tfl_reader *reader, mr_tfl_scope *scope,
                            int64_t index, bool as_input);

/* Gives a node the attributes that say how its tensors are quantised. `entries` has those of the
 * operands and then the results, NULL where one is omitted. */
mr_status mr_tfl_add_quantisation(mr_tfl_reader *reader, const mr_tfl_scope *scope, mr_node *node,
                                  mr_tfl_entry *const *entries);

/* Gives an LSTM the scales and zero points of its five intermediate tensors; 0 for none. */
mr_status mr_tfl_add_intermediates(mr_tfl_reader *reader, const mr_tfl_scope *scope, mr_node *node,
                                   int64_t operator_table);

/* Gives a custom operator those of its options that its descriptor lists, if it has one. */
mr_status mr_tfl_read_custom_options(mr_tfl_reader *reader, mr_node *node, int64_t operator_table);

/* Places the values of a sparse tensor in `dense`, which is zeroed. */
mr_status mr_tfl_densify(void *dense, mr_flat *flat, int64_t sparsity, mr_flat_vector data,
                         const mr_array *type);

/* These note entry points: those of the signatures, which comes first, and an operator's. */
mr_status mr_tfl_find_signatures(mr_tfl_reader *reader);
mr_status mr_tfl_find_callees(mr_tfl_reader *reader, int64_t operator_table);

#endif
