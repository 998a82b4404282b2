/* The lifetimes of a picture's tensors as a chart, those of the hazard's buffer first. Only the
 * steps of the picture get a column, so a writer and a reader that are far apart still fit. */
#include <stdlib.h>

#include "base/checked.h"
#include "base/markup.h"
#include "verify/report/caption.h"
#include "verify/report/picture.h"

enum {
    WIDTH = 520,
    TOP = 24,
    ROW_HEIGHT = 20,
    BAR_HEIGHT = 12,
    NAME_COLUMNS = 30,
    COLUMN_WIDTH = 8,
    MAX_STEP_LABELS = 9
};

typedef struct row {
    const mr_tensor *tensor;
    bool shared;
    int first;
} row;

typedef struct chart {
    row rows[MR_MAX_BOXES + 1];
    int row_count;
    int steps[MR_MAX_BOXES];
    int step_count;
    int left;
} chart;

static void add_row(chart *c, const mr_picture *picture, const mr_tensor *tensor)
{
    for (int i = 0; i < c->row_count; i++)
        if (c->rows[i].tensor == tensor)
            return;
    c->rows[c->row_count++] =
        (row){tensor, mr_picture_shares(picture, tensor), picture->lives[tensor->id].first};
    const int columns = mr_caption_of(tensor->name, NAME_COLUMNS).columns;
    c->left = (int)mr_max(c->left, (int64_t)(columns + 2) * COLUMN_WIDTH);
}

static int shared_and_oldest_first(const void *left, const void *right)
{
    const row *a = left;
    const row *b = right;
    if (a->shared != b->shared)
        return b->shared - a->shared;
    return a->first != b->first ? a->first - b->first : a->tensor->id - b->tensor->id;
}

static int ascending(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static chart chart_of(const mr_picture *picture)
{
    chart c = {.left = 6 * COLUMN_WIDTH};
    add_row(&c, picture, picture->finding->tensor);
    add_row(&c, picture, picture->finding->victim);
    for (int i = 0; i < picture->box_count; i++) {
        const mr_box *box = &picture->boxes[i];
        if (box->tensor)
            add_row(&c, picture, box->tensor);
        if (box->node)
            c.steps[c.step_count++] = box->node->position;
    }
    qsort(c.rows, (size_t)c.row_count, sizeof *c.rows, shared_and_oldest_first);
    qsort(c.steps, (size_t)c.step_count, sizeof *c.steps, ascending);
    return c;
}

/* The middle of a step's column or, if it has none, the edge between its neighbours'. */
static double x_of(const chart *c, int step)
{
    double columns = 0;
    for (int i = 0; i < c->step_count && c->steps[i] <= step; i++)
        columns += c->steps[i] < step ? 1 : 0.5;
    return c->left + columns * (WIDTH - BAR_HEIGHT - c->left) / c->step_count;
}

static void draw_bar(mr_text *out, const chart *c, int index, const char *kind, int first, int last)
{
    mr_markup_format(out,
                     "<rect class=\"bar %s\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" "
                     "rx=\"3\"/>",
                     kind, x_of(c, first) - 3, TOP + index * ROW_HEIGHT + 4,
                     x_of(c, last) - x_of(c, first) + 6, BAR_HEIGHT);
}

/* The steps in which the victim is needed although it is, or in a race may be, damaged. */
static void draw_collision(mr_text *out, const chart *c, int index, const mr_finding *finding)
{
    const int written = finding->node->position;
    int needed = written;
    for (size_t i = 0; i < finding->event_count; i++) {
        const mr_event *event = &finding->events[i];
        if (event->role != MR_EVENT_NEEDS)
            continue;
        needed = event->node ? event->node->position : MR_FOREVER;
        if (needed <= written &&
            mr_kind_find(finding->kind)->needed_by != MR_NEEDED_BY_EARLIER_READER)
            needed = MR_FOREVER; /* in a loop's next round, or when a body ends */
    }
    draw_bar(out, c, index, "collision", (int)mr_min(written, needed),
             (int)mr_max(written, needed));
}

static void draw_steps(mr_text *out, const chart *c, int written, int height)
{
    mr_markup_format(out, "<text class=\"faint end\" x=\"%d\" y=\"14\">step</text>", c->left - 12);
    const int stride = 1 + (c->step_count - 1) / MAX_STEP_LABELS;
    int anchor = 0;
    while (anchor + 1 < c->step_count && c->steps[anchor] != written)
        anchor++;
    for (int i = 0; i < c->step_count; i++) {
        const double x = x_of(c, c->steps[i]);
        mr_markup_format(out, "<path class=\"%s\" d=\"M%.1f %dV%d\"/>",
                         i == anchor ? "moment" : "grid", x, TOP - 4, height);
        if ((i - anchor) % stride == 0)
            mr_markup_format(out, "<text class=\"%s middle\" x=\"%.1f\" y=\"14\">%d</text>",
                             i == anchor ? "bad" : "faint", x, c->steps[i]);
    }
}

void mr_picture_draw_lifetimes(mr_text *out, const mr_picture *picture)
{
    const mr_finding *finding = picture->finding;
    const chart c = chart_of(picture);
    const int height = TOP + c.row_count * ROW_HEIGHT + 4;
    mr_markup_format(out,
                     "<svg class=\"lifetimes\" role=\"img\" aria-label=\"Buffer lifetimes\" "
                     "width=\"%d\" viewBox=\"0 0 %d %d\">\n",
                     WIDTH, WIDTH, height);
    draw_steps(out, &c, finding->node->position, height);
    for (int i = 0; i < c.row_count; i++) {
        const mr_tensor *tensor = c.rows[i].tensor;
        const mr_lifetime *life = &picture->lives[tensor->id];
        mr_markup_format(out,
                         "<g><title>%s: %s</title><text class=\"end\" x=\"%d\" y=\"%d\">%s</text>",
                         tensor->name, mr_array_label(&tensor->value).text, c.left - 12,
                         TOP + i * ROW_HEIGHT + 14, mr_caption_of(tensor->name, NAME_COLUMNS).text);
        draw_bar(out, &c, i, c.rows[i].shared ? "shared" : "other", life->first, life->last);
        if (tensor == finding->victim)
            draw_collision(out, &c, i, finding);
        mr_text_add(out, "</g>\n");
    }
    mr_text_add(out, "</svg>\n");
}
