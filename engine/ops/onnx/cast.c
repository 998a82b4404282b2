/* Changing the type of elements: by value (engine/graph/convert.h), or by reading their bits anew.
 */
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"

#define CASTABLE (MR_MOVABLE | MR_PACKED)

enum {
    BLOCK = 1024, /* a whole number of bytes in every type */
    COST = 4
};

static const char *const round_modes[] = {"up", "down", "nearest", NULL};

typedef struct job {
    const mr_array *to;
    const mr_array *from;
    mr_rounding rounding;
} job;

static mr_status supports_cast(const mr_call *call, mr_error *err)
{
    if (call->in_count == 1 && mr_node_int(call->node, "to", 0) == 0)
        return mr_fail(err, MR_UNSUPPORTED, "the attribute to is missing");
    MR_TRY(mr_supports_attr_dtype(call, "to", CASTABLE, err));
    MR_TRY(mr_supports_input_dtype(call, 1, CASTABLE, err));
    return mr_supports_choice(call, "round_mode", round_modes, err);
}

static void cast_type(mr_call *call)
{
    const mr_array *like = mr_call_input(call, 1);
    call->out[0]->dtype = mr_attr_dtype(call, "to", like ? like->dtype : MR_DTYPE_UNKNOWN);
}

static char *block_of(const mr_array *array, int64_t block)
{
    return (char *)array->data + block * (BLOCK / 8) * mr_dtype_bits(array->dtype);
}

static void cast_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const job *work = context;
    const int64_t count = mr_min(end * BLOCK, mr_shape_count(&work->to->shape)) - begin * BLOCK;
    mr_convert_rounding(block_of(work->to, begin), work->to->dtype, block_of(work->from, begin),
                        work->from->dtype, count, work->rounding);
}

static mr_status run_cast(mr_call *call, mr_error *err)
{
    (void)err;
    job work = {call->out[0],
                call->in[0],
                {.overflows = mr_node_int(call->node, "saturate", 1) == 0,
                 .fnuz_infinity_is_nan = call->node->opset < 24,
                 .mode = (mr_round_mode)mr_choice(call, "round_mode", round_modes)}};
    mr_pool_for(call->runtime->pool, mr_ceil_div(mr_shape_count(&work.to->shape), BLOCK),
                (int64_t)BLOCK * COST, cast_blocks, &work);
    return MR_OK;
}

static mr_status infer_bit_cast(mr_call *call, mr_error *err)
{
    const mr_dtype from = call->in[0]->dtype;
    const mr_dtype to = call->out[0]->dtype;
    if (mr_dtype_bits(from) != mr_dtype_bits(to))
        return mr_fail(err, MR_INVALID, "%s and %s differ in width", mr_dtype_name(from),
                       mr_dtype_name(to));
    return mr_infer_same_shape(call, err);
}

static mr_status run_bit_cast(mr_call *call, mr_error *err)
{
    (void)err;
    mr_loop_copy_all(call->runtime->pool, call->out[0], call->in[0]);
    return MR_OK;
}

#define CAST(op, opset, inputs)                                                     \
    .name = (op), .since = (opset), .min_inputs = (inputs), .max_inputs = (inputs), \
    .dtypes = CASTABLE, .supports = supports_cast, .result_types = cast_type

const mr_op mr_ops_cast[] = {
    {CAST("Cast", 6, 1), .symbolic = MR_SYMBOLIC_CAST, .attrs = "to:i saturate:i round_mode:s",
     .flags = MR_OP_ELEMENTWISE, .infer = mr_infer_same_shape, .run = run_cast,
     MR_DOMAINS({MR_OPERAND(0), MR_AS_RESULT})},
    {CAST("CastLike", 15, 2), .attrs = "saturate:i round_mode:s",
     .flags = MR_OP_ELEMENTWISE | MR_OP_IN_PLACE | MR_OP_ANY_RANK, .shape_only = MR_OPERAND(1),
     .infer = mr_infer_same_shape, .run = run_cast, MR_DOMAINS({MR_OPERAND(0), MR_AS_RESULT})},
    {CAST("BitCast", 26, 1), .attrs = "to:i", .flags = MR_OP_ELEMENTWISE, .infer = infer_bit_cast,
     .run = run_bit_cast},
    {0},
};
