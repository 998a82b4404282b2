/* modelrepo: find, repair and verify in-place hazards in neural network models. */
#ifndef MODELREPO_H
#define MODELREPO_H

#define MR_VERSION "0.1.0"

/* Why a call failed. A hazard or a mismatch is a result, not a failure. */
typedef enum mr_status {
    MR_OK = 0,
    MR_INVALID,     /* a file, name or argument is not what it must be */
    MR_UNSUPPORTED, /* valid, but modelrepo cannot do it */
    MR_NOT_FOUND,   /* no such file, model, version, tag or tensor */
    MR_IO,          /* the disk, the network or SQLite failed */
    MR_NO_MEMORY,
    MR_LIMIT,      /* past a documented limit on size, memory or time */
    MR_DAMAGED,    /* stored content no longer matches its digest */
    MR_UNVERIFIED, /* asked to execute a version that has hazards */
    MR_INTERRUPTED
} mr_status;

/* Filled in by a call that fails: one message that names the cause. */
typedef struct mr_error {
    char message[2048];
} mr_error;

#endif
