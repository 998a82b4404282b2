/* PyTorch's operators that the engine does not run, but whose operands must be valid in the inputs
 * that are generated for a runner. */
#include "engine/ops/aten/aten.h"

#define BOTH(op, overload, ...)                      \
    {MR_ATEN(op overload, 1, ""), __VA_ARGS__},      \
    {                                                \
        MR_ATEN(op "_" overload, 1, ""), __VA_ARGS__ \
    }
#define ALONG_DIM MR_DOMAINS({MR_OPERAND(1), MR_INDICES, .attr = "dim"})
#define SCATTER(op, overload) BOTH(op, overload, .flags = MR_OP_IN_PLACE, ALONG_DIM)
#define EACH(op, overload, ...) \
    BOTH(op, overload, .flags = MR_OP_ELEMENTWISE, MR_DOMAINS({__VA_ARGS__}))

const mr_op mr_ops_aten_not_run[] = {
    {MR_ATEN("index_select", 2, ""), .flags = MR_OP_MOVES, ALONG_DIM},
    SCATTER("index_copy", ""),
    SCATTER("index_add", ""),
    SCATTER("index_fill", ".int_Scalar"),
    SCATTER("scatter", ".src"),
    SCATTER("scatter", ".value"),
    SCATTER("scatter_add", ""),
    BOTH("index_put", "", .flags = MR_OP_IN_PLACE,
         MR_DOMAINS({MR_OPERANDS_FROM(1), .rule = mr_aten_domain_indices})),
    EACH("log2", "", MR_OPERAND(0), MR_POSITIVE),
    EACH("log10", "", MR_OPERAND(0), MR_POSITIVE),
    EACH("log1p", "", MR_OPERAND(0), MR_POSITIVE),
    EACH("reciprocal", "", MR_OPERAND(0), MR_NONZERO),
    EACH("remainder", ".Tensor", MR_OPERAND(1), MR_NONZERO),
    EACH("floor_divide", "", MR_OPERAND(1), MR_NONZERO),
    EACH("div", ".Tensor_mode", MR_OPERAND(1), MR_NONZERO),
    {0},
};
