/* The library reads and writes numbers as C does, whatever locale the program around it has set. A
 * decimal comma would otherwise turn a stored "0.5" into 0. */
#ifndef MR_BASE_LOCALE_H
#define MR_BASE_LOCALE_H

#include <stdbool.h>

/* Gives this thread the C locale. */
void mr_locale_enter(void);

/* Gives it back the one that it had. False if it had not entered. */
bool mr_locale_leave(void);

/* Runs a statement that calls back into the program, in that program's locale. */
#define MR_IN_HOST_LOCALE(statement)                \
    do {                                            \
        const bool had_entered = mr_locale_leave(); \
        statement;                                  \
        if (had_entered)                            \
            mr_locale_enter();                      \
    } while (0)

#endif
