/* Fusing the element-wise nodes that follow a tensor into post-ops (engine/kernels/post_ops.h). */
#ifndef MR_ENGINE_RUNTIME_FUSION_H
#define MR_ENGINE_RUNTIME_FUSION_H

#include "engine/runtime/program.h"

/* An iteration space: a shape seen as a batch of matrices. Its axes, from the outermost in memory
 * to the innermost, are split into batch, row and column axes. */
typedef struct mr_iter_space {
    mr_shape shape;
    int order[MR_MAX_RANK];
    int first_row_axis;
    int first_column_axis;
} mr_iter_space;

/* The strides of one array in an iteration space. */
typedef struct mr_space_strides {
    int64_t batch_stride;
    int64_t row_stride;
    int64_t column_stride;
} mr_space_strides;

/* An operand of a post-op that is a tensor from outside the fusion. */
typedef struct mr_post_op_input {
    const mr_tensor *tensor;
    int post_op;
    bool second;         /* the post-op's b, not its a */
    mr_iter_space space; /* the fusion's when it was added */
    mr_view *view;
    mr_address address;
    int64_t batch_stride;
} mr_post_op_input;

enum {
    MR_MAX_FUSED_VIEWS = 4
};

typedef struct mr_fusion {
    mr_iter_space space; /* in the shape of the last value */
    const mr_node *nodes[MR_MAX_POST_OPS + MR_MAX_FUSED_VIEWS];
    int node_count;
    mr_post_ops post_ops;
    const mr_tensor *values[MR_MAX_POST_OPS + 1]; /* the input, then each result */
    mr_post_op_input sources[2 * MR_MAX_POST_OPS];
    int source_count;
} mr_fusion;

/* What a step keeps of a fusion. */
typedef struct mr_bound_post_ops {
    mr_post_op *ops;
    int op_count;
    mr_post_op_input *sources;
    int source_count;
} mr_bound_post_ops;

/* A single matrix, whose columns are the innermost axis of the format. */
mr_iter_space mr_space_of_rows(const mr_shape *shape, mr_memory_format format);

/* Returns false if an array, broadcast to the space's shape, is no matrix that post-ops can
 * read. */
bool mr_strides_in_space(mr_space_strides *out, const mr_iter_space *space, mr_layout layout,
                         const mr_shape *shape);

/* A view of the tensor that has strides in the space, after a copy charged to `node` if need be. A
 * tensor of the space's own shape gets adjacent columns. */
mr_status mr_view_in_space(mr_view **out, mr_program *program, const mr_node *node,
                           const mr_tensor *tensor, const mr_iter_space *space, mr_error *err);

static inline bool mr_is_fusable(const mr_op *op)
{
    return mr_op_lowering(op)->post_op || mr_op_lowering(op)->channel_affine;
}

/* An empty fusion on `input`, or with NULL on nothing but operands from outside. */
void mr_fusion_begin(mr_fusion *fusion, const mr_iter_space *space, const mr_tensor *input);

/* Appends the node's post-op if it has one that fits. */
mr_status mr_fusion_add(bool *added, mr_fusion *fusion, mr_program *program, const mr_node *node,
                        mr_error *err);

/* Appends the longest run of later nodes whose intermediate results nothing else reads. Others may
 * read the input too if `input_stays` in memory. */
mr_status mr_fusion_extend(mr_fusion *fusion, mr_program *program, bool input_stays, mr_error *err);

static inline const mr_tensor *mr_fusion_result(const mr_fusion *fusion)
{
    return fusion->values[fusion->post_ops.count];
}

/* Marks the fused nodes as done, adds any copies that the sources need, and notes their use. */
mr_status mr_fusion_commit(mr_bound_post_ops *out, mr_fusion *fusion, mr_program *program,
                           const mr_node *node, mr_error *err);

/* All of the above for the nodes that follow a layer or a product, also behind a Transpose or a
 * Reshape. Gives the last result a view, and `*result` the same memory in the node's own shape. */
mr_status mr_fuse_epilogue(mr_view **result, mr_bound_post_ops *out, mr_program *program,
                           const mr_node *node, mr_memory_format format, mr_error *err);

/* The post-ops with the addresses of this run, for one matrix of the batch; NULL if none. */
const mr_post_ops *mr_post_ops_for_run(mr_post_ops *post_ops, const mr_bound_post_ops *bound,
                                       int64_t batch);

#endif
