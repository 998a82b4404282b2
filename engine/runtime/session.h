/* A session runs one graph, any number of times. It plans for the shapes of the inputs that it is
 * given, and again when they change. */
#ifndef MR_ENGINE_RUNTIME_SESSION_H
#define MR_ENGINE_RUNTIME_SESSION_H

#include "engine/graph/graph.h"
#include "engine/graph/tensor_map.h"

/* Raised whenever any result of the engine changes by a bit. References record it. */
enum {
    MR_NUMERICS_VERSION = 2
};

typedef struct mr_session mr_session;
struct mr_call;

/* Zeroed options are the defaults. None but `run_node` and `float_qdq` changes a bit of any result.
 */
typedef struct mr_session_options {
    int threads;                /* 0: as many as the process may use */
    int64_t memory_limit_bytes; /* 0: what the process may use */
    double timeout_seconds;     /* for one run; 0: none */
    bool own_buffers;           /* nothing works in place, and no memory is reused */
    bool profile;
    bool float_qdq; /* QDQ groups are computed in float32, as numerics version 1 did */
    const mr_tensor *const *watch; /* tensors of the main block to hand back after the outputs */
    size_t watch_count;
    /* Optional. Takes the place of mr_call_run for every node that is not folded. Nothing is then
     * fused or done in place, and every operand that is read has its data. */
    mr_status (*run_node)(void *context, struct mr_call *call, mr_error *err);
    void *run_node_context;
} mr_session_options;

/* The least time that one step has taken in the runs of the current plan. A fused step is charged
 * to its first node, and a copy between layouts to the node that needs it. */
typedef struct mr_step_profile {
    const mr_node *node;
    const char *kernel;
    double seconds;
    double flops;
} mr_step_profile;

/* The graph must be inferred and outlive the session. Fails with MR_UNSUPPORTED, naming in one
 * message everything that the engine lacks for it. */
mr_status mr_session_new(mr_session **out, const mr_graph *graph, const mr_session_options *options,
                         mr_error *err);
void mr_session_free(mr_session *session);

/* Takes inputs by name, checks them against the declarations and never changes them. A name
 * that is neither an input nor a replaceable constant is an error. Appends the
 * graph's outputs in order, and then the watched tensors, with canonical NaNs. */
mr_status mr_session_run(mr_tensor_map *outputs, mr_session *session, const mr_tensor_map *inputs,
                         mr_error *err);

/* The same as one step of a model with state inside (engine/op/variables.h). It goes on from
 * `variables` and leaves their next values there, where mr_session_run always starts fresh. */
mr_status mr_session_step(mr_tensor_map *outputs, mr_session *session, const mr_tensor_map *inputs,
                          mr_tensor_map *variables, mr_error *err);

/* The steps of the last run, if the options asked for a profile. */
const mr_step_profile *mr_session_profile(size_t *count, const mr_session *session);

/* The size of the arena that the last run used. */
int64_t mr_session_arena_bytes(const mr_session *session);

/* A buffer of the arena. Views, results computed in place and the operands of a copy-free Concat
 * all report the buffer of the one tensor that owns it. */
typedef struct mr_placement {
    const mr_tensor *owner;
    int64_t offset;
    int64_t size_bytes;
    int first_step; /* as in the profile; both are included */
    int last_step;
} mr_placement;

/* Where the last run kept a tensor. False if that was not in the arena: an input, a constant, an
 * output, a value inside a fused step, or one whose shape depends on data. */
bool mr_session_placement(mr_placement *out, const mr_session *session, const mr_tensor *tensor);

#endif
