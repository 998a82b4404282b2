/* What the operators of ONNX Runtime's domain share. All are composed of ONNX's. */
#ifndef MR_ENGINE_OPS_MICROSOFT_MICROSOFT_H
#define MR_ENGINE_OPS_MICROSOFT_MICROSOFT_H

#include "engine/op/compose.h"

#define MR_MS_OP(op, least, most, attributes, types)                            \
    .name = (op), .domain = "com.microsoft", .since = 1, .min_inputs = (least), \
    .max_inputs = (most), .attrs = (attributes), .dtypes = (types)

#define MR_MS_INTS(c, ...) mr_literal_ints((c), MR_LIST_OF(int64_t, __VA_ARGS__))

static inline const mr_array *mr_ms_optional(const mr_composer *c, int slot)
{
    return mr_call_input(c->call, slot);
}

/* Operands that may be omitted stand between some that may not. */
static inline const mr_array *mr_ms_required(mr_composer *c, int slot)
{
    return mr_ms_optional(c, slot) ? c->in[slot]
                                   : mr_compose_fail(c, MR_INVALID, "operand %d is missing", slot);
}

/* A required operand of one rank. */
static inline const mr_array *mr_ms_ranked(mr_composer *c, int slot, int rank)
{
    const mr_array *x = mr_ms_required(c, slot);
    return x->shape.rank == rank
               ? x
               : mr_compose_fail(c, MR_INVALID, "operand %d must have rank %d", slot, rank);
}

static inline bool mr_ms_gives(const mr_composer *c, int slot)
{
    return slot < c->node->output_count && c->node->outputs[slot];
}

/* `term` may be NULL. */
static inline const mr_array *mr_ms_plus(mr_composer *c, const mr_array *x, const mr_array *term)
{
    return term ? mr_apply2(c, "Add", x, term) : x;
}

static inline const mr_array *mr_ms_slice(mr_composer *c, const mr_array *x, int64_t axis,
                                          int64_t begin, int64_t end)
{
    return mr_apply(c, "Slice",
                    MR_OPERANDS(x, MR_MS_INTS(c, begin), MR_MS_INTS(c, end), MR_MS_INTS(c, axis)),
                    MR_NO_ATTRS);
}

/* 0, 1, 2 and so on, for the positions along an axis. */
static inline const mr_array *mr_ms_positions(mr_composer *c, const mr_array *x, int axis)
{
    const mr_array *count =
        mr_apply2(c, "Gather", mr_apply1(c, "Shape", x), mr_literal(c, MR_I64, axis));
    return mr_apply(c, "Range",
                    MR_OPERANDS(mr_literal(c, MR_I64, 0), count, mr_literal(c, MR_I64, 1)),
                    MR_NO_ATTRS);
}

#endif
