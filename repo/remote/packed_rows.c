/* Packed rows have one section for each query of their script. A section is rows and then a zero
 * byte. A row is its number of values in a byte, and then each value: a byte with SQLite's type
 * code; unless that is NULL, a varint with the integer, the bits of the real or the length; and any
 * bytes. */
#include "repo/remote/packed_rows.h"

#include <string.h>

#include "base/varint.h"
#include "repo/content.h"
#include "repo/db.h"

enum {
    ADDRESS_ARGS = 4,
    MAX_COLUMNS = 24
};

typedef struct row {
    mr_arg args[ADDRESS_ARGS + MAX_COLUMNS];
    size_t count; /* of its values, which follow the address */
} row;

/* Moves the script's next statement into `sql`. Returns false at the end. */
static bool next_statement(mr_text *sql, const char **script)
{
    const char *end = strstr(*script, ";\n");
    mr_text_clear(sql);
    if (!end)
        return false;
    mr_text_append(sql, *script, (size_t)(end - *script));
    *script = end + strlen(";\n");
    return !sql->failed;
}

/* The last section of a script may be marked as one that is left out when it has no rows. */
static bool is_optional(const char *sql)
{
    return strstr(sql, "-- If any") != NULL;
}

static void put_varint(mr_text *out, uint64_t value)
{
    const mr_varint v = mr_varint_of(value);
    mr_text_append(out, v.bytes, v.size);
}

static void put_value(mr_text *out, mr_query *q, int column)
{
    const int type = sqlite3_column_type(q->stmt, column);
    put_varint(out, (uint64_t)type);
    if (type == SQLITE_INTEGER) {
        put_varint(out, (uint64_t)mr_column_int(q, column));
    } else if (type == SQLITE_FLOAT) {
        uint64_t bits;
        memcpy(&bits, &(double){mr_column_real(q, column)}, sizeof bits);
        put_varint(out, bits);
    } else if (type != SQLITE_NULL) {
        size_t size = 0;
        const void *bytes = mr_column_blob(&size, q, column);
        put_varint(out, size);
        mr_text_append(out, bytes, size);
    }
}

static mr_status pack_section(mr_text *out, mr_store *store, const char *sql, int64_t id,
                              mr_error *err)
{
    const size_t start = out->size;
    mr_query q = mr_query_open(store, sql, MR_ARGS(mr_int(id)));
    while (mr_query_next(&q)) {
        const int count = sqlite3_column_count(q.stmt);
        put_varint(out, (uint64_t)count);
        for (int column = 0; column < count; column++)
            put_value(out, &q, column);
    }
    if (out->size > start || !is_optional(sql))
        put_varint(out, 0);
    return mr_query_finish(&q, mr_text_status(out, err), err);
}

mr_status mr_rows_pack(mr_text *out, mr_store *store, const char *script, int64_t id, mr_error *err)
{
    mr_text sql = {0};
    mr_status status = MR_OK;
    for (int i = 0; status == MR_OK && next_statement(&sql, &script); i++)
        if (i == 0 || i % 2 == 1)
            status = pack_section(out, store, sql.bytes, id, err);
    if (status == MR_OK)
        status = mr_text_status(&sql, err);
    mr_text_free(&sql);
    return status;
}

static bool take_varint(uint64_t *out, mr_bytes *left)
{
    *out = 0;
    for (int shift = 0; shift < 64 && left->size > 0; shift += 7) {
        const uint8_t byte = (uint8_t)*left->bytes++;
        left->size--;
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return true;
    }
    return false;
}

static bool take_value(mr_arg *out, mr_bytes *left)
{
    uint64_t type;
    uint64_t number = 0;
    if (!take_varint(&type, left) || type < SQLITE_INTEGER || type > SQLITE_NULL ||
        (type != SQLITE_NULL && !take_varint(&number, left)))
        return false;
    *out = (mr_arg){.type = (int)type, .integer = (int64_t)number, .bytes = left->bytes};
    memcpy(&out->real, &number, sizeof number);
    if (type != SQLITE_TEXT && type != SQLITE_BLOB)
        return true;
    if (number > left->size)
        return false;
    out->size = number;
    *left = (mr_bytes){left->bytes + number, left->size - number};
    return true;
}

/* A row without values ends a section. */
static mr_status take_row(row *out, mr_bytes *left, mr_error *err)
{
    uint64_t count;
    bool valid = take_varint(&count, left) && count <= MAX_COLUMNS;
    for (out->count = 0; valid && out->count < count; out->count++)
        valid = take_value(&out->args[ADDRESS_ARGS + out->count], left);
    return valid ? MR_OK : mr_fail(err, MR_DAMAGED, "its rows are malformed");
}

static mr_status add_content(mr_transfer *batch, bool to_send, const mr_arg *digest,
                             int64_t size_bytes, mr_store *store, mr_error *err)
{
    int64_t id = 0;
    MR_TRY(
        mr_db_int(&id, store, "SELECT id FROM content WHERE digest = ?1", MR_ARGS(*digest), err));
    if (!to_send && id != 0)
        return MR_OK;
    mr_hex name;
    mr_object *object = NULL;
    mr_digest_to_hex(name, digest->bytes);
    MR_TRY(mr_transfer_add(&object, batch, name, size_bytes, err));
    return to_send && !object->bytes.stream ? mr_content_open(&object->bytes.stream, store, id, err)
                                            : MR_OK;
}

mr_status mr_rows_contents(mr_transfer *batch, bool to_send, mr_bytes packed, mr_store *store,
                           mr_error *err)
{
    for (row r;;) {
        MR_TRY(take_row(&r, &packed, err));
        const mr_arg *values = r.args + ADDRESS_ARGS;
        if (r.count == 0)
            return MR_OK;
        if (r.count != 2 || values[0].type != SQLITE_BLOB || values[0].size != MR_DIGEST_BYTES)
            return mr_fail(err, MR_DAMAGED, "its list of contents is malformed");
        MR_TRY(add_content(batch, to_send, &values[0], values[1].integer, store, err));
    }
}

/* The statement that inserts the version or recording returns its id, which later ones get as
 * ?1. */
static mr_status unpack_section(row *r, mr_store *store, const char *sql, mr_bytes *left,
                                mr_error *err)
{
    mr_query insert = mr_query_open(store, sql, MR_NO_ARGS);
    mr_status status;
    while ((status = take_row(r, left, err)) == MR_OK && r->count > 0) {
        mr_query_rebind(&insert, (mr_args){r->args, ADDRESS_ARGS + r->count});
        while (status == MR_OK && mr_query_next(&insert)) {
            if (r->args[0].integer != 0)
                status = mr_fail(err, MR_DAMAGED, "it holds more than it should");
            r->args[0].integer = mr_column_int(&insert, 0);
        }
        if (status != MR_OK)
            break;
    }
    if ((insert.rc & 0xff) == SQLITE_CONSTRAINT || insert.rc == SQLITE_MISMATCH)
        status = mr_fail(err, MR_DAMAGED, "its rows are malformed: %s", insert.cause);
    return mr_query_finish(&insert, status, err);
}

mr_status mr_rows_unpack(int64_t *id, mr_store *store, const char *script, mr_bytes packed,
                         mr_rows_address address, mr_error *err)
{
    row r = {.args = {mr_int(0), mr_int(address.model_id), mr_int(address.number),
                      mr_int(address.family)}};
    do
        MR_TRY(take_row(&r, &packed, err));
    while (r.count > 0);

    mr_text sql = {0};
    mr_status status = MR_OK;
    for (int i = 0; status == MR_OK && next_statement(&sql, &script); i++)
        if (i > 0 && i % 2 == 0 && (packed.size > 0 || !is_optional(sql.bytes)))
            status = unpack_section(&r, store, sql.bytes, &packed, err);
    if (status == MR_OK)
        status = mr_text_status(&sql, err);
    mr_text_free(&sql);
    *id = r.args[0].integer;
    return status == MR_OK && *id == 0 ? mr_fail(err, MR_DAMAGED, "it is empty") : status;
}
