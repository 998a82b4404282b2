/* Every conversion passes through float64 or int64, which hold the values of all other types
 * exactly, so it rounds once. Floats narrower than float32 share one encoder and one decoder,
 * driven by a table of formats. */
#include "engine/graph/convert.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/halves.h"

enum {
    CHUNK = 256,
    NO_CODE = -1,
    DOUBLE_MANTISSA_BITS = 52,
    DOUBLE_BIAS = 1023,
    POWER_BIAS = 127,
    POWER_LARGEST = 0xfe,
    POWER_NAN = 0xff
};

typedef struct small_float {
    int mantissa_bits;
    int bias;
    int sign; /* the rest are codes; a `nan` equal to `sign` takes the place of negative zero */
    int largest;
    int infinity;
    int nan;
} small_float;

static const small_float formats[MR_DTYPE_COUNT] = {
    [MR_F16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [MR_BF16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [MR_F8E4M3FN] = {3, 7, 0x80, 0x7e, NO_CODE, 0x7f},
    [MR_F8E4M3FNUZ] = {3, 8, 0x80, 0x7f, NO_CODE, 0x80},
    [MR_F8E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [MR_F8E5M2FNUZ] = {2, 16, 0x80, 0x7f, NO_CODE, 0x80},
    [MR_F4E2M1] = {1, 1, 0x8, 0x7, NO_CODE, NO_CODE},
    [MR_F6E2M3] = {3, 1, 0x20, 0x1f, NO_CODE, NO_CODE},
    [MR_F6E3M2] = {2, 3, 0x20, 0x1f, NO_CODE, NO_CODE},
};

static double power_of_two(int exponent)
{
    const uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA_BITS;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static int exponent_of(double magnitude)
{
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return (int)(bits >> DOUBLE_MANTISSA_BITS) - DOUBLE_BIAS;
}

static double decode(int code, mr_dtype dtype)
{
    if (dtype == MR_F8E8M0)
        return code == POWER_NAN ? NAN : power_of_two(code - POWER_BIAS);
    const small_float *format = &formats[dtype];
    const int magnitude = code & (format->sign - 1);
    const double sign = code == magnitude ? 1 : -1;
    if (magnitude == format->infinity)
        return sign * INFINITY;
    if (code == format->nan || magnitude > format->largest)
        return NAN;
    const int exponent = (int)mr_max(magnitude >> format->mantissa_bits, 1);
    const int mantissa = magnitude - ((exponent - 1) << format->mantissa_bits);
    return sign * mantissa * power_of_two(exponent - format->bias - format->mantissa_bits);
}

static int encode_power(double value, mr_rounding rounding)
{
    const double magnitude = fabs(value);
    if (isnan(value))
        return POWER_NAN;
    if (magnitude < power_of_two(-POWER_BIAS))
        return rounding.overflows ? POWER_NAN : 0;
    if (magnitude > power_of_two(POWER_BIAS))
        return rounding.overflows ? POWER_NAN : POWER_LARGEST;
    const int exponent = exponent_of(magnitude);
    const double fraction = magnitude / power_of_two(exponent);
    const bool up = (rounding.mode == MR_ROUND_UP && fraction > 1) ||
                    (rounding.mode == MR_ROUND_NEAREST && fraction >= 1.5);
    return exponent + up + POWER_BIAS;
}

static int encode(double value, mr_dtype dtype, mr_rounding rounding)
{
    if (dtype == MR_F8E8M0)
        return encode_power(value, rounding);
    const small_float *format = &formats[dtype];
    const bool unsigned_zero = format->nan == format->sign;
    const int sign = signbit(value) ? format->sign : 0;
    if (isnan(value))
        return format->nan == NO_CODE ? format->sign : format->nan;
    if (isinf(value) && unsigned_zero && rounding.fnuz_infinity_is_nan)
        return format->nan;

    /* Adding 2^52 rounds to a whole number, ties to even. A carry lands in the exponent. */
    const double magnitude = fabs(value) < 0x1p200 ? fabs(value) : 0x1p200;
    const int exponent = (int)mr_max(exponent_of(magnitude), 1 - format->bias);
    const double units = magnitude * power_of_two(format->mantissa_bits - exponent);
    const int code =
        ((exponent + format->bias - 1) << format->mantissa_bits) + (int)(units + 0x1p52 - 0x1p52);
    if (code <= format->largest)
        return code == 0 && unsigned_zero ? 0 : sign | code;
    if (format->nan == NO_CODE || (!rounding.overflows && mr_dtype_in(dtype, MR_FLOAT8S)))
        return sign | format->largest;
    return format->infinity == NO_CODE ? format->nan : sign | format->infinity;
}

/* The bits of one element of a type that is at most 16 bits wide. */
static int load_code(const void *data, int bits, int64_t index)
{
    if (bits == 16)
        return ((const uint16_t *)data)[index];
    const int64_t bit = index * bits;
    const uint8_t *bytes = (const uint8_t *)data + bit / 8;
    const int window = bit % 8 + bits > 8 ? bytes[0] | bytes[1] << 8 : bytes[0];
    return (window >> (bit % 8)) & ((1 << bits) - 1);
}

static void store_code(void *data, int bits, int64_t index, int64_t code)
{
    if (bits == 16) {
        ((uint16_t *)data)[index] = (uint16_t)code;
        return;
    }
    const int64_t bit = index * bits;
    const int mask = ((1 << bits) - 1) << (bit % 8);
    const int placed = ((uint8_t)code << (bit % 8)) & mask;
    uint8_t *bytes = (uint8_t *)data + bit / 8;
    bytes[0] = (uint8_t)((bytes[0] & ~mask) | placed);
    if (mask > UINT8_MAX)
        bytes[1] = (uint8_t)((bytes[1] & ~(mask >> 8)) | placed >> 8);
}

static void clear_spare_bits(void *data, int bits, int64_t count)
{
    const int64_t end = count * bits;
    if (end % 8 != 0)
        ((uint8_t *)data)[end / 8] &= (uint8_t)((1 << (end % 8)) - 1);
}

void mr_pack_elements(uint8_t *data, mr_dtype dtype, int64_t count)
{
    const int bits = mr_dtype_bits(dtype);
    for (int64_t i = 0; i < count; i++)
        store_code(data, bits, i, data[i]);
    clear_spare_bits(data, bits, count);
}

void mr_unpack_elements(uint8_t *to, const void *from, mr_dtype dtype, int64_t count)
{
    const int bits = mr_dtype_bits(dtype);
    for (int64_t i = 0; i < count; i++)
        to[i] = (uint8_t)load_code(from, bits, i);
}

static int64_t truncated(double value, mr_dtype dtype)
{
    if (dtype == MR_BOOL)
        return value != 0;
    if (isnan(value))
        return 0;
    if (dtype == MR_U64 && value >= 0x1p63)
        return value >= 0x1p64 ? -1 : (int64_t)(uint64_t)value;
    int64_t whole = value > 0 ? INT64_MAX : INT64_MIN;
    if (fabs(value) < 0x1p63)
        whole = (int64_t)value;
    return dtype == MR_I32 ? mr_max(INT32_MIN, mr_min(whole, INT32_MAX)) : whole;
}

/* The four functions below move `count` values to or from the elements that start at `first`. */
#define LOAD(type)                      \
    for (int64_t i = 0; i < count; i++) \
    values[i] = ((const type *)data)[first + i]
#define STORE(type, value)              \
    for (int64_t i = 0; i < count; i++) \
    ((type *)data)[first + i] = (type)(value)

static inline void load_ints(int64_t *values, const void *data, mr_dtype dtype, int64_t first,
                             int64_t count)
{
    if (dtype == MR_I64 || dtype == MR_U64) {
        LOAD(int64_t);
    } else if (dtype == MR_I32) {
        LOAD(int32_t);
    } else if (dtype == MR_U32) {
        LOAD(uint32_t);
    } else if (dtype == MR_U8) {
        LOAD(uint8_t);
    } else if (dtype == MR_I8) {
        LOAD(uint8_t) - 2 * (((const uint8_t *)data)[first + i] & 0x80);
    } else if (dtype == MR_BOOL) {
        LOAD(uint8_t) != 0;
    } else {
        const int bits = mr_dtype_bits(dtype);
        const bool is_signed = mr_dtype_in(dtype, MR_SIGNED | MR_ONLY(MR_I4) | MR_ONLY(MR_I2));
        const int sign = is_signed ? 1 << (bits - 1) : 0;
        for (int64_t i = 0; i < count; i++)
            values[i] = (load_code(data, bits, first + i) ^ sign) - sign;
    }
}

static inline void load_reals(double *values, const void *data, mr_dtype dtype, int64_t first,
                              int64_t count)
{
    if (dtype == MR_F32) {
        LOAD(float);
    } else if (dtype == MR_F64) {
        LOAD(double);
    } else {
        const int bits = mr_dtype_bits(dtype);
        for (int64_t i = 0; i < count; i++)
            values[i] = decode(load_code(data, bits, first + i), dtype);
    }
}

static inline void store_ints(void *data, mr_dtype dtype, int64_t first, const int64_t *values,
                              int64_t count)
{
    const int bits = mr_dtype_bits(dtype);
    if (dtype == MR_BOOL) {
        STORE(uint8_t, values[i] != 0);
    } else if (bits == 64) {
        STORE(int64_t, values[i]);
    } else if (bits == 32) {
        STORE(uint32_t, values[i]);
    } else if (bits == 8) {
        STORE(uint8_t, values[i]);
    } else {
        for (int64_t i = 0; i < count; i++)
            store_code(data, bits, first + i, values[i]);
    }
}

static inline void store_reals(void *data, mr_dtype dtype, int64_t first, const double *values,
                               int64_t count, mr_rounding rounding)
{
    if (dtype == MR_F32) {
        STORE(float, values[i]);
    } else if (dtype == MR_F64) {
        STORE(double, values[i]);
    } else {
        const int bits = mr_dtype_bits(dtype);
        for (int64_t i = 0; i < count; i++)
            store_code(data, bits, first + i, encode(values[i], dtype, rounding));
    }
}

/* An integer as a double that rounds to `to` as the integer itself would. Past 2^53 the bits
 * that a double would lose are gathered into the lowest one that it keeps. */
static double real_of(int64_t value, mr_dtype from, mr_dtype to)
{
    const bool negative = value < 0 && from != MR_U64;
    uint64_t magnitude = negative ? 0 - (uint64_t)value : (uint64_t)value;
    if (magnitude >> 53 == 0)
        return (double)value;
    if (to != MR_F64 && (magnitude & 0x7ff) != 0)
        magnitude = (magnitude & ~(uint64_t)0x7ff) | 0x800;
    return negative ? -(double)magnitude : (double)magnitude;
}

static void ints_to_reals(double *reals, const int64_t *ints, int64_t count, mr_dtype from,
                          mr_dtype to)
{
    const bool small = from == MR_I32 || mr_dtype_bits(from) < 32;
    for (int64_t i = 0; small && i < count; i++)
        reals[i] = (int32_t)ints[i];
    for (int64_t i = 0; !small && i < count; i++)
        reals[i] = real_of(ints[i], from, to);
}

static void reals_to_ints(int64_t *ints, const double *reals, int64_t count, mr_dtype to)
{
    for (int64_t i = 0; i < count; i++)
        ints[i] =
            to != MR_BOOL && fabs(reals[i]) < 0x1p31 ? (int64_t)reals[i] : truncated(reals[i], to);
}

void mr_convert_rounding(void *to, mr_dtype to_dtype, const void *from, mr_dtype from_dtype,
                         int64_t count, mr_rounding rounding)
{
    const size_t size_bytes = (size_t)mr_ceil_div(count * mr_dtype_bits(to_dtype), 8);
    if (to_dtype == from_dtype) {
        memmove(to, from, size_bytes);
        return;
    }
    if (to_dtype == MR_F32 && mr_dtype_in(from_dtype, MR_HALVES)) {
        mr_halves_widen(to, from, from_dtype, count);
        return;
    }
    if (from_dtype == MR_F32 && mr_dtype_in(to_dtype, MR_HALVES)) {
        mr_halves_narrow(to, to_dtype, from, count);
        return;
    }
    const bool from_real = mr_dtype_is_float(from_dtype);
    const bool to_real = mr_dtype_is_float(to_dtype);
    double reals[CHUNK];
    int64_t ints[CHUNK];
    for (int64_t first = 0; first < count; first += CHUNK) {
        const int64_t length = mr_min(CHUNK, count - first);
        if (from_real)
            load_reals(reals, from, from_dtype, first, length);
        else
            load_ints(ints, from, from_dtype, first, length);
        if (from_real && !to_real)
            reals_to_ints(ints, reals, length, to_dtype);
        if (!from_real && to_real)
            ints_to_reals(reals, ints, length, from_dtype, to_dtype);
        if (to_real)
            store_reals(to, to_dtype, first, reals, length, rounding);
        else
            store_ints(to, to_dtype, first, ints, length);
    }
    clear_spare_bits(to, mr_dtype_bits(to_dtype), count);
}

void mr_convert(void *to, mr_dtype to_dtype, const void *from, mr_dtype from_dtype, int64_t count)
{
    mr_convert_rounding(to, to_dtype, from, from_dtype, count, (mr_rounding){0});
}

double mr_get_double(const void *data, mr_dtype dtype, int64_t index)
{
    double real = 0;
    int64_t integer = 0;
    if (dtype == MR_F32 || mr_dtype_is_float(dtype)) {
        load_reals(&real, data, dtype, index, 1);
        return real;
    }
    load_ints(&integer, data, dtype, index, 1);
    return real_of(integer, dtype, MR_F64);
}

int64_t mr_get_int(const void *data, mr_dtype dtype, int64_t index)
{
    double real = 0;
    int64_t integer = 0;
    if (dtype == MR_I64 || !mr_dtype_is_float(dtype)) {
        load_ints(&integer, data, dtype, index, 1);
        return integer;
    }
    load_reals(&real, data, dtype, index, 1);
    return truncated(real, MR_I64);
}

void mr_set_double(void *data, mr_dtype dtype, int64_t index, double value)
{
    if (dtype == MR_F32 || mr_dtype_is_float(dtype)) {
        store_reals(data, dtype, index, &value, 1, (mr_rounding){0});
    } else {
        const int64_t integer = truncated(value, dtype);
        store_ints(data, dtype, index, &integer, 1);
    }
}

void mr_set_int(void *data, mr_dtype dtype, int64_t index, int64_t value)
{
    if (mr_dtype_is_float(dtype))
        mr_set_double(data, dtype, index, real_of(value, MR_I64, dtype));
    else
        store_ints(data, dtype, index, &value, 1);
}

void mr_canonicalise_nans(void *data, mr_dtype dtype, int64_t count)
{
    const small_float *format = &formats[dtype];
    if (dtype == MR_F32) {
        float *values = data;
        for (int64_t i = 0; i < count; i++)
            values[i] = isnan(values[i]) ? NAN : values[i];
    } else if (dtype == MR_F64) {
        double *values = data;
        for (int64_t i = 0; i < count; i++)
            values[i] = isnan(values[i]) ? NAN : values[i];
    } else if (format->nan > 0 && format->nan != format->sign) {
        const int bits = mr_dtype_bits(dtype);
        const int64_t last_number = mr_max(format->largest, format->infinity);
        for (int64_t i = 0; i < count; i++) {
            if ((load_code(data, bits, i) & (format->sign - 1)) > last_number)
                store_code(data, bits, i, format->nan);
        }
    }
}
