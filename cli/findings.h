/* Reporting what `check` finds: as text or JSON, and in a SARIF log. */
#ifndef MR_CLI_FINDINGS_H
#define MR_CLI_FINDINGS_H

#include "cli/cli.h"
#include "verify/emulate/prove.h"
#include "verify/report/sarif.h"

/* Where one model's findings go. */
typedef struct cli_findings {
    cli *c;
    const mr_loaded_model *loaded;
    bool latest;
    mr_sarif *sarif; /* NULL if there is no log */
} cli_findings;

/* `proof` is NULL if none was asked for, or the engine could not make one. */
void cli_report_hazard(const cli_findings *to, const mr_finding *finding, const mr_proof *proof);

/* Runs the query in a file, and reports each row. */
mr_status cli_report_rule(size_t *count, const cli_findings *to, const char *path, mr_error *err);

#endif
