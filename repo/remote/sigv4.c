#include "repo/remote/sigv4.h"

#include <openssl/hmac.h>
#include <string.h>
#include <time.h>

#include "base/sha256.h"
#include "import/fetch/http.h"

static const char algorithm[] = "AWS4-HMAC-SHA256";

typedef struct signing {
    const mr_signer *signer;
    char day[sizeof "20000101"];
    char time[sizeof "20000101T000000Z"];
    mr_hex body_digest;
    mr_text url;     /* without a user's name and password */
    mr_text names;   /* of the signed headers */
    mr_text request; /* in canonical form */
    mr_text scratch;
} signing;

bool mr_header_add(struct curl_slist **headers, const char *name, const char *value)
{
    mr_text line = {0};
    mr_text_format(&line, "%s: %.*s", name, (int)strcspn(value, "\r\n"), value);
    struct curl_slist *longer = line.failed ? NULL : curl_slist_append(*headers, line.bytes);
    mr_text_free(&line);
    *headers = longer ? longer : *headers;
    return longer != NULL;
}

static bool describe_request(signing *s, struct curl_slist **headers, const char *method,
                             const char *url)
{
    mr_url_add_public(&s->url, url);
    if (s->url.failed)
        return false;
    char *host = strstr(s->url.bytes, "://") + strlen("://");
    char *path = host + strcspn(host, "/");
    const char *query = strchr(url, '?');
    mr_text_format(&s->request, "%s\n%s\n%s\n", method, path, query ? query + 1 : "");
    *path = '\0';
    if (!mr_header_add(headers, "host", host) ||
        !mr_header_add(headers, "x-amz-content-sha256", s->body_digest) ||
        !mr_header_add(headers, "x-amz-date", s->time) ||
        (s->signer->token && !mr_header_add(headers, "x-amz-security-token", s->signer->token)))
        return false;
    for (const struct curl_slist *header = *headers; header; header = header->next) {
        const int length = (int)strcspn(header->data, ":");
        mr_text_format(&s->request, "%.*s:%s\n", length, header->data,
                       header->data + length + strlen(": "));
        mr_text_format(&s->names, "%s%.*s", s->names.size ? ";" : "", length, header->data);
    }
    mr_text_format(&s->request, "\n%s\n%s", mr_text_string(&s->names), s->body_digest);
    return !s->request.failed && !s->names.failed;
}

static bool hmac(uint8_t *out, const void *key, size_t key_size, const char *text)
{
    return HMAC(EVP_sha256(), key, (int)key_size, (const uint8_t *)text, strlen(text), out, NULL);
}

static bool authorize(signing *s, struct curl_slist **headers)
{
    const mr_signer *signer = s->signer;
    mr_text *text = &s->scratch;
    uint8_t key[SHA256_DIGEST_LENGTH];
    mr_text_format(text, "AWS4%s", signer->secret);
    const bool ok = !text->failed && hmac(key, text->bytes, text->size, s->day) &&
                    hmac(key, key, sizeof key, signer->region) &&
                    hmac(key, key, sizeof key, "s3") && hmac(key, key, sizeof key, "aws4_request");

    mr_hex hex;
    mr_hex_of(hex, s->request.bytes, s->request.size);
    mr_text_clear(text);
    mr_text_format(text, "%s\n%s\n%s/%s/s3/aws4_request\n%s", algorithm, s->time, s->day,
                   signer->region, hex);
    if (!ok || text->failed || !hmac(key, key, sizeof key, text->bytes))
        return false;

    mr_digest_to_hex(hex, key);
    mr_text_clear(text);
    mr_text_format(text, "%s Credential=%s/%s/%s/s3/aws4_request, SignedHeaders=%s, Signature=%s",
                   algorithm, signer->key, s->day, signer->region, s->names.bytes, hex);
    return !text->failed && mr_header_add(headers, "Authorization", text->bytes);
}

bool mr_sigv4_sign(struct curl_slist **headers, const mr_signer *signer, const char *url,
                   const void *body, size_t size)
{
    signing s = {.signer = signer};
    struct tm now;
    gmtime_r(&(time_t){time(NULL)}, &now);
    strftime(s.day, sizeof s.day, "%Y%m%d", &now);
    strftime(s.time, sizeof s.time, "%Y%m%dT%H%M%SZ", &now);
    mr_hex_of(s.body_digest, body ? body : "", size);
    const bool ok =
        describe_request(&s, headers, body ? "PUT" : "GET", url) && authorize(&s, headers);
    mr_text_free(&s.url);
    mr_text_free(&s.names);
    mr_text_free(&s.request);
    mr_text_free(&s.scratch);
    return ok;
}
