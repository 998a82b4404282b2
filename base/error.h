/* Reporting failure. A fallible function returns mr_status, takes its outputs first and an
 * mr_error last, and writes the message only when it fails. */
#ifndef MR_BASE_ERROR_H
#define MR_BASE_ERROR_H

#include "modelrepo.h"

#define MR_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define MR_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Sets the message and yields `status`. These are macros so that analysers see the status. */
#define mr_fail(err, status, ...) (mr_error_set((err), __VA_ARGS__), (mr_status)(status))
#define mr_no_memory(err) mr_fail((err), MR_NO_MEMORY, "out of memory")

/* As mr_fail, followed by ": " and the text for errno, which also chooses the status. */
#define mr_fail_errno(err, ...) \
    (mr_error_set_errno((err), __VA_ARGS__) ? (mr_status)MR_NOT_FOUND : (mr_status)MR_IO)

/* Puts "context: " before the message of a call that failed, and yields `status`. */
#define mr_fail_in(err, status, ...) (mr_error_prefix((err), __VA_ARGS__), (mr_status)(status))

/* Returns early on failure. Only for functions that hold nothing to release. */
#define MR_TRY(call)                     \
    do {                                 \
        const mr_status tried_ = (call); \
        if (tried_ != MR_OK)             \
            return tried_;               \
    } while (0)

void mr_error_set(mr_error *err, const char *format, ...) MR_PRINTF(2, 3);
void mr_error_prefix(mr_error *err, const char *format, ...) MR_PRINTF(2, 3);
/* Returns nonzero if errno said that the file does not exist. */
int mr_error_set_errno(mr_error *err, const char *format, ...) MR_PRINTF(2, 3);

#endif
