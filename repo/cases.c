/* Recordings and results. The arrays of a recording are in cases_arrays.c. */
#include "repo/cases.h"

#include <stdio.h>

#include "gen/sql.h"
#include "repo/cases_arrays.h"
#include "repo/cases_settings.h"
#include "repo/digest.h"

static mr_arg real_or_null(bool present, double value)
{
    return present ? mr_real(value) : mr_null();
}

/* On a version, or else on the version of another recording. */
static mr_status insert_row(mr_recording *recording, mr_store *store, int64_t version_id,
                            int64_t other_id, mr_error *err)
{
    const mr_tolerance *t = &recording->tolerance;
    MR_TRY(mr_db_run(store, mr_sql_cases_add,
                     MR_ARGS(mr_int(version_id), mr_string(recording->name),
                             mr_string(recording->producer),
                             recording->numerics ? mr_int(recording->numerics) : mr_null(),
                             real_or_null(t->has_rtol, t->rtol), real_or_null(t->has_atol, t->atol),
                             mr_string(t->only ? mr_dtype_name(t->only) : NULL), mr_int(other_id)),
                     err));
    if (sqlite3_changes(mr_db(store)) == 0)
        return mr_fail(err, MR_NOT_FOUND, "the %s of case '%s' is no longer in the store",
                       version_id ? "version" : "recording", recording->name);
    recording->id = sqlite3_last_insert_rowid(mr_db(store));
    return mr_settings_store(store, recording, err);
}

mr_status mr_recording_digest(char *hex, mr_store *store, int64_t recording_id, mr_error *err)
{
    uint8_t digest[MR_DIGEST_BYTES];
    bool has_settings = false;
    MR_TRY(mr_recording_has_settings(&has_settings, store, recording_id, err));
    mr_hash hash = mr_hash_start();
    MR_TRY(mr_hash_add_rows(&hash, store,
                            "SELECT name, version_digest, producer, numerics, rtol, atol,"
                            " tolerance_dtype FROM recording WHERE id = ?1",
                            recording_id, err));
    MR_TRY(mr_hash_add_rows(&hash, store,
                            "SELECT part, position, item, name, kind, dtype, shape, digest"
                            " FROM recorded_array LEFT JOIN content ON content.id = content_id"
                            " WHERE recording_id = ?1 ORDER BY part, position, item",
                            recording_id, err));
    if (has_settings)
        MR_TRY(mr_hash_add_rows(&hash, store,
                                "SELECT key, subject, value FROM recording_setting"
                                " WHERE recording_id = ?1 ORDER BY key, subject",
                                recording_id, err));
    mr_hash_end(digest, &hash);
    mr_digest_to_hex(hex, digest);
    return MR_OK;
}

static mr_status drop_if_repeated(mr_recording *recording, mr_store *store, mr_error *err)
{
    int64_t same = 0;
    MR_TRY(mr_db_int(&same, store, mr_sql_cases_repeated, MR_ARGS(mr_int(recording->id)), err));
    if (!same)
        return MR_OK;
    MR_TRY(mr_db_run(store, "DELETE FROM recording WHERE id = ?1", MR_ARGS(mr_int(recording->id)),
                     err));
    recording->id = same;
    return MR_OK;
}

mr_status mr_recording_begin(mr_recording *recording, mr_store *store, const mr_version *version,
                             mr_error *err)
{
    recording->version = version->number;
    recording->layer_count = recording->sample_count = 0;
    return insert_row(recording, store, version->id, 0, err);
}

mr_status mr_recording_add_sample(mr_recording *recording, mr_store *store, const char *name,
                                  const mr_tensor_map parts[MR_PART_COUNT], mr_error *err)
{
    const int64_t sample = recording->sample_count;
    for (mr_part part = 0; part < MR_PART_COUNT; part++)
        MR_TRY(mr_recording_store(store, recording->id, sample, part, &parts[part], err));
    recording->layer_count += (int64_t)parts[MR_PART_LAYERS].count;
    recording->sample_count += name != NULL;
    return name ? mr_setting_add(store, recording->id, "sample", mr_int(sample), mr_string(name),
                                 err)
                : MR_OK;
}

mr_status mr_recording_end(mr_recording *recording, mr_store *store, bool unless_held,
                           mr_error *err)
{
    MR_TRY(mr_recording_digest(recording->digest, store, recording->id, err));
    MR_TRY(mr_db_run(store, "UPDATE recording SET digest = ?2 WHERE id = ?1",
                     MR_ARGS(mr_int(recording->id), mr_string(recording->digest)), err));
    return unless_held ? drop_if_repeated(recording, store, err) : MR_OK;
}

static mr_status add(mr_recording *recording, mr_store *store, const mr_version *version,
                     const mr_tensor_map parts[MR_PART_COUNT], bool unless_held, mr_error *err)
{
    MR_TRY(mr_recording_begin(recording, store, version, err));
    MR_TRY(mr_recording_add_sample(recording, store, NULL, parts, err));
    return mr_recording_end(recording, store, unless_held, err);
}

mr_status mr_recording_add(mr_recording *recording, mr_store *store, const mr_version *version,
                           const mr_tensor_map parts[MR_PART_COUNT], bool unless_held,
                           mr_error *err)
{
    MR_TRY(mr_store_begin(store, err));
    return mr_store_end(store, add(recording, store, version, parts, unless_held, err), err);
}

static mr_status amend(mr_recording *recording, mr_store *store, mr_error *err)
{
    const int64_t old_id = recording->id;
    MR_TRY(insert_row(recording, store, 0, old_id, err));
    MR_TRY(
        mr_db_run(store, mr_sql_cases_copy, MR_ARGS(mr_int(recording->id), mr_int(old_id)), err));
    return mr_recording_end(recording, store, true, err);
}

mr_status mr_recording_amend(mr_recording *recording, mr_store *store, mr_error *err)
{
    MR_TRY(mr_store_begin(store, err));
    return mr_store_end(store, amend(recording, store, err), err);
}

/* The note belongs to the case's first family, so it goes wherever any of its recordings does. */
static mr_status remove_case(mr_store *store, int64_t model_id, const char *name, mr_error *err)
{
    mr_recording note = {.name = name, .producer = "removal"};
    int64_t first = 0;
    MR_TRY(mr_db_int(&first, store,
                     "SELECT id FROM recording WHERE model_id = ?1 AND name = ?2 ORDER BY family",
                     MR_ARGS(mr_int(model_id), mr_string(name)), err));
    MR_TRY(insert_row(&note, store, 0, first, err));
    MR_TRY(mr_setting_add(store, note.id, "removed", mr_string(""), mr_int(1), err));
    MR_TRY(mr_recording_end(&note, store, false, err));
    return mr_db_run(store, "DELETE FROM recording WHERE model_id = ?1 AND name = ?2 AND id <> ?3",
                     MR_ARGS(mr_int(model_id), mr_string(name), mr_int(note.id)), err);
}

mr_status mr_case_remove(mr_store *store, int64_t model_id, const char *name, mr_error *err)
{
    MR_TRY(mr_store_begin(store, err));
    return mr_store_end(store, remove_case(store, model_id, name, err), err);
}

static bool read_row(mr_recording *out, mr_arena *arena, mr_query *q)
{
    *out = (mr_recording){
        .id = mr_column_int(q, 0),
        .name = mr_arena_string(arena, mr_column_text(q, 1)),
        .version = mr_column_int(q, 2),
        .producer = mr_arena_string(arena, mr_column_text(q, 3)),
        .numerics = mr_column_int(q, 4),
        .tolerance.has_rtol = !mr_column_is_null(q, 5),
        .tolerance.has_atol = !mr_column_is_null(q, 6),
        .layer_count = mr_column_int(q, 8),
    };
    out->tolerance.rtol = mr_column_real(q, 5);
    out->tolerance.atol = mr_column_real(q, 6);
    out->tolerance.only = mr_dtype_from_name(mr_column_text(q, 7));
    (void)snprintf(out->digest, sizeof out->digest, "%s", mr_column_text(q, 9));
    return out->name && out->producer;
}

mr_status mr_recordings_for(mr_recording **out, size_t *count, mr_arena *arena, mr_store *store,
                            const mr_version *version, const char *name, mr_error *err)
{
    *out = NULL;
    *count = 0;
    mr_status status = MR_OK;
    mr_query q =
        mr_query_open(store, mr_sql_cases_in_force,
                      MR_ARGS(mr_int(version->model_id), mr_int(version->family), mr_string(name)));
    while (status == MR_OK && mr_query_next(&q))
        if (!mr_arena_grow(arena, (void *)out, *count, sizeof **out) ||
            !read_row(&(*out)[(*count)++], arena, &q))
            status = mr_no_memory(err);
    MR_TRY(mr_query_finish(&q, status, err));
    for (size_t i = 0; i < *count; i++)
        MR_TRY(mr_settings_load(&(*out)[i], arena, store, err));
    return MR_OK;
}

mr_status mr_version_recorded_before(bool *out, mr_store *store, const mr_version *version,
                                     int numerics, mr_error *err)
{
    int64_t found = 0;
    MR_TRY(mr_db_int(&found, store,
                     "SELECT 1 FROM version AS v JOIN recording AS r USING (model_id)"
                     " WHERE v.id = ?1 AND r.version_digest = v.digest AND r.numerics < ?2",
                     MR_ARGS(mr_int(version->id), mr_int(numerics)), err));
    *out = found;
    return MR_OK;
}

mr_status mr_recording_cost(double *out, mr_store *store, const mr_version *version,
                            int64_t recording_id, mr_error *err)
{
    mr_query q =
        mr_query_open(store, mr_sql_cases_cost, MR_ARGS(mr_int(version->id), mr_int(recording_id)));
    *out = mr_query_next(&q) ? mr_column_real(&q, 0) : 0;
    return mr_query_close(&q, err);
}

mr_status mr_result_add(mr_store *store, const mr_version *version, int64_t recording_id,
                        const mr_result *result, mr_error *err)
{
    MR_TRY(mr_store_begin(store, err));
    mr_status status = mr_db_run(
        store,
        "UPDATE result SET details = NULL WHERE version_id = ?1 AND recording_id = ?2 "
        "AND runner = ?3 AND details NOT NULL",
        MR_ARGS(mr_int(version->id), mr_int(recording_id), mr_string(result->runner)), err);
    if (status == MR_OK)
        status = mr_db_run(store, mr_sql_cases_add_result,
                           MR_ARGS(mr_int(version->id), mr_int(recording_id),
                                   mr_string(result->runner), mr_int(result->passed),
                                   real_or_null(result->max_error >= 0, result->max_error),
                                   mr_string(result->override), mr_string(result->verdict),
                                   real_or_null(result->noise_ratio >= 0, result->noise_ratio),
                                   mr_int_or_null(result->wrong_sample), mr_string(result->culprit),
                                   mr_string(result->details), mr_int(result->doubtful)),
                           err);
    return mr_store_end(store, status, err);
}
