#include "repo/cases_settings.h"

#include <string.h>

mr_status mr_setting_add(mr_store *store, int64_t recording_id, const char *key, mr_arg subject,
                         mr_arg value, mr_error *err)
{
    return mr_db_run(store, "INSERT INTO recording_setting VALUES (?1, ?2, ?3, ?4)",
                     MR_ARGS(mr_int(recording_id), mr_string(key), subject, value), err);
}

mr_status mr_settings_store(mr_store *store, const mr_recording *recording, mr_error *err)
{
    const int64_t id = recording->id;
    const mr_tolerance *tolerance = &recording->tolerance;
    if (tolerance->kind == MR_TOLERANCE_MEASURED)
        MR_TRY(mr_setting_add(store, id, "tolerance", mr_string(""), mr_string("measured"), err));
    if (tolerance->precision != MR_DTYPE_UNKNOWN)
        MR_TRY(mr_setting_add(store, id, "precision", mr_string(""),
                              mr_string(mr_dtype_name(tolerance->precision)), err));
    for (size_t i = 0; i < recording->output_tolerance_count; i++) {
        const mr_arg output = mr_string(recording->output_tolerances[i].output);
        const mr_tolerance *own = &recording->output_tolerances[i].tolerance;
        if (own->has_rtol)
            MR_TRY(mr_setting_add(store, id, "rtol", output, mr_real(own->rtol), err));
        if (own->has_atol)
            MR_TRY(mr_setting_add(store, id, "atol", output, mr_real(own->atol), err));
    }
    if (recording->stepped)
        MR_TRY(mr_setting_add(store, id, "stepped", mr_string(""), mr_int(1), err));
    if (recording->signature)
        MR_TRY(mr_setting_add(store, id, "signature", mr_string(""),
                              mr_string(recording->signature), err));
    for (size_t i = 0; i < recording->state_count; i++)
        MR_TRY(mr_setting_add(store, id, "state", mr_string(recording->state[i].output),
                              mr_string(recording->state[i].input), err));
    return MR_OK;
}

static size_t find_output(const mr_recording *recording, const char *output)
{
    size_t i = 0;
    while (i < recording->output_tolerance_count &&
           strcmp(recording->output_tolerances[i].output, output) != 0)
        i++;
    return i;
}

mr_tolerance *mr_output_tolerance_add(mr_recording *recording, mr_arena *arena, const char *output)
{
    const size_t i = find_output(recording, output);
    if (i == recording->output_tolerance_count) {
        const char *copy = mr_arena_string(arena, output);
        if (!copy ||
            !mr_arena_grow(arena, &recording->output_tolerances, i, sizeof(mr_output_tolerance)))
            return NULL;
        recording->output_tolerances[recording->output_tolerance_count++].output = copy;
    }
    return &recording->output_tolerances[i].tolerance;
}

const mr_tolerance *mr_output_tolerance_find(const mr_recording *recording, const char *output)
{
    static const mr_tolerance none = {0};
    const size_t i = find_output(recording, output);
    return i < recording->output_tolerance_count ? &recording->output_tolerances[i].tolerance
                                                 : &none;
}

mr_dtype mr_precision_named(const char *name)
{
    static const mr_dtype precisions[] = {MR_F32, MR_F16, MR_BF16};
    for (size_t i = 0; i < MR_COUNT(precisions); i++)
        if (strcmp(name, mr_dtype_name(precisions[i])) == 0)
            return precisions[i];
    return MR_DTYPE_UNKNOWN;
}

void mr_tolerance_change(mr_tolerance *tolerance, const mr_tolerance *change)
{
    if (change->has_rtol)
        tolerance->rtol = change->rtol;
    if (change->has_atol)
        tolerance->atol = change->atol;
    if (change->has_rtol || change->has_atol)
        tolerance->only = change->only;
    if (change->kind != MR_TOLERANCE_UNSET || change->has_rtol || change->has_atol)
        tolerance->kind = change->kind;
    if (change->precision != MR_DTYPE_UNKNOWN)
        tolerance->precision = change->precision;
    tolerance->has_rtol |= change->has_rtol;
    tolerance->has_atol |= change->has_atol;
}

/* False when out of memory. */
static bool read_setting(mr_recording *recording, mr_arena *arena, mr_query *q)
{
    const char *key = mr_column_text(q, 0);
    if (strcmp(key, "state") == 0) {
        const mr_state_pattern pair = {mr_arena_string(arena, mr_column_text(q, 1)),
                                       mr_arena_string(arena, mr_column_text(q, 2))};
        if (!pair.output || !pair.input ||
            !mr_arena_grow(arena, &recording->state, recording->state_count, sizeof pair))
            return false;
        recording->state[recording->state_count++] = pair;
    } else if (strcmp(key, "stepped") == 0) {
        recording->stepped = true;
    } else if (strcmp(key, "signature") == 0) {
        recording->signature = mr_arena_string(arena, mr_column_text(q, 2));
        return recording->signature != NULL;
    } else if (strcmp(key, "tolerance") == 0) {
        recording->tolerance.kind = MR_TOLERANCE_MEASURED;
    } else if (strcmp(key, "precision") == 0) {
        recording->tolerance.precision = mr_precision_named(mr_column_text(q, 2));
    } else if (strcmp(key, "rtol") == 0 || strcmp(key, "atol") == 0) {
        mr_tolerance *own = mr_output_tolerance_add(recording, arena, mr_column_text(q, 1));
        if (!own)
            return false;
        *(key[0] == 'r' ? &own->has_rtol : &own->has_atol) = true;
        *(key[0] == 'r' ? &own->rtol : &own->atol) = mr_column_real(q, 2);
    }
    return true;
}

mr_status mr_settings_load(mr_recording *recording, mr_arena *arena, mr_store *store, mr_error *err)
{
    const mr_args id = MR_ARGS(mr_int(recording->id));
    MR_TRY(mr_db_int(&recording->sample_count, store,
                     "SELECT count(*) FROM recording_setting"
                     " WHERE recording_id = ?1 AND key = 'sample'",
                     id, err));
    mr_status status = MR_OK;
    mr_query q = mr_query_open(store,
                               "SELECT key, subject, value FROM recording_setting"
                               " WHERE recording_id = ?1 AND key <> 'sample' ORDER BY subject",
                               id);
    while (status == MR_OK && mr_query_next(&q))
        if (!read_setting(recording, arena, &q))
            status = mr_no_memory(err);
    return mr_query_finish(&q, status, err);
}

mr_status mr_sample_name(mr_text *out, mr_store *store, int64_t recording_id, int64_t sample,
                         mr_error *err)
{
    mr_query q = mr_query_open(store,
                               "SELECT value FROM recording_setting"
                               " WHERE recording_id = ?1 AND key = 'sample' AND subject = ?2",
                               MR_ARGS(mr_int(recording_id), mr_int(sample)));
    if (mr_query_next(&q))
        mr_text_add(out, mr_column_text(&q, 0));
    return mr_query_finish(&q, mr_text_status(out, err), err);
}

mr_status mr_recording_has_settings(bool *out, mr_store *store, int64_t recording_id, mr_error *err)
{
    int64_t found = 0;
    MR_TRY(mr_db_int(&found, store, "SELECT 1 FROM recording_setting WHERE recording_id = ?1",
                     MR_ARGS(mr_int(recording_id)), err));
    *out = found;
    return MR_OK;
}
