/* A fault of a plan as a picture of its arena, with steps across and bytes down. It shows the part
 * around the clash, so that a large model's is as legible as a small one's. */
#include "base/checked.h"
#include "base/markup.h"
#include "verify/report/caption.h"
#include "verify/report/sections.h"

enum {
    MAX_PICTURES = 10,
    MAX_OTHER_TENSORS = 200,
    LEFT = 90,
    TOP = 24,
    WIDTH = 640,
    HEIGHT = 240,
    LINE_HEIGHT = 14,
    COLUMN_WIDTH = 8
};

/* The steps and bytes that a picture shows; `last` and `high` are just beyond them. */
typedef struct window {
    int arena;
    int64_t first;
    int64_t last;
    int64_t low;
    int64_t high;
} window;

static bool meet(const mr_plan_span *a, const mr_plan_span *b)
{
    return a->arena == b->arena && a->first <= b->last && b->first <= a->last &&
           a->offset < b->offset + b->size_bytes && b->offset < a->offset + a->size_bytes;
}

/* Of the places that a tensor may have, the latest to be damaged. */
static const mr_plan_span *span_of(const mr_plan_survey *survey, const mr_tensor *tensor,
                                   const mr_plan_span *damage)
{
    const mr_plan_span *found = damage;
    for (size_t i = 0; i < survey->span_count; i++)
        if (survey->spans[i].tensor == tensor && meet(&survey->spans[i], damage))
            found = &survey->spans[i];
    return found;
}

static window window_around(const mr_plan_span *victim, const mr_plan_span *written,
                            const mr_plan_span *damage)
{
    const int64_t low = mr_min(victim->offset, written->offset);
    const int64_t high =
        mr_max(victim->offset + victim->size_bytes, written->offset + written->size_bytes);
    const int64_t margin = mr_min(high - low, INT32_MAX);
    return (window){damage->arena, mr_max(victim->first - 1, -1), damage->last + 2,
                    mr_max(low - margin, 0), high + margin};
}

static double x_of(const window *w, int64_t step)
{
    step = mr_min(mr_max(step, w->first), w->last);
    return LEFT + (double)(step - w->first) * WIDTH / (double)(w->last - w->first);
}

static double y_of(const window *w, int64_t offset)
{
    offset = mr_min(mr_max(offset, w->low), w->high);
    return TOP + (double)(offset - w->low) * HEIGHT / (double)(w->high - w->low);
}

/* False if it is out of sight. */
static bool draw_span(mr_text *out, const window *w, const mr_plan_span *span, const char *style,
                      bool name_below)
{
    const double x = x_of(w, span->first);
    const double y = y_of(w, span->offset);
    const double width = x_of(w, span->last + 1) - x;
    const double height = y_of(w, span->offset + span->size_bytes) - y;
    if (span->arena != w->arena || width <= 0 || height <= 0)
        return false;
    mr_markup_format(out,
                     "<g class=\"box %s\"><title>%s: %zu bytes at %zu</title><rect x=\"%.1f\" "
                     "y=\"%.1f\" width=\"%.1f\" height=\"%.1f\"/>",
                     style, span->tensor->name, (size_t)span->size_bytes, (size_t)span->offset, x,
                     y, width, height);
    const int columns = (int)mr_min((int64_t)width / COLUMN_WIDTH - 1, 30);
    if (height > LINE_HEIGHT && columns > 3)
        mr_markup_format(out, "<text x=\"%.1f\" y=\"%.1f\">%s</text>", x + 4,
                         name_below ? y + height - 4 : y + LINE_HEIGHT,
                         mr_caption_of(span->tensor->name, columns).text);
    mr_text_add(out, "</g>\n");
    return true;
}

static void draw_axes(mr_text *out, const window *w, const mr_plan_span *damage)
{
    const int64_t edges[] = {damage->offset, damage->offset + damage->size_bytes};
    for (int i = 0; i < 2; i++)
        mr_markup_format(out,
                         "<path class=\"grid\" d=\"M%d %.1fH%d\"/><text class=\"faint end\" "
                         "x=\"%d\" y=\"%.1f\">%zu</text>\n",
                         LEFT, y_of(w, edges[i]), LEFT + WIDTH, LEFT - 8,
                         y_of(w, edges[i]) + (i ? 10 : 0), (size_t)edges[i]);
    mr_markup_format(out,
                     "<path class=\"moment\" d=\"M%.1f %dV%d\"/><text class=\"bad middle\" "
                     "x=\"%.1f\" y=\"14\">step %d</text>\n",
                     x_of(w, damage->first), TOP - 4, TOP + HEIGHT, x_of(w, damage->first),
                     damage->first);
}

static void draw_clash(mr_text *out, const mr_plan_survey *survey, const mr_plan_clash *clash)
{
    const mr_plan_span *damage = &clash->damage;
    const mr_plan_span *victim = span_of(survey, clash->victim, damage);
    const mr_plan_span *written = span_of(survey, damage->tensor, damage);
    const window w = window_around(victim, written, damage);
    const mr_plan_span *end = survey->spans + survey->span_count;
    mr_markup_format(out,
                     "<figure><svg class=\"arena\" role=\"img\" aria-label=\"The arena\" "
                     "width=\"%d\" viewBox=\"0 0 %d %d\">\n",
                     LEFT + WIDTH + 4, LEFT + WIDTH + 4, TOP + HEIGHT + LINE_HEIGHT);
    draw_axes(out, &w, damage);
    int others = 0;
    for (const mr_plan_span *span = survey->spans; span < end && others < MAX_OTHER_TENSORS; span++)
        if (!span->is_view && !meet(span, victim) && !meet(span, written))
            others += draw_span(out, &w, span, "other", false);
    mr_markup_format(out,
                     "<rect class=\"bar collision\" fill-opacity=\".35\" x=\"%.1f\" y=\"%.1f\" "
                     "width=\"%.1f\" height=\"%.1f\"/>\n",
                     x_of(&w, damage->first), y_of(&w, damage->offset),
                     x_of(&w, damage->last + 1) - x_of(&w, damage->first),
                     y_of(&w, damage->offset + damage->size_bytes) - y_of(&w, damage->offset));
    draw_span(out, &w, victim, "shared", false);
    draw_span(out, &w, written, "writer", true);
    mr_text_add(out,
                "</svg><figcaption>The arena, with steps across and bytes down:"
                "<i class=\"shared\"></i>the victim<i class=\"collision\"></i>overwritten "
                "while it is needed<i class=\"other\"></i>other tensors</figcaption></figure>\n");
}

static const mr_plan_clash *clash_of(const mr_plan_survey *survey, const mr_finding *fault)
{
    for (size_t i = 0; i < survey->clash_count; i++)
        if (survey->clashes[i].damage.tensor == fault->tensor &&
            survey->clashes[i].victim == fault->victim)
            return &survey->clashes[i];
    return NULL;
}

mr_status mr_report_arenas(mr_text *out, size_t *drawn, mr_loaded_model *loaded,
                           const mr_finding *faults, mr_error *err)
{
    const mr_model_view model = mr_loaded_view(loaded, loaded->graph);
    mr_plan plan = {0};
    mr_plan_survey survey = {.detailed = true};
    mr_status status = mr_model_plan(&plan, &model, err);
    if (status == MR_OK && plan.origin)
        status =
            mr_plan_survey_make(&survey, &loaded->arena, &plan, model.graph, model.target, err);
    mr_plan_free(&plan);
    *drawn = 0;
    for (size_t i = 0; status == MR_OK && i < loaded->plan_fault_count && *drawn < MAX_PICTURES;
         i++) {
        const mr_plan_clash *clash = clash_of(&survey, &faults[i]);
        if (!clash)
            continue;
        ++*drawn;
        mr_markup_format(out,
                         "<article class=\"card hazard\"><h3><span class=\"pill bad\" title=\"%s\">"
                         "%s</span> %s</h3>\n",
                         mr_kind_find(faults[i].kind)->meaning, faults[i].kind, faults[i].summary);
        draw_clash(out, &survey, clash);
        if (faults[i].advice)
            mr_markup_format(out, "<p>Note: %s.</p>", faults[i].advice);
        mr_text_add(out, "</article>\n");
    }
    return status;
}
