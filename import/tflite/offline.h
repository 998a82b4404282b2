/* The memory plan that a file's metadata may hold for TFLite Micro: an arena offset for each tensor
 * of each subgraph in turn, or -1 where the runtime is to choose. */
#ifndef MR_IMPORT_TFLITE_OFFLINE_H
#define MR_IMPORT_TFLITE_OFFLINE_H

#include "import/common/format.h"
#include "import/common/gap.h"
#include "import/tflite/file.h"

enum {
    /* A version, the number of subgraphs and the number of offsets. */
    MR_OFFLINE_HEADER_INTS = 3
};

typedef struct mr_tfl_offline {
    int64_t entry; /* in the metadata; -1 if the file has no plan, and then nothing else is set */
    int64_t version;
    mr_flat_vector offsets;
    int64_t *firsts; /* where each subgraph's offsets begin */
    bool holds;      /* no tensor of the graph lives longer than it does in the file */
    int64_t *by_id;  /* the offsets that are still right for the graph's tensors */
} mr_tfl_offline;

/* `graph` was read from the file, and may have been rewritten since. */
mr_status mr_tfl_offline_read(mr_tfl_offline *out, mr_arena *arena, mr_tfl_file *file,
                              const mr_graph *graph);

/* See mr_format.embedded_plan. Only the first subgraph is covered. */
mr_status mr_tfl_embedded_plan(mr_plan *out, const mr_graph *graph, const mr_source *source,
                               mr_error *err);

/* Adds what mr_tfl_embedded_plan leaves out of the file's plan. */
mr_status mr_tfl_offline_gaps(mr_gaps *out, mr_tfl_file *file, const mr_graph *graph);

#endif
