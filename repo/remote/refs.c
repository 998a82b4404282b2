/* A side has seen a move of a tag if it has a move to the same version that is no older. A pull
 * copies the time of a move, and tagging the same version later agrees with it. */
#include "repo/remote/refs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "repo/db.h"
#include "repo/tag.h"

/* One ref, compared between the store and the remote. The remote has several current records if
 * pushes raced. */
typedef struct ref_state {
    const mr_catalogue_record *theirs; /* the newest current record that this store has not seen */
    bool split;                        /* another such record disagrees with it */
    bool ours_is_seen;                 /* the remote has seen our value, or we have none */
    mr_text current_ids;
} ref_state;

static bool is_about(const mr_catalogue_record *record, mr_record_kind kind, const char *name)
{
    return record->kind == kind && strcmp(record->name, name) == 0;
}

static bool is_first_about(const mr_catalogue *records, const mr_catalogue_record *record)
{
    const mr_catalogue_record *first = records->records;
    while (!is_about(first, record->kind, record->name))
        first++;
    return first == record;
}

static void note_current(ref_state *s, const mr_catalogue_record *record, bool seen)
{
    mr_text_format(&s->current_ids, "%s%s", s->current_ids.size ? " " : "", record->id);
    if (seen)
        return;
    s->split |= s->theirs && (strcmp(s->theirs->version, record->version) != 0 ||
                              strcmp(s->theirs->value, record->value) != 0);
    if (!s->theirs || strcmp(s->theirs->time, record->time) < 0)
        s->theirs = record;
}

/* A tag's last local move. The number is 0 if it was deleted, the time "" if it never existed. */
typedef struct our_tag {
    int64_t number;
    char time[40];
} our_tag;

/* The local number of a record's version: 0 for a deleted tag, -1 if it has no number yet. */
static int64_t number_here(const mr_version_map *map, const mr_catalogue_record *record)
{
    const mr_version_slot *slot = mr_version_map_find(map, record->version);
    return slot ? slot->number : *record->version ? -1 : 0;
}

static mr_status compare_tag(ref_state *s, our_tag *ours, mr_store *store,
                             const mr_version_map *map, const char *name, mr_error *err)
{
#define MOVES \
    "FROM tag_move AS t JOIN model AS m ON m.id = t.model_id WHERE m.name = ?1 AND t.name = ?2"
    const mr_arg model = mr_string(map->model);
    mr_query q =
        mr_query_open(store, "SELECT to_number, moved_at " MOVES " ORDER BY t.id DESC LIMIT 1",
                      MR_ARGS(model, mr_string(name)));
    if (mr_query_next(&q)) {
        ours->number = mr_column_int(&q, 0);
        snprintf(ours->time, sizeof ours->time, "%s", mr_column_text(&q, 1));
    }
    MR_TRY(mr_query_close(&q, err));
    s->ours_is_seen = !*ours->time;
    for (size_t i = 0; i < map->records.count; i++) {
        const mr_catalogue_record *record = &map->records.records[i];
        if (!is_about(record, MR_RECORD_TAG, name))
            continue;
        const int64_t number = number_here(map, record);
        s->ours_is_seen |= number == ours->number && strcmp(record->time, ours->time) >= 0;
        if (!mr_catalogue_is_current(&map->records, record))
            continue;
        int64_t seen = 0;
        MR_TRY(mr_db_int(
            &seen, store, "SELECT 1 " MOVES " AND coalesce(to_number, 0) = ?3 AND moved_at >= ?4",
            MR_ARGS(model, mr_string(name), mr_int(number), mr_string(record->time)), err));
        note_current(s, record, seen);
    }
    return mr_text_status(&s->current_ids, err);
}

static void add_version(mr_text *out, const mr_version_map *map, int64_t number, const char *key)
{
    if (number == 0)
        mr_text_add(out, "deleted");
    else if (number > 0)
        mr_text_format(out, "at %s:%" PRId64, map->model, number);
    else
        mr_text_format(out, "at %.12s, which is not pulled yet", mr_key_digest(key));
}

static void report_tag(mr_exchange *x, const mr_version_map *map, const char *name,
                       const our_tag *ours)
{
    mr_text *out = &x->conflicts;
    mr_text_format(out, "the tag %s@%s has moved on both sides, and stays as it is: here ",
                   map->model, name);
    add_version(out, map, ours->number, "");
    for (size_t i = 0; i < map->records.count; i++) {
        const mr_catalogue_record *record = &map->records.records[i];
        if (is_about(record, MR_RECORD_TAG, name) &&
            mr_catalogue_is_current(&map->records, record)) {
            mr_text_add(out, ", there ");
            add_version(out, map, number_here(map, record), record->version);
        }
    }
    mr_text_add(out, ". To settle it, pull, tag theirs, then tag the one to keep, and push.\n");
}

static mr_status push_tag(mr_catalogue *entry, mr_exchange *x, const mr_version_map *map,
                          const char *name, int64_t only_number, mr_error *err)
{
    ref_state s = {0};
    our_tag ours = {0};
    mr_status status = compare_tag(&s, &ours, x->store, map, name, err);
    const mr_version_slot *slot = mr_version_map_at(map, ours.number);
    /* A version that was made and tagged during this push waits for the next. */
    const bool wanted =
        status == MR_OK && (slot || !ours.number) && (!only_number || only_number == ours.number);
    const bool opposed = s.theirs && (s.split || number_here(map, s.theirs) != ours.number);
    const bool raced = s.current_ids.size > sizeof(mr_hex);
    if (wanted && opposed && (!s.ours_is_seen || raced))
        report_tag(x, map, name, &ours);
    else if (wanted && !opposed && (!s.ours_is_seen || raced))
        status = mr_catalogue_add(entry,
                                  &(mr_catalogue_record){.kind = MR_RECORD_TAG,
                                                         .model = map->model,
                                                         .name = name,
                                                         .version = slot ? slot->key : "",
                                                         .time = ours.time,
                                                         .after = s.current_ids.bytes},
                                  err);
    mr_text_free(&s.current_ids);
    return status;
}

mr_status mr_tags_push(mr_catalogue *entry, mr_exchange *x, const mr_version_map *map,
                       int64_t number, mr_error *err)
{
    mr_status status = MR_OK;
    mr_query q = mr_query_open(x->store,
                               "SELECT DISTINCT t.name FROM tag_move AS t"
                               " JOIN model AS m ON m.id = t.model_id WHERE m.name = ?1 ORDER BY 1",
                               MR_ARGS(mr_string(map->model)));
    while (status == MR_OK && mr_query_next(&q))
        status = push_tag(entry, x, map, mr_column_text(&q, 0), number, err);
    return mr_query_finish(&q, status, err);
}

static mr_status follow_tag(mr_exchange *x, const mr_version_map *map,
                            const mr_catalogue_record *theirs, const our_tag *ours, mr_error *err)
{
    const mr_version_slot *slot = mr_version_map_find(map, theirs->version);
    if (*theirs->version && !(slot && slot->version_id))
        return MR_OK;
    if (number_here(map, theirs) != ours->number) {
        mr_version version;
        int64_t from;
        char tag[2 * MR_MAX_NAME_BYTES + 4];
        snprintf(tag, sizeof tag, "%s@%s", map->model, theirs->name);
        if (slot)
            MR_TRY(mr_version_get(&version, x->store, slot->version_id, err));
        MR_TRY(mr_tag_move(&from, x->store, tag, slot ? &version : NULL, err));
        x->moved[MR_RECORD_TAG]++;
    }
    return mr_db_run(
        x->store, "UPDATE tag_move SET moved_at = ?3 WHERE id = (SELECT max(t.id) " MOVES ")",
        MR_ARGS(mr_string(map->model), mr_string(theirs->name), mr_string(theirs->time)), err);
}

mr_status mr_tags_pull(mr_exchange *x, const mr_version_map *map, mr_error *err)
{
    mr_status status = MR_OK;
    for (size_t i = 0; status == MR_OK && i < map->records.count; i++) {
        const mr_catalogue_record *record = &map->records.records[i];
        if (record->kind != MR_RECORD_TAG || !is_first_about(&map->records, record))
            continue;
        ref_state s = {0};
        our_tag ours = {0};
        status = compare_tag(&s, &ours, x->store, map, record->name, err);
        if (status == MR_OK && s.theirs) {
            const bool raced = s.current_ids.size > sizeof(mr_hex) && *ours.time;
            const bool agreed = number_here(map, s.theirs) == ours.number;
            if (!s.split && (agreed || (s.ours_is_seen && !raced)))
                status = follow_tag(x, map, s.theirs, &ours, err);
            else
                report_tag(x, map, record->name, &ours);
        }
        mr_text_free(&s.current_ids);
        if (status != MR_OK)
            mr_error_prefix(err, "the tag %s@%s", map->model, record->name);
        status = mr_catalogue_absorb(&x->catalogue, status, err);
    }
    return status;
}

/* Target records have no time, and a definition may have arrived with a version, so having it does
 * not show that the record was seen. A store marks that with a target named by the record's id. */
static mr_status mark_seen(mr_store *store, const mr_catalogue_record *record, mr_error *err)
{
    int64_t id;
    return mr_store_put_target(&id, store, record->id, record->value, err);
}

static mr_status was_seen(int64_t *out, mr_store *store, const mr_catalogue_record *record,
                          mr_error *err)
{
    *out = 0;
    return mr_db_int(out, store, "SELECT 1 FROM target WHERE name = ?1",
                     MR_ARGS(mr_string(record->id)), err);
}

/* Whether this store has seen a record that replaces `old`. */
static mr_status was_replaced(int64_t *out, mr_store *store, const mr_catalogue *records,
                              const mr_catalogue_record *old, mr_error *err)
{
    *out = 0;
    for (size_t i = 0; !*out && i < records->count; i++)
        if (strstr(records->records[i].after, old->id))
            MR_TRY(was_seen(out, store, &records->records[i], err));
    return MR_OK;
}

/* The remote has seen our definition only if it is an older value there, or the only current one.
 * One that this store reverted to, or that is one side of a race, counts as a local change. */
static mr_status compare_target(ref_state *s, mr_store *store, const mr_catalogue *records,
                                const char *name, const char *ours, mr_error *err)
{
    bool behind = !*ours;
    bool ours_is_current = false;
    bool other_is_current = false;
    for (size_t i = 0; i < records->count; i++) {
        const mr_catalogue_record *record = &records->records[i];
        if (!is_about(record, MR_RECORD_TARGET, name))
            continue;
        const bool same = strcmp(record->value, ours) == 0;
        int64_t known = 0;
        if (mr_catalogue_is_current(records, record)) {
            MR_TRY(was_seen(&known, store, record, err));
            note_current(s, record, same || known);
            ours_is_current |= same;
            other_is_current |= !same;
        } else if (same) {
            MR_TRY(was_replaced(&known, store, records, record, err));
            behind |= !known;
        }
    }
    s->ours_is_seen = ours_is_current ? !other_is_current : behind && s->theirs;
    return mr_text_status(&s->current_ids, err);
}

static void report_target(mr_exchange *x, const char *name)
{
    mr_text_format(&x->conflicts,
                   "the target %s has changed on both sides, and stays as it is. To settle it, add "
                   "the one to keep, pull, and push.\n",
                   name);
}

#define ADDED_TARGETS "FROM added_target AS a JOIN target AS t ON t.id = a.target_id"

mr_status mr_targets_push(mr_catalogue *entry, mr_exchange *x, mr_error *err)
{
    const mr_catalogue records = mr_catalogue_of(&x->catalogue, "");
    mr_status status = MR_OK;
    mr_query q = mr_query_open(x->store, "SELECT a.name, definition " ADDED_TARGETS, MR_NO_ARGS);
    while (status == MR_OK && mr_query_next(&q)) {
        ref_state s = {0};
        mr_catalogue_record record = {.kind = MR_RECORD_TARGET,
                                      .name = mr_column_text(&q, 0),
                                      .value = mr_column_text(&q, 1)};
        status = compare_target(&s, x->store, &records, record.name, record.value, err);
        record.after = s.current_ids.bytes;
        if (status == MR_OK && !s.ours_is_seen && s.theirs)
            report_target(x, record.name);
        else if (status == MR_OK && !s.ours_is_seen)
            status = mr_catalogue_add(entry, &record, err);
        mr_text_free(&s.current_ids);
    }
    return mr_query_finish(&q, status, err);
}

mr_status mr_targets_note_agreement(mr_exchange *x, mr_error *err)
{
    const mr_catalogue records = mr_catalogue_of(&x->catalogue, "");
    for (size_t i = 0; i < records.count; i++) {
        const mr_catalogue_record *record = &records.records[i];
        int64_t same = 0;
        MR_TRY(mr_db_int(&same, x->store,
                         "SELECT 1 " ADDED_TARGETS " WHERE a.name = ?1 AND definition = ?2",
                         MR_ARGS(mr_string(record->name), mr_string(record->value)), err));
        if (same && mr_catalogue_is_current(&records, record))
            MR_TRY(mark_seen(x->store, record, err));
    }
    return MR_OK;
}

static mr_status follow_target(mr_exchange *x, const mr_catalogue_record *theirs, mr_error *err)
{
    MR_TRY(x->hooks.add_target(x->store, theirs->name, theirs->value, err));
    x->moved[MR_RECORD_TARGET]++;
    return MR_OK;
}

/* A store that is only behind marks nothing in a conflict, or its push would undo both sides. */
static mr_status take_target(mr_exchange *x, const mr_catalogue *records, const ref_state *s,
                             mr_error *err)
{
    if (s->ours_is_seen && !s->split)
        MR_TRY(follow_target(x, s->theirs, err));
    else
        report_target(x, s->theirs->name);
    for (size_t i = 0; !(s->ours_is_seen && s->split) && i < records->count; i++)
        if (is_about(&records->records[i], MR_RECORD_TARGET, s->theirs->name))
            MR_TRY(mark_seen(x->store, &records->records[i], err));
    return MR_OK;
}

static mr_status pull_target(mr_exchange *x, const mr_catalogue *records, const char *name,
                             mr_error *err)
{
    mr_text ours = {0};
    ref_state s = {0};
    mr_query q = mr_query_open(x->store, "SELECT definition " ADDED_TARGETS " WHERE a.name = ?1",
                               MR_ARGS(mr_string(name)));
    mr_text_add(&ours, mr_query_next(&q) ? mr_column_text(&q, 0) : "");
    mr_status status = mr_query_finish(&q, mr_text_status(&ours, err), err);
    if (status == MR_OK)
        status = compare_target(&s, x->store, records, name, mr_text_string(&ours), err);
    if (status == MR_OK && s.theirs)
        status = take_target(x, records, &s, err);
    mr_text_free(&s.current_ids);
    mr_text_free(&ours);
    return status;
}

mr_status mr_targets_pull(mr_exchange *x, mr_error *err)
{
    const mr_catalogue records = mr_catalogue_of(&x->catalogue, "");
    for (size_t i = 0; i < records.count; i++)
        if (is_first_about(&records, &records.records[i]))
            MR_TRY(mr_catalogue_absorb(
                &x->catalogue, pull_target(x, &records, records.records[i].name, err), err));
    return mr_targets_note_agreement(x, err);
}
