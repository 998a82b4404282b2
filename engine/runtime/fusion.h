/* Gathering the element-wise nodes that follow a tensor into one chain (kernels/chain.h). */
#ifndef MR_ENGINE_RUNTIME_FUSION_H
#define MR_ENGINE_RUNTIME_FUSION_H

#include "engine/runtime/program.h"

/* Sees a tensor as a batch of matrices. Its axes, from the outermost in memory to the innermost,
 * are cut in three. */
typedef struct mr_frame {
    mr_shape shape;
    int order[MR_MAX_RANK];
    int first_row_axis;
    int first_column_axis;
} mr_frame;

/* How a frame sees one array. */
typedef struct mr_framed {
    int64_t batch_stride;
    int64_t row_stride;
    int64_t column_stride;
} mr_framed;

/* An operand of a link that is a tensor from outside the chain. */
typedef struct mr_post_op_input {
    const mr_tensor *tensor;
    int link;
    bool second; /* the link's b, not its a */
    mr_view *place;
    mr_address address;
    int64_t batch_stride;
} mr_post_op_input;

typedef struct mr_fusion {
    mr_frame frame;
    mr_chain chain;
    const mr_tensor *values[MR_MAX_LINKS + 1]; /* the input, then each link's result */
    mr_post_op_input sources[2 * MR_MAX_LINKS];
    int source_count;
} mr_fusion;

/* What a step keeps of a fusion. */
typedef struct mr_bound_chain {
    mr_post_op *links;
    int link_count;
    mr_post_op_input *sources;
    int source_count;
} mr_bound_chain;

/* One batch, whose columns are the innermost axis of the form. */
mr_frame mr_frame_of_rows(const mr_shape *shape, mr_memory_format form);

/* Returns false if an array, broadcast to the frame's shape, is no matrix that a chain can read. */
bool mr_frame_view(mr_framed *out, const mr_frame *frame, mr_layout layout, const mr_shape *shape);

/* Where a tensor is such that the frame can read it, after a copy charged to `node` if need be.
 * One of the frame's own shape gets adjacent columns. */
mr_status mr_place_in_frame(mr_view **out, mr_program *program, const mr_node *node,
                            const mr_tensor *tensor, const mr_frame *frame, mr_error *err);

/* An empty chain on `input`. */
void mr_fusion_begin(mr_fusion *fusion, const mr_frame *frame, const mr_tensor *input);

/* Appends the node's link if it has one that fits. */
mr_status mr_fusion_add(bool *added, mr_fusion *fusion, mr_program *program, const mr_node *node,
                        mr_error *err);

/* Appends as many later nodes as leave only the last result needed outside the chain. The input
 * is exempt from that if `input_stays` in memory. */
mr_status mr_fusion_extend(mr_fusion *fusion, mr_program *program, bool input_stays, mr_error *err);

static inline const mr_tensor *mr_fusion_result(const mr_fusion *fusion)
{
    return fusion->values[fusion->chain.count];
}

/* Marks the fused nodes as done, adds any copies that the sources need, and then touches them. */
mr_status mr_fusion_commit(mr_bound_chain *out, mr_fusion *fusion, mr_program *program,
                           const mr_node *node, mr_error *err);

/* The chain with the addresses of this run, for one matrix of the batch; NULL if it is empty. */
const mr_chain *mr_chain_for_run(mr_chain *chain, const mr_bound_chain *bound, int64_t batch);

#endif
