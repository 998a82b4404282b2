/* Classification losses over scores [batch, class, ...] and labels [batch, ...], in float64. */
#include <inttypes.h>

#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/kernels/rows.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

enum {
    MEAN,
    SUM,
    EACH
};

static const char *const reductions[] = {"mean", "sum", "none", NULL};

static mr_status supports_loss(const mr_call *call, mr_error *err)
{
    return mr_supports_choice(call, "reduction", reductions, err);
}

static mr_status infer_loss(mr_call *call, mr_error *err)
{
    const mr_shape *scores = &call->in[0]->shape;
    MR_TRY(mr_expect_min_rank(call, 0, 2, err));
    mr_shape labels = {1, {scores->dims[0]}};
    MR_TRY(mr_shape_append(&labels, scores, 2, scores->rank, err));
    MR_TRY(mr_expect(call, 1, MR_INDEX_TYPES, MR_ANY_SHAPE, err));
    MR_TRY(mr_expect_shape(call, 1, labels, err));
    MR_TRY(mr_expect(call, 2, MR_FLOATS, MR_ANY_SHAPE, err));
    MR_TRY(mr_expect_shape(call, 2, (mr_shape){1, {scores->dims[1]}}, err));
    if (!mr_call_output(call, 0))
        return mr_fail(err, MR_INVALID, "result 0 is missing");
    call->out[0]->shape = mr_choice(call, "reduction", reductions) == EACH ? labels : (mr_shape){0};
    if (mr_call_output(call, 1))
        call->out[1]->shape = *scores;
    return MR_OK;
}

/* Replaces the scores with their log-probabilities, which are result 1 too. */
static mr_status take_log_softmax(const double **scores, const mr_call *call, mr_error *err)
{
    const mr_array *out = mr_call_output(call, 1);
    const mr_around at = mr_shape_around(&call->in[0]->shape, 1);
    const int64_t count = mr_shape_count(&call->in[0]->shape);
    mr_array logs;
    MR_TRY(mr_scratch_array(&logs, call, MR_F64, &call->in[0]->shape, err));
    for (int64_t i = 0; count > 0 && i < at.outer * at.inner && !mr_should_stop(64 * at.length);
         i++) {
        const int64_t first = i / at.inner * at.length * at.inner + i % at.inner;
        mr_softmax_doubles((double *)logs.data + first, *scores + first, at.length, at.inner, true);
    }
    if (out)
        mr_convert(out->data, out->dtype, logs.data, MR_F64, count);
    *scores = logs.data;
    return MR_OK;
}

static mr_status run_loss(mr_call *call, mr_error *err)
{
    const mr_array *labels = call->in[1];
    const mr_array *y = call->out[0];
    const mr_attr *ignored = mr_node_attr(call->node, "ignore_index");
    const mr_around at = mr_shape_around(&call->in[0]->shape, 1);
    const int reduction = mr_choice(call, "reduction", reductions);
    const double *scores = NULL;
    const double *weights = NULL;
    MR_TRY(mr_input_as(&scores, call, 0, MR_F64, err));
    MR_TRY(mr_input_as(&weights, call, 2, MR_F64, err));
    if (mr_node_is(call->node, "SoftmaxCrossEntropyLoss"))
        MR_TRY(take_log_softmax(&scores, call, err));
    double total = 0;
    double total_weight = 0;
    for (int64_t i = 0, count = mr_shape_count(&labels->shape); i < count && mr_keeps_going(i);
         i++) {
        const int64_t first = i / at.inner * at.length * at.inner + i % at.inner;
        const int64_t label = mr_get_int(labels->data, labels->dtype, i);
        double loss = 0;
        if (!ignored || label != ignored->ints[0]) {
            if (label < 0 || label >= at.length)
                return mr_fail(err, MR_INVALID,
                               "label %" PRId64 " is out of range for %" PRId64 " classes", label,
                               at.length);
            const double weight = weights ? weights[label] : 1;
            loss = weight * (0 - scores[first + label * at.inner]);
            total += loss;
            total_weight += weight;
        }
        if (reduction == EACH)
            mr_set_double(y->data, y->dtype, i, loss);
    }
    if (reduction != EACH)
        mr_set_double(y->data, y->dtype, 0, reduction == MEAN ? total / total_weight : total);
    return MR_OK;
}

#define LOSS(op)                                                                           \
    .name = (op), .since = 12, .min_inputs = 2, .max_inputs = 3,                           \
    .attrs = "ignore_index:i reduction:s", .dtypes = MR_FLOATS, .supports = supports_loss, \
    .infer = infer_loss, .run = run_loss, MR_DOMAINS({MR_OPERAND(1), MR_INDICES, .axis = 1})

const mr_op mr_ops_loss[] = {
    {LOSS("NegativeLogLikelihoodLoss")},
    {LOSS("SoftmaxCrossEntropyLoss"), .max_outputs = 2},
    {0},
};
