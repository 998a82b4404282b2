/* The walk behind mr_graph_infer. Sessions use it too, with the shapes of real inputs. */
#ifndef MR_ENGINE_INFER_INFERENCE_H
#define MR_ENGINE_INFER_INFERENCE_H

#include "engine/op/dispatch.h"

/* A small integer or boolean array of which only some elements are known, as when it was computed
 * from a shape. Element i is `numbers[i]` if `symbols[i]` is 0, else the size that the symbol
 * stands for, or any number at all if that is MR_UNKNOWN. */
typedef struct mr_partial {
    int64_t *numbers;
    int64_t *symbols;
} mr_partial;

typedef struct mr_inference {
    const mr_graph *graph;
    mr_array *values;     /* by tensor id */
    mr_partial *partials; /* by tensor id */
    bool *doubtful;       /* by tensor id: rests on a declaration, which may be wrong */
    mr_assumed *assumed;  /* by tensor id */
    bool takes_hints;     /* from declarations and partial arrays; sessions need certainty */
    bool dynamic_inputs;  /* the file leaves some size of an input open */
    mr_map bound_symbols; /* from a symbol's name to its size */
    int64_t last_symbol;
    int64_t visits_left; /* nodes that may yet be visited again to settle a loop's shapes */
    mr_arena *keep;      /* for the data of folded results */
    mr_arena tables;
    mr_arena scratch;
} mr_inference;

/* Constants start with their values, less the data of replaceable ones, and all else unknown.
 * Call mr_inference_end even after a failure. */
mr_status mr_inference_begin(mr_inference *inference, const mr_graph *graph, mr_arena *keep,
                             mr_error *err);
void mr_inference_end(mr_inference *inference);

/* Sets the values of the node's results and of everything in its bodies. Fails, naming the node,
 * only if it cannot run whatever the declarations say; the results are then unknown. */
mr_status mr_infer_node(mr_inference *inference, const mr_node *node, mr_error *err);

/* The most that is assumed of the node's operands, its captures and the outputs of its bodies. */
mr_assumed mr_infer_assumed(const mr_inference *inference, const mr_node *node);

/* Sets a tensor's value, and gives each of its unknown sizes a symbol of its own. */
void mr_infer_set(mr_inference *inference, const mr_tensor *tensor, const mr_array *value);
int64_t mr_fresh_symbol(mr_inference *inference);

/* The file's declaration of a tensor, with bound symbols replaced by their sizes. */
mr_array mr_infer_declared(const mr_inference *inference, const mr_tensor *tensor);

/* Applies the graph's bindings and sets the values of its inputs. */
mr_status mr_infer_inputs(mr_inference *inference, mr_error *err);

/* Infers the bodies, and from them the results if the operator has a symbolic rule. */
mr_status mr_infer_control(mr_inference *inference, mr_call *call, mr_error *err);

/* For a node without such a rule: infers its bodies from their declared inputs. */
mr_status mr_infer_foreign_bodies(mr_inference *inference, const mr_node *node, mr_error *err);

/* Refines the results of an inferred call by what is known of its operands' elements. Returns
 * false when out of memory. */
bool mr_infer_partial(mr_inference *inference, mr_call *call);

bool mr_node_has_bodies(const mr_node *node);

#endif
