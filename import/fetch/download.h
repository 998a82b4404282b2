/* Models that are named by an address: http://, https:// or hf://[KIND/]OWNER/REPO[@REV]/PATH. */
#ifndef MR_IMPORT_FETCH_DOWNLOAD_H
#define MR_IMPORT_FETCH_DOWNLOAD_H

#include "base/arena.h"
#include "import/common/format.h"

typedef struct mr_download {
    const char *path;   /* of the model on disk, with its external data beside it */
    const char *name;   /* the default name for the model */
    const char *folder; /* temporary */
    mr_arena arena;
} mr_download;

/* Whether a source has the form SCHEME://..., and so is no path. */
bool mr_is_address(const char *source);

/* Fetches a model and its external data into a temporary folder. `sha256`, in hex or NULL, is
 * what the main file must hash to. On failure nothing is left to release. */
mr_status mr_download_model(mr_download *out, const char *address, const char *sha256,
                            mr_data_lister *list_data, const mr_observer *observer, mr_error *err);

/* Removes the folder. Call it after closing the model's source. A zeroed download is fine. */
void mr_download_free(mr_download *download);

/* Fails unless the file hashes to `sha256`, in hex. */
mr_status mr_check_sha256(const char *path, const char *sha256, mr_error *err);

#endif
