/* Fourier transforms, window functions and mel filters, in float64. A signal's last axis holds a
 * real part and perhaps an imaginary one. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/graph/convert.h"
#include "engine/kernels/maths.h"
#include "engine/op/shape_helpers.h"

typedef struct phasor {
    double real;
    double imaginary;
} phasor;

typedef struct fourier {
    const mr_call *call;
    int64_t length;
    phasor *roots; /* of unity, turning the transform's way */
    phasor *in;
    phasor *out;
    phasor *spare;
} fourier;

static mr_status plan_fourier(fourier *out, const mr_call *call, int64_t length, bool inverse,
                              mr_error *err)
{
    mr_array memory;
    MR_TRY(mr_scratch_array(&memory, call, MR_F64, &(mr_shape){3, {4, length, 2}}, err));
    phasor *roots = memory.data;
    *out = (fourier){call, length, roots, roots + length, roots + 2 * length, roots + 3 * length};
    for (int64_t i = 0; i < length && mr_keeps_going(i); i++) {
        const double angle = (inverse ? 2 : -2) * M_PI * (double)i / (double)length;
        roots[i] = (phasor){mr_cos(angle), mr_sin(angle)};
    }
    return MR_OK;
}

static phasor add_turned(phasor sum, phasor a, phasor b)
{
    return (phasor){sum.real + (a.real * b.real - a.imaginary * b.imaginary),
                    sum.imaginary + (a.real * b.imaginary + a.imaginary * b.real)};
}

/* Joins `radix` transforms of length `part`, which follow each other in `out`, into one. */
static mr_status join_parts(phasor *out, int64_t radix, int64_t part, const fourier *plan,
                            mr_error *err)
{
    enum {
        SLOW_RADIX = 16
    };
    const int64_t stride = plan->length / (radix * part);
    if (mr_should_stop(64 * part))
        return mr_budget_check(err);
    for (int64_t k = 0; k < part && mr_keeps_going(k); k++) {
        for (int64_t r = 0; r < radix; r++)
            plan->spare[r] = out[r * part + k];
        for (int64_t bin = k; bin < radix * part; bin += part) {
            if (radix > SLOW_RADIX && mr_should_stop(16 * radix))
                return mr_budget_check(err);
            phasor sum = plan->spare[0];
            for (int64_t r = 1, turn = 0; r < radix; r++) {
                turn += bin * stride;
                turn -= turn >= plan->length ? plan->length : 0;
                sum = add_turned(sum, plan->spare[r], plan->roots[turn]);
            }
            out[bin] = sum;
        }
    }
    return MR_OK;
}

/* The same sums for a length that is a power of two, without their divisions. The inputs and the
 * roots that it needs are `stride` apart. */
static void transform_halves(phasor *out, const phasor *in, int64_t length, int64_t stride,
                             const phasor *roots)
{
    const int64_t part = length / 2;
    if (part == 1) {
        out[0] = in[0];
        out[1] = in[stride];
    } else {
        transform_halves(out, in, part, 2 * stride, roots);
        transform_halves(out + part, in + stride, part, 2 * stride, roots);
    }
    for (int64_t k = 0; k < part; k++) {
        const phasor even = out[k];
        const phasor odd = out[k + part];
        out[k] = add_turned(even, odd, roots[k * stride]);
        out[k + part] = add_turned(even, odd, roots[(k + part) * stride]);
    }
}

/* Cooley and Tukey's algorithm, splitting by the least factor of the length each time. */
static mr_status transform(phasor *out, const phasor *in, int64_t length, const fourier *plan,
                           mr_error *err)
{
    enum {
        MAX_UNINTERRUPTED = 4096
    };
    if (length == 1) {
        *out = *in;
        return MR_OK;
    }
    if (length <= MAX_UNINTERRUPTED && (length & (length - 1)) == 0) {
        transform_halves(out, in, length, plan->length / length, plan->roots);
        return mr_should_stop(256 * length) ? mr_budget_check(err) : MR_OK;
    }
    int64_t radix = 2;
    while (length % radix != 0)
        radix = radix * radix > length ? length : radix + 1;
    const int64_t part = length / radix;
    for (int64_t r = 0; r < radix; r++)
        MR_TRY(transform(out + r * part, in + r * (plan->length / length), part, plan, err));
    return join_parts(out, radix, part, plan, err);
}

static int64_t parts_of(const mr_array *signal)
{
    return signal->shape.dims[signal->shape.rank - 1];
}

/* Fills the transform's input with `count` elements that are `stride` apart, and then zeros. */
static void load_line(const fourier *plan, const mr_array *x, int64_t first, int64_t stride,
                      int64_t count)
{
    memset(plan->in, 0, (size_t)plan->length * sizeof *plan->in);
    for (int64_t i = 0; i < count; i++) {
        plan->in[i].real = mr_get_double(x->data, x->dtype, first + i * stride);
        if (parts_of(x) == 2)
            plan->in[i].imaginary = mr_get_double(x->data, x->dtype, first + i * stride + 1);
    }
}

static void store_line(const mr_array *y, int64_t first, int64_t stride, int64_t count,
                       const phasor *line, double divisor)
{
    for (int64_t i = 0; i < count; i++) {
        mr_set_double(y->data, y->dtype, first + i * stride, line[i].real / divisor);
        if (parts_of(y) == 2)
            mr_set_double(y->data, y->dtype, first + i * stride + 1, line[i].imaginary / divisor);
    }
}

static mr_status expect_signal(const mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect_min_rank(call, 0, 2, err));
    if (parts_of(call->in[0]) == 0 || parts_of(call->in[0]) > 2)
        return mr_fail(err, MR_INVALID, "the last axis of %s must have size 1 or 2",
                       mr_array_label(call->in[0]).text);
    return MR_OK;
}

/* A length that an operand gives, or `otherwise`. */
static mr_status read_length(int64_t *out, const mr_call *call, int slot, int64_t otherwise,
                             mr_error *err)
{
    MR_TRY(mr_expect(call, slot, MR_INDEX_TYPES, MR_ONE_ELEMENT, err));
    *out = mr_input_settled(call, slot) ? mr_input_int(call, slot, otherwise) : MR_UNKNOWN;
    if (*out == 0 || (*out < 0 && mr_call_input(call, slot) && mr_input_settled(call, slot)))
        return mr_fail(err, MR_INVALID, "a length of %" PRId64 " is not positive", *out);
    return MR_OK;
}

static int64_t bins_of(int64_t length, bool one_sided)
{
    if (!one_sided)
        return length;
    return length < 0 ? MR_UNKNOWN : length / 2 + 1;
}

typedef struct dft {
    int axis;
    int64_t length;
    bool inverse;
    bool one_sided;
} dft;

static mr_status read_dft(dft *out, const mr_call *call, mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    const int64_t axis = mr_node_int(call->node, "axis", call->node->opset < 20 ? 1 : -2);
    *out = (dft){.inverse = mr_node_int(call->node, "inverse", 0) != 0,
                 .one_sided = mr_node_int(call->node, "onesided", 0) != 0};
    MR_TRY(mr_axis(&out->axis, mr_input_int(call, 2, axis), x->rank, err));
    if (out->axis == x->rank - 1)
        return mr_fail(err, MR_INVALID, "the last axis cannot be transformed");
    int64_t length = x->dims[out->axis];
    if (out->inverse && out->one_sided)
        MR_TRY(mr_dim_times(&length, 2, length > 0 ? length - 1 : length, err));
    return read_length(&out->length, call, 1, length, err);
}

static mr_status infer_dft(mr_call *call, mr_error *err)
{
    mr_shape *shape = &call->out[0]->shape;
    dft how;
    MR_TRY(expect_signal(call, err));
    MR_TRY(mr_expect(call, 2, MR_INDEX_TYPES, MR_ONE_ELEMENT, err));
    if (!mr_input_settled(call, 2))
        return mr_shape_blank(shape, call->in[0]->shape.rank, err);
    MR_TRY(read_dft(&how, call, err));
    *shape = call->in[0]->shape;
    shape->dims[how.axis] = bins_of(how.length, how.one_sided && !how.inverse);
    shape->dims[shape->rank - 1] = how.one_sided && how.inverse ? 1 : 2;
    return MR_OK;
}

static mr_status run_dft(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    dft how;
    fourier plan;
    MR_TRY(read_dft(&how, call, err));
    MR_TRY(plan_fourier(&plan, call, how.length, how.inverse, err));
    const mr_around from = mr_shape_around(&x->shape, how.axis);
    const mr_around to = mr_shape_around(&y->shape, how.axis);
    const int64_t across = to.inner / parts_of(y);
    const int64_t given = bins_of(how.length, how.one_sided && how.inverse);
    for (int64_t line = 0; line < to.outer * across; line++) {
        load_line(&plan, x, line / across * from.length * from.inner + line % across * parts_of(x),
                  from.inner, mr_min(from.length, given));
        /* The spectrum of a real signal mirrors its first half. */
        for (int64_t i = given; i < how.length; i++)
            plan.in[i] = (phasor){plan.in[how.length - i].real, -plan.in[how.length - i].imaginary};
        MR_TRY(transform(plan.out, plan.in, plan.length, &plan, err));
        store_line(y, line / across * to.length * to.inner + line % across * parts_of(y), to.inner,
                   to.length, plan.out, how.inverse ? (double)how.length : 1);
    }
    return MR_OK;
}

static mr_status read_frames(int64_t *step, int64_t *length, const mr_call *call, mr_error *err)
{
    const mr_array *window = mr_call_input(call, 2);
    MR_TRY(mr_expect(call, 2, MR_FLOATS, 1, err));
    MR_TRY(read_length(step, call, 1, 0, err));
    MR_TRY(read_length(length, call, 3, window ? window->shape.dims[0] : call->in[0]->shape.dims[1],
                       err));
    return mr_expect_shape(call, 2, (mr_shape){1, {*length}}, err);
}

static mr_status infer_stft(mr_call *call, mr_error *err)
{
    const mr_shape *x = &call->in[0]->shape;
    int64_t step = 0;
    int64_t length = 0;
    /* PyTorch's exporter leaves out the last axis of a real signal. */
    if (x->rank != 2) {
        MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, 3, err));
        MR_TRY(expect_signal(call, err));
    }
    MR_TRY(read_frames(&step, &length, call, err));
    if (x->dims[1] >= 0 && length > x->dims[1])
        return mr_fail(err, MR_INVALID, "a frame of %" PRId64 " is longer than the signal", length);
    const bool known = x->dims[1] >= 0 && length > 0 && step > 0;
    call->out[0]->shape =
        (mr_shape){4,
                   {x->dims[0], known ? (x->dims[1] - length) / step + 1 : MR_UNKNOWN,
                    bins_of(length, mr_node_int(call->node, "onesided", 1) != 0), 2}};
    return MR_OK;
}

static mr_status run_stft(mr_call *call, mr_error *err)
{
    mr_array x = *call->in[0];
    const mr_array *y = call->out[0];
    const int64_t frames = y->shape.dims[1];
    const int64_t bins = y->shape.dims[2];
    const double *window = NULL;
    int64_t step = 0;
    int64_t length = 0;
    fourier plan;
    if (x.shape.rank == 2)
        x.shape.dims[x.shape.rank++] = 1;
    MR_TRY(read_frames(&step, &length, call, err));
    MR_TRY(mr_input_as(&window, call, 2, MR_F64, err));
    MR_TRY(plan_fourier(&plan, call, length, false, err));
    for (int64_t frame = 0; frame < y->shape.dims[0] * frames; frame++) {
        const int64_t start = frame / frames * x.shape.dims[1] + frame % frames * step;
        load_line(&plan, &x, start * parts_of(&x), parts_of(&x), length);
        for (int64_t i = 0; window && i < length; i++)
            plan.in[i] = (phasor){plan.in[i].real * window[i], plan.in[i].imaginary * window[i]};
        MR_TRY(transform(plan.out, plan.in, length, &plan, err));
        store_line(y, frame * bins * 2, 2, bins, plan.out, 1);
    }
    return MR_OK;
}

static mr_status supports_datatype(const mr_call *call, mr_error *err)
{
    return mr_supports_attr_dtype(call, "output_datatype", MR_NUMBERS, err);
}

static void chosen_datatype(mr_call *call)
{
    call->out[0]->dtype = mr_attr_dtype(call, "output_datatype", MR_F32);
}

static mr_status infer_window(mr_call *call, mr_error *err)
{
    MR_TRY(mr_expect(call, 0, MR_INDEX_TYPES, MR_ONE_ELEMENT, err));
    call->out[0]->shape = (mr_shape){1, {MR_UNKNOWN}};
    return mr_input_settled(call, 0) ? mr_call_shape(&call->out[0]->shape, call, NULL, 0, err)
                                     : MR_OK;
}

/* Each window is a sum of three cosines, whose weights are the descriptor's detail. */
static mr_status run_window(mr_call *call, mr_error *err)
{
    (void)err;
    const double *weights = call->op->detail;
    const double chosen[] = {mr_node_float(call->node, "alpha", 0.54F),
                             mr_node_float(call->node, "beta", 0.46F), 0};
    if (!weights)
        weights = chosen;
    const mr_array *y = call->out[0];
    const int64_t period = y->shape.dims[0] - (mr_node_int(call->node, "periodic", 1) == 0);
    for (int64_t i = 0; i < y->shape.dims[0] && mr_keeps_going(i); i++) {
        const double angle = 2 * M_PI * (double)i / (double)period;
        mr_set_double(y->data, y->dtype, i,
                      weights[0] - weights[1] * mr_cos(angle) + weights[2] * mr_cos(2 * angle));
    }
    return MR_OK;
}

enum {
    BANDS,
    DFT_LENGTH,
    SAMPLE_RATE,
    LOWEST_HERTZ,
    HIGHEST_HERTZ
};

static mr_status infer_mel(mr_call *call, mr_error *err)
{
    int64_t sizes[SAMPLE_RATE + 1];
    for (int slot = BANDS; slot <= SAMPLE_RATE; slot++)
        MR_TRY(read_length(&sizes[slot], call, slot, 0, err));
    MR_TRY(mr_expect(call, LOWEST_HERTZ, MR_FLOATS, MR_ONE_ELEMENT, err));
    MR_TRY(mr_expect(call, HIGHEST_HERTZ, MR_FLOATS, MR_ONE_ELEMENT, err));
    call->out[0]->shape = (mr_shape){2, {bins_of(sizes[DFT_LENGTH], true), sizes[BANDS]}};
    return MR_OK;
}

/* The bin of one of the triangles' corners, which are evenly spaced on the mel scale. */
static double mel_corner(const mr_call *call, int64_t corner)
{
    const double knee_hertz = 700;
    const double low = mr_log1p(mr_input_real(call, LOWEST_HERTZ, 0) / knee_hertz);
    const double high = mr_log1p(mr_input_real(call, HIGHEST_HERTZ, 0) / knee_hertz);
    const double share = (double)corner / (mr_input_real(call, BANDS, 0) + 2);
    const double hertz = knee_hertz * mr_expm1(low + share * (high - low));
    return floor((mr_input_real(call, DFT_LENGTH, 0) + 1) * hertz /
                 mr_input_real(call, SAMPLE_RATE, 0));
}

static mr_status run_mel(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const int64_t bins = y->shape.dims[0];
    const int64_t bands = y->shape.dims[1];
    for (int64_t band = 0; band < bands && !mr_should_stop(32 * bins); band++) {
        const double left = mel_corner(call, band);
        const double peak = mel_corner(call, band + 1);
        const double right = mel_corner(call, band + 2);
        if (!(left >= 0 && left <= right && peak < (double)bins && right <= (double)bins))
            return mr_fail(err, MR_INVALID, "the edge frequencies are out of range");
        for (int64_t bin = 0; bin < bins; bin++) {
            const double at = (double)bin;
            const double slope =
                at < peak ? (at - left) / (peak - left) : (right - at) / (right - peak);
            mr_set_double(y->data, y->dtype, bin * bands + band, at == peak ? 1 : fmax(slope, 0));
        }
    }
    return MR_OK;
}

#define WINDOW(op, opset, more_attrs)                                                      \
    .name = (op), .since = (opset), .min_inputs = 1, .max_inputs = 1,                      \
    .attrs = "output_datatype:i periodic:i" more_attrs, .dtypes = MR_INDEX_TYPES,          \
    .supports = supports_datatype, .result_types = chosen_datatype, .infer = infer_window, \
    .run = run_window
#define FIXED_WINDOW(op, ...) WINDOW(op, 17, ""), .detail = ((const double[]){__VA_ARGS__})

const mr_op mr_ops_signal[] = {
    {.name = "DFT",
     .since = 17,
     .min_inputs = 1,
     .max_inputs = 3,
     .attrs = "axis:i inverse:i onesided:i",
     .dtypes = MR_FLOATS,
     .infer = infer_dft,
     .run = run_dft},
    {.name = "STFT",
     .since = 17,
     .min_inputs = 2,
     .max_inputs = 4,
     .attrs = "onesided:i",
     .dtypes = MR_FLOATS,
     .infer = infer_stft,
     .run = run_stft},
    {FIXED_WINDOW("HannWindow", 0.5, 0.5, 0)},
    {FIXED_WINDOW("HammingWindow", 25.0 / 46, 21.0 / 46, 0)},
    {WINDOW("HammingWindow", 29, " alpha:f beta:f")},
    {FIXED_WINDOW("BlackmanWindow", 0.42, 0.5, 0.08)},
    {.name = "MelWeightMatrix",
     .since = 17,
     .min_inputs = 5,
     .max_inputs = 5,
     .attrs = "output_datatype:i",
     .dtypes = MR_INDEX_TYPES,
     .supports = supports_datatype,
     .result_types = chosen_datatype,
     .infer = infer_mel,
     .run = run_mel},
    {0},
};
