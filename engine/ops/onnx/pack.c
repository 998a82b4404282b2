/* Pack and Unpack: small codes along an axis, as a stream of bits in words of 8 or 32. A group of
 * codes is the digits of one number, least significant first, and that takes a whole number of
 * bits. */
#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "engine/op/loops/walk.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

#define WORDS (MR_ONLY(MR_U8) | MR_ONLY(MR_U32))

typedef struct packing {
    int axis;
    int64_t radix;
    int64_t group_size;
    int64_t limit; /* radix to the power of group_size */
    int group_bits;
    int word_bits;
} packing;

static mr_status read_packing(packing *out, const mr_call *call, mr_dtype word, mr_error *err)
{
    const mr_node *node = call->node;
    const int64_t bits = mr_node_int(node, "bits", 0);
    *out = (packing){.radix = mr_node_int(node, "radix", 0),
                     .group_size = mr_node_int(node, "group_size", 0),
                     .limit = 1,
                     .word_bits = mr_dtype_bits(word)};
    const bool by_bits = bits >= 1 && bits <= 8 && out->radix == 0 && out->group_size == 0;
    if (by_bits) {
        out->radix = 1 << bits;
        out->group_size = 1;
    }
    bool valid =
        by_bits || (bits == 0 && out->radix >= 2 && out->radix <= 256 && out->group_size > 0);
    for (int64_t i = 0; valid && i < out->group_size; i++)
        valid = mr_mul(&out->limit, out->limit, out->radix);
    if (!valid)
        return mr_fail(err, MR_INVALID,
                       "it takes either bits from 1 to 8, or a radix from 2 to 256 whose power of "
                       "group_size is below 2^63");
    out->group_bits = 64 - __builtin_clzll((uint64_t)out->limit - 1);
    return mr_call_axis(&out->axis, call, -1, err);
}

static mr_status count_words(int64_t *out, const packing *p, int64_t codes, mr_error *err)
{
    *out = MR_UNKNOWN;
    if (codes < 0)
        return MR_OK;
    MR_TRY(mr_dim_times(out, mr_ceil_div(codes, p->group_size), p->group_bits, err));
    *out = mr_ceil_div(*out, p->word_bits);
    return MR_OK;
}

/* The elements of an array along the axis, at one position of the other axes. */
typedef struct line {
    uint8_t *first;
    int64_t stride_bytes;
    int64_t length;
} line;

static line line_of(const mr_array *array, const packing *p, int64_t index)
{
    const mr_around at = mr_shape_around(&array->shape, p->axis);
    return (line){mr_element(array, index / at.inner * at.length * at.inner + index % at.inner),
                  at.inner * (int64_t)mr_dtype_size(array->dtype), at.length};
}

/* The byte that holds a bit of the stream. Words are little-endian. */
static uint8_t *byte_of(const line *words, const packing *p, int64_t bit)
{
    return words->first + bit / p->word_bits * words->stride_bytes + bit % p->word_bits / 8;
}

static mr_status pack_line(const line *words, const line *codes, const packing *p, mr_error *err)
{
    for (int64_t first = 0, bit = 0; first < codes->length; first += p->group_size) {
        int64_t number = 0;
        for (int64_t i = mr_min(first + p->group_size, codes->length) - 1; i >= first; i--) {
            const int code = codes->first[i * codes->stride_bytes];
            if (code >= p->radix)
                return mr_fail(err, MR_INVALID, "the code %d is not below %" PRId64, code,
                               p->radix);
            number = number * p->radix + code;
        }
        for (int i = 0; i < p->group_bits; i++, bit++)
            *byte_of(words, p, bit) |= (uint8_t)((number >> i & 1) << (bit % 8));
    }
    return MR_OK;
}

static mr_status unpack_line(const line *codes, const line *words, const packing *p, mr_error *err)
{
    for (int64_t first = 0, bit = 0; first < codes->length; first += p->group_size) {
        int64_t number = 0;
        for (int i = 0; i < p->group_bits; i++, bit++)
            number |= (int64_t)(*byte_of(words, p, bit) >> (bit % 8) & 1) << i;
        if (number >= p->limit)
            return mr_fail(err, MR_INVALID, "the group %" PRId64 " is not below %" PRId64, number,
                           p->limit);
        for (int64_t i = first; i < mr_min(first + p->group_size, codes->length); i++) {
            codes->first[i * codes->stride_bytes] = (uint8_t)(number % p->radix);
            number /= p->radix;
        }
    }
    return MR_OK;
}

static mr_status run_lines(mr_call *call, mr_error *err)
{
    const bool packs = call->in_count == 1;
    const mr_array *y = call->out[0];
    packing p;
    MR_TRY(read_packing(&p, call, packs ? y->dtype : call->in[0]->dtype, err));
    memset(y->data, 0, (size_t)mr_array_bytes(y));
    for (int64_t i = 0, lines = mr_shape_count(&y->shape) / y->shape.dims[p.axis]; i < lines; i++) {
        const line from = line_of(call->in[0], &p, i);
        const line to = line_of(y, &p, i);
        MR_TRY((packs ? pack_line : unpack_line)(&to, &from, &p, err));
    }
    return MR_OK;
}

static mr_status supports_pack(const mr_call *call, mr_error *err)
{
    return mr_supports_attr_dtype(call, "output_type", WORDS, err);
}

/* Unpack has no such attribute, and always gives uint8. */
static void output_type(mr_call *call)
{
    call->out[0]->dtype = mr_attr_dtype(call, "output_type", MR_U8);
}

static mr_status infer_pack(mr_call *call, mr_error *err)
{
    mr_shape *y = &call->out[0]->shape;
    packing p;
    MR_TRY(read_packing(&p, call, call->out[0]->dtype, err));
    *y = call->in[0]->shape;
    return count_words(&y->dims[p.axis], &p, y->dims[p.axis], err);
}

static mr_status infer_unpack(mr_call *call, mr_error *err)
{
    mr_shape shape = call->in[0]->shape;
    packing p;
    MR_TRY(mr_expect(call, 0, WORDS, MR_ANY_SHAPE, err));
    MR_TRY(mr_expect(call, 1, MR_ONLY(MR_I64), MR_ONE_ELEMENT, err));
    MR_TRY(read_packing(&p, call, call->in[0]->dtype, err));
    const int64_t count = mr_input_settled(call, 1) ? mr_input_int(call, 1, 0) : MR_UNKNOWN;
    if (mr_input_settled(call, 1) && count < 0)
        return mr_fail(err, MR_INVALID, "the count %" PRId64 " is negative", count);
    MR_TRY(count_words(&shape.dims[p.axis], &p, count, err));
    MR_TRY(mr_expect_shape(call, 0, shape, err));
    shape.dims[p.axis] = count;
    call->out[0]->shape = shape;
    return MR_OK;
}

/* The values of a node's operand in `q->slot`: codes to pack, words to unpack, or their count. */
static mr_values valid_values(const mr_domain_query *q)
{
    const mr_array *x = &q->node->inputs[0]->value;
    const bool packs = q->node->input_count == 1;
    const mr_call call = {.node = q->node, .in = &x, .in_count = 1};
    packing p;
    mr_error ignored;
    if (!mr_dtype_in(x->dtype, WORDS) || read_packing(&p, &call, x->dtype, &ignored) != MR_OK)
        return (mr_values){0};
    if (packs)
        return mr_values_between(0, p.radix - 1);
    if (q->slot == 1) {
        const int64_t bits = mr_operand_extent(q->node, 0, p.axis) * p.word_bits;
        const int64_t count = bits / p.group_bits * p.group_size;
        return mr_values_between(count, count);
    }
    /* Unless the radix is a power of two, some bits are no group. Small words are safe if each
     * begins one, and otherwise only zeros are. */
    if ((p.radix & (p.radix - 1)) == 0)
        return (mr_values){0};
    return mr_values_between(0, p.word_bits % p.group_bits == 0 ? p.limit - 1 : 0);
}

#define PACKING(op, inputs, types, more_attrs)                                   \
    .name = (op), .since = 29, .min_inputs = (inputs), .max_inputs = (inputs),   \
    .attrs = "axis:i bits:i group_size:i radix:i" more_attrs, .dtypes = (types), \
    .flags = MR_OP_CHEAP, .result_types = output_type, .run = run_lines,         \
    MR_DOMAINS({MR_OPERANDS_FROM(0), .rule = valid_values})

const mr_op mr_ops_pack[] = {
    {PACKING("Pack", 1, MR_ONLY(MR_U8), " output_type:i"), .supports = supports_pack,
     .infer = infer_pack},
    {PACKING("Unpack", 2, WORDS, ""), .infer = infer_unpack},
    {0},
};
