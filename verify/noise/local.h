/* An output may hold loud and quiet parts, such as a detector's boxes and scores. The noise of the
 * loud ones must not hide an error in the others. */
#ifndef MR_VERIFY_NOISE_LOCAL_H
#define MR_VERIFY_NOISE_LOCAL_H

#include "engine/graph/array.h"

/* Dense arrays of floats, all of one shape. */
typedef struct mr_local_noise {
    const mr_array *reference;
    const mr_array *const *runs; /* perturbed */
    size_t run_count;
    double relative; /* no element has less noise than this share of itself */
    double least;    /* nor than this, which leaves room for approximated functions */
} mr_local_noise;

typedef struct mr_outlier {
    int64_t index; /* -1 if there is none */
    double error;
    double noise; /* with the margin that so few values need */
} mr_outlier;

/* Finds an element whose error is beyond the noise of its place, and about the largest such. */
mr_outlier mr_find_outlier(const mr_local_noise *noise, const mr_array *actual,
                           const mr_array *expected);

#endif
