/* The rows of any query, as text and as JSON. A blob is shown in hex. */
#ifndef MR_REPO_ROWS_H
#define MR_REPO_ROWS_H

#include "base/json.h"
#include "base/text.h"
#include "repo/db.h"

const char *mr_column_name(const mr_query *query, int column);

/* Holds until the next step, or the next use of `buffer`. */
const char *mr_column_display(mr_text *buffer, mr_query *query, int column);

/* For a caller that keeps every row: adds the current one to *held_bytes, and fails with MR_LIMIT
 * once that is too much. */
mr_status mr_row_hold(size_t *held_bytes, mr_query *query, mr_error *err);

/* An array with an object for each row. Closes the query. */
mr_status mr_rows_json(json_t **out, mr_query *query, mr_error *err);

#endif
