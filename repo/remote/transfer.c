#include "repo/remote/transfer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/deadline.h"
#include "base/file.h"

enum {
    PART_BYTES = 8 << 20, /* part of the remote's format */
    WORKERS = 8,
    MAX_FAILURES = 8 /* more, and the whole remote counts as out of reach */
};

static const int64_t max_object_bytes = (int64_t)1 << 40;

typedef struct part {
    mr_object *object;
    int64_t index;
    int64_t size_bytes;
    char key[128];
} part;

/* What the workers share. */
typedef struct workers {
    const mr_transfer *batch;
    mr_arena *arena; /* when fetching; under the lock */
    const mr_remote *remote;
    const mr_listing *present; /* when sending */
    int staging_fd;            /* when fetching */
    const mr_observer *observer;
    int64_t total_bytes;

    pthread_mutex_t lock; /* over the rest */
    size_t next_object;
    int64_t next_index;
    mr_traffic done;
    mr_status status;
    mr_error *err;
} workers;

bool mr_is_hex(const char *text)
{
    return strspn(text, "0123456789abcdef") == sizeof(mr_hex) - 1 && !text[sizeof(mr_hex) - 1];
}

mr_status mr_object_check(const char *name, int64_t size_bytes, mr_error *err)
{
    if (!mr_is_hex(name) || size_bytes < 0 || size_bytes > max_object_bytes)
        return mr_fail(err, MR_DAMAGED, "an object has an impossible name or size");
    return MR_OK;
}

mr_status mr_transfer_add(mr_object **out, mr_transfer *batch, const char *name, int64_t size_bytes,
                          mr_error *err)
{
    MR_TRY(mr_object_check(name, size_bytes, err));
    if ((*out = mr_map_get(&batch->by_name, name)))
        return MR_OK;
    mr_arena *arena = &batch->arena;
    mr_object *object = mr_arena_alloc(arena, 1, sizeof *object);
    if (!object || !mr_arena_grow(arena, &batch->objects, batch->count, sizeof object))
        return mr_no_memory(err);
    memcpy(object->name, name, sizeof object->name);
    object->bytes.size_bytes = size_bytes;
    *out = batch->objects[batch->count++] = object;
    return mr_map_put(&batch->by_name, arena, object->name, object) ? MR_OK : mr_no_memory(err);
}

/* The next part that must move, if any. Part 0 has the object's name, and part N ".N" after it. */
static bool next_part(part *out, workers *t)
{
    while (t->status == MR_OK && t->next_object < t->batch->count) {
        mr_object *object = t->batch->objects[t->next_object];
        const int64_t left = object->bytes.size_bytes - t->next_index * PART_BYTES;
        *out = (part){object, t->next_index++, mr_min(left, PART_BYTES), ""};
        if (left <= PART_BYTES || object->damage) {
            t->next_object++;
            t->next_index = 0;
        }
        snprintf(out->key, sizeof out->key, "%s/%s%s%.0" PRId64, t->batch->folder, object->name,
                 out->index ? "." : "", out->index);
        const int64_t *there =
            t->present ? mr_map_get(&t->present->sizes, mr_path_base(out->key)) : NULL;
        if (left > 0 && !object->damage && !(there && *there == out->size_bytes))
            return true;
    }
    return false;
}

static mr_status send_part(const workers *t, const part *p, mr_http *http, mr_error *err)
{
    char *bytes = malloc((size_t)p->size_bytes);
    if (!bytes)
        return mr_no_memory(err);
    mr_status status =
        mr_weight_read(bytes, &p->object->bytes, p->index * PART_BYTES, (size_t)p->size_bytes, err);
    if (status == MR_OK)
        status =
            t->remote->backend->put(t->remote, http, p->key, bytes, (size_t)p->size_bytes, err);
    free(bytes);
    return status;
}

/* Keeps a part's failure with its object, unless the other parts would fare no better. S3 answers
 * 403 for a missing file to those who may not list. */
static mr_status note_damage(workers *t, const part *p, const mr_http *http, mr_status status,
                             mr_error *err)
{
    if (status == MR_NO_MEMORY || status == MR_INTERRUPTED)
        return status;
    pthread_mutex_lock(&t->lock);
    t->done.failures += status == MR_IO && http->status != 403 && http->status != 410;
    if (t->done.failures <= MAX_FAILURES) {
        p->object->damage = status == MR_NOT_FOUND
                                ? mr_arena_format(t->arena, "%s is missing", p->key)
                                : mr_arena_format(t->arena, "%s: %s", p->key, err->message);
        status = p->object->damage ? MR_OK : mr_no_memory(err);
    }
    pthread_mutex_unlock(&t->lock);
    return status;
}

static mr_status fetch_part(workers *t, const part *p, mr_http *http, mr_error *err)
{
    mr_text bytes = {0};
    const int64_t offset = p->object->bytes.offset + p->index * PART_BYTES;
    mr_status status =
        t->remote->backend->get(&bytes, t->remote, http, p->key, (size_t)p->size_bytes, err);
    if (status == MR_OK && bytes.size != (size_t)p->size_bytes)
        status = mr_fail(err, MR_DAMAGED, "it is truncated");
    if (status != MR_OK) {
        mr_text_free(&bytes);
        return note_damage(t, p, http, status, err);
    }
    for (size_t done = 0; status == MR_OK && done < bytes.size;) {
        const ssize_t wrote =
            pwrite(t->staging_fd, bytes.bytes + done, bytes.size - done, offset + (int64_t)done);
        if (wrote < 0)
            status = mr_fail_errno(err, "cannot keep it under $TMPDIR");
        done += (size_t)wrote;
    }
    mr_text_free(&bytes);
    return status;
}

static void *work(void *context)
{
    workers *t = context;
    mr_http http = {0};
    part p;
    pthread_mutex_lock(&t->lock);
    while (next_part(&p, t)) {
        pthread_mutex_unlock(&t->lock);
        mr_error err;
        mr_status status = mr_deadline_check(NULL, "the transfer", &err);
        if (status == MR_OK)
            status = t->present ? send_part(t, &p, &http, &err) : fetch_part(t, &p, &http, &err);
        pthread_mutex_lock(&t->lock);
        if (status != MR_OK && t->status == MR_OK)
            t->status = mr_fail(t->err, status, "%s: %s", p.key, err.message);
        if (p.object->damage)
            continue;
        t->done.files++;
        t->done.bytes += p.size_bytes;
        mr_progress(t->observer, t->present ? "pushing" : "pulling", t->done.bytes, t->total_bytes);
    }
    pthread_mutex_unlock(&t->lock);
    mr_http_close(&http);
    return NULL;
}

static mr_status run_workers(mr_traffic *traffic, workers *t)
{
    int64_t part_count = 0;
    for (part p; next_part(&p, t); part_count++)
        t->total_bytes += p.size_bytes;
    t->next_object = 0;
    t->done.failures = traffic->failures;

    pthread_t threads[WORKERS - 1];
    int started = 0;
    pthread_mutex_init(&t->lock, NULL);
    while (started < mr_min(part_count, WORKERS) - 1 &&
           !pthread_create(&threads[started], NULL, work, t))
        started++;
    work(t);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    pthread_mutex_destroy(&t->lock);
    traffic->files += t->done.files;
    traffic->bytes += t->done.bytes;
    traffic->failures = t->done.failures;
    return t->status;
}

mr_status mr_transfer_send(mr_traffic *traffic, const mr_transfer *batch, const mr_remote *remote,
                           const mr_listing *present, const mr_observer *observer, mr_error *err)
{
    workers t = {batch, .remote = remote, .present = present, .observer = observer, .err = err};
    return run_workers(traffic, &t);
}

static mr_status check_object(mr_object *object, mr_transfer *batch, mr_error *err)
{
    const mr_weight *bytes = &object->bytes;
    mr_hex hex;
    MR_TRY(mr_hex_of_stream(hex, bytes->stream, bytes->offset, bytes->size_bytes, err));
    if (strcmp(hex, object->name) == 0)
        return MR_OK;
    object->damage =
        mr_arena_format(&batch->arena, "%s/%s does not match its digest%s", batch->folder,
                        object->name, bytes->size_bytes > PART_BYTES ? " with its parts" : "");
    return object->damage ? MR_OK : mr_no_memory(err);
}

/* The file is unlinked at once, so that nothing is left behind however the process ends. */
static mr_status open_staging(int *fd, mr_transfer *batch, mr_error *err)
{
    int64_t size_bytes = 0;
    for (size_t i = 0; i < batch->count; i++) {
        batch->objects[i]->bytes.offset = size_bytes;
        if (!mr_add(&size_bytes, size_bytes, batch->objects[i]->bytes.size_bytes))
            return mr_fail(err, MR_LIMIT, "the objects are too large");
    }
    mr_text folder = {0};
    mr_status status = mr_folder_make_temporary(&folder, err);
    if (status == MR_OK) {
        const char *path = mr_arena_format(&batch->arena, "%s/pulled", folder.bytes);
        *fd = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
        status = *fd >= 0 && ftruncate(*fd, size_bytes) == 0
                     ? mr_stream_open_unfilled(&batch->staged, path, err)
                     : mr_fail_errno(err, "cannot make a file in %s", folder.bytes);
        mr_folder_remove(folder.bytes);
    }
    mr_text_free(&folder);
    return status;
}

mr_status mr_transfer_fetch(mr_traffic *traffic, mr_transfer *batch, const mr_remote *remote,
                            const mr_observer *observer, mr_error *err)
{
    if (batch->count == 0)
        return MR_OK;
    workers t = {batch, &batch->arena, remote, .staging_fd = -1, .observer = observer, .err = err};
    mr_status status = open_staging(&t.staging_fd, batch, err);
    if (status == MR_OK)
        status = run_workers(traffic, &t);
    if (t.staging_fd >= 0)
        close(t.staging_fd);
    for (size_t i = 0; status == MR_OK && i < batch->count; i++) {
        batch->objects[i]->bytes.stream = batch->staged;
        if (!batch->objects[i]->damage)
            status = check_object(batch->objects[i], batch, err);
    }
    return status;
}

mr_status mr_transfer_get(const mr_object **out, const mr_transfer *batch, const char *name,
                          mr_error *err)
{
    if (!(*out = mr_map_get(&batch->by_name, name)))
        return mr_fail(err, MR_IO, "the store changed during the pull; pull again");
    return (*out)->damage ? mr_fail(err, MR_DAMAGED, "%s", (*out)->damage) : MR_OK;
}

mr_status mr_transfer_read(mr_bytes *out, mr_transfer *batch, const char *name, mr_error *err)
{
    const mr_object *object = NULL;
    MR_TRY(mr_transfer_get(&object, batch, name, err));
    const size_t size = (size_t)object->bytes.size_bytes;
    char *bytes = mr_arena_alloc(&batch->arena, size + 1, 1);
    *out = (mr_bytes){bytes, size};
    return bytes ? mr_weight_read(bytes, &object->bytes, 0, size, err) : mr_no_memory(err);
}

void mr_transfer_free(mr_transfer *batch)
{
    for (size_t i = 0; !batch->staged && i < batch->count; i++)
        mr_stream_close(batch->objects[i]->bytes.stream);
    mr_stream_close(batch->staged);
    mr_arena_free(&batch->arena);
    *batch = (mr_transfer){.folder = batch->folder};
}
