/* Filling a new scratch store. A repair opens many, and running the schema's statements takes
 * several times as long as copying their result, so the first one leaves its pages for the rest. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "repo/handle.h"
#include "repo/schema.h"

typedef struct image {
    sqlite3_int64 size;
    unsigned char bytes[];
} image;

/* Set once, and kept until the process ends. */
static _Atomic(image *) empty_store;

/* Failing to keep it only costs time. */
static void keep_image(mr_store *store)
{
    sqlite3_int64 size = 0;
    unsigned char *bytes = sqlite3_serialize(store->db, "main", &size, 0);
    image *kept = bytes ? malloc(sizeof *kept + (size_t)size) : NULL;
    image *none = NULL;
    if (kept) {
        kept->size = size;
        memcpy(kept->bytes, bytes, (size_t)size);
        if (!atomic_compare_exchange_strong(&empty_store, &none, kept))
            free(kept);
    }
    sqlite3_free(bytes);
}

/* By way of a second connection, since a deserialised database cannot grow past 2 GB. */
static int copy_image(sqlite3 *to, image *kept)
{
    sqlite3 *from = NULL;
    int rc = sqlite3_open(":memory:", &from);
    if (rc == SQLITE_OK)
        rc = sqlite3_deserialize(from, "main", kept->bytes, kept->size, kept->size,
                                 SQLITE_DESERIALIZE_READONLY);
    if (rc == SQLITE_OK) {
        sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
        rc = backup ? sqlite3_backup_step(backup, -1) : SQLITE_NOMEM;
        sqlite3_backup_finish(backup);
    }
    sqlite3_close(from);
    return rc;
}

mr_status mr_schema_create_scratch(mr_store *store, mr_error *err)
{
    image *kept = empty_store;
    /* Nothing but memory can be lacking. */
    if (kept)
        return copy_image(store->db, kept) == SQLITE_DONE ? MR_OK : mr_no_memory(err);

    MR_TRY(mr_store_begin(store, err));
    mr_status status = mr_schema_create(store, err);
    /* These serve people's queries, and would slow each rewrite down. */
    if (status == MR_OK)
        status =
            mr_db_run(store, "DROP INDEX node_by_name; DROP INDEX tensor_by_name", MR_NO_ARGS, err);
    MR_TRY(mr_store_end(store, status, err));
    keep_image(store);
    return MR_OK;
}
