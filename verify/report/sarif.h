/* Findings as a SARIF 2.1.0 log, which code review tools show beside a change. */
#ifndef MR_VERIFY_REPORT_SARIF_H
#define MR_VERIFY_REPORT_SARIF_H

#include <jansson.h>

#include "import/common/gap.h"
#include "verify/hazards/explain.h"

/* A zeroed log is empty. Running out of memory is remembered until it is written. */
typedef struct mr_sarif {
    json_t *rules;
    json_t *results;
    json_t *seen; /* how often each fingerprint has come */
    bool failed;
} mr_sarif;

/* `path` is the file that holds the model: itself, or the store. */
void mr_sarif_add(mr_sarif *log, const mr_finding *finding, const char *model, const char *path);

/* A gap is an error if it holds hazards, and else a note. */
void mr_sarif_add_gap(mr_sarif *log, const mr_gap *gap, const char *model, const char *path);

/* `complete` is false if some model could not be checked. */
mr_status mr_sarif_write(const mr_sarif *log, const char *path, bool complete, mr_error *err);

void mr_sarif_free(mr_sarif *log);

#endif
