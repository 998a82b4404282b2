/* Reductions and running totals. Totals are kept in float64 or in 64-bit integers, take in the
 * elements in row-major order, and are narrowed once at the end. */
#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "engine/layers/layer.h"
#include "engine/op/loops/reduce.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

typedef enum term {
    ITSELF,
    MAGNITUDE,
    SQUARE,
    EXPONENTIAL /* of the distance from the result's greatest element */
} term;

typedef struct reduction {
    const mr_binary *binary;
    term term;
    bool averages;
    double (*finish)(double total);
} reduction;

typedef struct job {
    const reduction *how;
    mr_dtype wide;
    const mr_number *peaks;
} job;

/* An infinite peak would turn its own distance into NaN. */
static double shift_of(mr_number peak)
{
    return isfinite(peak.real) ? peak.real : 0;
}

static mr_number term_of(const job *work, const mr_array *x, int64_t index, int64_t result)
{
    mr_number value = mr_number_load(x, index);
    if (work->wide == MR_F64 && mr_dtype_in(x->dtype, MR_INTEGERS))
        value.real = mr_get_double(x->data, x->dtype, index);
    if (work->how->term == SQUARE)
        return mr_binary_apply(&mr_binary_multiply, work->wide, value, value);
    if (work->how->term == EXPONENTIAL)
        value.real = mr_exp(value.real - shift_of(work->peaks[result]));
    else if (work->how->term == MAGNITUDE && work->wide == MR_F64)
        value.real = fabs(value.real);
    else if (work->how->term == MAGNITUDE && work->wide == MR_I64 && value.integer < 0)
        value.natural = 0 - value.natural;
    return value;
}

static void fold_any(mr_number *totals, const mr_fold *fold, const void *context)
{
    const job *work = context;
    for (int64_t lane = 0; lane < fold->lanes; lane++) {
        for (int64_t i = 0; i < fold->count && mr_keeps_going(i); i++) {
            const int64_t index = fold->offset + lane * fold->lane_stride + i * fold->stride;
            const mr_number value = term_of(work, fold->array, index, fold->first_result + lane);
            totals[lane] = mr_binary_apply(work->how->binary, work->wide, totals[lane], value);
        }
    }
}

typedef double step(double total, double x);

static double add(double total, double x)
{
    return total + x;
}

static double add_square(double total, double x)
{
    return total + x * x;
}

static double greatest(double total, double x)
{
    return isnan(total) ? total : (total > x ? total : x);
}

static double least(double total, double x)
{
    return isnan(total) ? total : (total < x ? total : x);
}

/* The same for float32, inlined with its step. Several results advance together, so that none
 * waits for its own last addition. */
__attribute__((always_inline)) static inline void fold_float32(mr_number *totals, mr_fold fold,
                                                               step *next)
{
    enum {
        WAYS = 4
    };
    const float *x = (const float *)fold.array->data + fold.offset;
    if (fold.lane_stride == 1) {
        for (int64_t i = 0; i < fold.count; i++) {
            for (int64_t lane = 0; lane < fold.lanes; lane++)
                totals[lane].real = next(totals[lane].real, x[i * fold.stride + lane]);
        }
        return;
    }
    for (int64_t first = 0; first < fold.lanes; first += WAYS) {
        int64_t lanes[WAYS];
        double running[WAYS];
        for (int way = 0; way < WAYS; way++) {
            lanes[way] = mr_min(first + way, fold.lanes - 1);
            running[way] = totals[lanes[way]].real;
        }
        for (int64_t i = 0; i < fold.count; i++) {
#pragma GCC unroll 4
            for (int way = 0; way < WAYS; way++)
                running[way] =
                    next(running[way], x[lanes[way] * fold.lane_stride + i * fold.stride]);
        }
        for (int way = 0; way < WAYS; way++)
            totals[lanes[way]].real = running[way];
    }
}

static void fold_fastest(mr_number *totals, const mr_fold *fold, const void *context)
{
    const reduction *how = ((const job *)context)->how;
    const bool float32 = fold->array->dtype == MR_F32;
    if (float32 && how->binary == &mr_binary_greatest)
        fold_float32(totals, *fold, greatest);
    else if (float32 && how->binary == &mr_binary_least)
        fold_float32(totals, *fold, least);
    else if (float32 && how->binary == &mr_binary_add && how->term == ITSELF)
        fold_float32(totals, *fold, add);
    else if (float32 && how->term == SQUARE)
        fold_float32(totals, *fold, add_square);
    else
        fold_any(totals, fold, context);
}

/* The total of no elements. */
static double log_add_exp(double a, double b)
{
    if (a == b)
        return a + M_LN2;
    return (a > b ? a : b) + mr_log1p(mr_exp(-fabs(a - b)));
}

static const mr_binary log_sum = {.real = log_add_exp};

static mr_number identity_of(const mr_binary *binary, mr_dtype dtype)
{
    const bool minimum = binary == &mr_binary_least;
    const bool real = mr_dtype_is_float(dtype);
    if (!minimum && binary != &mr_binary_greatest && binary != &log_sum) {
        const int unit = binary == &mr_binary_multiply;
        return real ? (mr_number){.real = unit} : (mr_number){.integer = unit};
    }
    if (real)
        return (mr_number){.real = minimum ? INFINITY : -INFINITY};
    const uint64_t ones = UINT64_MAX >> (64 - mr_dtype_bits(dtype));
    if (mr_dtype_in(dtype, MR_SIGNED))
        return (mr_number){.natural = minimum ? ones >> 1 : ~(ones >> 1)};
    return (mr_number){.natural = minimum ? ones : 0};
}

/* Sets `*known` to whether the axes are. */
static mr_status reduced_axes(mr_axes *axes, bool *known, const mr_call *call, mr_error *err)
{
    const int rank = call->in[0]->shape.rank;
    mr_ints list;
    MR_TRY(mr_call_ints(&list, call, "axes", 1, err));
    list.given = list.count != 0;
    *known = list.known || !list.given;
    *axes = (mr_axes){.count = (int)mr_min(list.count, rank)};
    const bool none = mr_node_int(call->node, "noop_with_empty_axes", 0) != 0;
    return *known ? mr_axes_from(axes, &list, none ? 0 : rank, rank, err) : MR_OK;
}

static void reduce_shape(mr_call *call, uint32_t axes)
{
    const mr_shape *from = &call->in[0]->shape;
    const bool keeps = mr_node_int(call->node, "keepdims", 1) != 0;
    mr_shape shape = {0};
    for (int axis = 0; axis < from->rank; axis++) {
        if (!(axes >> axis & 1))
            shape.dims[shape.rank++] = from->dims[axis];
        else if (keeps)
            shape.dims[shape.rank++] = 1;
    }
    call->out[0]->shape = shape;
}

static mr_status infer_reduce(mr_call *call, mr_error *err)
{
    const int rank = call->in[0]->shape.rank;
    mr_axes axes;
    bool known = false;
    MR_TRY(reduced_axes(&axes, &known, call, err));
    if (known) {
        reduce_shape(call, axes.mask);
        return MR_OK;
    }
    const int dropped = mr_node_int(call->node, "keepdims", 1) ? 0 : axes.count;
    return mr_shape_blank(&call->out[0]->shape, dropped < 0 ? MR_UNKNOWN : rank - dropped, err);
}

static mr_status total_up(mr_number **out, const mr_call *call, const job *work, mr_error *err)
{
    const mr_array *x = call->in[0];
    mr_array totals;
    mr_axes axes;
    bool known = false;
    MR_TRY(reduced_axes(&axes, &known, call, err));
    MR_TRY(mr_scratch_array(&totals, call, work->wide, &call->out[0]->shape, err));
    const mr_number start =
        identity_of(work->how->binary, work->wide == MR_F64 ? MR_F64 : x->dtype);
    *out = totals.data;
    for (int64_t i = 0, count = mr_shape_count(&totals.shape); i < count; i++)
        (*out)[i] = start;
    mr_loop_reduce(call->runtime->pool, *out, x, axes.mask, fold_fastest, work);
    return MR_OK;
}

static mr_status average(mr_number *totals, int64_t count, mr_dtype wide, int64_t terms,
                         mr_error *err)
{
    if (terms == 0 && wide != MR_F64)
        return mr_fail(err, MR_INVALID, "integer division by zero, in the mean of no elements");
    for (int64_t i = 0; i < count && mr_keeps_going(i); i++) {
        if (wide == MR_F64)
            totals[i].real /= (double)terms;
        else if (wide == MR_I64)
            totals[i].integer /= terms;
        else
            totals[i].natural /= (uint64_t)terms;
    }
    return MR_OK;
}

static mr_status run_reduce(mr_call *call, mr_error *err)
{
    static const reduction peak = {.binary = &mr_binary_greatest};
    const reduction *how = call->op->detail;
    const mr_array *y = call->out[0];
    const int64_t count = mr_shape_count(&y->shape);
    const mr_dtype wide = how->finish ? MR_F64 : mr_wide_dtype(y->dtype);
    mr_number *peaks = NULL;
    mr_number *totals = NULL;
    if (how->term == EXPONENTIAL)
        MR_TRY(total_up(&peaks, call, &(const job){&peak, wide, NULL}, err));
    MR_TRY(total_up(&totals, call, &(const job){how, wide, peaks}, err));
    if (how->averages)
        MR_TRY(average(totals, count, wide, mr_shape_count(&call->in[0]->shape) / count, err));
    for (int64_t i = 0; how->finish && i < count && mr_keeps_going(i); i++)
        totals[i].real = how->finish(totals[i].real) + (peaks ? shift_of(peaks[i]) : 0);
    mr_convert(y->data, y->dtype, totals, wide, count);
    return MR_OK;
}

static mr_status infer_arg(mr_call *call, mr_error *err)
{
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, 0, err));
    reduce_shape(call, 1U << axis);
    return MR_OK;
}

/* Orders as mr_number_key does, without a call for the types that networks end in. */
static inline uint64_t key_at(const mr_array *x, int64_t index)
{
    if (x->dtype == MR_U8 || x->dtype == MR_I8)
        return ((const uint8_t *)x->data)[index] ^ (x->dtype == MR_I8 ? 0x80U : 0);
    if (x->dtype != MR_F32)
        return mr_number_key(x, index);
    const float value = ((const float *)x->data)[index] + 0.0F; /* which is never -0 */
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? UINT64_MAX : bits ^ (-(bits >> 31) | 0x80000000U);
}

/* As in NumPy, a NaN is both the least and the greatest element. */
static mr_status run_arg(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    int64_t *y = call->out[0]->data;
    const bool minimum = call->op->detail == &mr_binary_least;
    const bool takes_last = mr_node_int(call->node, "select_last_index", 0) != 0;
    const bool real = mr_dtype_is_float(x->dtype);
    int axis = 0;
    MR_TRY(mr_call_axis(&axis, call, 0, err));
    const mr_around at = mr_shape_around(&x->shape, axis);
    if (at.length == 0)
        return mr_fail(err, MR_INVALID, "axis %d is empty", axis);
    for (int64_t result = 0; result < at.outer * at.inner && !mr_should_stop(32 * at.length);
         result++) {
        const int64_t first = result / at.inner * at.length * at.inner + result % at.inner;
        uint64_t best = 0;
        int64_t found = 0;
        for (int64_t i = 0; i < at.length && mr_keeps_going(i); i++) {
            uint64_t key = key_at(x, first + i * at.inner);
            if (minimum && !(real && key == UINT64_MAX))
                key = ~key;
            found = (key > best) | (takes_last & (key == best)) ? i : found;
            best = key > best ? key : best;
        }
        y[result] = found;
    }
    return MR_OK;
}

/* It is an operand, or for LogCumSumExp an attribute. */
static mr_status running_axis(int *out, const mr_call *call, mr_error *err)
{
    return mr_axis(out, mr_input_int(call, 1, mr_node_int(call->node, "axis", 0)),
                   call->in[0]->shape.rank, err);
}

static mr_status infer_running(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect(call, 1, MR_INDEX_TYPES, MR_ONE_ELEMENT, err));
    return mr_infer_same_shape(call, err);
}

static mr_status run_running(mr_call *call, mr_error *err)
{
    const mr_binary *binary = call->op->detail;
    const mr_array *x = call->in[0];
    const mr_dtype wide = mr_wide_dtype(x->dtype);
    const bool exclusive = mr_node_int(call->node, "exclusive", 0) != 0;
    const bool reverse = mr_node_int(call->node, "reverse", 0) != 0;
    int axis = 0;
    MR_TRY(running_axis(&axis, call, err));
    const mr_around at = mr_shape_around(&x->shape, axis);
    for (int64_t line = 0; line < at.outer * at.inner && !mr_should_stop(32 * at.length); line++) {
        const int64_t first = line / at.inner * at.length * at.inner + line % at.inner;
        mr_number total = identity_of(binary, x->dtype);
        for (int64_t i = 0; i < at.length && mr_keeps_going(i); i++) {
            const int64_t index = first + (reverse ? at.length - 1 - i : i) * at.inner;
            const mr_number before = total;
            total = mr_binary_apply(binary, wide, total, mr_number_load(x, index));
            mr_number_store(call->out[0], index, exclusive ? before : total);
        }
    }
    return MR_OK;
}

#define REDUCE(op, types, ...)                                                 \
    .name = (op), .since = 1, .min_inputs = 1, .max_inputs = 2,                \
    .attrs = "axes:I keepdims:i noop_with_empty_axes:i", .dtypes = (types),    \
    .detail = &(const reduction){.binary = __VA_ARGS__}, .flags = MR_OP_CHEAP, \
    .infer = infer_reduce, .run = run_reduce, MR_DOMAINS({MR_OPERAND(1), MR_AXES})
#define ARG(op, binary)                                                                          \
    .name = (op), .since = 1, .min_inputs = 1, .max_inputs = 1,                                  \
    .attrs = "axis:i keepdims:i select_last_index:i", .dtypes = MR_NUMBERS, .detail = &(binary), \
    .result_types = mr_result_int64, .infer = infer_arg, .run = run_arg
#define RUNNING(op, opset, binary)                                               \
    .name = (op), .since = (opset), .min_inputs = 2, .max_inputs = 2,            \
    .attrs = "exclusive:i reverse:i", .dtypes = MR_NUMBERS, .detail = &(binary), \
    .flags = MR_OP_CHEAP, .infer = infer_running, .run = run_running,            \
    MR_DOMAINS({MR_OPERAND(1), MR_AXES})

const mr_op mr_ops_reduce[] = {
    {REDUCE("ReduceSum", MR_NUMBERS, &mr_binary_add)},
    {REDUCE("ReduceMean", MR_NUMBERS, &mr_binary_add, .averages = true),
     .lowering = &(const mr_lowering){.layer = mr_reduce_mean_layer, .layer_only_if_nhwc = true}},
    {REDUCE("ReduceProd", MR_NUMBERS, &mr_binary_multiply)},
    {REDUCE("ReduceMin", MR_NUMBERS | MR_ONLY(MR_BOOL), &mr_binary_least),
     .arithmetic = MR_SELECTS},
    {REDUCE("ReduceMax", MR_NUMBERS | MR_ONLY(MR_BOOL), &mr_binary_greatest),
     .arithmetic = MR_SELECTS},
    {REDUCE("ReduceL1", MR_NUMBERS, &mr_binary_add, MAGNITUDE)},
    {REDUCE("ReduceL2", MR_NUMBERS, &mr_binary_add, SQUARE, .finish = sqrt)},
    {REDUCE("ReduceSumSquare", MR_NUMBERS, &mr_binary_add, SQUARE)},
    {REDUCE("ReduceLogSum", MR_NUMBERS, &mr_binary_add, .finish = mr_log)},
    {REDUCE("ReduceLogSumExp", MR_NUMBERS, &mr_binary_add, EXPONENTIAL, .finish = mr_log)},
    {ARG("ArgMin", mr_binary_least)},
    {ARG("ArgMax", mr_binary_greatest)},
    {RUNNING("CumSum", 11, mr_binary_add)},
    {RUNNING("CumProd", 26, mr_binary_multiply)},
    {.name = "LogCumSumExp",
     .since = 29,
     .min_inputs = 1,
     .max_inputs = 1,
     .attrs = "axis:i",
     .dtypes = MR_FLOATS,
     .detail = &log_sum,
     .flags = MR_OP_CHEAP,
     .infer = infer_running,
     .run = run_running},
    {0},
};
