/* NumPy's .npy format. Types that NumPy lacks travel as it saves those of the ml_dtypes package:
 * as untyped elements ("V2" for bfloat16), one to a byte if they are narrower than that. */
#ifndef MR_IMPORT_NUMPY_NPY_H
#define MR_IMPORT_NUMPY_NPY_H

#include "base/stream.h"
#include "engine/graph/array.h"

/* An owned array, row-major and little-endian whatever the file is. Untyped elements take the
 * type `expected` if that has their size. */
mr_status mr_npy_read(mr_array *out, mr_stream *stream, mr_dtype expected, mr_error *err);

/* The two parts of an array's file. `body` is borrowed from `array` where it can be; free both
 * whether or not this fails. */
mr_status mr_npy_encode(mr_text *head, mr_array *body, const mr_array *array, mr_error *err);

#endif
