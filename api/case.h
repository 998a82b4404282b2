/* Looking after stored cases without touching their references. */
#ifndef MR_API_CASE_H
#define MR_API_CASE_H

#include "api/workspace.h"
#include "verify/cases/suite.h"

/* Adds the cases that hold for each REF, or with none for the latest version of every model. */
mr_status mr_case_list(mr_suite *out, mr_workspace *workspace, mr_strings refs, mr_error *err);

/* Adds the one case of that name, or fails with MR_NOT_FOUND. */
mr_status mr_case_find(mr_suite *out, mr_workspace *workspace, const char *ref, const char *name,
                       mr_error *err);

/* These take a case that was found in the workspace. */

/* Writes the inputs and references into an .npz, or as input_K.pb and output_K.pb into a folder.
 * A case of several samples needs a folder, and becomes an .npz for each. */
mr_status mr_case_export(mr_workspace *workspace, const mr_suite_case *item, const char *path,
                         mr_error *err);

/* Changes what `change` gives: for one output, or with NULL for the case. */
mr_status mr_case_set(mr_workspace *workspace, mr_suite_case *item, const char *output,
                      const mr_tolerance *change, mr_error *err);

#endif
