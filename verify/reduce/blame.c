/* Every layer is run on the engine's values, so whatever error it shows is its own. Layers that do
 * not read each other can share a model, and a graph needs only two or three such parts.
 *
 * A layer is a node together with what a runtime fuses into it: the nodes that make its constants,
 * those that dequantise its operands, and the one that quantises its result. */
#include "verify/reduce/blame.h"

#include <math.h>
#include <string.h>

#include "verify/noise/perturb.h"
#include "verify/reduce/saturation.h"
#include "verify/trial/edit.h"

enum {
    MAX_PARTS = 16, /* with the halves of those that the runtime cannot run */
    MAX_PAIRS = 8,  /* of layers with a weight in common, that are run together */
    NO_PART = -1
};

/* For a layer to overturn a pass. Integer kernels that are one step off everywhere come to 8. */
static const double DOUBT_LIMIT = 10 * MR_NOISE_LIMIT;

/* By position, for the nodes of the main block. */
typedef struct node_facts {
    bool constant;
    bool auxiliary;      /* it comes along with each layer that reads it */
    const mr_node *head; /* of the layer whose result it quantises; else itself */
    uint32_t barred;     /* the parts that give what it reads, or for an auxiliary node hands on */
    int part;            /* of a head */
    bool checked;
    double ratio; /* of a head: its own error over its own noise */
    mr_layer_error largest;
} node_facts;

typedef struct blame {
    const mr_judge_job *job;
    const mr_block *main;
    const mr_runner *runner;
    double limit;     /* of a right layer's ratio */
    mr_source source; /* of a stored model */
    mr_trial *whole;
    node_facts *nodes;
    mr_trial *parts[MAX_PARTS + 1]; /* the last is for one layer alone, or a pair */
    int part_count;
    mr_error refusal; /* why a part did not run */
    mr_arena arena;
} blame;

static node_facts *facts_of(const blame *b, const mr_node *node)
{
    return &b->nodes[node->position];
}

static bool is_head(const blame *b, const mr_node *node)
{
    return !facts_of(b, node)->auxiliary && facts_of(b, node)->head == node;
}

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

static void place(blame *b, const mr_node *node, const int *reads, const bool *is_output)
{
    node_facts *f = facts_of(b, node);
    *f = (node_facts){.constant = true, .head = node, .part = NO_PART};
    int variables = 0;
    for (int k = 0; k < mr_node_read_count(node); k++) {
        const mr_tensor *read = mr_node_read(node, k);
        if (!read || read->role == MR_ROLE_CONSTANT)
            continue;
        const node_facts *from = read->producer ? facts_of(b, read->producer) : NULL;
        variables += !from || !from->constant;
        if (from)
            f->barred |= from->auxiliary ? from->barred : 1U << facts_of(b, from->head)->part;
    }
    f->constant = variables == 0;
    f->auxiliary = f->constant || mr_node_dequantises(node);
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] && node->outputs[slot]->role == MR_ROLE_RESULT &&
            is_output[node->outputs[slot]->id])
            f->auxiliary = f->constant = false;
    if (f->auxiliary)
        return;
    const mr_tensor *real = mr_node_quantises(node) ? node->inputs[0] : NULL;
    if (real && real->producer && variables == 1 && node->output_count == 1 &&
        reads[real->id] == 1 && is_head(b, real->producer)) {
        f->head = real->producer;
        return;
    }
    for (f->part = 0; f->part < MAX_PARTS - 1 && f->barred >> f->part & 1;)
        f->part++;
    b->part_count = f->part < b->part_count ? b->part_count : f->part + 1;
}

static mr_status plan_parts(blame *b, mr_error *err)
{
    const mr_graph *graph = b->job->loaded->graph;
    mr_arena *arena = &b->arena;
    int *reads = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(int));
    bool *is_output = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof(bool));
    b->nodes = mr_arena_alloc(arena, (size_t)graph->node_count, sizeof(node_facts));
    if (!reads || !is_output || !b->nodes)
        return mr_no_memory(err);
    count_reads(reads, is_output, b->main);
    for (int i = 0; i < b->main->node_count; i++)
        place(b, b->main->nodes[i], reads, is_output);
    return MR_OK;
}

/* Leaves the part NULL if it cannot be written, or the runtime does not run it. */
static mr_status run_part(blame *b, int index, mr_error *err)
{
    bool *kept = mr_arena_alloc(&b->arena, (size_t)b->job->loaded->graph->node_count, sizeof(bool));
    if (!kept)
        return mr_no_memory(err);
    for (int i = b->main->node_count - 1; i >= 0; i--) {
        const mr_node *node = b->main->nodes[i];
        kept[node->position] |= facts_of(b, facts_of(b, node)->head)->part == index;
        for (int k = 0; kept[node->position] && k < mr_node_read_count(node); k++) {
            const mr_node *from = mr_node_read(node, k) ? mr_node_read(node, k)->producer : NULL;
            if (from && facts_of(b, from)->auxiliary)
                kept[from->position] = true;
        }
    }
    const mr_loaded_model *loaded = b->job->loaded;
    mr_trial *part = NULL;
    mr_trial_free(b->parts[index]);
    b->parts[index] = NULL;
    mr_status status = mr_trial_cut(&part, b->whole, kept, err);
    if (status == MR_OK)
        status =
            mr_runner_run_graph(&part->actual, b->runner, part->graph, loaded->target,
                                loaded->store ? &b->source : &loaded->source, &part->inputs, err);
    if (status == MR_OK)
        b->parts[index] = part;
    else
        mr_trial_free(part);
    if (status != MR_INVALID && status != MR_UNSUPPORTED)
        return status;
    b->refusal = *err;
    return MR_OK;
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
static mr_status judge_part(blame *b, int index, mr_dtype precision, mr_error *err)
{
    mr_trial *part = b->parts[index];
    mr_noise *noise = NULL;
    if (!part)
        return MR_OK;
    MR_TRY(mr_noise_measure(&noise, part->graph, &part->inputs, precision, b->job->limits, err));
    mr_noise_untie(noise, &part->actual, &part->expected);
    if (mr_dtype_in(precision, MR_HALVES))
        excuse_masks(part);
    for (int i = 0; i < b->main->node_count; i++) {
        const mr_node *node = b->main->nodes[i];
        node_facts *head = facts_of(b, facts_of(b, node)->head);
        if (head->part != index)
            continue;
        head->checked = true;
        head->ratio = is_head(b, node) ? 0 : head->ratio;
        for (int slot = 0; slot < node->output_count; slot++) {
            const char *name = node->outputs[slot] ? node->outputs[slot]->name : NULL;
            const mr_array *expected = name ? mr_tensor_map_find(&part->expected, name) : NULL;
            if (!expected)
                continue;
            const mr_array *actual = mr_tensor_map_find(&part->actual, name);
            mr_comparison unused;
            const double ratio = mr_noise_compare(&unused, noise, name, actual, expected);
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
static void halve(blame *b, int index)
{
    int count = 0;
    for (int i = 0; i < b->main->node_count; i++)
        count += facts_of(b, b->main->nodes[i])->part == index;
    if (count < 2 || b->part_count + 2 > MAX_PARTS)
        return;
    for (int i = 0, moved = 0; i < b->main->node_count; i++)
        if (facts_of(b, b->main->nodes[i])->part == index)
            facts_of(b, b->main->nodes[i])->part = b->part_count + (moved++ >= count / 2);
    b->part_count += 2;
}

typedef struct tally {
    int layers;
    int unchecked;
    int faulty;
    int rounding; /* the checked layers that round */
    int sums;     /* those of them that are not element-wise */
    const mr_node *culprit;
} tally;

/* A wrong constant shows in each layer that reads it, so of like errors the first is taken. */
static tally count_faults(const blame *b)
{
    tally t = {0};
    double worst = 0;
    for (int i = b->main->node_count - 1; i >= 0; i--) {
        const mr_node *node = b->main->nodes[i];
        const node_facts *f = facts_of(b, node);
        if (!is_head(b, node))
            continue;
        t.layers++;
        t.unchecked += !f->checked;
        t.faulty += f->ratio > b->limit;
        t.rounding += f->checked && mr_node_rounds(node);
        t.sums += f->checked && mr_node_rounds(node) && !mr_node_has(node, MR_OP_ELEMENTWISE);
        if (f->ratio > b->limit && f->ratio >= worst / 2)
            t.culprit = node;
        worst = fmax(worst, f->ratio);
    }
    return t;
}

/* Some runtimes narrow only their convolutions and matrix products. */
static bool is_widespread(tally t)
{
    return t.faulty > 0 && (t.faulty >= t.rounding || (t.faulty > 1 && 4 * t.faulty >= t.sums));
}

static mr_status judge_parts(tally *out, blame *b, mr_dtype precision, mr_error *err)
{
    for (int i = 0; i < b->part_count; i++)
        MR_TRY(judge_part(b, i, precision, err));
    *out = count_faults(b);
    return MR_OK;
}

static mr_status keep_errors(mr_judgement *judgement, const blame *b, mr_error *err)
{
    mr_layer_errors *kept = &judgement->layers;
    *kept = (mr_layer_errors){.own = true};
    kept->items = mr_arena_alloc(b->job->arena, (size_t)b->main->node_count, sizeof *kept->items);
    if (!kept->items)
        return mr_no_memory(err);
    for (int i = 0; i < b->main->node_count; i++) {
        const mr_node *node = b->main->nodes[i];
        if (!facts_of(b, node)->checked)
            continue;
        mr_layer_error *item = &kept->items[kept->count++];
        *item = facts_of(b, node)->largest;
        if (!(item->name = mr_arena_string(b->job->arena, mr_node_label(node))))
            return mr_no_memory(err);
    }
    return MR_OK;
}

/* Gives a layer, and another if there is one, a model of their own, and judges them anew. */
static mr_status run_apart(blame *b, const mr_node *node, const mr_node *other, mr_dtype precision,
                           mr_error *err)
{
    other = other ? other : node;
    facts_of(b, node)->part = facts_of(b, other)->part = MAX_PARTS;
    MR_TRY(run_part(b, MAX_PARTS, err));
    MR_TRY(judge_part(b, MAX_PARTS, precision, err));
    facts_of(b, node)->part = facts_of(b, other)->part = NO_PART;
    return MR_OK;
}

/* The stored weight that an operand is, or is made from by transposing or dequantising; or NULL. */
static const mr_tensor *weight_behind(const blame *b, const mr_tensor *operand)
{
    while (operand && operand->producer && operand->producer->input_count > 0 &&
           facts_of(b, operand->producer)->constant)
        operand = operand->producer->inputs[0];
    if (!operand || operand->value.dtype == MR_I64)
        return NULL;
    return operand->role == MR_ROLE_CONSTANT ||
                   (operand->producer && facts_of(b, operand->producer)->constant)
               ? operand
               : NULL;
}

typedef struct pair {
    const mr_node *wrong; /* to begin with, the one that is tried as such */
    const mr_node *beside;
    const mr_tensor *weight;
} pair;

/* Keeps the pairs with the largest weights, in that order. The last place is spare. */
static void add_pair(pair *pairs, pair next)
{
    int at = MAX_PAIRS;
    for (int i = 0; i < MAX_PAIRS; i++)
        if (pairs[i].wrong == next.wrong && pairs[i].beside == next.beside)
            return;
    const int64_t size = mr_shape_count(&next.weight->value.shape);
    for (; at > 0 &&
           (!pairs[at - 1].weight || mr_shape_count(&pairs[at - 1].weight->value.shape) < size);
         at--)
        pairs[at] = pairs[at - 1];
    pairs[at] = next;
}

/* Pairs each reader of a weight with the suspect if there is one, else with its first reader. */
static mr_status list_pairs(pair *pairs, blame *b, const mr_node *suspect, mr_error *err)
{
    const mr_node **first = (const mr_node **)mr_arena_alloc(
        &b->arena, (size_t)b->job->loaded->graph->tensor_count, sizeof(mr_node *));
    if (!first)
        return mr_no_memory(err);
    for (int i = suspect ? -1 : 0; i < b->main->node_count; i++) {
        const mr_node *node = i < 0 ? suspect : b->main->nodes[i];
        for (int slot = 0; is_head(b, node) && slot < node->input_count; slot++) {
            const mr_tensor *weight = weight_behind(b, node->inputs[slot]);
            if (weight && !first[weight->id] && (!suspect || node == suspect))
                first[weight->id] = node;
            if (weight && first[weight->id] && first[weight->id] != node)
                add_pair(pairs, (pair){node, first[weight->id], weight});
        }
    }
    return MR_OK;
}

/* Of layers that are right alone, finds one that is wrong beside another with the same weight. */
static mr_status find_pair(pair *out, blame *b, const mr_node *suspect, mr_dtype precision,
                           mr_error *err)
{
    pair pairs[MAX_PAIRS + 1] = {0};
    *out = (pair){0};
    MR_TRY(list_pairs(pairs, b, suspect, err));
    for (const pair *p = pairs; !out->wrong && p < pairs + MAX_PAIRS && p->weight; p++) {
        facts_of(b, p->wrong)->ratio = facts_of(b, p->beside)->ratio = 0;
        MR_TRY(run_apart(b, p->wrong, p->beside, precision, err));
        if (facts_of(b, p->wrong)->ratio > MR_NOISE_LIMIT)
            *out = *p;
        else if (facts_of(b, p->beside)->ratio > MR_NOISE_LIMIT)
            *out = (pair){p->beside, p->wrong, p->weight};
    }
    return MR_OK;
}

static void point_to_reduce(mr_text *notes, const blame *b)
{
    const mr_runner *runner = b->runner;
    const mr_loaded_model *loaded = b->job->loaded;
    const char *store = loaded->store ? loaded->store_path : NULL;
    mr_text words = {0};
    mr_text_format(&words, "--%s %s%s%s", runner->adapter ? "runtime" : "runner",
                   mr_shell_quote(runner->command).text,
                   runner->residents && !runner->adapter ? " --resident" : "",
                   runner->io == MR_IO_PB    ? " --io pb"
                   : runner->io == MR_IO_RAW ? " --io raw"
                                             : "");
    for (size_t i = 0; i < runner->options.count; i++)
        mr_text_format(&words, " --runtime-option %s",
                       mr_shell_quote(runner->options.items[i]).text);
    if (b->job->precision != MR_DTYPE_UNKNOWN)
        mr_text_format(&words, " --precision %s", mr_dtype_name(b->job->precision));
    mr_text_format(&words, "%s -o bug", loaded->store ? " --tolerance measured" : "");
    mr_text_format(notes, "next, with the same inputs: %s\n",
                   mr_hint(store, "reduce", loaded->label, mr_text_string(&words)).text);
    if (runner->adapter && mr_target_is_built_in(runner->command)) {
        mr_text_clear(&words);
        mr_text_format(&words, "--target %s", runner->command);
        mr_text_format(notes, "or see whether it is a known hazard, which fix can repair: %s\n",
                       mr_hint(store, "check", loaded->label, mr_text_string(&words)).text);
    }
    notes->failed |= words.failed;
    mr_text_free(&words);
}

static mr_status name_pair(mr_judgement *judgement, mr_text *notes, const blame *b, pair p,
                           mr_error *err)
{
    mr_text_format(notes, "%s (%s) is right alone, and wrong beside ", mr_node_label(p.wrong),
                   p.wrong->op);
    if (p.beside)
        mr_text_format(notes, "%s (%s), which shares its weight %s\n", mr_node_label(p.beside),
                       p.beside->op, p.weight->name);
    else
        mr_text_add(notes, "other nodes\n");
    point_to_reduce(notes, b);
    judgement->culprit = mr_arena_string(b->job->arena, mr_node_label(p.wrong));
    return judgement->culprit ? MR_OK : mr_no_memory(err);
}

static mr_status name_culprit(mr_judgement *judgement, mr_text *notes, const blame *b, tally t,
                              mr_error *err)
{
    const node_facts *f = facts_of(b, t.culprit);
    const char *name = mr_node_label(t.culprit);
    mr_text_format(notes, "culprit: %s (%s) is wrong on the engine's own operands", name,
                   t.culprit->op);
    if (isfinite(f->ratio))
        mr_text_format(notes, ", by %.0f times its noise", f->ratio);
    if (t.faulty > 1)
        mr_text_format(notes, "; in all, %d of %d layers are", t.faulty, t.layers);
    mr_text_add(notes, "\n");
    judgement->culprit = mr_arena_string(b->job->arena, name);
    return judgement->culprit ? MR_OK : mr_no_memory(err);
}

/* The layers of a part may share a constant, so the culprit runs once more by itself. */
static mr_status confirm_culprit(mr_judgement *judgement, mr_text *notes, blame *b, tally t,
                                 mr_dtype precision, mr_error *err)
{
    MR_TRY(run_apart(b, t.culprit, NULL, precision, err));
    if (facts_of(b, t.culprit)->ratio > MR_NOISE_LIMIT)
        return name_culprit(judgement, notes, b, t, err);
    pair found;
    MR_TRY(find_pair(&found, b, t.culprit, precision, err));
    return name_pair(judgement, notes, b, found.wrong ? found : (pair){.wrong = t.culprit}, err);
}

/* Fails outputs that passed only if a layer by itself gives wrong numbers. Another shape or no
 * result is no proof, since a runner need not cope with parts. */
static mr_status settle_doubt(mr_judgement *judgement, mr_text *notes, blame *b, tally t,
                              mr_dtype precision, mr_error *err)
{
    node_facts *f = t.culprit ? facts_of(b, t.culprit) : NULL;
    if (f)
        MR_TRY(run_apart(b, t.culprit, NULL, precision, err));
    if (!f || !b->parts[MAX_PARTS] || !isfinite(f->ratio) || f->ratio <= b->limit) {
        const int right = t.layers - t.unchecked - t.faulty;
        if (right > 0)
            mr_text_format(notes,
                           "a stricter test, of each layer on the engine's own operands: %d of %d "
                           "are right\n",
                           right, t.layers);
        judgement->layers = (mr_layer_errors){0};
        return MR_OK;
    }
    judgement->verdict = MR_WRONG;
    MR_TRY(name_culprit(judgement, notes, b, t, err));
    MR_TRY(mr_unsaturated_runner(&b->runner, b->job, err));
    if (b->runner)
        MR_TRY(run_apart(b, t.culprit, NULL, precision, err));
    if (f->ratio <= b->limit)
        mr_say_saturation(notes, b->job, "gets that layer right");
    return MR_OK;
}

static mr_status examine(mr_judgement *judgement, mr_text *notes, blame *b, mr_dtype narrower,
                         mr_error *err)
{
    if (!b->runner->residents && !b->runner->function.call &&
        !strstr(b->runner->command, "{model}"))
        return mr_fail(err, MR_INVALID, "the runner's command has no {model}");
    const mr_loaded_model *loaded = b->job->loaded;
    if (loaded->store)
        MR_TRY(mr_version_source(&b->source, loaded->store, loaded->version.id, err));
    MR_TRY(mr_trial_new(&b->whole, loaded->graph, b->job->inputs, b->job->limits, err));
    MR_TRY(plan_parts(b, err));
    for (int i = 0; i < b->part_count; i++) {
        MR_TRY(run_part(b, i, err));
        if (!b->parts[i])
            halve(b, i);
    }
    tally t;
    mr_dtype precision = b->job->precision;
    MR_TRY(judge_parts(&t, b, precision, err));
    MR_TRY(keep_errors(judgement, b, err));
    if (t.unchecked > 0)
        mr_text_format(notes, "%d of %d layers could not be run apart: %.*s\n", t.unchecked,
                       t.layers, (int)strcspn(b->refusal.message, "\n"), b->refusal.message);
    if (judgement->doubtful && !mr_dtype_in(precision, MR_HALVES))
        narrower = MR_F16;
    if (narrower != MR_DTYPE_UNKNOWN && is_widespread(t)) {
        const int faulty = t.faulty;
        precision = narrower;
        MR_TRY(judge_parts(&t, b, precision, err));
        if (!t.culprit) {
            judgement->verdict = MR_REDUCED_PRECISION;
            mr_text_format(notes,
                           "%d of %d layers each add error, and none more than %s would; to allow "
                           "that, pass --precision %s\n",
                           faulty, t.layers, mr_dtype_name(narrower), mr_dtype_name(narrower));
            return MR_OK;
        }
    }
    if (judgement->doubtful)
        return settle_doubt(judgement, notes, b, t, precision, err);
    /* The rest of the model amplifies a layer's fault as it does that layer's noise. */
    const bool too_slight = t.culprit && precision == b->job->precision &&
                            isfinite(judgement->noise_ratio) &&
                            facts_of(b, t.culprit)->ratio < judgement->noise_ratio / 100;
    t.culprit = too_slight ? NULL : t.culprit;
    if (t.culprit || t.unchecked == 0)
        judgement->verdict = MR_WRONG;
    if (t.culprit)
        return confirm_culprit(judgement, notes, b, t, precision, err);
    if (judgement->verdict == MR_REDUCED_PRECISION)
        mr_text_add(notes, "the error is no larger than float16 would give, which --precision "
                           "float16 allows; without those layers, a small fault looks the same\n");
    pair found = {0};
    if (t.unchecked == 0 && t.faulty == 0)
        MR_TRY(find_pair(&found, b, NULL, precision, err));
    if (found.wrong)
        return name_pair(judgement, notes, b, found, err);
    if (t.unchecked == 0) {
        mr_text_format(notes,
                       "every layer is %sright alone, and the whole is wrong, as when a runtime "
                       "shares a buffer or a constant, or fuses nodes\n",
                       too_slight ? "nearly " : "");
        point_to_reduce(notes, b);
    }
    return MR_OK;
}

static mr_status examine_parts(mr_judgement *judgement, mr_text *notes, const mr_judge_job *job,
                               mr_dtype narrower, mr_error *err)
{
    blame b = {.job = job,
               .main = job->loaded->graph->main,
               .runner = job->examiner_context,
               .limit = judgement->doubtful ? DOUBT_LIMIT : MR_NOISE_LIMIT};
    mr_status status = examine(judgement, notes, &b, narrower, err);
    if (status == MR_LIMIT || status == MR_UNSUPPORTED || status == MR_INVALID) {
        mr_text_format(notes, "the layers could not be run apart: %s\n", err->message);
        status = MR_OK;
    }
    for (int i = 0; i <= MAX_PARTS; i++)
        mr_trial_free(b.parts[i]);
    mr_trial_free(b.whole);
    mr_source_close(&b.source);
    mr_arena_free(&b.arena);
    return status;
}

mr_status mr_blame_by_parts(mr_judgement *judgement, mr_text *notes, const mr_judge_job *job,
                            const mr_noise *noise, mr_dtype narrower, mr_error *err)
{
    if (judgement->doubtful)
        return examine_parts(judgement, notes, job, narrower, err);
    const bool passes = judgement->verdict == MR_ROUNDING;
    if (!passes && mr_agrees_with_engine(noise, job, job->actual)) {
        judgement->verdict = MR_WRONG;
        mr_text_add(notes, "the runtime agrees with the engine on this version, so it is the "
                           "model or the reference that differs\n");
        return MR_OK;
    }
    bool saturates = false;
    MR_TRY(mr_note_saturation(&saturates, notes, judgement, job, noise, err));
    if (saturates)
        judgement->verdict = MR_WRONG;
    return passes || saturates ? MR_OK : examine_parts(judgement, notes, job, narrower, err);
}
