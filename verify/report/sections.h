/* The parts of a report. Those that take one append to its `sections`. */
#ifndef MR_VERIFY_REPORT_SECTIONS_H
#define MR_VERIFY_REPORT_SECTIONS_H

#include "verify/cases/verify.h"
#include "verify/report/report.h"

extern const char mr_report_style[];

mr_status mr_report_hazards(mr_report *report, mr_loaded_model *loaded, mr_error *err);

/* Also counts the results in the report's totals. */
mr_status mr_report_results(mr_report *report, mr_loaded_model *loaded, mr_error *err);

/* A chart and a table of at least one layer. `culprit` may be empty. */
void mr_report_layers(mr_text *out, const mr_layer_errors *layers, const char *culprit);

/* A card for each of the first faults of the model's plan in which two tensors clash. */
mr_status mr_report_arenas(mr_text *out, size_t *drawn, mr_loaded_model *loaded,
                           const mr_finding *faults, mr_error *err);

#endif
