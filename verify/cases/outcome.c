/* An outcome in words, and as a store keeps it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "verify/cases/verify.h"

mr_label mr_outcome_summary(const mr_outcome *outcome)
{
    mr_label label = {""};
    const int64_t count = outcome->sample_count;
    const bool has_error = outcome->measured || outcome->max_error >= 0;
    size_t length = 0;
    if (count > 0)
        length = (size_t)snprintf(label.text, sizeof label.text, "%lld %s%s%s", (long long)count,
                                  outcome->has_state ? "step" : "sample", count == 1 ? "" : "s",
                                  has_error ? "  " : "");
    char *rest = label.text + length;
    if (outcome->measured)
        (void)snprintf(rest, sizeof label.text - length, "%.100s",
                       mr_judgement_label(&outcome->judgement).text);
    else if (has_error)
        (void)snprintf(rest, sizeof label.text - length, "max error %.3g", outcome->max_error);
    return label;
}

void mr_outcome_describe(mr_text *out, const mr_outcome *outcome)
{
    if (outcome->failed_at)
        mr_text_format(out, "first wrong at %s, counting from 0\n", outcome->failed_at);
    if (outcome->error)
        mr_text_format(out, "%s\n", outcome->error);
    for (size_t i = 0; i < outcome->output_count; i++) {
        if (outcome->outputs[i].comparison.verdict == MR_MATCHES)
            continue;
        mr_text_format(out, "output %s: ", outcome->outputs[i].name);
        mr_comparison_describe(out, &outcome->outputs[i].comparison);
        mr_text_add(out, "\n");
    }
    if (outcome->divergence && outcome->diverging_node) {
        mr_text_format(out, "first diverging tensor: %s, made by %s\n  ", outcome->divergence->name,
                       outcome->diverging_node);
        mr_comparison_describe(out, &outcome->divergence->comparison);
        mr_text_add(out, "\n");
    }
    const mr_judgement *judgement = &outcome->judgement;
    if (!outcome->passed && !outcome->measured && !outcome->error &&
        judgement->verdict > MR_IDENTICAL)
        mr_text_format(out, "%s%s\n", mr_judgement_label(judgement).text,
                       judgement->verdict == MR_ROUNDING ? "; --tolerance measured allows that"
                       : outcome->unexamined && !judgement->culprit
                           ? "; --tolerance measured looks for the culprit"
                           : "");
    if (judgement->notes && (outcome->measured || !outcome->passed))
        mr_text_add(out, judgement->notes);
    if (outcome->doubt)
        mr_text_format(out, "%s\n", outcome->doubt);
}

static json_t *finite_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

const char *mr_outcome_details(mr_arena *arena, const mr_outcome *outcome)
{
    const mr_layer_errors *layers = &outcome->judgement.layers;
    mr_text text = {0};
    mr_outcome_describe(&text, outcome);
    json_t *rows = json_array();
    bool failed = text.failed;
    for (size_t i = 0; i < layers->count; i++) {
        const mr_layer_error *layer = &layers->items[i];
        failed |=
            json_array_append_new(rows, json_pack("[o, o, o, b]", mr_json_string(layer->name),
                                                  finite_or_null(layer->error),
                                                  finite_or_null(layer->noise), layer->fails)) != 0;
    }
    json_t *details = json_pack("{s:o, s:b, s:o}", "text", mr_json_string(mr_text_string(&text)),
                                "own", layers->own, "layers", rows);
    char *dumped = failed ? NULL : json_dumps(details, JSON_COMPACT | JSON_REAL_PRECISION(4));
    const char *kept = dumped ? mr_arena_string(arena, dumped) : NULL;
    free(dumped);
    json_decref(details);
    mr_text_free(&text);
    return kept;
}
