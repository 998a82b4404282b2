/* How far one array is from another, in the two measures that a noise ratio takes. */
#ifndef MR_VERIFY_NOISE_DEVIATION_H
#define MR_VERIFY_NOISE_DEVIATION_H

#include "engine/graph/array.h"

/* Over the elements that are finite on both sides. */
typedef struct mr_deviation {
    int64_t count;
    double rms;
    double largest;
    double signal_rms; /* of the reference */
    double signal_largest;
    bool unlike; /* another shape, or a NaN or an infinity that the other side lacks */
} mr_deviation;

/* Takes the elements whose reference has a magnitude in [from, to). The types may differ. */
mr_deviation mr_deviation_within(const mr_array *array, const mr_array *reference, double from,
                                 double to);

/* The root mean square of the error as a share of the reference's, and at most 1. It is infinite
 * if the arrays are unlike. */
double mr_relative_deviation(const mr_array *array, const mr_array *reference);

/* A magnitude that parts an array's values from those that a mask has made huge, such as -10000;
 * infinite if it has none. Their rounding must give the others no room. */
double mr_mask_threshold(const mr_array *array);

#endif
