/* Paths, folders and text files. Output files are in output.c. */
#include "base/file.h"

#include <errno.h>
#include <ftw.h>
#include <iconv.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40
};

static mr_status read_all(mr_text *out, FILE *file, const char *path, size_t limit_bytes,
                          mr_error *err)
{
    char piece[16384];
    for (size_t got; (got = fread(piece, 1, sizeof piece, file)) > 0;) {
        if (got > limit_bytes - out->size)
            return mr_fail(err, MR_LIMIT, "%s is larger than the limit of %zu bytes", path,
                           limit_bytes);
        mr_text_append(out, piece, got);
        MR_TRY(mr_text_status(out, err));
    }
    return ferror(file) ? mr_fail_errno(err, "cannot read %s", path) : MR_OK;
}

static mr_status add_utf16(mr_text *out, const mr_text *raw, const char *path, mr_error *err)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return mr_fail_errno(err, "cannot convert %s from UTF-16", path);
    char *from = raw->bytes;
    size_t left = raw->size;
    bool valid = true;
    while (left > 0 && valid) {
        char piece[4096];
        char *to = piece;
        size_t room = sizeof piece;
        valid = iconv(converter, &from, &left, &to, &room) != (size_t)-1 || errno == E2BIG;
        mr_text_append(out, piece, sizeof piece - room);
    }
    iconv_close(converter);
    return valid ? MR_OK : mr_fail(err, MR_INVALID, "%s is not valid UTF-16", path);
}

static mr_status add_decoded(mr_text *out, const mr_text *raw, const char *path, mr_error *err)
{
    const char *bytes = mr_text_string(raw);
    if (strncmp(bytes, "\xff\xfe", 2) == 0 || strncmp(bytes, "\xfe\xff", 2) == 0) {
        MR_TRY(add_utf16(out, raw, path, err));
    } else {
        const size_t mark = strncmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        mr_text_append(out, bytes + mark, raw->size - mark);
    }
    MR_TRY(mr_text_status(out, err));
    if (memchr(mr_text_string(out), '\0', out->size))
        return mr_fail(err, MR_INVALID, "%s has a NUL byte in it; save it as UTF-8 text", path);
    return MR_OK;
}

mr_status mr_file_read_text_from(mr_text *out, FILE *file, const char *name, size_t limit_bytes,
                                 mr_error *err)
{
    mr_text raw = {0};
    mr_status status = read_all(&raw, file, name, limit_bytes, err);
    if (status == MR_OK)
        status = add_decoded(out, &raw, name, err);
    mr_text_free(&raw);
    return status;
}

mr_status mr_file_read_text(mr_text *out, const char *path, size_t limit_bytes, mr_error *err)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return mr_fail_errno(err, "cannot open %s", path);
    const mr_status status = mr_file_read_text_from(out, file, path, limit_bytes, err);
    fclose(file);
    return status;
}

bool mr_path_exists(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0;
}

bool mr_path_is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool mr_path_is_file(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode);
}

/* Where a file would be created: the nearest folder that exists, and the way on from there. */
typedef struct place {
    struct stat start;
    char rest[PATH_MAX];
} place;

static bool find_place(place *out, const char *path)
{
    char at[PATH_MAX];
    char text[PATH_MAX];
    out->rest[0] = '\0';
    if (snprintf(at, sizeof at, "%s", path) >= PATH_MAX)
        return false;
    for (int links = 0; stat(*at ? at : ".", &out->start) != 0;) {
        if (errno != ENOENT || !*at)
            return false;
        char *base = at + (mr_path_base(at) - at);
        const ssize_t size = readlink(at, text, sizeof text);
        if (size > 0) {
            char *from = *text == '/' ? at : base;
            if (++links > MAX_LINKS || from + size >= at + sizeof at)
                return false;
            *(char *)mempcpy(from, text, (size_t)size) = '\0';
            continue;
        }
        if (*base && strcmp(base, ".") != 0) {
            if (snprintf(text, sizeof text, "/%s%s", base, out->rest) >= PATH_MAX)
                return false;
            memcpy(out->rest, text, sizeof text);
        }
        base[base > at + 1 ? -1 : 0] = '\0';
    }
    return true;
}

bool mr_path_same_file(const char *one, const char *other)
{
    place a;
    place b;
    return find_place(&a, one) && find_place(&b, other) && a.start.st_dev == b.start.st_dev &&
           a.start.st_ino == b.start.st_ino && strcmp(a.rest, b.rest) == 0;
}

const char *mr_path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool mr_path_has_extension(const char *path, const char *extension)
{
    const size_t length = strlen(path);
    const size_t tail = strlen(extension);
    return length >= tail && strcasecmp(path + length - tail, extension) == 0;
}

mr_status mr_folder_make(const char *path, mr_error *err)
{
    char *partial = strdup(path);
    if (!partial)
        return mr_no_memory(err);
    mr_status status = MR_OK;
    const size_t length = strlen(path);
    for (size_t end = 1; end <= length && status == MR_OK; end++) {
        if (end < length && path[end] != '/')
            continue;
        partial[end] = '\0';
        if (mkdir(partial, 0777) != 0 && !mr_path_is_folder(partial))
            status = mr_fail_errno(err, "cannot create the folder %s", partial);
        partial[end] = path[end];
    }
    free(partial);
    return status;
}

mr_status mr_folder_make_temporary(mr_text *out, mr_error *err)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    const size_t start = out->size;
    mr_text_format(out, "%s/modelrepo-scratch-XXXXXX", parent);
    MR_TRY(mr_text_status(out, err));
    if (mkdtemp(out->bytes + start))
        return MR_OK;
    out->size = start;
    out->bytes[start] = '\0';
    return mr_fail_errno(err, "cannot create a temporary folder in %s", parent);
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    (void)facts, (void)type, (void)walk;
    remove(path);
    return 0;
}

void mr_folder_remove(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
