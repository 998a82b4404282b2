/* An audit analyses each version again in a scratch store, and hashes the rows of both stores. */
#include "verify/model/audit.h"

#include <string.h>

#include "base/deadline.h"
#include "base/hint.h"
#include "gen/sql.h"
#include "repo/digest.h"
#include "verify/model/analyse.h"

/* A version under a target, with its stored analysis if it has one. */
typedef struct pairing {
    mr_analysis stored;
    const char *label;
    mr_graph *graph;
    mr_target *target;
} pairing;

typedef struct audit {
    mr_fsck_report *report;
    mr_store *store;
    bool repair;
    pairing *faulty; /* in the report's arena */
    size_t faulty_count;
} audit;

static mr_status pairing_load(pairing *p, mr_error *err)
{
    mr_text definition = {0};
    mr_status status =
        mr_store_target_definition(&definition, p->stored.store, p->stored.target_id, err);
    if (status == MR_OK)
        status = mr_target_parse(&p->target, mr_text_string(&definition), p->label, err);
    mr_text_free(&definition);
    MR_TRY(status);
    return mr_version_load(&p->graph, p->stored.store, p->stored.version_id, err);
}

static mr_model_view view_of(const pairing *p)
{
    return (mr_model_view){p->graph, p->target, p->stored.store, p->stored.version_id, NULL};
}

static mr_status pairing_analyse(const pairing *p, mr_error *err)
{
    mr_analysis made;
    const mr_model_view model = view_of(p);
    return mr_model_analyse(&made, &model, err);
}

static void pairing_unload(pairing *p)
{
    mr_graph_free(p->graph);
    mr_target_free(p->target);
    p->graph = NULL;
    p->target = NULL;
}

static mr_status digest_of(uint8_t *digest, const mr_analysis *analysis, mr_error *err)
{
    mr_hash hash = mr_hash_start();
    MR_TRY(mr_hash_add_rows(&hash, analysis->store,
                            "SELECT any_order, owns_inputs FROM analysis WHERE id = ?1",
                            analysis->id, err));
    mr_status status = MR_OK;
    mr_query tables = mr_query_open(analysis->store, mr_sql_store_analysis_tables, MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&tables))
        status =
            mr_hash_add_rows(&hash, analysis->store, mr_column_text(&tables, 0), analysis->id, err);
    mr_hash_end(digest, &hash);
    return mr_query_finish(&tables, status, err);
}

static mr_status is_sound(bool *out, const pairing *p, mr_error *err)
{
    uint8_t found[MR_DIGEST_BYTES];
    uint8_t wanted[MR_DIGEST_BYTES];
    mr_analysis fresh;
    MR_TRY(digest_of(found, &p->stored, err));
    const mr_model_view model = view_of(p);
    MR_TRY(mr_model_analyse_apart(&fresh, &model, "audit", 1, err));
    const mr_status status = digest_of(wanted, &fresh, err);
    mr_store_close(fresh.store);
    *out = status == MR_OK && memcmp(found, wanted, sizeof found) == 0;
    return status;
}

static mr_status note(audit *a, const pairing *p, mr_error *err)
{
    if (!a->repair)
        return mr_fsck_note(
            a->report, p->label,
            mr_arena_format(&a->report->arena,
                            "its analysis under target %s is %s, so its hazards may be wrong; "
                            "make it again with: %s",
                            p->target->name, p->stored.id ? "altered" : "missing",
                            mr_hint(mr_db_path(a->store), "fsck --repair", NULL, NULL).text),
            err);
    if (!mr_arena_grow(&a->report->arena, &a->faulty, a->faulty_count, sizeof *p))
        return mr_no_memory(err);
    a->faulty[a->faulty_count++] = (pairing){.stored = p->stored, .label = p->label};
    return MR_OK;
}

static mr_status examine(audit *a, mr_query *row, mr_error *err)
{
    pairing p = {
        .stored = {a->store, mr_column_int(row, 0), mr_column_int(row, 1), mr_column_int(row, 2)},
        .label = mr_arena_string(&a->report->arena, mr_column_text(row, 3))};
    bool sound = false;
    mr_status status = p.label ? pairing_load(&p, err) : mr_no_memory(err);
    if (status == MR_OK)
        status = is_sound(&sound, &p, err);
    /* An overlay starts without analyses. */
    if (status == MR_OK && !sound && (p.stored.id || !mr_store_overlaid(a->store)))
        status = note(a, &p, err);
    pairing_unload(&p);
    if (status == MR_INVALID || status == MR_UNSUPPORTED)
        return mr_fsck_note(
            a->report, p.label,
            mr_arena_format(&a->report->arena, "it cannot be analysed: %s", err->message), err);
    return status == MR_DAMAGED ? MR_OK : status;
}

/* The query stays open throughout, so no other process can change what is being compared. */
static mr_status examine_all(audit *a, mr_error *err)
{
    mr_status status = MR_OK;
    mr_query q = mr_query_open(
        a->store,
        "SELECT version_id, target_id, a.id, m.name || ':' || v.number"
        " FROM (SELECT id AS version_id, target_id FROM version"
        "       UNION SELECT version_id, target_id FROM checked_target"
        "       UNION SELECT version_id, target_id FROM analysis) AS p"
        " LEFT JOIN analysis AS a USING (version_id, target_id)"
        " JOIN (SELECT id, model_id, number FROM version) AS v ON v.id = p.version_id"
        " JOIN model AS m ON m.id = v.model_id ORDER BY m.name, v.number, p.target_id",
        MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q))
        status = examine(a, &q, err);
    status = mr_query_finish(&q, status, err);
    return status == MR_DAMAGED ? MR_OK : status;
}

static mr_status replace(pairing *p, mr_error *err)
{
    mr_store *store = p->stored.store;
    MR_TRY(pairing_load(p, err));
    MR_TRY(
        mr_db_run(store, "DELETE FROM analysis WHERE id = ?1", MR_ARGS(mr_int(p->stored.id)), err));
    return pairing_analyse(p, err);
}

static mr_status replace_faulty(audit *a, mr_error *err)
{
    mr_status status = MR_OK;
    mr_query tables = mr_query_open(a->store, mr_sql_store_analysis_tables, MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&tables))
        status = mr_db_run(a->store, mr_column_text(&tables, 1), MR_NO_ARGS, err);
    MR_TRY(mr_query_finish(&tables, status, err));
    MR_TRY(examine_all(a, err));
    for (size_t i = 0; i < a->faulty_count && status == MR_OK; i++) {
        status = replace(&a->faulty[i], err);
        pairing_unload(&a->faulty[i]);
    }
    return status;
}

mr_status mr_analyses_audit(mr_fsck_report *report, int64_t *repaired, mr_store *store, bool repair,
                            mr_error *err)
{
    audit a = {.report = report, .store = store, .repair = repair};
    *repaired = 0;
    if (!repair)
        return examine_all(&a, err);
    MR_TRY(mr_store_begin(store, err));
    MR_TRY(mr_store_end(store, replace_faulty(&a, err), err));
    *repaired = (int64_t)a.faulty_count;
    return MR_OK;
}

/* A failure that is the version's own is recorded, and is no failure of this function. */
static mr_status make_missing(pairing *p, const mr_observer *observer, mr_error *err)
{
    mr_store *store = p->stored.store;
    const mr_arg version = mr_int(p->stored.version_id);
    const mr_arg target = mr_int(p->stored.target_id);
    /* Another process may have got to it, or removed the version. */
    int64_t wanted = 0;
    MR_TRY(
        mr_db_int(&wanted, store,
                  "SELECT reason IS NULL FROM unanalysed WHERE version_id = ?1 AND target_id = ?2",
                  MR_ARGS(version, target), err));
    if (!wanted)
        return MR_OK;
    mr_status status = pairing_load(p, err);
    if (status == MR_OK)
        status = pairing_analyse(p, err);
    pairing_unload(p);
    if (status == MR_OK || status == MR_IO || status == MR_NO_MEMORY || status == MR_INTERRUPTED)
        return status;
    const mr_error cause = *err;
    mr_notice(observer, "%s is not checked: %s", p->label, cause.message);
    return mr_db_run(store, "INSERT INTO failed_analysis VALUES (?1, ?2, ?3)",
                     MR_ARGS(version, target, mr_string(cause.message)), err);
}

/* Makes analyses from *done on, as one change. Syncing the file takes longer than analysing a small
 * model, but other writers should not wait long, nor a kill lose much. */
static mr_status make_batch(size_t *done, pairing *missing, size_t count,
                            const mr_observer *observer, mr_error *err)
{
    static const double batch_seconds = 0.5;
    mr_store *store = missing->stored.store;
    MR_TRY(mr_store_begin_cache(store, err));
    const double end = mr_now() + batch_seconds;
    mr_status status = MR_OK;
    do
        status = make_missing(&missing[(*done)++], observer, err);
    while (status == MR_OK && *done < count && mr_now() < end);
    return mr_store_end(store, status, err);
}

mr_status mr_analyses_complete(mr_store *store, bool latest_only, const mr_observer *observer,
                               mr_error *err)
{
    mr_arena arena = {0};
    pairing *missing = NULL;
    size_t count = 0;
    mr_status status = MR_OK;
    mr_query q = mr_query_open(store,
                               "SELECT version_id, target_id, model || ':' || version"
                               " FROM unanalysed LEFT JOIN checked_target AS c"
                               " USING (version_id, target_id) WHERE reason IS NULL"
                               " AND (NOT ?1 OR latest AND own_target) ORDER BY c.id",
                               MR_ARGS(mr_int(latest_only)));
    while (status == MR_OK && mr_query_next(&q)) {
        const pairing p = {.stored = {store, mr_column_int(&q, 0), mr_column_int(&q, 1), 0},
                           .label = mr_arena_string(&arena, mr_column_text(&q, 2))};
        if (p.label && mr_arena_grow(&arena, &missing, count, sizeof p))
            missing[count++] = p;
        else
            status = mr_no_memory(err);
    }
    status = mr_query_finish(&q, status, err);
    for (size_t done = 0; status == MR_OK && done < count;) {
        status = make_batch(&done, missing, count, observer, err);
        mr_progress(observer, "analysing", (int64_t)(status == MR_OK ? done : count),
                    (int64_t)count);
    }
    mr_arena_free(&arena);
    return status;
}
