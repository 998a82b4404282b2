/* Converting elements between types, with the meaning of ONNX's Cast.
 *
 * Integers wrap into narrower integers. Floats are truncated towards zero to become integers.
 * Where ONNX leaves that undefined, NaN becomes 0, int32 and int64 saturate, and the others wrap.
 */
#ifndef MR_ENGINE_GRAPH_CONVERT_H
#define MR_ENGINE_GRAPH_CONVERT_H

#include "engine/graph/dtype.h"

/* Converts `count` elements between any of MR_MOVABLE and MR_PACKED. Floats round to nearest
 * even, and 8-bit floats saturate. */
void mr_convert(void *to, mr_dtype to_dtype, const void *from, mr_dtype from_dtype, int64_t count);

/* How a value becomes a power of two in float8_e8m0. Up and down are from and towards zero. */
typedef enum mr_round_mode {
    MR_ROUND_UP,
    MR_ROUND_DOWN,
    MR_ROUND_NEAREST
} mr_round_mode;

/* How values become 8-bit floats. Zeroed, these are the defaults of the newest Cast. */
typedef struct mr_rounding {
    bool overflows;            /* a value out of range becomes infinite or NaN, not the largest */
    bool fnuz_infinity_is_nan; /* even when saturating, as before opset 24 */
    mr_round_mode mode;
} mr_rounding;

void mr_convert_rounding(void *to, mr_dtype to_dtype, const void *from, mr_dtype from_dtype,
                         int64_t count, mr_rounding rounding);

/* Single elements, for code that is not hot. A uint64 travels as the int64 of the same bits. */
double mr_get_double(const void *data, mr_dtype dtype, int64_t index);
int64_t mr_get_int(const void *data, mr_dtype dtype, int64_t index);
void mr_set_double(void *data, mr_dtype dtype, int64_t index, double value);
void mr_set_int(void *data, mr_dtype dtype, int64_t index, int64_t value);

/* Between a type of MR_PACKED and its elements' bits in a byte each. Packing works in place. */
void mr_pack_elements(uint8_t *data, mr_dtype dtype, int64_t count);
void mr_unpack_elements(uint8_t *to, const void *from, mr_dtype dtype, int64_t count);

/* Gives every NaN the one bit pattern of its type, since instruction sets disagree on them. */
void mr_canonicalise_nans(void *data, mr_dtype dtype, int64_t count);

#endif
