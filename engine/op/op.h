/* Operators of every format. A descriptor holds an operator's shape rule and kernel, and the facts
 * that the hazard analysis, the emulator, the rewrites and generated inputs go by. A fact that no
 * descriptor states is unknown, so leaving one out may cost a false alarm but hides no hazard.
 * What a particular runtime does with an operator is not here, but in a target.
 *
 * A file under engine/ops/ defines a family, `const mr_op mr_ops_NAME[]`, ended by a zeroed
 * descriptor. The build lists the families, so there is no registry to edit. */
#ifndef MR_ENGINE_OP_OP_H
#define MR_ENGINE_OP_OP_H

#include "base/deadline.h"
#include "engine/graph/graph.h"
#include "engine/graph/layout.h"
#include "engine/kernels/pool.h"

typedef struct mr_call mr_call;
typedef struct mr_runtime mr_runtime;

/* What a kernel may ask of whoever is running it. */
struct mr_runtime {
    mr_pool *pool; /* NULL runs on the calling thread */
    mr_deadline deadline;
    int64_t memory_limit_bytes; /* 0 for none */
    bool float_qdq;             /* see mr_session_options */
    /* Runs a body of If, Loop or Scan, and gives one owned array for each of its outputs. */
    mr_status (*run_block)(mr_array *outputs, mr_runtime *runtime, const mr_block *block,
                           const mr_array *inputs, mr_error *err);
    struct mr_tensor_map *variables; /* without them, nothing with MR_OP_STATEFUL runs */
};

/* One node with its operands and results. Messages need not name the node: the caller does. */
struct mr_call {
    const mr_node *node;
    const struct mr_op *op;
    const mr_array **in; /* an omitted operand is NULL; mr_call_input also checks the count */
    int in_count;
    mr_array **out; /* an omitted result is NULL; mr_call_output also checks the count */
    int out_count;
    const void *state;   /* what `prepare` made, or NULL if it was not called */
    mr_arena *scratch;   /* reset after the call */
    mr_runtime *runtime; /* never NULL in `prepare` and `run` */
};

enum {
    /* Result 0 at each position depends only on that position of each operand, after
     * broadcasting. The kernel works when result 0 is the memory of an operand of its own size. */
    MR_OP_ELEMENTWISE = 1 << 0,
    /* Result 0 is the elements of operand 0 in the same order, perhaps with another shape. */
    MR_OP_RESHAPES = 1 << 1,
    /* Result 0 has the shape of operand 0, which is read position for position, so it may be
     * written over operand 0 whatever the other operands are. */
    MR_OP_IN_PLACE = 1 << 2,
    /* Elements of the data operands are moved to the results without being interpreted. */
    MR_OP_MOVES = 1 << 3,
    /* `run` never sees float16 or bfloat16: such operands are widened to float32 for it, and
     * such results rounded from float32. */
    MR_OP_WIDENS = 1 << 4,
    /* `infer` copes with operands of unknown rank or type. */
    MR_OP_ANY_RANK = 1 << 5,
    /* Operands may be sequences or optionals. */
    MR_OP_CONTAINERS = 1 << 6,
    /* The operands are broadcast together, so broadcasting one beforehand changes nothing. */
    MR_OP_BROADCASTS = 1 << 7,
    /* As a view, a result has each element of operand 0 at most once. MR_OP_RESHAPES implies it. */
    MR_OP_INJECTIVE = 1 << 8,
    /* Result 0 is operand 0 broadcast, so as a view it is injective if the shape stays. */
    MR_OP_EXPANDS = 1 << 9,
    /* Result 0 is all operands end to end along the attribute `axis`. */
    MR_OP_CONCATENATES = 1 << 10,
    /* Its work is bounded by the sizes of its operands and results, as a pooling's is not, so it
     * may be folded on import. MR_OP_ELEMENTWISE, MR_OP_RESHAPES and MR_OP_MOVES imply it. */
    MR_OP_CHEAP = 1 << 11,
    /* It runs one of two bodies once: the first in `attrs` if operand 0 is true. The bodies of any
     * other operator may repeat. */
    MR_OP_BRANCHES = 1 << 12,
    /* Result 0 is the slices of operand 0 that operand 1 names, so one index makes it injective. */
    MR_OP_GATHERS = 1 << 13,
    /* It reads or changes variables (variables.h), so it is never folded, skipped or reordered with
     * another such node. It need have no result. */
    MR_OP_STATEFUL = 1 << 14
};

/* Sets of operands. The last bit stands for all later ones too. */
#define MR_OPERAND(slot) (UINT32_C(1) << (slot))
#define MR_OPERANDS_FROM(slot) (UINT32_MAX << (slot))

/* When the format itself makes the results views of operand 0, in every runtime. */
typedef enum mr_aliasing {
    MR_ALIASES_NEVER,
    MR_ALIASES_ALWAYS,
    MR_ALIASES_IF_STRIDES_ALLOW,
    MR_ALIASES_IF_UNCHANGED, /* in type, strides and device */
    MR_ALIASES_UNLESS_TRAINING,
    MR_ALIASES_MAYBE_IF_ALONE, /* it may, if there is no other operand */
    MR_ALIASES_EACH            /* each result is a view of the operand in the same place */
} mr_aliasing;

/* The rules of engine/infer/ that know more of the results than `infer` can, which sees neither
 * symbols nor bodies. Each expects the operands and attributes of ONNX's operator of its name, if
 * there is one. */
typedef enum mr_symbolic {
    MR_SYMBOLIC_NONE,
    /* Arithmetic on shapes, element by element. */
    MR_SYMBOLIC_SHAPE,
    MR_SYMBOLIC_ADD,
    MR_SYMBOLIC_MUL,
    MR_SYMBOLIC_DIV,
    MR_SYMBOLIC_EQUAL,
    MR_SYMBOLIC_WHERE,
    MR_SYMBOLIC_CAST,
    /* The result's shape, from an operand that such arithmetic gave. */
    MR_SYMBOLIC_RESHAPE,
    MR_SYMBOLIC_EXPAND,
    MR_SYMBOLIC_CONSTANT_OF_SHAPE,
    MR_SYMBOLIC_RANGE,
    /* The results, from the bodies. */
    MR_SYMBOLIC_IF,
    MR_SYMBOLIC_LOOP,
    MR_SYMBOLIC_SCAN,
    MR_SYMBOLIC_SEQUENCE_MAP,
    MR_SYMBOLIC_CALL, /* its one body runs once, on all the operands */
    MR_SYMBOLIC_WHILE /* it carries all its operands through `body`, for as long as `cond` says */
} mr_symbolic;

/* How two correct runtimes may differ in a node's results, given the same operands. */
typedef enum mr_arithmetic {
    MR_ROUNDS,   /* in floats by rounding, and in integers not at all */
    MR_SQUASHES, /* by a rounding of 1 too, however small the result, as in 0.5 + tanh(x / 2) / 2 */
    MR_SELECTS,  /* not at all, as it only picks elements. MR_OP_MOVES implies it. */
    MR_RANKS,    /* in ties; with two results it is like TopK, and with one NonMaxSuppression */
    MR_QUANTISED /* also by a step, as its narrow integers stand for real numbers */
} mr_arithmetic;

enum {
    /* As max_inputs, it also means that no operand may be omitted, unless MR_OP_CONTAINERS. */
    MR_VARIADIC = INT32_MAX,
    /* Of ONNX's default domain. A later one may have changed the meaning of any operator, so its
     * nodes are analysed with the last known facts, but never run. */
    MR_NEWEST_OPSET = 29
};

/* The values that a loop carries from round to round. Value i starts as operand first_operand + i,
 * is inputs[i] and then outputs[i] of the body, and ends as result i. */
typedef struct mr_carry {
    int count;
    int first_operand;
    mr_tensor *const *inputs;
    mr_tensor *const *outputs;
} mr_carry;

typedef struct mr_op {
    const char *name;
    const char *domain; /* NULL is ONNX's default domain */
    int since;          /* the first opset it describes; it holds until a later descriptor's */
    int min_inputs;     /* these first operands are never omitted */
    int max_inputs;
    int max_outputs; /* 0 means 1. Result 0 is never omitted where there is only one. */
    /* The attributes that it understands, as "axis:i perm:I". The letter is the type: i, f, s
     * for int, float and string, a capital for a list of them, a for an array, b for a block and
     * t for a type. A node with any other attribute is refused. */
    const char *attrs;
    mr_dtypes dtypes; /* those of operand 0 that `run` handles */
    unsigned flags;
    uint32_t shape_only; /* the operands of which only the shape and type are read */
    mr_aliasing aliasing;
    mr_arithmetic arithmetic;
    mr_symbolic symbolic;
    /* Optional. The values that its operands may take (engine/op/operand_domain.h). */
    const struct mr_operand_domain *operand_domains;
    /* Optional. The numerics version that corrected its results by more than rounding, and for
     * which nodes. A reference that was recorded before that may be wrong. */
    int corrected_in;
    const char *corrected_for;
    const void *detail; /* whatever tells operators that share their functions apart */

    /* Optional. Fails with MR_UNSUPPORTED, naming the attribute value or type that `run` lacks.
     * Operands may be wholly unknown. */
    mr_status (*supports)(const mr_call *call, mr_error *err);

    /* Optional. Results start with the type of operand 0; this sets those that differ. Operands
     * may be wholly unknown. */
    void (*result_types)(mr_call *call);

    /* Sets the shapes of the results and rejects operands that do not go together, so that `run`
     * can trust them. Before a run it sees known types and ranks, but dimensions and data may be
     * unknown, and it leaves unknown whatever depends on them. It is always called again, with
     * whole shapes, before `run`. */
    mr_status (*infer)(mr_call *call, mr_error *err);

    /* Optional. Does once what depends only on shapes and constants, such as packing weights;
     * the operands that have data here are the constants. Sets in `*absorbed` the bits of those
     * whose data `run` will no longer read. `run` gives the same bits with or without it. */
    mr_status (*prepare)(const void **state, uint32_t *absorbed, const mr_call *call,
                         mr_arena *keep, mr_error *err);

    /* Fills the results. Those whose shape `infer` settled have their memory; for the others it
     * sets the shape and calls mr_call_allocate. Not called if every result is known and empty.
     * NULL for an operator that is refused, with the reason as a string in `detail`. Without a
     * reason the descriptor only states facts, and the engine treats the operator as unknown. */
    mr_status (*run)(mr_call *call, mr_error *err);

    /* Optional. Turns the layout of operand 0 into that of a result which shares its memory.
     * Returns false if that depends on something unknown. */
    bool (*view)(mr_layout *layout, const mr_call *call, int result);

    /* Optional. Whether the one result of this node equals operand 0 for every input that the
     * inferred graph takes, with or without its bindings. */
    bool (*only_copies)(const mr_graph *graph, const mr_node *node);

    /* Optional. What a loop carries; see mr_carry_from. */
    mr_carry (*carry)(const mr_node *node);

    /* Optional. What the runtime needs to fuse it or to run it on strided data (lowering.h). */
    const struct mr_lowering *lowering;
} mr_op;

/* The descriptor for a node's operator at its opset, or NULL. */
const mr_op *mr_op_find(const mr_node *node);

/* The newest descriptor of an operator, or NULL. */
const mr_op *mr_op_named(const char *domain, const char *name);

/* All descriptors, in no particular order; NULL past the last. */
const mr_op *mr_op_at(size_t index);

static inline bool mr_op_reads_data(const mr_op *op, int slot)
{
    return !op || !(op->shape_only & MR_OPERAND(slot < 31 ? slot : 31));
}

/* Facts of a node. Without a descriptor it has no flags, reads everything and is no copy. */

/* Whether it has any of these MR_OP_ flags. */
bool mr_node_has(const mr_node *node, unsigned flags);

/* Whether running it, or any node in its bodies, runs an operator with MR_OP_STATEFUL. */
bool mr_node_has_state(const mr_node *node);

/* Whether it reads an operand's elements, and not only its shape and type. */
bool mr_node_reads_data(const mr_node *node, int slot);

/* Whether each position of result 0 needs only that position of an operand. */
bool mr_node_in_place_safe(const mr_node *node, int slot);

/* Whether results that are views of operand 0 certainly have each of its elements at most once. */
bool mr_node_is_injective(const mr_node *node);

/* The body that a node with MR_OP_BRANCHES runs if its condition is true, or NULL. */
const mr_block *mr_node_then_body(const mr_node *node);

/* A count of 0 unless the node is a loop. */
mr_carry mr_node_carry(const mr_node *node);

/* For mr_op.carry, where the attribute `body` has an input for each operand. */
mr_carry mr_carry_from(const mr_node *node, int first_operand, int first_output, int64_t count);

/* See mr_op.only_copies. */
bool mr_node_only_copies(const mr_graph *graph, const mr_node *node);

/* The rule for mr_op.only_copies of an operator that copies whenever it has one operand. */
bool mr_copies_sole_operand(const mr_graph *graph, const mr_node *node);

#endif
