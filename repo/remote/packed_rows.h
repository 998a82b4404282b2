/* A parcel is the rows of one version or recording as bytes, with contents named by digest in place
 * of row ids. A script in sql/remote/ says which rows; its first query lists the contents. */
#ifndef MR_REPO_REMOTE_PACKED_ROWS_H
#define MR_REPO_REMOTE_PACKED_ROWS_H

#include "repo/remote/transfer.h"
#include "repo/store.h"

mr_status mr_parcel_pack(mr_text *out, mr_store *store, const char *script, int64_t id,
                         mr_error *err);

/* Adds to `shipment` the contents that a parcel names: to send, all of them, opened from `store`;
 * to fetch, those that `store` lacks. */
mr_status mr_parcel_contents(mr_shipment *shipment, bool to_send, mr_bytes parcel, mr_store *store,
                             mr_error *err);

/* Where a parcel goes in this store. */
typedef struct mr_parcel_address {
    int64_t model_id;
    int64_t number;
    int64_t family;
} mr_parcel_address;

/* Inserts the rows, whose contents the store must have, and gives the new version's or recording's
 * id. The caller checks its digest. */
mr_status mr_parcel_unpack(int64_t *id, mr_store *store, const char *script, mr_bytes parcel,
                           mr_parcel_address address, mr_error *err);

#endif
