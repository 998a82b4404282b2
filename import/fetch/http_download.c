/* Fetching one file. Redirects are followed here and not by libcurl, so that where a token goes
 * does not depend on its version. Every attempt starts from the first address, since a redirect
 * may have expired, and asks for the bytes that are still missing. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/checked.h"
#include "import/fetch/http.h"

enum {
    MAX_REDIRECTS = 20,
    MAX_REDIRECT_BYTES = 1 << 20,
    HEADER_BYTES = 256
};

typedef struct response {
    char etag[HEADER_BYTES];
    char modified[HEADER_BYTES];
    char range[HEADER_BYTES];
} response;

typedef struct transfer {
    mr_http *http;
    const char *path;
    FILE *file;
    int64_t size_bytes;  /* in the file so far */
    int64_t total_bytes; /* -1 if the server has not said */
    response first;      /* that gave the start of the file */
    response last;
    bool accepted;     /* the last response's body belongs in the file */
    bool start_again;  /* it was a part of something else */
    mr_status failure; /* in a callback */
    mr_error *err;
} transfer;

static void keep_header(char *out, const char *name, const char *line, size_t size)
{
    size_t at = strlen(name);
    if (size < at || size - at >= HEADER_BYTES || strncasecmp(line, name, at) != 0)
        return;
    while (at < size && line[at] == ' ')
        at++;
    memcpy(out, line + at, size - at);
    out[size - at] = '\0';
    out[strcspn(out, "\r\n")] = '\0';
}

static size_t take_header(char *line, size_t one, size_t size, void *context)
{
    response *last = &((transfer *)context)->last;
    keep_header(last->etag, "ETag:", line, size);
    keep_header(last->modified, "Last-Modified:", line, size);
    keep_header(last->range, "Content-Range:", line, size);
    return one * size;
}

/* Whether a partial response goes on where the file stops, and is of the same content. */
static bool continues(transfer *t)
{
    const char *range = t->last.range;
    const char *slash = strchr(range, '/');
    if (strncasecmp(range, "bytes ", 6) != 0 || !slash)
        return false;
    const int64_t total = slash[1] == '*' ? t->total_bytes : strtoll(slash + 1, NULL, 10);
    if (t->size_bytes == 0)
        t->first = t->last;
    if (t->size_bytes == 0 || t->total_bytes < 0)
        t->total_bytes = total;
    return strtoll(range + 6, NULL, 10) == t->size_bytes && total == t->total_bytes &&
           strcmp(t->first.etag, t->last.etag) == 0 &&
           (*t->first.etag || strcmp(t->first.modified, t->last.modified) == 0);
}

static mr_status empty_file(transfer *t)
{
    t->size_bytes = 0;
    if (fseek(t->file, 0, SEEK_SET) != 0 || ftruncate(fileno(t->file), 0) != 0)
        return mr_fail_errno(t->err, "cannot write %s", t->path);
    return MR_OK;
}

static mr_status accept_body(transfer *t, long status)
{
    if (status == 206) {
        t->accepted = continues(t);
        t->start_again = !t->accepted;
        return MR_OK;
    }
    curl_off_t length = -1;
    curl_easy_getinfo(t->http->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    t->accepted = true;
    t->total_bytes = length;
    t->first = t->last;
    return empty_file(t);
}

/* Returning 0 ends the transfer, which is how a body that is of no use is left unread. */
static size_t take_body(char *bytes, size_t one, size_t size, void *context)
{
    transfer *t = context;
    long status = 0;
    curl_easy_getinfo(t->http->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 == 3) /* libcurl gives the new address only after the whole page */
        return t->http->moved_bytes < MAX_REDIRECT_BYTES ? size : 0;
    if (!t->accepted && status < 300)
        t->failure = accept_body(t, status);
    if (!t->accepted || t->failure != MR_OK)
        return 0;
    if (fwrite(bytes, one, size, t->file) != size) {
        t->failure = mr_fail_errno(t->err, "cannot write %s", t->path);
        return 0;
    }
    t->size_bytes += (int64_t)size;
    if (t->size_bytes != t->total_bytes)
        mr_progress(t->http->observer, t->http->task, t->size_bytes, t->total_bytes);
    return size;
}

static bool add_header(struct curl_slist **list, const char *name, const char *value)
{
    mr_text line = {0};
    mr_text_format(&line, "%s%s", name, value);
    struct curl_slist *longer = line.failed ? NULL : curl_slist_append(*list, line.bytes);
    mr_text_free(&line);
    *list = longer ? longer : *list;
    return longer != NULL;
}

static bool make_headers(struct curl_slist **list, const transfer *t, const char *token)
{
    char from[24];
    snprintf(from, sizeof from, "%" PRId64 "-", t->size_bytes);
    return (!token || add_header(list, "Authorization: Bearer ", token)) &&
           (t->size_bytes == 0 || add_header(list, "Range: bytes=", from));
}

static mr_status request(transfer *t, const char *url, const char *token)
{
    mr_http *http = t->http;
    MR_TRY(mr_http_prepare(http, url, t->err));
    t->last = (response){"", "", ""};
    t->accepted = false;
    struct curl_slist *headers = NULL;
    const bool failed = !make_headers(&headers, t, token) ||
                        curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, headers) ||
                        curl_easy_setopt(http->curl, CURLOPT_HEADERFUNCTION, take_header) ||
                        curl_easy_setopt(http->curl, CURLOPT_HEADERDATA, t) ||
                        curl_easy_setopt(http->curl, CURLOPT_WRITEFUNCTION, take_body) ||
                        curl_easy_setopt(http->curl, CURLOPT_WRITEDATA, t);
    mr_error why;
    mr_status status = failed ? mr_no_memory(&why) : mr_http_perform(http, &why);
    curl_slist_free_all(headers);
    MR_TRY(t->failure);
    if (status == MR_OK && !t->accepted && http->status < 300) /* a body of no bytes */
        MR_TRY(accept_body(t, http->status));
    if (status != MR_OK)
        *t->err = why;
    return status;
}

/* The length of "scheme://host:port". */
static size_t origin_length(const char *url)
{
    const char *slashes = strstr(url, "://");
    return slashes ? (size_t)(slashes + 3 - url) + strcspn(slashes + 3, "/?#") : strlen(url);
}

static bool same_origin(const char *a, const char *b)
{
    const size_t length = origin_length(a);
    return length == origin_length(b) && strncasecmp(a, b, length) == 0;
}

/* `url` moves along the redirects. */
static mr_status follow(mr_text *url, transfer *t, const char *token)
{
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        MR_TRY(mr_text_status(url, t->err));
        MR_TRY(request(t, url->bytes, token));
        if (t->http->status < 300)
            return MR_OK;
        const char *next = NULL;
        curl_easy_getinfo(t->http->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next)
            return mr_fail(t->err, MR_IO, "the server answered HTTP %ld with no usable address",
                           t->http->status);
        if (!same_origin(url->bytes, next))
            token = NULL;
        mr_text_clear(url);
        mr_text_add(url, next);
    }
    return mr_fail(t->err, MR_IO, "there are more than %d redirects", MAX_REDIRECTS);
}

static mr_status attempt(mr_text *final_url, transfer *t, const char *url, const char *token)
{
    mr_text_clear(final_url);
    mr_text_add(final_url, url);
    t->start_again = false;
    const mr_status status = follow(final_url, t, token);
    if (t->start_again || (t->http->status == 416 && t->size_bytes > 0)) {
        MR_TRY(empty_file(t));
        t->http->passing = true;
        return mr_fail(t->err, MR_IO, "the file changed on the server, or cannot be resumed");
    }
    MR_TRY(status);
    if (t->total_bytes < 0 || t->size_bytes == t->total_bytes)
        return MR_OK;
    t->http->passing = true;
    return mr_fail(t->err, MR_IO,
                   "the download is truncated: %" PRId64 " of %" PRId64 " bytes came",
                   t->size_bytes, t->total_bytes);
}

mr_status mr_http_download(mr_text *final_url, mr_http *http, const char *url, const char *token,
                           const char *path, mr_error *err)
{
    transfer t = {.http = http, .path = path, .total_bytes = -1, .err = err};
    t.file = fopen(path, "wbe");
    if (!t.file)
        return mr_fail_errno(err, "cannot write %s", path);

    /* An attempt that gets further than any before it is not counted as a failure. */
    int64_t furthest = 0;
    int failures = 0;
    mr_status status;
    while ((status = attempt(final_url, &t, url, token)) != MR_OK) {
        failures = t.size_bytes > furthest ? 0 : failures + 1;
        furthest = mr_max(furthest, t.size_bytes);
        if (t.failure != MR_OK || !mr_http_wait_to_retry(http, failures))
            break;
    }
    if (fclose(t.file) != 0 && status == MR_OK)
        status = mr_fail_errno(err, "cannot write %s", path);
    if (furthest > 0 || t.size_bytes > 0)
        mr_progress(http->observer, http->task, t.size_bytes, t.size_bytes);
    return status;
}
