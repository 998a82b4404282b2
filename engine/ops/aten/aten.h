/* PyTorch's operators: how a node holds its arguments, and what the three families share.
 *
 * Tensors and symbolic integers are operands, and the attribute `operands` gives the argument that
 * each belongs to. All other arguments are attributes. A number that may be an integer or a real
 * is text, which holds either exactly. An in-place operator computes what its plain form does. */
#ifndef MR_ENGINE_OPS_ATEN_ATEN_H
#define MR_ENGINE_OPS_ATEN_ATEN_H

#include "engine/op/compose.h"
#include "engine/op/operand_domain.h"

/* In a list attribute, it stands for the argument's next operand. As a value, it is not known. */
#define MR_ATEN_OPEN INT64_MIN

/* The descriptor of an operator whose result has the type of operand 0. */
#define MR_ATEN_MOVE(op, least, attributes)                                                   \
    .name = (op), .domain = "aten", .since = 1, .min_inputs = (least), .max_inputs = 1 << 16, \
    .dtypes = MR_MOVABLE,                                                                     \
    .attrs =                                                                                  \
        "operands:S result_type:s source:s code:s writes:i aliases:i sees:S may_see:S " attributes

/* The same for one whose result has the type that the file records. */
#define MR_ATEN(op, least, attributes) \
    MR_ATEN_MOVE(op, least, attributes), .result_types = mr_aten_result_types

/* Arguments that say only how and where a result is kept. */
#define MR_ATEN_PLACE "dtype:s layout:i device:s pin_memory:i memory_format:i non_blocking:i"

void mr_aten_result_types(mr_call *call);
mr_dtype mr_aten_result_type(const mr_node *node);
const mr_array *mr_aten_result(mr_composer *c, const mr_array *x);

/* The first operand of an argument, or NULL. */
const mr_array *mr_aten_tensor(const mr_composer *c, const char *name);

/* The same, but it fails the composer in place of giving NULL. */
const mr_array *mr_aten_needed(mr_composer *c, const char *name);

/* A tensor or a number as an array of this type. NULL if the node has no such argument. */
const mr_array *mr_aten_value(mr_composer *c, const char *name, mr_dtype dtype);
const mr_array *mr_aten_value_or(mr_composer *c, const char *name, mr_dtype dtype,
                                 double otherwise);

int64_t mr_aten_int(const mr_composer *c, const char *name, int64_t otherwise);

/* A list of up to MR_MAX_RANK integers, in `dims`. It is empty if the node has none. */
mr_shape mr_aten_ints(mr_composer *c, const char *name);

/* A list of sizes, in which those that are open are MR_UNKNOWN. */
mr_shape mr_aten_sizes(mr_composer *c, const char *name);

/* An axis counted from 0; 0 after failing. A scalar takes the axes of a list of one. */
int mr_aten_axis(mr_composer *c, int64_t axis, int rank);

/* The domain of the argument `indices`, each of which is for one axis of operand 0. */
mr_domain_rule mr_aten_domain_indices;

/* `x` broadcast to a shape that may be partly unknown. */
const mr_array *mr_aten_spread(mr_composer *c, const mr_array *x, const mr_shape *shape);

#endif
