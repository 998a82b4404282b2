/* Printing what `check` finds, as text or JSON. */
#ifndef MR_CLI_FINDINGS_H
#define MR_CLI_FINDINGS_H

#include "api/check.h"
#include "cli/cli.h"

void cli_print_check(cli *c, const mr_loaded_model *loaded, const mr_check_result *result);

#endif
