/* What the functions of modelrepo.h share. Each only adapts a job that the command line calls too.
 */
#ifndef MR_API_PUBLIC_CALL_H
#define MR_API_PUBLIC_CALL_H

#include "api/options.h"
#include "base/locale.h"

/* The options that a function takes. "=" marks one with a value, and "*" one that also repeats. */
#define MR_TAKES_LOADING "target= dim* shape* "
#define MR_TAKES_LIMITS "threads= timeout= max-memory= "
#define MR_TAKES_RUNNER "runtime= runtime-option* runner= resident io= "
#define MR_TAKES_INPUTS "signature= inputs= seed= state* steps= "
#define MR_TAKES_RUNNING MR_TAKES_LIMITS MR_TAKES_INPUTS MR_TAKES_RUNNER "outputs= unverified "
#define MR_TAKES_TOLERANCES "rtol= atol= tolerance= precision= "

/* One call from the outside. It must not move once it has begun. Until it ends the thread has the C
 * locale, so callbacks go through MR_IN_HOST_LOCALE. */
typedef struct mr_public_call {
    mr_workspace workspace;
    mr_options *options;
    mr_loaded_model *loaded;
    mr_error cause; /* a job may write an error and then recover; the caller's is for failures */
    mr_options no_options;
} mr_public_call;

/* `store` and `options` may be NULL. End the call whether or not this succeeds. */
mr_status mr_public_begin(mr_public_call *call, mr_store *store, mr_options *options,
                          const char *takes);

/* As above, for a function that has up to two options as arguments. A NULL value is left out. */
mr_status mr_public_begin_for(mr_public_call *call, mr_store *store, const char *name,
                              const char *value, const char *other_name, const char *other_value);

/* Sets call->loaded. */
mr_status mr_public_load(mr_public_call *call, const char *ref, mr_accepts accepts);

/* Returns `status`. */
mr_status mr_public_end(mr_public_call *call, mr_status status, mr_error *err);

/* Hands the outcome of a case to a callback, which may be NULL. */
mr_status mr_public_give_case(const mr_suite_case *item, mr_case_callback *each, void *context,
                              mr_error *err);

#endif
