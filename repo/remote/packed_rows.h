/* Packed rows are the rows of one version or recording, serialised with contents named by digest in
 * place of row ids. A script in sql/remote/ says which rows; its first query lists the contents. */
#ifndef MR_REPO_REMOTE_PACKED_ROWS_H
#define MR_REPO_REMOTE_PACKED_ROWS_H

#include "repo/remote/transfer.h"
#include "repo/store.h"

mr_status mr_rows_pack(mr_text *out, mr_store *store, const char *script, int64_t id,
                       mr_error *err);

/* Adds to `batch` the contents that the rows refer to: with `to_send` all of them, opened from
 * `store`, and otherwise those that `store` lacks. */
mr_status mr_rows_contents(mr_transfer *batch, bool to_send, mr_bytes packed, mr_store *store,
                           mr_error *err);

/* Where unpacked rows go in this store. */
typedef struct mr_rows_address {
    int64_t model_id;
    int64_t number;
    int64_t family;
} mr_rows_address;

/* Inserts the rows, whose contents the store must have, and gives the new version's or recording's
 * id. The caller checks its digest. */
mr_status mr_rows_unpack(int64_t *id, mr_store *store, const char *script, mr_bytes packed,
                         mr_rows_address address, mr_error *err);

#endif
