/* Graphviz is given numbered boxes of fixed sizes, and only numbers are read back. So no name
 * passes through it, and the page does not depend on the fonts that it has. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "verify/report/picture.h"
#include "verify/runner/process.h"

enum {
    POINTS_PER_INCH = 72,
    TIMEOUT_SECONDS = 20,
    COMMAND_NOT_FOUND = 127,
    MAX_LAYOUT_BYTES = 16 << 20,
    MAX_CURVE_POINTS = 1024
};

static void write_picture(mr_text *out, const mr_picture *picture)
{
    mr_text_add(out, "digraph { ranksep=0.4; nodesep=0.35; edge [arrowsize=0.7];\n"
                     "node [shape=box, fixedsize=true, label=\"\"];\n");
    for (int i = 0; i < picture->box_count; i++)
        mr_text_format(out, "%d [width=%.3f, height=%.3f];\n", i,
                       picture->boxes[i].size.x / POINTS_PER_INCH,
                       picture->boxes[i].size.y / POINTS_PER_INCH);
    for (int i = 0; i < picture->arrow_count; i++)
        mr_text_format(out, "%d -> %d;\n", picture->arrows[i].from, picture->arrows[i].to);
    mr_text_add(out, "}\n");
}

/* Reads the numbers of one line of Graphviz's "plain" format. */
typedef struct reader {
    const char *at;
    bool failed;
} reader;

static double read_number(reader *r)
{
    char *end = NULL;
    const double number = strtod(r->at, &end);
    r->failed |= end == r->at || !(fabs(number) < 1e6);
    r->at = end;
    return r->failed ? 0 : number;
}

static int read_index(reader *r, int count)
{
    const int index = (int)read_number(r);
    r->failed |= index < 0 || index >= count;
    return r->failed ? 0 : index;
}

/* Graphviz counts inches upwards, and SVG points downwards. */
static mr_point read_point(reader *r, const mr_picture *picture)
{
    const double x = read_number(r) * POINTS_PER_INCH;
    return (mr_point){x, picture->size.y - read_number(r) * POINTS_PER_INCH};
}

static bool starts(reader *r, const char *word)
{
    const bool found = strncmp(r->at, word, strlen(word)) == 0;
    r->at += found ? strlen(word) : 0;
    return found;
}

/* False when out of memory. */
static bool read_arrow(reader *r, mr_picture *picture, mr_arena *arena)
{
    const int from = read_index(r, picture->box_count);
    const int to = read_index(r, picture->box_count);
    const int count = read_index(r, MAX_CURVE_POINTS);
    for (int i = 0; i < picture->arrow_count; i++) {
        mr_arrow *arrow = &picture->arrows[i];
        if (arrow->from != from || arrow->to != to)
            continue;
        arrow->curve = mr_arena_alloc(arena, (size_t)count, sizeof *arrow->curve);
        if (!arrow->curve)
            return false;
        arrow->point_count = count;
        for (int k = 0; k < count; k++)
            arrow->curve[k] = read_point(r, picture);
    }
    return true;
}

static mr_status read_layouts(mr_picture *pictures, size_t count, mr_arena *arena, const char *text,
                              mr_error *err)
{
    reader r = {.at = text};
    size_t done = 0;
    while (*r.at && done < count && !r.failed) {
        mr_picture *picture = &pictures[done];
        if (starts(&r, "graph ")) {
            read_number(&r); /* the scale */
            picture->size.x = read_number(&r) * POINTS_PER_INCH;
            picture->size.y = read_number(&r) * POINTS_PER_INCH;
        } else if (starts(&r, "node ")) {
            mr_box *box = &picture->boxes[read_index(&r, picture->box_count)];
            box->centre = read_point(&r, picture);
        } else if (starts(&r, "edge ") && !read_arrow(&r, picture, arena)) {
            return mr_no_memory(err);
        } else if (starts(&r, "stop")) {
            done++;
        }
        r.at += strcspn(r.at, "\n");
        r.at += *r.at == '\n';
    }
    if (done < count)
        return mr_fail(err, MR_UNSUPPORTED, "Graphviz's dot gave a layout that cannot be read");
    return MR_OK;
}

/* Replaces the DOT in `text` by its layout. */
static mr_status run_dot(mr_text *text, const char *folder, mr_arena *arena, mr_error *err)
{
    const char *source = mr_arena_format(arena, "%s/pictures.dot", folder);
    const char *layout = mr_arena_format(arena, "%s/pictures.txt", folder);
    if (!source || !layout)
        return mr_no_memory(err);
    MR_TRY(mr_file_write(source, text->bytes, text->size, err));
    mr_process_end end;
    MR_TRY(mr_process_run(&end, "dot -Tplain <\"$1\" >\"$2\"",
                          (const char *const[]){source, layout, NULL}, TIMEOUT_SECONDS, err));
    if (end.timed_out)
        return mr_fail(err, MR_UNSUPPORTED, "Graphviz's dot took more than %d s", TIMEOUT_SECONDS);
    if (end.exit_code == COMMAND_NOT_FOUND)
        return mr_fail(err, MR_UNSUPPORTED, "Graphviz's dot is not installed");
    if (end.exit_code != 0)
        return mr_fail(err, MR_UNSUPPORTED, "Graphviz's dot exited with %d (%.*s)", end.exit_code,
                       (int)strcspn(end.tail, "\n"), end.tail);
    mr_text_clear(text);
    return mr_file_read_text(text, layout, MAX_LAYOUT_BYTES, err);
}

mr_status mr_pictures_lay_out(mr_picture *pictures, size_t count, mr_arena *arena, mr_error *err)
{
    mr_text text = {0};
    mr_text folder = {0};
    for (size_t i = 0; i < count; i++)
        write_picture(&text, &pictures[i]);
    mr_status status = mr_text_status(&text, err);
    if (status == MR_OK)
        status = mr_folder_make_temporary(&folder, err);
    if (status == MR_OK) {
        status = run_dot(&text, mr_text_string(&folder), arena, err);
        mr_folder_remove(mr_text_string(&folder));
    }
    if (status == MR_OK)
        status = read_layouts(pictures, count, arena, mr_text_string(&text), err);
    mr_text_free(&text);
    mr_text_free(&folder);
    return status;
}
