/* Looking for damage. Each check goes on past whatever it finds, broken pages included, so that one
 * run names all that is affected. */
#include <stdlib.h>
#include <string.h>

#include "base/hint.h"
#include "gen/sql.h"
#include "repo/chunk.h"
#include "repo/digest.h"
#include "repo/graph_rows.h"
#include "repo/upkeep.h"

typedef struct checker {
    mr_fsck_report *report;
    mr_store *store;
    const mr_observer *observer;
    uint8_t *buffer;
    mr_error *err;
} checker;

mr_status mr_fsck_note(mr_fsck_report *report, const char *version, const char *problem,
                       mr_error *err)
{
    const mr_damage damage = {version ? mr_arena_string(&report->arena, version) : NULL, problem};
    if ((version && !damage.version) || !problem ||
        !mr_arena_grow(&report->arena, &report->damage, report->damage_count, sizeof damage))
        return mr_no_memory(err);
    report->damage[report->damage_count++] = damage;
    return MR_OK;
}

static mr_status note(checker *c, const char *version, const char *problem, const char *suffix)
{
    return mr_fsck_note(c->report, version,
                        mr_arena_format(&c->report->arena, "%s%s", problem, suffix), c->err);
}

/* Turns a failure that is due to damage into a finding. */
static mr_status absorb(checker *c, const char *version, mr_status status)
{
    return status == MR_DAMAGED ? note(c, version, c->err->message, "") : status;
}

/* Each row is a version's label or NULL, and a problem. */
static mr_status note_rows(checker *c, const char *sql, mr_args args, const char *suffix)
{
    mr_status status = MR_OK;
    mr_query q = mr_query_open(c->store, sql, args);
    while (status == MR_OK && mr_query_next(&q))
        status = note(c, mr_column_is_null(&q, 0) ? NULL : mr_column_text(&q, 0),
                      mr_column_text(&q, 1), suffix);
    return absorb(c, NULL, mr_query_finish(&q, status, c->err));
}

static mr_status check_file(checker *c)
{
    MR_TRY(note_rows(c,
                     "SELECT NULL, 'SQLite reports: ' || replace(integrity_check, char(10), ' ')"
                     " FROM pragma_integrity_check WHERE integrity_check <> 'ok'",
                     MR_NO_ARGS, ""));
    return note_rows(
        c,
        "SELECT DISTINCT NULL, format('rows of %s name a missing %s', \"table\", parent)"
        " FROM pragma_foreign_key_check",
        MR_NO_ARGS, "");
}

static mr_status rehash(checker *c, mr_query *row, int64_t total_bytes)
{
    mr_content content;
    MR_TRY(mr_content_from_row(&content, row, 0, "content", c->err));
    mr_hash hash = mr_hash_start();
    for (int64_t offset = 0; offset < content.stream.size_bytes; offset += MR_CHUNK_BYTES) {
        const size_t size = mr_chunk_size(content.stream.size_bytes, offset);
        MR_TRY(mr_chunk_read(c->buffer, &content, offset, c->err));
        mr_hash_add(&hash, c->buffer, size);
        c->report->content_bytes += (int64_t)size;
        if (c->report->content_bytes < total_bytes)
            mr_progress(c->observer, "checking", c->report->content_bytes, total_bytes);
    }
    uint8_t digest[MR_DIGEST_BYTES];
    mr_hash_end(digest, &hash);
    return memcmp(digest, content.digest, sizeof digest) == 0 ? MR_OK : MR_DAMAGED;
}

static mr_status note_users(checker *c, int64_t content_id)
{
    const size_t before = c->report->damage_count;
    MR_TRY(note_rows(c, mr_sql_store_content_users, MR_ARGS(mr_int(content_id)), " is damaged"));
    if (c->report->damage_count > before)
        return MR_OK;
    return note(c, NULL, "content that nothing needs is damaged; delete it with: ",
                mr_hint(mr_db_path(c->store), "gc", NULL, NULL).text);
}

static mr_status check_contents(checker *c)
{
    int64_t total = 0;
    MR_TRY(mr_db_int(&total, c->store, "SELECT total(size) FROM content", MR_NO_ARGS, c->err));
    mr_status status = MR_OK;
    mr_query q = mr_query_open(c->store, "SELECT id, digest, size FROM content", MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q)) {
        status = rehash(c, &q, total);
        if (status == MR_DAMAGED)
            status = note_users(c, mr_column_int(&q, 0));
    }
    mr_progress(c->observer, "checking", total, total);
    return mr_query_finish(&q, status, c->err);
}

/* The row has the version's id, digest and source. */
static mr_status check_version(checker *c, mr_query *row)
{
    MR_TRY(mr_version_check(c->store, mr_column_int(row, 0), mr_column_text(row, 1), c->err));
    if (mr_column_is_null(row, 2))
        return MR_OK;
    mr_source source = {0};
    const mr_status status = mr_source_load(&source, c->store, mr_column_int(row, 2), c->err);
    mr_source_close(&source);
    return status;
}

static mr_status check_versions(checker *c)
{
    mr_status status = MR_OK;
    mr_query q = mr_query_open(c->store,
                               "SELECT v.id, v.digest, v.source_id, m.name || ':' || v.number"
                               " FROM model AS m JOIN version AS v ON v.model_id = m.id"
                               " ORDER BY m.name, v.number",
                               MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q)) {
        c->report->version_count++;
        status = absorb(c, mr_column_text(&q, 3), check_version(c, &q));
    }
    return mr_query_finish(&q, status, c->err);
}

mr_status mr_store_fsck(mr_fsck_report *out, mr_store *store, const mr_observer *observer,
                        mr_error *err)
{
    checker c = {out, store, observer, malloc(MR_CHUNK_BYTES), err};
    mr_status status = c.buffer ? check_file(&c) : mr_no_memory(err);
    if (status == MR_OK)
        status = absorb(&c, NULL, check_contents(&c));
    if (status == MR_OK)
        status = absorb(&c, NULL, check_versions(&c));
    free(c.buffer);
    return status;
}
