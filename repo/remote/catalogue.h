/* What a remote holds: the records of all its entries. Each push adds one entry and changes no
 * other, so pushes cannot lose one another's work.
 *
 * Records name a version by its key, "NUMBER:DIGEST", with the number that it had where it was
 * first pushed from. */
#ifndef MR_REPO_REMOTE_CATALOGUE_H
#define MR_REPO_REMOTE_CATALOGUE_H

#include "repo/remote/transfer.h"

typedef enum mr_record_kind {
    MR_RECORD_VERSION,
    MR_RECORD_CASE,
    MR_RECORD_TAG,
    MR_RECORD_TARGET,
    MR_RECORD_EVENT, /* in a list of its own in an entry, which release 0.1.0 ignores */
    MR_RECORD_KINDS
} mr_record_kind;

/* Strings that a kind has no use for are "". */
typedef struct mr_catalogue_record {
    mr_record_kind kind;
    const char *model;
    const char *name;    /* of a case, tag or target; an event's place, or that of a version's */
    const char *version; /* the key of the version, or of the one it is about; may be "" */
    const char *family;  /* the key of the version that started its family */
    const char *time;    /* when it was made or moved */
    const char *value;   /* a case's digest, or a target's definition */
    const char *packed;  /* the object with a version's or case's rows; "parcel" in JSON */
    int64_t packed_bytes;
    /* For a tag or target, the ids of the records that it replaces, joined. For an event, the place
     * that it follows. */
    const char *after;
    bool
        has_settings; /* for pushing: a case that 0.1.0 would misread, so it goes with the events */
    mr_hex id;
} mr_catalogue_record;

/* A zeroed catalogue is empty. */
typedef struct mr_catalogue {
    mr_catalogue_record *records; /* by model, then kind, version number and time */
    size_t count;
    bool exists;    /* something has been pushed to the remote */
    mr_text damage; /* a line for each file, version or case that could not be read */
    mr_arena arena;
} mr_catalogue;

/* Reads all that is sound, and notes the rest. */
mr_status mr_catalogue_read(mr_catalogue *out, mr_remote *remote, mr_error *err);

/* Notes a failure that is due to what the remote holds, so that the caller can go on. Returns any
 * other as it is. */
mr_status mr_catalogue_absorb(mr_catalogue *catalogue, mr_status status, const mr_error *err);

/* Appends a copy of a record, with "" for its NULL strings, or refuses a malformed one. */
mr_status mr_catalogue_add(mr_catalogue *catalogue, const mr_catalogue_record *record,
                           mr_error *err);

/* Adds the records, if there are any, as a new entry, and brings the remote's index up to date. */
mr_status mr_catalogue_publish(const mr_catalogue *entry, mr_remote *remote, mr_error *err);

/* The records of one model, or with "" those of the targets. The result is borrowed: do not free
 * it. */
mr_catalogue mr_catalogue_of(const mr_catalogue *catalogue, const char *model);

/* Whether no other record of that tag or target replaces this one. */
bool mr_catalogue_is_current(const mr_catalogue *catalogue, const mr_catalogue_record *record);

void mr_catalogue_free(mr_catalogue *catalogue);

int64_t mr_key_number(const char *key);
const char *mr_key_digest(const char *key);

#endif
