/* DequantizePacked: the block formats of GGUF. Each is a function from a block's bytes to one of
 * its elements, in float32 as the format prescribes. The formats that need a large codebook (IQ1,
 * IQ2 and IQ3) are refused. */
#include <math.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/loops/walk.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    MAX_BLOCK = 256
};

static float half_at(const uint8_t *bytes)
{
    const uint16_t bits = (uint16_t)(bytes[0] | bytes[1] << 8);
    return (float)mr_get_double(&bits, MR_F16, 0);
}

static float signed_at(const uint8_t *bytes)
{
    return (float)((*bytes ^ 0x80) - 0x80);
}

/* Field `i` of those of `bits` bits. They fill the lowest bits of `run` bytes first, then the next
 * bits of the same bytes, and only then go on to the next run. */
static int field(const uint8_t *bytes, int bits, int run, int i)
{
    const int planes = 8 / bits;
    return bytes[i / (run * planes) * run + i % run] >> (i / run % planes * bits) &
           ((1 << bits) - 1);
}

/* 32 fields of five bits: four bytes with the high bits, then the low nibbles. */
static int five_bits(const uint8_t *bytes, int i)
{
    return field(bytes, 1, 1, i) << 4 | field(bytes + 4, 4, 16, i);
}

/* The formats Q4_K and Q5_K have a scale and a minimum of six bits for each 32 codes. */
static float k_affine(const uint8_t *b, int i, int code)
{
    const uint8_t *s = b + 4 + i / 32 % 4;
    const int scale = i < 128 ? s[0] & 63 : (s[8] & 15) | s[0] >> 6 << 4;
    const int minimum = i < 128 ? s[4] & 63 : s[8] >> 4 | s[4] >> 6 << 4;
    return half_at(b) * (float)scale * (float)code - half_at(b + 2) * (float)minimum;
}

static const float nonlinear[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                  1,    13,   25,  38,  53,  69,  89,  113};

/* Twice a float4_e2m1, without its negative zero. The scales are halved to match. */
static float doubled_fp4(int code)
{
    const uint8_t bits = (uint8_t)code;
    return (float)(int)(2 * mr_get_double(&bits, MR_F4E2M1, 0));
}

#define FORMAT(name, value)                    \
    static float name(const uint8_t *b, int i) \
    {                                          \
        return (value);                        \
    }

/* clang-format off */
FORMAT(q1_0, field(b + 2, 1, 1, i) ? half_at(b) : -half_at(b))
FORMAT(q2_0, half_at(b) * (float)(field(b + 2, 2, 1, i) - 1))
FORMAT(q4_0, half_at(b) * (float)(field(b + 2, 4, 16, i) - 8))
FORMAT(q4_1, half_at(b) * (float)field(b + 4, 4, 16, i) + half_at(b + 2))
FORMAT(q5_0, half_at(b) * (float)(five_bits(b + 2, i) - 16))
FORMAT(q5_1, half_at(b) * (float)five_bits(b + 4, i) + half_at(b + 2))
FORMAT(q8_0, half_at(b) * signed_at(b + 2 + i))
FORMAT(q8_1, half_at(b) * signed_at(b + 4 + i))
FORMAT(q4_k, k_affine(b, i, field(b + 16, 4, 32, i)))
FORMAT(q5_k, k_affine(b, i, field(b + 16, 1, 32, i) << 4 | field(b + 48, 4, 32, i)))
FORMAT(tq2_0, half_at(b + 64) * (float)(field(b, 2, 32, i) - 1))
FORMAT(iq4_nl, half_at(b) * nonlinear[field(b + 2, 4, 16, i)])
FORMAT(mxfp4, ldexpf(1, b[0] - 128) * doubled_fp4(field(b + 1, 4, 16, i)))
/* clang-format on */

static float q2_k(const uint8_t *b, int i)
{
    return half_at(b + 80) * (float)(b[i / 16] & 15) * (float)field(b + 16, 2, 32, i) -
           half_at(b + 82) * (float)(b[i / 16] >> 4);
}

static float q3_k(const uint8_t *b, int i)
{
    const int scale = field(b + 104, 2, 4, i / 16) << 4 | field(b + 96, 4, 8, i / 16);
    const int code = field(b, 1, 32, i) << 2 | field(b + 32, 2, 32, i);
    return half_at(b + 108) * (float)(scale - 32) * (float)(code - 4);
}

static float q6_k(const uint8_t *b, int i)
{
    const int code = field(b + 128, 2, 32, i) << 4 | field(b, 4, 64, i);
    return half_at(b + 208) * signed_at(b + 192 + i / 16) * (float)(code - 32);
}

static float q8_k(const uint8_t *b, int i)
{
    float scale;
    memcpy(&scale, b, sizeof scale);
    return scale * signed_at(b + 4 + i);
}

static float iq4_xs(const uint8_t *b, int i)
{
    const int scale = field(b + 2, 2, 1, i / 32) << 4 | field(b + 4, 4, 1, i / 32);
    return half_at(b) * (float)(scale - 32) * nonlinear[field(b + 8, 4, 16, i)];
}

/* A byte is a fraction of 256 whose first ternary digits are codes, in runs of 32, 16 and 4. */
static float tq1_0(const uint8_t *b, int i)
{
    const int start = i < 160 ? 0 : i < 240 ? 32 : 48;
    const int run = i < 160 ? 32 : i < 240 ? 16 : 4;
    int fraction = b[start + i % run];
    for (int digit = (i - 5 * start) / run; digit > 0; digit--)
        fraction = fraction * 3 % 256;
    return half_at(b + 52) * (float)((fraction * 3 >> 8) - 1);
}

/* The scales are float8_e4m3 without a sign. Its NaN, 127, counts as 0, and 255 is a number. */
static float nvfp4(const uint8_t *b, int i)
{
    const int code = b[i / 16] == 127 ? 0 : b[i / 16] & 127;
    const float scale =
        code < 8 ? ldexpf((float)code, -10) : ldexpf((float)(8 + code % 8), (code >> 3) - 11);
    return scale * doubled_fp4(field(b + 4, 4, 8, i));
}

typedef struct block_format {
    const char *name;
    int elements;
    int size_bytes;
    float (*element)(const uint8_t *block, int i);
} block_format;

#define BLOCKS(name, elements, size_bytes)              \
    {                                                   \
        "gguf:" #name, (elements), (size_bytes), (name) \
    }

static const block_format formats[] = {
    BLOCKS(q1_0, 128, 18),  BLOCKS(q2_0, 64, 18),   BLOCKS(q4_0, 32, 18),
    BLOCKS(q4_1, 32, 20),   BLOCKS(q5_0, 32, 22),   BLOCKS(q5_1, 32, 24),
    BLOCKS(q8_0, 32, 34),   BLOCKS(q8_1, 32, 36),   BLOCKS(q2_k, 256, 84),
    BLOCKS(q3_k, 256, 110), BLOCKS(q4_k, 256, 144), BLOCKS(q5_k, 256, 176),
    BLOCKS(q6_k, 256, 210), BLOCKS(q8_k, 256, 292), BLOCKS(tq1_0, 256, 54),
    BLOCKS(tq2_0, 256, 66), BLOCKS(iq4_nl, 32, 18), BLOCKS(iq4_xs, 256, 136),
    BLOCKS(mxfp4, 32, 17),  BLOCKS(nvfp4, 64, 36)};

static const block_format *format_of(const mr_call *call)
{
    for (size_t i = 0; i < MR_COUNT(formats); i++)
        if (strcmp(formats[i].name, mr_node_string(call->node, "format", "")) == 0)
            return &formats[i];
    return NULL;
}

static mr_status supports_blocks(const mr_call *call, mr_error *err)
{
    if (!format_of(call))
        return mr_fail(err, MR_UNSUPPORTED, "format=%s", mr_node_string(call->node, "format", ""));
    return mr_supports_attr_dtype(call, "output_dtype", MR_FLOATS, err);
}

static void output_dtype(mr_call *call)
{
    call->out[0]->dtype = mr_attr_dtype(call, "output_dtype", MR_F32);
}

static mr_status infer_blocks(mr_call *call, mr_error *err)
{
    const block_format *format = format_of(call);
    mr_shape *y = &call->out[0]->shape;
    MR_TRY(mr_call_shape(y, call, "shape", -1, err));
    const int64_t count = mr_shape_count(y);
    if (y->rank < 1 || count < 0 || y->dims[y->rank - 1] % format->elements != 0)
        return mr_fail(err, MR_INVALID, "the shape %s does not end in whole blocks of %d",
                       mr_shape_label(y).text, format->elements);
    mr_shape bytes = {1, {0}};
    MR_TRY(mr_dim_times(bytes.dims, count / format->elements, format->size_bytes, err));
    return mr_expect_shape(call, 0, bytes, err);
}

static void decode_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const mr_call *call = context;
    const block_format *format = format_of(call);
    const mr_array *y = call->out[0];
    float values[MAX_BLOCK];
    for (int64_t block = begin; block < end; block++) {
        for (int i = 0; i < format->elements; i++)
            values[i] = format->element(mr_element(call->in[0], block * format->size_bytes), i);
        mr_convert(mr_element(y, block * format->elements), y->dtype, values, MR_F32,
                   format->elements);
    }
}

static mr_status run_blocks(mr_call *call, mr_error *err)
{
    (void)err;
    const block_format *format = format_of(call);
    mr_pool_for(call->runtime->pool, call->in[0]->shape.dims[0] / format->size_bytes,
                256 * (int64_t)format->elements, decode_blocks, call);
    return MR_OK;
}

const mr_op mr_ops_gguf[] = {
    /* Bytes below 0x30 keep every scale finite and small. */
    {.name = "DequantizePacked",
     .since = 29,
     .min_inputs = 1,
     .max_inputs = 1,
     .attrs = "format:s output_dtype:i shape:I",
     .dtypes = MR_ONLY(MR_U8),
     .supports = supports_blocks,
     .result_types = output_dtype,
     .infer = infer_blocks,
     .run = run_blocks,
     MR_DOMAINS({MR_OPERAND(0), MR_RANGE(0, 0x2f)})},
    {0},
};
