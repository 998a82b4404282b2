#include "verify/reduce/trial.h"

#include <math.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "engine/infer/infer.h"
#include "verify/arrays/compare.h"
#include "verify/rewrite/extract.h"

mr_status mr_trials_open_source(mr_trials *trials, mr_error *err)
{
    const mr_loaded_model *loaded = trials->loaded;
    return loaded->store
               ? mr_version_source(&trials->source, loaded->store, loaded->version.id, err)
               : MR_OK;
}

const mr_source *mr_trials_source(const mr_trials *trials)
{
    return trials->loaded->store ? &trials->source : &trials->loaded->source;
}

static mr_status run_engine(mr_trials *trials, const mr_tensor_map *inputs, mr_error *err)
{
    const mr_graph *graph = trials->loaded->graph;
    const mr_tensor **watch =
        mr_arena_alloc(&trials->arena, (size_t)graph->tensor_count, sizeof(mr_tensor *));
    if (!watch)
        return mr_no_memory(err);
    mr_session_options options = trials->limits;
    options.watch = watch;
    for (int id = 0; id < graph->tensor_count; id++)
        if (graph->tensors[id]->block == graph->main && graph->tensors[id]->role == MR_ROLE_RESULT)
            watch[options.watch_count++] = graph->tensors[id];

    mr_session *session = NULL;
    mr_status status = mr_session_new(&session, graph, &options, err);
    if (status == MR_OK)
        status = mr_session_run(&trials->values, session, inputs, err);
    mr_session_free(session);
    return status == MR_OK
               ? MR_OK
               : mr_fail_in(err, status, "the engine must supply the values at each cut");
}

mr_status mr_trials_learn(mr_trials *trials, const mr_tensor_map *inputs, mr_error *err)
{
    mr_tensor_map *values = &trials->values;
    MR_TRY(run_engine(trials, inputs, err));
    for (size_t i = 0; i < inputs->count; i++)
        MR_TRY(mr_tensor_map_add_copy(values, inputs->items[i].name, &inputs->items[i].array, err));
    for (size_t i = 0; i < values->count; i++)
        if (!mr_map_put(&trials->by_name, &trials->arena, values->items[i].name,
                        &values->items[i].array))
            return mr_no_memory(err);
    return MR_OK;
}

void mr_trials_free(mr_trials *trials)
{
    mr_source_close(&trials->source);
    mr_tensor_map_free(&trials->values);
    mr_arena_free(&trials->arena);
}

enum {
    READ_INSIDE = 1,
    READ_OUTSIDE = 2,
    IS_OUTPUT = 4
};

static void mark_uses(uint8_t *uses, const mr_block *main, const bool *kept)
{
    for (int i = 0; i < main->node_count; i++) {
        const mr_node *node = main->nodes[i];
        const uint8_t where = kept[node->position] ? READ_INSIDE : READ_OUTSIDE;
        for (int k = 0; k < mr_node_read_count(node); k++)
            if (mr_node_read(node, k))
                uses[mr_node_read(node, k)->id] |= where;
    }
    for (int slot = 0; slot < main->output_count; slot++)
        uses[main->outputs[slot]->id] |= IS_OUTPUT;
}

/* Runtimes do not overwrite their outputs, so a tensor that the part itself reads becomes one only
 * if it was one already. Exposing it would hide the very bug that is being looked for. */
static mr_status extract(mr_graph **out, mr_arena *arena, const mr_graph *graph, const bool *kept,
                         mr_error *err)
{
    uint8_t *uses = mr_arena_alloc(arena, (size_t)graph->tensor_count, 1);
    const mr_tensor **to = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(mr_tensor *));
    if (!uses || !to)
        return mr_no_memory(err);
    mark_uses(uses, graph->main, kept);
    mr_cut cut = {.to = to, .nodes = kept};
    for (int i = 0; i < graph->main->node_count; i++) {
        const mr_node *node = graph->main->nodes[i];
        bool used = false;
        for (int slot = node->output_count - 1; kept[node->position] && slot >= 0; slot--)
            used |= node->outputs[slot] && uses[node->outputs[slot]->id];
        for (int slot = 0; kept[node->position] && slot < node->output_count; slot++) {
            const mr_tensor *result = node->outputs[slot];
            if (result &&
                (!used || uses[result->id] == READ_OUTSIDE || uses[result->id] & IS_OUTPUT))
                to[cut.to_count++] = result;
        }
    }
    return mr_extract_graph(out, graph, &cut, err);
}

/* Small runtimes need static shapes, so an input that only holds a shape becomes a constant. */
static bool should_be_constant(const mr_tensor *input, const mr_graph *whole)
{
    const mr_tensor *original = mr_graph_find_tensor(whole, input->name);
    return original && original->role == MR_ROLE_RESULT && original->value.data &&
           original->value.kind == MR_DENSE;
}

static mr_status lend(mr_tensor_map *to, const mr_trials *trials, const char *name, mr_error *err)
{
    const mr_array *value = mr_map_get(&trials->by_name, name);
    if (!value)
        return mr_fail(err, MR_UNSUPPORTED, "the engine gave no value for '%s'", name);
    mr_array lent = *value;
    lent.owned = false;
    return mr_tensor_map_add(to, name, &lent, err);
}

static mr_status feed(mr_part_model *part, const mr_trials *trials, mr_error *err)
{
    mr_graph *graph = part->graph;
    mr_block *main = graph->main;
    int input_count = 0;
    for (int i = 0; i < main->input_count; i++) {
        mr_tensor *input = main->inputs[i];
        const mr_array *value = mr_map_get(&trials->by_name, input->name);
        if (value && should_be_constant(input, trials->loaded->graph)) {
            const mr_weight weight = {.size_bytes = mr_array_bytes(value), .memory = value->data};
            MR_TRY(mr_graph_set_weight(graph, input, value->dtype, &value->shape, &weight, err));
            continue;
        }
        MR_TRY(lend(&part->inputs, trials, input->name, err));
        if (value && value->kind == MR_DENSE && !input->value.optional &&
            !mr_graph_declare(graph, input, value))
            return mr_no_memory(err);
        main->inputs[input_count++] = input;
    }
    main->input_count = input_count;
    for (int i = 0; i < main->output_count; i++)
        MR_TRY(lend(&part->expected, trials, main->outputs[i]->name, err));
    MR_TRY(mr_graph_finish(graph, err));
    return mr_graph_infer(graph, err);
}

mr_status mr_part_cut(mr_part_model *out, const mr_trials *trials, const bool *kept, mr_error *err)
{
    *out = (mr_part_model){0};
    mr_arena arena = {0};
    const mr_status status = extract(&out->graph, &arena, trials->loaded->graph, kept, err);
    mr_arena_free(&arena);
    return status == MR_OK ? feed(out, trials, err) : status;
}

void mr_part_free(mr_part_model *part)
{
    mr_noise_free(part->noise);
    part->noise = NULL;
    mr_graph_free(part->graph);
    mr_tensor_map_free(&part->inputs);
    mr_tensor_map_free(&part->expected);
    mr_tensor_map_free(&part->actual);
    part->graph = NULL;
}

static bool is_model_output(const mr_graph *graph, const char *name)
{
    for (int slot = 0; slot < graph->main->output_count; slot++)
        if (strcmp(graph->main->outputs[slot]->name, name) == 0)
            return true;
    return false;
}

/* A case's tolerance was chosen for the model's outputs. Inner tensors have other magnitudes, and
 * rounding in them must not be taken for the failure, so their atol grows with their values. */
static mr_bounds bounds_for(const mr_trials *trials, const mr_named_array *expected)
{
    const mr_array *array = &expected->array;
    mr_bounds bounds = mr_bounds_for(mr_element_dtype(array), &trials->tolerance);
    if (array->kind != MR_DENSE || !mr_dtype_is_float(array->dtype) ||
        is_model_output(trials->loaded->graph, expected->name))
        return bounds;
    double largest = 1;
    for (int64_t i = mr_shape_count(&array->shape) - 1; i >= 0; i--) {
        const double size = fabs(mr_get_double(array->data, array->dtype, i));
        largest = isfinite(size) && size > largest ? size : largest;
    }
    bounds.atol = fmax(bounds.atol, mr_bounds_for(array->dtype, &(mr_tolerance){0}).atol * largest);
    return bounds;
}

static void set_symptom(mr_part_model *part, const char *name, const mr_comparison *comparison)
{
    mr_text text = {0};
    mr_comparison_describe(&text, comparison);
    mr_error_set(&part->symptom, "%s: %s", name, mr_text_string(&text));
    mr_text_free(&text);
}

mr_status mr_part_only_rounds(bool *out, mr_part_model *part, const mr_trials *trials,
                              mr_error *err)
{
    if (!part->noise)
        MR_TRY(mr_noise_measure(&part->noise, part->graph, &part->inputs,
                                trials->tolerance.precision, &trials->limits, err));
    mr_noise_untie(part->noise, &part->actual, &part->expected);
    *out = true;
    for (size_t i = 0; *out && i < part->expected.count; i++) {
        const mr_named_array *expected = &part->expected.items[i];
        mr_comparison comparison;
        *out = mr_noise_compare(&comparison, part->noise, expected->name,
                                mr_tensor_map_find(&part->actual, expected->name),
                                &expected->array) <= MR_NOISE_LIMIT;
        if (!*out)
            set_symptom(part, expected->name, &comparison);
    }
    return MR_OK;
}

static mr_trial_end compare(const mr_trials *trials, mr_part_model *part)
{
    for (size_t i = 0; i < part->expected.count; i++) {
        const mr_named_array *expected = &part->expected.items[i];
        const mr_comparison comparison =
            mr_compare(mr_tensor_map_find(&part->actual, expected->name), &expected->array,
                       bounds_for(trials, expected));
        if (comparison.verdict == MR_MATCHES)
            continue;
        set_symptom(part, expected->name, &comparison);
        return MR_TRIAL_WRONG;
    }
    return MR_TRIAL_RIGHT;
}

mr_status mr_part_run(mr_trial_end *out, mr_trials *trials, mr_part_model *part,
                      const mr_graph *graph, const mr_target *target, mr_error *err)
{
    static const char *const words[] = {[MR_TRIAL_RIGHT] = "right",
                                        [MR_TRIAL_WRONG] = "wrong outputs",
                                        [MR_TRIAL_BROKE] = "the runner failed"};
    mr_tensor_map_free(&part->actual);
    const mr_status status = mr_runner_run_graph(&part->actual, trials->runner, graph, target,
                                                 mr_trials_source(trials), &part->inputs, err);
    if (status != MR_OK && status != MR_INVALID)
        return status;
    if (status == MR_INVALID)
        part->symptom = *err;
    *out = status == MR_OK ? compare(trials, part) : MR_TRIAL_BROKE;
    if (status == MR_OK && trials->tolerance.kind == MR_TOLERANCE_MEASURED) {
        bool right = false;
        MR_TRY(mr_part_only_rounds(&right, part, trials, err));
        *out = right ? MR_TRIAL_RIGHT : MR_TRIAL_WRONG;
    }
    trials->ever_ran |= status == MR_OK;
    const int count = part->graph->main->node_count;
    mr_notice(trials->observer, "run %d: %d node%s%s: %s", ++trials->run_count, count,
              count == 1 ? "" : "s", graph == part->graph ? "" : " and a copy", words[*out]);
    return MR_OK;
}

mr_status mr_trial_fails(bool *out, mr_trials *trials, const bool *kept, mr_error *err)
{
    mr_part_model part;
    mr_status status = mr_part_cut(&part, trials, kept, err);
    *out = false;
    for (int attempt = 0; status == MR_OK && !*out && attempt < trials->attempts; attempt++) {
        mr_trial_end outcome = MR_TRIAL_RIGHT;
        status = mr_part_run(&outcome, trials, &part, part.graph, trials->loaded->target, err);
        *out = outcome == trials->sought;
    }
    mr_part_free(&part);
    return status;
}
