/* Folders of input_K.bin and output_K.bin: little-endian elements and nothing else. */
#ifndef MR_VERIFY_RUNNER_RAW_H
#define MR_VERIFY_RUNNER_RAW_H

#include "engine/graph/graph.h"
#include "engine/graph/tensor_map.h"

mr_status mr_raw_write_inputs(const char *folder, const mr_tensor_map *inputs, mr_error *err);

/* Appends the outputs that have a file. Types and shapes come from the graph and the inputs; one
 * dimension that these leave open follows from the file's size. */
mr_status mr_raw_read_outputs(mr_tensor_map *out, const char *folder, const mr_graph *graph,
                              const mr_tensor_map *inputs, mr_error *err);

#endif
