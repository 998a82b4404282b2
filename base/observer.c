#include "base/observer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/locale.h"

void mr_notice(const mr_observer *observer, const char *format, ...)
{
    if (!observer || !observer->notice)
        return;
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    MR_IN_HOST_LOCALE(observer->notice(observer->context, message));
}

void mr_progress(const mr_observer *observer, const char *task, int64_t done, int64_t total)
{
    if (observer && observer->progress)
        observer->progress(observer->context, task, done, total);
}
