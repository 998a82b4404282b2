/* What test suites share: cmocka, graphs written as text, and scratch folders. */
#ifndef MR_TESTS_SUPPORT_H
#define MR_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/graph/tensor_map.h"
#include "tests/support/graph_text.h"

/* Pass &test_error to the call under test; these macros show its message when they fail. */
extern mr_error test_error;

#define assert_ok(call) check_status((call), MR_OK, "", __FILE__, __LINE__)
#define assert_fails(call, status, words) \
    check_status((call), (status), (words), __FILE__, __LINE__)
#define assert_contains(text, words) check_contains((text), (words), __FILE__, __LINE__)

void check_status(mr_status got, mr_status want, const char *words, const char *file, int line);
void check_contains(const char *text, const char *words, const char *file, int line);

/* A finished graph from text (see graph_text.h), not yet inferred. */
mr_graph *test_graph(const char *format, ...) MR_PRINTF(1, 2);

/* An owned array from text such as "float32[2,2] = [1,2,3,4]"; seeded values without the "=". */
mr_array test_array(const char *text);

/* A path in a folder of this process's own, which is removed when it exits. */
const char *test_path(const char *format, ...) MR_PRINTF(1, 2);

/* A path under $SAMPLES. Skips the test if that is not set. */
const char *test_sample(const char *format, ...) MR_PRINTF(1, 2);

#endif
