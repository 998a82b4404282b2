/* S3, signed by libcurl. Credentials are read from the environment for each request and kept
 * nowhere. Without any, requests are anonymous. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/markup.h"
#include "base/sha256.h"
#include "repo/remote/remote.h"

enum {
    PAGE_BYTES = 16 << 20
};

/* The first of two variables that is set and not empty. */
static const char *setting(const char *name, const char *other, const char *otherwise)
{
    const char *value = getenv(name);
    if (!value || !*value)
        value = other ? getenv(other) : NULL;
    return value && *value ? value : otherwise;
}

static const char *region(void)
{
    return setting("AWS_REGION", "AWS_DEFAULT_REGION", "us-east-1");
}

/* The text of the first element `tag` in `xml`, or NULL. It ends at the next '<'. */
static const char *element(const char *xml, const char *tag)
{
    const char *found = strstr(xml, tag);
    return found ? found + strlen(tag) : NULL;
}

static bool add_header(struct curl_slist **headers, const char *name, const char *value)
{
    mr_text line = {0};
    mr_text_format(&line, "%s: %.*s", name, (int)strcspn(value, "\r\n"), value);
    struct curl_slist *longer = line.failed ? NULL : curl_slist_append(*headers, line.bytes);
    mr_text_free(&line);
    *headers = longer ? longer : *headers;
    return longer != NULL;
}

static bool sign(CURL *curl, struct curl_slist **headers, const void *body, size_t size)
{
    const char *key = setting("AWS_ACCESS_KEY_ID", NULL, NULL);
    const char *token = setting("AWS_SESSION_TOKEN", NULL, NULL);
    if (!key)
        return true;
    mr_hex hex;
    mr_hex_of(hex, body ? body : "", size);
    char provider[128];
    snprintf(provider, sizeof provider, "aws:amz:%s:s3", region());
    return add_header(headers, "x-amz-content-sha256", hex) &&
           (!token || add_header(headers, "x-amz-security-token", token)) &&
           !curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, provider) &&
           !curl_easy_setopt(curl, CURLOPT_USERNAME, key) &&
           !curl_easy_setopt(curl, CURLOPT_PASSWORD, setting("AWS_SECRET_ACCESS_KEY", NULL, ""));
}

/* An error's page may quote the credentials, so only its code is passed on. */
static mr_status explain(mr_status status, const mr_text *page, mr_error *err)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const char *code = element(mr_text_string(page), "<Code>");
    if (!code)
        return status;
    const bool anonymous = strncmp(code, "AccessDenied", strlen("AccessDenied")) == 0 &&
                           !setting("AWS_ACCESS_KEY_ID", NULL, NULL);
    const bool no_bucket = strncmp(code, "NoSuchBucket", strlen("NoSuchBucket")) == 0;
    return mr_fail(err, no_bucket ? MR_IO : status, "%s: %.*s%s", err->message,
                   (int)strspn(code, letters), code,
                   anonymous ? "; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" : "");
}

/* A PUT if there is a body. Frees `url`. */
static mr_status request(mr_text *out, mr_http *http, mr_text *url, const void *body, size_t size,
                         size_t limit_bytes, mr_error *err)
{
    mr_status status = url->failed ? mr_no_memory(err) : mr_http_prepare(http, url->bytes, err);
    mr_text_free(url);
    MR_TRY(status);
    CURL *curl = http->curl;
    const char *ca_bundle = setting("AWS_CA_BUNDLE", NULL, NULL);
    struct curl_slist *headers = NULL;
    bool ready = sign(curl, &headers, body, size) &&
                 !(ca_bundle && curl_easy_setopt(curl, CURLOPT_CAINFO, ca_bundle));
    if (body)
        ready = ready && add_header(&headers, "Content-Type", "application/octet-stream") &&
                !curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT") &&
                !curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size) &&
                !curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    ready = ready && !curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    status = ready ? mr_remote_request(out, http, limit_bytes, err) : mr_no_memory(err);
    curl_slist_free_all(headers);
    return status != MR_OK && http->status >= 300 ? explain(status, out, err) : status;
}

static mr_status s3_get(mr_text *out, const mr_remote *remote, mr_http *http, const char *key,
                        size_t limit_bytes, mr_error *err)
{
    mr_text url = {0};
    mr_text_format(&url, "%s/%s%s", remote->base, remote->prefix, key);
    return request(out, http, &url, NULL, 0, limit_bytes, err);
}

static mr_status s3_put(const mr_remote *remote, mr_http *http, const char *key, const void *bytes,
                        size_t size, mr_error *err)
{
    mr_text url = {0};
    mr_text page = {0};
    mr_text_format(&url, "%s/%s%s", remote->base, remote->prefix, key);
    const mr_status status = request(&page, http, &url, bytes ? bytes : "", size, PAGE_BYTES, err);
    mr_text_free(&page);
    return status;
}

/* Appends a percent-encoded path as the value of a query, in which slashes are encoded too. */
static void add_value(mr_text *url, const char *path)
{
    for (; *path; path++)
        mr_text_append(url, *path == '/' ? "%2F" : path, *path == '/' ? 3 : 1);
}

/* Appends the text of an element with its entities resolved, percent-encoded. */
static void add_element(mr_text *out, const char *text)
{
    static const char *const entities[][2] = {{"&amp;", "&"},   {"&lt;", "<"},   {"&gt;", ">"},
                                              {"&quot;", "\""}, {"&#34;", "\""}, {"&apos;", "'"},
                                              {"&#39;", "'"}};
    while (*text && *text != '<') {
        size_t i = 0;
        while (i < MR_COUNT(entities) && strncmp(text, entities[i][0], strlen(entities[i][0])) != 0)
            i++;
        mr_url_add_path(out, i < MR_COUNT(entities) ? entities[i][1] : text, 1);
        text += i < MR_COUNT(entities) ? strlen(entities[i][0]) : 1;
    }
}

/* Adds a page's files, and leaves in `token` what asks for the next page, if there is one. */
static mr_status read_page(mr_listing *out, mr_text *token, const char *xml, mr_error *err)
{
    if (!strstr(xml, "ListBucketResult"))
        return mr_fail(err, MR_IO, "the server's answer is no S3 listing");
    for (const char *file = xml; (file = element(file, "<Contents>"));) {
        const char *key = element(file, "<Key>");
        const char *size = element(file, "<Size>");
        if (!key || !size)
            return mr_fail(err, MR_IO, "the server's listing is incomplete");
        const char *end = key + strcspn(key, "<");
        const char *slash = memrchr(key, '/', (size_t)(end - key));
        const char *name = slash ? slash + 1 : key;
        MR_TRY(mr_listing_add(out, name, (size_t)(end - name), strtoll(size, NULL, 10), err));
    }
    const char *next = element(xml, "<NextContinuationToken>");
    mr_text_clear(token);
    if (next && strstr(xml, "<IsTruncated>true"))
        add_element(token, next);
    return mr_text_status(token, err);
}

static mr_status s3_list(mr_listing *out, const mr_remote *remote, mr_http *http,
                         const char *folder, mr_error *err)
{
    mr_text token = {0};
    mr_text page = {0};
    mr_status status;
    do {
        /* libcurl signs the query as it is, so its parameters are sorted and encoded here. */
        mr_text url = {0};
        mr_text_format(&url, "%s/?%s", remote->base, token.size ? "continuation-token=" : "");
        add_value(&url, mr_text_string(&token));
        mr_text_format(&url, "%slist-type=2&max-keys=1000&prefix=", token.size ? "&" : "");
        add_value(&url, remote->prefix);
        mr_text_format(&url, "%s%%2F", folder);
        status = request(&page, http, &url, NULL, 0, PAGE_BYTES, err);
        if (status == MR_OK)
            status = read_page(out, &token, mr_text_string(&page), err);
    } while (status == MR_OK && token.size > 0);
    mr_text_free(&page);
    mr_text_free(&token);
    return status;
}

static const char *bucket_address(mr_arena *arena, const char *bucket, int length)
{
    const char *endpoint = setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", NULL);
    if (endpoint) {
        const int end = (int)strlen(endpoint) - (endpoint[strlen(endpoint) - 1] == '/');
        return mr_arena_format(arena, "%.*s/%.*s", end, endpoint, length, bucket);
    }
    /* Amazon's certificate does not cover a host name with a bucket's dots in it. */
    if (memchr(bucket, '.', (size_t)length))
        return mr_arena_format(arena, "https://s3.%s.amazonaws.com/%.*s", region(), length, bucket);
    return mr_arena_format(arena, "https://%.*s.s3.%s.amazonaws.com", length, bucket, region());
}

/* Dot segments vanish from a key's URL but not from a listing's prefix, so that what was pushed
 * would never be listed. */
static bool has_dot_step(const char *path)
{
    for (; *(path += strspn(path, "/")); path += strcspn(path, "/"))
        if (strspn(path, ".") == strcspn(path, "/") && strspn(path, ".") <= strlen(".."))
            return true;
    return false;
}

/* `address` is BUCKET/PREFIX. */
mr_status mr_s3_open(mr_remote *remote, const char *address, mr_error *err)
{
    static const mr_backend s3 = {s3_get, s3_put, s3_list};
    const size_t length =
        strspn(address, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    if (length == 0 || (address[length] && address[length] != '/'))
        return mr_fail(err, MR_INVALID, "%s names no bucket; write s3://BUCKET/PREFIX",
                       remote->label);
    if (setting("AWS_ACCESS_KEY_ID", NULL, NULL) && !setting("AWS_SECRET_ACCESS_KEY", NULL, NULL))
        return mr_fail(err, MR_INVALID,
                       "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not");
    if (has_dot_step(address + length))
        return mr_fail(err, MR_INVALID, "%s has '.' or '..' in its prefix", remote->label);
    mr_text prefix = {0};
    for (const char *step = address + length; *(step += strspn(step, "/"));
         step += strcspn(step, "/")) {
        mr_url_add_path(&prefix, step, strcspn(step, "/"));
        mr_text_add(&prefix, "/");
    }
    remote->backend = &s3;
    remote->prefix =
        prefix.failed ? NULL : mr_arena_string(&remote->arena, mr_text_string(&prefix));
    remote->base = bucket_address(&remote->arena, address, (int)length);
    mr_text_free(&prefix);
    return remote->prefix && remote->base ? MR_OK : mr_no_memory(err);
}
