/* Running a graph as a target would: with its buffers really shared, hazards included.
 *
 * From the analysis the emulator takes each result's effect: its kind, its operand or bound
 * input, and which operands are private or placed. So it cannot catch a wrong guard or a wrong
 * match of a target's rule. It also shares the engine's kernels and the operators' descriptors.
 * Aliasing, overlap, lifetimes and Concat placement it finds by executing, with no code from the
 * hazard rules. */
#ifndef MR_VERIFY_EMULATE_EMULATE_H
#define MR_VERIFY_EMULATE_EMULATE_H

#include "base/observer.h"
#include "engine/runtime/session.h"
#include "verify/hazards/analysis.h"

/* Everything is borrowed. */
typedef struct mr_emulation {
    const mr_graph *graph;    /* inferred */
    const mr_effect *effects; /* one for each node, by position: see mr_analysis_effects */
    bool any_order;
    bool owns_inputs;
    bool distinct_outputs;
    mr_session_options options; /* for threads, limits and watched tensors; may be zeroed */
    const mr_observer *observer;
} mr_emulation;

/* As mr_session_run, and with the same bits if the graph has no hazard. A watched tensor is given
 * as it was when it was made. If the run damages a constant, the outputs are those of a second
 * run, with a notice. The graph's own weights and `inputs` are never changed. Fails with
 * MR_UNSUPPORTED if the engine lacks something, and with MR_INVALID if damage stops a node. */
mr_status mr_emulate(mr_tensor_map *outputs, const mr_emulation *emulation,
                     const mr_tensor_map *inputs, mr_error *err);

#endif
