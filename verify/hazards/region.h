/* The geometry of strided tensors: which addresses they cover, and whether two of them meet. */
#ifndef MR_VERIFY_HAZARDS_REGION_H
#define MR_VERIFY_HAZARDS_REGION_H

#include "engine/graph/layout.h"
#include "verify/hazards/operators.h"

/* Whether a shape is known, and small enough that sums of its addresses cannot overflow. */
bool mr_region_measurable(const mr_shape *shape);

/* A set of addresses that is not empty: start + i * strides[0] + j * strides[1] + ... for i below
 * counts[0] and so on. Strides are positive and fall, and neighbours are merged where they can be,
 * so reshaping, transposing or reversing a tensor leaves its region as it is. */
typedef struct mr_region {
    int64_t start;
    int rank;
    int64_t counts[MR_MAX_RANK];
    int64_t strides[MR_MAX_RANK];
} mr_region;

mr_region mr_region_of(const mr_layout *layout, const mr_shape *shape);

/* These are exact. The problem is NP-hard, though, so a contrived one may end in MR_MAYBE. */

mr_answer mr_regions_overlap(const mr_region *a, const mr_region *b);

/* Whether some position of `shape` has the address under `a` that another one has under `b`. */
mr_answer mr_strides_cross(const mr_layout *a, const mr_layout *b, const mr_shape *shape);

/* Whether each position has an address of its own. */
mr_answer mr_strides_distinct(const mr_layout *layout, const mr_shape *shape);

#endif
