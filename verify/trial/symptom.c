#include "verify/trial/symptom.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

/* How runtimes say that they lack something. */
static const char *const refusals[] = {
    "not support",   "unsupport",        "n't support",       "only support",
    "supports only", "supported only",   "is supported",      "are supported",
    "not implement", "unimplement",      "not_implemented",   "notimplemented",
    "not yet",       "no conversion",    "no implementation", "not registered",
    "no kernel",     "unknown operator", "can't create layer"};

bool mr_symptom_has_outputs(const mr_symptom *symptom)
{
    return mr_symptom_passes(symptom) || symptom->kind == MR_SYMPTOM_WRONG_VALUES ||
           symptom->kind == MR_SYMPTOM_WRONG_FORM;
}

bool mr_symptom_same(const mr_symptom *a, const mr_symptom *b)
{
    return a->kind == b->kind && strcmp(a->signature, b->signature) == 0;
}

const char *mr_symptom_name(mr_symptom_kind kind)
{
    static const char *const names[] = {[MR_SYMPTOM_RIGHT] = "right",
                                        [MR_SYMPTOM_ROUNDING] = "rounding",
                                        [MR_SYMPTOM_UNSUPPORTED] = "unsupported",
                                        [MR_SYMPTOM_ERROR] = "error",
                                        [MR_SYMPTOM_WRONG_VALUES] = "wrong-values",
                                        [MR_SYMPTOM_WRONG_FORM] = "wrong-shape",
                                        [MR_SYMPTOM_MISSING_OUTPUT] = "missing-output",
                                        [MR_SYMPTOM_CRASH] = "crash",
                                        [MR_SYMPTOM_HANG] = "hang"};
    return names[kind];
}

/* Keeps the plain words of a line. Whatever is quoted, is short, or has anything but letters within
 * it may be a name, a size or a path, which change as a graph shrinks. */
static void sign(mr_symptom *out, const char *line)
{
    size_t size = 0;
    while (*line && *line != '\n') {
        const size_t length = strcspn(line, " \t\n");
        size_t letters = 0;
        while (isalpha((unsigned char)line[letters]))
            letters++;
        const bool plain = letters > 2 && letters + strspn(line + letters, ".,:;!") == length;
        if (plain && size + letters + 2 <= sizeof out->signature)
            size += (size_t)snprintf(out->signature + size, sizeof out->signature - size, "%s%.*s",
                                     size ? " " : "", (int)letters, line);
        line += length + strspn(line + length, " \t");
    }
}

static const char *last_line(const char *text)
{
    const char *last = text;
    for (const char *at = text; (at = strchr(at, '\n'));)
        if (*++at && !isspace((unsigned char)*at))
            last = at;
    return last;
}

void mr_symptom_of_failure(mr_symptom *out, const mr_process_end *end, const mr_error *failure)
{
    *out = (mr_symptom){.kind = MR_SYMPTOM_ERROR, .output = -1, .what = *failure};
    if (end->timed_out) {
        out->kind = MR_SYMPTOM_HANG;
        return;
    }
    /* One damaged heap gives different signals from run to run, but an assertion tells a cause. */
    const int signal = mr_process_signal(end);
    const char *assertion = signal == SIGABRT ? strstr(end->tail, "Assertion") : NULL;
    if (signal)
        out->kind = MR_SYMPTOM_CRASH;
    if (signal && !assertion)
        return;
    for (size_t i = 0; !signal && i < MR_COUNT(refusals); i++)
        if (strcasestr(failure->message, refusals[i]))
            out->kind = MR_SYMPTOM_UNSUPPORTED;
    /* A process that lives on gave its reason in its reply, which the message starts with. */
    sign(out, assertion ? assertion : end->exit_code ? last_line(end->tail) : failure->message);
}
