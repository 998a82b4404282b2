/* Arrays that a caller of the C API holds in memory. Nothing here copies their data. */
#ifndef MR_VERIFY_ARRAYS_NDARRAY_H
#define MR_VERIFY_ARRAYS_NDARRAY_H

#include "import/arrays.h"

/* Checks them and appends them. One without a name gets the name "". */
mr_status mr_ndarrays_to_map(mr_tensor_map *out, const mr_ndarrays *arrays, mr_error *err);

/* Appends the arrays, naming those called "" for the graph's input or output at their position. */
mr_status mr_arrays_lend(mr_tensor_map *out, const mr_tensor_map *arrays, const mr_graph *graph,
                         mr_side side, mr_error *err);

/* Describes an array, or what is known of it. */
mr_ndarray mr_ndarray_of(const char *name, const mr_array *array);

/* Leaves out empty optionals. A sequence or a packed type is MR_UNSUPPORTED. */
mr_status mr_ndarrays_from_map(mr_ndarrays *out, mr_arena *arena, const mr_tensor_map *arrays,
                               mr_error *err);

#endif
