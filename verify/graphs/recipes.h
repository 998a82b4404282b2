/* What the recipes of operators share. */
#ifndef MR_VERIFY_GRAPHS_RECIPES_H
#define MR_VERIFY_GRAPHS_RECIPES_H

#include "verify/graphs/operators.h"

/* A node in the making. Its draft starts with the one operand `x`. */
typedef struct mr_drawing {
    mr_builder *b;
    mr_draft draft;
    mr_tensor *x;
    mr_dtype dtype;
    mr_shape shape;
} mr_drawing;

typedef struct mr_recipe {
    const char *op;
    const char *family; /* or NULL */
    /* False if the operator does not suit `x`. NULL if there is nothing to add. */
    bool (*complete)(mr_drawing *d);
    int min_rank;
    mr_dtypes dtypes; /* if fewer than the engine takes */
} mr_recipe;

/* Each ends with a zeroed recipe. */
extern const mr_recipe mr_elementwise_recipes[];
extern const mr_recipe mr_layer_recipes[];
extern const mr_recipe mr_movement_recipes[];

/* For an element-wise operator that has no recipe. */
bool mr_draw_elementwise(mr_drawing *d);

bool mr_drawing_is(const mr_drawing *d, const char *op);

/* Attributes, which are often left out if they have their default. `otherwise` is the default of
 * every item of a list. */
void mr_draw_int(mr_drawing *d, const char *name, int64_t value, int64_t otherwise);
void mr_draw_list(mr_drawing *d, const char *name, int count, const int64_t *values,
                  int64_t otherwise);
void mr_draw_string(mr_drawing *d, const char *name, const char *value, const char *otherwise);

/* An attribute that is rarely 1, and by default 0. */
bool mr_draw_flag(mr_drawing *d, const char *name, int one_in);

/* Any axis of `x`, counted from 0. */
int mr_draw_any_axis(mr_drawing *d);

/* The index, or rarely the same counted from the end. */
int64_t mr_draw_wrapped(mr_drawing *d, int64_t index, int64_t size);

/* Distinct axes out of `rank`, at least one. Returns their count. */
int mr_draw_axes(int64_t axes[MR_MAX_RANK], mr_drawing *d, int rank);

/* A further operand of x's type and exactly this shape: a tensor that is there, a weight or an
 * input. */
mr_tensor *mr_draw_partner(mr_drawing *d, mr_shape shape);

/* A weight of x's type, or rarely an input in its place. */
mr_tensor *mr_draw_weight(mr_drawing *d, mr_shape shape);

/* A list of sizes: a constant, or rarely what an exporter computes when it folds no constants. */
mr_tensor *mr_draw_sizes(mr_drawing *d, int count, const int64_t *sizes);

#endif
