/* Running a body round after round, for Loop, Scan and SequenceMap. The body's first outputs are
 * carried into the next round as inputs, and the rest are collected. */
#ifndef MR_ENGINE_OP_LOOP_BODY_H
#define MR_ENGINE_OP_LOOP_BODY_H

#include "engine/op/sequence.h"

typedef struct mr_rounds {
    mr_call *call;
    const mr_block *body;
    mr_array *inputs; /* of the next round; the caller sets those that are not carried */
    mr_array *outputs;
    int first_carried; /* among the inputs */
    int carried_count;
    mr_collector *collected;
    int collected_count;
} mr_rounds;

/* Fails unless the node has a body of that name with these numbers of inputs and of outputs, or
 * more outputs if the node leaves out its last results. */
mr_status mr_expect_body(const mr_call *call, const char *name, int input_count, int output_count,
                         mr_error *err);

/* The result_types of an operator whose bodies decide them. */
void mr_types_from_bodies(mr_call *call);

/* Call mr_rounds_end even after a failure. */
mr_status mr_rounds_begin(mr_rounds *rounds, mr_call *call, int first_carried, int carried_count,
                          mr_error *err);
void mr_rounds_end(mr_rounds *rounds);

/* Sets an input to an array that outlives the round. */
void mr_rounds_lend(mr_rounds *rounds, int input, const mr_array *array);

mr_status mr_rounds_next(mr_rounds *rounds, mr_error *err);

/* Makes the present value of a body's input a result. */
mr_status mr_rounds_give_carried(mr_rounds *rounds, int slot, int input, mr_error *err);

/* Makes a result by stacking what was collected from one output along a new axis. */
mr_status mr_rounds_give_stacked(mr_rounds *rounds, int slot, int index, int64_t axis,
                                 mr_error *err);

#endif
