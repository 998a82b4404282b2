/* Running nodes with seeded errors of the size that another correct runtime would make. */
#ifndef MR_VERIFY_NOISE_PERTURB_H
#define MR_VERIFY_NOISE_PERTURB_H

#include "engine/op/op.h"

/* The state of one run. A zeroed one changes nothing. */
typedef struct mr_perturbation {
    double gain;        /* 1 for errors of the usual size; -1 for the same errors, mirrored */
    uint64_t state;     /* the seed, to begin with */
    mr_dtype precision; /* if set, wider types get the errors of this one */
} mr_perturbation;

/* For mr_session_options.run_node, with an mr_perturbation. */
mr_status mr_perturb_node(void *perturbation, mr_call *call, mr_error *err);

/* The largest relative error that a node adds to a result of this type. */
double mr_relative_error(mr_dtype dtype, mr_dtype precision);

/* Whether the tensor's integers are real numbers in steps of a scale, and not counts or indices. */
bool mr_tensor_is_quantised(const mr_tensor *tensor);
bool mr_graph_is_quantised(const mr_graph *graph);

/* Whether the node turns real numbers into such integers, and whether it does the reverse. */
bool mr_node_quantises(const mr_node *node);
bool mr_node_dequantises(const mr_node *node);

/* Whether the node's results can differ by rounding even on identical operands. */
bool mr_node_rounds(const mr_node *node);

#endif
