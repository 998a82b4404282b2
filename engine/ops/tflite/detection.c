/* The custom operator that ends SSD detectors: it decodes their boxes and suppresses those. */
#include <math.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/kernels/maths.h"
#include "engine/ops/tflite/boxes.h"
#include "engine/ops/tflite/quantisation.h"

typedef struct candidate {
    float score;
    int32_t label;
    int32_t box;
} candidate;

static int best_first(const void *first, const void *second)
{
    const candidate *a = first;
    const candidate *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->label != b->label ? a->label - b->label : a->box - b->box;
}

typedef struct suppression {
    const mr_detection_box *boxes;
    float least_score;
    float most_overlap;
} suppression;

/* Moves the best to the front, at most `most` of them, and returns how many. */
static int64_t suppress(candidate *all, int64_t count, int64_t most, const suppression *s)
{
    int64_t good = 0;
    for (int64_t i = 0; i < count; i++)
        if (all[i].score >= s->least_score)
            all[good++] = all[i];
    qsort(all, (size_t)good, sizeof *all, best_first);
    int64_t kept = 0;
    for (int64_t i = 0; i < good && kept < most && !mr_should_stop(16 * (kept + 1)); i++) {
        int64_t k = 0;
        while (k < kept &&
               !(mr_box_overlap(&s->boxes[all[k].box], &s->boxes[all[i].box]) > s->most_overlap))
            k++;
        if (k == kept)
            all[kept++] = all[i];
    }
    return kept;
}

/* Encodings and anchors both start with the centre's y and x, the height and the width. */
static void decode(mr_detection_box *boxes, const mr_node *node, const mr_array *encodings,
                   const float *anchors)
{
    static const char *const scales[] = {"y_scale", "x_scale", "h_scale", "w_scale"};
    const int64_t *dims = encodings->shape.dims;
    for (int axis = 0; axis < 2; axis++) {
        const double of_centre = mr_node_float(node, scales[axis], 0);
        const double of_size = mr_node_float(node, scales[2 + axis], 0);
        for (int64_t i = 0; i < dims[1] && mr_keeps_going(i); i++) {
            const float *given = (const float *)encodings->data + i * dims[2] + axis;
            const float *anchor = anchors + 4 * i + axis;
            const float centre = (float)(given[0] / of_centre * anchor[2] + anchor[0]);
            const float half = (float)(0.5 * mr_exp(given[2] / of_size) * anchor[2]);
            boxes[i].low[axis] = centre - half;
            boxes[i].high[axis] = centre + half;
        }
    }
}

typedef struct detector {
    suppression suppression;
    const float *scores; /* of the first class after any background */
    int64_t stride;
    int32_t boxes;
    int32_t classes;
    int64_t most;
    int64_t labels_each; /* the places that a detection has in the results */
    candidate *found;    /* with room for `most` and all boxes, and then for all classes */
    mr_array *results[4];
} detector;

static candidate candidate_at(const detector *d, int32_t index, int32_t label)
{
    const float score = d->scores[index * d->stride + label];
    return (candidate){isnan(score) ? -INFINITY : score, label, index};
}

static void report(const detector *d, int64_t place, candidate found)
{
    ((mr_detection_box *)d->results[0]->data)[place] = d->suppression.boxes[found.box];
    ((float *)d->results[1]->data)[place] = (float)found.label;
    ((float *)d->results[2]->data)[place] = found.score;
}

static int64_t detect_by_class(const detector *d, int64_t most_each)
{
    int64_t count = 0;
    for (int32_t label = 0; label < d->classes && !mr_should_stop(d->boxes + 1); label++) {
        for (int32_t i = 0; i < d->boxes; i++)
            d->found[count + i] = candidate_at(d, i, label);
        count += suppress(d->found + count, d->boxes, mr_min(most_each, d->most), &d->suppression);
        qsort(d->found, (size_t)count, sizeof *d->found, best_first);
        count = mr_min(count, d->most);
    }
    for (int64_t i = 0; i < count; i++)
        report(d, i, d->found[i]);
    return count;
}

/* A box competes with its best score, and is reported with its best classes. */
static int64_t detect_by_box(const detector *d)
{
    for (int32_t i = 0; i < d->boxes && !mr_should_stop(d->classes); i++) {
        const float *scores = d->scores + i * d->stride;
        float best = -INFINITY;
        for (int32_t label = 0; label < d->classes; label++)
            best = scores[label] > best ? scores[label] : best;
        d->found[i] = (candidate){best, 0, i};
    }
    const int64_t count =
        mr_should_stop(1) ? 0 : suppress(d->found, d->boxes, d->most, &d->suppression);
    candidate *ranked = d->found + count;
    for (int64_t i = 0; i < count && !mr_should_stop(16 * (int64_t)d->classes); i++) {
        for (int32_t label = 0; label < d->classes; label++)
            ranked[label] = candidate_at(d, d->found[i].box, label);
        qsort(ranked, (size_t)d->classes, sizeof *ranked, best_first);
        for (int64_t k = 0; k < mr_min(d->labels_each, d->classes); k++)
            report(d, i * d->labels_each + k, ranked[k]);
    }
    return count;
}

static bool read_detector(detector *d, mr_composer *c)
{
    *d = (detector){.most = (int32_t)mr_tflite_recorded_option(c, "max_detections"),
                    .labels_each = (int32_t)mr_node_int(c->node, "max_classes_per_detection", 0),
                    .classes = (int32_t)mr_node_int(c->node, "num_classes", 0),
                    .suppression = {NULL, mr_node_float(c->node, "nms_score_threshold", 0),
                                    mr_node_float(c->node, "nms_iou_threshold", 0)}};
    if (d->most < 0 || d->labels_each < 1 || d->classes < 1)
        mr_compose_fail(c, MR_INVALID, "its counts of detections and classes must be positive");
    for (int slot = 0; slot < 3; slot++)
        if (!mr_tflite_has_rank(c, slot, slot < 2 ? 3 : 2) || !mr_shape_known(&c->in[slot]->shape))
            return false;
    const int64_t *encoded = c->in[0]->shape.dims;
    d->stride = c->in[1]->shape.dims[2];
    d->boxes = (int32_t)encoded[1];
    if (encoded[0] != 1 || encoded[1] > INT32_MAX || encoded[2] < 4 || d->stride < d->classes ||
        d->stride - d->classes > 1 ||
        !mr_shape_same(&c->in[1]->shape, &(mr_shape){3, {1, d->boxes, d->stride}}) ||
        !mr_shape_same(&c->in[2]->shape, &(mr_shape){2, {d->boxes, 4}}))
        mr_compose_fail(c, MR_INVALID, "its boxes, scores, anchors and classes do not go together");
    return c->status == MR_OK;
}

static const mr_array *post_process(mr_composer *c)
{
    detector d;
    if (!read_detector(&d, c))
        return mr_compose_unknown();
    const mr_array *real[3];
    for (int slot = 0; slot < 3; slot++)
        if ((real[slot] = mr_tflite_real(c, slot))->dtype != MR_F32)
            mr_compose_fail(c, MR_UNSUPPORTED, "type %s", mr_dtype_name(c->in[slot]->dtype));
    mr_detection_box *boxes = mr_compose_array(c, MR_F32, &c->in[2]->shape)->data;
    const mr_shape room = {2, {d.most + d.boxes + d.classes, sizeof(candidate)}};
    d.found = mr_compose_array(c, MR_U8, &room)->data;
    const int64_t places = d.most * d.labels_each;
    for (int i = 0; i < 3; i++)
        d.results[i] =
            mr_box_results(c, MR_F32, (mr_shape){i == 0 ? 3 : 2, {1, places, i == 0 ? 4 : 0}});
    d.results[3] = mr_box_results(c, MR_F32, (mr_shape){1, {1}});
    if (d.results[3]->data && d.boxes > 0) {
        decode(boxes, c->node, real[0], real[2]->data);
        d.suppression.boxes = boxes;
        d.scores = (const float *)real[1]->data + d.stride - d.classes;
        *(float *)d.results[3]->data =
            (float)(mr_node_int(c->node, "use_regular_nms", 0)
                        ? detect_by_class(&d, mr_node_int(c->node, "detections_per_class", 100))
                        : detect_by_box(&d));
    }
    for (int i = 1; i < 4; i++)
        mr_compose_yield(c, i, d.results[i]);
    return d.results[0];
}

static void real_types(mr_call *call)
{
    for (int i = 0; i < call->out_count; i++)
        if (call->out[i])
            call->out[i]->dtype = MR_F32;
}

const mr_op mr_ops_tflite_detection[] = {
    {MR_TFLITE_BASE(MR_TFLITE_CUSTOM_DOMAIN, "TFLite_Detection_PostProcess", 3, 3,
                    "max_detections:i max_classes_per_detection:i detections_per_class:i "
                    "use_regular_nms:i num_classes:i nms_score_threshold:f nms_iou_threshold:f "
                    "y_scale:f x_scale:f h_scale:f w_scale:f"),
     MR_COMPOSED(post_process), .max_outputs = 4, .result_types = real_types},
    {0},
};
