/* The inner loop of every matrix product and of most convolutions. A tile of results stays in
 * registers while k runs; a vector spans columns, so each lane accumulates one result. */
#include "engine/kernels/simd/simd.h"

enum {
    /* As many row pointers as x86 has registers for. */
    MOST_ROWS = 8,
    MOST_VECTORS = 4,
    /* The other registers hold one row of the panel and one element of the other matrix. */
    MOST_SUMS = REGISTERS / 4 * 3,
    /* Post-ops run once this many results wait: 4 KB, still in the first-level cache. */
    FINISH_FLOATS = 1024
};

INLINE int tallest(int vectors)
{
    return MOST_SUMS / vectors < MOST_ROWS ? MOST_SUMS / vectors : MOST_ROWS;
}

/* How far the tiles of a panel have come. One prefetch is issued for each k, a few bytes further on
 * each time. Spread so thinly, operands arrive from main memory without stalling the arithmetic. */
typedef struct progress {
    int64_t row;
    int64_t finished;  /* rows that have had all their post-ops */
    int span;          /* the next one to prefetch */
    uintptr_t address; /* in the span before it */
    uintptr_t end;
    uintptr_t step;
} progress;

/* After the last span, prefetches go to a line that is in the cache anyway, to spare a branch. */
INLINE void next_span(progress *at, const mr_panel *panel)
{
    if (at->span < panel->prefetch.count) {
        at->address = panel->prefetch.spans[at->span].address;
        at->end = at->address + (uintptr_t)panel->prefetch.spans[at->span++].bytes;
    } else {
        at->address = (uintptr_t)panel->b;
        at->end = UINTPTR_MAX;
        at->step = 0;
    }
}

INLINE void fetch_tile(const float *first, int64_t stride, tile_shape shape)
{
    UNROLL
    for (int i = 0; i < shape.rows; i++, first = advance(first, stride)) {
        UNROLL
        for (int64_t j = 0; j < (int64_t)shape.vectors * LANES; j += MR_LINE_FLOATS)
            __builtin_prefetch(first + j, 0, 2);
    }
}

INLINE void load_tile(vec *sums, const float *first, int64_t stride, tile_shape shape)
{
    UNROLL
    for (int64_t i = 0; i < shape.rows; i++, first = advance(first, stride)) {
        UNROLL
        for (int64_t j = 0; j < shape.vectors; j++)
            sums[i * shape.vectors + j] = vec_load_part(first + j * LANES, part_at(shape, j));
    }
}

INLINE void accumulate(vec *sums, progress *at, const mr_panel *panel, int rows, int vectors)
{
    const float *a[MOST_ROWS];
    if (panel->a_rows) {
        UNROLL
        for (int i = 0; i < rows; i++)
            a[i] = panel->a + panel->a_rows[at->row + i] * panel->a_stride;
    } else {
        UNROLL
        for (int i = 0; i < rows; i++)
            a[i] = i ? advance(a[i - 1], panel->a_stride) : panel->a + at->row * panel->a_stride;
    }
    const float *b = panel->b;
    for (int64_t run = 0; run < panel->run_count; run++) {
        const int64_t end = panel->runs[run] + panel->run_length;
        for (int64_t k = panel->runs[run]; k < end; k++) {
            vec weights[MOST_VECTORS];
            UNROLL
            for (int j = 0; j < vectors; j++, b += LANES)
                weights[j] = vec_load(b);
            __builtin_prefetch((const void *)at->address, 0, 2); /* NOLINT(*-int-to-ptr) */
            at->address += at->step;
            UNROLL
            for (int i = 0; i < rows; i++) {
                const vec x = vec_set(a[i][k]);
                UNROLL
                for (int j = 0; j < vectors; j++)
                    sums[i * vectors + j] = vec_fma(x, weights[j], sums[i * vectors + j]);
            }
        }
    }
}

/* `count` tiles, one below the other. */
INLINE void run_tiles(progress *given, const mr_panel *panel, int64_t count, tile_shape shape)
{
    static const float zeros[MOST_VECTORS * LANES];
    const float *start = panel->start ? panel->start : zeros;
    const int64_t start_stride = panel->start ? panel->start_stride : 0;
    const tile_target c = target_of(&panel->c);
    const int64_t most_waiting =
        has_rest(&panel->c) ? FINISH_FLOATS / (shape.vectors * LANES) - shape.rows : INT64_MAX;
    progress at = *given;
    for (; count > 0; count--) {
        /* What a tile reads and writes last is prefetched first, so that the misses overlap. */
        if (panel->fetch_c)
            fetch_tile(c.data + at.row * c.stride, c.stride, shape);
        if (c.residual)
            fetch_tile(c.residual + at.row * c.residual_stride, c.residual_stride, shape);
        if (at.address >= at.end)
            next_span(&at, panel);
        vec sums[MOST_ROWS * MOST_VECTORS];
        load_tile(sums, start + at.row * start_stride, start_stride, shape);
        accumulate(sums, &at, panel, shape.rows, shape.vectors);
        store_tile(&c, at.row, 0, sums, shape);
        at.row += shape.rows;
        if (at.row - at.finished > most_waiting) {
            finish_rows(&panel->c, at.finished, at.row - at.finished, panel->columns);
            at.finished = at.row;
        }
    }
    *given = at;
}

/* Most tiles are nearly as tall as can be and hold whole vectors, so those have a loop of their
 * own. `rows` and `vectors` are constants. */
INLINE void tiles_of(progress *at, const mr_panel *panel, int64_t count, int rows, int vectors)
{
    const int64_t last = panel->columns - (int64_t)(vectors - 1) * LANES;
    if (rows >= tallest(vectors) - 1 && last == LANES)
        run_tiles(at, panel, count, (tile_shape){rows, vectors, rows, part_of(LANES)});
    else
        run_tiles(at, panel, count, (tile_shape){rows, vectors, rows, part_of(last)});
}

typedef void tile_function(progress *at, const mr_panel *panel, int64_t count);

/* Shapes that this set has no registers for are never called, and compile to nothing. A panel has
 * at most one vector more than a full one (mr_packed_layout). */
#define TILE(rows, vectors)                                                                 \
    static void tile_##rows##x##vectors(progress *at, const mr_panel *panel, int64_t count) \
    {                                                                                       \
        if ((vectors) <= PANEL_VECTORS + 1 && (rows) <= tallest(vectors))                   \
            tiles_of(at, panel, count, rows, vectors);                                      \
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

static tile_function *const tiles[MOST_ROWS][MOST_VECTORS] = {
    {NAMES(1)}, {NAMES(2)}, {NAMES(3)}, {NAMES(4)}, {NAMES(5)}, {NAMES(6)}, {NAMES(7)}, {NAMES(8)}};

/* Rows are spread evenly over the tiles, since a last tile of one row would run at half speed. */
void SIMD(multiply)(const mr_panel *panel)
{
    const int64_t vectors = mr_ceil_div(panel->columns, LANES);
    const int64_t count = mr_ceil_div(panel->rows, tallest((int)vectors));
    int64_t bytes = 0;
    for (int i = 0; i < panel->prefetch.count; i++)
        bytes += panel->prefetch.spans[i].bytes;
    const int64_t steps = count * panel->run_count * panel->run_length + 1;
    progress at = {.step = bytes ? (uintptr_t)mr_min(bytes / steps + 1, MR_CACHE_LINE) : 0};
    const int64_t least = panel->rows / count;
    const int64_t taller = panel->rows % count;
    if (taller > 0)
        tiles[least][vectors - 1](&at, panel, taller);
    tiles[least - 1][vectors - 1](&at, panel, count - taller);
    if (at.finished < at.row)
        finish_rows(&panel->c, at.finished, at.row - at.finished, panel->columns);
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
    const tile_target c = target_of(&panels->c);
    store_tile(&c, 0, 0, sums, (tile_shape){1, MR_ROW_VECTORS, 1, part_of(LANES)});
    finish_rows(&panels->c, 0, 1, panels->columns);
}
