/* modelrepo: find, repair and verify in-place hazards in neural network models.
 *
 * Link with `pkg-config --cflags --libs modelrepo`. Each function runs the same code as the command
 * of its name, with that command's defaults unless it is given options. A REF is "name", "name:3",
 * "name@tag" or the start of a digest, and never a file; a MODEL is a REF or a model file; a TARGET
 * is a target's name or a target file.
 *
 * Functions take their results first, any of which may be NULL, and an mr_error last, which is
 * written only on failure. A call that fails adds no version and no case. An
 * output path that leads to the store, by any name or link, fails with MR_INVALID. The library
 * never prints or exits, and ignores the locale. Use a store from one thread at a time; any number
 * may be open on one file.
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

#define MR_VERSION "0.2.0"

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
    double max_error;     /* negative if no values could be compared */
    const char *report;   /* a line for each thing that is wrong, or that makes a pass doubtful */
    const char *model;    /* "name:3", or the file */
    const char *summary;  /* what `modelrepo verify` prints after the case's name */
    const char *verdict;  /* "identical", "rounding", "reduced-precision", "wrong" or NULL */
    double noise_ratio;   /* if there is a verdict */
    const char *culprit;  /* the node that adds error of its own, or NULL */
    const char *override; /* the options that replaced the case's tolerance, or NULL */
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

/* Arrays in memory. */

/* Dense, row-major, and aligned for its type. Its members are fixed, as it is passed in C arrays.
 */
typedef struct mr_ndarray {
    const char *name;  /* NULL for the input or output at the same position */
    const char *dtype; /* NumPy's name for it: "float32", "int64", "bool" */
    int rank;
    const int64_t *dims;
    const void *data;
    size_t size_bytes;
} mr_ndarray;

typedef struct mr_ndarrays {
    const mr_ndarray *items;
    size_t count;
} mr_ndarrays;

/* A runtime in this process. It sets `*outputs` to arrays that hold until it is called again or the
 * job ends. MR_INVALID fails the case, and MR_INTERRUPTED ends the job. To find a culprit it is
 * also given parts of the model, where any failure only leaves that part unjudged. */
typedef mr_status mr_runtime_callback(mr_ndarrays *outputs, void *context, const char *model_path,
                                      const mr_ndarrays *inputs, mr_error *err);

/* Options. Each function below lists those that it takes, refuses others, and accepts NULL. */

typedef struct mr_options mr_options;

MR_API mr_status mr_options_new(mr_options **out, mr_error *err);

/* Ends the runtimes that were kept running for jobs with these options. Accepts NULL. */
MR_API void mr_options_free(mr_options *options);

/* Adds the command's flag --NAME VALUE, as in ("dim", "batch=2"); `value` is NULL if it takes none.
 * Copies both. */
MR_API mr_status mr_options_add(mr_options *options, const char *name, const char *value,
                                mr_error *err);

/* Gives the option "inputs" or "outputs" as arrays, whose data must outlive its use. */
MR_API mr_status mr_options_add_arrays(mr_options *options, const char *name,
                                       const mr_ndarrays *arrays, mr_error *err);

/* Gives the option "runtime" as a function. `name` stands for it in the store. */
MR_API mr_status mr_options_add_runtime(mr_options *options, const char *name,
                                        mr_runtime_callback *runtime, void *context, mr_error *err);

/* Takes the notices of jobs with these options, in place of the store's callback. */
MR_API void mr_options_on_notice(mr_options *options, mr_notice_callback *callback, void *context);

/* The jobs above, with options. `store` may be NULL where the model is a file.
 *
 * "Loading" is target, dim and shape. "Limits" are threads, timeout and max-memory. "Running" is
 * those and signature, inputs, seed, state, steps, outputs, runtime, runtime-option, runner,
 * resident, io and unverified. "Tolerances" are rtol, atol, tolerance and precision. */

/* Takes loading, name and sha256. */
MR_API mr_status mr_import_with(mr_ref *out, mr_store *store, const char *source,
                                mr_options *options, mr_error *err);

/* Takes loading. */
MR_API mr_status mr_check_with(size_t *hazard_count, mr_store *store, const char *model,
                               mr_options *options, mr_hazard_callback *each, void *context,
                               mr_error *err);

/* Takes loading. */
MR_API mr_status mr_fix_with(mr_ref *out, size_t *copy_count, mr_store *store, const char *ref,
                             mr_options *options, mr_error *err);

/* Takes loading, running, tolerances, case and layers. */
MR_API mr_status mr_record_with(mr_store *store, const char *ref, mr_options *options,
                                mr_error *err);

/* Takes loading, running, tolerances, case, exact, emulate and junit. `model` is NULL for the
 * latest version of every model. */
MR_API mr_status mr_verify_with(size_t *failed_count, mr_store *store, const char *model,
                                mr_options *options, mr_case_callback *each, void *context,
                                mr_error *err);

/* Sessions: a model that is loaded once and run on the caller's memory, by one thread at a time. */

typedef struct mr_model_session mr_model_session;

/* Takes loading, limits, signature and unverified. Fails with MR_UNVERIFIED as mr_store_run does,
 * except that an ONNX file is held to a target only if one is named. It needs neither `store` nor
 * `options` afterwards. A run reads the weights that it needs, and fails if the model's file has
 * been written to. */
MR_API mr_status mr_model_session_open(mr_model_session **out, mr_store *store, const char *model,
                                       mr_options *options, mr_error *err);

/* Accepts NULL. */
MR_API void mr_model_session_close(mr_model_session *session);

/* Lends what the model declares, without data. An unknown rank or dimension is -1. */
MR_API void mr_model_session_describe(mr_ndarrays *inputs, mr_ndarrays *outputs,
                                      const mr_model_session *session);

/* Reads the inputs where they are, unless one has to be converted, and lends the outputs until the
 * next run has ended. */
MR_API mr_status mr_model_session_run(mr_ndarrays *outputs, mr_model_session *session,
                                      const mr_ndarrays *inputs, mr_error *err);

/* State inside the model carries over from run to run, until this makes it start fresh. */
MR_API void mr_model_session_reset(mr_model_session *session);

/* Reading cases, for a test that runs them itself. */

typedef struct mr_stored_case {
    const char *model;     /* "name:3" */
    const char *extension; /* of the model's file: ".onnx" */
    const char *name;
    int64_t sample_count;  /* or steps; 1 for a single run */
    const char *signature; /* the model's entry point; NULL for its first */
} mr_stored_case;

typedef void mr_stored_case_callback(void *context, const mr_stored_case *item);
typedef void mr_sample_callback(void *context, const mr_ndarrays *inputs,
                                const mr_ndarrays *references);

/* Lists the cases of a version, or with NULL those of the latest version of every model, where a
 * model without cases draws a notice. */
MR_API mr_status mr_store_cases(mr_store *store, const char *ref, mr_stored_case_callback *each,
                                void *context, mr_error *err);

/* Gives one sample, counted from 0. The inputs of a step include the reference's state. If the
 * state is inside the model, a step after the first is MR_UNSUPPORTED. */
MR_API mr_status mr_store_read_sample(mr_store *store, const char *ref, const char *case_name,
                                      int64_t sample, mr_sample_callback *take, void *context,
                                      mr_error *err);

/* Holds the option "outputs" to one sample's references, as verify does, and stores no result.
 * Also takes limits, tolerances and exact. */
MR_API mr_status mr_store_verify_sample(mr_store *store, const char *ref, const char *case_name,
                                        int64_t sample, mr_options *options, mr_case_callback *take,
                                        void *context, mr_error *err);

/* SQL. */

typedef enum mr_sql_type {
    MR_SQL_INTEGER = 1,
    MR_SQL_REAL,
    MR_SQL_TEXT,
    MR_SQL_BLOB,
    MR_SQL_NULL
} mr_sql_type;

/* Its members are fixed, as it is passed in C arrays. */
typedef struct mr_sql_value {
    mr_sql_type type;
    int64_t integer;
    double real;
    const void *bytes; /* of text or a blob */
    size_t size_bytes;
} mr_sql_value;

typedef void mr_row_callback(void *context, const char *const *columns, const mr_sql_value *values,
                             size_t count);

/* Runs one statement that only reads, with a value for each of its parameters and no time-out.
 * `each` must not use the store. */
MR_API mr_status mr_store_sql(mr_store *store, const char *query, const mr_sql_value *parameters,
                              size_t parameter_count, mr_row_callback *each, void *context,
                              mr_error *err);

/* While `catching`, Ctrl-C also ends every job in the process with MR_INTERRUPTED. This is for
 * hosts whose own SIGINT handler, which still runs, only sets a flag; without a handler it does
 * nothing. Each call forgets an earlier Ctrl-C, and returns whether it was catching. Call it from
 * one thread. */
MR_API bool mr_catch_interrupts(bool catching);

#ifdef __cplusplus
}
#endif

#endif
