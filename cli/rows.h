/* Printing the rows of a query. Both functions close the query. */
#ifndef MR_CLI_ROWS_H
#define MR_CLI_ROWS_H

#include "cli/cli.h"
#include "repo/db.h"

typedef struct cli_rows {
    const char *key;  /* of their array under --json */
    bool sizes;       /* the table shows a column named *_bytes as "2.0 kB" */
    const char *none; /* printed in place of a table without rows; NULL for its heading */
    const char *lead; /* printed before a table with rows; may be NULL */
} cli_rows;

/* As a table, or under --json as objects. */
mr_status cli_print_rows(cli *c, mr_query *query, const cli_rows *how, mr_error *err);

/* As CSV with a heading, one row at a time, so there may be any number of them. */
mr_status cli_print_csv(mr_query *query, mr_error *err);

#endif
