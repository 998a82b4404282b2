/* Keeping a job's outputs away from the files that it must not destroy. */
#ifndef MR_API_GUARD_H
#define MR_API_GUARD_H

#include "api/workspace.h"

/* A file, or some of the files in a folder. One with a NULL `path` is skipped. */
typedef struct mr_job_path {
    const char *path;
    const char *below; /* if `path` may be a folder: a glob(3) pattern for the files meant */
    bool is_model;     /* an output that is a model, and so may replace one */
} mr_job_path;

/* What a job reads besides the store, and what it writes or removes. Leave out what it lacks. */
typedef struct mr_job_files {
    const mr_loaded_model *loaded; /* stands for its file, its external data and its target file */
    mr_strings refs;               /* likewise, for models that are not loaded yet */
    const char *target;
    const char *runner; /* stands for the files that its words name */
    mr_strings rules;
    mr_job_path input;
    mr_job_path outputs[3];
} mr_job_files;

/* Fails if an output is, by any path or link, the store or its journal, an input, another output,
 * another store, or part of a model that it is not meant to replace. A job calls this before it
 * writes anything. */
mr_status mr_guard_outputs(const mr_workspace *workspace, const mr_job_files *job, mr_error *err);

/* Only the first of those tests, for one path. */
mr_status mr_guard_store(const mr_workspace *workspace, const char *path, mr_error *err);

#endif
