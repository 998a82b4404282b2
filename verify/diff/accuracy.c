/* Each sample takes three runs: the first model, the second, and the first again with every result
 * replaced by its counterpart's. In that last run a node has the operands that it has in the second
 * model, so what then differs is error of its own. */
#include "verify/diff/accuracy.h"

#include <math.h>

#include "engine/graph/convert.h"
#include "engine/op/dispatch.h"
#include "engine/op/scale.h"
#include "verify/cases/series.h"
#include "verify/diff/counterparts.h"

/* Sums over all samples. */
typedef struct tally {
    double first_squares;
    double second_squares;
    double error_squares;
    double products;
    int64_t rows;
    int64_t agreeing_rows;
    bool used;
} tally;

typedef struct measurer {
    const mr_graph *a;
    const mr_graph *b;
    const int *a_input_of; /* by the second's inputs */
    const int *b_output_of;
    const mr_tensor **counterparts;
    tally *outputs;
    tally *own; /* by the first's tensor ids */
    mr_session *a_session;
    mr_session *b_session;
    mr_session *replaying;
    /* Of one sample. */
    mr_tensor_map a_inputs;
    mr_tensor_map b_inputs;
    mr_tensor_map a_results;
    mr_tensor_map b_results;
} measurer;

typedef struct values {
    const mr_array *array;
    mr_scale scale;
} values;

static double value_at(values v, int64_t index)
{
    return mr_scaled_get(v.array, v.scale, index);
}

static bool comparable(const mr_array *a, const mr_array *b)
{
    return a->kind == MR_DENSE && b->kind == MR_DENSE && mr_shape_same(&a->shape, &b->shape) &&
           mr_dtype_in(a->dtype, MR_MOVABLE | MR_PACKED) &&
           mr_dtype_in(b->dtype, MR_MOVABLE | MR_PACKED);
}

static void add_errors(tally *t, values a, values b)
{
    const int64_t count = mr_shape_count(&a.array->shape);
    t->used = true;
    for (int64_t i = 0; i < count; i++) {
        const double x = value_at(a, i);
        const double y = value_at(b, i);
        if (isfinite(x) && isfinite(y)) {
            t->first_squares += x * x;
            t->second_squares += y * y;
            t->error_squares += (x - y) * (x - y);
            t->products += x * y;
        } else if (x != y && !(isnan(x) && isnan(y))) {
            t->error_squares = (double)INFINITY;
        }
    }
}

/* -1 if the row has a NaN. */
static int64_t place_of_largest(values v, int64_t first, int64_t count)
{
    int64_t best = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(value_at(v, first + i)))
            return -1;
        best = value_at(v, first + i) > value_at(v, first + best) ? i : best;
    }
    return best;
}

/* Scores are ranked along their last axis that has several. Other integers are classes already. */
static void add_ranks(tally *t, values a, values b)
{
    const mr_shape *shape = &a.array->shape;
    const bool scores = mr_dtype_is_float(a.array->dtype) || a.scale.step != 0;
    int64_t row = 1;
    for (int axis = shape->rank - 1; scores && axis >= 0 && row == 1; axis--)
        row = shape->dims[axis];
    const int64_t count = scores && row == 1 ? 0 : mr_shape_count(shape);
    for (int64_t at = 0; at < count; at += row, t->rows++)
        t->agreeing_rows += scores ? place_of_largest(a, at, row) == place_of_largest(b, at, row)
                                   : value_at(a, at) == value_at(b, at);
}

static double sqnr_db(const tally *t)
{
    return t->error_squares == 0 ? (double)INFINITY
                                 : 10 * log10(t->first_squares / t->error_squares);
}

static mr_status replay_node(void *context, mr_call *call, mr_error *err)
{
    const measurer *m = context;
    MR_TRY(mr_call_run(call, err));
    for (int slot = 0; slot < call->out_count; slot++) {
        mr_array *result = call->out[slot];
        const mr_tensor *tensor = call->node->outputs[slot];
        const mr_tensor *other = result && tensor ? m->counterparts[tensor->id] : NULL;
        const mr_array *array = other ? mr_tensor_map_find(&m->b_results, other->name) : NULL;
        if (!array || !comparable(result, array))
            continue;
        const values theirs = {array, mr_tensor_scale(other)};
        add_errors(&m->own[tensor->id], (values){.array = result}, theirs);
        for (int64_t i = mr_shape_count(&result->shape) - 1; i >= 0; i--)
            mr_set_double(result->data, result->dtype, i, value_at(theirs, i));
    }
    return MR_OK;
}

/* The second model may take the same real numbers in another type. */
static mr_status pass_input(measurer *m, const mr_tensor *to, const mr_tensor *from, mr_error *err)
{
    const values given = {mr_tensor_map_find(&m->a_inputs, from->name), mr_tensor_scale(from)};
    const mr_dtype dtype = to->value.dtype;
    const mr_scale scale = mr_tensor_scale(to);
    const bool both_real = given.array->kind == MR_DENSE &&
                           (mr_dtype_is_float(given.array->dtype) || given.scale.step != 0) &&
                           (mr_dtype_is_float(dtype) || scale.step != 0);
    if (!both_real)
        return mr_tensor_map_lend(&m->b_inputs, to->name, given.array, err);
    mr_array array;
    MR_TRY(mr_array_new(&array, dtype, &given.array->shape, err));
    const double span = ldexp(1, mr_dtype_bits(dtype));
    const double least = mr_dtype_in(dtype, MR_SIGNED) ? -span / 2 : 0;
    for (int64_t i = mr_shape_count(&array.shape) - 1; i >= 0; i--) {
        double value = value_at(given, i);
        if (scale.step != 0)
            value =
                fmin(fmax(rint(value / scale.step) + scale.zero_point, least), least + span - 1);
        mr_set_double(array.data, dtype, i, value);
    }
    return mr_tensor_map_add(&m->b_inputs, to->name, &array, err);
}

static void free_sample(measurer *m)
{
    mr_tensor_map_free(&m->a_inputs);
    mr_tensor_map_free(&m->b_inputs);
    mr_tensor_map_free(&m->a_results);
    mr_tensor_map_free(&m->b_results);
}

static mr_status measure_sample(measurer *m, const mr_series *samples, int64_t index, mr_error *err)
{
    const mr_block *a = m->a->main;
    const mr_block *b = m->b->main;
    free_sample(m);
    MR_TRY(mr_series_inputs(&m->a_inputs, samples, index, NULL, err));
    for (int i = 0; i < b->input_count; i++)
        if (m->a_input_of[i] >= 0)
            MR_TRY(pass_input(m, b->inputs[i], a->inputs[m->a_input_of[i]], err));
    MR_TRY(mr_session_run(&m->a_results, m->a_session, &m->a_inputs, err));
    MR_TRY(mr_session_run(&m->b_results, m->b_session, &m->b_inputs, err));
    for (int i = 0; i < a->output_count; i++) {
        const int slot = m->b_output_of[i];
        if (slot < 0)
            return mr_fail(err, MR_INVALID, "only one model has the output '%s'",
                           a->outputs[i]->name);
        const values first = {&m->a_results.items[i].array, mr_tensor_scale(a->outputs[i])};
        const values second = {&m->b_results.items[slot].array, mr_tensor_scale(b->outputs[slot])};
        if (!comparable(first.array, second.array))
            return mr_fail(err, MR_INVALID, "output '%s' is %s in one model and %s in the other",
                           a->outputs[i]->name, mr_array_label(first.array).text,
                           mr_array_label(second.array).text);
        add_errors(&m->outputs[i], first, second);
        add_ranks(&m->outputs[i], first, second);
    }
    mr_tensor_map_free(&m->a_results);
    return mr_session_run(&m->a_results, m->replaying, &m->a_inputs, err);
}

static mr_status start(measurer *m, mr_diff *diff, const mr_diff_options *options, mr_error *err)
{
    mr_arena *arena = &diff->arena;
    const mr_block *a = m->a->main;
    const mr_block *b = m->b->main;
    const size_t count = (size_t)m->a->tensor_count;
    const mr_tensor **watch = (const mr_tensor **)mr_arena_alloc(arena, count, sizeof(void *));
    m->a_input_of = mr_match_slots(arena, b->inputs, b->input_count, a->inputs, a->input_count);
    m->b_output_of =
        mr_match_slots(arena, a->outputs, a->output_count, b->outputs, b->output_count);
    m->counterparts = mr_find_counterparts(arena, &diff->match);
    m->outputs = mr_arena_alloc(arena, (size_t)a->output_count, sizeof(tally));
    m->own = mr_arena_alloc(arena, count, sizeof(tally));
    if (!watch || !m->a_input_of || !m->b_output_of || !m->counterparts || !m->outputs || !m->own)
        return mr_no_memory(err);

    const mr_session_options plain = {.timeout_seconds = options->timeout_seconds};
    mr_session_options watching = plain;
    mr_session_options replaying = plain;
    watching.watch = watch;
    for (size_t id = 0; id < count; id++)
        if (m->counterparts[id])
            watch[watching.watch_count++] = m->counterparts[id];
    replaying.run_node = replay_node;
    replaying.run_node_context = m;
    MR_TRY(mr_session_new(&m->a_session, m->a, &plain, err));
    MR_TRY(mr_session_new(&m->b_session, m->b, &watching, err));
    return mr_session_new(&m->replaying, m->a, &replaying, err);
}

static mr_status conclude(mr_accuracy *out, const measurer *m, mr_arena *arena, mr_error *err)
{
    out->output_count = (size_t)m->a->main->output_count;
    out->outputs = mr_arena_alloc(arena, out->output_count, sizeof *out->outputs);
    if (!out->outputs)
        return mr_no_memory(err);
    for (size_t i = 0; i < out->output_count; i++) {
        const tally *t = &m->outputs[i];
        const double norms = sqrt(t->first_squares) * sqrt(t->second_squares);
        out->outputs[i] = (mr_output_accuracy){
            .name = m->a->main->outputs[i]->name,
            .sqnr_db = sqnr_db(t),
            .cosine = t->error_squares == 0 ? 1
                      : norms > 0           ? t->products / norms
                                            : 0,
            .top1_agreement = t->rows ? (double)t->agreeing_rows / (double)t->rows : (double)NAN};
    }
    out->worst_sqnr_db = (double)INFINITY;
    for (int id = 0; id < m->a->tensor_count; id++) {
        out->compared_nodes += m->own[id].used;
        if (sqnr_db(&m->own[id]) < out->worst_sqnr_db) {
            out->worst_sqnr_db = sqnr_db(&m->own[id]);
            out->worst_node = mr_layer_before(m->a->tensors[id], m->counterparts);
        }
    }
    return MR_OK;
}

static mr_status measure(measurer *m, mr_diff *diff, const mr_series *samples,
                         const mr_diff_options *options, mr_error *err)
{
    MR_TRY(start(m, diff, options, err));
    mr_diff_options on_first = *options;
    on_first.inputs = &m->a_inputs;
    for (int64_t i = 0; i < samples->count; i++) {
        MR_TRY(mr_series_fail(samples, i, measure_sample(m, samples, i, err), err));
        if (i == 0)
            MR_TRY(mr_diff_values(diff, &on_first, err));
        mr_progress(options->observer, "comparing", i + 1, samples->count);
    }
    return MR_OK;
}

mr_status mr_diff_accuracy(mr_accuracy *out, mr_diff *diff, const mr_loaded_model *first,
                           const char *inputs_path, const mr_diff_options *options, mr_error *err)
{
    measurer m = {.a = diff->match.a.graph, .b = diff->match.b.graph};
    const mr_series_options source = {
        .path = inputs_path, .seed = options->seed, .observer = options->observer};
    mr_series samples;
    mr_status status = mr_series_open(&samples, first, &source, err);
    *out = (mr_accuracy){.sample_count = samples.count};
    if (status == MR_OK)
        status = measure(&m, diff, &samples, options, err);
    if (status == MR_OK)
        status = conclude(out, &m, &diff->arena, err);
    mr_series_close(&samples);
    free_sample(&m);
    mr_session_free(m.a_session);
    mr_session_free(m.b_session);
    mr_session_free(m.replaying);
    return status;
}

mr_status mr_accuracy_reaches(bool *out, const mr_accuracy *accuracy, double min_sqnr_db,
                              double min_top1, mr_error *err)
{
    bool ranked = false;
    *out = true;
    for (size_t i = 0; i < accuracy->output_count; i++) {
        const mr_output_accuracy *output = &accuracy->outputs[i];
        *out &= isnan(min_sqnr_db) || output->sqnr_db >= min_sqnr_db;
        *out &= !(output->top1_agreement < min_top1);
        ranked |= !isnan(output->top1_agreement);
    }
    if (!isnan(min_top1) && !ranked)
        return mr_fail(err, MR_INVALID,
                       "--min-top1 needs an output with several scores or a class");
    return MR_OK;
}
