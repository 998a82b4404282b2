#include "verify/noise/judge.h"

#include <math.h>
#include <stdio.h>

#include "verify/noise/perturb.h"

static const double NARROW_PASS = MR_NOISE_LIMIT / 2;

double mr_worst_ratio(mr_comparison *comparisons, const mr_noise *noise,
                      const mr_tensor_map *actual, const mr_tensor_map *expected)
{
    double worst = 0;
    for (size_t i = 0; i < expected->count; i++) {
        const mr_named_array *item = &expected->items[i];
        mr_comparison unused;
        worst =
            fmax(worst, mr_noise_compare(comparisons ? &comparisons[i] : &unused, noise, item->name,
                                         mr_tensor_map_find(actual, item->name), &item->array));
    }
    return worst;
}

bool mr_agrees_with_engine(const mr_noise *noise, const mr_judge_job *job,
                           const mr_tensor_map *actual)
{
    /* The engine's outputs are followed by other tensors, which the runtime did not give. */
    mr_tensor_map own = *mr_noise_references(noise);
    own.count = (size_t)job->loaded->graph->main->output_count;
    return mr_worst_ratio(NULL, noise, actual, &own) <= MR_NOISE_LIMIT;
}

/* bfloat16's noise would cover gross faults, so it is tried only if an examiner will check it. */
static mr_status find_narrower(mr_dtype *out, const mr_judge_job *job, mr_error *err)
{
    static const mr_dtype halves[] = {MR_F16, MR_BF16};
    *out = MR_DTYPE_UNKNOWN;
    for (size_t i = 0; i < (job->examine ? 2U : 1U) && *out == MR_DTYPE_UNKNOWN; i++) {
        if (mr_relative_error(MR_F32, halves[i]) <= mr_relative_error(MR_F32, job->precision))
            continue;
        mr_noise *noise = NULL;
        MR_TRY(
            mr_noise_measure(&noise, job->loaded->graph, job->inputs, halves[i], job->limits, err));
        if (mr_worst_ratio(NULL, noise, job->actual, job->expected) <= MR_NOISE_LIMIT)
            *out = halves[i];
        mr_noise_free(noise);
    }
    return MR_OK;
}

static mr_status explain(mr_judgement *out, mr_text *notes, const mr_judge_job *job,
                         const mr_noise *noise, mr_error *err)
{
    mr_dtype narrower = MR_DTYPE_UNKNOWN;
    if (job->may_be_narrower)
        MR_TRY(find_narrower(&narrower, job, err));
    out->verdict = narrower == MR_F16 ? MR_REDUCED_PRECISION : MR_WRONG;
    if (job->examine)
        return job->examine(out, notes, job, noise, narrower, err);
    if (narrower == MR_F16)
        mr_text_add(notes, "the error is no larger than float16 would give, which --precision "
                           "float16 allows; from outputs alone, a small fault looks the same\n");
    return MR_OK;
}

/* Their error has turned out to be a fault's, so its largest half is shown as beyond tolerance. */
static void fail_passes(mr_comparison *comparisons, const mr_judge_job *job, const mr_noise *noise,
                        double above)
{
    for (size_t i = 0; i < job->expected->count; i++) {
        const mr_named_array *item = &job->expected->items[i];
        const mr_array *actual = mr_tensor_map_find(job->actual, item->name);
        mr_comparison *c = &comparisons[i];
        if (mr_noise_compare(c, noise, item->name, actual, &item->array) > above)
            *c = mr_compare(actual, &item->array, (mr_bounds){.atol = c->max_error / 2});
    }
}

/* Noise that hides a fault in the outputs does not hide it in a layer that runs by itself. */
static mr_status doubt_pass(mr_judgement *out, mr_text *notes, const mr_judge_job *job,
                            const mr_noise *noise, mr_error *err)
{
    mr_text doubts = {0};
    mr_text found = {0};
    mr_status status = mr_noise_add_doubts(&doubts, noise, err);
    out->doubtful = doubts.size > 0;
    if (status == MR_OK && out->doubtful && job->examine && out->noise_ratio > 0)
        status = job->examine(out, &found, job, noise, MR_DTYPE_UNKNOWN, err);
    out->doubtful &= out->verdict <= MR_ROUNDING;
    mr_text_format(notes, "%s%s", out->doubtful ? mr_text_string(&doubts) : "",
                   mr_text_string(&found));
    notes->failed |= doubts.failed || found.failed;
    mr_text_free(&doubts);
    mr_text_free(&found);
    return status;
}

static mr_status judge(mr_judgement *out, mr_comparison *comparisons, mr_text *notes,
                       const mr_judge_job *job, const mr_noise *noise, mr_error *err)
{
    const bool untied = mr_noise_untie(noise, job->actual, job->expected);
    out->noise_ratio = mr_worst_ratio(comparisons, noise, job->actual, job->expected);
    if (out->noise_ratio > MR_NOISE_LIMIT)
        return explain(out, notes, job, noise, err);
    out->verdict = out->noise_ratio > 0 || untied ? MR_ROUNDING : MR_IDENTICAL;
    if (untied)
        mr_text_add(notes, "tied scores are ranked in another order, which is no fault\n");
    if (job->examine && out->noise_ratio > NARROW_PASS)
        MR_TRY(job->examine(out, notes, job, noise, MR_DTYPE_UNKNOWN, err));
    if (job->says_doubts && out->verdict != MR_WRONG)
        MR_TRY(doubt_pass(out, notes, job, noise, err));
    if (comparisons && out->verdict > MR_ROUNDING)
        fail_passes(comparisons, job, noise, out->noise_ratio > NARROW_PASS ? NARROW_PASS : 0);
    return MR_OK;
}

mr_status mr_judge(mr_judgement *out, mr_comparison *comparisons, const mr_judge_job *job,
                   mr_error *err)
{
    *out = (mr_judgement){0};
    mr_noise_steps only = {0};
    mr_noise_steps *steps = job->steps ? job->steps : &only;
    mr_text notes = {0};
    MR_TRY(mr_noise_measure_step(steps, job->loaded->graph, job->inputs, job->precision,
                                 job->limits, err));
    mr_status status = judge(out, comparisons, &notes, job, steps->last, err);
    if (status == MR_OK)
        status = mr_text_status(&notes, err);
    if (status == MR_OK && notes.size > 0 &&
        !(out->notes = mr_arena_string(job->arena, notes.bytes)))
        status = mr_no_memory(err);
    mr_text_free(&notes);
    mr_noise_free(only.last);
    return status;
}

const char *mr_error_kind_name(mr_error_kind verdict)
{
    static const char *const names[] = {[MR_IDENTICAL] = "identical",
                                        [MR_ROUNDING] = "rounding",
                                        [MR_REDUCED_PRECISION] = "reduced-precision",
                                        [MR_WRONG] = "wrong"};
    return names[verdict];
}

mr_label mr_judgement_label(const mr_judgement *judgement)
{
    const char *name = mr_error_kind_name(judgement->verdict);
    const double ratio = judgement->noise_ratio;
    mr_label label;
    if (ratio == 0 || !isfinite(ratio))
        (void)snprintf(label.text, sizeof label.text, "%s", name ? name : "");
    else
        (void)snprintf(label.text, sizeof label.text,
                       ratio >= 10 && ratio < 1e9 ? "%s: %.0f %s this model's own noise"
                                                  : "%s: %.2g %s this model's own noise",
                       name, ratio, ratio < 1 ? "of" : "times");
    return label;
}
