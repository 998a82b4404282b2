/* Importing: storing and analysing a model, with its test data, repair and reference if asked
 * for, as one change to the store. */
#ifndef MR_API_IMPORT_H
#define MR_API_IMPORT_H

#include "verify/rewrite/fix.h"

typedef struct mr_import_spec {
    const char *source; /* a file, a test folder or an address */
    const char *name;   /* NULL for the source's own */
    const char *sha256; /* in hex, or NULL */
    mr_load_options options;
    bool fix;
    bool record;
} mr_import_spec;

/* Free it with mr_import_free, whether or not the call succeeded. */
typedef struct mr_import {
    mr_loaded_model *loaded; /* the imported version, read back from the store and analysed */
    bool added;              /* false if the store had it already */
    size_t data_set_count;
    mr_rewrite fix;
    bool recorded;

    /* The engine would not record the version, for its hazards (MR_UNVERIFIED) or its operators
     * (MR_UNSUPPORTED). The import stands. */
    mr_status refused;
    mr_error refusal;
} mr_import;

mr_status mr_import_model(mr_import *out, mr_store *store, const mr_import_spec *spec,
                          mr_error *err);
void mr_import_free(mr_import *import);

#endif
