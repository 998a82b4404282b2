/* What the two rewrites behind expand.h share. */
#ifndef MR_ENGINE_RUNTIME_EXPANSION_H
#define MR_ENGINE_RUNTIME_EXPANSION_H

#include "engine/op/dispatch.h"

/* Every tensor of the new graph is one of these. */
typedef struct mr_expanded_tensor {
    mr_tensor tensor;
    mr_array planned;
    bool removable;     /* its producer is no node of the file, and cannot fail */
    bool needed;        /* something reads or returns it */
    mr_tensor *widened; /* for a float16 tensor, one of float32 with the same values; or NULL */
    bool is_narrowed;   /* it is computed from `widened`, and not the other way round */
} mr_expanded_tensor;

typedef struct mr_expansion {
    mr_graph *graph;
    mr_block *block;          /* the one being written */
    const mr_node *file_node; /* the one being expanded */
    mr_runtime *runtime;
    int64_t room; /* for more nodes than the file has */
    bool widens;  /* there is memory for float16 weights as float32 */
    mr_arena scratch;
} mr_expansion;

static inline mr_expanded_tensor *mr_expanded(mr_tensor *tensor)
{
    return (mr_expanded_tensor *)tensor;
}

/* A new result of this type and shape, or NULL when out of memory. */
mr_tensor *mr_expansion_tensor(mr_expansion *x, mr_dtype dtype, const mr_shape *shape);

/* Appends a copy of the node, or what it expands to. Its attributes must last. Unless it has a
 * `part_of` already, it is removed again if nothing needs its results. */
mr_status mr_expansion_emit(mr_expansion *x, const mr_node *node, mr_error *err);

/* Appends a copy of the node as it is. */
mr_status mr_expansion_append(mr_expansion *x, const mr_node *node, mr_error *err);

/* A node of ONNX with one operand and one result, which `tensors` holds in that order. */
mr_node mr_unary_node(const char *op, mr_tensor **tensors);

/* Appends the float32 nodes that compute a call on float16, if there are such. */
mr_status mr_expand_float16(bool *done, mr_expansion *x, const mr_call *call, mr_error *err);

#endif
