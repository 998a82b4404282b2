/* Element-wise operators of two or more operands: arithmetic and logic. float32
 * arithmetic goes to the vector kernels. All else is widened a chunk at a time, so that each
 * operator is written once for all types (engine/op/loops/number.h). */
#include <math.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "engine/op/loops/broadcast.h"
#include "engine/op/loops/copy.h"
#include "engine/op/loops/number.h"
#include "engine/op/lowering.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    CHUNK = 256,
    VECTOR_COST = 4,
    WIDENED_COST = 32
};

typedef struct operation {
    const mr_binary *binary;
    mr_post_op_kind float32; /* a faster way to the same bits, unless 0 */
    /* For integers: whether a pair has no result, given the least value of the type. */
    bool (*undefined)(int64_t a, int64_t b, int64_t least);
    const char *fault;
} operation;

typedef struct job {
    const operation *how;
    mr_dtype in[2];
    mr_dtype wide;
    mr_dtype out;
} job;

#define FUNCTION(name, type, expression) \
    static type name(type a, type b)     \
    {                                    \
        return (expression);             \
    }

/* clang-format off */
FUNCTION(subtract_real, double, a - b)
FUNCTION(subtract_natural, uint64_t, a - b)
FUNCTION(divide_real, double, a / b)
FUNCTION(divide_integer, int64_t, a / b)
FUNCTION(divide_natural, uint64_t, a / b)
FUNCTION(and_natural, uint64_t, a & b)
FUNCTION(or_natural, uint64_t, a | b)
FUNCTION(xor_natural, uint64_t, a ^ b)
FUNCTION(shift_left_natural, uint64_t, b < 64 ? a << b : 0)
FUNCTION(shift_right_natural, uint64_t, b < 64 ? a >> b : 0)
FUNCTION(shift_right_integer, int64_t, a >> (b >= 0 && b < 64 ? b : 63))
FUNCTION(remainder_natural, uint64_t, a % b)
FUNCTION(remainder_integer, int64_t, b == -1 ? 0 : a % b)
/* clang-format on */

/* Takes the sign of the divisor. */
static int64_t modulo_integer(int64_t a, int64_t b)
{
    const int64_t rest = remainder_integer(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double modulo_real(double a, double b)
{
    const double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double power_real(double a, double b)
{
    return b == 2 ? a * a : mr_pow(a, b);
}

static double power_narrow(double a, double b)
{
    if (a > 0 && fabs(b) == 0.5)
        return b > 0 ? sqrt(a) : 1 / sqrt(a);
    return b == 2 ? a * a : mr_pow_narrow(a, b);
}

static uint64_t power_natural(uint64_t a, uint64_t b)
{
    uint64_t power = 1;
    for (; b != 0; b >>= 1, a *= a)
        power *= (b & 1) ? a : 1;
    return power;
}

static int64_t power_integer(int64_t a, int64_t b)
{
    if (b < 0 && a != 1 && a != -1)
        return 0;
    return (int64_t)power_natural((uint64_t)a, (uint64_t)b);
}

static bool has_no_quotient(int64_t a, int64_t b, int64_t least)
{
    return b == 0 || (least < 0 && a == least && b == -1);
}

static bool has_no_remainder(int64_t a, int64_t b, int64_t least)
{
    (void)a;
    (void)least;
    return b == 0;
}

static bool has_no_power(int64_t a, int64_t b, int64_t least)
{
    return a == 0 && b < 0 && least < 0;
}

static const mr_binary subtract = {subtract_real, NULL, subtract_natural};
static const mr_binary divide = {divide_real, divide_integer, divide_natural};
static const mr_binary power = {power_real, power_integer, power_natural};
static const mr_binary truncating = {fmod, remainder_integer, remainder_natural};
static const mr_binary flooring = {modulo_real, modulo_integer, remainder_natural};
static const mr_binary both = {.natural = and_natural};
static const mr_binary either = {.natural = or_natural};
static const mr_binary differ = {.natural = xor_natural};
static const mr_binary shifts[] = {{.natural = shift_left_natural},
                                   {NULL, shift_right_integer, shift_right_natural}};

static const operation addition = {.binary = &mr_binary_add, .float32 = MR_POST_ADD};
static const operation subtraction = {.binary = &subtract, .float32 = MR_POST_SUB};
static const operation multiplication = {.binary = &mr_binary_multiply, .float32 = MR_POST_MUL};
static const operation division = {&divide, MR_POST_DIV, has_no_quotient,
                                   "integer division by zero, or of the least value by -1"};

static const char by_zero[] = "integer division by zero";

static bool float32_row(const mr_row *row, const void *context)
{
    const job *work = context;
    mr_span_binary(row->out, work->how->float32, row->in[0], (int)row->steps[0], row->in[1],
                   (int)row->steps[1], row->count);
    return true;
}

static bool widened_row(const mr_row *row, const void *context)
{
    const job *work = context;
    const operation *how = work->how;
    const bool checked = how->undefined && work->wide != MR_F64;
    const bool is_signed = mr_dtype_in(work->in[1], MR_SIGNED);
    const int64_t least = is_signed ? (int64_t)(UINT64_MAX << (mr_dtype_bits(work->in[1]) - 1)) : 0;
    mr_number in[2][CHUNK];
    mr_number out[CHUNK];
    for (int64_t first = 0; first < row->count; first += CHUNK) {
        const int64_t count = mr_min(CHUNK, row->count - first);
        for (int k = 0; k < 2; k++) {
            const size_t skipped = (size_t)(first * row->steps[k]) * mr_dtype_size(work->in[k]);
            mr_convert(in[k], work->wide, (const char *)row->in[k] + skipped, work->in[k],
                       row->steps[k] ? count : 1);
        }
        for (int64_t i = 0; i < count; i++) {
            const mr_number a = in[0][i * row->steps[0]];
            const mr_number b = in[1][i * row->steps[1]];
            if (checked && how->undefined(a.integer, b.integer, least))
                return false;
            out[i] = mr_binary_apply(how->binary, work->wide, a, b);
        }
        mr_convert((char *)row->out + (size_t)first * mr_dtype_size(work->out), work->out, out,
                   work->wide, count);
    }
    return true;
}

static mr_status combine(const mr_array *y, const mr_array *a, const mr_array *b,
                         const operation *how, mr_pool *pool, mr_error *err)
{
    /* The types differ only for Pow. */
    const mr_dtype wide = mr_wide_dtype(mr_dtype_is_float(a->dtype) ? a->dtype : b->dtype);
    const job work = {how, {a->dtype, b->dtype}, wide, y->dtype};
    const mr_array *operands[] = {a, b};
    const bool fast = y->dtype == MR_F32 && how->float32 != 0;
    if (!mr_loop_broadcast(pool, y, operands, 2, fast ? float32_row : widened_row, &work,
                           fast ? VECTOR_COST : WIDENED_COST))
        return mr_fail(err, MR_INVALID, "%s", how->fault);
    return MR_OK;
}

static mr_status run_with(mr_call *call, const operation *how, mr_error *err)
{
    return combine(call->out[0], call->in[0], call->in[1], how, call->runtime->pool, err);
}

static mr_status run_binary(mr_call *call, mr_error *err)
{
    return run_with(call, call->op->detail, err);
}

/* Attributes would be those of the broadcasting before opset 7. */
static bool as_post_op(mr_post_op *out, const mr_call *call)
{
    out->kind = ((const operation *)call->op->detail)->float32;
    return call->node->attr_count == 0 && call->in_count == 2;
}

static const mr_lowering fusable = {.post_op = as_post_op};

static mr_status supports_power(const mr_call *call, mr_error *err)
{
    return mr_supports_input_dtype(call, 1, MR_NUMBERS, err);
}

static bool small_power_row(const mr_row *row, const void *context)
{
    mr_span_unary(row->out, *(const mr_post_op_kind *)context, row->in[0], row->count);
    return true;
}

/* A float32 square or cube is defined as repeated multiplication, which can be fused. */
static bool power_as_post_op(mr_post_op *out, const mr_call *call)
{
    const mr_array *exponent = call->in[1];
    const double value =
        exponent->data && mr_shape_count(&exponent->shape) == 1 ? mr_input_real(call, 1, 0) : 0;
    out->kind = value == 2 ? MR_POST_SQUARE : MR_POST_CUBE;
    return call->in[0]->dtype == MR_F32 && (value == 2 || value == 3);
}

static const mr_lowering fusable_power = {.post_op = power_as_post_op};

static mr_status run_power(mr_call *call, mr_error *err)
{
    static const mr_binary narrow = {.real = power_narrow};
    const bool is_narrow = mr_dtype_in(call->in[0]->dtype, MR_ONLY(MR_F32) | MR_HALVES);
    const operation general = {is_narrow ? &narrow : &power, 0, has_no_power, by_zero};
    mr_post_op small;
    if (!power_as_post_op(&small, call))
        return run_with(call, &general, err);
    mr_loop_broadcast(call->runtime->pool, call->out[0], call->in, 1, small_power_row, &small.kind,
                      VECTOR_COST);
    return MR_OK;
}

static mr_status supports_mod(const mr_call *call, mr_error *err)
{
    if (call->node->opset < 28 && mr_dtype_is_float(call->in[0]->dtype) &&
        mr_node_int(call->node, "fmod", 0) == 0)
        return mr_fail(err, MR_UNSUPPORTED, "fmod=0 for type %s before opset 28",
                       mr_dtype_name(call->in[0]->dtype));
    return MR_OK;
}

static mr_status run_mod(mr_call *call, mr_error *err)
{
    const mr_binary *binary = mr_node_int(call->node, "fmod", 0) ? &truncating : &flooring;
    return run_with(call, &(const operation){binary, 0, has_no_remainder, by_zero}, err);
}

static const char *const directions[] = {"LEFT", "RIGHT", NULL};

static mr_status supports_shift(const mr_call *call, mr_error *err)
{
    if (!mr_node_attr(call->node, "direction"))
        return mr_fail(err, MR_UNSUPPORTED, "no attribute direction");
    return mr_supports_choice(call, "direction", directions, err);
}

static mr_status run_shift(mr_call *call, mr_error *err)
{
    const operation how = {.binary = &shifts[mr_choice(call, "direction", directions)]};
    return run_with(call, &how, err);
}

/* Folds the operands from the left. */
static mr_status run_variadic(mr_call *call, mr_error *err)
{
    mr_pool *pool = call->runtime->pool;
    const mr_array *y = call->out[0];
    mr_array total = *y;
    for (int slot = 2; slot < call->in_count && total.data == y->data; slot++) {
        /* Working in place must not destroy an operand whose turn is still to come. */
        if (call->in[slot]->data == y->data)
            MR_TRY(mr_scratch_array(&total, call, y->dtype, &y->shape, err));
    }
    const mr_array *so_far = call->in[0];
    for (int slot = 1; slot < call->in_count; slot++) {
        MR_TRY(combine(&total, so_far, call->in[slot], call->op->detail, pool, err));
        so_far = &total;
    }
    mr_loop_copy_all(pool, y, so_far);
    return MR_OK;
}

static mr_status run_mean(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    mr_number count;
    mr_set_int(&count, y->dtype, 0, call->in_count);
    MR_TRY(run_variadic(call, err));
    return combine(y, y, &(const mr_array){.dtype = y->dtype, .data = &count}, &division,
                   call->runtime->pool, err);
}

/* Before opset 7 only operand 1 is broadcast, on request, with its first axis at `axis`. That is
 * today's meaning if its last axis then meets the last of operand 0. */
static mr_status supports_early(const mr_call *call, mr_error *err)
{
    const mr_shape *a = &call->in[0]->shape;
    const mr_shape *b = &call->in[1]->shape;
    const int64_t axis = mr_node_int(call->node, "axis", a->rank - b->rank);
    if (a->rank < 0 || b->rank < 0 || axis == a->rank - b->rank || mr_shape_count(b) == 1 ||
        !mr_node_int(call->node, "broadcast", 0))
        return MR_OK;
    return mr_fail(err, MR_UNSUPPORTED, "broadcasting from an inner axis, as before opset 7");
}

static mr_status infer_early(mr_call *call, mr_error *err)
{
    const mr_shape *shape = &call->in[0]->shape;
    MR_TRY(supports_early(call, err));
    MR_TRY(mr_call_same_types(call, 0, 2, err));
    MR_TRY(mr_node_int(call->node, "broadcast", 0) ? mr_expect_broadcast(call, 1, shape, err)
                                                   : mr_expect_shape(call, 1, *shape, err));
    return mr_infer_same_shape(call, err);
}

#define OPERATION(op, opset, most, types, more_flags)                                        \
    .name = (op), .since = (opset), .min_inputs = (most) == 2 ? 2 : 1, .max_inputs = (most), \
    .dtypes = (types), .flags = MR_OP_ELEMENTWISE | (more_flags)
#define PAIR(op, opset, types) OPERATION(op, opset, 2, types, MR_OP_BROADCASTS)
/* float32 has over twice the bits of float16, so rounding through it changes nothing here. */
#define ARITHMETIC(op) OPERATION(op, 7, 2, MR_NUMBERS, MR_OP_BROADCASTS | MR_OP_WIDENS)
#define BINARY(op, opset, types, ...)                                             \
    PAIR(op, opset, types), .infer = mr_infer_broadcast_alike, .run = run_binary, \
                            .detail = (&(const operation){.binary = __VA_ARGS__})
#define EARLY(op, opset, types)                                                                   \
    OPERATION(op, opset, 2, types, 0), .attrs = "broadcast:i axis:i", .supports = supports_early, \
                                       .infer = infer_early
#define ADDS MR_DOMAINS({MR_OPERANDS_FROM(0), .rule = mr_domain_addend})
#define SUBTRACTS MR_DOMAINS({MR_OPERAND(0), .rule = mr_domain_minuend})
#define DIVIDES MR_DOMAINS({MR_OPERAND(1), MR_NONZERO})
#define POWER MR_DOMAINS({MR_OPERANDS_FROM(0), .rule = mr_domain_power})
#define FUSABLE(how) .run = run_binary, .detail = (how), .lowering = &fusable
#define VARIADIC_AT(opset, more_flags, op, types, kernel, fusion, ...)                \
    {                                                                                 \
        OPERATION(op, opset, MR_VARIADIC, types, MR_OP_WIDENS | (more_flags)),        \
            .infer = mr_infer_broadcast_alike, .run = (kernel), .lowering = (fusion), \
            .detail = (&(const operation){.binary = __VA_ARGS__})                     \
    }
#define VARIADIC(...) VARIADIC_AT(6, 0, __VA_ARGS__), VARIADIC_AT(8, MR_OP_BROADCASTS, __VA_ARGS__)

const mr_op mr_ops_arithmetic[] = {
    {EARLY("Add", 6, MR_NUMBERS), .symbolic = MR_SYMBOLIC_ADD, FUSABLE(&addition), ADDS},
    {ARITHMETIC("Add"), .symbolic = MR_SYMBOLIC_ADD, .infer = mr_infer_broadcast_alike,
     FUSABLE(&addition), ADDS},
    {EARLY("Sub", 6, MR_NUMBERS), FUSABLE(&subtraction), SUBTRACTS},
    {ARITHMETIC("Sub"), .infer = mr_infer_broadcast_alike, FUSABLE(&subtraction), SUBTRACTS},
    {EARLY("Mul", 6, MR_NUMBERS), .symbolic = MR_SYMBOLIC_MUL, FUSABLE(&multiplication)},
    {ARITHMETIC("Mul"), .symbolic = MR_SYMBOLIC_MUL, .infer = mr_infer_broadcast_alike,
     FUSABLE(&multiplication)},
    {EARLY("Div", 6, MR_NUMBERS), .symbolic = MR_SYMBOLIC_DIV, FUSABLE(&division), DIVIDES},
    {ARITHMETIC("Div"), .symbolic = MR_SYMBOLIC_DIV, .infer = mr_infer_broadcast_alike,
     FUSABLE(&division), DIVIDES},
    {EARLY("Pow", 1, MR_FLOATS), .run = run_power, POWER, .lowering = &fusable_power},
    {PAIR("Pow", 7, MR_FLOATS | MR_INDEX_TYPES), .supports = supports_power,
     .infer = mr_infer_broadcast, .run = run_power, POWER, .lowering = &fusable_power},
    {PAIR("Mod", 10, MR_NUMBERS), .attrs = "fmod:i", .supports = supports_mod,
     .infer = mr_infer_broadcast_alike, .run = run_mod, DIVIDES},
    VARIADIC("Sum", MR_FLOATS, run_variadic, &fusable, &mr_binary_add, MR_POST_ADD),
    VARIADIC("Mean", MR_FLOATS, run_mean, NULL, &mr_binary_add, MR_POST_ADD),
    VARIADIC("Min", MR_NUMBERS, run_variadic, &fusable, &mr_binary_least, MR_POST_MIN),
    VARIADIC("Max", MR_NUMBERS, run_variadic, &fusable, &mr_binary_greatest, MR_POST_MAX),
    {BINARY("And", 7, MR_ONLY(MR_BOOL), &both)},
    {BINARY("Or", 7, MR_ONLY(MR_BOOL), &either)},
    {BINARY("Xor", 7, MR_ONLY(MR_BOOL), &differ)},
    {BINARY("BitwiseAnd", 18, MR_INTEGERS, &both)},
    {BINARY("BitwiseOr", 18, MR_INTEGERS, &either)},
    {BINARY("BitwiseXor", 18, MR_INTEGERS, &differ)},
    {PAIR("BitShift", 11, MR_INTEGERS), .attrs = "direction:s", .supports = supports_shift,
     .infer = mr_infer_broadcast_alike, .run = run_shift,
     MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 7)})},
    {0},
};
