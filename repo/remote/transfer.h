/* Moving objects to and from a remote, several at a time. An object is bytes named by their
 * SHA-256. A large one is kept in parts, so that no request needs much memory or is costly to
 * retry. */
#ifndef MR_REPO_REMOTE_TRANSFER_H
#define MR_REPO_REMOTE_TRANSFER_H

#include "base/sha256.h"
#include "engine/graph/graph.h"
#include "repo/remote/remote.h"

typedef struct mr_object {
    mr_hex name;
    /* To send: where the bytes are. To fetch: their size, and afterwards where they are. */
    mr_weight bytes;
    const char *damage; /* why it could not be fetched, with the file's name; else NULL */
} mr_object;

/* A batch of distinct objects in one folder of a remote. Set `folder` and zero the rest. */
typedef struct mr_transfer {
    const char *folder;
    mr_object **objects;
    size_t count;
    mr_map by_name;
    mr_stream *staged; /* holds what was fetched */
    mr_arena arena;
} mr_transfer;

typedef struct mr_traffic {
    int64_t files;
    int64_t bytes;
    int failures; /* of fetches, where the server or the disk may be at fault and not the file */
} mr_traffic;

bool mr_is_hex(const char *text);
mr_status mr_object_check(const char *name, int64_t size_bytes, mr_error *err);

/* Gives the object of that name, which is new if its `bytes` have neither memory nor a stream. */
mr_status mr_transfer_add(mr_object **out, mr_transfer *batch, const char *name, int64_t size_bytes,
                          mr_error *err);

/* Sends the parts that are not in `present` with the right size. */
mr_status mr_transfer_send(mr_traffic *traffic, const mr_transfer *batch, const mr_remote *remote,
                           const mr_listing *present, const mr_observer *observer, mr_error *err);

/* Fetches all into a temporary file, and checks each object against its name. One that is missing,
 * unreadable or wrong gets its `damage` set, and the rest go on. */
mr_status mr_transfer_fetch(mr_traffic *traffic, mr_transfer *batch, const mr_remote *remote,
                            const mr_observer *observer, mr_error *err);

/* A fetched object, and a copy of one followed by a NUL. MR_DAMAGED if it has damage. */
mr_status mr_transfer_get(const mr_object **out, const mr_transfer *batch, const char *name,
                          mr_error *err);
mr_status mr_transfer_read(mr_bytes *out, mr_transfer *batch, const char *name, mr_error *err);

/* Also closes the streams of the objects that were to be sent. */
void mr_transfer_free(mr_transfer *batch);

#endif
