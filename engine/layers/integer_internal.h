/* What the integer layers share. */
#ifndef MR_ENGINE_LAYERS_INTEGER_INTERNAL_H
#define MR_ENGINE_LAYERS_INTEGER_INTERNAL_H

#include "engine/layers/integer.h"

/* A layer of sums. Its kernels multiply the flipped codes as they are, and the zero point is made
 * up for by what the sums start from. */
typedef struct mr_summing_layer {
    mr_integer_layer layer;
    uint32_t *weight_sums; /* for each filter of each group, of its weights less their zero point */
} mr_summing_layer;

/* One run of such a layer. It points into itself. */
typedef struct mr_summing_run {
    mr_code_images x; /* all groups and images */
    mr_integer_destination y;
    uint32_t *start; /* as `weight_sums` */
    mr_requantisation requantisation;
    mr_epilogue epilogue;
} mr_summing_run;

mr_status mr_summing_layer_init(mr_summing_layer *layer, const mr_integer_form *form,
                                mr_arena *arena, mr_error *err);
mr_status mr_summing_run_begin(mr_summing_run *run, const mr_summing_layer *layer,
                               const mr_integer_io *io, mr_error *err);

/* Runs the rest of the epilogue on a block of results that has been written. */
void mr_summing_run_finish(const mr_summing_run *run, int64_t row, int64_t column, int64_t rows,
                           int64_t columns);

/* What is added to a flipped weight to take its zero point away. */
static inline int32_t mr_weight_offset(const mr_integer_form *form, int64_t column)
{
    return -form->weight_zeros[column] - mr_code_flip(form->weight_dtype);
}

/* Uninitialised memory for `count` x `each` words. NULL if that overflows or cannot be had. */
static inline uint32_t *mr_sum_buffer(mr_arena *arena, int64_t count, int64_t each)
{
    return (uint32_t *)(void *)mr_floats(arena, count, each);
}

bool mr_integer_depthwise_suits(const mr_integer_form *form);

/* Each is mr_integer_layer_new for one algorithm. */
mr_status mr_integer_gemm_new(const mr_integer_layer **out, const mr_integer_form *form,
                              const uint8_t *weights, mr_arena *arena, mr_pool *pool,
                              mr_error *err);
mr_status mr_integer_transposed_new(const mr_integer_layer **out, const mr_integer_form *form,
                                    const uint8_t *weights, mr_arena *arena, mr_pool *pool,
                                    mr_error *err);
mr_status mr_integer_depthwise_new(const mr_integer_layer **out, const mr_integer_form *form,
                                   const uint8_t *weights, mr_arena *arena, mr_error *err);
mr_status mr_integer_resampling_new(const mr_integer_layer **out, const mr_integer_form *form,
                                    mr_arena *arena, mr_error *err);
mr_status mr_integer_pooling_new(const mr_integer_layer **out, const mr_integer_form *form,
                                 mr_arena *arena, mr_error *err);

#endif
