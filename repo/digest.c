#include "repo/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/varint.h"

/* A value is a byte for its type, its number or length as a varint, and then any bytes. So no two
 * series of values give the same bytes. */
static void add_value(mr_hash *hash, mr_arg value)
{
    const mr_varint number =
        mr_varint_of(value.type == SQLITE_INTEGER ? (uint64_t)value.integer : value.size);
    mr_hash_add(hash, &(uint8_t){(uint8_t)value.type}, 1);
    mr_hash_add(hash, number.bytes, number.size);
    if (value.size > 0)
        mr_hash_add(hash, value.bytes, value.size);
}

static mr_arg column_value(mr_query *q, int column)
{
    mr_arg value = {.type = sqlite3_column_type(q->stmt, column)};
    if (value.type == SQLITE_INTEGER)
        value.integer = mr_column_int(q, column);
    else if (value.type != SQLITE_NULL)
        value.bytes = mr_column_blob(&value.size, q, column);
    return value;
}

mr_status mr_hash_add_rows(mr_hash *hash, mr_store *store, const char *sql, int64_t id,
                           mr_error *err)
{
    mr_query q = mr_query_open(store, sql, MR_ARGS(mr_int(id)));
    const int columns = sqlite3_column_count(q.stmt);
    while (mr_query_next(&q))
        for (int i = 0; i < columns; i++)
            add_value(hash, column_value(&q, i));
    mr_hash_add(hash, "", 1);
    return mr_query_close(&q, err);
}

uint64_t mr_checksum(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}
