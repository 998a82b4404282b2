/* Layers are fetched and produced only once the outputs have failed, so a passing case costs the
 * same with them as without, and looking at them cannot make a failure go away. */
#include "verify/cases/verify.h"

#include <math.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/op/random.h"
#include "verify/cases/verifier.h"
#include "verify/noise/layers.h"

static mr_status load(mr_tensor_map *out, const verifier *v, mr_part part, mr_error *err)
{
    mr_tensor_map_free(out);
    return mr_sample_load(out, v->loaded->store, v->recording->id, v->sample, part, err);
}

/* The reference's, unless they are loaded already. */
static mr_status load_inputs(verifier *v, mr_error *err)
{
    return v->inputs.count > 0
               ? MR_OK
               : mr_series_inputs(&v->inputs, v->series, v->sample, &v->expected_before, err);
}

static const mr_tensor_map *producer_inputs(const verifier *v)
{
    return v->series->state_count > 0 && v->sample > 0 ? &v->own_inputs : &v->inputs;
}

static mr_tolerance tolerance_in_force(const verifier *v)
{
    mr_tolerance tolerance = v->recording->tolerance;
    mr_tolerance_change(&tolerance, &v->options->tolerance);
    return tolerance;
}

static mr_status check(mr_checked_array *out, const verifier *v, const char *name,
                       const mr_array *actual, const mr_array *expected, mr_error *err)
{
    const mr_dtype dtype = mr_element_dtype(expected);
    mr_tolerance tolerance = v->recording->tolerance;
    tolerance.precision = tolerance_in_force(v).precision;
    mr_bounds bounds = mr_bounds_for(dtype, &tolerance);
    bounds = mr_bounds_with(bounds, dtype, mr_output_tolerance_find(v->recording, name));
    bounds = mr_bounds_with(bounds, dtype, &v->options->tolerance);
    bounds.bits = v->options->exact;
    if (!out->name || strcmp(out->name, name) != 0)
        out->name = mr_arena_string(v->arena, name);
    out->comparison = mr_compare(actual, expected, bounds);
    return out->name ? MR_OK : mr_no_memory(err);
}

static mr_status check_outputs(verifier *v, mr_error *err)
{
    mr_outcome *outcome = v->outcome;
    if (outcome->output_count != v->expected.count)
        outcome->outputs = mr_arena_alloc(v->arena, v->expected.count, sizeof *outcome->outputs);
    outcome->output_count = 0;
    if (!outcome->outputs)
        return mr_no_memory(err);
    outcome->passed = true;
    for (size_t i = 0; i < v->expected.count; i++) {
        const mr_named_array *item = &v->expected.items[i];
        mr_checked_array *checked = &outcome->outputs[outcome->output_count++];
        MR_TRY(check(checked, v, item->name, mr_tensor_map_find(&v->actual, item->name),
                     &item->array, err));
        const mr_comparison *c = &checked->comparison;
        outcome->passed &= c->verdict == MR_MATCHES;
        if ((c->verdict == MR_MATCHES || c->verdict == MR_OTHER_VALUES) &&
            c->max_error > outcome->max_error)
            outcome->max_error = c->max_error;
    }
    const mr_block *main = v->loaded->graph->main;
    for (int i = 0; v->sample == 0 && i < main->output_count; i++)
        if (!mr_tensor_map_find(&v->expected, main->outputs[i]->name))
            mr_notice(v->options->observer, "%s: case '%s' has no reference for output '%s'",
                      v->loaded->label, v->recording->name, main->outputs[i]->name);
    return MR_OK;
}

static bool fails_case_alone(mr_status status)
{
    return status == MR_INVALID || status == MR_LIMIT;
}

/* An output that has a tolerance of its own keeps it. */
static void adopt(verifier *v, const mr_comparison *measured)
{
    mr_outcome *outcome = v->outcome;
    outcome->passed = true;
    for (size_t i = 0; i < outcome->output_count; i++) {
        mr_checked_array *output = &outcome->outputs[i];
        const mr_tolerance *own = mr_output_tolerance_find(v->recording, output->name);
        if (!own->has_rtol && !own->has_atol)
            output->comparison = measured[i];
        outcome->passed &= output->comparison.verdict == MR_MATCHES;
    }
}

/* A step that is right when it is run again on the reference's state has no node to blame. */
static mr_status examine_step(mr_judgement *judgement, mr_text *notes, const mr_judge_job *job,
                              const mr_noise *noise, mr_dtype narrower, mr_error *err)
{
    const verifier *v = job->examiner_context;
    mr_tensor_map again = {0};
    mr_status status = MR_INVALID;
    if (v->series->state_count > 0 && v->sample > 0 && judgement->verdict != MR_ROUNDING)
        status = v->producer->produce(&again, v->producer, job->inputs, (mr_watch){0}, err);
    const bool is_right =
        status == MR_OK && mr_worst_ratio(NULL, noise, &again, job->expected) <= MR_NOISE_LIMIT;
    mr_tensor_map_free(&again);
    if (status != MR_OK && !fails_case_alone(status))
        return status;
    if (is_right) {
        judgement->verdict = MR_WRONG;
        mr_text_add(notes, "run again on the reference's state, this step is right, so the runtime "
                           "lost or changed its state, or its errors add up\n");
        return MR_OK;
    }
    mr_judge_job whole = *job;
    whole.examiner_context = v->options->examiner_context;
    return v->options->examine(judgement, notes, &whole, noise, narrower, err);
}

/* Under a fixed tolerance the verdict is only advice, so only a failure costs more runs of the
 * producer, and it is left out if the engine cannot give it. */
static mr_status judge(verifier *v, mr_error *err)
{
    mr_outcome *outcome = v->outcome;
    const mr_case_options *options = v->options;
    const mr_tolerance tolerance = tolerance_in_force(v);
    const bool measured = tolerance.kind == MR_TOLERANCE_MEASURED && !options->exact;
    outcome->measured = measured;
    if (!measured && outcome->passed && outcome->max_error <= 0)
        outcome->judgement.verdict = MR_IDENTICAL;
    if (!measured && outcome->passed && (outcome->max_error <= 0 || !options->judges_passes)) {
        mr_noise_free(v->noise.last);
        v->noise.last = NULL;
        return MR_OK;
    }
    /* An examiner runs parts of the first entry point, from fresh state. */
    mr_examiner *examine =
        options->examine && !v->series->stepped && !v->loaded->signature ? examine_step : NULL;
    const mr_judge_job job = {
        .loaded = v->loaded,
        .inputs = &v->inputs,
        .expected = &v->expected,
        .actual = &v->actual,
        .precision = tolerance.precision,
        .may_be_narrower = !v->producer->numerics,
        .says_doubts = measured && !v->has_doubts,
        .steps = mr_series_has_state(v->series) ? &v->noise : NULL,
        .limits = &options->limits,
        .examine = measured || (!outcome->passed && !options->runs_once) ? examine : NULL,
        .examiner_context = v,
        .arena = v->arena};
    mr_comparison *comparisons =
        mr_arena_alloc(&v->scratch, v->expected.count, sizeof *comparisons);
    if (!comparisons)
        return mr_no_memory(err);
    mr_status status = load_inputs(v, err);
    if (status == MR_OK)
        status = mr_judge(&outcome->judgement, comparisons, &job, err);
    if (status == MR_OK && measured)
        adopt(v, comparisons);
    outcome->unexamined = examine && !job.examine && outcome->judgement.verdict > MR_ROUNDING;
    return !measured && (fails_case_alone(status) || status == MR_UNSUPPORTED) ? MR_OK : status;
}

/* A version in another precision has its layers in other types, which is not what went wrong. */
static const mr_array *in_type_of(verifier *v, const mr_array *layer, const mr_array *reference)
{
    if (layer->kind != MR_DENSE || reference->kind != MR_DENSE ||
        layer->dtype == reference->dtype || !mr_dtype_in(layer->dtype, MR_FLOATS) ||
        !mr_dtype_in(reference->dtype, MR_FLOATS))
        return layer;
    mr_array converted = {.dtype = reference->dtype, .shape = layer->shape};
    converted.data = mr_arena_buffer(&v->scratch, (size_t)mr_array_bytes(&converted), 1);
    if (!converted.data)
        return NULL;
    mr_convert(converted.data, converted.dtype, layer->data, layer->dtype,
               mr_shape_count(&layer->shape));
    return mr_arena_copy(&v->scratch, &converted, sizeof converted);
}

/* One side's layers are the engine's own, and it is run on those of the other. */
static mr_status blame_layer(verifier *v, bool has_all, mr_error *err)
{
    mr_outcome *outcome = v->outcome;
    const bool by_engine = mr_producer_session(v->producer) != NULL;
    if (!outcome->divergence || outcome->judgement.culprit || v->producer->step > 0 ||
        outcome->judgement.verdict != MR_WRONG ||
        (!by_engine && (v->producer->numerics || !has_all)))
        return MR_OK;
    const mr_node *node = NULL;
    const mr_status status =
        mr_blame_by_layers(&node, v->loaded->graph, &v->inputs,
                           by_engine ? &v->expected : &v->actual, &v->options->limits, err);
    if (status != MR_OK || !node)
        return fails_case_alone(status) ? MR_OK : status;
    mr_judgement *judgement = &outcome->judgement;
    judgement->culprit = mr_arena_string(v->arena, mr_node_label(node));
    judgement->notes = mr_arena_format(
        v->arena, "%sculprit: %s (%s) adds most error of its own, on the same operands\n",
        judgement->notes ? judgement->notes : "", mr_node_label(node), node->op);
    if (mr_graph_find_tensor(v->loaded->graph, outcome->divergence->name)->producer != node)
        outcome->diverging_node = NULL;
    return judgement->culprit && judgement->notes ? MR_OK : mr_no_memory(err);
}

/* The noise stays unknown if the engine cannot run the model, or has no room for all its layers. */
static mr_status gauge_layers(verifier *v, const mr_checked_array *layers, size_t count,
                              mr_error *err)
{
    mr_layer_error *items = mr_arena_alloc(v->arena, count, sizeof *items);
    if (!items)
        return mr_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const mr_comparison *c = &layers[i].comparison;
        const bool alike = c->verdict == MR_MATCHES || c->verdict == MR_OTHER_VALUES;
        items[i] = (mr_layer_error){layers[i].name, alike ? c->max_error : (double)INFINITY,
                                    (double)NAN, c->verdict != MR_MATCHES};
    }
    v->outcome->judgement.layers = (mr_layer_errors){.items = items, .count = count};
    if (v->outcome->judgement.verdict == MR_NOT_JUDGED)
        return MR_OK;
    const mr_status status =
        mr_noise_of_layers(items, count, v->loaded->graph, &v->inputs,
                           tolerance_in_force(v).precision, &v->options->limits, err);
    return fails_case_alone(status) ? MR_OK : status;
}

static mr_status check_layers(verifier *v, mr_error *err)
{
    mr_outcome *outcome = v->outcome;
    mr_watch watch;
    MR_TRY(mr_watch_layers(&watch, &v->scratch, v->loaded->graph, err));
    MR_TRY(load(&v->expected, v, MR_PART_LAYERS, err));
    /* Only the engine can be asked for more than it gave at first. */
    mr_status status = MR_OK;
    if (v->producer->numerics) {
        mr_tensor_map_free(&v->actual);
        status = v->producer->produce(&v->actual, v->producer, producer_inputs(v), watch, err);
    }
    if (status != MR_OK && fails_case_alone(status))
        mr_notice(v->options->observer, "the layers could not be compared: %s", err->message);
    if (status != MR_OK)
        return fails_case_alone(status) ? MR_OK : status;

    mr_checked_array *layers = mr_arena_alloc(v->arena, watch.count, sizeof *layers);
    size_t count = 0;
    if (!layers)
        return mr_no_memory(err);
    for (size_t i = 0; i < watch.count; i++) {
        const char *name = watch.tensors[i]->name;
        const mr_array *actual = mr_tensor_map_find(&v->actual, name);
        const mr_array *reference = mr_tensor_map_find(&v->expected, name);
        if (!actual || !reference)
            continue;
        mr_checked_array *layer = &layers[count++];
        const mr_array *array = in_type_of(v, actual, reference);
        MR_TRY(array ? check(layer, v, name, array, reference, err) : mr_no_memory(err));
        if (layer->comparison.verdict != MR_MATCHES && !outcome->divergence) {
            outcome->divergence = layer;
            const mr_node *node = watch.tensors[i]->producer;
            outcome->diverging_node = mr_arena_format(
                v->arena, "%s (%s, step %d)", mr_node_label(node), node->op, node->position);
            if (!outcome->diverging_node)
                return mr_no_memory(err);
        }
    }
    /* A producer that shows nothing but outputs has not shown where they began to differ. */
    if (count <= outcome->output_count && count < watch.count && count < v->expected.count) {
        outcome->divergence = NULL;
        outcome->diverging_node = NULL;
        return MR_OK;
    }
    if (outcome->judgement.layers.count == 0)
        MR_TRY(gauge_layers(v, layers, count, err));
    return blame_layer(v, count == watch.count, err);
}

static bool differs_by_rounding(const verifier *v)
{
    if (v->producer->numerics <= v->recording->numerics || v->outcome->error)
        return false;
    for (size_t i = 0; i < v->expected.count; i++) {
        const mr_named_array *item = &v->expected.items[i];
        const mr_bounds bounds = mr_bounds_for(mr_element_dtype(&item->array), &(mr_tolerance){0});
        const mr_array *actual = mr_tensor_map_find(&v->actual, item->name);
        if (mr_compare(actual, &item->array, bounds).verdict != MR_MATCHES)
            return false;
    }
    return true;
}

/* Says what has changed in the engine since it made the reference, if that can be the cause. */
static mr_status doubt_reference(verifier *v, mr_error *err)
{
    const mr_loaded_model *loaded = v->loaded;
    const mr_recording *recording = v->recording;
    const char *lines = "";
    for (int i = 0; lines && i < loaded->graph->node_count; i++) {
        const mr_op *op = mr_op_find(loaded->graph->nodes[i]);
        if (op && op->corrected_in > recording->numerics && !strstr(lines, op->corrected_for))
            lines = mr_arena_format(v->arena, "%s  numerics version %d corrected %s for %s\n",
                                    lines, op->corrected_in, op->name, op->corrected_for);
    }
    const bool rounding = differs_by_rounding(v);
    if (lines && !*lines && !rounding)
        return MR_OK;
    const char *options = mr_arena_format(
        v->arena, "--case %s%s%s%s%s", mr_shell_quote(recording->name).text,
        recording->layer_count ? " --layers" : "", loaded->hazard_count ? " --unverified" : "",
        *loaded->given_options ? " " : "", loaded->given_options);
    if (lines && options)
        v->outcome->doubt = mr_arena_format(
            v->arena, "%s numerics version %lld\n%sto replace it and keep its inputs: %s",
            rounding ? "the outputs match within the default tolerance, and the engine's rounding "
                       "has changed since it recorded the reference with"
                     : "the reference may be wrong: the engine recorded it with",
            (long long)recording->numerics, lines,
            mr_hint(loaded->store_path, "record", loaded->label, options).text);
    return v->outcome->doubt ? MR_OK : mr_no_memory(err);
}

/* An older reference that the engine still matches exactly is not worth a word. */
static mr_status compare_numerics(verifier *v, mr_error *err)
{
    const int64_t recorded = v->recording->numerics;
    const int own = v->producer->numerics;
    const bool exact = v->outcome->passed && v->outcome->max_error <= 0;
    if (recorded && own && (recorded > own || (recorded < own && !exact)))
        mr_notice(v->options->observer,
                  "%s: case '%s' was recorded with numerics version %lld and this engine has %d, "
                  "so results may differ",
                  v->loaded->label, v->recording->name, (long long)recorded, own);
    return recorded && !v->outcome->passed ? doubt_reference(v, err) : MR_OK;
}

static mr_status get_references(verifier *v, mr_error *err)
{
    mr_tensor_map_free(&v->inputs);
    mr_tensor_map_free(&v->expected_before);
    v->expected_before = v->expected;
    v->expected = (mr_tensor_map){0};
    if (v->session) {
        MR_TRY(load_inputs(v, err));
        if (!v->series->stepped)
            mr_tensor_map_free(&v->variables);
        const mr_status status =
            mr_session_step(&v->expected, v->session, &v->inputs, &v->variables, err);
        return status == MR_OK ? MR_OK
                               : mr_fail_in(err, status, "%s has no references", v->loaded->label);
    }
    MR_TRY(load(&v->expected, v, MR_PART_OUTPUTS, err));
    if (v->expected.count == 0)
        return mr_fail(err, MR_DAMAGED, "case '%s' has lost its outputs; see: %s",
                       v->recording->name, mr_hint(v->loaded->store_path, "fsck", NULL, NULL).text);
    return MR_OK;
}

static mr_status produce(verifier *v, mr_error *err)
{
    mr_producer *producer = v->producer;
    mr_tensor_map_free(&v->own_inputs);
    if (!producer->ignores_inputs)
        MR_TRY(load_inputs(v, err));
    if (!producer->ignores_inputs && producer_inputs(v) == &v->own_inputs)
        MR_TRY(mr_series_inputs(&v->own_inputs, v->series, v->sample, &v->actual, err));
    mr_tensor_map_free(&v->actual);
    mr_series_announce(v->series, producer, v->sample);
    producer->reference_numerics = (int)v->recording->numerics;
    return producer->produce(&v->actual, producer, producer_inputs(v), (mr_watch){0}, err);
}

mr_status mr_verifier_try_sample(verifier *v, mr_error *err)
{
    mr_outcome *outcome = v->outcome;
    outcome->passed = false;
    outcome->max_error = -1;
    outcome->judgement = (mr_judgement){0};
    mr_arena_reset(&v->scratch);
    MR_TRY(get_references(v, err));
    const mr_status status = produce(v, err);
    if (fails_case_alone(status)) {
        if (!v->producer->numerics && !v->producer->ignores_inputs)
            outcome->judgement =
                (mr_judgement){.verdict = MR_WRONG, .noise_ratio = (double)INFINITY};
        outcome->output_count = 0;
        outcome->error = mr_arena_string(v->arena, err->message);
        return outcome->error ? MR_OK : mr_no_memory(err);
    }
    MR_TRY(status);
    MR_TRY(check_outputs(v, err));
    return judge(v, err);
}

/* Only the engine draws the engine's numbers. */
static mr_status doubt_randomness(verifier *v, mr_error *err)
{
    const bool both_engine = v->producer->numerics && (v->session || v->recording->numerics);
    const mr_node *node = both_engine ? NULL : mr_graph_first_random(v->loaded->graph);
    if (!node)
        return MR_OK;
    v->outcome->doubt = mr_arena_format(
        v->arena,
        "node %s (%s) draws random numbers, and each runtime has its own, so this difference "
        "shows no fault unless the inputs turn that off",
        mr_node_label(node), node->op);
    return v->outcome->doubt ? MR_OK : mr_no_memory(err);
}

mr_status mr_verifier_explain(verifier *v, mr_error *err)
{
    const mr_outcome *outcome = v->outcome;
    MR_TRY(compare_numerics(v, err));
    if (!outcome->passed && !outcome->error && !outcome->doubt &&
        outcome->judgement.verdict != MR_ROUNDING)
        MR_TRY(doubt_randomness(v, err));
    return outcome->passed || outcome->error || v->recording->layer_count == 0
               ? MR_OK
               : check_layers(v, err);
}
