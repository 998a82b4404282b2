/* Operators. One descriptor holds all facts about an operator; the engine, the hazard analysis
 * and the documented table derive from it.
 *
 * A file under engine/ops/ defines a family, `const mr_op mr_ops_NAME[]`, ended by a zeroed
 * descriptor. The build lists the families, so there is no registry to edit. */
#ifndef MR_ENGINE_OP_OP_H
#define MR_ENGINE_OP_OP_H

#include "base/deadline.h"
#include "engine/graph/graph.h"
#include "engine/kernels/pool.h"

typedef struct mr_call mr_call;
typedef struct mr_runtime mr_runtime;

/* What a kernel may ask of whoever is running it. */
struct mr_runtime {
    mr_pool *pool; /* NULL runs on the calling thread */
    mr_deadline deadline;
    int64_t memory_limit_bytes; /* 0 for none */
    /* Runs a body of If, Loop or Scan, and gives one owned array for each of its outputs. */
    mr_status (*run_block)(mr_array *outputs, mr_runtime *runtime, const mr_block *block,
                           const mr_array *inputs, mr_error *err);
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

/* Where an array's elements are within a buffer, counted in elements. */
typedef struct mr_layout {
    int64_t offset;
    int64_t strides[MR_MAX_RANK];
} mr_layout;

enum {
    /* Result 0 at each position depends only on that position of each operand, after
     * broadcasting. The kernel works when result 0 is the memory of an operand of its own size. */
    MR_OP_ELEMENTWISE = 1 << 0,
    /* Result 0 is the elements of operand 0 in the same order, perhaps with another shape. */
    MR_OP_RESHAPES = 1 << 1,
    /* Only the shapes of the operands are read. */
    MR_OP_SHAPE_ONLY = 1 << 2,
    /* Elements of the data operands are moved to the results without being interpreted. */
    MR_OP_MOVES = 1 << 3,
    /* `run` never sees float16 or bfloat16: such operands are widened to float32 for it, and
     * such results rounded from float32. */
    MR_OP_WIDENS = 1 << 4,
    /* `infer` copes with operands of unknown rank or type. */
    MR_OP_ANY_RANK = 1 << 5,
    /* Operands may be sequences or optionals. */
    MR_OP_CONTAINERS = 1 << 6
};

enum {
    /* As max_inputs, it also means that no operand may be omitted, unless MR_OP_CONTAINERS. */
    MR_VARIADIC = INT32_MAX,
    /* Of ONNX's default domain. A later one may have changed the meaning of any operator. */
    MR_NEWEST_OPSET = 26
};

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
     * NULL for an operator that is known but refused, with the reason as a string in `detail`. */
    mr_status (*run)(mr_call *call, mr_error *err);

    /* For Slice, Split, Transpose and Expand: turns the layout of operand 0 into that of a result
     * which shares its memory. Returns false if that depends on something unknown. */
    bool (*view)(mr_layout *layout, const mr_call *call, int result);
} mr_op;

/* The descriptor for a node's operator at its opset, or NULL. */
const mr_op *mr_op_find(const mr_node *node);

/* The newest descriptor of an operator, or NULL. */
const mr_op *mr_op_named(const char *domain, const char *name);

/* All descriptors, in no particular order; NULL past the last. */
const mr_op *mr_op_at(size_t index);

#endif
