/* Laying windows out as the rows of a matrix, a few at a time so that they stay in the cache. Runs
 * are written in whole vectors, and the next run overwrites what was too much. */
#include "engine/kernels/simd/integer/integer.h"

/* `size`, the bytes that a code takes in a row, is a constant. Runs return their end. */

INLINE char *fill_run(char *to, uint8_t code, int64_t count, int size)
{
    const ivec codes = ivec_set(code * (size == 1 ? 0x01010101U : 0x00010001U));
    for (int64_t i = 0; i < count * size; i += (int64_t)sizeof codes)
        ivec_store(to + i, codes);
    return to + count * size;
}

INLINE void copy_vectors(char *to, const uint8_t *from, int64_t count, uint8_t flip, int size)
{
    const ivec flips = ivec_set(flip * (size == 1 ? 0x01010101U : 0x00010001U));
    int64_t i = 0;
    do {
        ivec_store(to + i * size,
                   (size == 1 ? ivec_load(from + i) : ivec_widen_bytes(from + i)) ^ flips);
        i += (int64_t)sizeof(ivec) / size;
    } while (i < count);
}

INLINE char *copy_run(char *to, const uint8_t *from, int64_t count, const mr_code_images *x,
                      int size)
{
    if (__builtin_expect(x->end - from >= count + (int64_t)sizeof(ivec), 1)) {
        copy_vectors(to, from, count, x->flip, size);
    } else {
        for (int64_t i = 0; i < count; i++) {
            const uint16_t code = from[i] ^ x->flip;
            memcpy(to + i * size, &code, (size_t)size);
        }
    }
    return to + count * size;
}

INLINE void gather_window(char *to, const mr_code_images *x, const mr_window_axis *down,
                          const mr_window_axis *across, const uint8_t *image, int64_t top,
                          int64_t left, int size)
{
    const int64_t line_codes = across->kernel * x->channels;
    const bool one_run = across->dilation == 1 && x->pixel_stride == x->channels && left >= 0 &&
                         left + across->kernel <= across->in;
    for (int64_t i = 0, y = top; i < down->kernel; i++, y += down->dilation) {
        if (y < 0 || y >= down->in) {
            to = fill_run(to, x->padding, line_codes, size);
            continue;
        }
        const uint8_t *line = image + y * across->in * x->pixel_stride;
        if (one_run) {
            to = copy_run(to, line + left * x->pixel_stride, line_codes, x, size);
            continue;
        }
        for (int64_t j = 0, at = left; j < across->kernel; j++, at += across->dilation)
            to = at < 0 || at >= across->in
                     ? fill_run(to, x->padding, x->channels, size)
                     : copy_run(to, line + at * x->pixel_stride, x->channels, x, size);
    }
}

/* Of windows one after another that lie inside the image, and of which each line is one run that
 * may be loaded in whole vectors. Most are like that. */
INLINE void gather_inside(uint32_t *rows, int64_t words, const mr_code_images *x,
                          const mr_window_axis *down, const mr_window_axis *across,
                          const uint8_t *corner, int64_t count, int size)
{
    const int64_t codes = across->kernel * x->channels;
    const int64_t line_step = down->dilation * across->in * x->pixel_stride;
    const int64_t window_step = across->stride * x->pixel_stride;
    for (int64_t i = 0; i < count; i++) {
        char *to = (char *)(rows + i * words);
        const uint8_t *from = corner + i * window_step;
        for (int64_t line = 0; line < down->kernel; line++)
            copy_vectors(to + line * codes * size, from + line * line_step, codes, x->flip, size);
    }
}

static bool is_pointwise(const mr_window_axis *axis)
{
    return axis->kernel == 1 && axis->stride == 1 && axis->in == axis->out && axis->pad_begin == 0;
}

/* The structs are copied, since the compiler must assume that a store of bytes changes them. */
INLINE void gather(uint32_t *rows, int64_t words, mr_code_images x, int64_t first, int64_t count,
                   int size)
{
    const mr_window_axis down = x.axes[0];
    const mr_window_axis across = x.axes[1];
    if (is_pointwise(&down) && is_pointwise(&across)) {
        const uint8_t *from = x.data + first * x.pixel_stride;
        int64_t done = 0;
        if (x.pixel_stride == x.channels && x.channels * size == words * 4) {
            done = mr_max(count - mr_ceil_div((int64_t)sizeof(ivec), x.channels), 0);
            if (done > 0)
                copy_vectors((char *)rows, from, done * x.channels, x.flip, size);
        }
        for (int64_t i = done; i < count; i++)
            copy_run((char *)(rows + i * words), from + i * x.pixel_stride, x.channels, &x, size);
        return;
    }
    /* The columns before this have windows that end inside a line. */
    const int64_t room = across.in + across.pad_begin - across.kernel;
    const int64_t inside = across.dilation == 1 && x.pixel_stride == x.channels && room >= 0
                               ? room / across.stride + 1
                               : 0;
    const int64_t line_bytes = across.in * x.pixel_stride;
    int64_t column = first % across.out;
    for (int64_t line = first / across.out; count > 0; line++, column = 0) {
        const uint8_t *image = x.data + line / down.out * down.in * line_bytes;
        const int64_t top = line % down.out * down.stride - down.pad_begin;
        const int64_t bottom = top + (down.kernel - 1) * down.dilation + 1;
        const bool clear = top >= 0 && bottom <= down.in &&
                           x.end - image >= bottom * line_bytes + (int64_t)sizeof(ivec);
        const int64_t end = mr_min(across.out, column + count);
        count -= end - column;
        while (column < end) {
            const int64_t left = column * across.stride - across.pad_begin;
            const bool easy = clear && left >= 0 && column < inside;
            const int64_t windows = easy ? mr_min(inside, end) - column : 1;
            if (easy)
                gather_inside(rows, words, &x, &down, &across,
                              image + top * line_bytes + left * x.pixel_stride, windows, size);
            else
                gather_window((char *)rows, &x, &down, &across, image, top, left, size);
            column += windows;
            rows += windows * words;
        }
    }
}

void SIMD(gather_codes)(uint32_t *rows, int64_t words, bool narrow, const mr_code_images *x,
                        int64_t first, int64_t count)
{
    if (NARROW_DEPTH == 4 && narrow)
        gather(rows, words, *x, first, count, 1);
    else
        gather(rows, words, *x, first, count, 2);
}
