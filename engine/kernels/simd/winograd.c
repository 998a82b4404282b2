/* The three transforms of Winograd's F(4,3), with a vector across channels.
 *
 * They evaluate at 0, +-A, +-B and infinity. The usual A = 1 and B = 2 take no fewer FMAs, and
 * their larger powers lose more than twice as much to rounding. */
#include "engine/kernels/simd/simd.h"

#define A 0.625F
#define B 1.5F

enum {
    IN = MR_WINOGRAD_IN,
    OUT = MR_WINOGRAD_OUT
};

INLINE vec add_times(vec sum, float factor, vec v)
{
    return vec_fma(vec_set(factor), v, sum);
}

INLINE void transform_input(vec to[IN], const vec d[IN])
{
    const vec even_a = add_times(d[4], -B * B, d[2]);
    const vec odd_a = add_times(d[3], -B * B, d[1]);
    const vec even_b = add_times(d[4], -A * A, d[2]);
    const vec odd_b = add_times(d[3], -A * A, d[1]);
    to[0] = add_times(add_times(d[4], -(A * A + B * B), d[2]), A * A * B * B, d[0]);
    to[1] = add_times(even_a, A, odd_a);
    to[2] = add_times(even_a, -A, odd_a);
    to[3] = add_times(even_b, B, odd_b);
    to[4] = add_times(even_b, -B, odd_b);
    to[5] = add_times(add_times(d[5], -(A * A + B * B), d[3]), A * A * B * B, d[1]);
}

/* The divisors that interpolation needs are applied here, to the weights. */
INLINE void transform_weights(vec to[IN], vec g0, vec g1, vec g2)
{
    const float over_a = 1 / (2 * A * A * (A * A - B * B));
    const float over_b = 1 / (2 * B * B * (B * B - A * A));
    const vec even_a = add_times(g0 * vec_set(over_a), over_a * A * A, g2);
    const vec even_b = add_times(g0 * vec_set(over_b), over_b * B * B, g2);
    to[0] = g0 * vec_set(1 / (A * A * B * B));
    to[1] = add_times(even_a, over_a * A, g1);
    to[2] = add_times(even_a, -over_a * A, g1);
    to[3] = add_times(even_b, over_b * B, g1);
    to[4] = add_times(even_b, -over_b * B, g1);
    to[5] = g2;
}

INLINE void transform_output(vec to[OUT], const vec m[IN])
{
    const vec even_a = m[1] + m[2];
    const vec odd_a = m[1] - m[2];
    const vec even_b = m[3] + m[4];
    const vec odd_b = m[3] - m[4];
    to[0] = m[0] + even_a + even_b;
    to[1] = add_times(odd_a * vec_set(A), B, odd_b);
    to[2] = add_times(even_a * vec_set(A * A), B * B, even_b);
    to[3] = add_times(add_times(m[5], A * A * A, odd_a), B * B * B, odd_b);
}

INLINE void input_vector(float *points, int64_t point_stride, const float *x, int64_t x_stride,
                         mr_tile tile, vec_part part)
{
    vec across[IN][IN];
    const float *line = advance(x, tile.corner * x_stride);
    UNROLL
    for (int i = 0; i < IN; i++, line = advance(line, tile.width * x_stride)) {
        vec d[IN];
        const float *pixel = line;
        UNROLL
        for (int j = 0; j < IN; j++, pixel = advance(pixel, x_stride))
            d[j] = i >= tile.top && i < tile.bottom && j >= tile.left && j < tile.right
                       ? vec_load_part(pixel, part)
                       : vec_set(0);
        transform_input(across[i], d);
    }
    UNROLL
    for (int j = 0; j < IN; j++) {
        vec d[IN];
        vec down[IN];
        UNROLL
        for (int i = 0; i < IN; i++)
            d[i] = across[i][j];
        transform_input(down, d);
        UNROLL
        for (int i = 0; i < IN; i++, points = advance(points, point_stride))
            vec_store(points, down[i]);
    }
}

/* Points are numbered down each column of the tile, here and in the other two transforms. */
void SIMD(winograd_input)(float *points, int64_t point_stride, const float *x, int64_t x_stride,
                          const mr_tile *tile, int64_t channels)
{
    int64_t at = 0;
    if (tile->top == 0 && tile->bottom == IN && tile->left == 0 && tile->right == IN) {
        const mr_tile whole = {tile->corner, tile->width, 0, IN, 0, IN};
        for (; at + LANES <= channels; at += LANES)
            input_vector(points + at, point_stride, x + at, x_stride, whole, part_of(LANES));
    }
    for (; at < channels; at += LANES)
        input_vector(points + at, point_stride, x + at, x_stride, *tile, part_of(channels - at));
}

/* From [depth][3][3][width] to [point][depth][width]. */
void SIMD(winograd_weights)(float *points, int64_t point_stride, const float *weights,
                            int64_t depth, int64_t width)
{
    for (int64_t k = 0; k < depth; k++)
        for (int64_t at = 0; at < width; at += LANES) {
            const float *g = weights + k * 9 * width + at;
            float *to = points + k * width + at;
            vec across[3][IN];
            UNROLL
            for (int i = 0; i < 3; i++, g = advance(g, 3 * width))
                transform_weights(across[i], vec_load(g), vec_load(g + width),
                                  vec_load(g + 2 * width));
            UNROLL
            for (int j = 0; j < IN; j++) {
                vec down[IN];
                transform_weights(down, across[0][j], across[1][j], across[2][j]);
                UNROLL
                for (int i = 0; i < IN; i++, to = advance(to, point_stride))
                    vec_store(to, down[i]);
            }
        }
}

INLINE void output_vector(const tile_target *y, mr_tile tile, const float *points,
                          int64_t point_stride, vec bias, int64_t channel, vec_part part)
{
    vec down[IN][OUT];
    UNROLL
    for (int j = 0; j < IN; j++) {
        vec m[IN];
        UNROLL
        for (int i = 0; i < IN; i++, points = advance(points, point_stride))
            m[i] = vec_load(points);
        transform_output(down[j], m);
    }
    UNROLL
    for (int i = 0; i < OUT; i++) {
        vec m[IN];
        vec line[OUT];
        UNROLL
        for (int j = 0; j < IN; j++)
            m[j] = down[j][i];
        transform_output(line, m);
        UNROLL
        for (int j = 0; j < OUT; j++)
            line[j] += bias;
        if (i < tile.bottom)
            store_tile(y, tile.corner + i * tile.width, channel, line,
                       (tile_shape){OUT, 1, tile.right, part});
    }
}

void SIMD(winograd_output)(const mr_destination *y, const mr_tile *tile, const float *points,
                           int64_t point_stride, const float *bias, int64_t channels)
{
    const tile_target target = target_of(y);
    int64_t at = 0;
    if (tile->bottom == OUT && tile->right == OUT) {
        const mr_tile whole = {tile->corner, tile->width, 0, OUT, 0, OUT};
        for (; at + LANES <= channels; at += LANES)
            output_vector(&target, whole, points + at, point_stride, vec_load(bias + at), at,
                          part_of(LANES));
    }
    for (; at < channels; at += LANES)
        output_vector(&target, *tile, points + at, point_stride, vec_load(bias + at), at,
                      part_of(channels - at));
    for (int i = 0; has_rest(y) && i < tile->bottom; i++)
        finish_rows(y, tile->corner + i * tile->width, tile->right, channels);
}
