/* The activation functions, for their own operators and for the gates of recurrent ones. */
#ifndef MR_ENGINE_OPS_ONNX_ACTIVATION_FUNCTIONS_H
#define MR_ENGINE_OPS_ONNX_ACTIVATION_FUNCTIONS_H

#include "engine/graph/dtype.h"
#include "engine/kernels/post_ops.h"

typedef struct mr_activation {
    double (*real)(double x, double alpha, double beta);
    mr_post_op_kind post_op; /* its vector form for float32; MR_POST_COPY if it has none */
    double alpha;
    double beta;
} mr_activation;

/* By name, with its defaults. `parameters` gets the attribute names of alpha and beta, NULL for
 * one that is fixed. Returns false for an unknown name. */
bool mr_activation_find(mr_activation *out, const char *parameters[2], const char *name);

/* The step that computes it in float32. Returns false if there is none. */
bool mr_activation_as_post_op(mr_post_op *post_op, const mr_activation *activation);

/* On `count` numbers of any type; y may be x. What has no vector form is computed in float64. */
void mr_activate(void *y, const void *x, mr_dtype dtype, int64_t count,
                 const mr_activation *activation, mr_pool *pool);

#endif
