#include "engine/graph/dtype.h"

#include <string.h>

static const struct {
    const char *name;
    int bits;
} facts[MR_DTYPE_COUNT] = {
    [MR_DTYPE_UNKNOWN] = {"unknown", 0},
    [MR_F32] = {"float32", 32},
    [MR_U8] = {"uint8", 8},
    [MR_I8] = {"int8", 8},
    [MR_U16] = {"uint16", 16},
    [MR_I16] = {"int16", 16},
    [MR_I32] = {"int32", 32},
    [MR_I64] = {"int64", 64},
    [MR_STRING] = {"string", 0},
    [MR_BOOL] = {"bool", 8},
    [MR_F16] = {"float16", 16},
    [MR_F64] = {"float64", 64},
    [MR_U32] = {"uint32", 32},
    [MR_U64] = {"uint64", 64},
    [MR_COMPLEX64] = {"complex64", 64},
    [MR_COMPLEX128] = {"complex128", 128},
    [MR_BF16] = {"bfloat16", 16},
    [MR_F8E4M3FN] = {"float8_e4m3fn", 8},
    [MR_F8E4M3FNUZ] = {"float8_e4m3fnuz", 8},
    [MR_F8E5M2] = {"float8_e5m2", 8},
    [MR_F8E5M2FNUZ] = {"float8_e5m2fnuz", 8},
    [MR_U4] = {"uint4", 4},
    [MR_I4] = {"int4", 4},
    [MR_F4E2M1] = {"float4_e2m1fn", 4},
    [MR_F8E8M0] = {"float8_e8m0fnu", 8},
    [MR_U2] = {"uint2", 2},
    [MR_I2] = {"int2", 2},
    [MR_F6E2M3] = {"float6_e2m3fn", 6},
    [MR_F6E3M2] = {"float6_e3m2fn", 6},
};

static mr_dtype in_range(mr_dtype dtype)
{
    return (unsigned)dtype < MR_DTYPE_COUNT ? dtype : MR_DTYPE_UNKNOWN;
}

const char *mr_dtype_name(mr_dtype dtype)
{
    return facts[in_range(dtype)].name;
}

mr_dtype mr_dtype_from_name(const char *name)
{
    for (int dtype = 1; dtype < MR_DTYPE_COUNT; dtype++)
        if (strcmp(facts[dtype].name, name) == 0)
            return (mr_dtype)dtype;
    return MR_DTYPE_UNKNOWN;
}

int mr_dtype_bits(mr_dtype dtype)
{
    return facts[in_range(dtype)].bits;
}

size_t mr_dtype_size(mr_dtype dtype)
{
    return (size_t)mr_dtype_bits(dtype) / 8;
}

bool mr_dtype_is_float(mr_dtype dtype)
{
    return mr_dtype_in(in_range(dtype), MR_FLOATS | MR_FLOAT8S | MR_FLOAT6S | MR_ONLY(MR_F4E2M1));
}
