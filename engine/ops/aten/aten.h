/* PyTorch's operators: how a node holds its arguments, and what the families share.
 *
 * A node's `op` is the name with its overload, unless that is `default`: "add.Tensor", "relu".
 * Tensors and symbolic numbers are operands, in the order of the schema, and the attribute
 * `operands` gives the argument that each belongs to. A list gives an operand for each item, and
 * None in a list an omitted one. An argument that is None or left at its default may be absent.
 * All other arguments are attributes under their own names:
 *
 *     int, bool, Layout, MemoryFormat   an int, and a list of them a list of ints
 *     float                             a float, and a list of them a list of floats
 *     Scalar, or a number for a Tensor  text, such as "2" or "2.0", which holds either kind exactly
 *     ScalarType, Device, str           text, such as "float32" or "cpu"
 *
 * Where float32 cannot hold `scale_factors`, or the `eps` or `p` of a float64 operand, `exact_bits`
 * has the bits of their float64.
 * The descriptor's `attrs` settles which: `value`, `scale` and `ord` are text wherever they occur.
 * `result_type` names the type of result 0. Last results that nothing reads may be left out.
 * An in-place form and an `out` form compute what the plain form does, and ignore the operand
 * `out`; a reader may as well give the plain form. A `_copy` form computes what the view does. */
#ifndef MR_ENGINE_OPS_ATEN_ATEN_H
#define MR_ENGINE_OPS_ATEN_ATEN_H

#include "engine/op/compose.h"
#include "engine/op/operand_domain.h"

/* In a list attribute, it stands for the argument's next operand. As a value, it is not known. */
#define MR_ATEN_OPEN INT64_MIN

/* The attributes that the importer adds:
 *
 *     operands         the argument that each operand belongs to
 *     result_type      the type of the first result
 *     source, code     "model.py:13", and the text of that line
 *     writes, aliases  the operand that the node writes to, or gives a view of
 *     rereads          an operand in the written storage that may be read at other positions
 *     sees, may_see    the writers in the node's notes (docs/pt2.md)
 *     updates          for each result, the buffer or input of which it is the new value, or "".
 *                      A clone node is added if no node computes that value or two buffers take it,
 *                      and a copy node if its type or shape differs.
 *     exact_bits       the float64 bits of scale_factors, or of the eps or p of a float64 operand,
 *                      where float32 cannot hold them */
#define MR_ATEN_OWN                                                                           \
    "operands:S result_type:s source:s code:s writes:i aliases:i sees:S may_see:S updates:S " \
    "exact_bits:I "

/* The descriptor of an operator whose result has the type of operand 0. */
#define MR_ATEN_MOVE(op, least, attributes)                                                   \
    .name = (op), .domain = "aten", .since = 1, .min_inputs = (least), .max_inputs = 1 << 16, \
    .dtypes = MR_MOVABLE, .attrs = MR_ATEN_OWN attributes

/* The same for one whose result has the type that the file records. */
#define MR_ATEN(op, least, attributes) \
    MR_ATEN_MOVE(op, least, attributes), .result_types = mr_aten_result_types

/* Whole descriptors of composed operators. The last arguments are further members. */
#define MR_ATEN_WITH(op, least, attributes, definition, with, ...)                      \
    {                                                                                   \
        MR_ATEN(op, least, attributes), MR_COMPOSED_WITH(definition, with), __VA_ARGS__ \
    }
#define MR_ATEN_OP(...) MR_ATEN_WITH(__VA_ARGS__, )
/* One whose second result holds indices. */
#define MR_ATEN_INDEXED(op, attributes, definition, with)                    \
    {                                                                        \
        MR_ATEN_MOVE(op, 1, attributes), MR_COMPOSED_WITH(definition, with), \
            .max_outputs = 2, .result_types = mr_aten_result_and_indices     \
    }

/* Arguments that say only how and where a result is kept. */
#define MR_ATEN_PLACE "dtype:s layout:i device:s pin_memory:i memory_format:i non_blocking:i"

void mr_aten_result_types(mr_call *call);
void mr_aten_result_and_indices(mr_call *call);
mr_dtype mr_aten_result_type(const mr_node *node);
const mr_array *mr_aten_result(mr_composer *c, const mr_array *x);

/* For importers: adds a float or a list of them. Fails only when out of memory. */
bool mr_aten_add_reals(mr_graph *graph, mr_node *node, const char *name, mr_attr_type type,
                       const double *reals, size_t count);

/* One of those, with all the bits that the node has of it. */
double mr_aten_exact(const mr_node *node, const char *name, size_t index, double otherwise);

/* The first operand of an argument, or NULL. */
const mr_array *mr_aten_tensor(const mr_composer *c, const char *name);

/* The same, but it fails the composer in place of giving NULL. */
const mr_array *mr_aten_needed(mr_composer *c, const char *name);

/* Returns `x`, which stands for an argument, or fails the composer if that is NULL. */
const mr_array *mr_aten_present(mr_composer *c, const mr_array *x, const char *name);

/* All operands of an argument. */
typedef struct mr_aten_tensors {
    const mr_array *const *items;
    int count;
} mr_aten_tensors;
mr_aten_tensors mr_aten_tensors_of(const mr_composer *c, const char *name);

/* Whether the text of a number is that of a real. */
bool mr_aten_is_real(const char *number);

/* A tensor or a number as an array of this type. NULL if the node has no such argument. */
const mr_array *mr_aten_value(mr_composer *c, const char *name, mr_dtype dtype);
const mr_array *mr_aten_value_or(mr_composer *c, const char *name, mr_dtype dtype,
                                 double otherwise);

/* A Scalar that decides what is computed, and so is refused if it is symbolic. */
double mr_aten_real(mr_composer *c, const char *name, double otherwise);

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

/* Short forms of frequent steps. `mr_aten_list` has one item, and `mr_aten_reduce` of no axes
 * reduces nothing. */
const mr_array *mr_aten_list(mr_composer *c, int64_t value);
const mr_array *mr_aten_along(mr_composer *c, const char *op, const mr_array *const *operands,
                              int count, int64_t axis);
const mr_array *mr_aten_where(mr_composer *c, const mr_array *test, const mr_array *yes,
                              const mr_array *no);
const mr_array *mr_aten_slice(mr_composer *c, const mr_array *x, int64_t axis, int64_t start,
                              int64_t end);
const mr_array *mr_aten_reduce(mr_composer *c, const char *op, const mr_array *x,
                               const mr_shape *axes, bool keep);
const mr_array *mr_aten_flat(mr_composer *c, const mr_array *x);

/* In float32 if it has 16 bits, for steps between which PyTorch does not round. */
const mr_array *mr_aten_widened(mr_composer *c, const mr_array *x);

/* PyTorch lets a scalar pass for a list of one. The second makes a scalar again if operand 0 is. */
const mr_array *mr_aten_with_axis(mr_composer *c, const mr_array *x);
const mr_array *mr_aten_as_given(mr_composer *c, const mr_array *y);

#endif
