/* Convolution and pooling against their definitions, written as loops over doubles. */
#include "tests/support/one_node.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/kernels/transpose.h"
#include "engine/layers/layer.h"
#include "engine/op/dispatch.h"

/* Always three axes, of which the node sees the last `rank`. Sizes left at 0 become 1. */
typedef struct problem {
    int rank;
    int in[3];
    int kernel[3];
    int channels; /* of one group */
    int filters;
    int before[3];
    int after[3];
    int stride[3];
    int dilation[3];
    int groups;
    int batch;
} problem;

static problem completed(problem p)
{
    for (int i = 0; i < 3; i++) {
        int *sizes[] = {&p.in[i], &p.kernel[i], &p.stride[i], &p.dilation[i], &p.groups, &p.batch};
        for (size_t j = 0; j < MR_COUNT(sizes); j++)
            *sizes[j] += *sizes[j] == 0;
    }
    return p;
}

static problem random_problem(void)
{
    problem p = {random_int(1, 3), .channels = random_int(1, 7), .filters = random_int(1, 21),
                 .groups = random_int(1, 3), .batch = random_int(1, 2)};
    for (int i = 3 - p.rank; i < 3; i++) {
        p.kernel[i] = random_int(1, p.rank == 3 ? 2 : 4);
        p.stride[i] = random_int(1, 3);
        p.dilation[i] = random_int(1, 2);
        p.before[i] = random_int(0, p.kernel[i] - 1);
        p.after[i] = random_int(0, p.kernel[i] - 1);
        p.in[i] = (p.kernel[i] - 1) * p.dilation[i] + random_int(1, 24 / p.rank / p.rank + 1);
    }
    return completed(p);
}

static mr_label list(const problem *p, const int *values)
{
    mr_label label = {""};
    for (int i = 3 - p->rank, used = 0; i < 3; i++)
        used += sprintf(label.text + used, "%s%d", used ? "," : "", values[i]);
    return label;
}

/* `more` is further attributes, each followed by a comma. */
static one_node run_problem(const problem *p, const char *op, const char *type, const char *more)
{
    const bool transposed = strcmp(op, "ConvTranspose") == 0;
    char operands[64] = "";
    if (strncmp(op, "Conv", 4) == 0)
        sprintf(operands, "w, b, group=%d,", p->groups);
    return node_run(
        "opset 22; const x: %s[%d,%d,%s]; const w: %s[%d,%d,%s]; const b: %s[%d];"
        "y = %s(x, %s %s kernel_shape=[%s], strides=[%s], dilations=[%s], pads=[%s,%s]); return y",
        type, p->batch, p->groups * p->channels, list(p, p->in).text, type,
        p->groups * (transposed ? p->channels : p->filters), transposed ? p->filters : p->channels,
        list(p, p->kernel).text, type, p->groups * p->filters, op, operands, more,
        list(p, p->kernel).text, list(p, p->stride).text, list(p, p->dilation).text,
        list(p, p->before).text, list(p, p->after).text);
}

static int volume(const int sizes[3])
{
    return sizes[0] * sizes[1] * sizes[2];
}

static void result_sizes(int out[3], const problem *p, bool transposed)
{
    for (int i = 0; i < 3; i++) {
        const int overhang = (p->kernel[i] - 1) * p->dilation[i] + 1 - p->before[i] - p->after[i];
        out[i] = transposed ? (p->in[i] - 1) * p->stride[i] + overhang
                            : (p->in[i] - overhang) / p->stride[i] + 1;
    }
}

/* Where a tap from a position among `from` lands among `to`; -1 if outside. */
static int landing(const problem *p, const int from[3], const int to[3], int position, int tap)
{
    const int at[] = {position / from[2] / from[1], position / from[2] % from[1],
                      position % from[2]};
    const int taps[] = {tap / p->kernel[2] / p->kernel[1], tap / p->kernel[2] % p->kernel[1],
                        tap % p->kernel[2]};
    int flat = 0;
    for (int i = 0; i < 3; i++) {
        const int place = at[i] * p->stride[i] + taps[i] * p->dilation[i] - p->before[i];
        if (place < 0 || place >= to[i])
            return -1;
        flat = flat * to[i] + place;
    }
    return flat;
}

static void convolve_plane(double *y, const problem *p, const one_node *run, int plane,
                           bool transposed)
{
    int out[3];
    result_sizes(out, p, transposed);
    const int taps = volume(p->kernel);
    const int filter = plane % (p->groups * p->filters);
    for (int i = 0; i < volume(out); i++)
        y[i] = element(run->in[2], filter);
    for (int position = 0; position < volume(transposed ? p->in : out); position++)
        for (int tap = 0; tap < taps; tap++) {
            const int other =
                landing(p, transposed ? p->in : out, transposed ? out : p->in, position, tap);
            for (int c = 0; c < p->channels && other >= 0; c++) {
                const int x = (plane / p->filters * p->channels + c) * volume(p->in);
                const int w = transposed ? (filter / p->filters * p->channels + c) * p->filters +
                                               filter % p->filters
                                         : filter * p->channels + c;
                y[transposed ? other : position] +=
                    element(run->in[0], x + (transposed ? position : other)) *
                    element(run->in[1], w * taps + tap);
            }
        }
}

/* The layer, with gaps between pixels and an epilogue, must give the bits of the plain operator
 * followed by those post-ops, and leave the gaps alone. Returns the name of its kernel. */
static const char *check_layer(const one_node *run)
{
    const mr_shape *x = &run->in[0]->shape;
    const mr_shape *y = &run->out[0].shape;
    const int64_t x_pixels = mr_shape_product(x, 2, x->rank);
    const int64_t y_pixels = mr_shape_product(y, 2, y->rank);
    const int64_t rows = y->dims[0] * y_pixels;
    const int64_t columns = y->dims[1];
    const int64_t x_stride = x->dims[1] + 3;
    const int64_t y_stride = columns + 5;
    float *from = random_floats(x->dims[0] * x_pixels * x_stride);
    float *other = random_floats(rows * (columns + 1));
    float *want = random_floats(rows * y_stride);
    float *got = random_floats(rows * y_stride);
    const mr_post_ops post_ops = {
        5,
        {{MR_POST_FMA, .b = mr_operand_columns(other), .c = mr_operand_columns(other + 1)},
         {MR_POST_ADD, .a = mr_operand_value(1), .b = mr_operand_matrix(other, columns + 1)},
         {MR_POST_CLIP, -3, 4, .a = mr_operand_value(2)},
         {MR_POST_MUL, .a = mr_operand_value(3), .b = mr_operand_rows(other)},
         {MR_POST_SUB, .a = mr_operand_value(4), .b = mr_operand_columns(other)}}};
    mr_transpose(from, x_stride, run->in[0]->data, x_pixels, x->dims[0], x->dims[1], x_pixels,
                 NULL);
    memcpy(want, got, (size_t)(rows * y_stride) * sizeof *got);
    mr_transpose(want, y_stride, run->out[0].data, y_pixels, y->dims[0], columns, y_pixels, NULL);
    mr_post_ops_run(want, y_stride, want, y_stride, rows, columns, &post_ops, NULL);

    mr_arena arena = {0};
    mr_call call;
    mr_array *result = (mr_array *)run->out;
    const mr_layer *layer = NULL;
    assert_ok(mr_call_open(&call, run->node, &arena, &test_error));
    call.in = (const mr_array **)run->in;
    call.out = &result;
    assert_ok(mr_layer_new(&layer, &call, &arena, &test_error));
    const mr_layer_io io = {got, y_stride, from, x_stride, &post_ops, &arena, test_pool()};
    assert_ok(layer->run(layer, &io, &test_error));
    for (int64_t i = 0; i < rows * y_stride; i++)
        assert_near(got[i], want[i], 0);
    const char *kernel = layer->kernel;
    mr_arena_free(&arena);
    free(from);
    free(other);
    free(want);
    free(got);
    return kernel;
}

static void check_conv(problem given, const char *op, const char *type, const char *kernel)
{
    const problem p = completed(given);
    const bool transposed = strcmp(op, "Conv") != 0;
    const bool single = strcmp(type, "float32") == 0;
    int out[3];
    result_sizes(out, &p, transposed);
    one_node run = run_problem(&p, op, type, "");
    const int planes = p.batch * p.groups * p.filters;
    assert_int_equal(mr_shape_count(&run.out[0].shape), planes * volume(out));
    double *want = calloc((size_t)volume(out), sizeof *want);
    const double tolerance = (single ? 4e-6 : 1e-14) * sqrt(p.channels * volume(p.kernel));
    for (int plane = 0; plane < planes; plane++) {
        convolve_plane(want, &p, &run, plane, transposed);
        for (int i = 0; i < volume(out); i++)
            assert_near(element(run.out, plane * volume(out) + i), want[i], tolerance);
    }
    const char *used = single ? check_layer(&run) : NULL;
    if (kernel)
        assert_string_equal(used, kernel);
    free(want);
    node_free(&run);
}

static void test_any_convolution_matches_its_definition(void **state)
{
    (void)state;
    for (int i = 0; i < 90; i++)
        check_conv(random_problem(), i % 3 ? "Conv" : "ConvTranspose",
                   i % 5 ? "float32" : "float64", NULL);
}

static void test_pads_and_gaps_may_be_wider_than_the_image(void **state)
{
    (void)state;
    for (int i = 0; i < 150; i++) {
        problem p = random_problem();
        for (int axis = 3 - p.rank; axis < 3; axis++) {
            p.stride[axis] = random_int(1, 7);
            p.dilation[axis] = random_int(1, 9);
            p.in[axis] = random_int(1, 6);
            p.before[axis] = random_int(0, 36 / p.rank / p.rank);
            const int lacking = (p.kernel[axis] - 1) * p.dilation[axis] - p.before[axis];
            p.after[axis] = (lacking > 0 ? lacking : 0) + random_int(0, 36 / p.rank / p.rank);
        }
        check_conv(p, "Conv", "float32", NULL);
    }
}

/* Now and then a pad or a stride makes the last axis more than its one pixel. */
static void test_an_image_may_be_one_pixel_wide(void **state)
{
    (void)state;
    for (int i = 0; i < 80; i++) {
        problem p = random_problem();
        const bool transposed = i % 2;
        for (int axis = 2 - (p.rank == 3 && i % 3 == 0); axis < 3; axis++) {
            p.in[axis] = p.kernel[axis] = 1;
            p.before[axis] = !transposed && random_int(0, 3) == 0;
            p.after[axis] = !transposed && random_int(0, 3) == 0;
        }
        if (i % 4 < 2) {
            p.groups = p.filters + 1;
            p.channels = p.filters = 1;
        }
        check_conv(p, transposed ? "ConvTranspose" : "Conv", "float32", NULL);
    }
    /* Winograd's algorithm rounds otherwise, and is for two axes only. */
    check_conv((problem){.rank = 3, {13, 13, 1}, {3, 3, 1}, 16, 16}, "Conv", "float32", "direct");
}

static void test_a_large_transposed_kernel_goes_band_by_band(void **state)
{
    (void)state;
    check_conv((problem){.rank = 2, {1, 23, 29}, {1, 21, 19}, 2, 3, {0, 2, 1}, .batch = 3},
               "ConvTranspose", "float32", "transposed");
}

static void test_long_sums_carry_over_from_block_to_block(void **state)
{
    (void)state;
    check_conv((problem){.rank = 2, {1, 4, 5}, {1, 3, 3}, 270, 35, {0, 1, 1}}, "Conv", "float32",
               "direct");
    check_conv((problem){.rank = 2, {1, 3, 4}, {1, 2, 3}, 801, 9}, "Conv", "float32", "direct");
    check_conv((problem){.rank = 2, {1, 5, 7}, {1, 1, 1}, 4200, 20}, "Conv", "float32",
               "pointwise");
}

static void test_winograd_copes_with_ragged_tiles_and_channels(void **state)
{
    (void)state;
    const problem problems[] = {
        {.rank = 2, {1, 11, 13}, {1, 3, 3}, 17, 19, {0, 1, 1}, {0, 1, 1}, .batch = 2},
        {.rank = 2, {1, 14, 13}, {1, 3, 3}, 141, 43},
        {.rank = 2, {1, 37, 34}, {1, 3, 3}, 16, 21, {0, 0, 2}, {0, 1, 0}},
        {.rank = 2, {1, 2, 3}, {1, 3, 3}, 33, 16, {0, 7, 0}, {0, 2, 12}},
    };
    for (size_t i = 0; i < MR_COUNT(problems); i++)
        check_conv(problems[i], "Conv", "float32", "winograd");
}

static void test_every_form_of_the_depthwise_kernel(void **state)
{
    (void)state;
    for (int kernel = 2; kernel <= 7; kernel++)
        for (int stride = 1; stride <= 3; stride++)
            check_conv((problem){.rank = 2,
                                 {1, 7, 41},
                                 {1, kernel, kernel},
                                 1,
                                 1,
                                 {0, 1, kernel / 2},
                                 {0, 0, stride},
                                 {1, 2, stride},
                                 {1, 1, 1 + (kernel * stride == 3)},
                                 random_int(2, 40)},
                       "Conv", "float32", "depthwise");
    check_conv(
        (problem){
            .rank = 3, {4, 5, 9}, {2, 3, 3}, 1, 1, {1, 1, 1}, {1, 1, 1}, .groups = 19, .batch = 2},
        "Conv", "float32", "depthwise");
}

static void test_depthwise_upsampling_matches_its_definition(void **state)
{
    (void)state;
    check_conv((problem){.rank = 2,
                         {1, 5, 6},
                         {1, 4, 3},
                         1,
                         1,
                         {0, 1, 2},
                         {0, 1, 0},
                         {1, 2, 2},
                         .groups = 19,
                         .batch = 2},
               "ConvTranspose", "float32", "transposed");
}

static void check_pool(const problem *p, const char *type, bool max, bool count_pads)
{
    int out[3];
    result_sizes(out, p, false);
    one_node run = run_problem(p, max ? "MaxPool" : "AveragePool", type,
                               count_pads ? "count_include_pad=1," : "");
    const int count = p->batch * p->groups * p->channels * volume(out);
    assert_int_equal(mr_shape_count(&run.out[0].shape), count);
    for (int i = 0; i < count; i++) {
        double total = max ? -INFINITY : 0;
        int taken = 0;
        for (int tap = 0; tap < volume(p->kernel); tap++) {
            const int source = landing(p, out, p->in, i % volume(out), tap);
            taken += source >= 0 || count_pads;
            if (source < 0)
                continue;
            const double x = element(run.in[0], i / volume(out) * volume(p->in) + source);
            total = max ? fmax(total, x) : total + x;
        }
        assert_near(element(run.out, i), max ? total : total / taken, max ? 0 : 3e-7);
    }
    if (run.out[0].dtype == MR_F32)
        check_layer(&run);
    node_free(&run);
}

static void test_any_pooling_matches_its_definition(void **state)
{
    (void)state;
    for (int i = 0; i < 60; i++) {
        problem p = random_problem();
        p.channels *= 5;
        check_pool(&p, i % 4 ? "float32" : "float64", i % 3 == 0, i % 3 == 1);
    }
}

static void test_a_global_mean_is_exact_to_the_last_bit(void **state)
{
    (void)state;
    one_node run = node_run("const x: float32[2,277,9,11]; y = GlobalAveragePool(x); return y");
    for (int plane = 0; plane < 2 * 277; plane++) {
        double sum = 0;
        for (int i = 0; i < 99; i++)
            sum += element(run.in[0], plane * 99 + i);
        assert_near(element(run.out, plane), (float)(sum / 99), 0);
    }
    check_layer(&run);
    node_free(&run);
}

static void test_resizing_an_image_agrees_with_the_plain_loop(void **state)
{
    (void)state;
    const char *const modes[] = {
        "mode=\"nearest\"", "mode=\"linear\"", "mode=\"cubic\", antialias=1",
        ("mode=\"linear\", coordinate_transformation_mode=\"tf_crop_and_resize\", "
         "extrapolation_value=7.0")};
    for (size_t i = 0; i < MR_COUNT(modes); i++) {
        one_node runs[2];
        for (int wide = 0; wide < 2; wide++)
            runs[wide] =
                node_run("const x: float%d[2,70,3,7,4]; y = Resize(x, [0.0, 0.0, 0.0, -0.2, 0.3, "
                         "1.0, 1.0, 1.0, 0.9, 1.2], _, [2, 70, 4, 3, 9], %s); return y",
                         32 << wide, modes[i]);
        for (int at = 0; at < 2 * 70 * 4 * 3 * 9; at++)
            assert_near(element(runs[0].out, at), element(runs[1].out, at), 4e-7);
        assert_string_equal(check_layer(&runs[0]), "resize");
        node_free(&runs[0]);
        node_free(&runs[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_convolution_matches_its_definition),
        cmocka_unit_test(test_pads_and_gaps_may_be_wider_than_the_image),
        cmocka_unit_test(test_an_image_may_be_one_pixel_wide),
        cmocka_unit_test(test_a_large_transposed_kernel_goes_band_by_band),
        cmocka_unit_test(test_long_sums_carry_over_from_block_to_block),
        cmocka_unit_test(test_winograd_copes_with_ragged_tiles_and_channels),
        cmocka_unit_test(test_every_form_of_the_depthwise_kernel),
        cmocka_unit_test(test_depthwise_upsampling_matches_its_definition),
        cmocka_unit_test(test_any_pooling_matches_its_definition),
        cmocka_unit_test(test_a_global_mean_is_exact_to_the_last_bit),
        cmocka_unit_test(test_resizing_an_image_agrees_with_the_plain_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
