/* Writing a program whose tensors have been moved. Everything else keeps its bytes.
 *
 * An offset of 0 is not stored, so a tensor's place cannot always be changed where it is. Each
 * moved tensor gets a new one after the old tables, and the segments make room if they must. */
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "import/pte/reader.h"

enum {
    /* Back ends map segments from the file, so those keep their alignment up to a huge page's. */
    MAX_SEGMENT_ALIGNMENT = 1 << 21
};

typedef struct vtable {
    uint16_t size_bytes;
    uint16_t table_bytes;
    uint16_t fields[4]; /* the last is padding */
} vtable;

typedef struct place_table {
    vtable layout;
    int32_t to_layout;
    uint32_t arena;
    uint32_t offset[2];
} place_table;

typedef struct patch {
    int64_t at;
    int64_t value;
    size_t size_bytes;
} patch;

typedef struct writer {
    mr_pte_reader r;
    mr_plan plan;
    patch *patches;
    size_t patch_count;
    place_table *places;
    size_t place_count;
    int64_t places_at;
    int64_t segments_at;
} writer;

static void add_patch(writer *w, int64_t at, int64_t value, size_t size_bytes)
{
    mr_pte_program *program = &w->r.program;
    if (!mr_within(at, (int64_t)size_bytes, program->tables_end))
        mr_flat_fail(&program->flat, MR_INVALID, "it is damaged: a table lies in a segment");
    if (mr_pte_check(
            &w->r, mr_arena_grow(&program->arena, &w->patches, w->patch_count, sizeof *w->patches)))
        w->patches[w->patch_count++] = (patch){at, value, size_bytes};
}

static void add_place(writer *w, const mr_plan_entry *entry)
{
    const mr_pte_facts *facts = &w->r.facts[entry->of->span.offset];
    const int64_t at = w->places_at + (int64_t)(w->place_count * sizeof(place_table) +
                                                offsetof(place_table, to_layout));
    if (!mr_pte_check(&w->r, mr_arena_grow(&w->r.program.arena, &w->places, w->place_count,
                                           sizeof *w->places)))
        return;
    w->places[w->place_count++] =
        (place_table){.layout = {10, 16, {4, 8, 12}},
                      .to_layout = sizeof(vtable),
                      .arena = (uint32_t)facts->place.arena,
                      .offset = {(uint32_t)entry->offset, (uint32_t)(entry->offset >> 32)}};
    add_patch(w, facts->place.field, at - facts->place.field, 4);
    add_patch(w, facts->size_at, w->plan.arenas[entry->arena].size_bytes, 8);
}

static int by_position(const void *a, const void *b)
{
    const int64_t difference = ((const patch *)a)->at - ((const patch *)b)->at;
    return (difference > 0) - (difference < 0);
}

static mr_status lay_out(writer *w)
{
    mr_pte_program *program = &w->r.program;
    w->places_at = mr_ceil_div(program->tables_end, 4) * 4;
    for (size_t i = 0; i < w->plan.count; i++)
        if (w->plan.entries[i].arena >= 0 && mr_plan_moved_to(w->plan.entries[i].of, -1) >= 0)
            add_place(w, &w->plan.entries[i]);
    const int64_t end = w->places_at + (int64_t)(w->place_count * sizeof(place_table));
    if (end > INT32_MAX)
        mr_flat_fail(&program->flat, MR_LIMIT, "its tables would be too large for a FlatBuffer");
    const int64_t old = program->segments_at;
    const int64_t step = mr_min(old & -old, MAX_SEGMENT_ALIGNMENT);
    w->segments_at = old && end > old ? old + mr_ceil_div(end - old, step) * step : old;
    if (program->extended) {
        add_patch(w, MR_PTE_TABLES_END_AT, end, 8);
        add_patch(w, MR_PTE_SEGMENTS_AT, w->segments_at, 8);
    }
    if (w->patch_count > 0)
        qsort(w->patches, w->patch_count, sizeof *w->patches, by_position);
    return program->flat.status;
}

static mr_status pad(mr_output *output, int64_t count, mr_error *err)
{
    static const char zeros[256];
    for (; count > 0; count -= (int64_t)sizeof zeros)
        MR_TRY(mr_output_write(output, zeros, (size_t)mr_min(count, sizeof zeros), err));
    return MR_OK;
}

static mr_status write_bytes(mr_output *output, const writer *w, mr_error *err)
{
    const mr_pte_program *program = &w->r.program;
    mr_stream *old = program->flat.stream;
    int64_t done = 0;
    for (size_t i = 0; i < w->patch_count; i++) {
        const patch *next = &w->patches[i];
        if (next->at < done) /* it repeats the one before */
            continue;
        MR_TRY(mr_output_copy(output, old, done, next->at - done, err));
        MR_TRY(mr_output_write(output, &next->value, next->size_bytes, err));
        done = next->at + (int64_t)next->size_bytes;
    }
    const size_t added = w->place_count * sizeof(place_table);
    MR_TRY(mr_output_copy(output, old, done, program->tables_end - done, err));
    MR_TRY(pad(output, w->places_at - program->tables_end, err));
    if (added > 0)
        MR_TRY(mr_output_write(output, w->places, added, err));
    if (!program->segments_at)
        return MR_OK;
    MR_TRY(pad(output, w->segments_at - w->places_at - (int64_t)added, err));
    return mr_output_copy(output, old, program->segments_at, old->size_bytes - program->segments_at,
                          err);
}

static mr_status write_program(writer *w, const char *path, const mr_graph *graph,
                               const mr_source *source, mr_error *err)
{
    if (source)
        MR_TRY(mr_pte_read_plan(&w->r, &w->plan, graph, source, err));
    if (!w->plan.origin)
        return mr_fail(err, MR_UNSUPPORTED,
                       "an ExecuTorch program can be written only with the nodes of its file; make "
                       "the change in the Python, and export it again");
    MR_TRY(lay_out(w));
    mr_output *output = NULL;
    MR_TRY(mr_output_open(&output, path, err));
    return mr_output_close(output, write_bytes(output, w, err), err);
}

mr_status mr_pte_write(const char *path, const mr_graph *graph, const mr_source *source,
                       mr_error *err)
{
    writer w = {0};
    const mr_status status = write_program(&w, path, graph, source, err);
    mr_pte_close_plan(&w.r);
    mr_plan_free(&w.plan);
    return status;
}
