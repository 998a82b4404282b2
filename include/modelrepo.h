/* modelrepo: find, repair and verify in-place hazards in neural network models.
 *
 * Link with `pkg-config --cflags --libs modelrepo`. Each function runs the same code as the command
 * of its name, with that command's defaults. A REF is "name", "name:3", "name@tag" or the start of
 * a digest, and never a file; a TARGET is a target's name or a target file.
 *
 * Functions take their results first, any of which may be NULL, and an mr_error last, which is
 * written only on failure. A call that fails adds no version and no case. An
 * output path that leads to the store, by any name or link, fails with MR_INVALID. The library
 * never prints or exits. Use a store from one thread at a time; any number may be open on one file.
 *
 * The library fills structs that it lends to a callback, and may append members to those. */
#ifndef MODELREPO_H
#define MODELREPO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define MR_API __attribute__((visibility("default")))
#else
#define MR_API
#endif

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

typedef struct mr_store mr_store;

/* One version of a model. */
typedef struct mr_ref {
    char text[320]; /* "name:3", which is a REF */
    int64_t version;
} mr_ref;

/* A hazard, as `modelrepo check` reports it. */
typedef struct mr_hazard_info {
    const char *kind;   /* "stale-read" */
    const char *node;   /* the writer; "" if a memory plan misplaces an input or a weight */
    const char *op;     /* its operator, or "" */
    int position;       /* its place in execution order, or -1 */
    const char *tensor; /* the operand that it overwrites, or the tensor that a plan misplaces */
    const char *victim; /* the damaged tensor: the same, or one that shares its bytes */
    const char *reader; /* the first node that needs the victim; NULL if it is no node */
    bool certain;       /* false if it rests on an unknown shape */
} mr_hazard_info;

/* The result of verifying one case. */
typedef struct mr_case_info {
    const char *name;
    bool passed;
    double max_error;   /* negative if no values could be compared */
    const char *report; /* a line for each thing that is wrong; "" if it passed */
} mr_case_info;

/* What a callback is given holds until it returns. */
typedef void mr_notice_callback(void *context, const char *message);
typedef void mr_hazard_callback(void *context, const mr_hazard_info *hazard);
typedef void mr_case_callback(void *context, const mr_case_info *result);

/* With `create`, a missing file is made, and is kept once something is stored in it. */
MR_API mr_status mr_store_open(mr_store **out, const char *path, bool create, mr_error *err);

/* Accepts NULL. */
MR_API void mr_store_close(mr_store *store);

/* Notices, such as a dimension being taken as 1, are dropped unless a callback is set. */
MR_API void mr_store_on_notice(mr_store *store, mr_notice_callback *callback, void *context);

/* `source` is a model file, a test folder or an address. `name` and `target` are NULL for the
 * source's own. Hazards are no failure. */
MR_API mr_status mr_store_import(mr_ref *out, mr_store *store, const char *source, const char *name,
                                 const char *target, mr_error *err);

/* Counts the hazards, those of a memory plan in the model's file included, and calls `each`, if it
 * is not NULL, for every one. `target` is NULL for the version's own. Each part of the model that
 * was not checked draws a notice, here and from import and fix. One that is known to hold hazards
 * also counts as a hazard of the kind "not-checked". */
MR_API mr_status mr_store_check(size_t *hazard_count, mr_store *store, const char *ref,
                                const char *target, mr_hazard_callback *each, void *context,
                                mr_error *err);

/* Gives a version without hazards, which is `ref` itself if that needs no change. Fails with
 * MR_UNVERIFIED if no copy repairs one of them. `target` is NULL for the version's own. */
MR_API mr_status mr_store_fix(mr_ref *out, size_t *copy_count, mr_store *store, const char *ref,
                              const char *target, mr_error *err);

/* Runs a version from one tensor file to another. `inputs_path` is NULL for seeded inputs. This and
 * the next two fail with MR_UNVERIFIED if they would have to execute a version with hazards. */
MR_API mr_status mr_store_run(mr_store *store, const char *ref, const char *inputs_path,
                              const char *outputs_path, mr_error *err);

/* Stores a case with the engine's outputs. `case_name` is NULL for "default", and `inputs_path` for
 * the case's earlier inputs or else seeded ones. */
MR_API mr_status mr_store_record(mr_store *store, const char *ref, const char *case_name,
                                 const char *inputs_path, mr_error *err);

/* Verifies every case of a version with the engine, or with the command `runner` if that is not
 * NULL (with .npz files, as for --runner). A mismatch is no failure, but having no case is
 * MR_NOT_FOUND. A case that cannot be run fails the call, once the others are verified and their
 * results kept. */
MR_API mr_status mr_store_verify(size_t *failed_count, mr_store *store, const char *ref,
                                 const char *runner, mr_case_callback *each, void *context,
                                 mr_error *err);

/* Writes a version in the format that it came in. A rewritten version of a format that can only be
 * read fails with MR_UNSUPPORTED. */
MR_API mr_status mr_store_export(mr_store *store, const char *ref, const char *path, mr_error *err);

#ifdef __cplusplus
}
#endif

#endif
