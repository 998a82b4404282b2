/* Commands and options in messages, spelled so that they can be pasted into a shell. */
#ifndef MR_BASE_HINT_H
#define MR_BASE_HINT_H

#include "base/error.h"

/* Text too long for a message becomes "...", so that no quotation is left open. */
typedef struct mr_shell_text {
    char text[sizeof(mr_error)];
} mr_shell_text;

/* Any bytes as one word, in quotes if it needs them. The result is printable. */
mr_shell_text mr_shell_quote(const char *word);

/* A command line: `verb` and `options` are quoted already, and `operand` is any text. It has --db
 * unless the command would find `store_path` without. All but `verb` may be NULL.
 *
 * Put it last on its line, after a colon. Quotation marks around it would undo those within. */
mr_shell_text mr_hint(const char *store_path, const char *verb, const char *operand,
                      const char *options);

#endif
