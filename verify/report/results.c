/* A model's latest results on the page. A store keeps only verdicts, so the errors behind a failure
 * are worked out again, if the engine or the emulator gave it. A runner's command is never run:
 * it would come from the store. */
#include <string.h>

#include "base/hint.h"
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
                               "strftime('%Y-%m-%d %H:%M', verified_at), override, max(id) "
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
        mr_text_add(out, "</td><td class=\"number\">");
        if (!mr_column_is_null(&q, 2))
            mr_markup_format(out, "%.3g", mr_column_real(&q, 2));
        mr_markup_format(out, "</td><td>%s</td></tr>\n", mr_column_text(&q, 3));
        *(passed ? &report->totals.passed : &report->totals.failed) += 1;
        if (passed)
            continue;
        const failure item = {recording, mr_arena_string(&loaded->arena, mr_column_text(&q, 0))};
        if (!item.runner ||
            !mr_arena_grow(&loaded->arena, &failed->items, failed->count, sizeof item))
            return mr_query_finish(&q, mr_no_memory(err), err);
        failed->items[failed->count++] = item;
    }
    if (rows == 0)
        mr_markup_format(out,
                         "<tr><td>%s</td><td></td><td><span class=\"pill\">not verified</span>"
                         "</td><td></td><td></td></tr>\n",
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

static void add_outcome(mr_text *out, const mr_outcome *outcome, const mr_recording *recording)
{
    if (outcome->passed) {
        mr_text_add(out, "<p>Run again for this page, it passes at the case's own tolerance.</p>");
        return;
    }
    mr_text lines = {0};
    mr_outcome_describe(&lines, outcome);
    mr_text_add(out, "<pre>");
    for (const char *line = mr_text_string(&lines); *line; line += strspn(line, "\n")) {
        const size_t length = strcspn(line, "\n");
        mr_markup_add(out, line, length);
        mr_text_add(out, "\n");
        line += length;
    }
    mr_text_add(out, "</pre>\n");
    out->failed |= lines.failed;
    mr_text_free(&lines);
    if (outcome->layer_count > 0)
        mr_report_layers(out, outcome);
    else if (recording->layer_count == 0)
        mr_text_add(out,
                    "<p>For the error by layer, record the case with <code>--layers</code>.</p>");
}

static mr_status explain(mr_report *report, mr_loaded_model *loaded, const failure *item,
                         mr_error *err)
{
    mr_text *out = &report->sections;
    const bool emulated = strncmp(item->runner, EMULATOR, strlen(EMULATOR)) == 0;
    const char *target = emulated ? item->runner + strlen(EMULATOR) : loaded->target->name;
    if (!emulated && strcmp(item->runner, "engine") != 0) {
        mr_text_add(out, "<p>These outputs came from outside and are not kept. Verifying "
                         "them again names the first layer that diverges.</p>");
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
            add_outcome(out, &outcome, item->recording);
        else if (status == MR_UNSUPPORTED || status == MR_INVALID || status == MR_LIMIT)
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
                     "<th>Latest result</th><th class=\"number\">Largest error</th>"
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
