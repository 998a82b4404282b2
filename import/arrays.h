/* Tensor files in and out: .npz by name, .npy or .pb for one tensor, or a folder of input_K and
 * output_K files by position. */
#ifndef MR_IMPORT_ARRAYS_H
#define MR_IMPORT_ARRAYS_H

#include "base/observer.h"
#include "engine/graph/graph.h"
#include "engine/graph/tensor_map.h"

typedef enum mr_side {
    MR_INPUTS,
    MR_OUTPUTS
} mr_side;

/* Appends the arrays at `path`, named for the inputs or outputs of an inferred graph. Files that
 * go by position, and a lone unnamed array, get the graph's names; other names are kept as they
 * are. Types are left as the file has them, and whether anything is missing is for the caller to
 * judge, though a folder with none of the files wanted is MR_NOT_FOUND. Errors name the file. */
mr_status mr_arrays_read(mr_tensor_map *out, const char *path, const mr_graph *graph, mr_side side,
                         const mr_observer *observer, mr_error *err);

/* Writes the form that `path` asks for: .npz, .npy or .pb, or a folder of .pb files if it ends
 * with a slash or is a folder. */
mr_status mr_arrays_write(const char *path, const mr_tensor_map *arrays, mr_side side,
                          mr_error *err);

/* "input" or "output". */
const char *mr_side_name(mr_side side);

#endif
