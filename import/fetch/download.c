/* From an address to a model on disk: the main file first, then the data files that it names. */
#include "import/fetch/download.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/markup.h"
#include "base/name.h"
#include "base/sha256.h"
#include "import/common/external.h"
#include "import/fetch/http.h"

#define HUB_ENDPOINT "https://huggingface.co"
#define LOG_IN "set HF_TOKEN or log in with: hf auth login"
#define HEX_DIGITS "0123456789abcdefABCDEF"

enum {
    SHA256_DIGITS = 64,
    MAX_TOKEN_BYTES = 1 << 16
};

typedef struct fetching {
    mr_download *out;
    mr_data_lister *list_data;
    mr_http http;
    mr_text url;
    mr_text final_url; /* of the main file, after redirects */
    mr_text scratch;
    const char *token;
    const char *token_origin; /* a variable or a file */
    bool on_hub;
    const char *hub_repo; /* NULL unless the address is hf:// */
} fetching;

bool mr_is_address(const char *source)
{
    size_t length = 0;
    while (isalnum((uint8_t)source[length]))
        length++;
    return length > 0 && strncmp(source + length, "://", 3) == 0;
}

static mr_status check_digits(const char *sha256, mr_error *err)
{
    if (strlen(sha256) == SHA256_DIGITS && strspn(sha256, HEX_DIGITS) == SHA256_DIGITS)
        return MR_OK;
    return mr_fail(err, MR_INVALID, "'%s' is not a SHA-256 digest, which has 64 hex digits",
                   sha256);
}

static mr_status check_file(const char *path, const char *label, const char *sha256, mr_error *err)
{
    mr_stream *stream = NULL;
    mr_hex found;
    MR_TRY(mr_stream_open_file(&stream, path, err));
    const mr_status status = mr_hex_of_stream(found, stream, 0, stream->size_bytes, err);
    mr_stream_close(stream);
    MR_TRY(status);
    if (strcasecmp(found, sha256) == 0)
        return MR_OK;
    return mr_fail(err, MR_INVALID, "%s has the SHA-256 digest %s, not %s", label, found, sha256);
}

mr_status mr_check_sha256(const char *path, const char *sha256, mr_error *err)
{
    MR_TRY(check_digits(sha256, err));
    return check_file(path, path, sha256, err);
}

/* Percent-decodes into the arena; NULL when out of memory. */
static char *decode(mr_arena *arena, const char *text, size_t size)
{
    char *out = mr_arena_copy(arena, text, size);
    char *to = out;
    for (const char *from = out; from && *from; from++) {
        const bool escaped = *from == '%' && strspn(from + 1, HEX_DIGITS) >= 2;
        *to = *from;
        if (escaped) {
            *to = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
            from += 2;
        }
        to++;
    }
    if (to)
        *to = '\0';
    return out;
}

/* An empty variable counts as one that is not set. */
static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Where `hf auth login` keeps its token, by the rules of huggingface_hub. */
static void add_token_path(mr_text *out)
{
    static const char *const places[][2] = {{"HF_TOKEN_PATH", ""},
                                            {"HF_HOME", "/token"},
                                            {"XDG_CACHE_HOME", "/huggingface/token"},
                                            {"HOME", "/.cache/huggingface/token"}};
    const char *home = setting("HOME");
    for (size_t i = 0; i < MR_COUNT(places) && out->size == 0; i++) {
        const char *start = setting(places[i][0]);
        const bool at_home = start && home && strncmp(start, "~/", 2) == 0;
        if (start)
            mr_text_format(out, "%s%s%s", at_home ? home : "", start + at_home, places[i][1]);
    }
}

static mr_status take_token(fetching *f, const char *token, const char *origin, mr_error *err)
{
    token += strspn(token, " \t\r\n");
    size_t length = 0;
    while (isgraph((uint8_t)token[length]))
        length++;
    if (token[length + strspn(token + length, " \t\r\n")])
        return mr_fail(err, MR_INVALID, "%s holds characters that no token has", origin);
    if (length == 0)
        return MR_OK;
    f->token = mr_arena_copy(&f->out->arena, token, length);
    f->token_origin = mr_arena_string(&f->out->arena, origin);
    return f->token && f->token_origin ? MR_OK : mr_no_memory(err);
}

static mr_status read_token(fetching *f, mr_error *err)
{
    if (setting("HF_TOKEN"))
        return take_token(f, setting("HF_TOKEN"), "HF_TOKEN", err);
    const char *disabled = setting("HF_HUB_DISABLE_IMPLICIT_TOKEN");
    static const char *const truths[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; disabled && i < MR_COUNT(truths); i++)
        if (strcasecmp(disabled, truths[i]) == 0)
            return MR_OK;
    mr_text path = {0};
    mr_text token = {0};
    add_token_path(&path);
    mr_status status = mr_text_status(&path, err);
    /* A public model needs no token, so one that cannot be used stops nothing. */
    if (status == MR_OK && mr_path_is_file(mr_text_string(&path)) &&
        (mr_file_read_text(&token, path.bytes, MAX_TOKEN_BYTES, err) != MR_OK ||
         take_token(f, mr_text_string(&token), path.bytes, err) != MR_OK))
        mr_notice(f->http.observer, "the stored token is not used: %s", err->message);
    mr_text_free(&path);
    mr_text_free(&token);
    return status;
}

/* Without a final slash. */
static void add_endpoint(mr_text *out)
{
    const char *endpoint = setting("HF_ENDPOINT") ? setting("HF_ENDPOINT") : HUB_ENDPOINT;
    mr_text_append(out, endpoint, strlen(endpoint) - mr_path_has_extension(endpoint, "/"));
}

/* The length of a first step that is a kind of repository and not an owner, with its slash. */
static size_t kind_length(const char *path)
{
    static const char *const kinds[] = {"models/", "datasets/", "spaces/", "kernels/"};
    for (size_t i = 0; i < MR_COUNT(kinds); i++)
        if (strncmp(path, kinds[i], strlen(kinds[i])) == 0)
            return strlen(kinds[i]);
    return 0;
}

/* The Hub's own references have slashes in them: refs/pr/7, refs/convert/onnx. */
static size_t revision_length(const char *revision)
{
    const size_t start = strncmp(revision, "refs/pr/", 8) == 0         ? 8
                         : strncmp(revision, "refs/convert/", 13) == 0 ? 13
                                                                       : 0;
    return start + strcspn(revision + start, "/");
}

static mr_status resolve_hub(fetching *f, const char *address, mr_error *err)
{
    const char *owner = address + kind_length(address);
    const size_t owner_length = strcspn(owner, "/");
    const char *repo = owner + owner_length + (owner[owner_length] == '/');
    const char *repo_end = repo + strcspn(repo, "@/");
    const char *path = *repo_end == '@' ? repo_end + 1 + revision_length(repo_end + 1) : repo_end;
    if (owner_length == 0 || repo_end == repo || path == repo_end + 1 || !path[0] || !path[1])
        return mr_fail(err, MR_INVALID, "expected hf://OWNER/REPO[@REVISION]/PATH");
    mr_arena *arena = &f->out->arena;
    const char *revision =
        path == repo_end ? "main" : decode(arena, repo_end + 1, (size_t)(path - repo_end - 1));
    f->hub_repo = mr_arena_copy(arena, repo, (size_t)(repo_end - repo));
    if (!revision || !f->hub_repo)
        return mr_no_memory(err);

    /* The Hub's own addresses name every kind but models. */
    const char *first = strncmp(address, "models/", strlen("models/")) == 0 ? owner : address;
    f->on_hub = true;
    add_endpoint(&f->url);
    mr_text_add(&f->url, "/");
    mr_url_add_path(&f->url, first, (size_t)(repo_end - first));
    mr_text_add(&f->url, "/resolve/");
    for (; *revision; revision++) {
        if (*revision == '/')
            mr_text_add(&f->url, "%2F");
        else
            mr_url_add_path(&f->url, revision, 1);
    }
    mr_url_add_path(&f->url, path, strlen(path));
    return read_token(f, err);
}

/* People paste addresses with spaces and letters of any script, which a request cannot hold. */
static void add_pasted(mr_text *url, const char *address)
{
    const char *host = strstr(address, "://") + 3;
    const char *path = host + strcspn(host, "/?#");
    mr_text_append(url, address, (size_t)(path - address));
    if (*path != '/')
        mr_text_add(url, "/");
    for (; *path && *path != '#'; path++) {
        if (*path > ' ' && *path < 0x7f)
            mr_text_append(url, path, 1);
        else
            mr_url_add_path(url, path, 1);
    }
}

/* A file's address as a browser shows it: ENDPOINT/[KIND/]OWNER/REPO/resolve/REVISION/PATH, or
 * with "blob" for the page about the file. */
static mr_status resolve_pasted(fetching *f, const char *address, mr_error *err)
{
    add_pasted(&f->url, address);
    add_endpoint(&f->scratch);
    mr_text_add(&f->scratch, "/");
    MR_TRY(mr_text_status(&f->scratch, err));
    const char *url = mr_text_string(&f->url);
    const size_t size = f->scratch.size;
    const bool at_endpoint = strncasecmp(url, f->scratch.bytes, size) == 0;
    mr_text_clear(&f->scratch);
    if (!at_endpoint)
        return MR_OK;
    const char *route = url + size + kind_length(url + size);
    for (int step = 0; step < 2; step++) {
        route += strcspn(route, "/?");
        route += *route == '/';
    }
    const bool is_page = strncmp(route, "blob/", strlen("blob/")) == 0;
    f->on_hub = is_page || strncmp(route, "resolve/", strlen("resolve/")) == 0;
    if (is_page) {
        mr_text file = {0};
        mr_text_format(&file, "%.*sresolve%s", (int)(route - url), url, route + strlen("blob"));
        mr_text_free(&f->url);
        f->url = file;
    }
    return f->on_hub ? read_token(f, err) : MR_OK;
}

/* The step of an address's path that ends at `end`. */
static const char *step_before(const char *url, const char *end)
{
    const char *slash = memrchr(url, '/', (size_t)(end - url));
    return slash ? slash + 1 : url;
}

/* The file keeps its name. The model is named for its stem or, if that says nothing, its place. */
static mr_status choose_names(fetching *f, mr_error *err)
{
    mr_download *out = f->out;
    mr_text_clear(&f->scratch);
    mr_url_add_public(&f->scratch, mr_text_string(&f->url));
    MR_TRY(mr_text_status(&f->scratch, err));
    const char *url = mr_text_string(&f->scratch);
    const char *last = step_before(url, url + f->scratch.size);
    const char *parent = last == url ? url : step_before(url, last - 1);
    const char *file = decode(&out->arena, last, strlen(last));
    if (file && (!*file || *file == '.' || strchr(file, '/') || strlen(file) > NAME_MAX))
        file = "model";
    out->path = file ? mr_arena_format(&out->arena, "%s/%s", out->folder, file) : NULL;
    if (!out->path)
        return mr_no_memory(err);

    const char *dot = strrchr(file, '.');
    out->name = mr_arena_copy(&out->arena, file, dot ? (size_t)(dot - file) : strlen(file));
    if (out->name && (strcasecmp(out->name, "model") == 0 || strcasecmp(out->name, "test") == 0))
        out->name = f->hub_repo ? f->hub_repo : decode(&out->arena, parent, strcspn(parent, ":/"));
    return out->name ? MR_OK : mr_no_memory(err);
}

static mr_status fetch_file(mr_text *final_url, fetching *f, const char *url, const char *token,
                            const char *path, mr_error *err)
{
    f->http.task = mr_arena_format(&f->out->arena, "downloading %s", mr_path_base(path));
    if (!f->http.task)
        return mr_no_memory(err);
    const mr_status status = mr_http_download(final_url, &f->http, url, token, path, err);
    if (status == MR_OK || !f->on_hub)
        return status;
    const bool denied = f->http.status == 401 || f->http.status == 403;
    if (denied && f->token)
        mr_error_set(err, "%s; check the address, and that the token in %s is valid and has access",
                     err->message, f->token_origin);
    else if (denied)
        mr_error_set(err, "%s; check the address and, for a private or gated model, " LOG_IN,
                     err->message);
    else if (f->http.status == 429 && !f->token)
        mr_error_set(err, "%s; for a higher rate limit, " LOG_IN, err->message);
    return status;
}

/* Fetches the file `location` that lies beside `model_url`, with the same query. */
static mr_status fetch_beside(fetching *f, const char *model_url, const char *token,
                              const char *location, const char *path, mr_error *err)
{
    const char *query = model_url + strcspn(model_url, "?");
    mr_text url = {0};
    mr_text_clear(&f->scratch);
    mr_name_to_bytes(&f->scratch, location);
    mr_text_append(&url, model_url, (size_t)(step_before(model_url, query) - model_url));
    mr_url_add_path(&url, f->scratch.bytes, f->scratch.size);
    mr_text_add(&url, query);
    const mr_status status = url.failed || f->scratch.failed
                                 ? mr_no_memory(err)
                                 : fetch_file(&f->scratch, f, url.bytes, token, path, err);
    mr_text_free(&url);
    return status;
}

static mr_status fetch_data(void *context, const char *location, mr_error *err)
{
    fetching *f = context;
    const char *path = mr_data_path(&f->out->arena, f->out->path, location);
    const char *folder = path ? mr_data_path(&f->out->arena, path, ".") : NULL;
    if (!folder)
        return mr_no_memory(err);
    if (mr_path_exists(path))
        return MR_OK;
    MR_TRY(mr_folder_make(folder, err));
    mr_status status = fetch_beside(f, f->url.bytes, f->token, location, path, err);
    /* A short address may stand for a model whose data is only beside the real one. */
    if (status == MR_NOT_FOUND && !f->hub_repo && strcmp(f->url.bytes, f->final_url.bytes) != 0)
        status = fetch_beside(f, f->final_url.bytes, NULL, location, path, err);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "external data '%s'", location);
}

/* Checks the main file, and fetches the data files that it names. */
static mr_status complete_model(fetching *f, mr_stream *model, const char *sha256, mr_error *err)
{
    mr_sniff sniff;
    MR_TRY(mr_sniff_stream(&sniff, model, err));
    const char *what = sniff.size == 0 ? "empty" : mr_sniff_bad_download(&sniff);
    if (what)
        return mr_fail(err, MR_INVALID, "it is %s", what);
    if (sha256)
        MR_TRY(check_file(f->out->path, "it", sha256, err));
    return f->list_data(model, fetch_data, f, err);
}

static mr_status fetch_model(fetching *f, const char *address, const char *sha256, mr_error *err)
{
    mr_download *out = f->out;
    if (!mr_is_address(address))
        return mr_fail(err, MR_INVALID, "it is not an address");
    if (strncasecmp(address, "hf://", 5) == 0)
        MR_TRY(resolve_hub(f, address + 5, err));
    else
        MR_TRY(resolve_pasted(f, address, err));
    MR_TRY(mr_text_status(&f->url, err));

    MR_TRY(mr_folder_make_temporary(&f->scratch, err));
    out->folder = mr_arena_string(&out->arena, f->scratch.bytes);
    if (!out->folder) {
        mr_folder_remove(f->scratch.bytes);
        return mr_no_memory(err);
    }
    MR_TRY(choose_names(f, err));
    MR_TRY(fetch_file(&f->final_url, f, f->url.bytes, f->token, out->path, err));
    mr_stream *model = NULL;
    MR_TRY(mr_stream_open_file(&model, out->path, err));
    const mr_status status = complete_model(f, model, sha256, err);
    mr_stream_close(model);
    return status;
}

mr_status mr_download_model(mr_download *out, const char *address, const char *sha256,
                            mr_data_lister *list_data, const mr_observer *observer, mr_error *err)
{
    *out = (mr_download){0};
    if (sha256)
        MR_TRY(check_digits(sha256, err));
    fetching f = {.out = out, .list_data = list_data, .http.observer = observer};
    const mr_status status = fetch_model(&f, address, sha256, err);
    if (status != MR_OK) {
        mr_text shown = {0};
        mr_url_add_public(&shown, address);
        mr_error_prefix(err, "cannot download %s", mr_text_string(&shown));
        mr_text_free(&shown);
        mr_download_free(out);
    }
    mr_http_close(&f.http);
    mr_text_free(&f.url);
    mr_text_free(&f.final_url);
    mr_text_free(&f.scratch);
    return status;
}

void mr_download_free(mr_download *download)
{
    if (download->folder)
        mr_folder_remove(download->folder);
    mr_arena_free(&download->arena);
    *download = (mr_download){0};
}
