/* Telling people what a rewrite did. */
#ifndef MR_CLI_FIX_REPORT_H
#define MR_CLI_FIX_REPORT_H

#include "cli/cli.h"
#include "verify/rewrite/fix.h"

/* A dry run also lists the copies. */
void cli_print_fix(cli *c, const mr_loaded_model *loaded, const mr_rewrite *fix, bool dry_run);

/* Sets the JSON keys that `fix` and `optimize` share. */
void cli_json_rewrite(cli *c, const mr_loaded_model *loaded, const mr_rewrite *result,
                      bool dry_run);

/* "outputs identical to name:1", or why that is not known. */
const char *cli_proof(cli *c, const mr_loaded_model *loaded, const char *unproved);

#endif
