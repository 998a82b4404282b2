/* TensorFlow Lite's model files.
 *
 * The first subgraph is the main block, those that IF, WHILE and CALL_ONCE name are bodies, and
 * those of other signatures and of StableHLO operators are further entry points. Each operator is a
 * node of the domain "tflite" (engine/ops/tflite/tflite.h). A span's offset is the index of a
 * subgraph, or of a tensor or an operator within its subgraph, and its size is 1. */
#ifndef MR_IMPORT_TFLITE_TFLITE_H
#define MR_IMPORT_TFLITE_TFLITE_H

#include "engine/ops/tflite/tflite.h"
#include "import/common/format.h"

/* A custom operator may have any name, even that of a built-in one. */
/* The name of the metadata that holds a memory plan for TFLite Micro. */
#define MR_TFLITE_OFFLINE_PLAN "OfflineMemoryAllocation"

extern const mr_format mr_tflite_format;
extern const mr_copy_hooks mr_tflite_copies;

mr_status mr_tflite_write(const char *path, const mr_graph *graph, const mr_source *source,
                          mr_error *err);
mr_status mr_tflite_gaps(mr_gaps *out, const mr_graph *graph, const mr_source *source,
                         mr_error *err);

#endif
