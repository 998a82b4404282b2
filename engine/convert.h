/* Converting elements between types, with the meaning of ONNX's Cast. */
#ifndef MR_ENGINE_CONVERT_H
#define MR_ENGINE_CONVERT_H

#include "engine/dtype.h"

/* Converts `count` elements between any of MR_MOVABLE and MR_PACKED. Floats round to nearest
 * even, and 8-bit floats saturate. */
void mr_convert(void *to, mr_dtype to_dtype, const void *from, mr_dtype from_dtype, int64_t count);

/* Single elements, for code that is not hot. */
double mr_load_double(const void *data, mr_dtype dtype, int64_t index);
int64_t mr_load_int(const void *data, mr_dtype dtype, int64_t index);
void mr_store_double(void *data, mr_dtype dtype, int64_t index, double value);
void mr_store_int(void *data, mr_dtype dtype, int64_t index, int64_t value);

/* Gives every NaN the one bit pattern of its type, since instruction sets disagree on them. */
void mr_canonicalise_nans(void *data, mr_dtype dtype, int64_t count);

#endif
