/* A model's hazards on the page: some in full, with pictures, and the rest as rows of a table. */
#include <string.h>

#include "base/markup.h"
#include "verify/report/picture.h"
#include "verify/report/sections.h"

enum {
    MAX_PICTURES_PER_MODEL = 20,
    MAX_PICTURES_PER_PAGE = 200
};

typedef struct gallery {
    const mr_finding *findings;
    size_t finding_count;
    size_t drawable; /* the first so many; a plan's faults have no path to draw */
    bool *drawn;     /* by finding */
    mr_picture *pictures;
    size_t count;
    size_t arena_count; /* of the pictures that show those */
} gallery;

/* The first of each kind, so that a rare one is not crowded out, and then the earliest. */
static void pick(gallery *g, size_t room)
{
    const char *kinds[MAX_PICTURES_PER_MODEL];
    size_t picked = 0;
    for (size_t i = 0; i < g->drawable && picked < room; i++) {
        g->drawn[i] = true;
        for (size_t k = 0; k < picked; k++)
            g->drawn[i] &= strcmp(kinds[k], g->findings[i].kind) != 0;
        if (g->drawn[i])
            kinds[picked++] = g->findings[i].kind;
    }
    for (size_t i = 0; i < g->drawable && picked < room; i++) {
        picked += !g->drawn[i];
        g->drawn[i] = true;
    }
}

static mr_status make_pictures(gallery *g, mr_report *report, mr_loaded_model *loaded,
                               mr_error *err)
{
    const size_t left = MAX_PICTURES_PER_PAGE - report->pictures;
    const size_t room = left < MAX_PICTURES_PER_MODEL ? left : MAX_PICTURES_PER_MODEL;
    const mr_lifetime *lives = mr_lifetimes(&loaded->arena, loaded->graph, loaded->target, NULL);
    int *buffers = NULL;
    g->drawn = mr_arena_alloc(&loaded->arena, g->finding_count, sizeof *g->drawn);
    g->pictures = mr_arena_alloc(&loaded->arena, room, sizeof *g->pictures);
    if (!lives || !g->drawn || !g->pictures)
        return mr_no_memory(err);
    MR_TRY(mr_buffers_find(&buffers, &loaded->arena, loaded, err));
    pick(g, room);
    for (size_t i = 0; i < g->finding_count; i++) {
        if (g->drawn[i]) {
            g->pictures[g->count] =
                (mr_picture){.finding = &g->findings[i], .lives = lives, .buffers = buffers};
            mr_picture_choose(&g->pictures[g->count]);
            mr_picture_measure(&g->pictures[g->count++]);
        }
    }
    report->pictures += g->count;
    if (g->count == 0 || *report->no_layout.message)
        return MR_OK;
    const mr_status status = mr_pictures_lay_out(g->pictures, g->count, &loaded->arena, err);
    if (status != MR_UNSUPPORTED)
        return status;
    report->no_layout = *err;
    mr_notice(report->observer, "%s, so the page gives each hazard's path as text", err->message);
    return MR_OK;
}

static void add_path(mr_text *out, const mr_finding *finding)
{
    static const char *const styles[] = {[MR_EVENT_DEFINES] = "origin",
                                         [MR_EVENT_SHARES] = "view",
                                         [MR_EVENT_WRITES] = "writer",
                                         [MR_EVENT_NEEDS] = "reader"};
    mr_text_add(out, "<ol class=\"path\">\n");
    for (size_t i = 0; i < finding->event_count; i++) {
        const mr_event *event = &finding->events[i];
        mr_markup_format(out, "<li class=\"%s\"><b>%s</b> %s", styles[event->role], event->who,
                         event->what);
        if (event->node)
            mr_markup_format(out, " <span class=\"faint\">%s, step %d</span>", event->node->op,
                             event->node->position);
        mr_text_add(out, "</li>\n");
    }
    mr_text_add(out, "</ol>\n");
}

static void add_card(mr_text *out, const mr_picture *picture, bool laid_out)
{
    const mr_finding *finding = picture->finding;
    mr_markup_format(out,
                     "<article class=\"card hazard\"><h3><span class=\"pill bad\" title=\"%s\">%s%s"
                     "</span> %s</h3>\n<div class=\"columns\">",
                     mr_kind_find(finding->kind)->meaning, finding->kind,
                     finding->certain ? "" : " (uncertain)", finding->summary);
    if (laid_out) {
        mr_text_add(out, "<figure>");
        mr_picture_draw(out, picture);
        mr_text_add(out, "</figure>");
    }
    mr_text_add(out, "<div>");
    add_path(out, finding);
    mr_text_add(out, "<figure>");
    mr_picture_draw_lifetimes(out, picture);
    mr_text_add(out, "<figcaption>Lifetimes: <i class=\"shared\"></i>in the written buffer"
                     "<i class=\"other\"></i>in other buffers<i class=\"collision\"></i>collision"
                     "</figcaption></figure>\n");
    mr_markup_format(out, "<p class=\"faint\">%s takes %s", finding->node->op, finding->rule);
    if (finding->when)
        mr_markup_format(out, ", when <code>%s</code>", finding->when);
    mr_text_add(out, "</p>");
    if (!finding->certain)
        mr_text_add(out, "<p>A shape or a bound is unknown; --dim or --shape may settle it.</p>");
    if (finding->advice)
        mr_markup_format(out, "<p>Note: %s.</p>", finding->advice);
    mr_text_add(out, "</div></div></article>\n");
}

/* A browser does not lay out what is folded away, so thousands of rows cost little. */
static void add_table(mr_text *out, const gallery *g)
{
    mr_markup_format(out,
                     "<details class=\"card\"%s><summary>All %zu hazards; %zu of them are drawn"
                     "</summary>\n<table class=\"hazards\"><tr><th class=\"number\">Step</th>"
                     "<th>Kind</th><th>What happens</th></tr>\n",
                     g->drawable < g->finding_count ? " open" : "", g->finding_count,
                     g->count + g->arena_count);
    for (size_t i = 0; i < g->finding_count; i++) {
        const mr_finding *finding = &g->findings[i];
        mr_markup_format(out, "<tr><td class=\"number\">%d</td><td>%s%s</td><td>%s</td></tr>\n",
                         finding->node ? finding->node->position : -1, finding->kind,
                         finding->certain ? "" : " (uncertain)", finding->summary);
    }
    mr_text_add(out, "</table></details>\n");
}

mr_status mr_report_hazards(mr_report *report, mr_loaded_model *loaded, mr_error *err)
{
    if (loaded->hazard_count == 0)
        return MR_OK;
    mr_finding *findings = NULL;
    MR_TRY(mr_hazards_explain(&findings, &loaded->arena, loaded->hazards, loaded->hazard_count,
                              &loaded->analysis, loaded->graph, loaded->target, err));
    gallery g = {.findings = findings,
                 .finding_count = loaded->hazard_count,
                 .drawable = loaded->hazard_count - loaded->plan_fault_count};
    MR_TRY(make_pictures(&g, report, loaded, err));
    mr_text arenas = {0};
    const mr_status status =
        loaded->plan_fault_count > 0
            ? mr_report_arenas(&arenas, &g.arena_count, loaded, findings + g.drawable, err)
            : MR_OK;
    if (g.count + g.arena_count < g.finding_count)
        add_table(&report->sections, &g);
    for (size_t i = 0; i < g.count; i++)
        add_card(&report->sections, &g.pictures[i], !*report->no_layout.message);
    mr_text_add(&report->sections, mr_text_string(&arenas));
    report->sections.failed |= arenas.failed;
    mr_text_free(&arenas);
    return status;
}
