/* One HTML page about several models, which needs no network and runs no script. */
#ifndef MR_VERIFY_REPORT_REPORT_H
#define MR_VERIFY_REPORT_REPORT_H

#include "verify/model/loaded.h"

typedef struct mr_report_totals {
    size_t models;
    size_t hazards;
    size_t gaps;
    size_t passed; /* of the latest results */
    size_t failed;
} mr_report_totals;

/* A zeroed report is empty. */
typedef struct mr_report {
    const mr_observer *observer;
    mr_report_totals totals;

    mr_text overview; /* a table row for each model */
    mr_text sections;
    size_t pictures; /* these two are bounded for the whole page */
    size_t reruns;
    mr_error no_layout; /* why Graphviz is of no use, once that is known */
} mr_report;

/* Adds a model, which may be closed afterwards. Changes nothing in its store. */
mr_status mr_report_add(mr_report *report, mr_loaded_model *loaded, mr_error *err);
mr_status mr_report_write(const mr_report *report, const char *path, mr_error *err);
void mr_report_free(mr_report *report);

#endif
