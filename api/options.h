/* A job's options as text, under the names of its command's flags. The command line and the C API
 * both collect them here, so that each is read in one way. */
#ifndef MR_API_OPTIONS_H
#define MR_API_OPTIONS_H

#include "api/cases.h"
#include "import/arrays.h"

typedef struct mr_option_pair {
    const char *name;  /* without dashes */
    const char *value; /* "" for a flag */
} mr_option_pair;

/* Zero it to begin with. Whatever is read from it holds until it is cleared. */
struct mr_options {
    mr_option_pair *items;
    size_t count;
    const mr_observer *observer;
    mr_residents residents; /* of "runtime" or "resident" */
    mr_arena arena;

    /* What only the C API can give. Each is among the items too. */
    mr_tensor_map *arrays[2]; /* by mr_side */
    mr_function_runner function;
    mr_observer own_observer;
};

/* Also stops the resident runners. */
void mr_options_clear(mr_options *o);

bool mr_option_given(const mr_options *o, const char *option);
const char *mr_option(const mr_options *o, const char *option); /* NULL if not given */
const char *mr_option_at(const mr_options *o, const char *option, size_t index);

/* Every value of an option that repeats. */
mr_status mr_option_values(mr_strings *out, mr_options *o, const char *option, mr_error *err);

/* These leave *out alone if the option was not given. A real is 0 or more. */
mr_status mr_option_int(int64_t *out, const mr_options *o, const char *option, int64_t min,
                        int64_t max, mr_error *err);
mr_status mr_option_real(double *out, const mr_options *o, const char *option, mr_error *err);

/* Fails if both are given. */
mr_status mr_options_exclusive(const mr_options *o, const char *one, const char *other,
                               mr_error *err);

/* Reads --target, --dim and --shape. */
mr_status mr_options_load(mr_load_options *out, mr_options *o, mr_error *err);

/* Leaves *seed alone without --seed. Fails if --inputs is given too. */
mr_status mr_options_seed(uint64_t *seed, const mr_options *o, mr_error *err);

mr_status mr_options_stepping(mr_stepping *out, mr_options *o, mr_error *err);

/* --precision without a word on rtol, atol or the kind makes it measured. */
mr_status mr_options_tolerance(mr_tolerance *out, const mr_options *o, mr_error *err);

/* Leaves out->command NULL if there is neither --runtime nor --runner. */
mr_status mr_options_runner(mr_runner *out, mr_options *o, mr_error *err);

/* Reads those of the runner, --outputs, --emulate, and those of the engine. */
mr_status mr_options_executor(mr_executor *out, mr_options *o, mr_error *err);

/* All that the options say of these jobs. */
mr_status mr_options_record(mr_record_options *out, mr_executor *executor, mr_options *o,
                            mr_error *err);
mr_status mr_options_compare(mr_case_options *out, const mr_options *o, mr_error *err);
mr_status mr_options_verify(mr_verify_options *out, mr_options *o, mr_error *err);

#endif
