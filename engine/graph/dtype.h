/* Element types. The numbers are ONNX's and are written to stores, so they never change. */
#ifndef MR_ENGINE_GRAPH_DTYPE_H
#define MR_ENGINE_GRAPH_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum mr_dtype {
    MR_DTYPE_UNKNOWN = 0,
    MR_F32 = 1,
    MR_U8 = 2,
    MR_I8 = 3,
    MR_U16 = 4,
    MR_I16 = 5,
    MR_I32 = 6,
    MR_I64 = 7,
    MR_STRING = 8,
    MR_BOOL = 9,
    MR_F16 = 10,
    MR_F64 = 11,
    MR_U32 = 12,
    MR_U64 = 13,
    MR_COMPLEX64 = 14,
    MR_COMPLEX128 = 15,
    MR_BF16 = 16,
    MR_F8E4M3FN = 17,
    MR_F8E4M3FNUZ = 18,
    MR_F8E5M2 = 19,
    MR_F8E5M2FNUZ = 20,
    MR_U4 = 21,
    MR_I4 = 22,
    MR_F4E2M1 = 23,
    MR_F8E8M0 = 24,
    MR_U2 = 25,
    MR_I2 = 26,
    MR_F6E2M3 = 27,
    MR_F6E3M2 = 28,
    MR_DTYPE_COUNT
} mr_dtype;

/* A set of types. */
typedef uint32_t mr_dtypes;

#define MR_ONLY(dtype) ((mr_dtypes)1 << (dtype))
#define MR_HALVES (MR_ONLY(MR_F16) | MR_ONLY(MR_BF16))
#define MR_FLOATS (MR_ONLY(MR_F32) | MR_ONLY(MR_F64) | MR_HALVES)
#define MR_SIGNED (MR_ONLY(MR_I8) | MR_ONLY(MR_I16) | MR_ONLY(MR_I32) | MR_ONLY(MR_I64))
#define MR_UNSIGNED (MR_ONLY(MR_U8) | MR_ONLY(MR_U16) | MR_ONLY(MR_U32) | MR_ONLY(MR_U64))
#define MR_INTEGERS (MR_SIGNED | MR_UNSIGNED)
#define MR_NUMBERS (MR_FLOATS | MR_INTEGERS)
#define MR_FLOAT8S                                                                                 \
    (MR_ONLY(MR_F8E4M3FN) | MR_ONLY(MR_F8E4M3FNUZ) | MR_ONLY(MR_F8E5M2) | MR_ONLY(MR_F8E5M2FNUZ) | \
     MR_ONLY(MR_F8E8M0))
#define MR_FLOAT6S (MR_ONLY(MR_F6E2M3) | MR_ONLY(MR_F6E3M2))
/* Types whose elements fill whole bytes, so that they can be moved without being understood. */
#define MR_MOVABLE (MR_NUMBERS | MR_FLOAT8S | MR_ONLY(MR_BOOL))
/* Types narrower than a byte. Their elements follow each other without gaps, low bits first. */
#define MR_PACKED                                                                             \
    (MR_ONLY(MR_U4) | MR_ONLY(MR_I4) | MR_ONLY(MR_F4E2M1) | MR_ONLY(MR_U2) | MR_ONLY(MR_I2) | \
     MR_FLOAT6S)

static inline bool mr_dtype_in(mr_dtype dtype, mr_dtypes set)
{
    return (MR_ONLY(dtype) & set) != 0;
}

/* NumPy's name for it: "float32", "int64", "bool". */
const char *mr_dtype_name(mr_dtype dtype);
mr_dtype mr_dtype_from_name(const char *name);

/* 0 for strings and for the unknown type. */
int mr_dtype_bits(mr_dtype dtype);

/* The bytes of one element of a type that is not packed. */
size_t mr_dtype_size(mr_dtype dtype);

/* Whether it is a floating-point type of any width. */
bool mr_dtype_is_float(mr_dtype dtype);

#endif
