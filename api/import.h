/* Importing: storing and analysing a model, with its test data, repair and reference if asked
 * for, as one change to the store. */
#ifndef MR_API_IMPORT_H
#define MR_API_IMPORT_H

#include "verify/rewrite/fix.h"

typedef struct mr_import_options {
    const char *source; /* a file, a test folder or an address */
    const char *name;   /* NULL for the source's own */
    const char *sha256; /* in hex, or NULL */
    mr_load_options load;
    bool fix;
    bool record;
} mr_import_options;

/* Free it with mr_import_result_free, whether or not the call succeeded. */
typedef struct mr_import_result {
    mr_loaded_model *loaded; /* the imported version, read back from the store and analysed */
    bool added;              /* false if the store had it already */
    size_t data_set_count;
    mr_rewrite fix;
    mr_version version;  /* the repaired version if there is one, else the imported */
    size_t hazard_count; /* of that version */
    bool recorded;
    mr_error warning; /* "", or the notice that it looks like another model than its name had */

    /* The engine would not record the version, for its hazards (MR_UNVERIFIED) or its operators
     * (MR_UNSUPPORTED). The import stands. */
    mr_status refused;
    mr_error refusal;
} mr_import_result;

mr_status mr_import(mr_import_result *out, mr_store *store, const mr_import_options *spec,
                    mr_error *err);
void mr_import_result_free(mr_import_result *import);

#endif
