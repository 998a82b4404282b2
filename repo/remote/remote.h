/* A remote is a place that holds files by key: a folder, an S3 prefix or a read-only address.
 * docs/sharing.md describes what is kept there. */
#ifndef MR_REPO_REMOTE_REMOTE_H
#define MR_REPO_REMOTE_REMOTE_H

#include "base/map.h"
#include "import/fetch/http.h"

/* The one file of a remote that changes, so that no cache may keep it. */
#define MR_REMOTE_INDEX "modelrepo.json"

typedef struct mr_remote mr_remote;

/* The files of one folder of a remote. */
typedef struct mr_listing {
    const char **names;
    size_t count;
    mr_map sizes; /* by name, to int64_t */
    mr_arena arena;
} mr_listing;

/* Several threads may call these at once, each with an `http` of its own. */
typedef struct mr_backend {
    /* Appends the file, of at most `limit_bytes`. MR_NOT_FOUND if it is absent. */
    mr_status (*get)(mr_text *out, const mr_remote *remote, mr_http *http, const char *key,
                     size_t limit_bytes, mr_error *err);
    /* The file appears whole or not at all. These two are NULL for a read-only remote. */
    mr_status (*put)(const mr_remote *remote, mr_http *http, const char *key, const void *bytes,
                     size_t size, mr_error *err);
    mr_status (*list)(mr_listing *out, const mr_remote *remote, mr_http *http, const char *folder,
                      mr_error *err);
} mr_backend;

struct mr_remote {
    const mr_backend *backend;
    const char *label; /* for messages; it holds no secret */
    const char *base;  /* the folder or web address, without a last slash */
    const char *query; /* of a web address, with its '?', or "" */
    struct mr_bucket *bucket;
    mr_http http; /* for the calling thread */
    mr_arena arena;
};

/* Does no I/O. Close the remote whether or not this succeeds. */
mr_status mr_remote_open(mr_remote *out, const char *address, mr_error *err);
void mr_remote_close(mr_remote *remote);

/* For the backends. */

mr_status mr_listing_add(mr_listing *listing, const char *name, size_t length, int64_t size_bytes,
                         mr_error *err);

/* Makes the request that `http` is prepared for, once, and puts the answer in `out`. */
mr_status mr_remote_request(mr_text *out, mr_http *http, size_t limit_bytes, mr_error *err);

mr_status mr_s3_open(mr_remote *remote, const char *address, mr_error *err);

#endif
