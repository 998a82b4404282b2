/* Attributes of numbers and strings, to and from the columns `value` and `exact`. Private to
 * repo/. */
#ifndef MR_REPO_ATTRIBUTE_H
#define MR_REPO_ATTRIBUTE_H

#include "engine/graph/graph.h"
#include "repo/db.h"

/* `value` and `exact` may point into the attribute, or into the buffers, which are reused. */
typedef struct mr_attr_columns {
    mr_arg value;
    mr_arg exact;
    mr_text text;
    mr_text bytes;
    mr_arena arena;
} mr_attr_columns;

/* For an array or a type, `value` is the type. */
mr_status mr_attr_encode(mr_attr_columns *out, const mr_graph *graph, const mr_attr *attr,
                         mr_error *err);
void mr_attr_columns_free(mr_attr_columns *columns);

/* Fills in an attribute whose type is set, from `exact` at `column` and `value` after it. */
mr_status mr_attr_decode(mr_attr *attr, mr_arena *arena, mr_query *row, int column, mr_error *err);

#endif
