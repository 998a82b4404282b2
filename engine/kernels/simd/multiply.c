/* The inner loop of every matrix product and of most convolutions. A tile of results stays in
 * registers while k runs; a vector spans columns, so each lane accumulates one result. */
#include "engine/kernels/simd/simd.h"

/* Eight sums keep two FMA units with a latency of four busy, and eight row pointers are as many as
 * x86 has registers for. The widest tile has room for only six rows. */
enum {
    NARROW_ROWS = 8,
    WIDE_ROWS = 6,
    /* Post-ops run once this many results wait: 4 KB, still in the first-level cache. */
    FINISH_FLOATS = 1024,
    /* Past this k, what a tile does beside its sums no longer shows. */
    LEAN_DEPTH = 256
};

/* One prefetch is issued for each k, a few bytes further on each time. Spread so thinly, operands
 * arrive from main memory without ever stalling the arithmetic. */
typedef struct prefetcher {
    uintptr_t address;
    uintptr_t step;
} prefetcher;

INLINE void accumulate(vec sums[PANEL_VECTORS][NARROW_ROWS], const mr_panel *panel, int64_t row,
                       prefetcher prefetch, int rows, int vectors)
{
    const float *a[NARROW_ROWS];
    UNROLL
    for (int i = 0; i < rows; i++)
        a[i] = panel->a + (panel->a_rows ? panel->a_rows[row + i] : row + i) * panel->a_stride;
    const float *b = panel->b;
    for (int64_t run = 0; run < panel->run_count; run++) {
        const int64_t end = panel->runs[run] + panel->run_length;
        for (int64_t k = panel->runs[run]; k < end; k++) {
            vec weights[PANEL_VECTORS];
            UNROLL
            for (int j = 0; j < vectors; j++, b += LANES)
                weights[j] = vec_load(b);
            __builtin_prefetch((const void *)prefetch.address, 0, 2); /* NOLINT(*-int-to-ptr) */
            prefetch.address += prefetch.step;
            UNROLL
            for (int i = 0; i < rows; i++) {
                const vec x = vec_set(a[i][k]);
                UNROLL
                for (int j = 0; j < vectors; j++)
                    sums[j][i] = vec_fma(x, weights[j], sums[j][i]);
            }
        }
    }
}

/* `rows` and `vectors` are constants. */
INLINE void tile(const mr_panel *panel, int64_t row, prefetcher prefetch, int rows, int vectors)
{
    const vec_part last = part_of(panel->columns - (int64_t)(vectors - 1) * LANES);
    vec sums[PANEL_VECTORS][NARROW_ROWS];
    UNROLL
    for (int64_t j = 0; j < vectors; j++) {
        UNROLL
        for (int i = 0; i < rows; i++)
            sums[j][i] = vec_set(0);
    }
    if (panel->start) {
        UNROLL
        for (int i = 0; i < rows; i++) {
            const float *start = panel->start + (row + i) * panel->start_stride;
            UNROLL
            for (int64_t j = 0; j < vectors; j++)
                sums[j][i] =
                    vec_load_part(start + j * LANES, j + 1 < vectors ? part_of(LANES) : last);
        }
    }
    accumulate(sums, panel, row, prefetch, rows, vectors);
    const mr_destination c = panel->c;
    UNROLL
    for (int64_t j = 0; j < vectors; j++)
        store_rows(&c, row, j * LANES, sums[j], rows, rows,
                   j + 1 < vectors ? part_of(LANES) : last);
}

typedef void tile_function(const mr_panel *panel, int64_t row, prefetcher prefetch);

/* Shapes that this set has no registers for are never called, and compile to nothing. */
#define TILE(rows, vectors)                                                                      \
    static void tile_##rows##x##vectors(const mr_panel *panel, int64_t row, prefetcher prefetch) \
    {                                                                                            \
        if ((vectors) <= PANEL_VECTORS - ((rows) > WIDE_ROWS))                                   \
            tile(panel, row, prefetch, rows, vectors);                                           \
    }
#define TILES(rows) TILE(rows, 1) TILE(rows, 2) TILE(rows, 3) TILE(rows, 4)
#define NAMES(rows) tile_##rows##x1, tile_##rows##x2, tile_##rows##x3, tile_##rows##x4

TILES(1)
TILES(2)
TILES(3)
TILES(4)
TILES(5)
TILES(6)
TILES(7)
TILES(8)

static tile_function *const tiles[NARROW_ROWS][4] = {
    {NAMES(1)}, {NAMES(2)}, {NAMES(3)}, {NAMES(4)}, {NAMES(5)}, {NAMES(6)}, {NAMES(7)}, {NAMES(8)}};

INLINE void fetch_rows(const float *first, int64_t stride, int64_t rows, int64_t columns)
{
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j += MR_LINE_FLOATS)
            __builtin_prefetch(first + i * stride + j, 0, 2);
}

/* What a tile reads and writes last is prefetched at its start, so that the misses overlap. */
INLINE void fetch_tile(const mr_panel *panel, int64_t row, int64_t rows)
{
    const mr_destination c = mr_destination_at(&panel->c, row, 0);
    if (panel->fetch_c)
        fetch_rows(c.data, c.stride, rows, panel->columns);
    if (c.epilogue && c.epilogue->residual)
        fetch_rows(c.epilogue->residual + c.row * c.epilogue->residual_stride + c.column,
                   c.epilogue->residual_stride, rows, panel->columns);
}

/* How far the tiles of a panel have come. */
typedef struct progress {
    int64_t row;
    int64_t finished; /* rows that have had all their post-ops */
    int span;         /* of the prefetch, and the bytes of it that are done */
    int64_t fetched;
    int64_t step;
    int64_t depth;
} progress;

INLINE prefetcher begin_tile(progress *at, const mr_panel *panel, int64_t rows)
{
    fetch_tile(panel, at->row, rows);
    if (at->span == panel->prefetch.count)
        return (prefetcher){(uintptr_t)panel->b, 0};
    const prefetcher prefetch = {panel->prefetch.spans[at->span].address + (uintptr_t)at->fetched,
                                 (uintptr_t)at->step};
    at->fetched += at->step * at->depth;
    if (at->fetched >= panel->prefetch.spans[at->span].bytes) {
        at->fetched = 0;
        at->span++;
    }
    return prefetch;
}

INLINE void end_tile(progress *at, const mr_panel *panel, int64_t rows)
{
    at->row += rows;
    if ((at->row - at->finished + rows) * panel->columns > FINISH_FLOATS ||
        at->row == panel->rows) {
        finish_rows(&panel->c, at->finished, at->row - at->finished, panel->columns);
        at->finished = at->row;
    }
}

/* With a short k, a tile that provides for every case spends as long on that as on its sums. These
 * are for whole vectors of a plain matrix product. `rows` is a constant. */
INLINE void lean_tiles(progress *given, const mr_panel *panel, int64_t count, int rows)
{
    static const float zeros[PANEL_VECTORS * LANES];
    progress at = *given;
    const int64_t start_stride = panel->start ? panel->start_stride : 0;
    const simple_ops ops = simple_ops_of(&panel->c);
    const int64_t a_stride = panel->a_stride;
    for (; count > 0; count--) {
        prefetcher prefetch = begin_tile(&at, panel, rows);
        vec sums[WIDE_ROWS * PANEL_VECTORS];
        const float *start = panel->start ? panel->start + at.row * start_stride : zeros;
        UNROLL
        for (int64_t i = 0; i < rows; i++) {
            UNROLL
            for (int64_t j = 0; j < PANEL_VECTORS; j++)
                sums[i * PANEL_VECTORS + j] = vec_load(start + i * start_stride + j * LANES);
        }
        const float *a = panel->a + at.row * a_stride + panel->runs[0];
        const float *lower = a + 3 * a_stride;
        const float *b = panel->b;
        for (const float *end = a + at.depth; a < end; a++, lower++) {
            vec weights[PANEL_VECTORS];
            UNROLL
            for (int j = 0; j < PANEL_VECTORS; j++, b += LANES)
                weights[j] = vec_load(b);
            __builtin_prefetch((const void *)prefetch.address, 0, 2); /* NOLINT(*-int-to-ptr) */
            prefetch.address += prefetch.step;
            UNROLL
            for (int i = 0; i < rows; i++) {
                const vec x = vec_set((i < 3 ? a : lower)[i % 3 * a_stride]);
                UNROLL
                for (int j = 0; j < PANEL_VECTORS; j++)
                    sums[i * PANEL_VECTORS + j] =
                        vec_fma(x, weights[j], sums[i * PANEL_VECTORS + j]);
            }
        }
        store_whole(panel->c.data, panel->c.stride, &ops, at.row, 0, sums, rows, PANEL_VECTORS);
        end_tile(&at, panel, rows);
    }
    *given = at;
}

static __attribute__((noinline)) void lean_tall_tiles(progress *at, const mr_panel *panel,
                                                      int64_t count)
{
    lean_tiles(at, panel, count, WIDE_ROWS);
}

static __attribute__((noinline)) void lean_short_tiles(progress *at, const mr_panel *panel,
                                                       int64_t count)
{
    lean_tiles(at, panel, count, WIDE_ROWS - 1);
}

static bool suits_lean_tiles(const mr_panel *panel)
{
    return panel->columns == (int64_t)PANEL_VECTORS * LANES && panel->run_count == 1 &&
           panel->run_length <= LEAN_DEPTH && !panel->a_rows && has_simple_ops(&panel->c);
}

/* Rows are spread evenly over the tiles, since a last tile of one row would run at half speed. */
void SIMD(multiply)(const mr_panel *panel)
{
    const int64_t vectors = mr_ceil_div(panel->columns, LANES);
    const int64_t count = vectors == PANEL_VECTORS ? mr_ceil_div(panel->rows, WIDE_ROWS)
                                                   : mr_ceil_div(panel->rows, NARROW_ROWS);
    progress at = {.depth = panel->run_count * panel->run_length};
    int64_t bytes = 0;
    for (int i = 0; i < panel->prefetch.count; i++)
        bytes += panel->prefetch.spans[i].bytes;
    at.step = bytes ? mr_min(bytes / (count * at.depth + 1) + 1, MR_CACHE_LINE) : 0;
    const int64_t short_count = count * WIDE_ROWS - panel->rows;
    if (suits_lean_tiles(panel) && short_count <= count) {
        if (short_count < count)
            lean_tall_tiles(&at, panel, count - short_count);
        if (short_count > 0)
            lean_short_tiles(&at, panel, short_count);
        return;
    }
    const int64_t least = panel->rows / count;
    const int64_t taller = panel->rows % count;
    for (int64_t i = 0; i < count; i++) {
        const int64_t rows = least + (i < taller);
        const prefetcher prefetch = begin_tile(&at, panel, rows);
        tiles[rows - 1][vectors - 1](panel, at.row, prefetch);
        end_tile(&at, panel, rows);
    }
}

void SIMD(multiply_row)(const mr_panel *panels)
{
    const int64_t width = (int64_t)PANEL_VECTORS * LANES;
    const int64_t depth = panels->run_length;
    const float *a = panels->a;
    const float *b = panels->b;
    vec sums[MR_ROW_VECTORS];
    UNROLL
    for (int64_t j = 0; j < MR_ROW_VECTORS; j++)
        sums[j] = panels->start ? vec_load(panels->start + j * LANES) : vec_set(0);
    for (int64_t k = 0; k < depth; k++, b += width) {
        const vec x = vec_set(a[k]);
        UNROLL
        for (int64_t j = 0; j < MR_ROW_VECTORS; j++)
            sums[j] = vec_fma(
                x, vec_load(b + j / PANEL_VECTORS * depth * width + j % PANEL_VECTORS * LANES),
                sums[j]);
    }
    UNROLL
    for (int64_t j = 0; j < MR_ROW_VECTORS; j++)
        store_rows(&panels->c, 0, j * LANES, &sums[j], 1, 1, part_of(LANES));
    finish_rows(&panels->c, 0, 1, panels->columns);
}
