/* The zip container: telling it from others, and getting JSON and weights out of it. */
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "engine/op/loops/copy.h"
#include "import/pt2/pt2.h"
#include "import/pt2/reader.h"

enum {
    MAX_JSON_BYTES = 128 << 20,
    MAX_JSON_DEPTH = 64,
    MAX_GATHERED_BYTES = 1 << 30
};

static const char oldest_layout[] = "serialized_exported_program.json";

typedef struct member {
    const mr_zip_entry *entry;
    mr_stream *stream; /* once opened; the graph owns it */
} member;

static const char *below_top(const char *name)
{
    const char *slash = strchr(name, '/');
    return slash ? slash + 1 : name;
}

bool mr_pt2_recognise(const mr_sniff *sniff)
{
    if (!mr_sniff_has(sniff, 0, "PK\3\4"))
        return false;
    mr_zip zip;
    mr_error ignored;
    bool found = false;
    const bool opened = mr_zip_open(&zip, sniff->stream, &ignored) == MR_OK;
    for (size_t i = 0; opened && i < zip.count; i++) {
        const char *name = below_top(zip.entries[i].name);
        found |= strcmp(name, "archive_format") == 0 || strcmp(name, oldest_layout) == 0;
    }
    mr_zip_close(&zip);
    /* An archive that is cut short has no directory, but its first entry still identifies it. */
    return opened ? found : memmem(sniff->head, sniff->size, "/data/weights/", 14) != NULL;
}

static mr_status open_member(mr_stream **out, mr_pt2_reader *r, const char *name)
{
    member *found = mr_map_get(&r->entries, name);
    if (!found)
        return mr_fail(r->err, MR_INVALID, "the archive has no %s", name);
    if (!found->stream) {
        MR_TRY(mr_zip_open_entry(out, &r->zip, found->entry, r->err));
        if (!mr_graph_own_stream(r->graph, *out))
            return mr_no_memory(r->err);
        found->stream = *out;
    }
    *out = found->stream;
    return MR_OK;
}

static mr_status expect_word(mr_pt2_reader *r, const char *name, const char *word)
{
    mr_stream *stream = NULL;
    char found[16] = "";
    MR_TRY(open_member(&stream, r, name));
    MR_TRY(mr_stream_read(found, stream, 0, (size_t)mr_min(stream->size_bytes, sizeof found - 1),
                          r->err));
    if (strcmp(found, word) != 0)
        return mr_fail(r->err, MR_UNSUPPORTED, "its %s is not '%s'", name, word);
    return MR_OK;
}

mr_status mr_pt2_open(mr_pt2_reader *r, mr_stream *stream)
{
    MR_TRY(mr_zip_open(&r->zip, stream, r->err));
    member *members = mr_arena_alloc(&r->arena, r->zip.count, sizeof *members);
    if (!members)
        return mr_no_memory(r->err);
    for (size_t i = 0; i < r->zip.count; i++) {
        members[i].entry = &r->zip.entries[i];
        if (!mr_map_put(&r->entries, &r->arena, below_top(members[i].entry->name), &members[i]))
            return mr_no_memory(r->err);
    }
    if (mr_map_get(&r->entries, oldest_layout) || mr_map_get(&r->entries, "data/weights/model.pt"))
        return mr_fail(r->err, MR_UNSUPPORTED,
                       "its weights are pickled, and modelrepo unpickles nothing; save it again "
                       "with PyTorch 2.10 or later");
    MR_TRY(expect_word(r, "archive_format", "pt2"));
    MR_TRY(expect_word(r, "archive_version", "0"));
    return expect_word(r, "byteorder", "little");
}

static bool nests_too_deeply(const char *text, size_t size)
{
    int64_t depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < size && depth <= MAX_JSON_DEPTH; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else
            depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    }
    return depth > MAX_JSON_DEPTH;
}

static mr_status parse(json_t **out, const char *text, size_t size, const char *name, mr_error *err)
{
    json_error_t why;
    if (nests_too_deeply(text, size))
        return mr_fail(err, MR_INVALID, "%s nests more than %d deep", name, MAX_JSON_DEPTH);
    *out = json_loadb(text, size, 0, &why);
    return *out ? MR_OK : mr_fail(err, MR_INVALID, "%s is not JSON: %s", name, why.text);
}

mr_status mr_pt2_load_json(json_t **out, mr_pt2_reader *r, const char *name)
{
    mr_stream *stream = NULL;
    MR_TRY(open_member(&stream, r, name));
    if (stream->size_bytes > MAX_JSON_BYTES)
        return mr_fail(r->err, MR_INVALID, "%s is larger than %d MiB", name, MAX_JSON_BYTES >> 20);
    const size_t size = (size_t)stream->size_bytes;
    char *text = malloc(size + 1);
    mr_status status = text ? mr_stream_read(text, stream, 0, size, r->err) : mr_no_memory(r->err);
    if (status == MR_OK)
        status = parse(out, text, size, name, r->err);
    free(text);
    return status;
}

/* Brings a weight that is transposed, sliced or expanded into row-major order. */
static mr_status gather(mr_weight *weight, mr_pt2_reader *r, const mr_pt2_meta *meta)
{
    const size_t element_bytes = mr_dtype_size(meta->dtype);
    const int64_t span_bytes = meta->reach * (int64_t)element_bytes - weight->offset;
    const int64_t needed_bytes = mr_max(span_bytes, weight->size_bytes);
    if (needed_bytes > MAX_GATHERED_BYTES - r->gathered_bytes)
        return mr_fail(r->err, MR_UNSUPPORTED, "more than %d MiB of weights are not contiguous",
                       MAX_GATHERED_BYTES >> 20);
    r->gathered_bytes += needed_bytes;
    void *dense = mr_arena_buffer(&r->graph->arena, (size_t)weight->size_bytes, 1);
    void *span = dense ? malloc((size_t)span_bytes + 1) : NULL;
    if (!span)
        return mr_no_memory(r->err);
    const mr_status status =
        mr_stream_read(span, weight->stream, weight->offset, (size_t)span_bytes, r->err);
    mr_layout layout = meta->layout;
    layout.offset = 0;
    if (status == MR_OK)
        mr_loop_copy(NULL, dense, NULL, span, &layout, &meta->shape, element_bytes);
    free(span);
    *weight = (mr_weight){.size_bytes = weight->size_bytes, .memory = dense};
    return status;
}

mr_status mr_pt2_load_weight(mr_pt2_reader *r, mr_pt2_value *value, const char *folder,
                             const json_t *entry)
{
    if (json_is_true(json_object_get(entry, "use_pickle")))
        return mr_fail(r->err, MR_UNSUPPORTED,
                       "it is pickled, as tensor subclasses are, and modelrepo unpickles nothing");
    mr_pt2_meta meta;
    MR_TRY(mr_pt2_read_meta(&meta, json_object_get(entry, "tensor_meta"), r->err));
    if (meta.dtype != value->meta.dtype || !mr_shape_same(&meta.shape, &value->meta.shape))
        return mr_fail(r->err, MR_INVALID, "the graph and the index disagree on its type or shape");
    const char *name =
        mr_arena_format(&r->arena, "data/%s/%s", folder, mr_pt2_text(entry, "path_name"));
    if (!name)
        return mr_no_memory(r->err);
    const int64_t element_bytes = (int64_t)mr_dtype_size(meta.dtype);
    mr_weight weight = {0};
    MR_TRY(open_member(&weight.stream, r, name));
    if (meta.reach > weight.stream->size_bytes / element_bytes ||
        !mr_mul(&weight.size_bytes, mr_shape_count(&meta.shape), element_bytes))
        return mr_fail(r->err, MR_INVALID, "it reaches beyond the end of %s", name);
    weight.offset = meta.reach ? meta.layout.offset * element_bytes : 0;
    if (!mr_pt2_is_dense(&meta))
        MR_TRY(gather(&weight, r, &meta));
    return mr_graph_set_weight(r->graph, value->tensor, meta.dtype, &meta.shape, &weight, r->err);
}
