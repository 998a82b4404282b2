/* JUnit XML, which CI systems show as test results. */
#ifndef MR_VERIFY_REPORT_JUNIT_H
#define MR_VERIFY_REPORT_JUNIT_H

#include "verify/cases/suite.h"

/* Writes a suite that has run, with a test suite for each version. */
mr_status mr_junit_write(const char *path, const mr_suite *suite, mr_error *err);

#endif
