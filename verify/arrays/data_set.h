/* A data set is a folder of .npy or .npz files, a sample each. */
#ifndef MR_VERIFY_ARRAYS_DATA_SET_H
#define MR_VERIFY_ARRAYS_DATA_SET_H

#include "import/arrays.h"

/* For guarding outputs: the files of a folder that may be samples. */
#define MR_DATA_SET_FILES "*.[nN][pP][yzYZ]"
#define MR_WRITTEN_SAMPLES "sample_*.npz"

/* Gives the paths of the samples in natural order, where 9 comes before 10. There are none if
 * `path` is a file, or a folder that holds one side of one run as input_K or output_K files. A
 * notice names the first entry that might have been meant as a sample, and is none. */
mr_status mr_data_set_list(mr_strings *out, mr_arena *arena, const char *path,
                           const mr_graph *graph, mr_side side, const mr_observer *observer,
                           mr_error *err);

/* Writes FOLDER/sample_N.npz, and creates the folder if need be. */
mr_status mr_data_set_write(const char *folder, int64_t sample, const mr_tensor_map *arrays,
                            mr_error *err);

#endif
