/* Verifying a model file, without a store: the engine gives the references. */
#ifndef MR_API_VERIFY_FILE_H
#define MR_API_VERIFY_FILE_H

#include "api/cases.h"

/* Whether `ref` means a model file or a test folder, and not a stored model. */
mr_status mr_names_file(bool *out, mr_workspace *workspace, const char *ref, mr_error *err);

/* Adds a case for each of options->refs, and verifies and reports it. */
mr_status mr_verify_files(mr_suite *suite, mr_workspace *workspace,
                          const mr_verify_options *options, mr_error *err);

#endif
