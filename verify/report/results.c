/* A model's latest results on the page. A failure from store format 1 has no details, so they are
 * worked out again if the engine or the emulator gave it. A runner's command is never run: it would
 * come from the store. */
#include <math.h>
#include <string.h>

#include "base/hint.h"
#include "base/json.h"
#include "base/markup.h"
#include "repo/db.h"
#include "verify/report/sections.h"

enum {
    MAX_RERUNS = 10,
    RERUN_TIMEOUT_SECONDS = 60
};

static const char EMULATOR[] = "emulator:";

typedef struct failure {
    const mr_recording *recording;
    const char *runner;
    const char *details; /* or NULL */
    const char *culprit; /* or empty */
} failure;

typedef struct failures {
    failure *items;
    size_t count;
} failures;

/* Adds a row for the last result of each runner. */
static mr_status add_rows(failures *failed, mr_report *report, mr_loaded_model *loaded,
                          const mr_recording *recording, mr_error *err)
{
    mr_text *out = &report->sections;
    mr_query q = mr_query_open(loaded->store,
                               "SELECT runner, passed, max_error, "
                               "strftime('%Y-%m-%d %H:%M', verified_at), override, "
                               "verdict, noise_ratio, details, culprit, doubtful, max(id) "
                               "FROM result "
                               "WHERE version_id = ?1 AND recording_id = ?2 GROUP BY runner",
                               MR_ARGS(mr_int(loaded->version.id), mr_int(recording->id)));
    size_t rows = 0;
    for (; mr_query_next(&q); rows++) {
        const bool passed = mr_column_int(&q, 1) != 0;
        mr_markup_format(out,
                         "<tr><td>%s</td><td><code>%s</code></td><td><span class=\"pill %s\">%s"
                         "</span>",
                         recording->name, mr_column_text(&q, 0), passed ? "good" : "bad",
                         passed ? "passed" : "failed");
        if (!mr_column_is_null(&q, 4))
            mr_markup_format(out, " tolerance overridden by <code>%s</code>",
                             mr_column_text(&q, 4));
        if (mr_column_int(&q, 9))
            mr_text_add(out, " <strong>this pass means little</strong>; verify says why");
        mr_markup_format(out, "</td><td>%s</td><td class=\"number\">",
                         mr_column_is_null(&q, 5) ? "" : mr_column_text(&q, 5));
        if (!mr_column_is_null(&q, 6))
            mr_markup_format(out, "%.3g", mr_column_real(&q, 6));
        mr_text_add(out, "</td><td class=\"number\">");
        if (!mr_column_is_null(&q, 2))
            mr_markup_format(out, "%.3g", mr_column_real(&q, 2));
        mr_markup_format(out, "</td><td>%s</td></tr>\n", mr_column_text(&q, 3));
        *(passed ? &report->totals.passed : &report->totals.failed) += 1;
        if (passed)
            continue;
        const bool detailed = !mr_column_is_null(&q, 7);
        const failure item = {
            recording, mr_arena_string(&loaded->arena, mr_column_text(&q, 0)),
            detailed ? mr_arena_string(&loaded->arena, mr_column_text(&q, 7)) : NULL,
            mr_arena_string(&loaded->arena, mr_column_is_null(&q, 8) ? "" : mr_column_text(&q, 8))};
        if (!item.runner || !item.culprit || (detailed && !item.details) ||
            !mr_arena_grow(&loaded->arena, &failed->items, failed->count, sizeof item))
            return mr_query_finish(&q, mr_no_memory(err), err);
        failed->items[failed->count++] = item;
    }
    if (rows == 0)
        mr_markup_format(out,
                         "<tr><td>%s</td><td></td><td><span class=\"pill\">not verified</span>"
                         "</td><td colspan=\"4\"></td></tr>\n",
                         recording->name);
    return mr_query_close(&q, err);
}

static mr_status rerun(mr_outcome *out, mr_loaded_model *loaded, const mr_recording *recording,
                       bool emulated, mr_error *err)
{
    const mr_session_options options = {.timeout_seconds = RERUN_TIMEOUT_SECONDS};
    mr_engine_mode mode = loaded->hazard_count ? MR_ENGINE_UNVERIFIED : MR_ENGINE_VERIFIED;
    mode = emulated ? MR_ENGINE_EMULATED : mode;
    mr_producer *producer = NULL;
    MR_TRY(mr_producer_open_engine(&producer, loaded, mode, &options, NULL, err));
    const mr_status status = mr_verify_case(out, &loaded->arena, loaded, recording, producer,
                                            &(mr_case_options){0}, err);
    mr_producer_close(producer);
    return status;
}

/* See mr_outcome_details. Its strings stay those of `rows`. False when out of memory. */
static bool read_layers(mr_layer_errors *out, mr_arena *arena, const json_t *rows)
{
    out->items = mr_arena_alloc(arena, json_array_size(rows), sizeof *out->items);
    for (size_t i = 0; out->items && i < json_array_size(rows); i++) {
        mr_layer_error *layer = &out->items[out->count];
        json_t *error = NULL;
        json_t *noise = NULL;
        int fails = 0;
        if (json_unpack(json_array_get(rows, i), "[s, o, o, b]", &layer->name, &error, &noise,
                        &fails) != 0)
            continue;
        layer->error = json_is_number(error) ? json_number_value(error) : (double)INFINITY;
        layer->noise = json_is_number(noise) ? json_number_value(noise) : (double)NAN;
        layer->fails = fails;
        out->count++;
    }
    return out->items != NULL;
}

static mr_status add_details(mr_text *out, mr_arena *arena, const failure *item, mr_error *err)
{
    json_t *details = json_loads(item->details, 0, NULL);
    const char *text = json_string_value(json_object_get(details, "text"));
    mr_text_add(out, "<pre>");
    for (const char *line = text ? text : "The details cannot be read."; *line;
         line += strspn(line, "\n")) {
        const size_t length = strcspn(line, "\n");
        mr_markup_add(out, line, length);
        mr_text_add(out, "\n");
        line += length;
    }
    mr_text_add(out, "</pre>\n");
    mr_layer_errors layers = {.own = json_is_true(json_object_get(details, "own"))};
    const bool read = read_layers(&layers, arena, json_object_get(details, "layers"));
    if (layers.count > 0)
        mr_report_layers(out, &layers, item->culprit);
    else if (item->recording->layer_count == 0)
        mr_text_add(out,
                    "<p>For the error by layer, record the case with <code>--layers</code>.</p>");
    json_decref(details);
    return read ? MR_OK : mr_no_memory(err);
}

static mr_status add_outcome(mr_text *out, mr_arena *arena, const mr_outcome *outcome,
                             const mr_recording *recording, mr_error *err)
{
    if (outcome->passed) {
        mr_text_add(out, "<p>Run again for this page, it passes at the case's own tolerance.</p>");
        return MR_OK;
    }
    const char *culprit = outcome->judgement.culprit;
    const failure item = {.recording = recording,
                          .details = mr_outcome_details(arena, outcome),
                          .culprit = culprit ? culprit : ""};
    return item.details ? add_details(out, arena, &item, err) : mr_no_memory(err);
}

static mr_status explain(mr_report *report, mr_loaded_model *loaded, const failure *item,
                         mr_error *err)
{
    mr_text *out = &report->sections;
    const bool emulated = strncmp(item->runner, EMULATOR, strlen(EMULATOR)) == 0;
    const char *target = emulated ? item->runner + strlen(EMULATOR) : loaded->target->name;
    if (item->details)
        return add_details(out, &loaded->arena, item, err);
    if (!emulated && strcmp(item->runner, "engine") != 0) {
        mr_text_add(out, "<p>These outputs came from outside and are not kept. Verifying "
                         "them again adds the details.</p>");
    } else if (strcmp(target, loaded->target->name) != 0) {
        mr_markup_format(out, "<p>For the errors, report with <code>--target %s</code>.</p>",
                         mr_shell_quote(target).text);
    } else if (report->reruns == MAX_RERUNS) {
        mr_markup_format(out, "<p>A page works out the errors of its first %d failures only.</p>",
                         MAX_RERUNS);
    } else {
        mr_outcome outcome;
        report->reruns++;
        const mr_status status = rerun(&outcome, loaded, item->recording, emulated, err);
        if (status == MR_OK)
            return add_outcome(out, &loaded->arena, &outcome, item->recording, err);
        if (status == MR_UNSUPPORTED || status == MR_INVALID || status == MR_LIMIT)
            mr_markup_format(out, "<p>It could not be run again: %s</p>", err->message);
        else
            return status;
    }
    return MR_OK;
}

mr_status mr_report_results(mr_report *report, mr_loaded_model *loaded, mr_error *err)
{
    mr_text *out = &report->sections;
    mr_recording *recordings = NULL;
    size_t count = 0;
    if (loaded->store)
        MR_TRY(mr_recordings_for(&recordings, &count, &loaded->arena, loaded->store,
                                 &loaded->version, NULL, err));
    if (count == 0)
        return MR_OK;
    failures failed = {0};
    mr_text_add(out, "<div class=\"card\"><table class=\"results\"><tr><th>Case</th><th>Runner</th>"
                     "<th>Latest result</th><th>Verdict</th><th class=\"number\">Noise ratio</th>"
                     "<th class=\"number\">Largest error</th>"
                     "<th>Verified (UTC)</th></tr>\n");
    for (size_t i = 0; i < count; i++)
        MR_TRY(add_rows(&failed, report, loaded, &recordings[i], err));
    mr_text_add(out, "</table></div>\n");
    for (size_t i = 0; i < failed.count; i++) {
        mr_markup_format(out,
                         "<article class=\"card failure\"><h3><span class=\"pill bad\">failed"
                         "</span> Case %s on <code>%s</code></h3>\n",
                         failed.items[i].recording->name, failed.items[i].runner);
        MR_TRY(explain(report, loaded, &failed.items[i], err));
        mr_text_add(out, "</article>\n");
    }
    return MR_OK;
}
