/* Running the body of a loop, a scan or a map over a sequence. The body's first outputs are
 * carried into the next iteration as inputs, and the rest are collected. */
#ifndef MR_ENGINE_OP_LOOP_BODY_H
#define MR_ENGINE_OP_LOOP_BODY_H

#include "engine/op/sequence.h"

typedef struct mr_iterations {
    mr_call *call;
    const mr_block *body;
    mr_array *inputs; /* of the next iteration; the caller sets those that are not carried */
    mr_array *outputs;
    int first_carried; /* among the inputs */
    int carried_count;
    mr_collector *collected;
    int collected_count;
} mr_iterations;

/* Fails unless the node has a body of that name with these numbers of inputs and of outputs, or
 * more outputs if the node leaves out its last results. */
mr_status mr_expect_body(const mr_call *call, const char *name, int input_count, int output_count,
                         mr_error *err);

/* The result_types of an operator whose bodies decide them. */
void mr_types_from_bodies(mr_call *call);

/* Call mr_iterations_end even after a failure. */
mr_status mr_iterations_begin(mr_iterations *iterations, mr_call *call, int first_carried,
                              int carried_count, mr_error *err);
void mr_iterations_end(mr_iterations *iterations);

/* Sets an input to an array that outlives the iteration. */
void mr_iterations_lend(mr_iterations *iterations, int input, const mr_array *array);

mr_status mr_iterations_next(mr_iterations *iterations, mr_error *err);

/* Makes the present value of a body's input a result. */
mr_status mr_iterations_give_carried(mr_iterations *iterations, int slot, int input, mr_error *err);

/* Makes a result by stacking what was collected from one output along a new axis. */
mr_status mr_iterations_give_stacked(mr_iterations *iterations, int slot, int index, int64_t axis,
                                     mr_error *err);

#endif
