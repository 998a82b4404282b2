/* What the families of PyTorch's element-wise operators share. */
#ifndef MR_ENGINE_OPS_ATEN_ELEMENTWISE_H
#define MR_ENGINE_OPS_ATEN_ELEMENTWISE_H

#include "engine/ops/aten/aten.h"

/* float32, float64 or int64. */
mr_dtype mr_aten_working_type(const mr_composer *c);

static inline const mr_array *mr_aten_argument(mr_composer *c, const char *name)
{
    return mr_aten_present(c, mr_aten_value(c, name, mr_aten_working_type(c)), name);
}

static inline const mr_array *mr_aten_constant(mr_composer *c, double value)
{
    return mr_literal(c, mr_aten_working_type(c), value);
}

/* The remainder with the sign of the divisor. */
const mr_array *mr_aten_floored_rest(mr_composer *c, const mr_array *x, const mr_array *divisor);

/* The ONNX operator that the detail names. */
mr_definition mr_aten_unary;

/* The last arguments of these macros are further members of the descriptor. */
#define EACH_WITH(more_flags, op, attributes, ...)                                         \
    {                                                                                      \
        MR_ATEN(op, 1, attributes), .flags = MR_OP_ELEMENTWISE | (more_flags), __VA_ARGS__ \
    }
#define EACH(...) EACH_WITH(0, __VA_ARGS__)
#define BOTH(op, overload, ...) EACH(op overload, __VA_ARGS__), EACH(op "_" overload, __VA_ARGS__)
#define UNARY(op, ...) BOTH(op, "", "", __VA_ARGS__), EACH(op ".out", "", __VA_ARGS__)
#define AS(definition, with) MR_COMPOSED_WITH(definition, with)
#define POSITIVE MR_DOMAINS({MR_OPERAND(0), MR_POSITIVE})

#endif
