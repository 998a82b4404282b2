/* Softmax, LogSoftmax and Hardmax. From opset 13 they work along one axis; before, on all axes from
 * that one on, taken together. */
#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/kernels/kernels.h"
#include "engine/kernels/transpose.h"
#include "engine/op/loops/number.h"
#include "engine/op/shape_helpers.h"

static mr_status read_axis(int *axis, const mr_call *call, mr_error *err)
{
    return mr_call_axis(axis, call, call->op->since < 13 ? 1 : -1, err);
}

static mr_status infer_softmax(mr_call *call, mr_error *err)
{
    int axis = 0;
    MR_TRY(read_axis(&axis, call, err));
    return mr_infer_same_shape(call, err);
}

static mr_status read_rows(mr_around *rows, const mr_call *call, mr_error *err)
{
    int axis = 0;
    MR_TRY(read_axis(&axis, call, err));
    *rows = mr_shape_around(&call->in[0]->shape, axis);
    if (call->op->since < 13)
        *rows = (mr_around){rows->outer, rows->length * rows->inner, 1};
    return MR_OK;
}

static int64_t row_start(const mr_around *rows, int64_t row)
{
    return row / rows->inner * rows->length * rows->inner + row % rows->inner;
}

static mr_status run_softmax(mr_call *call, mr_error *err)
{
    const bool logarithm = mr_node_is(call->node, "LogSoftmax");
    const void *x = call->in[0]->data;
    void *y = call->out[0]->data;
    mr_pool *pool = call->runtime->pool;
    mr_around rows;
    MR_TRY(read_rows(&rows, call, err));
    const int64_t count = rows.outer * rows.inner;
    if (call->in[0]->dtype == MR_F64) {
        for (int64_t row = 0; row < count && !mr_should_stop(64 * rows.length); row++)
            mr_softmax_doubles((double *)y + row_start(&rows, row),
                               (const double *)x + row_start(&rows, row), rows.length, rows.inner,
                               logarithm);
    } else if (rows.inner == 1) {
        mr_softmax_rows(y, x, count, rows.length, logarithm, pool);
    } else {
        float *turned = mr_floats(call->scratch, count, rows.length);
        if (!turned)
            return mr_no_memory(err);
        mr_transpose(turned, rows.length, x, rows.inner, rows.outer, rows.length, rows.inner, pool);
        mr_softmax_rows(turned, turned, count, rows.length, logarithm, pool);
        mr_transpose(y, rows.inner, turned, rows.length, rows.outer, rows.inner, rows.length, pool);
    }
    return MR_OK;
}

static mr_status run_hardmax(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    mr_around rows;
    MR_TRY(read_rows(&rows, call, err));
    for (int64_t row = 0; row < rows.outer * rows.inner && !mr_should_stop(64 * rows.length);
         row++) {
        const int64_t start = row_start(&rows, row);
        const int64_t end = start + rows.length * rows.inner;
        int64_t best = start;
        for (int64_t at = start; at < end; at += rows.inner)
            best = mr_number_key(x, at) > mr_number_key(x, best) ? at : best;
        for (int64_t at = start; at < end; at += rows.inner)
            mr_set_double(call->out[0]->data, x->dtype, at, at == best);
    }
    return MR_OK;
}

#define ALONG_AXIS(op, opset, kernel)                                                        \
    {                                                                                        \
        .name = (op), .since = (opset), .min_inputs = 1, .max_inputs = 1, .attrs = "axis:i", \
        .dtypes = MR_FLOATS, .flags = MR_OP_WIDENS, .infer = infer_softmax, .run = (kernel)  \
    }

const mr_op mr_ops_softmax[] = {
    ALONG_AXIS("Softmax", 1, run_softmax),
    ALONG_AXIS("Softmax", 13, run_softmax),
    ALONG_AXIS("LogSoftmax", 1, run_softmax),
    ALONG_AXIS("LogSoftmax", 13, run_softmax),
    ALONG_AXIS("Hardmax", 1, run_hardmax),
    ALONG_AXIS("Hardmax", 13, run_hardmax),
    {0},
};
