/* A picture is the neighbourhood of one hazard: a few boxes, each a node or a tensor that no node
 * makes, and the arrows between them. It is chosen, laid out and drawn in three steps. */
#ifndef MR_VERIFY_REPORT_PICTURE_H
#define MR_VERIFY_REPORT_PICTURE_H

#include "verify/hazards/explain.h"
#include "verify/model/loaded.h"
#include "verify/plan/lifetime.h"

enum {
    MR_MAX_BOXES = 32,
    MR_MAX_ARROWS = 96
};

/* In rising order of importance: a box that has two roles shows the later. */
typedef enum mr_box_role {
    MR_BOX_CONTEXT,
    MR_BOX_ORIGIN,
    MR_BOX_VIEW,
    MR_BOX_READER,
    MR_BOX_WRITER
} mr_box_role;

typedef struct mr_point {
    double x;
    double y;
} mr_point;

typedef struct mr_box {
    mr_box_role role;
    const mr_node *node;     /* NULL for an input, a weight, and whoever is `outside` */
    const mr_tensor *tensor; /* that it gives; may be NULL */
    const mr_event *outside; /* the need of the caller or of the next run */
    mr_point size;
    mr_point centre;
} mr_box;

typedef struct mr_arrow {
    int from;
    int to;
    const mr_tensor *tensor; /* NULL for the harm that the writer does to the reader */
    mr_point *curve;         /* a start, and three points for each cubic piece */
    int point_count;
} mr_arrow;

typedef struct mr_picture {
    const mr_finding *finding;
    const mr_lifetime *lives; /* these two by tensor id */
    const int *buffers;
    mr_box boxes[MR_MAX_BOXES];
    int box_count;
    mr_arrow arrows[MR_MAX_ARROWS];
    int arrow_count;
    mr_point size;
} mr_picture;

/* The buffer of each tensor of an analysed model. */
mr_status mr_buffers_find(int **out, mr_arena *arena, const mr_loaded_model *loaded, mr_error *err);

/* Fills a picture of which the first three fields are set. */
void mr_picture_choose(mr_picture *out);

/* Whether a tensor lives in the buffer that the hazard is about. */
bool mr_picture_shares(const mr_picture *picture, const mr_tensor *tensor);

/* Gives each box the size that its text needs. */
void mr_picture_measure(mr_picture *picture);

/* Places the boxes and arrows of measured pictures, with one run of Graphviz. Fails with
 * MR_UNSUPPORTED, saying why, if that is missing or does not work. */
mr_status mr_pictures_lay_out(mr_picture *pictures, size_t count, mr_arena *arena, mr_error *err);

/* These append SVG. The chart of lifetimes needs no layout. */
void mr_picture_draw(mr_text *out, const mr_picture *picture);
void mr_picture_draw_lifetimes(mr_text *out, const mr_picture *picture);

#endif
