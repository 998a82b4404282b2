/* What every request has in common: its options, the watch for stalls, and when to try again. */
#include "import/fetch/http.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <time.h>

#include "base/checked.h"
#include "base/deadline.h"

enum {
    STALL_SECONDS = 15,
    MAX_FAILURES = 4,
    MAX_THROTTLED_FAILURES = 7,
    FIRST_PAUSE_MS = 200,
    MAX_WAIT_SECONDS = 300, /* the Hub counts requests in windows of five minutes */
    NAP_MS = 50
};

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static bool is_stalled(const mr_http *http)
{
    return mr_now() - http->active_at > http->stall_seconds;
}

/* libcurl calls this at least once a second, from looking up the host to the last byte. */
static int watch(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                 curl_off_t sent)
{
    (void)to_get, (void)to_send;
    mr_http *http = context;
    if (got + sent != http->moved_bytes) {
        http->moved_bytes = got + sent;
        http->active_at = mr_now();
    }
    return mr_interrupted() || is_stalled(http);
}

static const char *certificates(void)
{
    static const char *const variables[] = {"CURL_CA_BUNDLE", "SSL_CERT_FILE"};
    for (size_t i = 0; i < MR_COUNT(variables); i++) {
        const char *path = getenv(variables[i]);
        if (path && *path)
            return path;
    }
    return NULL;
}

mr_status mr_http_prepare(mr_http *http, const char *url, mr_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    http->passing = false;
    http->status = 0;
    if (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        return mr_fail(err, MR_UNSUPPORTED, "only http and https are followed, not %.*s",
                       (int)strcspn(url, ":"), url);
    pthread_once(&once, start_curl);
    if (http->curl)
        curl_easy_reset(http->curl);
    else
        http->curl = curl_easy_init();

    const char *setting = getenv("MODELREPO_STALL_SECONDS");
    const double seconds = setting ? strtod(setting, NULL) : 0;
    http->stall_seconds = seconds > 0 ? seconds : STALL_SECONDS;
    CURL *curl = http->curl;
    const char *map = certificates();
    const bool failed = !curl || curl_easy_setopt(curl, CURLOPT_URL, url) ||
                        curl_easy_setopt(curl, CURLOPT_USERAGENT, "modelrepo/" MR_VERSION) ||
                        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->reason) ||
                        curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
                        curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L) ||
                        curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L) ||
                        curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, watch) ||
                        curl_easy_setopt(curl, CURLOPT_XFERINFODATA, http) ||
                        (map && curl_easy_setopt(curl, CURLOPT_CAINFO, map));
    return failed ? mr_no_memory(err) : MR_OK;
}

static bool may_pass(CURLcode code)
{
    static const CURLcode passing[] = {
        CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT, CURLE_PARTIAL_FILE,
        CURLE_GOT_NOTHING,     CURLE_SEND_ERROR,         CURLE_RECV_ERROR,
        CURLE_HTTP2,           CURLE_HTTP2_STREAM,       CURLE_SSL_CONNECT_ERROR,
    };
    for (size_t i = 0; i < MR_COUNT(passing); i++)
        if (code == passing[i])
            return true;
    return false;
}

const char *mr_http_header(const mr_http *http, const char *name)
{
    struct curl_header *header = NULL;
    return curl_easy_header(http->curl, name, 0, CURLH_HEADER, -1, &header) ? "" : header->value;
}

/* How long the server wants to be left alone, or 0. RateLimit lists quotas, each with what remains
 * of it and the seconds until it is renewed: "resolvers";r=0;t=42. */
static int64_t asked_seconds(const mr_http *http)
{
    curl_off_t seconds = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &seconds);
    const char *at = http->status == 429 ? mr_http_header(http, "RateLimit") : "";
    for (; *at; at += *at == ',') {
        int64_t remaining = 0;
        int64_t renewed_in = 0;
        while (*(at += strcspn(at, ";,")) == ';') {
            at += 1 + strspn(at + 1, " ");
            if ((*at == 'r' || *at == 't') && at[1] == '=')
                *(*at == 'r' ? &remaining : &renewed_in) = strtoll(at + 2, NULL, 10);
        }
        seconds = mr_max(seconds, remaining == 0 ? renewed_in : 0);
    }
    return mr_max(seconds, 0);
}

static mr_status refused(mr_http *http, mr_error *err)
{
    const long status = http->status;
    http->passing = status == 408 || status == 429 || (status >= 500 && status != 501);
    const char *meaning = status == 404 || status == 410   ? " (not found)"
                          : status == 401 || status == 403 ? " (access denied)"
                          : status == 429                  ? " (too many requests)"
                                                           : "";
    if (http->passing && asked_seconds(http) > 0)
        return mr_fail(err, MR_IO, "the server answered HTTP %ld%s and asks to wait %" PRId64 " s",
                       status, meaning, asked_seconds(http));
    return mr_fail(err, status == 404 ? MR_NOT_FOUND : MR_IO, "the server answered HTTP %ld%s",
                   status, meaning);
}

mr_status mr_http_perform(mr_http *http, mr_error *err)
{
    http->reason[0] = '\0';
    http->moved_bytes = 0;
    http->active_at = mr_now();
    const CURLcode code = curl_easy_perform(http->curl);
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &http->status);
    MR_TRY(mr_deadline_check(NULL, "the transfer", err));
    if (http->status >= 400)
        return refused(http, err);
    if (code == CURLE_OK)
        return MR_OK;
    if (code == CURLE_OUT_OF_MEMORY)
        return mr_no_memory(err);
    http->passing = code == CURLE_ABORTED_BY_CALLBACK || may_pass(code);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return mr_fail(err, MR_IO, "the transfer stalled: nothing moved for %g s",
                       http->stall_seconds);
    return mr_fail(err, MR_IO, "%s%s",
                   code == CURLE_PARTIAL_FILE ? "the download is truncated: " : "",
                   *http->reason ? http->reason : curl_easy_strerror(code));
}

/* The pause doubles, and half of it is random, so that clients which were refused together do not
 * return together. A server that throttles without saying for how long gets more tries. */
bool mr_http_wait_to_retry(const mr_http *http, int failures)
{
    if (!http->passing)
        return false;
    const int64_t asked = asked_seconds(http);
    const bool throttled = (http->status == 429 || http->status == 503) && asked == 0;
    if (failures >= (throttled ? MAX_THROTTLED_FAILURES : MAX_FAILURES) || asked > MAX_WAIT_SECONDS)
        return false;
    if (asked > 0)
        mr_notice(http->observer, "waiting %" PRId64 " s, as the server asks (HTTP %ld)", asked,
                  http->status);
    uint16_t chance = 0;
    (void)!getentropy(&chance, sizeof chance);
    const int64_t half_ms = (FIRST_PAUSE_MS << failures) / 4;
    const int64_t pause_ms = mr_max(1000 * asked, half_ms) + half_ms * chance / UINT16_MAX;
    for (int64_t slept = 0; slept < pause_ms && !mr_interrupted(); slept += NAP_MS)
        nanosleep(&(struct timespec){.tv_nsec = NAP_MS * 1000000L}, NULL);
    return true;
}

void mr_http_close(mr_http *http)
{
    curl_easy_cleanup(http->curl);
    http->curl = NULL;
}

void mr_url_add_public(mr_text *out, const char *url)
{
    const char *slashes = strstr(url, "://");
    const char *host = slashes ? slashes + 3 : url;
    mr_text_append(out, url, (size_t)(host - url));
    const char *user_end = memrchr(host, '@', strcspn(host, "/?#"));
    if (user_end)
        host = user_end + 1;
    mr_text_append(out, host, strcspn(host, "?#"));
}
