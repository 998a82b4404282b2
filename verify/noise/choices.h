/* A tie can also decide which entries there are: across the end of the best K, or between boxes
 * that overlap. Outputs that hold a ranking's indices show which choice was made. */
#ifndef MR_VERIFY_NOISE_CHOICES_H
#define MR_VERIFY_NOISE_CHOICES_H

#include "engine/runtime/session.h"
#include "verify/noise/ties.h"

typedef struct mr_choices {
    const mr_graph *graph;
    const mr_tensor_map *inputs;
    const mr_session_options *limits;
    const mr_ranking *rankings;
    size_t ranking_count;
} mr_choices;

/* If the indices differ, runs the engine with each side's choice, as far as ties allow it, and
 * moves `actual` by the difference. So its own errors stay. Returns whether anything moved; nothing
 * does if the engine fails. */
bool mr_choices_align(const mr_choices *choices, mr_tensor_map *actual,
                      const mr_tensor_map *expected);

#endif
