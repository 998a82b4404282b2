/* What the operators that select boxes share. */
#ifndef MR_ENGINE_OPS_TFLITE_BOXES_H
#define MR_ENGINE_OPS_TFLITE_BOXES_H

#include <math.h>
#include <string.h>

#include "engine/ops/tflite/tflite.h"

typedef struct mr_detection_box {
    float low[2]; /* y and x */
    float high[2];
} mr_detection_box;

/* Intersection over union. */
static inline float mr_box_overlap(const mr_detection_box *a, const mr_detection_box *b)
{
    float areas[2] = {1, 1};
    float shared = 1;
    for (int i = 0; i < 2; i++) {
        const float low[2] = {fminf(a->low[i], a->high[i]), fminf(b->low[i], b->high[i])};
        const float high[2] = {fmaxf(a->low[i], a->high[i]), fmaxf(b->low[i], b->high[i])};
        areas[0] *= high[0] - low[0];
        areas[1] *= high[1] - low[1];
        shared *= fmaxf(fminf(high[0], high[1]) - fmaxf(low[0], low[1]), 0);
    }
    return areas[0] > 0 && areas[1] > 0 ? shared / (areas[0] + areas[1] - shared) : 0;
}

/* Places in a result that no box fills are zeros. */
static inline mr_array *mr_box_results(mr_composer *c, mr_dtype dtype, mr_shape shape)
{
    mr_array *array = mr_compose_array(c, dtype, &shape);
    if (array->data)
        memset(array->data, 0, (size_t)mr_array_bytes(array));
    return array;
}

#endif
