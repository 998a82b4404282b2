/* A picture as SVG. Its text has a fixed width, so a box can be sized without knowing the font. */
#include <math.h>
#include <stdio.h>

#include "base/checked.h"
#include "base/markup.h"
#include "verify/report/caption.h"
#include "verify/report/picture.h"

enum {
    NAME_COLUMNS = 32,
    OP_COLUMNS = 22,
    ARROW_COLUMNS = 4,
    DETAIL_COLUMNS = 42,
    BOX_HEIGHT = 42,
    PADDING = 10,
    MARGIN = 12
};

static const double COLUMN_WIDTH = 7.3;

static const char *const role_names[] = {[MR_BOX_CONTEXT] = "context",
                                         [MR_BOX_ORIGIN] = "origin",
                                         [MR_BOX_VIEW] = "view",
                                         [MR_BOX_READER] = "reader",
                                         [MR_BOX_WRITER] = "writer"};

typedef struct wording {
    const char *full_name;
    mr_caption name;
    mr_caption detail;
    mr_caption role;
} wording;

static wording wording_of(const mr_box *box)
{
    const char *name = box->tensor ? box->tensor->name : "";
    char detail[3 * sizeof(mr_caption)] = "input";
    if (box->node) {
        const mr_caption op = mr_caption_of(box->node->op, OP_COLUMNS);
        const int used = snprintf(detail, sizeof detail, "%d: %s", box->node->position, op.text);
        const int room = (int)mr_max(DETAIL_COLUMNS - used - ARROW_COLUMNS, OP_COLUMNS / 2);
        if (box->tensor)
            snprintf(detail + used, sizeof detail - (size_t)used, " → %s",
                     mr_caption_of(name, room).text);
        name = mr_node_label(box->node);
    } else if (box->outside) {
        name = box->outside->who;
        snprintf(detail, sizeof detail, "after the last step");
    } else if (box->tensor && box->tensor->role == MR_ROLE_CONSTANT) {
        snprintf(detail, sizeof detail, "weight");
    }
    return (wording){
        name, mr_caption_of(name, NAME_COLUMNS), mr_caption_of(detail, MR_CAPTION_MAX_COLUMNS),
        mr_caption_of(box->role >= MR_BOX_VIEW ? role_names[box->role] : "", NAME_COLUMNS)};
}

void mr_picture_measure(mr_picture *picture)
{
    for (int i = 0; i < picture->box_count; i++) {
        const wording words = wording_of(&picture->boxes[i]);
        const double columns =
            fmax(words.name.columns + 2 + words.role.columns, words.detail.columns);
        picture->boxes[i].size = (mr_point){columns * COLUMN_WIDTH + 2 * PADDING, BOX_HEIGHT};
    }
}

static void draw_box(mr_text *out, const mr_box *box)
{
    const wording words = wording_of(box);
    mr_markup_format(out,
                     "<g class=\"box %s\" transform=\"translate(%.1f %.1f)\"><title>%s</title>"
                     "<rect width=\"%.1f\" height=\"%d\" rx=\"6\"/>"
                     "<text class=\"name\" x=\"%d\" y=\"17\">%s</text>"
                     "<text class=\"faint\" x=\"%d\" y=\"33\">%s</text>"
                     "<text class=\"tag end\" x=\"%.1f\" y=\"17\">%s</text></g>\n",
                     role_names[box->role], box->centre.x - box->size.x / 2,
                     box->centre.y - box->size.y / 2, words.full_name, box->size.x, BOX_HEIGHT,
                     PADDING, words.name.text, PADDING, words.detail.text, box->size.x - PADDING,
                     words.role.text);
}

/* The curve stops short of its box, leaving room for the head. */
static void draw_arrow(mr_text *out, const mr_picture *picture, const mr_arrow *arrow)
{
    if (arrow->point_count < 4)
        return;
    const char *kind = "harm";
    if (arrow->tensor)
        kind = mr_picture_shares(picture, arrow->tensor) ? "shared" : "other";
    mr_markup_format(out, "<g class=\"arrow %s\"><title>%s</title><path d=\"", kind,
                     arrow->tensor ? arrow->tensor->name : "damages what this needs");
    for (int i = 0; i < arrow->point_count; i++)
        mr_markup_format(out, "%s%.1f %.1f ", i == 0 ? "M" : (i == 1 ? "C" : ""), arrow->curve[i].x,
                         arrow->curve[i].y);
    const mr_point end = arrow->curve[arrow->point_count - 1];
    const mr_point before = arrow->curve[arrow->point_count - 2];
    mr_markup_format(out,
                     "\"/><polygon points=\"0,-3.5 7,0 0,3.5\" "
                     "transform=\"translate(%.1f %.1f) rotate(%.0f)\"/></g>\n",
                     end.x, end.y, atan2(end.y - before.y, end.x - before.x) * 180 / M_PI);
}

void mr_picture_draw(mr_text *out, const mr_picture *picture)
{
    const double width = picture->size.x + 2 * MARGIN;
    mr_markup_format(out,
                     "<svg class=\"picture\" role=\"img\" aria-label=\"%s\" width=\"%.0f\" "
                     "viewBox=\"%d %d %.0f %.0f\">\n",
                     picture->finding->summary, width, -MARGIN, -MARGIN, width,
                     picture->size.y + 2 * MARGIN);
    for (int i = 0; i < picture->arrow_count; i++)
        draw_arrow(out, picture, &picture->arrows[i]);
    for (int i = 0; i < picture->box_count; i++)
        draw_box(out, &picture->boxes[i]);
    mr_text_add(out, "</svg>\n");
}
