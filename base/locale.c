#include "base/locale.h"

#include <locale.h>

static _Thread_local locale_t hosts;

/* For "C", newlocale gives an object that is built in, and so neither allocates nor fails. */
void mr_locale_enter(void)
{
    if (!hosts)
        hosts = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

bool mr_locale_leave(void)
{
    if (!hosts)
        return false;
    freelocale(uselocale(hosts));
    hosts = (locale_t)0;
    return true;
}
