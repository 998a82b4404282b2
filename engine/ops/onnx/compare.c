/* Comparisons. One loop finds how two elements are ordered, and each operator is the set of
 * orders that it accepts; a NaN is in none of them. */
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/broadcast.h"
#include "engine/op/loops/copy.h"
#include "engine/op/loops/number.h"
#include "engine/op/shape_helpers.h"

enum {
    CHUNK = 256,
    COST = 8
};

typedef struct comparison {
    bool less;
    bool equal;
    bool greater;
} comparison;

typedef struct job {
    comparison accepts;
    mr_dtype dtype;
    mr_dtype wide;
} job;

#define COMPARE(type)                                                            \
    for (int64_t i = 0; i < count; i++) {                                        \
        const type a = ((const type *)left)[i];                                  \
        const type b = ((const type *)right)[i];                                 \
        y[i] = (uint8_t)((accepts.less & (a < b)) | (accepts.equal & (a == b)) | \
                         (accepts.greater & (a > b)));                           \
    }

static void compare(uint8_t *restrict y, const void *left, const void *right, int64_t count,
                    const job *work)
{
    const comparison accepts = work->accepts;
    if (work->wide == MR_F32) {
        COMPARE(float)
    } else if (work->wide == MR_I32) {
        COMPARE(int32_t)
    } else if (work->wide == MR_F64) {
        COMPARE(double)
    } else if (work->wide == MR_I64) {
        COMPARE(int64_t)
    } else {
        COMPARE(uint64_t)
    }
}

static bool compare_row(const mr_row *row, const void *context)
{
    const job *work = context;
    union {
        float floats[CHUNK];
        mr_number numbers[CHUNK];
    } in[2];
    for (int64_t first = 0; first < row->count; first += CHUNK) {
        const int64_t count = mr_min(CHUNK, row->count - first);
        for (int k = 0; k < 2; k++) {
            mr_number one;
            if (row->steps[k] != 0) {
                mr_convert(&in[k], work->wide,
                           (const char *)row->in[k] + (size_t)first * mr_dtype_size(work->dtype),
                           work->dtype, count);
            } else if (first == 0) {
                mr_convert(&one, work->wide, row->in[k], work->dtype, 1);
                mr_copy_row(&in[k], 1, &one, 0, count, mr_dtype_size(work->wide));
            }
        }
        compare((uint8_t *)row->out + first, &in[0], &in[1], count, work);
    }
    return true;
}

static mr_status run_compare(mr_call *call, mr_error *err)
{
    (void)err;
    const mr_dtype dtype = call->in[0]->dtype;
    job work = {*(const comparison *)call->op->detail, dtype,
                dtype == MR_I32 ? MR_I32 : mr_wide_dtype(dtype)};
    if (mr_dtype_in(dtype, MR_ONLY(MR_F32) | MR_HALVES))
        work.wide = MR_F32;
    mr_loop_broadcast(call->runtime->pool, call->out[0], call->in, 2, compare_row, &work, COST);
    return MR_OK;
}

#define COMPARISON(op, opset, types, ...)                                                      \
    .name = (op), .since = (opset), .min_inputs = 2, .max_inputs = 2, .dtypes = (types),       \
    .flags = MR_OP_ELEMENTWISE | MR_OP_BROADCASTS, .detail = &(const comparison){__VA_ARGS__}, \
    .result_types = mr_result_bool, .infer = mr_infer_broadcast_alike, .run = run_compare

const mr_op mr_ops_compare[] = {
    {COMPARISON("Equal", 7, MR_NUMBERS | MR_ONLY(MR_BOOL), .equal = true),
     .symbolic = MR_SYMBOLIC_EQUAL},
    {COMPARISON("Less", 7, MR_NUMBERS, .less = true)},
    {COMPARISON("Greater", 7, MR_NUMBERS, .greater = true)},
    {COMPARISON("LessOrEqual", 12, MR_NUMBERS, .less = true, .equal = true)},
    {COMPARISON("GreaterOrEqual", 12, MR_NUMBERS, .equal = true, .greater = true)},
    {0},
};
