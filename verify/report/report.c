/* The frame of the page: totals, a table of the models, and a section for each. */
#include "verify/report/report.h"

#include <time.h>

#include "base/file.h"
#include "base/markup.h"
#include "verify/report/sections.h"

static void add_count(mr_text *out, const char *style, size_t count, const char *one,
                      const char *many)
{
    mr_markup_format(out, "<span class=\"%s\">%zu %s</span> ", style, count,
                     count == 1 ? one : many);
}

static void add_hazard_count(mr_text *out, size_t count, size_t gap_count)
{
    add_count(out,
              count       ? "pill bad"
              : gap_count ? "pill"
                          : "pill good",
              count, "hazard", "hazards");
    if (gap_count)
        add_count(out, "pill", gap_count, "part not checked", "parts not checked");
}

static void add_verdicts(mr_text *out, size_t passed, size_t failed)
{
    if (failed)
        add_count(out, "pill bad", failed, "failed", "failed");
    if (passed)
        add_count(out, "pill good", passed, "passed", "passed");
    if (!passed && !failed)
        mr_text_add(out, "<span class=\"pill\">no results</span>");
}

static void add_overview(mr_report *report, const mr_loaded_model *loaded, mr_report_totals before)
{
    mr_text *out = &report->overview;
    mr_markup_format(out,
                     "<tr><td><a href=\"#model-%zu\">%s</a></td><td>%s</td><td>%s</td>"
                     "<td class=\"number\">%d</td><td class=\"number\">",
                     report->totals.models, loaded->label, loaded->graph->format,
                     loaded->target->name, loaded->graph->node_count);
    mr_text_add_size(out, mr_graph_weight_bytes(loaded->graph));
    mr_text_add(out, "</td><td>");
    add_hazard_count(out, mr_loaded_hazard_total(loaded), loaded->gaps.count);
    mr_text_add(out, "</td><td>");
    add_verdicts(out, report->totals.passed - before.passed, report->totals.failed - before.failed);
    mr_text_add(out, "</td></tr>\n");
}

mr_status mr_report_add(mr_report *report, mr_loaded_model *loaded, mr_error *err)
{
    const mr_report_totals before = report->totals;
    mr_text *out = &report->sections;
    MR_TRY(mr_loaded_analyse(loaded, false, err));
    report->totals.models++;
    report->totals.hazards += mr_loaded_hazard_total(loaded);
    report->totals.gaps += loaded->gaps.count;
    mr_markup_format(out, "<section id=\"model-%zu\"><h2>%s</h2>\n<p class=\"faint\">",
                     report->totals.models, loaded->label);
    add_count(out, "count", mr_loaded_hazard_total(loaded), "hazard", "hazards");
    mr_markup_format(out, "under target <code>%s</code>", loaded->target->name);
    if (loaded->store)
        mr_markup_format(out, " · digest <code>%s</code>", loaded->version.digest);
    mr_text_add(out, "</p>\n");
    for (size_t i = 0; i < loaded->gaps.count; i++) {
        const char *text = mr_gap_text(&loaded->arena, &loaded->gaps.items[i]);
        if (!text)
            return mr_no_memory(err);
        mr_markup_format(out, "<p class=\"notice\">%s</p>\n", text);
    }
    MR_TRY(mr_report_hazards(report, loaded, err));
    MR_TRY(mr_report_results(report, loaded, err));
    mr_text_add(out, "</section>\n");
    add_overview(report, loaded, before);
    MR_TRY(mr_text_status(&report->overview, err));
    return mr_text_status(out, err);
}

/* The policy makes the browser refuse any script or fetch, whatever the page holds. */
static void add_head(mr_text *out, const mr_report *report)
{
    mr_text_add(out, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                     "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                     "style-src 'unsafe-inline'; img-src data:\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                     "<link rel=\"icon\" href=\"data:,\">\n"
                     "<title>modelrepo report</title>\n<style>\n");
    mr_text_add(out, mr_report_style);
    mr_text_add(out, "</style></head>\n<body><header><h1>modelrepo report</h1><p>");
    add_count(out, "pill", report->totals.models, "model", "models");
    add_hazard_count(out, report->totals.hazards, report->totals.gaps);
    add_verdicts(out, report->totals.passed, report->totals.failed);
    mr_text_add(out, "</p></header>\n");
    if (*report->no_layout.message)
        mr_markup_format(out,
                         "<p class=\"notice\">%s, so each hazard's path is given as text.</p>\n",
                         report->no_layout.message);
}

static void add_foot(mr_text *out)
{
    const time_t now = time(NULL);
    struct tm utc;
    char date[32] = "";
    if (gmtime_r(&now, &utc))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", &utc);
    mr_markup_format(out, "<footer class=\"faint\">Written %s</footer></body></html>\n", date);
}

mr_status mr_report_write(const mr_report *report, const char *path, mr_error *err)
{
    mr_text page = {0};
    add_head(&page, report);
    mr_text_add(&page, "<div class=\"card\"><table class=\"models\"><tr><th>Model</th>"
                       "<th>Format</th><th>Target</th><th class=\"number\">Nodes</th>"
                       "<th class=\"number\">Weights</th><th>Hazards</th>"
                       "<th>Latest results</th></tr>\n");
    mr_text_add(&page, mr_text_string(&report->overview));
    mr_text_add(&page, "</table></div>\n");
    mr_text_add(&page, mr_text_string(&report->sections));
    add_foot(&page);
    mr_status status = mr_text_status(&page, err);
    if (status == MR_OK)
        status = mr_file_write(path, page.bytes, page.size, err);
    mr_text_free(&page);
    return status;
}

void mr_report_free(mr_report *report)
{
    mr_text_free(&report->overview);
    mr_text_free(&report->sections);
}
