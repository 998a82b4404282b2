/* RNN, GRU and LSTM. What the inputs give to the gates is one matrix product for the whole
 * sequence; each step then multiplies the state of the whole batch, and updates each example.
 *
 * com.microsoft's DynamicQuantizeLSTM is LSTM with 8-bit weights, whose last two axes are swapped,
 * and with the left side of each product quantised as a whole. So whatever ONNX Runtime keeps in
 * the place of an example that has ended counts in the range of the others. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "engine/layers/integer_dynamic.h"
#include "engine/op/loops/product.h"
#include "engine/op/loops/walk.h"
#include "engine/op/operand_domain.h"
#include "engine/op/shape_helpers.h"
#include "engine/ops/onnx/rnn_cell.h"

enum {
    X,
    W,
    R,
    B,
    LENGTHS,
    INITIAL_H,
    INITIAL_C,
    PEEPHOLES,
    W_SCALE, /* and then its zero point, and the same for R */
    R_SCALE = W_SCALE + 2
};
enum {
    Y,
    FINAL_H,
    FINAL_C
};
enum {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL
};
static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};

/* The weights of one direction: W, R, and the last gate of R if it is multiplied apart. */
enum {
    PRODUCTS = 3
};
typedef struct mr_packed_pass {
    const mr_packed *floats[PRODUCTS];
    const mr_dynamic_product *codes[PRODUCTS];
} packed_weights[2];

static bool is_quantised(const mr_call *call)
{
    return call->op->arithmetic == MR_QUANTISED;
}

static int64_t hidden_size(const mr_call *call)
{
    return call->in[R]->shape.dims[is_quantised(call) ? 1 : 2];
}

static const char *operand_at(const mr_pass *run, int slot, int spans, int first)
{
    const mr_array *array = mr_call_input(run->call, slot);
    return array ? (const char *)array->data + (run->direction * spans + first) * run->span : NULL;
}

static int64_t count_directions(const mr_call *call)
{
    return mr_choice(call, "direction", directions) == BIDIRECTIONAL ? 2 : 1;
}

/* Each activation in turn takes the next alpha and the next beta, if it has such a parameter. */
static mr_status read_activations(mr_activation *out, const mr_call *call, int64_t direction,
                                  mr_error *err)
{
    const mr_cell *kind = call->op->detail;
    const mr_attr *names = mr_node_attr(call->node, "activations");
    const mr_attr *lists[] = {mr_node_attr(call->node, "activation_alpha"),
                              mr_node_attr(call->node, "activation_beta")};
    const int64_t count = kind->activation_count;
    if (names && (int64_t)names->count < count * count_directions(call))
        return mr_fail(err, MR_INVALID, "too few activations");
    size_t used[] = {0, 0};
    for (int64_t i = 0; i < (direction + 1) * count; i++) {
        const char *name = names ? names->strings[i].bytes : kind->activations[i % count];
        const char *parameters[2];
        mr_activation *activation = &out[i % count];
        if (!mr_activation_find(activation, parameters, name))
            return mr_fail(err, MR_UNSUPPORTED, "the activation '%s'", name);
        for (int j = 0; j < 2; j++)
            if (parameters[j] && lists[j] && used[j] < lists[j]->count)
                *(j == 0 ? &activation->alpha : &activation->beta) = lists[j]->floats[used[j]++];
    }
    return MR_OK;
}

static mr_status supports_recurrent(const mr_call *call, mr_error *err)
{
    mr_activation activations[3];
    MR_TRY(mr_supports_choice(call, "direction", directions, err));
    return read_activations(activations, call, count_directions(call) - 1, err);
}

/* For each direction, one scale and zero point or one for each row of the gates. */
static mr_status check_parameters(const mr_call *call, int64_t gates, mr_error *err)
{
    for (int slot = W_SCALE; slot <= R_SCALE + 1; slot++) {
        const mr_array *parameters = mr_call_input(call, slot);
        if (!parameters)
            return mr_fail(err, MR_INVALID, "operand %d is missing", slot);
        const mr_dtype codes = call->in[slot < R_SCALE ? W : R]->dtype;
        const mr_shape shape = {parameters->shape.rank == 2 ? 2 : 1,
                                {count_directions(call), gates}};
        MR_TRY(mr_expect(call, slot, MR_ONLY(slot == W_SCALE || slot == R_SCALE ? MR_F32 : codes),
                         MR_ANY_SHAPE, err));
        MR_TRY(mr_expect_shape(call, slot, shape, err));
    }
    return MR_OK;
}

static mr_status infer_recurrent(mr_call *call, mr_error *err)
{
    const bool quantised = is_quantised(call);
    for (int slot = X; slot <= PEEPHOLES; slot++) {
        const mr_dtypes usual = MR_ONLY(slot == LENGTHS ? MR_I32 : call->in[X]->dtype);
        MR_TRY(mr_expect(call, slot, quantised && (slot == W || slot == R) ? MR_BYTE_CODES : usual,
                         slot <= R ? 3 : MR_ANY_SHAPE, err));
    }
    const int64_t *x = call->in[X]->shape.dims;
    const bool batch_first = mr_node_int(call->node, "layout", 0) != 0;
    const int64_t batch = x[!batch_first];
    const int64_t ways = count_directions(call);
    const int64_t hidden = mr_node_int(call->node, "hidden_size", hidden_size(call));
    if (hidden == 0 || hidden > INT32_MAX ||
        (hidden < 0 && mr_node_attr(call->node, "hidden_size")))
        return mr_fail(err, MR_INVALID, "hidden_size is out of range");
    const int64_t size = mr_max(hidden, MR_UNKNOWN);
    const int64_t gates = ((const mr_cell *)call->op->detail)->gates * size;
    const mr_shape state = {3, {batch_first ? batch : ways, batch_first ? ways : batch, hidden}};
    const mr_shape shapes[] = {
        [W] = {3, {ways, quantised ? x[2] : gates, quantised ? gates : x[2]}},
        [R] = {3, {ways, quantised ? hidden : gates, quantised ? gates : hidden}},
        [B] = {2, {ways, 2 * gates}},
        [LENGTHS] = {1, {batch}},
        [INITIAL_H] = state,
        [INITIAL_C] = state,
        [PEEPHOLES] = {2, {ways, 3 * size}}};
    for (int slot = W; slot <= PEEPHOLES; slot++)
        MR_TRY(mr_expect_shape(call, slot, shapes[slot], err));
    if (quantised)
        MR_TRY(check_parameters(call, gates, err));
    const mr_shape all = batch_first ? (mr_shape){4, {batch, x[1], ways, hidden}}
                                     : (mr_shape){4, {x[0], ways, batch, hidden}};
    for (int slot = Y; slot < call->out_count; slot++)
        if (call->out[slot])
            call->out[slot]->shape = slot == Y ? all : state;
    return MR_OK;
}

static mr_pass read_pass(const mr_call *call)
{
    mr_pass run = {call,
                   call->op->detail,
                   .dtype = call->in[X]->dtype,
                   .hidden = hidden_size(call),
                   .batch_first = mr_node_int(call->node, "layout", 0) != 0,
                   .coupled = mr_node_int(call->node, "input_forget", 0) != 0};
    run.steps = call->in[X]->shape.dims[run.batch_first];
    run.batch = call->in[X]->shape.dims[!run.batch_first];
    run.span = run.hidden * (int64_t)mr_dtype_size(run.dtype);
    run.split = run.cell->before && mr_node_int(call->node, "linear_before_reset", 0) == 0;
    const char *unused[2];
    if (mr_node_attr(call->node, "clip") && mr_activation_find(&run.clip, unused, "Clip")) {
        run.clip.beta = mr_node_float(call->node, "clip", INFINITY);
        run.clip.alpha = -run.clip.beta;
    }
    return run;
}

/* One of the three products, without its left side and its result. */
static mr_product product_of(const mr_pass *run, int which)
{
    const mr_array *weights = run->call->in[which == 0 ? W : R];
    const int64_t width = run->cell->gates * run->hidden;
    const int64_t k = weights->shape.dims[2];
    const int64_t first = which == 2 ? width - run->hidden : 0;
    return (mr_product){
        .m = run->batch * (which == 0 ? run->steps : 1),
        .n = width - first - (which == 1 && run->split ? run->hidden : 0),
        .k = k,
        .a = {NULL, k, 1, {0}},
        .b = {weights->data ? mr_element(weights, (run->direction * width + first) * k) : NULL,
              1,
              k,
              {0}},
        .c_row_stride = width};
}

static mr_status pack_one(struct mr_packed_pass *out, const mr_pass *run, int which, mr_arena *keep,
                          mr_error *err)
{
    const mr_call *call = run->call;
    mr_pool *pool = call->runtime->pool;
    if (is_quantised(call)) {
        const mr_array **parameters = call->in + (which == 0 ? W_SCALE : R_SCALE);
        return mr_dynamic_product_new(&out->codes[which],
                                      run->batch * (which == 0 ? run->steps : 1),
                                      call->in[which == 0 ? W : R], parameters[0], parameters[1],
                                      run->direction, keep, pool, err);
    }
    const mr_product product = product_of(run, which);
    return mr_gemm_pack(&out->floats[which], &product.b, product.k, product.n, keep, pool, err);
}

static mr_status pack_weights(packed_weights **out, const mr_call *call, mr_arena *keep,
                              mr_error *err)
{
    mr_pass run = read_pass(call);
    *out = mr_arena_alloc(keep, 1, sizeof **out);
    if (!*out)
        return mr_no_memory(err);
    for (; run.direction < count_directions(call) && run.dtype == MR_F32; run.direction++)
        for (int which = 0; which < 2 + run.split; which++)
            MR_TRY(pack_one(&(**out)[run.direction], &run, which, keep, err));
    return MR_OK;
}

static mr_status prepare_recurrent(const void **state, uint32_t *absorbed, const mr_call *call,
                                   mr_arena *keep, mr_error *err)
{
    if (call->in[X]->dtype != MR_F32 || !call->in[W]->data || !call->in[R]->data)
        return MR_OK;
    for (int slot = W_SCALE; slot < call->in_count; slot++)
        if (!mr_input_settled(call, slot))
            return MR_OK;
    packed_weights *packed = NULL;
    MR_TRY(pack_weights(&packed, call, keep, err));
    *state = packed;
    *absorbed |= 1U << W | 1U << R;
    return MR_OK;
}

static mr_status multiply(const mr_pass *run, void *y, const void *x, int which, int64_t step,
                          mr_error *err)
{
    mr_pool *pool = run->call->runtime->pool;
    if (is_quantised(run->call))
        return mr_dynamic_product_run(y, run->packed->codes[which], x, pool, err);
    mr_product product = product_of(run, which);
    if (run->dtype == MR_F32) {
        product.a.data = x;
        product.c = y;
        product.packed = run->packed->floats[which];
        product.backwards = step % 2 != 0;
        return mr_gemm(&product, run->call->scratch, pool, err);
    }
    mr_loop_strided_product(
        &(mr_array){.dtype = MR_F64, .data = y}, &(mr_array){.dtype = MR_F64, .data = (void *)x},
        &(mr_array){.dtype = MR_F64, .data = (void *)product.b.data}, &product, pool);
    return MR_OK;
}

static int64_t length_of(const mr_pass *run, int64_t index)
{
    const mr_array *lengths = mr_call_input(run->call, LENGTHS);
    return lengths ? ((const int32_t *)lengths->data)[index] : run->steps;
}

/* Applies a part of the cell to each example that has not ended, and records its state. */
static void advance(const mr_pass *run, int64_t step,
                    void (*part)(const mr_pass *, const mr_cell_state *))
{
    const mr_array *y = part == run->cell->update ? mr_call_output(run->call, Y) : NULL;
    const bool reverse =
        run->direction == 1 || mr_choice(run->call, "direction", directions) == REVERSE;
    const int64_t ways = count_directions(run->call);
    const int64_t width = run->cell->gates * run->span;
    for (int64_t i = 0; i < run->batch; i++) {
        if (step >= length_of(run, i))
            continue;
        const int64_t time = reverse ? length_of(run, i) - 1 - step : step;
        const int64_t row = run->batch_first ? i * run->steps + time : time * run->batch + i;
        const mr_cell_state at = {run->all.given + row * width, run->all.fed + i * width,
                                  run->all.h + i * run->span, run->all.c + i * run->span};
        part(run, &at);
        const int64_t place = run->batch_first ? row * ways + run->direction
                                               : (time * ways + run->direction) * run->batch + i;
        if (y)
            memcpy((char *)y->data + place * run->span, at.h, (size_t)run->span);
    }
}

/* Where an operand or a result has the state of one example. */
static char *state_in(const mr_pass *run, const mr_array *array, int64_t index)
{
    const int64_t place = run->batch_first ? index * count_directions(run->call) + run->direction
                                           : run->direction * run->batch + index;
    return (char *)array->data + place * run->span;
}

static void load_state(const mr_pass *run, char *state, const mr_array *array)
{
    memset(state, 0, (size_t)(run->batch * run->span));
    for (int64_t i = 0; i < run->batch && array; i++)
        memcpy(state + i * run->span, state_in(run, array, i), (size_t)run->span);
}

/* Gives the final states of the examples of that length. */
static void store_state(const mr_pass *run, const char *state, int slot, int64_t length)
{
    const mr_array *array = mr_call_output(run->call, slot);
    for (int64_t i = 0; i < run->batch && array; i++) {
        if (length_of(run, i) != length)
            continue;
        if (length == 0 && is_quantised(run->call))
            memset(state_in(run, array, i), 0, (size_t)run->span);
        else
            memcpy(state_in(run, array, i), state + i * run->span, (size_t)run->span);
    }
}

/* ONNX Runtime reads the state back from Y if there is one, where those that have ended have zeros.
 * Without Y it reads unset memory for an empty example, which has zeros here too. */
static void clear_ended(const mr_pass *run, int64_t step)
{
    for (int64_t i = 0; i < run->batch; i++)
        if (length_of(run, i) == step && (step == 0 || mr_call_output(run->call, Y)))
            memset(run->all.h + i * run->span, 0, (size_t)run->span);
}

/* X, in which steps that no example takes must not widen the range of the codes. */
static const void *inputs_of(const mr_pass *run)
{
    const mr_array *x = run->call->in[X];
    int64_t longest = 0;
    for (int64_t i = 0; i < run->batch; i++)
        longest = mr_max(longest, length_of(run, i));
    if (!is_quantised(run->call) || longest == run->steps)
        return x->data;
    const size_t size = (size_t)mr_array_bytes(x);
    void *taken = mr_arena_alloc(run->call->scratch, size, 1);
    return taken ? memcpy(taken, x->data, size / (size_t)run->steps * (size_t)longest) : NULL;
}

/* Takes a direction's memory, and works out all that does not depend on the state. */
static mr_status begin_pass(mr_pass *run, mr_error *err)
{
    const mr_call *call = run->call;
    const int gates = run->cell->gates;
    const size_t batch = (size_t)run->batch;
    const size_t span = (size_t)run->span;
    int64_t rows = 0;
    if (!mr_mul(&rows, run->batch, run->steps))
        return mr_no_memory(err);
    run->all = (mr_cell_state){mr_arena_buffer(call->scratch, (size_t)rows, (size_t)gates * span),
                               mr_arena_buffer(call->scratch, batch, (size_t)gates * span),
                               mr_arena_buffer(call->scratch, batch, span),
                               mr_arena_buffer(call->scratch, batch, span)};
    const void *x = inputs_of(run);
    if (!run->all.given || !run->all.fed || !run->all.h || !run->all.c || (!x && call->in[X]->data))
        return mr_no_memory(err);
    MR_TRY(read_activations(run->activations, call, run->direction, err));
    MR_TRY(multiply(run, run->all.given, x, 0, 0, err));
    /* GRU's reset gate may apply to the last bias of the state, so that one is added later. */
    const char *bias = operand_at(run, B, 2 * gates, 0);
    for (int64_t row = 0; row < rows && bias; row++) {
        char *given = run->all.given + row * gates * run->span;
        mr_combine_spans(run, given, given, MR_POST_ADD, bias, gates);
        mr_combine_spans(run, given, given, MR_POST_ADD, bias + gates * run->span,
                         gates - (run->cell->before != NULL));
    }
    run->last_bias = operand_at(run, B, 2 * gates, 2 * gates - 1);
    run->peepholes = operand_at(run, PEEPHOLES, 3, 0);
    load_state(run, run->all.h, mr_call_input(call, INITIAL_H));
    load_state(run, run->all.c, mr_call_input(call, INITIAL_C));
    return MR_OK;
}

static mr_status run_steps(const mr_pass *run, mr_error *err)
{
    for (int64_t step = 0;; step++) {
        store_state(run, run->all.h, FINAL_H, step);
        store_state(run, run->all.c, FINAL_C, step);
        if (step == run->steps)
            return MR_OK;
        MR_TRY(mr_deadline_check(&run->call->runtime->deadline, "the run", err));
        MR_TRY(multiply(run, run->all.fed, run->all.h, 1, step, err));
        if (run->cell->before)
            advance(run, step, run->cell->before);
        if (run->split)
            MR_TRY(multiply(run, run->all.fed + 2 * run->span, run->all.c, 2, step, err));
        advance(run, step, run->cell->update);
        if (is_quantised(run->call))
            clear_ended(run, step);
    }
}

typedef struct pass_job {
    mr_pass run;
    mr_status status;
    mr_error error;
} pass_job;

static void run_passes(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    pass_job *jobs = context;
    for (pass_job *job = jobs + begin; job < jobs + end; job++)
        job->status = run_steps(&job->run, &job->error);
}

/* Threads that share a step meet after it, which costs more than a small step gains. A thread for
 * each direction never has to wait. */
static bool directions_go_apart(const mr_pass *run)
{
    const double work = (double)run->batch * (double)(run->hidden * run->hidden) * run->cell->gates;
    return count_directions(run->call) == 2 &&
           (mr_pool_threads(run->call->runtime->pool) == 2 || work <= 1 << 20);
}

static mr_status run_recurrent(mr_call *call, mr_error *err)
{
    mr_pass run = read_pass(call);
    for (int64_t i = 0; i < run.batch; i++)
        if (length_of(&run, i) < 0 || length_of(&run, i) > run.steps)
            return mr_fail(err, MR_INVALID, "sequence_lens holds %" PRId64 " for %" PRId64 " steps",
                           length_of(&run, i), run.steps);
    packed_weights *packed = (packed_weights *)call->state;
    if (!packed)
        MR_TRY(pack_weights(&packed, call, call->scratch, err));
    if (mr_call_output(call, Y) && mr_call_input(call, LENGTHS))
        memset(call->out[Y]->data, 0, (size_t)mr_array_bytes(call->out[Y]));
    const int64_t ways = count_directions(call);
    pass_job jobs[2] = {0};
    for (; run.direction < ways; run.direction++) {
        run.packed = &(*packed)[run.direction];
        MR_TRY(begin_pass(&run, err));
        jobs[run.direction].run = run;
    }
    mr_pool_for(directions_go_apart(&run) ? call->runtime->pool : NULL, ways, INT32_MAX, run_passes,
                jobs);
    for (int64_t i = 0; i < ways; i++)
        if (jobs[i].status != MR_OK)
            return mr_fail(err, jobs[i].status, "%s", jobs[i].error.message);
    return MR_OK;
}

#define RECURRENT(op, kind, operands, results, attributes)                             \
    .name = (op), .min_inputs = 3, .max_inputs = (operands), .max_outputs = (results), \
    .attrs = "activation_alpha:F activation_beta:F activations:S clip:f direction:s "  \
             "hidden_size:i" attributes,                                               \
    .detail = &(kind), .supports = supports_recurrent, .infer = infer_recurrent,       \
    .prepare = prepare_recurrent, .run = run_recurrent,                                \
    MR_DOMAINS({MR_OPERAND(4), MR_LENGTHS, .attr = "layout"})
#define OF_FLOATS .since = 7, .dtypes = MR_FLOATS, .flags = MR_OP_WIDENS

const mr_op mr_ops_recurrent[] = {
    {RECURRENT("RNN", mr_cell_rnn, 6, 2, " layout:i"), OF_FLOATS},
    {RECURRENT("GRU", mr_cell_gru, 6, 2, " layout:i linear_before_reset:i"), OF_FLOATS},
    {RECURRENT("LSTM", mr_cell_lstm, 8, 3, " layout:i input_forget:i"), OF_FLOATS},
    {RECURRENT("DynamicQuantizeLSTM", mr_cell_lstm, 12, 3, " input_forget:i"),
     .domain = "com.microsoft", .since = 1, .dtypes = MR_ONLY(MR_F32), .arithmetic = MR_QUANTISED},
    {0},
};
