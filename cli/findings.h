/* Printing what `check` finds, as text or JSON. */
#ifndef MR_CLI_FINDINGS_H
#define MR_CLI_FINDINGS_H

#include "api/check.h"
#include "cli/cli.h"

void cli_print_check(cli *c, const mr_loaded_model *loaded, const mr_check_result *result);

/* "no hazards", qualified if the analysed model has gaps. */
const char *cli_no_hazards(const mr_loaded_model *loaded);

/* Prints a line for each gap, and adds it to "unchecked" in the JSON. */
void cli_print_gaps(cli *c, const mr_loaded_model *loaded);

#endif
