/* Storing part of a version as a model of its own, chosen by names. */
#ifndef MR_API_EXTRACT_H
#define MR_API_EXTRACT_H

#include "verify/model/loaded.h"

/* The lists are as in mr_cut (verify/rewrite/extract.h). Each item is a name, or several with
 * commas between them. */
typedef struct mr_extract_options {
    const char *name; /* of the new model */
    mr_strings from;
    mr_strings to;
    mr_strings nodes;
} mr_extract_options;

/* Gives the new version, analysed. The caller closes it, whether or not the call succeeded. */
mr_status mr_extract(mr_loaded_model **out, mr_loaded_model *loaded,
                     const mr_extract_options *options, mr_error *err);

#endif
