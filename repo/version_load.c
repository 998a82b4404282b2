/* Reading a version back, after checking its rows against its digest. */
#include <string.h>

#include "engine/infer/infer.h"
#include "repo/digest.h"
#include "repo/graph_rows.h"
#include "repo/type_text.h"
#include "repo/version.h"

/* What a version's digest covers, in order. This is part of the format. Left out are row ids, which
 * differ between stores, and inferred types, which a later program may know better. */
static const char *const covered[] = {
    "SELECT v.format, s.digest, t.name, t.definition, v.bindings FROM version AS v"
    " LEFT JOIN source AS s ON s.id = v.source_id LEFT JOIN target AS t ON t.id = v.target_id"
    " WHERE v.id = ?1",

    "SELECT id, name, owner, span_offset, span_size FROM block WHERE version_id = ?1 ORDER BY id",

    "SELECT position, last_position, block_id, name, op, domain, opset, input_count, output_count,"
    " added, span_offset, span_size FROM node WHERE version_id = ?1 ORDER BY position",

    "SELECT id, block_id, name, role, producer, slot, declared, span_offset, span_size"
    " FROM tensor WHERE version_id = ?1 ORDER BY id",

    "SELECT t.id, dtype, shape, replaceable, c.digest FROM tensor AS t"
    " LEFT JOIN content AS c ON c.id = content_id"
    " WHERE version_id = ?1 AND role = 'constant' ORDER BY t.id",

    "SELECT position, slot, tensor_id FROM operand WHERE version_id = ?1 ORDER BY position, slot",

    "SELECT block_id, slot, tensor_id FROM block_output WHERE version_id = ?1"
    " ORDER BY block_id, slot",

    "SELECT position, name, type, coalesce(exact, value), c.digest, block_id FROM attribute"
    " LEFT JOIN content AS c ON c.id = content_id"
    " WHERE version_id = ?1 ORDER BY position, ordinal",
};

mr_status mr_version_digest(uint8_t *digest, mr_store *store, int64_t version_id, mr_error *err)
{
    mr_hash hash = mr_hash_start();
    for (size_t i = 0; i < MR_COUNT(covered); i++)
        MR_TRY(mr_hash_add_rows(&hash, store, covered[i], version_id, err));
    mr_hash_end(digest, &hash);
    return MR_OK;
}

mr_status mr_version_check(mr_store *store, int64_t version_id, const char *expected, mr_error *err)
{
    uint8_t digest[MR_DIGEST_BYTES];
    char hex[2 * MR_DIGEST_BYTES + 1];
    MR_TRY(mr_version_digest(digest, store, version_id, err));
    mr_digest_to_hex(hex, digest);
    if (strcmp(hex, expected) != 0)
        return mr_fail(err, MR_DAMAGED,
                       "the stored graph is damaged: it does not match its digest");
    return MR_OK;
}

/* Calls `read` on the version's row. While that query is open, all others see the same store. */
static mr_status with_row(void *out, mr_store *store, int64_t id,
                          mr_status (*read)(void *out, mr_query *row, int64_t id, mr_error *err),
                          mr_error *err)
{
    mr_query row =
        mr_query_open(store, "SELECT format, bindings, source_id FROM version WHERE id = ?1",
                      MR_ARGS(mr_int(id)));
    if (!mr_query_next(&row)) {
        MR_TRY(mr_query_close(&row, err));
        return mr_fail(err, MR_NOT_FOUND, "the version has been removed");
    }
    mr_version version;
    mr_status status = mr_version_get(&version, store, id, err);
    if (status != MR_OK)
        return mr_query_finish(&row, status, err);
    if (!store->scratch)
        status = mr_version_check(store, id, version.digest, err);
    if (status == MR_OK)
        status = read(out, &row, id, err);
    status = mr_query_finish(&row, status, err);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "%s", version.label);
}

static mr_status read_graph(void *out, mr_query *row, int64_t id, mr_error *err)
{
    mr_graph **graph = out;
    MR_TRY(mr_graph_new(graph, mr_column_text(row, 0), err));
    MR_TRY(mr_graph_load(*graph, row->store, id, err));
    MR_TRY(mr_bindings_read(*graph, mr_column_text(row, 1), err));
    return mr_graph_infer(*graph, err);
}

mr_status mr_version_load(mr_graph **out, mr_store *store, int64_t version_id, mr_error *err)
{
    mr_graph *graph = NULL;
    const mr_status status = with_row(&graph, store, version_id, read_graph, err);
    if (status == MR_OK)
        *out = graph;
    else
        mr_graph_free(graph);
    return status;
}

static mr_status read_source(void *out, mr_query *row, int64_t id, mr_error *err)
{
    (void)id;
    return mr_column_is_null(row, 2) ? MR_OK
                                     : mr_source_load(out, row->store, mr_column_int(row, 2), err);
}

mr_status mr_version_source(mr_source *out, mr_store *store, int64_t version_id, mr_error *err)
{
    *out = (mr_source){0};
    const mr_status status = with_row(out, store, version_id, read_source, err);
    if (status != MR_OK)
        mr_source_close(out);
    return status;
}
