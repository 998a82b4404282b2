#include "repo/remote/catalogue.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    FORMAT = 1,
    MAX_INDEX_BYTES = 256 << 20,
    INDEX_ROUNDS = 20
};

static const char index_key[] = MR_REMOTE_INDEX;
static const char *const kind_names[MR_RECORD_KINDS] = {"version", "case", "tag", "target",
                                                        "event"};

int64_t mr_key_number(const char *key)
{
    return strtoll(key, NULL, 10);
}

const char *mr_key_digest(const char *key)
{
    const char *colon = strchr(key, ':');
    return colon ? colon + 1 : "";
}

static bool is_key(const char *key)
{
    const size_t digits = strspn(key, "0123456789");
    return digits > 0 && digits < 16 && *key != '0' && key[digits] == ':' &&
           mr_is_hex(key + digits + 1);
}

/* Times are compared as text, so they must all be written alike. */
static bool is_time(const char *text)
{
    static const char digits[] = "0123456789";
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &(struct tm){0});
    if (!rest || (size_t)(rest - text) != strlen("2000-01-01T00:00:00"))
        return false;
    return strcmp(rest + (*rest == '.' && strspn(rest + 1, digits) == 3 ? 4 : 0), "Z") == 0;
}

static bool is_place(const char *text)
{
    for (int field = 0; field < 4; field++, text += 13)
        if (strspn(text, field % 2 ? "0123456789abcdef" : "0123456789") != 12 ||
            text[12] != (field < 3 ? '.' : '\0'))
            return false;
    return true;
}

static bool is_valid(const mr_catalogue_record *r)
{
    if (r->kind == MR_RECORD_TARGET)
        return !*r->model && !*r->version && !*r->family;
    if (!*r->model || !is_time(r->time))
        return false;
    if (r->kind == MR_RECORD_TAG)
        return !*r->family && (!*r->version || is_key(r->version));
    if (r->kind == MR_RECORD_EVENT)
        return is_place(r->name) && (!*r->after || is_place(r->after)) &&
               (!*r->version || is_key(r->version));
    return is_key(r->version) && is_key(r->family) &&
           (r->kind == MR_RECORD_CASE || !*r->name || is_place(r->name));
}

static json_t *record_json(const mr_catalogue_record *r)
{
    return json_pack("{ss ss ss ss ss ss ss ss sI ss}", "kind", kind_names[r->kind], "model",
                     r->model, "name", r->name, "version", r->version, "family", r->family, "time",
                     r->time, "value", r->value, "parcel", r->packed, "parcel_bytes",
                     (json_int_t)r->packed_bytes, "after", r->after);
}

mr_status mr_catalogue_add(mr_catalogue *catalogue, const mr_catalogue_record *record,
                           mr_error *err)
{
    mr_arena *arena = &catalogue->arena;
    mr_catalogue_record copy = *record;
    const char **strings[] = {&copy.model, &copy.name,  &copy.version, &copy.family,
                              &copy.time,  &copy.value, &copy.packed,  &copy.after};
    mr_text all = {0};
    mr_text_add(&all, kind_names[copy.kind]);
    for (size_t i = 0; i < MR_COUNT(strings) && !all.failed; i++) {
        *strings[i] = mr_arena_string(arena, *strings[i] ? *strings[i] : "");
        all.failed = !*strings[i];
        mr_text_format(&all, "%c%s", 0, all.failed ? "" : *strings[i]);
    }
    mr_hex_of(copy.id, mr_text_string(&all), all.size);
    const bool ok =
        !all.failed && mr_arena_grow(arena, &catalogue->records, catalogue->count, sizeof copy);
    mr_text_free(&all);
    if (!ok)
        return mr_no_memory(err);
    if (!is_valid(&copy))
        return mr_fail(err, MR_DAMAGED, "the record of a %s is malformed", kind_names[copy.kind]);
    catalogue->records[catalogue->count++] = copy;
    return MR_OK;
}

static mr_status add_json(mr_catalogue *catalogue, json_t *json, mr_error *err)
{
    mr_catalogue_record r = {0};
    const char *kind = "";
    json_int_t size = 0;
    const bool whole = json_unpack(json, "{ss ss ss ss ss ss ss ss sI ss}", "kind", &kind, "model",
                                   &r.model, "name", &r.name, "version", &r.version, "family",
                                   &r.family, "time", &r.time, "value", &r.value, "parcel",
                                   &r.packed, "parcel_bytes", &size, "after", &r.after) == 0;
    while (r.kind < MR_RECORD_KINDS && strcmp(kind_names[r.kind], kind) != 0)
        r.kind++;
    r.packed_bytes = size;
    return whole && r.kind < MR_RECORD_KINDS ? mr_catalogue_add(catalogue, &r, err)
                                             : mr_fail(err, MR_DAMAGED, "a record is malformed");
}

/* Parses an entry or the index, and lends its list `key`. The caller releases `*root`. */
static mr_status parse(json_t **root, json_t **list, const char *key, mr_bytes text, mr_error *err)
{
    *root = json_loadb(text.bytes, text.size, 0, NULL);
    *list = json_object_get(*root, key);
    const json_int_t format = json_integer_value(json_object_get(*root, "format"));
    if (format > FORMAT)
        return mr_fail(err, MR_UNSUPPORTED, "it has format %lld, which needs a newer modelrepo",
                       format);
    return format == FORMAT && *list ? MR_OK : mr_fail(err, MR_DAMAGED, "it is not modelrepo's");
}

mr_status mr_catalogue_absorb(mr_catalogue *catalogue, mr_status status, const mr_error *err)
{
    if (status == MR_OK || status == MR_IO || status == MR_NO_MEMORY || status == MR_INTERRUPTED)
        return status;
    mr_text_format(&catalogue->damage, "%s\n", err->message);
    return MR_OK;
}

/* A malformed record does not keep the others from being read. */
static mr_status add_list(mr_catalogue *out, json_t *list, const char *name, mr_error *err)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const mr_status status = add_json(out, json_array_get(list, i), err);
        if (status != MR_OK)
            MR_TRY(mr_catalogue_absorb(out, mr_fail_in(err, status, "entries/%s", name), err));
    }
    return MR_OK;
}

static mr_status read_entry(mr_catalogue *out, mr_transfer *entries, const char *name,
                            mr_error *err)
{
    mr_bytes text;
    json_t *root = NULL;
    json_t *records = NULL;
    MR_TRY(mr_transfer_read(&text, entries, name, err));
    mr_status status = parse(&root, &records, "records", text, err);
    if (status == MR_OK && !json_is_array(records))
        status = mr_fail(err, MR_DAMAGED, "it has no list of records");
    if (status == MR_OK)
        status = add_list(out, records, name, err);
    if (status == MR_OK)
        status = add_list(out, json_object_get(root, "events"), name, err);
    json_decref(root);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "entries/%s", name);
}

static mr_status list_index(mr_listing *out, json_t *entries, mr_error *err)
{
    bool sound = json_is_object(entries);
    for (void *at = json_object_iter(entries); at; at = json_object_iter_next(entries, at)) {
        const char *name = json_object_iter_key(at);
        const json_t *size = json_object_iter_value(at);
        if (mr_is_hex(name) && json_is_integer(size) && json_integer_value(size) >= 0)
            MR_TRY(mr_listing_add(out, name, strlen(name), json_integer_value(size), err));
        else
            sound = false;
    }
    return sound ? MR_OK : MR_DAMAGED;
}

/* The index lists the entries for readers that cannot list a folder, and shows the others which
 * are lost. `*exists` says whether there is one. */
static mr_status read_index(mr_listing *out, bool *exists, mr_remote *remote, mr_error *err)
{
    mr_text text = {0};
    json_t *root = NULL;
    json_t *entries = NULL;
    mr_status status =
        remote->backend->get(&text, remote, &remote->http, index_key, MAX_INDEX_BYTES, err);
    *exists = status != MR_NOT_FOUND;
    if (status == MR_OK)
        status =
            parse(&root, &entries, "entries", (mr_bytes){mr_text_string(&text), text.size}, err);
    if (status == MR_OK)
        status = list_index(out, entries, err);
    json_decref(root);
    mr_text_free(&text);
    if (status == MR_DAMAGED)
        return mr_fail(err, status, "%s is damaged; delete it there, and a push writes it again",
                       index_key);
    return status == MR_OK || status == MR_NOT_FOUND ? MR_OK
                                                     : mr_fail_in(err, status, "%s", index_key);
}

static int compare_records(const void *left, const void *right)
{
    const mr_catalogue_record *a = left;
    const mr_catalogue_record *b = right;
    const int64_t numbers = mr_key_number(a->version) - mr_key_number(b->version);
    int order = strcmp(a->model, b->model);
    order = order ? order : (int)a->kind - (int)b->kind;
    order = order ? order : (numbers > 0) - (numbers < 0);
    order = order ? order : strcmp(a->time, b->time);
    order = order ? order : strcmp(a->version, b->version);
    return order ? order : strcmp(a->id, b->id);
}

static mr_status read_entries(mr_catalogue *out, mr_transfer *entries, mr_listing *listing,
                              mr_remote *remote, mr_error *err)
{
    const mr_status indexed = read_index(listing, &out->exists, remote, err);
    MR_TRY(indexed == MR_DAMAGED ? mr_catalogue_absorb(out, indexed, err) : indexed);
    if (remote->backend->list) {
        /* A public bucket may allow reading but not listing. */
        const mr_status status =
            remote->backend->list(listing, remote, &remote->http, entries->folder, err);
        if (status != MR_OK && !(out->exists && remote->http.status == 403))
            return status;
    }
    for (size_t i = 0; i < listing->count; i++) {
        const int64_t *size = mr_map_get(&listing->sizes, listing->names[i]);
        mr_object *object = NULL;
        if (!mr_is_hex(listing->names[i]))
            continue;
        const mr_status status = mr_transfer_add(&object, entries, listing->names[i], *size, err);
        if (status != MR_OK)
            MR_TRY(mr_catalogue_absorb(
                out, mr_fail_in(err, status, "entries/%s", listing->names[i]), err));
    }
    MR_TRY(mr_transfer_fetch(&(mr_traffic){0}, entries, remote, NULL, err));
    for (size_t i = 0; i < entries->count; i++) {
        const mr_status status = read_entry(out, entries, entries->objects[i]->name, err);
        MR_TRY(status == MR_DAMAGED ? mr_catalogue_absorb(out, status, err) : status);
    }
    out->exists |= entries->count > 0;
    if (out->count > 0)
        qsort(out->records, out->count, sizeof *out->records, compare_records);
    return MR_OK;
}

mr_status mr_catalogue_read(mr_catalogue *out, mr_remote *remote, mr_error *err)
{
    mr_transfer entries = {.folder = "entries"};
    mr_listing listing = {0};
    const mr_status status = read_entries(out, &entries, &listing, remote, err);
    mr_arena_free(&listing.arena);
    mr_transfer_free(&entries);
    return status;
}

/* Takes over `root`. With no key, the file is an entry and named by its digest. */
static mr_status put_json(mr_remote *remote, const char *key, json_t *root, mr_error *err)
{
    char *text = root ? json_dumps(root, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    json_decref(root);
    if (!text)
        return mr_no_memory(err);
    char entry_key[sizeof "entries/" + sizeof(mr_hex)] = "entries/";
    mr_hex_of(entry_key + strlen(entry_key), text, strlen(text));
    const mr_status status =
        remote->backend->put(remote, &remote->http, key ? key : entry_key, text, strlen(text), err);
    free(text);
    return status;
}

static bool add_sizes(json_t *entries, const mr_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];
        const int64_t *size = mr_map_get(&listing->sizes, name);
        if (mr_is_hex(name) && json_object_set_new(entries, name, json_integer(*size)) != 0)
            return false;
    }
    return true;
}

/* Writes the index unless it already lists the remote's entries. It goes on listing a lost one, and
 * a damaged index stays, since nothing else would show that something is missing. */
static mr_status refresh_index(bool *wrote, mr_listing *indexed, mr_listing *listed,
                               mr_remote *remote, mr_error *err)
{
    bool exists;
    *wrote = false;
    mr_status status = read_index(indexed, &exists, remote, err);
    if (status != MR_OK)
        return status == MR_DAMAGED ? MR_OK : status;
    MR_TRY(remote->backend->list(listed, remote, &remote->http, "entries", err));
    json_t *before = json_object();
    json_t *after = json_object();
    if (!add_sizes(before, indexed) || !add_sizes(after, indexed) || !add_sizes(after, listed))
        status = mr_no_memory(err);
    *wrote = status == MR_OK && !(exists && json_equal(before, after));
    if (*wrote)
        status = put_json(remote, index_key,
                          json_pack("{si sO}", "format", FORMAT, "entries", after), err);
    json_decref(before);
    json_decref(after);
    return status;
}

static json_t *entry_json(const mr_catalogue *entry)
{
    json_t *root = json_pack("{si s[] s[]}", "format", FORMAT, "records", "events");
    for (size_t i = 0; i < entry->count; i++) {
        const mr_catalogue_record *record = &entry->records[i];
        const bool is_new = record->kind == MR_RECORD_EVENT || record->has_settings;
        json_t *list = json_object_get(root, is_new ? "events" : "records");
        if (json_array_append_new(list, record_json(record)) != 0) {
            json_decref(root);
            return NULL;
        }
    }
    return root;
}

mr_status mr_catalogue_publish(const mr_catalogue *entry, mr_remote *remote, mr_error *err)
{
    mr_status status = entry->count > 0 ? put_json(remote, NULL, entry_json(entry), err) : MR_OK;

    /* Another push may overwrite our index with an older one, so each push checks again after
     * writing. */
    bool wrote = true;
    for (int round = 0; status == MR_OK && wrote && round < INDEX_ROUNDS; round++) {
        mr_listing indexed = {0};
        mr_listing listed = {0};
        status = refresh_index(&wrote, &indexed, &listed, remote, err);
        mr_arena_free(&indexed.arena);
        mr_arena_free(&listed.arena);
    }
    return status;
}

mr_catalogue mr_catalogue_of(const mr_catalogue *catalogue, const char *model)
{
    size_t first = 0;
    for (size_t end = catalogue->count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (strcmp(catalogue->records[middle].model, model) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    size_t count = 0;
    while (first + count < catalogue->count &&
           strcmp(catalogue->records[first + count].model, model) == 0)
        count++;
    return (mr_catalogue){.records = count ? catalogue->records + first : NULL, .count = count};
}

bool mr_catalogue_is_current(const mr_catalogue *catalogue, const mr_catalogue_record *record)
{
    for (size_t i = 0; i < catalogue->count; i++)
        if (strstr(catalogue->records[i].after, record->id))
            return false;
    return true;
}

void mr_catalogue_free(mr_catalogue *catalogue)
{
    mr_text_free(&catalogue->damage);
    mr_arena_free(&catalogue->arena);
    *catalogue = (mr_catalogue){0};
}
