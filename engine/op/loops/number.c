/* See number.h. */
#include "engine/op/loops/number.h"

#include <math.h>

#include "base/checked.h"
#include "engine/graph/convert.h"

static double add_reals(double a, double b)
{
    return a + b;
}

static uint64_t add_naturals(uint64_t a, uint64_t b)
{
    return a + b;
}

static double multiply_reals(double a, double b)
{
    return a * b;
}

static uint64_t multiply_naturals(uint64_t a, uint64_t b)
{
    return a * b;
}

static double least_real(double a, double b)
{
    return a < b || isnan(a) ? a : b;
}

static uint64_t least_natural(uint64_t a, uint64_t b)
{
    return b < a ? b : a;
}

static double greatest_real(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

static uint64_t greatest_natural(uint64_t a, uint64_t b)
{
    return b > a ? b : a;
}

const mr_binary mr_binary_add = {add_reals, NULL, add_naturals};
const mr_binary mr_binary_multiply = {multiply_reals, NULL, multiply_naturals};
const mr_binary mr_binary_least = {least_real, mr_min, least_natural};
const mr_binary mr_binary_greatest = {greatest_real, mr_max, greatest_natural};

mr_dtype mr_wide_dtype(mr_dtype dtype)
{
    if (dtype == MR_U64)
        return MR_U64;
    return mr_dtype_is_float(dtype) ? MR_F64 : MR_I64;
}

mr_number mr_number_load(const mr_array *array, int64_t index)
{
    if (array->dtype == MR_F32)
        return (mr_number){.real = ((const float *)array->data)[index]};
    if (mr_dtype_is_float(array->dtype))
        return (mr_number){.real = mr_get_double(array->data, array->dtype, index)};
    return (mr_number){.integer = mr_get_int(array->data, array->dtype, index)};
}

void mr_number_store(const mr_array *array, int64_t index, mr_number value)
{
    if (mr_dtype_is_float(array->dtype))
        mr_set_double(array->data, array->dtype, index, value.real);
    else
        mr_set_int(array->data, array->dtype, index, value.integer);
}

uint64_t mr_number_key(const mr_array *array, int64_t index)
{
    const uint64_t sign = (uint64_t)1 << 63;
    const mr_number value = mr_number_load(array, index);
    if (!mr_dtype_is_float(array->dtype))
        return array->dtype == MR_U64 ? value.natural : value.natural ^ sign;
    if (isnan(value.real))
        return UINT64_MAX;
    return value.real < 0 ? ~value.natural : value.natural | sign;
}
