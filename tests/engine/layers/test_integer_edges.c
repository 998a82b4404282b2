/* The integer layers on random geometry and extreme parameters, against loops that are written out
 * here. Each operand and result ends at a page that cannot be touched, so that a vector which goes
 * beyond it is a crash on every instruction set. */
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/kernels/fixed_point.h"
#include "engine/layers/integer.h"
#include "tests/support/one_node.h"

enum {
    TRIALS = 1000,
    ROOM = 1 << 20,
    UNWRITTEN = 0x5a
};

typedef struct trial {
    mr_arena arena;
    mr_integer_form form;
    uint8_t *x;
    uint8_t *weights;
    int64_t x_stride;
} trial;

/* Random bytes that end at one of three such pages. */
static uint8_t *before_guard(int which, int64_t size)
{
    static uint8_t *ends[3];
    if (!ends[which]) {
        uint8_t *start = mmap(NULL, ROOM + (size_t)sysconf(_SC_PAGESIZE), PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_int_equal(mprotect(start, ROOM, PROT_READ | PROT_WRITE), 0);
        ends[which] = start + ROOM;
    }
    assert_true(size <= ROOM);
    uint8_t *bytes = ends[which] - size;
    for (int64_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)random_int(0, UINT8_MAX);
    return bytes;
}

static int32_t value_of(uint8_t code, mr_dtype dtype)
{
    return dtype == MR_I8 ? (int8_t)code : code;
}

static int32_t random_code(mr_dtype dtype)
{
    return value_of((uint8_t)random_int(0, UINT8_MAX), dtype);
}

static mr_dtype random_dtype(void)
{
    return random_int(0, 1) ? MR_I8 : MR_U8;
}

static int seldom(int usual, int most)
{
    return random_int(0, 2) ? usual : random_int(usual, most);
}

/* Often a whole number of vectors. */
static int random_width(void)
{
    return random_int(0, 1) ? random_int(1, 70) : 1 << random_int(0, 6);
}

static mr_window_axis random_axis(bool pools)
{
    mr_window_axis axis = {.in = random_int(1, 7),
                           .kernel = random_int(0, 2) ? random_int(1, 4) : 1,
                           .stride = seldom(1, 4),
                           .dilation = pools ? 1 : seldom(1, 3)};
    const int most = (int)axis.kernel + (pools ? -1 : 1);
    axis.pad_begin = seldom(0, most);
    const int64_t room =
        axis.in + axis.pad_begin + seldom(0, most) - (axis.kernel - 1) * axis.dilation - 1;
    axis.out = mr_max(room, 0) / axis.stride + 1;
    return axis;
}

static void draw_images(trial *t, bool pools)
{
    mr_integer_form *form = &t->form;
    const int64_t channels = form->groups * form->channels;
    form->batch = seldom(1, 2);
    form->axes[0] = random_axis(pools);
    form->axes[1] = random_axis(pools);
    t->x_stride = channels + seldom(0, 9);
    t->x = before_guard(0, (form->batch * form->axes[0].in * form->axes[1].in - 1) * t->x_stride +
                               channels);
}

static void draw_codes(mr_integer_form *form)
{
    mr_quantiser *codes = &form->requantisation.codes;
    *codes = mr_quantiser_to(form->dtype, 1, random_code(form->dtype));
    codes->low += seldom(0, 100);
    codes->high -= seldom(0, 100);
}

static void draw_column(mr_integer_form *form, int64_t column, bool symmetric)
{
    const mr_requantisation *how = &form->requantisation;
    const int exponent = random_int(0, 3) ? random_int(-12, -7) : random_int(-34, 32);
    const double factor = ldexp(random_int(0, 1) ? 1 : random_int(500, 999) / 1000.0, exponent);
    form->weight_zeros[column] =
        symmetric ? 128 - mr_code_flip(form->weight_dtype) : random_code(form->weight_dtype);
    form->bias[column] = random_int(-9999, 9999) * (random_int(0, 7) ? 1 : 214769);
    if (how->kind == MR_RESCALE_FIXED_POINT) {
        how->fractions[column] = mr_multiplier_of(factor).fraction;
        how->exponents[column] = mr_multiplier_of(factor).exponent;
    } else if (how->kind == MR_RESCALE_FLOAT64) {
        how->factors[column] = factor;
    } else {
        how->scales[column] = (float)factor;
    }
}

static void draw_sums(trial *t)
{
    mr_integer_form *form = &t->form;
    const bool depthwise = random_int(0, 2) == 0;
    form->groups = depthwise ? random_width() : seldom(1, 3);
    form->channels = depthwise ? 1 : random_width();
    form->filters = depthwise ? seldom(1, 2) : random_width();
    draw_images(t, false);
    form->channel_stride = 1;
    form->tap_stride = form->channels;
    form->filter_stride = form->axes[0].kernel * form->axes[1].kernel * form->channels;
    form->group_stride = form->filters * form->filter_stride;
    t->weights = before_guard(1, form->groups * form->group_stride);
    static const mr_rescaling kinds[] = {MR_RESCALE_FLOAT32, MR_RESCALE_FLOAT64,
                                         MR_RESCALE_FIXED_POINT};
    const mr_dtype dtype = random_dtype();
    const mr_dtype weight_dtype = random_dtype();
    assert_ok(mr_integer_form_sums(form, dtype, weight_dtype, kinds[random_int(0, 2)], &t->arena,
                                   &test_error));
    form->zero = random_code(dtype);
    const bool symmetric = random_int(0, 1);
    for (int64_t i = 0; i < mr_integer_form_columns(form); i++)
        draw_column(form, i, symmetric);
}

static void draw_maximum(trial *t)
{
    t->form = (mr_integer_form){.kind = MR_INTEGER_MAX, .dtype = random_dtype(), .groups = 1};
    t->form.channels = t->form.filters = random_width();
    draw_images(t, true);
}

/* NULL in the padding. */
static const uint8_t *pixel_under(const trial *t, int64_t result, int64_t tap)
{
    const mr_window_axis *down = &t->form.axes[0];
    const mr_window_axis *across = &t->form.axes[1];
    const int64_t line = result / across->out;
    const int64_t i =
        line % down->out * down->stride - down->pad_begin + tap / across->kernel * down->dilation;
    const int64_t j = result % across->out * across->stride - across->pad_begin +
                      tap % across->kernel * across->dilation;
    if (i < 0 || i >= down->in || j < 0 || j >= across->in)
        return NULL;
    return t->x + ((line / down->out * down->in + i) * across->in + j) * t->x_stride;
}

static double rescaled_sum(const trial *t, int64_t result, int64_t column)
{
    const mr_integer_form *form = &t->form;
    const mr_requantisation *how = &form->requantisation;
    int64_t exact = form->bias[column];
    for (int64_t tap = 0; tap < form->axes[0].kernel * form->axes[1].kernel; tap++) {
        const uint8_t *x = pixel_under(t, result, tap);
        const uint8_t *w = t->weights + column * form->filter_stride + tap * form->tap_stride;
        const int64_t first = column / form->filters * form->channels;
        for (int64_t k = 0; x && k < form->channels; k++)
            exact += (int64_t)(value_of(x[first + k], form->dtype) - form->zero) *
                     (value_of(w[k], form->weight_dtype) - form->weight_zeros[column]);
    }
    const int32_t sum = (int32_t)exact;
    if (how->kind == MR_RESCALE_FIXED_POINT)
        return mr_multiply(sum, (mr_multiplier){how->fractions[column], how->exponents[column]});
    return how->kind == MR_RESCALE_FLOAT64 ? round(sum * how->factors[column])
                                           : rintf((float)sum * how->scales[column]);
}

static uint8_t right_code(const trial *t, int64_t result, int64_t column)
{
    const mr_integer_form *form = &t->form;
    const mr_quantiser *codes = &form->requantisation.codes;
    const bool sums = form->kind == MR_INTEGER_SUMS;
    double code = sums ? rescaled_sum(t, result, column) + codes->zero : -INFINITY;
    for (int64_t tap = 0; !sums && tap < form->axes[0].kernel * form->axes[1].kernel; tap++) {
        const uint8_t *x = pixel_under(t, result, tap);
        code = x ? fmax(code, value_of(x[column], form->dtype)) : code;
    }
    return (uint8_t)(int32_t)fmin(fmax(code, codes->low), codes->high);
}

static void check(trial *t)
{
    const mr_integer_form *form = &t->form;
    const int64_t columns = mr_integer_form_columns(form);
    const int64_t stride = columns + seldom(0, 9);
    const int64_t size =
        (form->batch * form->axes[0].out * form->axes[1].out - 1) * stride + columns;
    uint8_t *want = mr_arena_buffer(&t->arena, (size_t)size, 1);
    assert_non_null(want);
    for (int64_t i = 0; i < size; i++)
        want[i] = i % stride < columns ? right_code(t, i / stride, i % stride) : UNWRITTEN;
    const mr_integer_io io = {.y = before_guard(2, size),
                              .y_stride = stride,
                              .x = t->x,
                              .x_stride = t->x_stride,
                              .zero = form->zero,
                              .scratch = &t->arena,
                              .pool = random_int(0, 1) ? test_pool() : NULL};
    for (size_t isa = 0; use_isa(isa); isa++) {
        const mr_integer_layer *layer;
        memset(io.y, UNWRITTEN, (size_t)size);
        assert_ok(mr_integer_layer_new(&layer, form, t->weights, &t->arena, io.pool, &test_error));
        assert_ok(layer->run(layer, &io, &test_error));
        assert_memory_equal(io.y, want, (size_t)size);
    }
}

static void check_many(void (*draw)(trial *))
{
    for (int i = 0; i < TRIALS; i++) {
        trial t = {0};
        draw(&t);
        draw_codes(&t.form);
        check(&t);
        mr_arena_free(&t.arena);
    }
}

static void test_convolutions_are_exact_and_stay_in_bounds(void **state)
{
    (void)state;
    check_many(draw_sums);
}

static void test_maxima_are_exact_and_stay_in_bounds(void **state)
{
    (void)state;
    check_many(draw_maximum);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_convolutions_are_exact_and_stay_in_bounds),
        cmocka_unit_test(test_maxima_are_exact_and_stay_in_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
