/* Holding arrays to their references: |actual - expected| <= atol + rtol * |expected|. */
#ifndef MR_VERIFY_ARRAYS_COMPARE_H
#define MR_VERIFY_ARRAYS_COMPARE_H

#include "repo/cases.h"

/* The bounds in force for one array. */
typedef struct mr_bounds {
    double rtol;
    double atol;
    bool bits; /* equal bits, except that any NaN matches any other */
} mr_bounds;

typedef enum mr_verdict {
    MR_MATCHES,
    MR_MISSING,
    MR_OTHER_FORM, /* another kind, type, shape or length */
    MR_OTHER_VALUES
} mr_verdict;

typedef struct mr_comparison {
    mr_verdict verdict;
    mr_bounds bounds;
    int64_t compared; /* elements */
    int64_t differing;
    double max_error; /* infinite if a NaN or an infinity is on one side only */
    /* Where they differ: for MR_OTHER_VALUES, the element that is furthest beyond its bound. */
    int64_t item; /* of a sequence, else -1 */
    mr_shape index;
    char actual[sizeof(mr_label)]; /* that element, or for MR_OTHER_FORM the type and shape */
    char expected[sizeof(mr_label)];
} mr_comparison;

/* The defaults of a type or of a narrower precision, replaced by whatever the tolerance gives.
 * Integers take only its atol, since a share of an index means nothing, and booleans are always
 * exact. */
mr_bounds mr_bounds_for(mr_dtype dtype, const mr_tolerance *tolerance);

/* As above, starting from `bounds` instead of the defaults. */
mr_bounds mr_bounds_with(mr_bounds bounds, mr_dtype dtype, const mr_tolerance *tolerance);

/* The type of an array's elements, or of a sequence's. */
mr_dtype mr_element_dtype(const mr_array *array);

/* `actual` is NULL if it is missing. */
mr_comparison mr_compare(const mr_array *actual, const mr_array *expected, mr_bounds bounds);

/* Makes an element of two dense arrays the one that is shown. `item` is as in the comparison. */
void mr_comparison_point_at(mr_comparison *c, const mr_array *actual, const mr_array *expected,
                            int64_t item, int64_t index);

/* Appends one line that says how they differ: the rule, the count and the worst element. */
void mr_comparison_describe(mr_text *out, const mr_comparison *comparison);

#endif
