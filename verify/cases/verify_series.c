/* Verifying a case one sample or step after another, until one fails. */
#include <math.h>
#include <string.h>

#include "verify/cases/verifier.h"

static mr_status name_doubtful_sample(verifier *v, mr_error *err)
{
    mr_judgement *judgement = &v->outcome->judgement;
    mr_text notes = {0};
    mr_text_add(&notes, "first at ");
    mr_series_describe(&notes, v->series, v->sample);
    mr_text_format(&notes, ": %s", judgement->notes);
    judgement->notes = notes.failed ? NULL : mr_arena_string(v->arena, notes.bytes);
    mr_text_free(&notes);
    return judgement->notes ? MR_OK : mr_no_memory(err);
}

/* Folds the samples that passed before, which `all` stands for, into the outcome of one that did.
 */
static mr_status add_up(mr_outcome *all, verifier *v, mr_error *err)
{
    mr_outcome *outcome = v->outcome;
    mr_judgement *judgement = &outcome->judgement;
    if (judgement->doubtful && v->series->numbered)
        MR_TRY(name_doubtful_sample(v, err));
    if (v->sample > v->series->first) {
        const mr_judgement *before = &all->judgement;
        outcome->max_error = fmax(outcome->max_error, all->max_error);
        if (before->verdict == MR_NOT_JUDGED ||
            (judgement->verdict && before->verdict > judgement->verdict))
            judgement->verdict = before->verdict;
        judgement->noise_ratio = fmax(judgement->noise_ratio, before->noise_ratio);
        if (before->notes && !judgement->doubtful)
            judgement->notes = before->notes;
        judgement->doubtful |= before->doubtful;
    }
    v->has_doubts = judgement->doubtful;
    mr_checked_array *sums = all->outputs;
    if (all->output_count != outcome->output_count)
        sums = mr_arena_alloc(v->arena, outcome->output_count, sizeof *sums);
    if (!sums)
        return mr_no_memory(err);
    for (size_t i = 0; i < outcome->output_count; i++) {
        mr_comparison *c = &outcome->outputs[i].comparison;
        c->compared += sums[i].comparison.compared;
        c->max_error = fmax(c->max_error, sums[i].comparison.max_error);
        sums[i].comparison = *c;
    }
    *all = *outcome;
    all->outputs = sums;
    return MR_OK;
}

static mr_status note_failed_sample(verifier *v, mr_error *err)
{
    mr_text where = {0};
    mr_series_describe(&where, v->series, v->sample);
    v->outcome->failed_at = where.failed ? NULL : mr_arena_string(v->arena, where.bytes);
    v->outcome->wrong_sample = v->sample;
    mr_text_free(&where);
    return v->outcome->failed_at ? MR_OK : mr_no_memory(err);
}

static mr_status verify_samples(verifier *v, mr_error *err)
{
    const mr_series *series = v->series;
    mr_outcome *outcome = v->outcome;
    mr_outcome all = {0};
    outcome->sample_count = series->numbered ? series->count - series->first : 0;
    outcome->has_state = mr_series_has_state(series);
    v->noise = (mr_noise_steps){series->state, series->state_count, NULL, series->stepped};
    MR_TRY(mr_series_check_producer(series, v->producer, err));
    for (; v->sample < series->count; v->sample++) {
        MR_TRY(mr_series_fail(series, v->sample, mr_verifier_try_sample(v, err), err));
        if (series->numbered)
            mr_progress(v->options->observer, "verifying samples",
                        outcome->passed ? v->sample + 1 : series->count, series->count);
        if (!outcome->passed)
            break;
        MR_TRY(add_up(&all, v, err));
    }
    if (!outcome->passed && series->numbered)
        MR_TRY(note_failed_sample(v, err));
    return mr_verifier_explain(v, err);
}

mr_status mr_verify_inputs(mr_outcome *out, mr_arena *arena, const mr_loaded_model *loaded,
                           const mr_recording *recording, const mr_series *inputs,
                           mr_producer *producer, const mr_case_options *options, mr_error *err)
{
    *out = (mr_outcome){.max_error = -1};
    verifier v = {.outcome = out,
                  .arena = arena,
                  .loaded = loaded,
                  .recording = recording,
                  .producer = producer,
                  .options = options,
                  .series = inputs,
                  .sample = inputs->first};
    mr_status status = MR_OK;
    if (!inputs->options.recording)
        status = mr_session_new(&v.session, loaded->graph, &options->limits, err);
    status = status == MR_OK ? verify_samples(&v, err)
                             : mr_fail_in(err, status, "%s has no references", loaded->label);
    mr_session_free(v.session);
    mr_noise_free(v.noise.last);
    mr_tensor_map_free(&v.variables);
    mr_tensor_map_free(&v.inputs);
    mr_tensor_map_free(&v.own_inputs);
    mr_tensor_map_free(&v.expected);
    mr_tensor_map_free(&v.expected_before);
    mr_tensor_map_free(&v.actual);
    mr_arena_free(&v.scratch);
    return status;
}

/* Other state has other references, and fewer steps must not be taken for a pass of the case. */
static mr_status check_stepping(const mr_series *series, const mr_recording *recording,
                                mr_error *err)
{
    bool same = series->state_count == recording->state_count &&
                series->count == (recording->sample_count ? recording->sample_count : 1);
    for (size_t i = 0; same && i < recording->state_count; i++) {
        const char *output = mr_series_state_of(series, recording->state[i].input);
        same = output && strcmp(output, recording->state[i].output) == 0;
    }
    return same ? MR_OK
                : mr_fail(err, MR_INVALID,
                          "case '%s' was recorded with another --state or --steps; leave them out, "
                          "or record it again",
                          recording->name);
}

mr_status mr_verify_case(mr_outcome *out, mr_arena *arena, const mr_loaded_model *loaded,
                         const mr_recording *recording, mr_producer *producer,
                         const mr_case_options *options, mr_error *err)
{
    const mr_series_options source = {.recording = recording,
                                      .origin = "the case",
                                      .stepping = options->stepping,
                                      .observer = options->observer};
    mr_series series;
    *out = (mr_outcome){.max_error = -1};
    mr_status status = mr_series_open(&series, loaded, &source, err);
    if (status == MR_OK && (options->stepping.steps > 0 || options->stepping.state.count > 0))
        status = check_stepping(&series, recording, err);
    if (status == MR_OK)
        status = mr_verify_inputs(out, arena, loaded, recording, &series, producer, options, err);
    mr_series_close(&series);
    return status;
}
