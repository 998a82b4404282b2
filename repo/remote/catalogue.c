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
static const char *const kind_names[MR_RECORD_KINDS] = {"version", "case", "tag", "target"};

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

static bool is_valid(const mr_catalogue_record *r)
{
    if (r->kind == MR_RECORD_TARGET)
        return !*r->model && !*r->version && !*r->family;
    if (!*r->model || !is_time(r->time))
        return false;
    if (r->kind == MR_RECORD_TAG)
        return !*r->family && (!*r->version || is_key(r->version));
    return is_key(r->version) && is_key(r->family);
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
    for (size_t i = 0; status == MR_OK && i < json_array_size(records); i++)
        status = add_json(out, json_array_get(records, i), err);
    json_decref(root);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "entries/%s", name);
}

/* The index lists the entries for readers that cannot list a folder. `*exists` says whether there
 * is one. */
static mr_status read_index(mr_listing *out, bool *exists, mr_remote *remote, mr_error *err)
{
    mr_text text = {0};
    json_t *root = NULL;
    json_t *entries = NULL;
    mr_status status =
        remote->backend->get(&text, remote, &remote->http, index_key, MAX_INDEX_BYTES, err);
    *exists = status == MR_OK;
    if (*exists)
        status =
            parse(&root, &entries, "entries", (mr_bytes){mr_text_string(&text), text.size}, err);
    for (void *at = json_object_iter(entries); status == MR_OK && at;
         at = json_object_iter_next(entries, at))
        status = mr_listing_add(out, json_object_iter_key(at), strlen(json_object_iter_key(at)),
                                json_integer_value(json_object_iter_value(at)), err);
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
    MR_TRY(read_index(listing, &out->exists, remote, err));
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
        if (mr_is_hex(listing->names[i]))
            MR_TRY(mr_transfer_add(&object, entries, listing->names[i], *size, err));
    }
    MR_TRY(mr_transfer_fetch(&(mr_traffic){0}, entries, remote, NULL, err));
    for (size_t i = 0; i < entries->count; i++)
        MR_TRY(read_entry(out, entries, entries->objects[i]->name, err));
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

/* Takes over `list`. With no key, the file is an entry and named by its digest. */
static mr_status put_json(mr_remote *remote, const char *key, const char *list_name, json_t *list,
                          mr_error *err)
{
    json_t *root = json_pack("{si so}", "format", FORMAT, list_name, list);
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

/* Writes the index unless it already lists exactly the remote's entries. */
static mr_status refresh_index(bool *wrote, mr_listing *indexed, mr_listing *listed,
                               mr_remote *remote, mr_error *err)
{
    bool exists;
    MR_TRY(read_index(indexed, &exists, remote, err));
    MR_TRY(remote->backend->list(listed, remote, &remote->http, "entries", err));
    json_t *entries = json_object();
    *wrote = !exists;
    for (size_t i = 0; i < listed->count; i++) {
        const char *name = listed->names[i];
        const int64_t *size = mr_map_get(&listed->sizes, name);
        if (!mr_is_hex(name))
            continue;
        *wrote |= !mr_map_get(&indexed->sizes, name);
        if (json_object_set_new(entries, name, json_integer(*size)) != 0) {
            json_decref(entries);
            return mr_no_memory(err);
        }
    }
    *wrote |= json_object_size(entries) != indexed->count;
    if (*wrote)
        return put_json(remote, index_key, "entries", entries, err);
    json_decref(entries);
    return MR_OK;
}

mr_status mr_catalogue_publish(const mr_catalogue *entry, mr_remote *remote, mr_error *err)
{
    json_t *records = entry->count > 0 ? json_array() : NULL;
    for (size_t i = 0; i < entry->count; i++) {
        if (json_array_append_new(records, record_json(&entry->records[i])) != 0) {
            json_decref(records);
            return mr_no_memory(err);
        }
    }
    mr_status status = entry->count > 0 ? put_json(remote, NULL, "records", records, err) : MR_OK;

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
    mr_arena_free(&catalogue->arena);
    *catalogue = (mr_catalogue){0};
}
