/* A loaded model is what a command works on: a stored version or a model file, under a target and
 * bindings that may hold for this command alone. */
#ifndef MR_VERIFY_MODEL_LOADED_H
#define MR_VERIFY_MODEL_LOADED_H

#include "base/hint.h"
#include "import/test_folder.h"
#include "verify/model/gaps.h"

/* Zeroed options keep what the version has. */
typedef struct mr_load_options {
    const char *target; /* a name or a path */
    const mr_binding *bindings;
    size_t binding_count;
    const mr_observer *observer;
    const char *signature; /* for mr_loaded_choose_entry, which mr_workspace_load calls */
} mr_load_options;

typedef struct mr_loaded_model {
    mr_store *store;    /* borrowed; NULL for a model file */
    mr_version version; /* for a file only `model` is set, and `number` is 1 */
    const char *label;  /* "name:3", or the file's path */
    mr_graph *graph;    /* inferred, with the bindings of the options */
    mr_target *target;
    bool rebound; /* the options bound dimensions, so the stored shapes do not hold */

    /* Set if an entry point other than the first was chosen, of which `graph` is then a clone. */
    const char *signature;
    mr_graph *whole;

    /* How it was asked for, which hints repeat. */
    const char *store_path;    /* borrowed; may be NULL */
    const char *given_target;  /* NULL if it has its own */
    const char *given_options; /* --target, --dim and --shape, quoted for a shell */

    /* Set by mr_loaded_analyse. The analysis may be in a scratch store. */
    mr_analysis analysis;
    mr_hazard *hazards;
    size_t hazard_count;
    size_t plan_fault_count; /* the last of them, which are faults of the plan in its file */
    const char *plan_name;   /* NULL if it has no such plan */
    mr_gaps gaps;

    /* Of a model file, which has data sets if it was named by its test folder. */
    mr_source source;
    mr_test_folder folder;

    mr_arena arena;
} mr_loaded_model;

mr_status mr_loaded_open(mr_loaded_model **out, mr_store *store, const mr_version *version,
                         const mr_load_options *options, mr_error *err);

/* Opens a model file or an ONNX test folder. `store` may be NULL; it serves only to find added
 * targets. */
mr_status mr_loaded_open_file(mr_loaded_model **out, mr_store *store, const char *path,
                              const mr_load_options *options, mr_error *err);

/* The graph with all entry points, which is the one that is analysed and exported. */
static inline const mr_graph *mr_loaded_whole(const mr_loaded_model *loaded)
{
    return loaded->whole ? loaded->whole : loaded->graph;
}

/* The model with `graph`, which is its own or a rewrite of that. */
mr_model_view mr_loaded_view(const mr_loaded_model *loaded, const mr_graph *graph);

/* Finds the hazards, once. With `remember`, a writable store keeps the analysis of another target
 * for the hazards_by_target view. */
mr_status mr_loaded_analyse(mr_loaded_model *loaded, bool remember, mr_error *err);

/* What to give as its number of hazards, once it is analysed: its rows in the view `hazards`. */
static inline size_t mr_loaded_hazard_total(const mr_loaded_model *loaded)
{
    return loaded->hazard_count + mr_gaps_with_hazards(&loaded->gaps);
}

/* Fails with MR_UNVERIFIED if there are hazards, naming them. Advice is for the caller to add. */
mr_status mr_loaded_require_verified(mr_loaded_model *loaded, mr_error *err);

/* The command that repairs the model as it was loaded. */
mr_shell_text mr_loaded_repair_hint(const mr_loaded_model *loaded);

void mr_loaded_close(mr_loaded_model *loaded);

#endif
