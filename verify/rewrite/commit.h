/* The last steps of a rewrite: showing that it kept the meaning, and making it a version. */
#ifndef MR_VERIFY_REWRITE_COMMIT_H
#define MR_VERIFY_REWRITE_COMMIT_H

#include "verify/model/loaded.h"

/* Runs the model on seeded inputs, emulates its target on `graph` with these effects, and fails
 * unless the outputs have the same bits. If the engine cannot run them, `*unproved` says why;
 * otherwise it is NULL. */
mr_status mr_prove_same(const char **unproved, mr_arena *arena, const mr_loaded_model *loaded,
                        const mr_graph *graph, const mr_effect *effects, mr_error *err);

/* Adds `graph` as a version of `model` that derives from the model and has its target, and
 * analyses it, in one change. */
mr_status mr_adopt(mr_version *out, const mr_loaded_model *loaded, const mr_graph *graph,
                   const char *model, mr_made_by made_by, mr_error *err);

#endif
