/* S3. Credentials are read from the environment for each request and kept nowhere. Without any,
 * requests are anonymous. No redirect is followed, so they go only to the endpoint that the
 * environment names, or to Amazon's for the bucket's region. */
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/markup.h"
#include "repo/remote/remote.h"
#include "repo/remote/sigv4.h"

enum {
    PAGE_BYTES = 16 << 20
};

typedef struct mr_bucket {
    const char *name;
    const char *prefix; /* of keys, percent-encoded, with its last slash */
    char region[64];
} mr_bucket;

/* A PUT if there is a body, else a GET of the key, or with none of the bucket. */
typedef struct request {
    const char *key;
    const char *query;
    const void *body;
    size_t size;
} request;

/* The first of two variables that is set and not empty. */
static const char *setting(const char *name, const char *other, const char *otherwise)
{
    const char *value = getenv(name);
    if (!value || !*value)
        value = other ? getenv(other) : NULL;
    return value && *value ? value : otherwise;
}

/* The text of the first element `tag` in `xml`, or NULL. It ends at the next '<'. */
static const char *element(const char *xml, const char *tag)
{
    const char *found = strstr(xml, tag);
    return found ? found + strlen(tag) : NULL;
}

static void add_address(mr_text *url, const mr_bucket *bucket, const request *r)
{
    const char *endpoint = setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", NULL);
    const char *domain = strncmp(bucket->region, "cn-", 3) ? "amazonaws.com" : "amazonaws.com.cn";
    if (endpoint) {
        const int end = (int)strlen(endpoint) - (endpoint[strlen(endpoint) - 1] == '/');
        mr_text_format(url, "%.*s/%s/", end, endpoint, bucket->name);
    } else if (strchr(bucket->name, '.')) { /* Amazon's certificate covers no such host name */
        mr_text_format(url, "https://s3.%s.%s/%s/", bucket->region, domain, bucket->name);
    } else {
        mr_text_format(url, "https://%s.s3.%s.%s/", bucket->name, bucket->region, domain);
    }
    mr_text_format(url, "%s%s", r->key ? bucket->prefix : "?", r->key ? r->key : r->query);
}

/* Buckets with Object Lock refuse a body without a checksum, and MD5 is the one that every server
 * knows. */
static bool add_body(CURL *curl, struct curl_slist **headers, const request *r)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned char base64[2 * EVP_MAX_MD_SIZE];
    size_t digest_size = 0;
    /* It protects no secret, so it is allowed where OpenSSL is in FIPS mode too. */
    if (!EVP_Q_digest(NULL, "MD5", "-fips", r->body, r->size, digest, &digest_size))
        return false;
    EVP_EncodeBlock(base64, digest, (int)digest_size);
    return (strcmp(r->key, MR_REMOTE_INDEX) != 0 ||
            mr_header_add(headers, "cache-control", "no-cache")) &&
           mr_header_add(headers, "content-md5", (const char *)base64) &&
           mr_header_add(headers, "content-type", "application/octet-stream") &&
           !curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT") &&
           !curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)r->size) &&
           !curl_easy_setopt(curl, CURLOPT_POSTFIELDS, r->body);
}

/* A signature expires, so each attempt has its own. */
static mr_status attempt(mr_text *out, const mr_bucket *bucket, mr_http *http, const char *url,
                         const request *r, size_t limit_bytes, mr_error *err)
{
    MR_TRY(mr_http_prepare(http, url, err));
    const mr_signer signer = {.key = setting("AWS_ACCESS_KEY_ID", NULL, NULL),
                              .secret = setting("AWS_SECRET_ACCESS_KEY", NULL, ""),
                              .token = setting("AWS_SESSION_TOKEN", NULL, NULL),
                              .region = bucket->region};
    const char *ca_bundle = setting("AWS_CA_BUNDLE", NULL, NULL);
    struct curl_slist *headers = NULL;
    const bool ready = (!r->body || add_body(http->curl, &headers, r)) &&
                       (!signer.key || mr_sigv4_sign(&headers, &signer, url, r->body, r->size)) &&
                       !(ca_bundle && curl_easy_setopt(http->curl, CURLOPT_CAINFO, ca_bundle)) &&
                       !curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, headers);
    const mr_status status =
        ready ? mr_remote_request(out, http, limit_bytes, err) : mr_no_memory(err);
    curl_slist_free_all(headers);
    return status;
}

/* The name becomes part of a host name, so it is taken only if it can be nothing but a region. */
static bool set_region(mr_bucket *bucket, const char *name)
{
    const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (length == 0 || length >= sizeof bucket->region || (name[length] && name[length] != '<'))
        return false;
    memcpy(bucket->region, name, length);
    bucket->region[length] = '\0';
    return true;
}

/* A request for the wrong region gets a redirect or a 400, which names the right one. */
static bool moves_region(mr_bucket *bucket, const mr_http *http, const mr_text *page)
{
    if (http->status != 301 && http->status != 307 && http->status != 400)
        return false;
    const mr_bucket before = *bucket;
    const char *in_page = element(mr_text_string(page), "<Region>");
    return (set_region(bucket, mr_http_header(http, "x-amz-bucket-region")) ||
            (in_page && set_region(bucket, in_page))) &&
           strcmp(bucket->region, before.region) != 0;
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
    const bool elsewhere = strncmp(code, "PermanentRedirect", strlen("PermanentRedirect")) == 0;
    return mr_fail(err, no_bucket ? MR_IO : status, "%s: %.*s%s", err->message,
                   (int)strspn(code, letters), code,
                   anonymous   ? "; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                   : elsewhere ? "; check AWS_REGION and AWS_ENDPOINT_URL"
                               : "");
}

/* Only the calling thread changes the region. It makes the first request, before any other runs. */
static mr_status send_request(mr_text *out, const mr_remote *remote, mr_http *http,
                              const request *r, size_t limit_bytes, mr_error *err)
{
    bool may_move = http == &remote->http;
    mr_text url = {0};
    mr_status status;
    for (int failures = 0;;) {
        mr_text_clear(&url);
        add_address(&url, remote->bucket, r);
        status = url.failed ? mr_no_memory(err)
                            : attempt(out, remote->bucket, http, url.bytes, r, limit_bytes, err);
        if (status == MR_OK || url.failed)
            break;
        http->passing |= http->status == 400 && strstr(mr_text_string(out), ">RequestTimeout<");
        if (may_move && moves_region(remote->bucket, http, out))
            may_move = false;
        else if (!mr_http_wait_to_retry(http, ++failures))
            break;
    }
    mr_text_free(&url);
    return status != MR_OK && http->status >= 300 ? explain(status, out, err) : status;
}

static mr_status s3_get(mr_text *out, const mr_remote *remote, mr_http *http, const char *key,
                        size_t limit_bytes, mr_error *err)
{
    return send_request(out, remote, http, &(request){.key = key}, limit_bytes, err);
}

static mr_status s3_put(const mr_remote *remote, mr_http *http, const char *key, const void *bytes,
                        size_t size, mr_error *err)
{
    mr_text page = {0};
    const request r = {.key = key, .body = bytes ? bytes : "", .size = size};
    const mr_status status = send_request(&page, remote, http, &r, PAGE_BYTES, err);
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
    if (!strstr(xml, "</ListBucketResult>"))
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
    if (!strstr(xml, "<IsTruncated>true"))
        return MR_OK;
    if (!next || *next == '<')
        return mr_fail(err, MR_IO, "the server's listing is incomplete");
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
        mr_text query = {0};
        mr_text_add(&query, token.size ? "continuation-token=" : "");
        add_value(&query, mr_text_string(&token));
        mr_text_format(&query, "%slist-type=2&max-keys=1000&prefix=", token.size ? "&" : "");
        add_value(&query, remote->bucket->prefix);
        mr_text_format(&query, "%s%%2F", folder);
        const request r = {.query = query.bytes};
        status = query.failed ? mr_no_memory(err)
                              : send_request(&page, remote, http, &r, PAGE_BYTES, err);
        mr_text_free(&query);
        if (status == MR_OK)
            status = read_page(out, &token, mr_text_string(&page), err);
    } while (status == MR_OK && token.size > 0);
    mr_text_free(&page);
    mr_text_free(&token);
    return status;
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
    mr_bucket *bucket = remote->bucket = mr_arena_alloc(&remote->arena, 1, sizeof *bucket);
    if (!bucket)
        return mr_no_memory(err);
    snprintf(bucket->region, sizeof bucket->region, "%s",
             setting("AWS_REGION", "AWS_DEFAULT_REGION", "us-east-1"));
    mr_text prefix = {0};
    for (const char *step = address + length; *(step += strspn(step, "/"));
         step += strcspn(step, "/")) {
        mr_url_add_path(&prefix, step, strcspn(step, "/"));
        mr_text_add(&prefix, "/");
    }
    remote->backend = &s3;
    bucket->name = mr_arena_copy(&remote->arena, address, length);
    bucket->prefix =
        prefix.failed ? NULL : mr_arena_string(&remote->arena, mr_text_string(&prefix));
    mr_text_free(&prefix);
    return bucket->name && bucket->prefix ? MR_OK : mr_no_memory(err);
}
