/* What the ratios of a runtime's layers (parts.h) say of a failure, or of a doubtful pass. */
#include "verify/reduce/blame.h"

#include <math.h>
#include <string.h>

#include "engine/op/variables.h"
#include "verify/noise/perturb.h"
#include "verify/reduce/parts.h"
#include "verify/reduce/saturation.h"

enum {
    MAX_PAIRS = 8,   /* of layers with a weight in common, that are run together */
    MAX_SUSPECTS = 4 /* that are run alone to overturn a pass */
};

typedef struct tally {
    int layers;
    int unchecked;
    int faulty;
    int rounding; /* the checked layers that round */
    int sums;     /* those of them that are not element-wise */
    const mr_node *culprit;
} tally;

/* A wrong constant shows in each layer that reads it, so of like errors the first is taken. */
static tally count_faults(const mr_parts *p)
{
    tally t = {0};
    double worst = 0;
    for (int i = p->main->node_count - 1; i >= 0; i--) {
        const mr_node *node = p->main->nodes[i];
        const mr_layer_facts *f = mr_facts_of(p, node);
        if (!mr_is_head(p, node))
            continue;
        t.layers++;
        t.unchecked += !f->checked;
        t.faulty += f->ratio > MR_NOISE_LIMIT;
        t.rounding += f->checked && mr_node_rounds(node);
        t.sums += f->checked && mr_node_rounds(node) && !mr_node_has(node, MR_OP_ELEMENTWISE);
        if (f->ratio > MR_NOISE_LIMIT && f->ratio >= worst / 2)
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

static mr_status judge_parts(tally *out, mr_parts *p, mr_dtype precision, mr_error *err)
{
    MR_TRY(mr_parts_judge(p, precision, err));
    *out = count_faults(p);
    return MR_OK;
}

static mr_status keep_errors(mr_judgement *judgement, const mr_parts *p, mr_error *err)
{
    mr_layer_errors *kept = &judgement->layers;
    *kept = (mr_layer_errors){.own = true};
    kept->items = mr_arena_alloc(p->job->arena, (size_t)p->main->node_count, sizeof *kept->items);
    if (!kept->items)
        return mr_no_memory(err);
    for (int i = 0; i < p->main->node_count; i++) {
        const mr_node *node = p->main->nodes[i];
        if (!mr_facts_of(p, node)->checked)
            continue;
        mr_layer_error *item = &kept->items[kept->count++];
        *item = mr_facts_of(p, node)->largest;
        if (!(item->name = mr_arena_string(p->job->arena, mr_node_label(node))))
            return mr_no_memory(err);
    }
    return MR_OK;
}

/* The stored weight that an operand is, or is made from by transposing or dequantising; or NULL. */
static const mr_tensor *weight_behind(const mr_parts *p, const mr_tensor *operand)
{
    while (operand && operand->producer && operand->producer->input_count > 0 &&
           mr_facts_of(p, operand->producer)->constant)
        operand = operand->producer->inputs[0];
    if (!operand || operand->value.dtype == MR_I64)
        return NULL;
    return operand->role == MR_ROLE_CONSTANT ||
                   (operand->producer && mr_facts_of(p, operand->producer)->constant)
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
static mr_status list_pairs(pair *pairs, mr_parts *p, const mr_node *suspect, mr_error *err)
{
    const mr_node **first = (const mr_node **)mr_arena_alloc(
        &p->arena, (size_t)p->job->loaded->graph->tensor_count, sizeof(mr_node *));
    if (!first)
        return mr_no_memory(err);
    for (int i = suspect ? -1 : 0; i < p->main->node_count; i++) {
        const mr_node *node = i < 0 ? suspect : p->main->nodes[i];
        for (int slot = 0; mr_is_head(p, node) && slot < node->input_count; slot++) {
            const mr_tensor *weight = weight_behind(p, node->inputs[slot]);
            if (weight && !first[weight->id] && (!suspect || node == suspect))
                first[weight->id] = node;
            if (weight && first[weight->id] && first[weight->id] != node)
                add_pair(pairs, (pair){node, first[weight->id], weight});
        }
    }
    return MR_OK;
}

/* Of layers that are right alone, finds one that is wrong beside another with the same weight. */
static mr_status find_pair(pair *out, mr_parts *p, const mr_node *suspect, mr_dtype precision,
                           mr_error *err)
{
    pair pairs[MAX_PAIRS + 1] = {0};
    *out = (pair){0};
    MR_TRY(list_pairs(pairs, p, suspect, err));
    for (const pair *two = pairs; !out->wrong && two < pairs + MAX_PAIRS && two->weight; two++) {
        mr_facts_of(p, two->wrong)->ratio = mr_facts_of(p, two->beside)->ratio = 0;
        MR_TRY(mr_parts_run_apart(p, two->wrong, two->beside, precision, err));
        if (mr_facts_of(p, two->wrong)->ratio > MR_NOISE_LIMIT)
            *out = *two;
        else if (mr_facts_of(p, two->beside)->ratio > MR_NOISE_LIMIT)
            *out = (pair){two->beside, two->wrong, two->weight};
    }
    return MR_OK;
}

static void point_to_reduce(mr_text *notes, const mr_parts *p)
{
    const mr_runner *runner = &p->runner;
    const mr_loaded_model *loaded = p->job->loaded;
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
    if (p->job->precision != MR_DTYPE_UNKNOWN)
        mr_text_format(&words, " --precision %s", mr_dtype_name(p->job->precision));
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

static mr_status name_pair(mr_judgement *judgement, mr_text *notes, const mr_parts *p, pair two,
                           mr_error *err)
{
    mr_text_format(notes, "%s (%s) is right alone, and wrong beside ", mr_node_label(two.wrong),
                   two.wrong->op);
    if (two.beside)
        mr_text_format(notes, "%s (%s), which shares its weight %s\n", mr_node_label(two.beside),
                       two.beside->op, two.weight->name);
    else
        mr_text_add(notes, "other nodes, which may overwrite its operands\n");
    point_to_reduce(notes, p);
    if (!two.beside)
        return MR_OK;
    judgement->culprit = mr_arena_string(p->job->arena, mr_node_label(two.wrong));
    return judgement->culprit ? MR_OK : mr_no_memory(err);
}

static mr_status name_culprit(mr_judgement *judgement, mr_text *notes, const mr_parts *p, tally t,
                              mr_dtype precision, mr_error *err)
{
    const mr_layer_facts *f = mr_facts_of(p, t.culprit);
    const char *name = mr_node_label(t.culprit);
    mr_text_format(notes, "culprit: %s (%s) is wrong on the engine's own operands", name,
                   t.culprit->op);
    if (isfinite(f->ratio))
        mr_text_format(notes, ", by %.0f times its noise", f->ratio);
    if (isfinite(f->ratio) && precision != p->job->precision)
        mr_text_format(notes, " in %s", mr_dtype_name(precision));
    if (t.faulty > 1)
        mr_text_format(notes, "; in all, %d of %d layers are", t.faulty, t.layers);
    mr_text_add(notes, "\n");
    judgement->culprit = mr_arena_string(p->job->arena, name);
    return judgement->culprit ? MR_OK : mr_no_memory(err);
}

/* The layers of a part may share a constant, so the culprit runs once more by itself. */
static mr_status confirm_culprit(mr_judgement *judgement, mr_text *notes, mr_parts *p, tally t,
                                 mr_dtype precision, mr_error *err)
{
    MR_TRY(mr_parts_run_apart(p, t.culprit, NULL, precision, err));
    if (mr_facts_of(p, t.culprit)->ratio > MR_NOISE_LIMIT)
        return name_culprit(judgement, notes, p, t, precision, err);
    pair found;
    MR_TRY(find_pair(&found, p, t.culprit, precision, err));
    return name_pair(judgement, notes, p, found.wrong ? found : (pair){.wrong = t.culprit}, err);
}

static mr_status try_layers(tally *out, mr_judgement *judgement, mr_text *notes, mr_parts *p,
                            mr_error *err)
{
    /* A pass is not worth waiting for one time-out after another. */
    MR_TRY(mr_parts_run(p, judgement->doubtful, err));
    MR_TRY(judge_parts(out, p, p->job->precision, err));
    if (out->unchecked > 0)
        mr_text_format(notes, "%d of %d layers could not be run apart: %.*s\n", out->unchecked,
                       out->layers, (int)strcspn(p->refusal.message, "\n"), p->refusal.message);
    return keep_errors(judgement, p, err);
}

static bool is_gross(const mr_layer_facts *f)
{
    return f->grossness > 1 && isfinite(f->grossness);
}

/* Finds a layer that is grossly wrong in a model of its own. State and random numbers need not be
 * there what they were in the whole. */
static mr_status find_gross(const mr_node **out, mr_parts *p, mr_error *err)
{
    *out = NULL;
    for (int tries = 0; !*out && tries < MAX_SUSPECTS && !p->end.timed_out; tries++) {
        mr_layer_facts *worst = NULL;
        for (int i = 0; i < p->main->node_count; i++) {
            mr_layer_facts *f = mr_facts_of(p, p->main->nodes[i]);
            worst = is_gross(f) && (!worst || f->grossness > 2 * worst->grossness) ? f : worst;
        }
        if (!worst)
            break;
        MR_TRY(mr_parts_run_apart(p, worst->head, NULL, p->job->precision, err));
        const mr_trial *alone = p->parts[MR_ALONE];
        if (alone && is_gross(worst) && !mr_graph_has_state(alone->graph))
            *out = worst->head;
        else
            worst->grossness = (double)INFINITY;
    }
    return MR_OK;
}

static mr_status overturn_pass(mr_judgement *judgement, mr_text *notes, mr_parts *p, tally t,
                               mr_error *err)
{
    judgement->verdict = MR_WRONG;
    mr_text_add(notes, "the outputs are within the noise, but that can hide a fault here, so each "
                       "layer was run alone\n");
    MR_TRY(name_culprit(judgement, notes, p, t, p->job->precision, err));
    const mr_runner *unsaturated = NULL;
    MR_TRY(mr_unsaturated_runner(&unsaturated, p->job, err));
    if (!unsaturated)
        return MR_OK;
    p->runner = *unsaturated;
    MR_TRY(mr_parts_run_apart(p, t.culprit, NULL, p->job->precision, err));
    if (mr_facts_of(p, t.culprit)->grossness <= 1)
        mr_say_saturation(notes, p->job, "gets that layer right");
    return MR_OK;
}

/* Only a gross error overturns a pass. A runner that gets no layer right may have run the whole
 * model, whatever it was given. */
static mr_status examine_pass(mr_judgement *judgement, mr_text *notes, mr_parts *p, mr_error *err)
{
    tally t;
    MR_TRY(try_layers(&t, judgement, notes, p, err));
    int right = 0;
    const mr_node *other = NULL;
    t.faulty = 0;
    for (int i = p->main->node_count - 1; i >= 0; i--) {
        const mr_layer_facts *f = mr_facts_of(p, p->main->nodes[i]);
        right += f->checked && f->grossness <= 1;
        t.faulty += is_gross(f);
        other = f->grossness > 1 ? f->head : other;
    }
    if (right > 0)
        MR_TRY(find_gross(&t.culprit, p, err));
    if (right > 0 && t.culprit)
        return overturn_pass(judgement, notes, p, t, err);
    if (t.unchecked < t.layers)
        mr_text_format(notes, "on the engine's own operands, %d of %d layers show no fault\n",
                       right, t.layers);
    if (other)
        mr_text_format(notes, "%s (%s) differs there, which may come of running it apart\n",
                       mr_node_label(other), other->op);
    return MR_OK;
}

static mr_status examine_failure(mr_judgement *judgement, mr_text *notes, mr_parts *p,
                                 mr_dtype narrower, mr_error *err)
{
    tally t;
    mr_dtype precision = p->job->precision;
    MR_TRY(try_layers(&t, judgement, notes, p, err));
    if (narrower != MR_DTYPE_UNKNOWN && is_widespread(t)) {
        const int faulty = t.faulty;
        precision = narrower;
        MR_TRY(judge_parts(&t, p, precision, err));
        if (!t.culprit) {
            judgement->verdict = MR_REDUCED_PRECISION;
            mr_text_format(notes,
                           "%d of %d layers each add error, and none more than %s would; to allow "
                           "that, pass --precision %s\n",
                           faulty, t.layers, mr_dtype_name(narrower), mr_dtype_name(narrower));
            return MR_OK;
        }
    }
    /* The rest of the model amplifies a layer's fault as it does that layer's noise. */
    const bool too_slight = t.culprit && precision == p->job->precision &&
                            isfinite(judgement->noise_ratio) &&
                            mr_facts_of(p, t.culprit)->ratio < judgement->noise_ratio / 100;
    t.culprit = too_slight ? NULL : t.culprit;
    if (t.culprit || t.unchecked == 0)
        judgement->verdict = MR_WRONG;
    if (t.culprit)
        return confirm_culprit(judgement, notes, p, t, precision, err);
    if (judgement->verdict == MR_REDUCED_PRECISION)
        mr_text_add(notes, "the error is no larger than float16 would give, which --precision "
                           "float16 allows; without those layers, a small fault looks the same\n");
    pair found = {0};
    if (t.unchecked == 0 && t.faulty == 0)
        MR_TRY(find_pair(&found, p, NULL, precision, err));
    if (found.wrong)
        return name_pair(judgement, notes, p, found, err);
    if (t.unchecked == 0) {
        mr_text_format(notes,
                       "every layer is %sright alone, and the whole is wrong, as when a runtime "
                       "shares a buffer or a constant, or fuses nodes\n",
                       too_slight ? "nearly " : "");
        point_to_reduce(notes, p);
    }
    return MR_OK;
}

static mr_status examine_parts(mr_judgement *judgement, mr_text *notes, const mr_judge_job *job,
                               mr_dtype narrower, mr_error *err)
{
    mr_parts p = {.job = job, .runner = *(const mr_runner *)job->examiner_context};
    mr_status status = judgement->doubtful ? examine_pass(judgement, notes, &p, err)
                                           : examine_failure(judgement, notes, &p, narrower, err);
    if (judgement->verdict == MR_ROUNDING)
        judgement->layers = (mr_layer_errors){0};
    if (status == MR_LIMIT || status == MR_UNSUPPORTED || status == MR_INVALID) {
        mr_text_format(notes, "the layers could not be run apart: %s\n", err->message);
        status = MR_OK;
    }
    mr_parts_free(&p);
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
