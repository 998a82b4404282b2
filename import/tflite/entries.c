/* Which subgraphs are entry points. The first is, and so is that of each signature. So are those
 * that StableHLO operators other than composites call: many may call one, and the runtime plans its
 * memory once, apart from theirs. */
#include <inttypes.h>

#include "import/tflite/reader.h"

enum {
    SIGNATURE_KEY = 2
};

/* The fields that name subgraphs, by the tag of their table in the second union of options. */
static const struct {
    int tag;
    int slot;
    bool is_list;
} callees[] = {
    {5, 4, true},   /* CUSTOM_CALL */
    {6, 1, false},  /* REDUCE */
    {7, 6, false},  /* SCATTER */
    {13, 5, false}, /* REDUCE_WINDOW */
    {14, 2, false}, /* SORT */
    {15, 0, false}, /* WHILE's condition */
    {15, 1, false}, /* and its body */
    {23, 0, true},  /* CASE */
};

/* Without a name, it is called by its index. */
static void add_entry(mr_tfl_reader *r, int64_t index, const char *name)
{
    mr_flat *flat = &r->file.flat;
    mr_tfl_subgraph_at(&r->file, index);
    if (flat->status != MR_OK || r->entry_names[index])
        return;
    r->entry_names[index] =
        *name ? name : mr_arena_format(&r->graph->arena, "subgraph_%" PRId64, index);
    if (!r->entry_names[index])
        mr_flat_fail(flat, MR_NO_MEMORY, "out of memory");
    else if (index > 0)
        r->entries[r->entry_count++] = index;
}

mr_status mr_tfl_find_signatures(mr_tfl_reader *reader)
{
    mr_flat *flat = &reader->file.flat;
    const int64_t count = reader->file.subgraphs.count;
    reader->entry_names = mr_flat_allocate(flat, &reader->scratch, count, sizeof(char *));
    reader->entries = mr_flat_allocate(flat, &reader->scratch, count, sizeof(int64_t));
    const mr_flat_vector signatures = mr_flat_list(flat, reader->file.root, MR_MODEL_SIGNATURES, 4);
    for (int64_t i = 0; flat->status == MR_OK && i < signatures.count; i++) {
        const int64_t table = mr_flat_table_at(flat, signatures, i, "signature");
        add_entry(reader, mr_flat_int(flat, table, MR_SIGNATURE_SUBGRAPH, 4, 0),
                  mr_flat_name(flat, &reader->graph->arena, table, SIGNATURE_KEY));
    }
    reader->first_has_signature = flat->status == MR_OK && count > 0 && reader->entry_names[0];
    add_entry(reader, 0, "");
    return flat->status;
}

mr_status mr_tfl_find_callees(mr_tfl_reader *reader, int64_t operator_table)
{
    mr_flat *flat = &reader->file.flat;
    const int64_t tag = mr_flat_int(flat, operator_table, MR_OPERATOR_SECOND_TAG, 1, 0);
    for (size_t i = 0; i < MR_COUNT(callees); i++) {
        if (callees[i].tag != tag)
            continue;
        const int64_t options = mr_flat_child(flat, operator_table, MR_OPERATOR_SECOND_OPTIONS);
        if (!callees[i].is_list) {
            add_entry(reader, mr_flat_int(flat, options, callees[i].slot, 4, 0), "");
            continue;
        }
        const mr_flat_vector list = mr_flat_list(flat, options, callees[i].slot, 4);
        for (int64_t k = 0; flat->status == MR_OK && k < list.count; k++)
            add_entry(reader, mr_flat_int_at(flat, list, k), "");
    }
    return flat->status;
}
