/* What the clients share. Each calls the functions that its release added, as a program that was
 * written against that release does. It runs in a copy of the release's inputs, and prints nothing
 * if all is well. */
#ifndef MR_TESTS_PROMISES_CLIENT_H
#define MR_TESTS_PROMISES_CLIENT_H

#include <modelrepo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AT(type, member, offset) _Static_assert(offsetof(type, member) == (offset), #member)
#define WORD sizeof(void *)
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)

static mr_error err;

static inline void check(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: not %s (last error: %s)\n", file, line, condition, err.message);
    exit(1);
}

static inline bool is(const char *text, const char *wanted)
{
    return text && strcmp(text, wanted) == 0;
}

static inline void on_notice(void *calls, const char *message)
{
    CHECK(message[0] != '\0');
    ++*(int *)calls;
}

#endif
