#include "verify/noise/noise.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/variables.h"
#include "verify/noise/choices.h"
#include "verify/noise/deviation.h"
#include "verify/noise/local.h"
#include "verify/noise/perturb.h"
#include "verify/noise/ties.h"

/* The first runs give the size of the noise. A mirrored run crosses the thresholds that its twin
 * moved away from. The larger errors of the later runs only show which values a count or an index
 * can take, so they are left out if no output is one. */
static const mr_perturbation RUNS[] = {{.gain = 1, .state = 1}, {.gain = -1, .state = 1},
                                       {.gain = 1, .state = 2}, {.gain = 1, .state = 3},
                                       {.gain = 3, .state = 4}, {.gain = -3, .state = 4},
                                       {.gain = 3, .state = 5}, {.gain = -3, .state = 5},
                                       {.gain = 3, .state = 6}, {.gain = -3, .state = 6}};

enum {
    SIZE_RUNS = 4,
    /* So few runs miss about one in 5,000 of the counts and indices that rounding can change. */
    UNSTEADY_PER_MISS = 128
};

/* With this share of the signal as noise, the limit lets a third of it be wrong. */
static const double DOUBTFUL_SHARE = 0.1;

struct mr_noise {
    const mr_graph *graph;
    const mr_tensor_map *inputs;
    mr_dtype precision;
    mr_session_options limits;
    const mr_noise_steps *steps;        /* while it is being measured, if there was a step before */
    mr_tensor_map references;           /* the outputs, then what the rankings need */
    mr_tensor_map runs[MR_COUNT(RUNS)]; /* likewise; empty if the run failed or was left out */
    mr_tensor_map variables[1 + MR_COUNT(RUNS)]; /* inside the model, after each of those */
    double least_local;                          /* see least_local_noise */
    mr_ranking *rankings;
    size_t ranking_count;
    mr_arena arena;
};

static bool is_discrete(const mr_tensor *tensor, mr_dtype dtype)
{
    return !mr_dtype_is_float(dtype) && !(tensor && mr_tensor_is_quantised(tensor));
}

/* `run` is the place of a perturbed run, or -1. One that went astray at the step before goes on
 * from the state in the inputs. */
static mr_status run_once(mr_tensor_map *out, mr_tensor_map *variables, mr_session *session,
                          const mr_noise *noise, int run, mr_error *err)
{
    const mr_noise_steps *steps = noise->steps;
    if (!steps)
        return mr_session_step(out, session, noise->inputs, variables, err);
    if (steps->stepped)
        MR_TRY(mr_variables_copy(variables, &steps->last->variables[run + 1], err));
    const mr_tensor_map *before = run < 0 ? &steps->last->references : &steps->last->runs[run];
    mr_tensor_map inputs = {0};
    mr_status status = MR_OK;
    for (size_t i = 0; status == MR_OK && i < noise->inputs->count; i++) {
        const mr_named_array *item = &noise->inputs->items[i];
        const mr_array *own = NULL;
        for (size_t k = 0; k < steps->state_count; k++)
            if (strcmp(steps->state[k].input, item->name) == 0)
                own = mr_tensor_map_find(before, steps->state[k].output);
        status = mr_tensor_map_add_copy(&inputs, item->name, own ? own : &item->array, err);
    }
    if (status == MR_OK)
        status = mr_session_step(out, session, &inputs, variables, err);
    mr_tensor_map_free(&inputs);
    return status;
}

/* Makes the unperturbed run and the first `count` others. A run that an error has led astray, as to
 * an index out of range, shows nothing. `kept` is NULL, or takes the variables of each. */
static mr_status run_engine(mr_tensor_map *reference, mr_tensor_map *runs, size_t count,
                            const mr_noise *noise, mr_session_options options, mr_tensor_map *kept,
                            mr_error *err)
{
    mr_tensor_map dropped[1 + MR_COUNT(RUNS)] = {0};
    mr_tensor_map *variables = kept ? kept : dropped;
    mr_perturbation perturbation = {0};
    mr_session *session = NULL;
    options.run_node = mr_perturb_node;
    options.run_node_context = &perturbation;
    MR_TRY(mr_session_new(&session, noise->graph, &options, err));
    mr_status status = run_once(reference, variables, session, noise, -1, err);
    for (size_t i = 0; status == MR_OK && i < count; i++) {
        perturbation = RUNS[i];
        perturbation.precision = noise->precision;
        status = run_once(&runs[i], &variables[i + 1], session, noise, (int)i, err);
        status = status == MR_INVALID ? MR_OK : status;
    }
    mr_session_free(session);
    for (size_t i = 0; i <= count; i++)
        mr_tensor_map_free(&dropped[i]);
    return status;
}

static const mr_array *item_of(const mr_array *array, int64_t item)
{
    if (!array || item < 0)
        return array;
    return array->kind == MR_SEQUENCE && item < array->item_count ? &array->items[item] : NULL;
}

/* The worst of the perturbed runs, for an array or an item of a sequence. It is never less than the
 * last rounding of `expected`, and only that if the engine has no such array. */
static mr_deviation noise_within(const mr_noise *noise, const char *name, int64_t item,
                                 const mr_array *expected, double from, double to)
{
    const mr_array *reference = item_of(mr_tensor_map_find(&noise->references, name), item);
    mr_deviation worst = mr_deviation_within(expected, expected, from, to);
    if (mr_dtype_in(expected->dtype, MR_FLOATS)) {
        const double error = mr_relative_error(expected->dtype, noise->precision);
        worst.rms = worst.signal_rms * error / 2;
        worst.largest = worst.signal_largest * error;
    }
    for (size_t i = 0; reference && i < SIZE_RUNS; i++) {
        const mr_array *run = item_of(mr_tensor_map_find(&noise->runs[i], name), item);
        const mr_deviation d = run ? mr_deviation_within(run, reference, from, to) : worst;
        worst.rms = fmax(worst.rms, d.rms);
        worst.largest = fmax(worst.largest, d.largest);
    }
    return worst;
}

static bool reorder(const mr_noise *noise, mr_tensor_map *actual, const mr_tensor_map *expected)
{
    bool moved = false;
    for (size_t i = 0; i < noise->ranking_count; i++)
        moved |= mr_ranking_untie(&noise->rankings[i], actual, expected);
    return moved;
}

bool mr_noise_untie(const mr_noise *noise, mr_tensor_map *actual, const mr_tensor_map *expected)
{
    const mr_choices choices = {noise->graph, noise->inputs, &noise->limits, noise->rankings,
                                noise->ranking_count};
    const bool moved = reorder(noise, actual, expected);
    if (!mr_choices_align(&choices, actual, expected))
        return moved;
    reorder(noise, actual, expected);
    return true;
}

/* A tie that a perturbed run broke otherwise is no noise, and must give faults no room. */
static mr_status find_ties(mr_noise *noise, mr_error *err)
{
    for (size_t i = 0; i < noise->ranking_count; i++) {
        mr_ranking *ranking = &noise->rankings[i];
        const char *name = ranking->scored->name;
        const mr_array *scores = mr_tensor_map_find(&noise->references, name);
        ranking->margin =
            MR_NOISE_LIMIT *
            noise_within(noise, name, -1, scores, 0, mr_mask_threshold(scores)).largest;
        if (!mr_ranking_follow(ranking, &noise->arena, noise->graph, &noise->references))
            return mr_no_memory(err);
    }
    for (size_t i = 0; i < MR_COUNT(RUNS); i++)
        (i < SIZE_RUNS ? mr_noise_untie : reorder)(noise, &noise->runs[i], &noise->references);
    return MR_OK;
}

/* The fixed atol of the coarsest arithmetic. In a quantised graph any element may jump by a step,
 * so none has a noise of its own. */
static double least_local_noise(const mr_graph *graph, mr_dtype precision)
{
    double least = mr_graph_is_quantised(graph) ? (double)INFINITY : 0;
    for (int id = 0; id < graph->tensor_count; id++)
        least = fmax(least, mr_bounds_for(graph->tensors[id]->value.dtype,
                                          &(mr_tolerance){.precision = precision})
                                .atol);
    return least;
}

static mr_status measure(mr_noise *noise, mr_error *err)
{
    const mr_block *main = noise->graph->main;
    const mr_tensor **watch = (const mr_tensor **)mr_arena_alloc(
        &noise->arena, 2 * (size_t)main->node_count, sizeof(mr_tensor *));
    if (!watch)
        return mr_no_memory(err);
    mr_session_options options = noise->limits;
    options.watch = watch;
    for (int i = 0; i < main->node_count; i++) {
        mr_ranking ranking;
        if (!mr_ranking_of(&ranking, main->nodes[i]))
            continue;
        if (!mr_arena_grow(&noise->arena, &noise->rankings, noise->ranking_count, sizeof ranking))
            return mr_no_memory(err);
        noise->rankings[noise->ranking_count++] = ranking;
        watch[options.watch_count++] = ranking.scored;
        if (mr_ranking_suppresses(&ranking))
            watch[options.watch_count++] = ranking.indices;
    }
    size_t count = SIZE_RUNS;
    for (int slot = 0; slot < main->output_count; slot++)
        if (is_discrete(main->outputs[slot], main->outputs[slot]->value.dtype))
            count = MR_COUNT(RUNS);
    MR_TRY(
        run_engine(&noise->references, noise->runs, count, noise, options, noise->variables, err));
    return find_ties(noise, err);
}

static mr_session_options limits_of(const mr_session_options *options)
{
    return (mr_session_options){.threads = options->threads,
                                .memory_limit_bytes = options->memory_limit_bytes,
                                .timeout_seconds = options->timeout_seconds};
}

mr_status mr_noise_measure_step(mr_noise_steps *steps, const mr_graph *graph,
                                const mr_tensor_map *inputs, mr_dtype precision,
                                const mr_session_options *limits, mr_error *err)
{
    mr_noise *noise = calloc(1, sizeof *noise);
    if (!noise)
        return mr_no_memory(err);
    noise->graph = graph;
    noise->inputs = inputs;
    noise->precision = precision;
    noise->least_local = least_local_noise(graph, precision);
    noise->limits = limits_of(limits);
    noise->steps = steps->last ? steps : NULL;
    const mr_status status = measure(noise, err);
    noise->steps = NULL;
    mr_noise_free(steps->last);
    steps->last = NULL;
    if (status != MR_OK) {
        mr_noise_free(noise);
        return mr_fail_in(err, status, "the noise cannot be measured");
    }
    steps->last = noise;
    return MR_OK;
}

mr_status mr_noise_measure(mr_noise **out, const mr_graph *graph, const mr_tensor_map *inputs,
                           mr_dtype precision, const mr_session_options *limits, mr_error *err)
{
    mr_noise_steps first = {0};
    MR_TRY(mr_noise_measure_step(&first, graph, inputs, precision, limits, err));
    *out = first.last;
    return MR_OK;
}

static void clear(mr_noise *noise)
{
    mr_tensor_map_free(&noise->references);
    for (size_t i = 0; i < MR_COUNT(RUNS); i++)
        mr_tensor_map_free(&noise->runs[i]);
    for (size_t i = 0; i < MR_COUNT(noise->variables); i++)
        mr_tensor_map_free(&noise->variables[i]);
    mr_arena_free(&noise->arena);
}

void mr_noise_free(mr_noise *noise)
{
    if (noise)
        clear(noise);
    free(noise);
}

const mr_tensor_map *mr_noise_references(const mr_noise *noise)
{
    return &noise->references;
}

static bool is_like(const mr_array *array, const mr_array *other)
{
    return array && array->kind == MR_DENSE && array->dtype == other->dtype &&
           mr_shape_same(&array->shape, &other->shape);
}

/* Lists the engine's array and then the first `count` runs', leaving out any of another form. */
static size_t list_runs(const mr_array **out, size_t count, const mr_noise *noise, const char *name,
                        int64_t item, const mr_array *like)
{
    size_t listed = 0;
    for (size_t k = 0; k <= count; k++) {
        const mr_tensor_map *run = k == 0 ? &noise->references : &noise->runs[k - 1];
        out[listed] = item_of(mr_tensor_map_find(run, name), item);
        if (is_like(out[listed], like))
            listed++;
        else if (k == 0)
            break;
    }
    return listed;
}

static int64_t integer_at(const mr_array *array, int64_t index)
{
    return mr_get_int(array->data, array->dtype, index);
}

/* Both values of an element that differs must be ones that the engine can give. Where the runs
 * change very many, they will have missed a few, which may then move as far as the others do. */
static double discrete_ratio(const mr_noise *noise, const char *name, int64_t item,
                             const mr_array *actual, const mr_array *expected)
{
    const mr_array *runs[1 + MR_COUNT(RUNS)];
    const size_t count = list_runs(runs, MR_COUNT(RUNS), noise, name, item, expected);
    int64_t differing = 0;
    int64_t unsteady = 0;
    int64_t missed = 0;
    double widest_change = 0;
    double widest_miss = 0;
    for (int64_t i = mr_shape_count(&expected->shape) - 1; i >= 0; i--) {
        const int64_t got = integer_at(actual, i);
        const int64_t wanted = integer_at(expected, i);
        bool gave_actual = false;
        bool gave_expected = false;
        double change = 0;
        for (size_t k = 0; k < count; k++) {
            const int64_t value = integer_at(runs[k], i);
            gave_actual |= value == got;
            gave_expected |= value == wanted;
            change = fmax(change, fabs((double)value - (double)integer_at(runs[0], i)));
        }
        unsteady += change > 0;
        widest_change = fmax(widest_change, change);
        differing += got != wanted;
        if (got != wanted && !(gave_actual && gave_expected)) {
            missed++;
            widest_miss = fmax(widest_miss, fabs((double)got - (double)wanted));
        }
    }
    if (missed > unsteady / UNSTEADY_PER_MISS || widest_miss > widest_change)
        return (double)INFINITY;
    return differing > 0;
}

typedef struct verdict {
    double ratio;
    double atol; /* which some element exceeds exactly if the ratio is beyond the limit */
    const mr_array *actual; /* if that is for one element: its array, and where it is */
    const mr_array *expected;
    int64_t item;
    int64_t index;
} verdict;

static void judge_locally(verdict *worst, const mr_noise *noise, const char *name, int64_t item,
                          const mr_array *actual, const mr_array *expected)
{
    const mr_array *runs[1 + SIZE_RUNS];
    if (list_runs(runs, SIZE_RUNS, noise, name, item, expected) <= SIZE_RUNS)
        return;
    const mr_local_noise local = {runs[0], runs + 1, SIZE_RUNS,
                                  mr_relative_error(expected->dtype, noise->precision),
                                  noise->least_local};
    const mr_outlier found = mr_find_outlier(&local, actual, expected);
    if (found.index >= 0)
        *worst = (verdict){found.error / found.noise,
                           MR_NOISE_LIMIT * found.noise,
                           actual,
                           expected,
                           item,
                           found.index};
}

static void judge_dense(verdict *worst, const mr_noise *noise, const char *name, int64_t item,
                        const mr_array *actual, const mr_array *expected)
{
    if (is_discrete(mr_graph_find_tensor(noise->graph, name), expected->dtype)) {
        worst->ratio = fmax(worst->ratio, discrete_ratio(noise, name, item, actual, expected));
        return;
    }
    const double edges[] = {0, mr_mask_threshold(expected), (double)INFINITY};
    double largest = 0;
    for (int band = 0; band < 2 && isfinite(edges[band]); band++) {
        const mr_deviation own =
            noise_within(noise, name, item, expected, edges[band], edges[band + 1]);
        const mr_deviation d = mr_deviation_within(actual, expected, edges[band], edges[band + 1]);
        const double by_largest = d.largest > 0 ? d.largest / own.largest : 0;
        const double by_rms = d.rms > 0 ? d.rms / own.rms : 0;
        const double ratio = d.unlike ? (double)INFINITY : fmax(by_largest, by_rms);
        const bool spread = by_rms > MR_NOISE_LIMIT && by_largest <= MR_NOISE_LIMIT;
        if (ratio > worst->ratio)
            *worst = (verdict){.ratio = ratio,
                               .atol = MR_NOISE_LIMIT * (spread ? own.rms : own.largest)};
        largest = fmax(largest, d.largest);
    }
    if (worst->ratio <= MR_NOISE_LIMIT && largest > MR_NOISE_LIMIT * noise->least_local &&
        mr_dtype_in(expected->dtype, MR_FLOATS))
        judge_locally(worst, noise, name, item, actual, expected);
}

double mr_noise_compare(mr_comparison *out, const mr_noise *noise, const char *name,
                        const mr_array *actual, const mr_array *expected)
{
    *out = mr_compare(actual, expected, (mr_bounds){0});
    if (out->verdict != MR_OTHER_VALUES)
        return out->verdict == MR_MATCHES ? 0 : (double)INFINITY;
    verdict worst = {0};
    if (expected->kind == MR_DENSE)
        judge_dense(&worst, noise, name, -1, actual, expected);
    for (int64_t i = 0; expected->kind == MR_SEQUENCE && i < expected->item_count; i++)
        judge_dense(&worst, noise, name, i, &actual->items[i], &expected->items[i]);
    if (worst.ratio > MR_NOISE_LIMIT) {
        *out = mr_compare(actual, expected, (mr_bounds){.atol = worst.atol});
        if (worst.actual)
            mr_comparison_point_at(out, worst.actual, worst.expected, worst.item, worst.index);
    } else {
        out->verdict = MR_MATCHES;
        out->bounds.atol = worst.atol;
        out->differing = 0;
    }
    return worst.ratio;
}

void mr_noise_gauge(mr_layer_error *out, const mr_noise *noise, const char *name,
                    const mr_array *actual, const mr_array *expected)
{
    out->error = out->fails ? (double)INFINITY : 0;
    out->noise = (double)NAN;
    if (!actual || expected->kind != MR_DENSE)
        return;
    const double below = mr_mask_threshold(expected);
    const mr_deviation d = mr_deviation_within(actual, expected, 0, below);
    out->error = d.unlike ? (double)INFINITY : d.largest;
    out->noise = noise_within(noise, name, -1, expected, 0, below).largest;
}

mr_status mr_noise_of_layers(mr_layer_error *layers, size_t count, const mr_graph *graph,
                             const mr_tensor_map *inputs, mr_dtype precision,
                             const mr_session_options *limits, mr_error *err)
{
    mr_noise noise = {.graph = graph, .inputs = inputs, .precision = precision};
    const mr_tensor **watch =
        (const mr_tensor **)mr_arena_alloc(&noise.arena, count, sizeof(mr_tensor *));
    if (!watch)
        return mr_no_memory(err);
    for (size_t i = 0; i < count; i++)
        watch[i] = mr_graph_find_tensor(graph, layers[i].name);
    mr_session_options options = limits_of(limits);
    options.watch = watch;
    options.watch_count = count;
    const mr_status status =
        run_engine(&noise.references, noise.runs, SIZE_RUNS, &noise, options, NULL, err);
    for (size_t i = 0; status == MR_OK && i < count; i++) {
        const mr_array *value = mr_tensor_map_find(&noise.references, layers[i].name);
        if (value->kind == MR_DENSE)
            layers[i].noise =
                noise_within(&noise, layers[i].name, -1, value, 0, mr_mask_threshold(value))
                    .largest;
    }
    clear(&noise);
    return status;
}

static double changed_share(const mr_array *run, const mr_array *value)
{
    const mr_comparison c = mr_compare(run, value, (mr_bounds){0});
    return c.verdict == MR_OTHER_FORM ? 1
           : c.differing              ? (double)c.differing / (double)c.compared
                                      : 0;
}

/* The largest share of a tensor that is noise in any of the runs. */
static double share_of(const mr_tensor *tensor, const mr_tensor_map *reference,
                       const mr_tensor_map *runs)
{
    const mr_array *value = tensor ? mr_tensor_map_find(reference, tensor->name) : NULL;
    double share = 0;
    for (size_t i = 0; value && value->kind == MR_DENSE && i < SIZE_RUNS; i++) {
        const mr_array *run = mr_tensor_map_find(&runs[i], tensor->name);
        if (run)
            share = fmax(share, is_discrete(tensor, value->dtype)
                                    ? changed_share(run, value)
                                    : fmin(mr_relative_deviation(run, value), 1));
    }
    return share;
}

/* Follows the noisiest operands back from a tensor, to where that share grows most. */
static const mr_node *amplifier_of(const mr_tensor *tensor, const mr_noise *noise,
                                   const mr_tensor_map *reference, const mr_tensor_map *runs)
{
    const mr_node *amplifier = tensor->producer;
    double most = 0;
    for (double share = share_of(tensor, reference, runs); tensor && tensor->producer;) {
        const mr_node *node = tensor->producer;
        const double least = mr_relative_error(tensor->value.dtype, noise->precision);
        double before = 0;
        tensor = NULL;
        for (int k = 0; k < mr_node_read_count(node); k++) {
            const double operand = share_of(mr_node_read(node, k), reference, runs);
            tensor = operand > before ? mr_node_read(node, k) : tensor;
            before = fmax(before, operand);
        }
        const double growth = share / (before > 0 ? before : least);
        amplifier = growth > most ? node : amplifier;
        most = fmax(most, growth);
        share = before;
    }
    return amplifier;
}

/* The same runs again, keeping every tensor. NULL if there is no room for them. */
static mr_status find_amplifier(const mr_node **out, const mr_noise *noise, const mr_tensor *output,
                                mr_error *err)
{
    const mr_graph *graph = noise->graph;
    const mr_tensor **watch =
        (const mr_tensor **)calloc((size_t)graph->tensor_count, sizeof(void *));
    if (!watch)
        return mr_no_memory(err);
    mr_session_options options = noise->limits;
    options.watch = watch;
    for (int id = 0; id < graph->tensor_count; id++)
        if (graph->tensors[id]->block == graph->main && graph->tensors[id]->role == MR_ROLE_RESULT)
            watch[options.watch_count++] = graph->tensors[id];
    mr_tensor_map reference = {0};
    mr_tensor_map runs[SIZE_RUNS] = {0};
    const mr_status status = run_engine(&reference, runs, SIZE_RUNS, noise, options, NULL, err);
    *out = status == MR_OK ? amplifier_of(output, noise, &reference, runs) : NULL;
    mr_tensor_map_free(&reference);
    for (size_t i = 0; i < SIZE_RUNS; i++)
        mr_tensor_map_free(&runs[i]);
    free((void *)watch);
    return status == MR_LIMIT ? MR_OK : status;
}

/* As when a detector finds nothing. It may still give a count. */
static void doubt_emptiness(mr_text *out, const mr_noise *noise)
{
    const mr_block *main = noise->graph->main;
    const char *empty = NULL;
    for (int slot = main->output_count - 1; slot >= 0; slot--) {
        const mr_array *value = mr_tensor_map_find(&noise->references, main->outputs[slot]->name);
        if (value->kind != MR_DENSE || mr_shape_count(&value->shape) > 1)
            return;
        empty = mr_shape_count(&value->shape) == 0 ? main->outputs[slot]->name : empty;
    }
    if (empty)
        mr_text_format(out, "a pass means little: output %s is empty for these inputs\n", empty);
}

mr_status mr_noise_add_doubts(mr_text *out, const mr_noise *noise, mr_error *err)
{
    const mr_block *main = noise->graph->main;
    const mr_tensor *noisiest = NULL;
    double most = DOUBTFUL_SHARE;
    doubt_emptiness(out, noise);
    for (int slot = 0; slot < main->output_count; slot++) {
        const mr_tensor *output = main->outputs[slot];
        const mr_array *value = mr_tensor_map_find(&noise->references, output->name);
        if (value->kind != MR_DENSE || mr_shape_count(&value->shape) == 0)
            continue;
        if (mr_deviation_within(value, value, 0, (double)INFINITY).count == 0)
            mr_text_format(out, "a pass means little: output %s has no finite value\n",
                           output->name);
        const double share = share_of(output, &noise->references, noise->runs);
        noisiest = share >= most ? output : noisiest;
        most = fmax(most, share);
    }
    if (!noisiest)
        return MR_OK;
    const mr_node *amplifier = NULL;
    MR_TRY(find_amplifier(&amplifier, noise, noisiest, err));
    mr_text_format(out,
                   "a pass means little: rounding alone moves output %s by %.0f%%%s of its size",
                   noisiest->name, 100 * most, most < 1 ? "" : " or more");
    if (amplifier)
        mr_text_format(out, "; %s (%s) amplifies it most", mr_node_label(amplifier), amplifier->op);
    mr_text_add(out, "\n");
    return MR_OK;
}
