/* Ctrl-C in a host, such as Python, that only notes the signal until control comes back to it. */
#include <signal.h>

#include "base/deadline.h"

static struct sigaction hosts;
static bool is_catching;

static void interrupt(int number, siginfo_t *info, void *context)
{
    mr_interrupt_set(true);
    if (hosts.sa_flags & SA_SIGINFO)
        hosts.sa_sigaction(number, info, context);
    else
        hosts.sa_handler(number);
}

bool mr_catch_interrupts(bool catching)
{
    const bool was_catching = is_catching;
    struct sigaction now;
    sigaction(SIGINT, NULL, &now);
    const bool is_ours = now.sa_sigaction == interrupt;
    if (!catching && is_ours)
        sigaction(SIGINT, &hosts, NULL);
    mr_interrupt_set(false);
    if (catching && !is_ours && now.sa_handler != SIG_DFL && now.sa_handler != SIG_IGN) {
        hosts = now;
        now.sa_sigaction = interrupt;
        now.sa_flags |= SA_SIGINFO;
        sigaction(SIGINT, &now, NULL);
    }
    is_catching = catching;
    return was_catching;
}
