/* A graph under a target, analysed and ready to emulate. */
#ifndef MR_TESTS_TRIAL_H
#define MR_TESTS_TRIAL_H

#include "verify/emulate/prove.h"

typedef struct trial {
    mr_emulation emulation;
    mr_hazard *hazards;
    size_t hazard_count;
    mr_arena arena;
} trial;

/* The graph must be inferred and outlive the trial. Free the trial even if this fails. */
mr_status trial_open(trial *out, const mr_graph *graph, const mr_target *target, mr_error *err);
void trial_free(trial *t);

/* The outputs of a session. */
mr_status session_outputs(mr_tensor_map *out, const mr_graph *graph, const mr_tensor_map *inputs,
                          mr_error *err);

/* Whether they have the same names, in the same order, and the same bits. */
bool maps_identical(const mr_tensor_map *a, const mr_tensor_map *b);

#endif
