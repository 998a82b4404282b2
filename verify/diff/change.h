/* Measuring and noting changes. Private to verify/diff/. */
#ifndef MR_VERIFY_DIFF_CHANGE_H
#define MR_VERIFY_DIFF_CHANGE_H

#include "verify/diff/diff.h"

/* The format gives the change's detail. */
mr_status mr_change_add(mr_changes *list, mr_diff *diff, const char *kind, const char *name,
                        mr_error *err, const char *format, ...) MR_PRINTF(6, 7);

/* Adds a change if two dense arrays differ in type, shape or bytes. */
mr_status mr_change_measure(mr_changes *list, mr_diff *diff, const char *name,
                            const mr_array *a_type, const mr_weight *a, const mr_array *b_type,
                            const mr_weight *b, mr_error *err);

#endif
