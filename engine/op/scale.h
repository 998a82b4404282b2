/* What the integers of a quantised tensor stand for: (integer - zero_point) * step. */
#ifndef MR_ENGINE_OP_SCALE_H
#define MR_ENGINE_OP_SCALE_H

#include "engine/graph/graph.h"

typedef struct mr_scale {
    double step; /* 0 if the tensor is not quantised, or not by one constant scale */
    double zero_point;
} mr_scale;

/* Of a result or an input of an inferred graph, as the operators around it state it. */
mr_scale mr_tensor_scale(const mr_tensor *tensor);

/* The real number that an element stands for. */
double mr_scaled_get(const mr_array *array, mr_scale scale, int64_t index);

#endif
