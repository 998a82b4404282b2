/* The jobs whose result is a file or a folder. Each refuses what api/guard.h does. */
#ifndef MR_API_OUTPUTS_H
#define MR_API_OUTPUTS_H

#include "api/workspace.h"
#include "verify/plan/plan.h"
#include "verify/reduce/reduce.h"
#include "verify/report/report.h"

/* Writes a model in the format that it came in. */
mr_status mr_write_model(const mr_workspace *workspace, const mr_loaded_model *loaded,
                         const char *path, mr_error *err);

/* Plans an arena and writes it as CSV. Free `out` whether or not the call succeeded. */
mr_status mr_write_plan(mr_plan *out, mr_plan_summary *summary, const mr_workspace *workspace,
                        const mr_loaded_model *loaded, int64_t alignment, const char *path,
                        mr_error *err);

/* As mr_reduce. */
mr_status mr_write_reduction(mr_reduction *out, const mr_workspace *workspace,
                             mr_loaded_model *loaded, const mr_reduce_options *options,
                             mr_error *err);

/* One page on stored models or model files. */
mr_status mr_write_report(mr_report_totals *out, mr_workspace *workspace, mr_strings refs,
                          const mr_load_options *options, const char *path, mr_error *err);

#endif
