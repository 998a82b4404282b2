/* HTTP and HTTPS through libcurl, with proxies and certificates as the environment names them. */
#ifndef MR_IMPORT_FETCH_HTTP_H
#define MR_IMPORT_FETCH_HTTP_H

#include <curl/curl.h>

#include "base/observer.h"
#include "base/text.h"

/* One connection's worth of state. Set `observer` and `task` if progress is to be shown, and zero
 * the rest. */
typedef struct mr_http {
    CURL *curl;
    const mr_observer *observer;
    const char *task;
    double stall_seconds;
    double active_at;    /* when a byte last moved */
    int64_t moved_bytes; /* in this request */
    long status;         /* of its response; 0 if there was none */
    bool passing;        /* its failure may go away if the request is repeated */
    char reason[CURL_ERROR_SIZE];
} mr_http;

/* Readies `http->curl` for a request that follows no redirect, speaks only HTTP or HTTPS, and
 * gives up on a stall or an interrupt. The caller may then set more options. */
mr_status mr_http_prepare(mr_http *http, const char *url, mr_error *err);

/* Makes the request. Fails if the transfer does, or if the status is 400 or more. */
mr_status mr_http_perform(mr_http *http, mr_error *err);

/* A header of the last response, or "". It holds until the next call. */
const char *mr_http_header(const mr_http *http, const char *name);

/* After a failure, which is the n-th in a row: waits and returns true if it is worth repeating.
 * Retry-After and RateLimit are obeyed for up to five minutes, and a longer wait is a failure. */
bool mr_http_wait_to_retry(const mr_http *http, int failures);

void mr_http_close(mr_http *http);

/* Fetches `url` into a new file, following redirects and resuming after failures. `token`, unless
 * NULL, goes as a bearer token to the scheme, host and port of `url` and to no other. `final_url`
 * is set to where the redirects led. */
mr_status mr_http_download(mr_text *final_url, mr_http *http, const char *url, const char *token,
                           const char *path, mr_error *err);

/* Appends an address without its password and query, which may be secret. */
void mr_url_add_public(mr_text *out, const char *url);

#endif
