/* Making PyTorch's writes explicit. There, every later read of a storage sees a write, with or
 * without an edge; in our graphs every node writes a fresh buffer.
 *
 * So a storage is kept as a list of pieces: its initial contents, and then the result of each
 * write, each with the strides and offset that the file records. When a name from before a write is
 * used, write_back nodes put the pieces together, and an as_strided node cuts the name's window out
 * of that. A model whose readers all name the latest write, as most do, gains no node. */
#include <stdlib.h>

#include "base/checked.h"
#include "engine/op/loops/walk.h"
#include "import/pt2/reader.h"

enum {
    /* Past these, a reader only "may see" a write. */
    MAX_COMPARED_ELEMENTS = 1 << 28,
    /* Older writes than these get no note. */
    MAX_NOTED_WRITES = 64
};

typedef struct piece {
    const mr_pt2_value *value;
    bool superseded; /* the next piece has the same elements */
} piece;

typedef struct mr_pt2_storage {
    piece *pieces;
    size_t count;
    size_t first_count; /* the pieces of its initial contents */
    size_t joined;      /* the pieces that `tensor` holds */
    mr_tensor *tensor;
    int64_t reach;
    int64_t epoch; /* rises whenever the tensors made so far must no longer be used */
    mr_pt2_owners owners;
    const mr_pt2_value *traced; /* the owner that the analysis finds by itself in epoch 0 */
} storage;

static mr_status add_piece(mr_pt2_reader *r, mr_pt2_value *value, storage *s)
{
    if (!s || !mr_arena_grow(&r->arena, (void *)&s->pieces, s->count, sizeof(piece)))
        return mr_no_memory(r->err);
    s->pieces[s->count++].value = value;
    value->storage = s;
    value->epoch = s->epoch;
    value->known = s->count;
    return MR_OK;
}

mr_status mr_pt2_allocate(mr_pt2_reader *r, mr_pt2_value *value, const mr_pt2_value *neighbour)
{
    if (!value->meta.json)
        return MR_OK;
    storage *s = neighbour ? neighbour->storage : mr_arena_alloc(&r->arena, 1, sizeof *s);
    MR_TRY(add_piece(r, value, s));
    s->first_count = s->count;
    s->reach = mr_max(s->reach, value->meta.reach);
    if (!neighbour && value->first->role != MR_ROLE_RESULT) {
        s->owners = (mr_pt2_owners){{value}, 1, true};
        s->traced = value;
    }
    return MR_OK;
}

static mr_status check_reach(mr_pt2_reader *r, const mr_pt2_value *result, const mr_pt2_value *base)
{
    return result->meta.reach > base->storage->reach
               ? mr_fail(r->err, MR_UNSUPPORTED, "it resizes '%s'", base->name)
               : MR_OK;
}

mr_status mr_pt2_alias(mr_pt2_reader *r, mr_pt2_value *view, const mr_pt2_value *base, bool remade)
{
    view->storage = base->storage;
    view->epoch = remade ? -1 : base->storage->epoch;
    view->known = base->known;
    /* The analysis takes inputs and weights to be row-major, and may so take a view for a copy. */
    const storage *s = base->storage;
    if ((s->first_count > 1 || !mr_pt2_is_dense(&s->pieces[0].value->meta)) &&
        mr_shape_count(&view->meta.shape) == mr_shape_count(&base->meta.shape))
        view->storage->traced = NULL;
    return remade ? check_reach(r, view, base) : MR_OK;
}

void mr_pt2_may_alias(const mr_pt2_value *result, const mr_pt2_operands *operands, int followed)
{
    mr_pt2_owners *owners = &result->storage->owners;
    for (int slot = 0; slot < operands->count; slot++) {
        const mr_pt2_value *value = mr_pt2_tensor_in(operands, slot);
        for (int i = 0; value && i < value->storage->owners.count; i++) {
            const mr_pt2_value *owner = value->storage->owners.items[i];
            int at = 0;
            while (at < owners->count && owners->items[at] != owner)
                at++;
            /* More are not named, but the write is a finding all the same: the layout is unknown.
             */
            if (at == owners->count && at < MR_PT2_MAX_OWNERS)
                owners->items[owners->count++] = owner;
        }
        if (value && slot == followed && value->storage->epoch == 0)
            result->storage->traced = value->storage->traced;
    }
}

mr_pt2_owners mr_pt2_hidden_owners(const mr_pt2_value *value)
{
    const storage *s = value->storage;
    mr_pt2_owners hidden = {.certain = s->owners.certain};
    for (int i = 0; i < s->owners.count; i++)
        if (s->epoch > 0 || s->owners.items[i] != s->traced)
            hidden.items[hidden.count++] = s->owners.items[i];
    return hidden;
}

mr_status mr_pt2_write_to(mr_pt2_reader *r, mr_pt2_value *result, const mr_pt2_value *written)
{
    storage *s = written->storage;
    MR_TRY(check_reach(r, result, written));
    s->pieces[s->count - 1].superseded = s->pieces[s->count - 1].value == written;
    s->epoch++;
    return add_piece(r, result, s);
}

static bool same_member(const mr_pt2_meta *a, const mr_pt2_meta *b, const char *key)
{
    return json_equal(json_object_get(a->json, key), json_object_get(b->json, key));
}

static bool is_whole(const storage *s, const mr_pt2_meta *meta)
{
    const mr_pt2_meta *first = &s->pieces[0].value->meta;
    if (meta->layout.offset != 0 || meta->reach != s->reach || !mr_pt2_is_dense(meta))
        return false;
    return !(meta->symbolic || first->symbolic) ||
           (same_member(meta, first, "sizes") && same_member(meta, first, "strides"));
}

/* Adds a node with a window's strides and offset as arguments, and perhaps its sizes. */
static mr_status insert_window(mr_node **out, mr_pt2_reader *r, const char *op,
                               mr_pt2_operands *operands, const mr_pt2_value *value,
                               bool with_sizes)
{
    const json_t *json = value->meta.json;
    const size_t rank = (size_t)value->meta.shape.rank;
    int64_t sizes[MR_MAX_RANK];
    int64_t strides[MR_MAX_RANK];
    int64_t offset = 0;
    for (size_t i = 0; i < rank; i++) {
        if (with_sizes)
            MR_TRY(mr_pt2_size_argument(&sizes[i], r, operands, "size",
                                        json_array_get(json_object_get(json, "sizes"), i)));
        MR_TRY(mr_pt2_size_argument(&strides[i], r, operands, "stride",
                                    json_array_get(json_object_get(json, "strides"), i)));
    }
    MR_TRY(mr_pt2_size_argument(&offset, r, operands, "storage_offset",
                                json_object_get(json, "storage_offset")));
    MR_TRY(mr_pt2_insert(out, r, "aten", op, operands, with_sizes ? value->name : "storage"));
    const bool stored =
        (!with_sizes || mr_graph_add_ints(r->graph, *out, "size", MR_ATTR_INTS, sizes, rank)) &&
        mr_graph_add_ints(r->graph, *out, "stride", MR_ATTR_INTS, strides, rank) &&
        (offset < 0 ||
         mr_graph_add_ints(r->graph, *out, "storage_offset", MR_ATTR_INT, &offset, 1));
    return stored ? MR_OK : mr_no_memory(r->err);
}

static mr_status write_back(mr_pt2_reader *r, storage *s, const mr_pt2_value *value)
{
    mr_pt2_operands operands = {0};
    mr_node *node = NULL;
    MR_TRY(mr_pt2_add_operand(r, &operands, "src", value->first));
    if (s->tensor)
        MR_TRY(mr_pt2_add_operand(r, &operands, "storage", s->tensor));
    MR_TRY(insert_window(&node, r, "write_back", &operands, value, false));
    if (!s->tensor && s->first_count > 1 &&
        !mr_graph_add_ints(r->graph, node, "elements", MR_ATTR_INT, &s->reach, 1))
        return mr_no_memory(r->err);
    s->tensor = node->outputs[0];
    s->epoch++;
    return MR_OK;
}

static mr_status join(mr_pt2_reader *r, storage *s)
{
    for (; s->joined < s->count; s->joined++) {
        const piece *next = &s->pieces[s->joined];
        if (is_whole(s, &next->value->meta))
            s->tensor = next->value->first;
        else if (!next->superseded)
            MR_TRY(write_back(r, s, next->value));
    }
    return MR_OK;
}

mr_status mr_pt2_whole_storage(mr_tensor **out, mr_pt2_reader *r, const mr_pt2_value *value)
{
    MR_TRY(join(r, value->storage));
    *out = value->storage->tensor;
    return MR_OK;
}

static bool is_stale(const mr_pt2_value *value)
{
    return value && value->storage && value->epoch != value->storage->epoch;
}

static mr_status rebuild_view(mr_pt2_reader *r, mr_pt2_value *value)
{
    mr_pt2_operands operands = {0};
    mr_node *node = NULL;
    MR_TRY(mr_pt2_add_operand(r, &operands, "self", value->storage->tensor));
    MR_TRY(insert_window(&node, r, "as_strided", &operands, value, true));
    value->tensor = node->outputs[0];
    value->tensor->producer = node;
    value->epoch = value->storage->epoch;
    const bool stored = mr_graph_declare(r->graph, value->tensor, value->first->declared) &&
                        mr_graph_add_ints(r->graph, node, "aliases", MR_ATTR_INT, &(int64_t){0}, 1);
    return stored ? MR_OK : mr_no_memory(r->err);
}

/* All joining comes first, so that operands with one storage end as views of one tensor, and the
 * hazard analysis can tell whether they overlap. */
mr_status mr_pt2_refresh(mr_pt2_reader *r, mr_pt2_operands *operands)
{
    for (int slot = 0; slot < operands->count; slot++)
        if (is_stale(operands->items[slot].value))
            MR_TRY(join(r, operands->items[slot].value->storage));
    for (int slot = 0; slot < operands->count; slot++) {
        mr_pt2_value *value = operands->items[slot].value;
        if (is_stale(value))
            MR_TRY(rebuild_view(r, value));
        if (value)
            operands->items[slot].tensor = value->tensor;
    }
    return MR_OK;
}

/* Sets a bit for each element of a window. Returns whether any was set in `others`. */
static bool mark(uint8_t *bits, const mr_pt2_meta *meta, const uint8_t *others)
{
    mr_walk walk;
    mr_cursor at;
    bool overlaps = false;
    mr_walk_init(&walk, &meta->shape, &meta->layout, 1);
    for (mr_cursor_start(&at, &walk, 0, walk.count); at.length > 0; mr_cursor_next(&at, &walk)) {
        for (int64_t i = 0; i < at.length; i++) {
            const int64_t address = at.offsets[0] + i * walk.strides[0][0];
            bits[address / 8] |= (uint8_t)(1U << address % 8);
            overlaps |= others[address / 8] >> address % 8 & 1;
        }
    }
    return overlaps;
}

typedef enum visibility {
    SEES,
    MAY_SEE,
    DOES_NOT_SEE
} visibility;

static visibility visibility_of(mr_pt2_reader *r, const storage *s, const mr_pt2_meta *read,
                                const mr_pt2_meta *written)
{
    if (read->reach <= written->layout.offset || written->reach <= read->layout.offset)
        return DOES_NOT_SEE;
    if (is_whole(s, read) || is_whole(s, written))
        return SEES;
    const int64_t reach = mr_max(read->reach, written->reach);
    const int64_t cost =
        mr_max(reach, mr_max(mr_shape_count(&read->shape), mr_shape_count(&written->shape)));
    const size_t bytes = (size_t)reach / 8 + 1;
    uint8_t *bits = cost <= MAX_COMPARED_ELEMENTS - r->compared_count ? calloc(2, bytes) : NULL;
    if (!bits)
        return MAY_SEE;
    r->compared_count += cost;
    mark(bits, written, bits + bytes);
    const bool overlaps = mark(bits + bytes, read, bits);
    free(bits);
    return overlaps ? SEES : DOES_NOT_SEE;
}

mr_status mr_pt2_note_writes(mr_pt2_reader *r, mr_node *node, const mr_pt2_operands *read)
{
    const char *writers[DOES_NOT_SEE + 1][MAX_NOTED_WRITES];
    size_t counts[DOES_NOT_SEE + 1] = {0};
    int left = MAX_NOTED_WRITES;
    for (int slot = 0; slot < read->count; slot++) {
        const mr_pt2_value *value = read->items[slot].value;
        const storage *s = value ? value->storage : NULL;
        for (size_t i = s ? s->count : 0; s && i > value->known && i > s->first_count && left > 0;
             i--, left--) {
            const mr_pt2_value *write = s->pieces[i - 1].value;
            const visibility found = visibility_of(r, s, &value->meta, &write->meta);
            writers[found][counts[found]++] = write->name;
        }
    }
    if (counts[SEES])
        MR_TRY(mr_pt2_add_strings(r, node, "sees", writers[SEES], counts[SEES]));
    return counts[MAY_SEE]
               ? mr_pt2_add_strings(r, node, "may_see", writers[MAY_SEE], counts[MAY_SEE])
               : MR_OK;
}
