/* Errors of one layer that no correct kernel makes, however roughly it approximates. */
#ifndef MR_VERIFY_NOISE_GROSS_H
#define MR_VERIFY_NOISE_GROSS_H

#include "engine/graph/graph.h"

/* The largest error in a node's result, over the most that a correct kernel makes. It is infinite
 * where an error has no size: for another form, a NaN on one side only, counts and indices. */
double mr_grossness(const mr_tensor *result, const mr_array *actual, const mr_array *expected);

#endif
