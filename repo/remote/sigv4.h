/* AWS Signature Version 4 for S3. libcurl can sign too, but versions 8.14 to 8.18 do so wrongly
 * when the query has a '+', as continuation tokens often do. */
#ifndef MR_REPO_REMOTE_SIGV4_H
#define MR_REPO_REMOTE_SIGV4_H

#include <curl/curl.h>
#include <stdbool.h>

typedef struct mr_signer {
    const char *key;
    const char *secret;
    const char *token; /* of a session, or NULL */
    const char *region;
} mr_signer;

/* Both return false when out of memory. */

bool mr_header_add(struct curl_slist **headers, const char *name, const char *value);

/* Signs a PUT of `body`, or with NULL a GET, and adds the headers for that. `url` has a path, and
 * is canonical: percent-encoded, with its parameters sorted. The headers so far are signed too, so
 * their names are in lower case, sorted, and before "host". */
bool mr_sigv4_sign(struct curl_slist **headers, const mr_signer *signer, const char *url,
                   const void *body, size_t size);

#endif
