/* To SQL, dtype = 'float' is merely false, which would switch a rule off and hide its hazards. So
 * the texts that a guard compares dtype with are looked at. One real name among them is enough,
 * since a guard may list other tools' spellings beside it. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/suggest.h"
#include "verify/hazards/guard.h"

enum {
    MAX_NAME_BYTES = 64
};

/* Past spaces and one token of a test for equality or membership. */
static const char *skip_comparison(const char *at)
{
    static const char *const tokens[] = {"=", "!=", "<>", "(", "IS", "IN", "NOT"};
    while (isspace((unsigned char)*at))
        at++;
    for (size_t i = 0; i < MR_COUNT(tokens); i++)
        if (strncasecmp(at, tokens[i], strlen(tokens[i])) == 0)
            return at + strlen(tokens[i]);
    return at;
}

static mr_status refuse(const char *name, mr_error *err)
{
    mr_suggestion closest = {.word = name};
    mr_suggestion_try(&closest, mr_dtype_name(MR_F32));
    for (int dtype = 1; dtype < MR_DTYPE_COUNT; dtype++)
        mr_suggestion_try(&closest, mr_dtype_name((mr_dtype)dtype));
    if (closest.best)
        return mr_fail(err, MR_INVALID, "no dtype is called '%s'; did you mean '%s'?", name,
                       closest.best);
    return mr_fail(err, MR_INVALID, "no dtype is called '%s'; use NumPy's names, such as 'float32'",
                   name);
}

mr_status mr_guard_check_dtypes(const char *sql, mr_error *err)
{
    char name[MAX_NAME_BYTES] = "";
    for (const char *at = strcasestr(sql, "dtype"); at; at = strcasestr(at, "dtype")) {
        at += strlen("dtype");
        const char *start = at;
        for (const char *before = NULL; at != before;) {
            before = at;
            at = skip_comparison(at);
        }
        while (at != start && *at == '\'') {
            const size_t length = strcspn(++at, "'");
            (void)snprintf(name, sizeof name, "%.*s", (int)length, at);
            if (mr_dtype_from_name(name) != MR_DTYPE_UNKNOWN)
                return MR_OK;
            at += length + (at[length] != '\0');
            at += strspn(at, ", \t\n");
        }
    }
    return name[0] ? refuse(name, err) : MR_OK;
}
