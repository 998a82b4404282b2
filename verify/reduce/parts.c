#include "verify/reduce/parts.h"

#include <math.h>
#include <string.h>

#include "verify/noise/gross.h"
#include "verify/noise/perturb.h"
#include "verify/trial/edit.h"

enum {
    NO_PART = -1
};

/* An output counts as two reads, so that it is never fused away. */
static void count_reads(int *reads, bool *is_output, const mr_block *main)
{
    for (int i = 0; i < main->node_count; i++)
        for (int k = 0; k < mr_node_read_count(main->nodes[i]); k++)
            if (mr_node_read(main->nodes[i], k))
                reads[mr_node_read(main->nodes[i], k)->id]++;
    for (int slot = 0; slot < main->output_count; slot++) {
        reads[main->outputs[slot]->id] += 2;
        is_output[main->outputs[slot]->id] = true;
    }
}

static void place(mr_parts *p, const mr_node *node, const int *reads, const bool *is_output)
{
    mr_layer_facts *f = mr_facts_of(p, node);
    *f = (mr_layer_facts){.constant = true, .head = node, .part = NO_PART};
    int variables = 0;
    for (int k = 0; k < mr_node_read_count(node); k++) {
        const mr_tensor *read = mr_node_read(node, k);
        if (!read || read->role == MR_ROLE_CONSTANT)
            continue;
        const mr_layer_facts *from = read->producer ? mr_facts_of(p, read->producer) : NULL;
        variables += !from || !from->constant;
        if (from)
            f->barred |= from->auxiliary ? from->barred : 1U << mr_facts_of(p, from->head)->part;
    }
    f->constant = variables == 0;
    f->auxiliary = f->constant || mr_node_dequantises(node) ||
                   (node->output_count == 1 && node->outputs[0] &&
                    node->outputs[0]->value.dtype == MR_COMPLEX64);
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] && node->outputs[slot]->role == MR_ROLE_RESULT &&
            is_output[node->outputs[slot]->id])
            f->auxiliary = f->constant = false;
    if (f->auxiliary)
        return;
    const mr_tensor *real = mr_node_quantises(node) ? node->inputs[0] : NULL;
    if (real && real->producer && variables == 1 && node->output_count == 1 &&
        reads[real->id] == 1 && mr_is_head(p, real->producer)) {
        f->head = real->producer;
        return;
    }
    for (f->part = 0; f->part < MR_MAX_PARTS - 1 && f->barred >> f->part & 1;)
        f->part++;
    p->part_count = f->part < p->part_count ? p->part_count : f->part + 1;
}

static mr_status plan_parts(mr_parts *p, mr_error *err)
{
    const mr_graph *graph = p->job->loaded->graph;
    mr_arena *arena = &p->arena;
    int *reads = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(int));
    bool *is_output = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(bool));
    p->nodes = mr_arena_alloc(arena, (size_t)graph->node_count, sizeof(mr_layer_facts));
    if (!reads || !is_output || !p->nodes)
        return mr_no_memory(err);
    count_reads(reads, is_output, p->main);
    for (int i = 0; i < p->main->node_count; i++)
        place(p, p->main->nodes[i], reads, is_output);
    return MR_OK;
}

/* Takes the failure of one part, which says nothing of the others. */
static mr_status give_up_part(mr_parts *p, int index, mr_status status, const mr_error *err)
{
    mr_trial_free(p->parts[index]);
    p->parts[index] = NULL;
    if (status != MR_INVALID && status != MR_UNSUPPORTED)
        return status;
    p->refusal = *err;
    char *said = strstr(p->refusal.message, "; it said:\n");
    if (said)
        *said = '\0';
    return MR_OK;
}

/* Leaves the part NULL if it cannot be written, or the runtime does not run it. */
static mr_status run_part(mr_parts *p, int index, mr_error *err)
{
    bool *kept = mr_arena_alloc(&p->arena, (size_t)p->job->loaded->graph->node_count, sizeof(bool));
    if (!kept)
        return mr_no_memory(err);
    for (int i = p->main->node_count - 1; i >= 0; i--) {
        const mr_node *node = p->main->nodes[i];
        kept[node->position] |= mr_facts_of(p, mr_facts_of(p, node)->head)->part == index;
        for (int k = 0; kept[node->position] && k < mr_node_read_count(node); k++) {
            const mr_node *from = mr_node_read(node, k) ? mr_node_read(node, k)->producer : NULL;
            if (from && mr_facts_of(p, from)->auxiliary)
                kept[from->position] = true;
        }
    }
    const mr_loaded_model *loaded = p->job->loaded;
    mr_trial *part = NULL;
    mr_trial_free(p->parts[index]);
    p->parts[index] = NULL;
    mr_status status = mr_trial_cut(&part, p->whole, kept, err);
    if (status == MR_OK)
        status =
            mr_runner_run_graph(&part->actual, &p->runner, part->graph, loaded->target,
                                loaded->store ? &p->source : &loaded->source, &part->inputs, err);
    p->parts[index] = part;
    return status == MR_OK ? MR_OK : give_up_part(p, index, status, err);
}

/* A mask is often float32's least value, which a half type cannot hold. Any large negative
 * value masks as well, and converters choose from -10000 to minus infinity. */
static void excuse_masks(mr_trial *part)
{
    for (size_t k = 0; k < part->actual.count; k++) {
        mr_array *actual = &part->actual.items[k].array;
        const mr_array *expected = mr_tensor_map_find(&part->expected, part->actual.items[k].name);
        if (!expected || expected->kind != MR_DENSE || actual->kind != MR_DENSE ||
            expected->dtype != MR_F32 || actual->dtype != MR_F32 ||
            !mr_shape_same(&actual->shape, &expected->shape))
            continue;
        float *got = actual->data;
        const float *wanted = expected->data;
        for (int64_t i = mr_shape_count(&actual->shape) - 1; i >= 0; i--)
            if (wanted[i] <= -1e9F && got[i] <= -9e3F)
                got[i] = wanted[i];
    }
}

/* Sets the ratios of a part's layers. */
static mr_status judge_part(mr_parts *p, int index, mr_dtype precision, mr_error *err)
{
    mr_trial *part = p->parts[index];
    mr_noise *noise = NULL;
    if (!part)
        return MR_OK;
    const mr_status status =
        mr_noise_measure(&noise, part->graph, &part->inputs, precision, p->job->limits, err);
    if (status != MR_OK)
        return give_up_part(p, index, status, err);
    mr_noise_untie(noise, &part->actual, &part->expected);
    if (mr_dtype_in(precision, MR_HALVES))
        excuse_masks(part);
    for (int i = 0; i < p->main->node_count; i++) {
        const mr_node *node = p->main->nodes[i];
        mr_layer_facts *head = mr_facts_of(p, mr_facts_of(p, node)->head);
        if (head->part != index)
            continue;
        head->checked = true;
        if (mr_is_head(p, node))
            head->ratio = head->grossness = 0;
        for (int slot = 0; slot < node->output_count; slot++) {
            const char *name = node->outputs[slot] ? node->outputs[slot]->name : NULL;
            const mr_array *expected = name ? mr_tensor_map_find(&part->expected, name) : NULL;
            if (!expected)
                continue;
            const mr_array *actual = mr_tensor_map_find(&part->actual, name);
            mr_comparison unused;
            const double ratio = mr_noise_compare(&unused, noise, name, actual, expected);
            if (ratio > MR_NOISE_LIMIT)
                head->grossness =
                    fmax(head->grossness, mr_grossness(node->outputs[slot], actual, expected));
            if (ratio < head->ratio)
                continue;
            head->ratio = ratio;
            head->largest.fails = ratio > MR_NOISE_LIMIT;
            mr_noise_gauge(&head->largest, noise, name, actual, expected);
        }
    }
    mr_noise_free(noise);
    return MR_OK;
}

/* Moves the layers of a part that did not run into two new ones. */
static void halve(mr_parts *p, int index)
{
    int count = 0;
    for (int i = 0; i < p->main->node_count; i++)
        count += mr_facts_of(p, p->main->nodes[i])->part == index;
    if (count < 2 || p->part_count + 2 > MR_MAX_PARTS)
        return;
    for (int i = 0, moved = 0; i < p->main->node_count; i++)
        if (mr_facts_of(p, p->main->nodes[i])->part == index)
            mr_facts_of(p, p->main->nodes[i])->part = p->part_count + (moved++ >= count / 2);
    p->part_count += 2;
}

mr_status mr_parts_judge(mr_parts *p, mr_dtype precision, mr_error *err)
{
    for (int i = 0; i < p->part_count; i++)
        MR_TRY(judge_part(p, i, precision, err));
    return MR_OK;
}

mr_status mr_parts_run_apart(mr_parts *p, const mr_node *node, const mr_node *other,
                             mr_dtype precision, mr_error *err)
{
    other = other ? other : node;
    mr_facts_of(p, node)->part = mr_facts_of(p, other)->part = MR_ALONE;
    MR_TRY(run_part(p, MR_ALONE, err));
    MR_TRY(judge_part(p, MR_ALONE, precision, err));
    mr_facts_of(p, node)->part = mr_facts_of(p, other)->part = NO_PART;
    return MR_OK;
}

mr_status mr_parts_run(mr_parts *p, bool stops_at_time_out, mr_error *err)
{
    p->main = p->job->loaded->graph->main;
    p->runner.end = &p->end;
    if (!p->runner.residents && !p->runner.function.call && !strstr(p->runner.command, "{model}"))
        return mr_fail(err, MR_INVALID, "the runner's command has no {model}");
    const mr_loaded_model *loaded = p->job->loaded;
    if (loaded->store)
        MR_TRY(mr_version_source(&p->source, loaded->store, loaded->version.id, err));
    MR_TRY(mr_trial_new(&p->whole, loaded->graph, p->job->inputs, p->job->limits, err));
    MR_TRY(plan_parts(p, err));
    for (int i = 0; i < p->part_count && !(stops_at_time_out && p->end.timed_out); i++) {
        MR_TRY(run_part(p, i, err));
        if (!p->parts[i])
            halve(p, i);
    }
    return MR_OK;
}

void mr_parts_free(mr_parts *p)
{
    for (int i = 0; i <= MR_MAX_PARTS; i++)
        mr_trial_free(p->parts[i]);
    mr_trial_free(p->whole);
    mr_source_close(&p->source);
    mr_arena_free(&p->arena);
}
