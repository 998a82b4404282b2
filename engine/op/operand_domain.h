/* The values that an operator's operands may take, from which inputs are generated. A domain is a
 * part of the valid values that keeps results finite and small, and need not be all of them. */
#ifndef MR_ENGINE_OP_OPERAND_DOMAIN_H
#define MR_ENGINE_OP_OPERAND_DOMAIN_H

#include "engine/op/op.h"

typedef enum mr_values_kind {
    MR_VALUES_ANY,
    MR_VALUES_NONZERO,   /* any, for reals that are not quantised, since zero is never drawn */
    MR_VALUES_RANGE,     /* each element lies in [low, high] */
    MR_VALUES_AXES,      /* distinct axes */
    MR_VALUES_NEW_SHAPE, /* a shape for any number of elements */
    MR_VALUES_DIMS,      /* `shape`, with leading ones */
    MR_VALUES_PARTS      /* sizes that add up to `high` */
} mr_values_kind;

typedef struct mr_values {
    mr_values_kind kind;
    double low;
    double high;
    const mr_shape *shape;
    bool wraps;    /* they are indices, and negative ones count from the end */
    bool zero_too; /* the range is positive, but zero would do */
} mr_values;

typedef struct mr_operand_domain mr_operand_domain;

typedef struct mr_domain_query {
    const mr_operand_domain *domain;
    const mr_node *node;
    int slot;
    mr_values result; /* what the readers of the node's results ask of them */
} mr_domain_query;

typedef mr_values mr_domain_rule(const mr_domain_query *q);

/* The domain of some operands is `values`, or what `rule` makes of the members. */
struct mr_operand_domain {
    uint32_t operands;
    mr_values values;
    mr_domain_rule *rule;
    int of;           /* the operand whose size bounds them, */
    const char *attr; /* along the axis that this attribute gives, if any, */
    int axis;         /* or else along this one */
};

/* The member of a descriptor, as in MR_DOMAINS({MR_OPERAND(1), MR_RANGE(0, 7)}). An operand that it
 * leaves out takes any values, unless the flags say that it is only moved to the results. */
#define MR_DOMAINS(...) .operand_domains = ((const mr_operand_domain[]){__VA_ARGS__, {0}})

#define MR_RANGE(least, most) .values = {MR_VALUES_RANGE, (least), (most)}
#define MR_POSITIVE MR_RANGE(0.1, 3)
#define MR_NOT_NEGATIVE .values = {MR_VALUES_RANGE, 0.1, 3, .zero_too = true}
#define MR_NONZERO .values = {MR_VALUES_NONZERO}
#define MR_AXES .values = {MR_VALUES_AXES}
#define MR_NEW_SHAPE .values = {MR_VALUES_NEW_SHAPE}
#define MR_AS_RESULT .rule = mr_domain_as_result
#define MR_INDICES .rule = mr_domain_indices
#define MR_LENGTHS .rule = mr_domain_lengths

mr_domain_rule mr_domain_as_result;
mr_domain_rule mr_domain_indices;
/* Tuples of indices, for the axes from the given one on. All are held to the shortest. */
mr_domain_rule mr_domain_index_tuples;
/* From 1 to the size of the axis. */
mr_domain_rule mr_domain_lengths;
/* Sizes that add up to that of the axis. */
mr_domain_rule mr_domain_parts;
/* Where operand 1 may start within operand 0: along the axis, or without `attr` along every one. */
mr_domain_rule mr_domain_write_positions;
/* Of a sum and a difference of integers, the other of which is constant. */
mr_domain_rule mr_domain_addend;
mr_domain_rule mr_domain_minuend;
/* The base is positive unless the exponent is certainly whole, and an integer exponent small. */
mr_domain_rule mr_domain_power;
/* Indices below the value of the operand `of`. */
mr_domain_rule mr_domain_classes;

/* What a node of an inferred graph asks of an operand. Unknown dimensions count as 1. */
mr_values mr_operand_values(const mr_node *node, int slot, mr_values result);

/* From `low` to `high`, or `low` alone if that is greater. */
mr_values mr_values_between(int64_t low, int64_t high);

/* An index that has an offset added, as position ids do, must allow for it. Any if that is NaN. */
mr_values mr_values_before_offset(const mr_domain_query *q, double offset);

/* The integers that stand for real values, and the reverse. */
mr_values mr_values_quantised(mr_values real, double scale, double zero_point);
mr_values mr_values_dequantised(mr_values stored, double scale, double zero_point);

/* The size of an axis of an operand, or 1 if that is not known. */
int64_t mr_operand_extent(const mr_node *node, int slot, int64_t axis);

/* The value of an operand that is one known number, `otherwise` if it is omitted, and else NaN. */
double mr_operand_number(const mr_node *node, int slot, double otherwise);

#endif
