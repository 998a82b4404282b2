/* Choosing each element from one of two sources: by a condition, or by side of a diagonal. */
#include <string.h>

#include "base/checked.h"
#include "engine/op/loops/broadcast.h"
#include "engine/op/loops/copy.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

static mr_status supports_where(const mr_call *call, mr_error *err)
{
    return mr_supports_input_dtype(call, 1, MR_MOVABLE, err);
}

static void where_type(mr_call *call)
{
    const mr_dtype dtype = call->in[1]->dtype;
    call->out[0]->dtype = dtype != MR_DTYPE_UNKNOWN ? dtype : call->in[2]->dtype;
}

static mr_status infer_where(mr_call *call, mr_error *err)
{
    MR_TRY(mr_call_same_types(call, 1, 3, err));
    return mr_infer_broadcast(call, err);
}

/* Inlined with a constant size, this is a select without a branch. */
static inline void choose(mr_row row, int64_t size)
{
    const uint8_t *condition = row.in[0];
    for (int64_t i = 0; i < row.count; i++) {
        uint64_t yes = 0;
        uint64_t no = 0;
        memcpy(&yes, (const char *)row.in[1] + i * row.steps[1] * size, (size_t)size);
        memcpy(&no, (const char *)row.in[2] + i * row.steps[2] * size, (size_t)size);
        const uint64_t chosen =
            no ^ ((yes ^ no) & (0 - (uint64_t)(condition[i * row.steps[0]] != 0)));
        memcpy((char *)row.out + i * size, &chosen, (size_t)size);
    }
}

static bool where_row(const mr_row *row, const void *context)
{
    const size_t size = *(const size_t *)context;
    if (size == 4)
        choose(*row, 4);
    else if (size == 8)
        choose(*row, 8);
    else if (size == 2)
        choose(*row, 2);
    else
        choose(*row, 1);
    return true;
}

static mr_status run_where(mr_call *call, mr_error *err)
{
    (void)err;
    const size_t size = mr_dtype_size(call->out[0]->dtype);
    mr_loop_broadcast(call->runtime->pool, call->out[0], call->in, 3, where_row, &size, 8);
    return MR_OK;
}

static mr_status infer_trilu(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect_min_rank(call, 0, 2, err));
    MR_TRY(mr_expect(call, 1, MR_INDEX_TYPES, MR_ONE_ELEMENT, err));
    return mr_infer_same_shape(call, err);
}

static mr_status run_trilu(mr_call *call, mr_error *err)
{
    (void)err;
    const mr_array *y = call->out[0];
    const mr_around matrix = mr_shape_around(&y->shape, y->shape.rank - 2);
    const int64_t width = matrix.inner;
    const bool upper = mr_node_int(call->node, "upper", 1) != 0;
    const int64_t diagonal = mr_max(-matrix.length, mr_min(mr_input_int(call, 1, 0), width));
    mr_loop_copy_all(call->runtime->pool, y, call->in[0]);
    for (int64_t row = 0; row < matrix.outer * matrix.length; row++) {
        const int64_t edge = mr_max(0, mr_min(row % matrix.length + diagonal + !upper, width));
        memset(mr_element(y, row * width + (upper ? 0 : edge)), 0,
               (size_t)(upper ? edge : width - edge) * mr_dtype_size(y->dtype));
    }
    return MR_OK;
}

const mr_op mr_ops_select[] = {
    {.name = "Where",
     .since = 9,
     .symbolic = MR_SYMBOLIC_WHERE,
     .min_inputs = 3,
     .max_inputs = 3,
     .dtypes = MR_ONLY(MR_BOOL),
     .flags = MR_OP_ELEMENTWISE | MR_OP_BROADCASTS,
     .supports = supports_where,
     .result_types = where_type,
     .infer = infer_where,
     .run = run_where,
     MR_DOMAINS({MR_OPERANDS_FROM(1), MR_AS_RESULT})},
    {.name = "Trilu",
     .since = 14,
     .min_inputs = 1,
     .max_inputs = 2,
     .attrs = "upper:i",
     .dtypes = MR_MOVABLE,
     .flags = MR_OP_IN_PLACE,
     .infer = infer_trilu,
     .run = run_trilu},
    {0},
};
