/* Layers are fetched and produced only once the outputs have failed, so a passing case costs the
 * same with them as without, and looking at them cannot make a failure go away. */
#include "verify/cases/verify.h"

#include <string.h>

#include "engine/op/op.h"
#include "verify/arrays/inputs.h"

typedef struct verifier {
    mr_outcome *outcome;
    mr_arena *arena;
    const mr_loaded_model *loaded;
    const mr_recording *recording;
    mr_producer *producer;
    const mr_case_options *options;
    mr_tensor_map inputs;
    mr_tensor_map expected;
    mr_tensor_map actual;
    mr_arena scratch;
} verifier;

static mr_status load(mr_tensor_map *out, const verifier *v, mr_part part, mr_error *err)
{
    mr_tensor_map_free(out);
    return mr_recording_load(out, v->loaded->store, v->recording->id, part, err);
}

static mr_status load_inputs(verifier *v, mr_error *err)
{
    if (v->producer->ignores_inputs)
        return MR_OK;
    mr_tensor_map stored = {0};
    mr_status status = load(&stored, v, MR_PART_INPUTS, err);
    if (status == MR_OK)
        status = mr_arrays_fit(&v->inputs, &stored, "the case", v->loaded->graph, MR_INPUTS,
                               v->options->observer, err);
    mr_tensor_map_free(&stored);
    return status;
}

static mr_status check(mr_checked_array *out, const verifier *v, const char *name,
                       const mr_array *actual, const mr_array *expected, mr_error *err)
{
    const mr_dtype dtype = mr_element_dtype(expected);
    mr_bounds bounds = mr_bounds_for(dtype, &v->recording->tolerance);
    bounds = mr_bounds_with(bounds, dtype, mr_output_tolerance_find(v->recording, name));
    bounds = mr_bounds_with(bounds, dtype, &v->options->tolerance);
    bounds.bits = v->options->exact;
    *out =
        (mr_checked_array){mr_arena_string(v->arena, name), mr_compare(actual, expected, bounds)};
    return out->name ? MR_OK : mr_no_memory(err);
}

static mr_status check_outputs(verifier *v, mr_error *err)
{
    mr_outcome *outcome = v->outcome;
    outcome->outputs = mr_arena_alloc(v->arena, v->expected.count, sizeof *outcome->outputs);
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
    for (int i = 0; i < main->output_count; i++)
        if (!mr_tensor_map_find(&v->expected, main->outputs[i]->name))
            mr_notice(v->options->observer, "%s: case '%s' has no reference for output '%s'",
                      v->loaded->label, v->recording->name, main->outputs[i]->name);
    return MR_OK;
}

static bool fails_case_alone(mr_status status)
{
    return status == MR_INVALID || status == MR_LIMIT;
}

static mr_status check_layers(verifier *v, mr_error *err)
{
    mr_outcome *outcome = v->outcome;
    mr_watch watch;
    mr_map expected = {0};
    mr_map actual = {0};
    MR_TRY(mr_watch_layers(&watch, &v->scratch, v->loaded->graph, err));
    MR_TRY(load(&v->expected, v, MR_PART_LAYERS, err));
    /* Only the engine can be asked for more than it gave at first. */
    mr_status status = MR_OK;
    if (v->producer->numerics) {
        mr_tensor_map_free(&v->actual);
        status = v->producer->produce(&v->actual, v->producer, &v->inputs, watch, err);
    }
    if (status != MR_OK && fails_case_alone(status))
        mr_notice(v->options->observer, "the layers could not be compared: %s", err->message);
    if (status != MR_OK)
        return fails_case_alone(status) ? MR_OK : status;

    outcome->layers = mr_arena_alloc(v->arena, watch.count, sizeof *outcome->layers);
    if (!outcome->layers || !mr_tensor_map_index(&expected, &v->scratch, &v->expected) ||
        !mr_tensor_map_index(&actual, &v->scratch, &v->actual))
        return mr_no_memory(err);
    for (size_t i = 0; i < watch.count; i++) {
        const char *name = watch.tensors[i]->name;
        if (!mr_map_get(&actual, name) || !mr_map_get(&expected, name))
            continue;
        mr_checked_array *layer = &outcome->layers[outcome->layer_count++];
        MR_TRY(check(layer, v, name, mr_map_get(&actual, name), mr_map_get(&expected, name), err));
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
    if (outcome->layer_count <= outcome->output_count && outcome->layer_count < watch.count &&
        outcome->layer_count < v->expected.count) {
        outcome->divergence = NULL;
        outcome->diverging_node = NULL;
    }
    return MR_OK;
}

/* Names the operators of the graph that the engine got wrong when it made the reference. */
static mr_status doubt_reference(verifier *v, mr_error *err)
{
    const mr_graph *graph = v->loaded->graph;
    const char *lines = "";
    for (int i = 0; lines && i < graph->node_count; i++) {
        const mr_op *op = mr_op_find(graph->nodes[i]);
        if (op && op->corrected_in > v->recording->numerics && !strstr(lines, op->corrected_for))
            lines = mr_arena_format(v->arena, "%s  numerics version %d corrected %s for %s\n",
                                    lines, op->corrected_in, op->name, op->corrected_for);
    }
    if (lines && !*lines)
        return MR_OK;
    if (lines)
        v->outcome->doubt = mr_arena_format(
            v->arena,
            "the reference may be wrong: the engine recorded it with numerics version %lld\n%s"
            "to replace it and keep its inputs, run 'modelrepo record' on this version and case",
            (long long)v->recording->numerics, lines);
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

static mr_status verify(verifier *v, mr_error *err)
{
    MR_TRY(load(&v->expected, v, MR_PART_OUTPUTS, err));
    if (v->expected.count == 0)
        return mr_fail(err, MR_DAMAGED, "case '%s' has lost its outputs; see: %s",
                       v->recording->name, mr_hint(v->loaded->store_path, "fsck", NULL, NULL).text);
    mr_status status = load_inputs(v, err);
    if (status == MR_OK)
        status = v->producer->produce(&v->actual, v->producer, &v->inputs, (mr_watch){0}, err);
    if (fails_case_alone(status)) {
        v->outcome->error = mr_arena_string(v->arena, err->message);
        return v->outcome->error ? compare_numerics(v, err) : mr_no_memory(err);
    }
    MR_TRY(status);
    MR_TRY(check_outputs(v, err));
    MR_TRY(compare_numerics(v, err));
    return v->outcome->passed || v->recording->layer_count == 0 ? MR_OK : check_layers(v, err);
}

mr_status mr_verify_case(mr_outcome *out, mr_arena *arena, const mr_loaded_model *loaded,
                         const mr_recording *recording, mr_producer *producer,
                         const mr_case_options *options, mr_error *err)
{
    *out = (mr_outcome){.max_error = -1};
    verifier v = {.outcome = out,
                  .arena = arena,
                  .loaded = loaded,
                  .recording = recording,
                  .producer = producer,
                  .options = options};
    const mr_status status = verify(&v, err);
    mr_tensor_map_free(&v.inputs);
    mr_tensor_map_free(&v.expected);
    mr_tensor_map_free(&v.actual);
    mr_arena_free(&v.scratch);
    return status;
}

void mr_outcome_describe(mr_text *out, const mr_outcome *outcome)
{
    if (outcome->error)
        mr_text_format(out, "%s\n", outcome->error);
    for (size_t i = 0; i < outcome->output_count; i++) {
        if (outcome->outputs[i].comparison.verdict == MR_MATCHES)
            continue;
        mr_text_format(out, "output %s: ", outcome->outputs[i].name);
        mr_comparison_describe(out, &outcome->outputs[i].comparison);
        mr_text_add(out, "\n");
    }
    if (outcome->divergence) {

        mr_text_format(out, "first diverging tensor: %s, made by %s\n  ", outcome->divergence->name,
                       outcome->diverging_node);
        mr_comparison_describe(out, &outcome->divergence->comparison);
        mr_text_add(out, "\n");
    }
    if (outcome->doubt)
        mr_text_format(out, "%s\n", outcome->doubt);
}
