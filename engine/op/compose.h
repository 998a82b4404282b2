/* Operators of other formats, defined by ONNX's. One function is both the shape rule and the
 * kernel: before a run its steps only infer, and in a run they compute. A session records the steps
 * and plans them as nodes, unless the definition looks at data in a run.
 *
 *     static const mr_array *scaled_relu(mr_composer *c)
 *     {
 *         const mr_array *scale = mr_literal(c, MR_F32, mr_node_float(c->node, "scale", 1));
 *         return mr_apply2(c, "Mul", mr_apply1(c, "Relu", c->in[0]), scale);
 *     }
 *     ... {.name = "ScaledRelu", .domain = "x", ..., MR_COMPOSED(scaled_relu)}
 *
 * The composer remembers its first failure. After one, and wherever something is not known, steps
 * give an array of unknown rank, so a definition checks only before it reads data or dimensions. */
#ifndef MR_ENGINE_OP_COMPOSE_H
#define MR_ENGINE_OP_COMPOSE_H

#include "engine/op/call.h"

enum {
    /* Steps have the meaning of this opset, in which axes and pads are operands. */
    MR_COMPOSE_OPSET = 23,
    MR_COMPOSE_RESULTS = 3
};

typedef struct mr_composer {
    const mr_node *node;
    const mr_array *const *in; /* types and ranks are known; an omitted operand is NULL */
    int in_count;
    const void *detail; /* as given to MR_COMPOSED_WITH */
    mr_status status;

    mr_call *call;
    bool running;
    struct mr_recorded_call *recording;
    struct mr_composed_array *made;
    mr_error *err;
} mr_composer;

/* Returns result 0. Further results are given with mr_compose_yield. */
typedef const mr_array *mr_definition(mr_composer *c);

typedef struct mr_composition {
    mr_definition *define;
    const void *detail;
} mr_composition;

/* The members of an mr_op that make it composed. It may have any flags but MR_OP_ANY_RANK. */
#define MR_COMPOSED_WITH(definition, with)                                                     \
    .detail = &(const mr_composition){(definition), (with)}, .supports = mr_composed_supports, \
    .infer = mr_composed_infer, .run = mr_composed_run
#define MR_COMPOSED(definition) MR_COMPOSED_WITH(definition, NULL)

mr_status mr_composed_supports(const mr_call *call, mr_error *err);
mr_status mr_composed_infer(mr_call *call, mr_error *err);
mr_status mr_composed_run(mr_call *call, mr_error *err);

/* Lists for mr_apply. A NULL operand is an omitted one. */
#define MR_LIST_OF(type, ...) \
    (type const[]){__VA_ARGS__}, (int)(sizeof((type const[]){__VA_ARGS__}) / sizeof(type))
#define MR_OPERANDS(...) MR_LIST_OF(const mr_array *, __VA_ARGS__)
#define MR_ATTRS(...) MR_LIST_OF(mr_attr, __VA_ARGS__)
#define MR_NO_ATTRS NULL, 0

#define MR_INT_ATTR(key, value)                                                   \
    {                                                                             \
        .name = (key), .type = MR_ATTR_INT, .count = 1, .ints = (const int64_t[]) \
        {                                                                         \
            (value)                                                               \
        }                                                                         \
    }
#define MR_INTS_ATTR(key, values, n)                                                \
    {                                                                               \
        .name = (key), .type = MR_ATTR_INTS, .count = (size_t)(n), .ints = (values) \
    }
#define MR_FLOAT_ATTR(key, value)                                                   \
    {                                                                               \
        .name = (key), .type = MR_ATTR_FLOAT, .count = 1, .floats = (const float[]) \
        {                                                                           \
            (value)                                                                 \
        }                                                                           \
    }
#define MR_STRING_ATTR(key, value)                                                       \
    {                                                                                    \
        .name = (key), .type = MR_ATTR_STRING, .count = 1, .strings = (const mr_bytes[]) \
        {                                                                                \
            {                                                                            \
                (value), __builtin_strlen(value)                                         \
            }                                                                            \
        }                                                                                \
    }

/* One ONNX operator, and its first result. Small results of known operands are computed even
 * before a run, so that they can serve as shapes. */
const mr_array *mr_apply(mr_composer *c, const char *op, const mr_array *const *operands,
                         int operand_count, const mr_attr *attrs, int attr_count);

/* The same for its first `result_count` results, at most MR_COMPOSE_RESULTS. */
void mr_apply_many(const mr_array **results, int result_count, mr_composer *c, const char *op,
                   const mr_array *const *operands, int operand_count, const mr_attr *attrs,
                   int attr_count);

const mr_array *mr_apply1(mr_composer *c, const char *op, const mr_array *x);
const mr_array *mr_apply2(mr_composer *c, const char *op, const mr_array *a, const mr_array *b);

/* These two give `x` itself if they would change nothing. */
const mr_array *mr_apply_cast(mr_composer *c, const mr_array *x, mr_dtype dtype);
const mr_array *mr_apply_transpose(mr_composer *c, const mr_array *x, const int64_t *order,
                                   int rank);

/* A scalar, and a list of int64. */
const mr_array *mr_literal(mr_composer *c, mr_dtype dtype, double value);
const mr_array *mr_literal_ints(mr_composer *c, const int64_t *values, int64_t count);

/* The elements of `x` under another shape with as many, which may be partly unknown. */
const mr_array *mr_compose_reshaped(mr_composer *c, const mr_array *x, const mr_shape *shape);

/* An array for a loop of the definition's own, which is to fill it if it has data. It has in a run,
 * unless something has failed, and then so have all other arrays. */
mr_array *mr_compose_array(mr_composer *c, mr_dtype dtype, const mr_shape *shape);

/* The same for a table that depends only on shapes and attributes, such as the indices of a Gather.
 * It does not keep the steps from being recorded. */
mr_array *mr_compose_table(mr_composer *c, mr_dtype dtype, const mr_shape *shape);

/* Whether all arrays have their data. Asking keeps the steps from being recorded. */
bool mr_compose_is_running(mr_composer *c);

/* Returns `x`. In a run it fails if an element is negative, which `what` names. */
const mr_array *mr_compose_not_negative(mr_composer *c, const mr_array *x, const char *what);

void mr_compose_yield(mr_composer *c, int slot, const mr_array *result);

/* Fails the composer, unless it has failed already, and returns an unknown array. MR_UNSUPPORTED
 * lists the node among what the engine lacks, and MR_INVALID refuses the model. */
const mr_array *mr_compose_fail(mr_composer *c, mr_status status, const char *format, ...)
    MR_PRINTF(3, 4);

/* What a definition returns when its result depends on something that is not yet known. */
const mr_array *mr_compose_unknown(void);

/* Recording. Values are numbered: the call's operands come first. */

typedef struct mr_recorded_step {
    mr_node node;  /* without its tensors */
    int *operands; /* -1 for an omitted one */
    int first_result;
    bool checks; /* it matters even if nothing reads its result */
} mr_recorded_step;

typedef struct mr_recorded_call {
    mr_recorded_step *steps;
    int step_count;
    mr_array *values; /* those that are neither operands nor results of steps have data */
    int value_count;
    int *results; /* of the call; -1 for an omitted one */
    bool whole;   /* running the steps is the same as running the definition */
} mr_recorded_call;

static inline bool mr_op_is_composed(const mr_op *op)
{
    return op->run == mr_composed_run;
}

/* Records an inferred call whose shapes are all known, in its scratch arena. Only constants may
 * have data. Fails only when out of memory. */
mr_status mr_composed_record(mr_recorded_call *out, const mr_call *call, mr_error *err);

#endif
