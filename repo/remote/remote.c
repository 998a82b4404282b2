/* Opening a remote, and the two simple kinds: a folder and a web address. */
#include "repo/remote/remote.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/checked.h"
#include "base/file.h"
#include "import/fetch/download.h"

mr_status mr_listing_add(mr_listing *listing, const char *name, size_t length, int64_t size_bytes,
                         mr_error *err)
{
    mr_arena *arena = &listing->arena;
    const char *copy = mr_arena_copy(arena, name, length);
    int64_t *size = mr_arena_copy(arena, &size_bytes, sizeof size_bytes);
    if (!copy || !size || !mr_arena_grow(arena, &listing->names, listing->count, sizeof copy) ||
        !mr_map_put(&listing->sizes, arena, copy, size))
        return mr_no_memory(err);
    listing->names[listing->count++] = copy;
    return MR_OK;
}

static mr_status folder_path(char path[PATH_MAX], const mr_remote *remote, const char *key,
                             mr_error *err)
{
    if (snprintf(path, PATH_MAX, "%s/%s", remote->base, key) >= PATH_MAX)
        return mr_fail(err, MR_INVALID, "the path is too long");
    return MR_OK;
}

static mr_status folder_get(mr_text *out, const mr_remote *remote, mr_http *http, const char *key,
                            size_t limit_bytes, mr_error *err)
{
    (void)http;
    char path[PATH_MAX];
    mr_stream *file = NULL;
    MR_TRY(folder_path(path, remote, key, err));
    MR_TRY(mr_stream_open_file(&file, path, err));
    mr_status status = (uint64_t)file->size_bytes <= limit_bytes
                           ? MR_OK
                           : mr_fail(err, MR_DAMAGED, "it is larger than it should be");
    char piece[65536];
    for (int64_t at = 0; status == MR_OK && at < file->size_bytes; at += (int64_t)sizeof piece) {
        const size_t size = (size_t)mr_min(file->size_bytes - at, sizeof piece);
        status = mr_stream_read(piece, file, at, size, err);
        mr_text_append(out, piece, status == MR_OK ? size : 0);
    }
    mr_stream_close(file);
    return status == MR_OK ? mr_text_status(out, err) : status;
}

static mr_status folder_put(const mr_remote *remote, mr_http *http, const char *key,
                            const void *bytes, size_t size, mr_error *err)
{
    (void)http;
    char path[PATH_MAX];
    MR_TRY(folder_path(path, remote, key, err));
    char *slash = strrchr(path, '/');
    *slash = '\0';
    MR_TRY(mr_path_is_folder(path) ? MR_OK : mr_folder_make(path, err));
    *slash = '/';
    return mr_file_write(path, bytes, size, err);
}

static mr_status folder_list(mr_listing *out, const mr_remote *remote, mr_http *http,
                             const char *folder, mr_error *err)
{
    (void)http;
    char path[PATH_MAX];
    MR_TRY(folder_path(path, remote, folder, err));
    DIR *files = opendir(path);
    if (!files)
        return errno == ENOENT ? MR_OK : mr_fail_errno(err, "cannot list %s", path);
    mr_status status = MR_OK;
    for (const struct dirent *file; status == MR_OK && (file = readdir(files));) {
        struct stat info;
        if (file->d_name[0] != '.' && fstatat(dirfd(files), file->d_name, &info, 0) == 0)
            status = mr_listing_add(out, file->d_name, strlen(file->d_name), info.st_size, err);
    }
    closedir(files);
    return status;
}

typedef struct answer {
    mr_text *text;
    size_t limit_bytes;
    bool too_large;
} answer;

static size_t keep_answer(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    answer *a = context;
    a->too_large = a->text->size + size > a->limit_bytes;
    mr_text_append(a->text, bytes, a->too_large ? 0 : size);
    return a->too_large || a->text->failed ? 0 : size;
}

mr_status mr_remote_request(mr_text *out, mr_http *http, size_t limit_bytes, mr_error *err)
{
    enum {
        ERROR_PAGE_BYTES = 65536
    };
    answer a = {out, limit_bytes + ERROR_PAGE_BYTES, false};
    curl_easy_setopt(http->curl, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(http->curl, CURLOPT_WRITEDATA, &a);
    mr_text_clear(out);
    const mr_status status = mr_http_perform(http, err);
    if (http->status < 400 && (a.too_large || (status == MR_OK && out->size > limit_bytes)))
        return mr_fail(err, MR_DAMAGED, "it is larger than it should be");
    if (status == MR_OK && http->status >= 300)
        return mr_fail(err, MR_IO, "the server answered HTTP %ld", http->status);
    return out->failed ? mr_no_memory(err) : status;
}

static mr_status web_get(mr_text *out, const mr_remote *remote, mr_http *http, const char *key,
                         size_t limit_bytes, mr_error *err)
{
    mr_text url = {0};
    mr_text_format(&url, "%s/%s%s", remote->base, key, remote->query);
    mr_status status = url.failed ? mr_no_memory(err) : mr_http_prepare(http, url.bytes, err);
    mr_text_free(&url);
    MR_TRY(status);
    curl_easy_setopt(http->curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(http->curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(http->curl, CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
    struct curl_slist fresh = {.data = (char[]){"Cache-Control: no-cache"}};
    curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, strcmp(key, MR_REMOTE_INDEX) ? NULL : &fresh);
    int failures = 0;
    do
        status = mr_remote_request(out, http, limit_bytes, err);
    while (status != MR_OK && mr_http_wait_to_retry(http, ++failures));
    return status;
}

mr_status mr_remote_open(mr_remote *out, const char *address, mr_error *err)
{
    static const mr_backend folder = {folder_get, folder_put, folder_list};
    static const mr_backend web = {.get = web_get};
    *out = (mr_remote){.backend = mr_is_address(address) ? &web : &folder};
    size_t length = out->backend == &web ? strcspn(address, "?#") : strlen(address);
    out->query = mr_arena_copy(&out->arena, address + length, strcspn(address + length, "#"));
    while (length > 1 && address[length - 1] == '/')
        length--;
    out->base = out->label = mr_arena_copy(&out->arena, address, length);
    if (!out->base || !out->query)
        return mr_no_memory(err);
    if (out->backend == &folder)
        return MR_OK;

    mr_text label = {0};
    mr_url_add_public(&label, out->base);
    out->label = label.failed ? NULL : mr_arena_string(&out->arena, mr_text_string(&label));
    mr_text_free(&label);
    if (!out->label)
        return mr_no_memory(err);
    if (strncasecmp(address, "s3://", strlen("s3://")) == 0)
        return mr_s3_open(out, address + strlen("s3://"), err);
    if (strncasecmp(address, "http", strlen("http")) != 0)
        return mr_fail(err, MR_INVALID,
                       "%s is not a folder, an https:// address or s3://BUCKET/PREFIX", out->label);
    return MR_OK;
}

void mr_remote_close(mr_remote *remote)
{
    mr_http_close(&remote->http);
    mr_arena_free(&remote->arena);
}
