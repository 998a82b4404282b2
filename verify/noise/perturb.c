/* Every error is a share of the element that it is added to, so it is local: a quiet part of a
 * tensor gets no room from a loud one.
 *
 * A sum errs by a share of its terms, which may be far more than a share of its result. So a node
 * that is not element-wise also runs on perturbed copies of its operands. That gives it the error
 * of its own condition without knowing what it computes, and draws afresh the rounding of the
 * engine's own kernel, such as Winograd's. */
#include "verify/noise/perturb.h"

#include <math.h>

#include "base/checked.h"
#include "base/random.h"
#include "engine/graph/convert.h"
#include "engine/infer/inference.h"
#include "engine/layers/integer.h"
#include "engine/op/dispatch.h"

enum {
    CHUNK = 512,
    /* A further operand of so few elements is a parameter, such as the scales of a resize, and
     * may decide a shape. */
    PARAMETER_ELEMENTS = MR_MAX_RANK,
    /* Integer kernels rescale their sums in different ways, and so differ by one step in about
     * one element of this many. */
    ELEMENTS_PER_STEP = 64
};

/* A runtime that fuses a layer with its quantiser sums in integers and rounds its multiplier. */
static const double QUANTISER_ERROR = 0x1p-14;

static const mr_dtypes CODES = MR_ONLY(MR_I8) | MR_ONLY(MR_U8) | MR_ONLY(MR_I16) | MR_ONLY(MR_U16);

/* float32 has room for approximated functions and for sums in any order. A tensor that is stored
 * in a half type has twice the room of one that only stands for it, or rounding it again would
 * take most errors away. */
double mr_relative_error(mr_dtype dtype, mr_dtype precision)
{
    const double own = dtype == MR_BF16  ? 0x1p-7
                       : dtype == MR_F16 ? 0x1p-10
                       : dtype == MR_F32 ? 0x1p-20
                                         : 0x1p-48;
    return fmax(own, precision == MR_BF16  ? 0x1p-8
                     : precision == MR_F16 ? 0x1p-11
                     : precision == MR_F32 ? 0x1p-20
                                           : 0);
}

static bool is_real(const mr_array *array)
{
    return array && array->kind == MR_DENSE && mr_dtype_in(array->dtype, MR_FLOATS);
}

static mr_arithmetic arithmetic_of(const mr_node *node)
{
    const mr_op *op = mr_op_find(node);
    if (mr_node_has(node, MR_OP_MOVES | MR_OP_RESHAPES) || mr_node_has_bodies(node))
        return MR_SELECTS;
    return op ? op->arithmetic : MR_ROUNDS;
}

static bool converts(const mr_node *node, bool from_real)
{
    return arithmetic_of(node) == MR_QUANTISED && node->inputs[0] && node->outputs[0] &&
           is_real(&node->inputs[0]->value) == from_real &&
           is_real(&node->outputs[0]->value) != from_real &&
           mr_dtype_in((from_real ? node->outputs : node->inputs)[0]->value.dtype,
                       from_real ? CODES | MR_PACKED | MR_FLOAT8S : ~MR_ONLY(MR_BOOL));
}

bool mr_node_quantises(const mr_node *node)
{
    return converts(node, true);
}

bool mr_node_dequantises(const mr_node *node)
{
    return converts(node, false);
}

static bool requantises(const mr_node *node)
{
    return arithmetic_of(node) == MR_QUANTISED && node->inputs[0] && node->outputs[0] &&
           mr_dtype_in(node->inputs[0]->value.dtype, CODES) &&
           mr_dtype_in(node->outputs[0]->value.dtype, CODES);
}

bool mr_tensor_is_quantised(const mr_tensor *tensor)
{
    for (const mr_node *node = tensor->producer; node; node = tensor->producer) {
        if (mr_node_quantises(node) || requantises(node))
            return true;
        if (arithmetic_of(node) != MR_SELECTS || node->input_count == 0 || !node->inputs[0] ||
            node->inputs[0]->value.dtype != tensor->value.dtype)
            return false;
        tensor = node->inputs[0];
    }
    return false;
}

static bool has_codes(mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        if (tensors[i] && mr_dtype_in(tensors[i]->value.dtype, CODES | MR_PACKED | MR_FLOAT8S))
            return true;
    return false;
}

/* TFLite's operators are the same ones for floats. */
bool mr_graph_is_quantised(const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++) {
        const mr_node *node = graph->nodes[i];
        const mr_op *op = mr_op_find(node);
        if (op && op->arithmetic == MR_QUANTISED &&
            (has_codes(node->inputs, node->input_count) ||
             has_codes(node->outputs, node->output_count)))
            return true;
    }
    return false;
}

bool mr_node_rounds(const mr_node *node)
{
    const mr_arithmetic arithmetic = arithmetic_of(node);
    return arithmetic != MR_SELECTS && arithmetic != MR_RANKS && node->output_count > 0 &&
           node->outputs[0] && node->outputs[0]->role == MR_ROLE_RESULT &&
           (is_real(&node->outputs[0]->value) || mr_tensor_is_quantised(node->outputs[0]));
}

static bool narrows(const mr_perturbation *p, mr_dtype dtype)
{
    return mr_relative_error(dtype, p->precision) > mr_relative_error(dtype, MR_DTYPE_UNKNOWN);
}

static char *element_at(const mr_array *array, int64_t index)
{
    return (char *)array->data + index * (mr_dtype_bits(array->dtype) / 8);
}

/* Models count and index in floats, and every runtime is exact in that. */
static bool is_small_whole(double x, double error)
{
    return fabs(x) * error <= 0.125 && x == (double)(int64_t)x;
}

/* Uniform between -1 and 1. */
static double draw_share(uint64_t *state)
{
    return (double)(int64_t)mr_random_bits(state) * 0x1p-63;
}

typedef struct errors {
    double size;
    bool spares_whole;
    const mr_call
        *spares_copies; /* an element that equals an operand's was passed on, as by Relu */
} errors;

static void mark_copies(bool *exact, const double *values, const mr_array *result,
                        const mr_call *call, int64_t first, int64_t count)
{
    double operand[CHUNK];
    for (int slot = 0; slot < call->in_count; slot++) {
        const mr_array *from = call->in[slot];
        if (!is_real(from) || !from->data || !mr_shape_same(&from->shape, &result->shape))
            continue;
        mr_convert(operand, MR_F64, element_at(from, first), from->dtype, count);
        for (int64_t i = 0; i < count; i++)
            exact[i] |= operand[i] == values[i];
    }
}

/* `to` may be `from`. No finite element becomes infinite. */
static void add_errors(mr_array *to, const mr_array *from, mr_perturbation *p, errors how)
{
    const double least_normal = from->dtype == MR_F16 || p->precision == MR_F16 ? 0x1p-14 : 0;
    const double largest = from->dtype == MR_F16 ? 65504 : 0x1.fep127;
    const int64_t total = mr_shape_count(&from->shape);
    const double size = how.size * p->gain;
    uint64_t state = mr_random_bits(&p->state);
    for (int64_t first = 0; first < total; first += CHUNK) {
        const int64_t count = mr_min(CHUNK, total - first);
        double values[CHUNK];
        bool exact[CHUNK] = {false};
        mr_convert(values, MR_F64, element_at(from, first), from->dtype, count);
        if (how.spares_copies)
            mark_copies(exact, values, from, how.spares_copies, first, count);
        for (int64_t i = 0; i < count; i++) {
            const double x = values[i];
            const double share = draw_share(&state);
            const double y = x + share * size * (fabs(x) > least_normal ? fabs(x) : least_normal);
            const bool spared =
                exact[i] || x == 0 || (how.spares_whole && is_small_whole(x, how.size));
            values[i] = spared || !(fabs(y) <= largest || fabs(x) > 0x1p128) || isinf(x) ? x : y;
        }
        mr_convert(element_at(to, first), to->dtype, values, MR_F64, count);
    }
}

/* Results keep their sign, and all agree on the result for 0. A float64 is taken to be computed
 * with care. */
static void add_absolute_errors(mr_array *y, const mr_array *x, mr_perturbation *p)
{
    for (int64_t i = 0; y->dtype == MR_F32 && i < mr_shape_count(&y->shape); i++) {
        float *value = (float *)y->data + i;
        const double share = draw_share(&p->state);
        if (mr_get_double(x->data, x->dtype, i) != 0)
            *value = copysignf((float)((double)*value + share * p->gain * 0x1p-22), *value);
    }
}

/* The least and the greatest code may be the ends of a clamp, on which all kernels agree. */
static void add_steps(mr_array *codes, mr_perturbation *p)
{
    const int64_t count = mr_shape_count(&codes->shape);
    int64_t least = INT64_MAX;
    int64_t greatest = INT64_MIN;
    for (int64_t first = 0; first < count; first += CHUNK) {
        int64_t values[CHUNK];
        const int64_t length = mr_min(CHUNK, count - first);
        mr_convert(values, MR_I64, element_at(codes, first), codes->dtype, length);
        for (int64_t i = 0; i < length; i++) {
            least = mr_min(least, values[i]);
            greatest = mr_max(greatest, values[i]);
        }
    }
    const uint64_t spacing = (uint64_t)mr_min(count, ELEMENTS_PER_STEP);
    for (int64_t first = 0; first < count; first += ELEMENTS_PER_STEP) {
        const uint64_t bits = mr_random_bits(&p->state);
        const int64_t i = mr_min(first + (int64_t)(bits % spacing), count - 1);
        const int64_t code = mr_get_int(codes->data, codes->dtype, i);
        const int64_t step = (bits >> 63 != 0) == (p->gain > 0) ? 1 : -1;
        if (code + step >= least && code + step <= greatest)
            mr_set_int(codes->data, codes->dtype, i, code + step);
    }
}

/* Whether the operand is the float data of a layer with integer weights, as TFLite has them. */
static bool is_hybrid_data(const mr_call *call, int slot)
{
    const mr_integer_lowering *layer = mr_op_lowering(call->op)->integer;
    return layer && slot == layer->data && call->in[slot]->dtype == MR_F32 &&
           mr_dtype_in(call->in[layer->weights]->dtype, MR_BYTE_CODES | MR_PACKED);
}

/* Such a layer rounds each image or row to 8 bits, on a grid that each kernel chooses itself. */
static void add_half_steps(mr_array *x, mr_perturbation *p)
{
    const int rank = x->shape.rank;
    const int64_t count = mr_shape_count(&x->shape);
    const int64_t length =
        rank == 0 ? 1 : mr_shape_product(&x->shape, rank == 4 ? 1 : rank - 1, rank);
    for (int64_t first = 0; first < count; first += length) {
        float *row = (float *)x->data + first;
        double reach = 0;
        for (int64_t i = 0; i < length; i++)
            reach = fmax(reach, fabs((double)row[i]));
        for (int64_t i = 0; isfinite(reach) && i < length; i++)
            if (row[i] != 0)
                row[i] += (float)(draw_share(&p->state) * p->gain * reach / (2 * INT8_MAX));
    }
}

static bool only_counts(const mr_call *call)
{
    for (int slot = 0; slot < call->in_count; slot++) {
        const mr_array *x = call->in[slot];
        for (int64_t i = 0; is_real(x) && x->data && i < mr_shape_count(&x->shape); i++)
            if (!is_small_whole(mr_get_double(x->data, x->dtype, i), 0x1p-20))
                return false;
    }
    return true;
}

/* Terms that are added in turn err by the root of their number, and by more if they repeat. Half
 * types are summed in float32. */
static double error_with_sum(const mr_perturbation *p, const mr_call *call, mr_dtype dtype)
{
    const mr_array *x = mr_call_input(call, 0);
    const int64_t sums = call->out[0] ? mr_shape_count(&call->out[0]->shape) : 0;
    const double terms =
        is_real(x) && sums > 0 ? (double)mr_shape_count(&x->shape) / (double)sums : 1;
    const double wide = mr_relative_error(dtype == MR_F64 ? MR_F64 : MR_F32, MR_DTYPE_UNKNOWN);
    return fmax(mr_relative_error(dtype, p->precision), wide * sqrt(terms) / 6);
}

/* A size of 0 leaves the operand as it is. */
static errors operand_errors(const mr_perturbation *p, const mr_call *call, int slot)
{
    const mr_array *x = call->in[slot];
    const mr_tensor *tensor = call->node->inputs[slot];
    const errors none = {0};
    if (!is_real(x) || !x->data || !mr_op_reads_data(call->op, slot))
        return none;
    const double size = mr_relative_error(x->dtype, p->precision);
    if (call->op->arithmetic == MR_RANKS)
        return (errors){.size = size}; /* which breaks ties */
    if (mr_node_quantises(call->node))
        return slot == 0 ? (errors){.size = fmax(size, QUANTISER_ERROR)} : none;
    if (!is_real(call->out[0]) && call->op->arithmetic == MR_QUANTISED)
        return none;
    /* No node has rounded an input or a weight, but a runtime that narrows them does. */
    if (call->op->flags & MR_OP_ELEMENTWISE || !is_real(call->out[0]))
        return narrows(p, x->dtype) && !(tensor->producer && mr_node_rounds(tensor->producer))
                   ? (errors){.size = size, .spares_whole = true}
                   : none;
    if (mr_shape_count(&x->shape) <= (slot > 0 ? PARAMETER_ELEMENTS : 1) ||
        (slot > 0 && tensor->role == MR_ROLE_CONSTANT && !narrows(p, x->dtype)))
        return none;
    return only_counts(call) && !is_hybrid_data(call, slot)
               ? none
               : (errors){.size = error_with_sum(p, call, x->dtype)};
}

static mr_status perturb_operands(mr_call *call, mr_perturbation *p, mr_error *err)
{
    call->in = (const mr_array **)mr_arena_copy(call->scratch, (const void *)call->in,
                                                (size_t)call->in_count * sizeof(mr_array *));
    if (!call->in)
        return mr_no_memory(err);
    for (int slot = 0; slot < call->in_count; slot++) {
        const errors how = operand_errors(p, call, slot);
        if (how.size == 0)
            continue;
        const mr_array *x = call->in[slot];
        mr_array *copy = mr_arena_copy(call->scratch, x, sizeof *x);
        if (copy)
            copy->data = mr_arena_buffer(call->scratch, (size_t)mr_array_bytes(x), 1);
        if (!copy || !copy->data)
            return mr_no_memory(err);
        add_errors(copy, x, p, how);
        if (is_hybrid_data(call, slot))
            add_half_steps(copy, p);
        call->in[slot] = copy;
    }
    return MR_OK;
}

/* TFLite's own kernels sum codes in float64, which is far too slow for so many runs. A session's
 * layer gives the same bits. */
static mr_status run_tuned(mr_call *call, mr_error *err)
{
    const mr_integer_lowering *lowering = mr_op_lowering(call->op)->integer;
    bool suits = lowering && call->out[0] && call->out[0]->data &&
                 mr_dtype_in(call->out[0]->dtype, MR_BYTE_CODES) &&
                 mr_shape_count(&call->out[0]->shape) > 0;
    for (int slot = 0; suits && slot < call->in_count; slot++)
        suits =
            !call->in[slot] || (call->in[slot]->data && mr_shape_count(&call->in[slot]->shape) > 0);
    mr_integer_form form = {0};
    if (suits)
        MR_TRY(mr_integer_describe(&form, call, call->scratch, err));
    if (!mr_integer_is_layer(&form) || form.channels_first || form.zero_slot)
        return mr_call_run(call, err);
    const mr_integer_layer *layer;
    const mr_integer_io io = {.y = call->out[0]->data,
                              .y_stride = mr_integer_form_columns(&form),
                              .x = call->in[lowering->data]->data,
                              .x_stride = form.channels * (form.stacked ? 1 : form.groups),
                              .zero = form.zero,
                              .scratch = call->scratch,
                              .pool = call->runtime->pool};
    MR_TRY(mr_integer_layer_new(&layer, &form, call->in[lowering->weights]->data, io.scratch,
                                io.pool, err));
    return layer->run(layer, &io, err);
}

mr_status mr_perturb_node(void *perturbation, mr_call *call, mr_error *err)
{
    mr_perturbation *p = perturbation;
    const mr_arithmetic arithmetic = arithmetic_of(call->node);
    if (p->gain == 0 || arithmetic == MR_SELECTS)
        return run_tuned(call, err);
    mr_call perturbed = *call;
    MR_TRY(perturb_operands(&perturbed, p, err));
    MR_TRY(run_tuned(&perturbed, err));
    for (int slot = 0; arithmetic != MR_RANKS && slot < call->out_count; slot++) {
        mr_array *y = call->out[slot];
        if (!y || y->kind != MR_DENSE || mr_shape_count(&y->shape) <= 0)
            continue;
        if (arithmetic == MR_SQUASHES)
            add_absolute_errors(y, call->in[0], p);
        if (is_real(y))
            add_errors(y, y, p,
                       (errors){error_with_sum(p, call, y->dtype), true,
                                call->op->flags & MR_OP_ELEMENTWISE ? call : NULL});
        else if (slot == 0 && requantises(call->node))
            add_steps(y, p);
    }
    return MR_OK;
}
