/* Making the n-th call to SQLite's file system, or the n-th allocation, fail. */
#ifndef MR_TESTS_FAULTS_H
#define MR_TESTS_FAULTS_H

#include <stdbool.h>

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_IO_ONCE,       /* one call fails */
    FAULT_IO_FOR_GOOD,   /* it and all later calls fail, and a write that fails is half done */
    FAULT_DISK_FULL,     /* writes fail from the n-th write on */
    FAULT_KILL,          /* SIGKILL in place of a call that changes a file */
    FAULT_SQLITE_MEMORY, /* one of SQLite's allocations fails */
    FAULT_OWN_MEMORY     /* for a program that wraps malloc to ask fault_strikes about */
} fault_kind;

/* Before any other use of SQLite. From then on nothing is really synced. */
void fault_install(void);

/* Counts calls of that kind from 0; the one numbered `at` fails, and none if that is negative. */
void fault_arm(fault_kind kind, long at);

/* Gives the number of calls that were counted. */
long fault_disarm(void);

/* Counts one call, and says whether it must fail. */
bool fault_strikes(fault_kind kind);

#endif
