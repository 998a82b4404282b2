/* Integer layers: convolution, matrix products and pooling of 8-bit codes, with the channels last.
 *
 * An operator of any format reaches them by describing its call as an mr_integer_form. A matrix
 * product is a 1 x 1 convolution of an image that is one line of rows. */
#ifndef MR_ENGINE_LAYERS_INTEGER_H
#define MR_ENGINE_LAYERS_INTEGER_H

#include "engine/kernels/integer.h"
#include "engine/op/lowering.h"

#define MR_BYTE_CODES (MR_ONLY(MR_I8) | MR_ONLY(MR_U8))

typedef enum mr_integer_kind {
    MR_INTEGER_NONE,
    /* The layers */
    MR_INTEGER_SUMS, /* of (code - zero point) * (weight - zero point), from a bias */
    MR_INTEGER_MAX,
    MR_INTEGER_MEAN,
    MR_INTEGER_RESAMPLE, /* by `blends` */
    MR_INTEGER_BILINEAR, /* by `positions` */
    /* Each result is a function of one position's operands, the same at every position. */
    MR_INTEGER_ELEMENTWISE,
    /* The operands end to end along the attribute `axis`, each through a function of its own. */
    MR_INTEGER_CONCAT,
    /* By `requantisation.codes` */
    MR_INTEGER_QUANTISE,
    MR_INTEGER_DEQUANTISE,
    /* As ONNX's DynamicQuantizeLinear */
    MR_INTEGER_QUANTISE_DYNAMIC
} mr_integer_kind;

/* Where a position of a resized axis lies between two of the operand's, and the second's weight. */
typedef struct mr_between {
    int64_t at[2];
    float part;
} mr_between;

typedef struct mr_integer_form {
    mr_integer_kind kind;

    bool channels_first; /* operand and result are [N,C,...], and not [...,C] */
    int64_t batch;
    mr_window_axis axes[2];
    bool transposed; /* tap t of input i goes to output i * stride - pad_begin + t */
    int64_t groups;
    bool stacked;     /* each group is a matrix of a batch, and not some channels of each pixel */
    int64_t channels; /* of one group */
    int64_t filters;  /* of one group */
    mr_dtype dtype;
    int32_t zero;
    int zero_slot; /* if not 0, the operand that has the zero point in each run */

    /* Strides count elements. */
    mr_dtype weight_dtype;
    int64_t group_stride;
    int64_t filter_stride;
    int64_t tap_stride;
    int64_t channel_stride;
    int32_t *weight_zeros; /* this and the next have an entry for each column of the result */
    int32_t *bias;
    mr_requantisation requantisation; /* a maximum is clamped to the bounds of its `codes` */

    /* A mean's code, from the sum of the `count` codes of a window that lie inside the image. */
    int32_t (*mean)(const void *detail, int32_t sum, int64_t count);
    const void *mean_detail;

    const mr_blend *blends; /* for each of `axes`. Every position has a source. */

    /* For each position of a resized axis. The parts are out of 1024 if `whole_parts`. */
    mr_between *positions[2];
    bool whole_parts;

    /* For an operator on floats: the nodes that have the codes of its operands (qdq.h). */
    const mr_node *dequantisers[2];
} mr_integer_form;

typedef struct mr_integer_lowering {
    int data; /* the slots of the codes, and of any weights */
    int weights;
    bool wants_nhwc;   /* for its codes */
    bool dequantises;  /* operand 0, which may be a weight */
    bool keeps_format; /* its result has the memory format of its operands */
    /* Leaves the zeroed form's kind as it is if the call has no form. Constants other than the two
     * operands above have their data. */
    mr_status (*describe)(mr_integer_form *form, const mr_call *call, mr_arena *arena,
                          mr_error *err);
} mr_integer_lowering;

/* The member of an mr_op that has only such a lowering, with these members. */
#define MR_INTEGER_LOWERING(...)                \
    .lowering = &(const mr_lowering)            \
    {                                           \
        .integer = &(const mr_integer_lowering) \
        {                                       \
            __VA_ARGS__                         \
        }                                       \
    }

/* The form of an inferred call. Its kind is MR_INTEGER_NONE if it has none. */
mr_status mr_integer_describe(mr_integer_form *out, const mr_call *call, mr_arena *arena,
                              mr_error *err);

/* For describing. Those that return bool give false if no layer can do it. */

/* A window over images of `channels`, which must nowhere lie wholly in the padding. */
bool mr_integer_form_pooling(mr_integer_form *form, const mr_window *window, int64_t batch,
                             int64_t channels);

/* The same for any window, with one group and as many filters as channels. */
bool mr_integer_form_window(mr_integer_form *form, const mr_window *window, int64_t batch,
                            int64_t channels);

/* ONNX's convolution of x [N,C,...] by w [M,C/group,...]. */
bool mr_integer_form_convolution(mr_integer_form *form, const mr_node *node, const mr_shape *x,
                                 const mr_shape *w);

/* a [...,M,K] times b [...,K,N], or if `transposed` b [...,N,K]. */
bool mr_integer_form_product(mr_integer_form *form, const mr_shape *a, const mr_shape *b,
                             bool transposed);

/* Makes a form with its geometry one of sums, and gives it zeroed arrays for the caller to fill. */
mr_status mr_integer_form_sums(mr_integer_form *form, mr_dtype dtype, mr_dtype weight_dtype,
                               mr_rescaling rescaling, mr_arena *arena, mr_error *err);

static inline int64_t mr_integer_form_columns(const mr_integer_form *form)
{
    return form->stacked ? form->filters : form->groups * form->filters;
}

/* For profiles. */
double mr_integer_form_operations(const mr_integer_form *form);

static inline bool mr_is_code(mr_dtype dtype, int64_t value)
{
    return mr_dtype_in(dtype, MR_BYTE_CODES) && value >= -mr_code_flip(dtype) &&
           value <= UINT8_MAX - mr_code_flip(dtype);
}

/* To the whole range of a type of codes, with ties to even. */
mr_quantiser mr_quantiser_to(mr_dtype dtype, float scale, int32_t zero);

/* The same from ONNX's operands for a scale and then a zero point, which may be omitted. False
 * unless each is one known number, and the scale a positive float32. */
bool mr_quantiser_from(mr_quantiser *out, const mr_call *call, int scale_slot, mr_dtype dtype);

/* DynamicQuantizeLinear's quantiser for some numbers. */
mr_status mr_quantiser_for(mr_quantiser *out, const float *x, int64_t count, mr_arena *scratch,
                           mr_pool *pool, mr_error *err);

static inline bool mr_integer_is_layer(const mr_integer_form *form)
{
    return form->kind >= MR_INTEGER_SUMS && form->kind <= MR_INTEGER_BILINEAR;
}

/* Strides are the elements from one pixel to the next. y overlaps nothing that is read. */
typedef struct mr_integer_io {
    void *y;
    int64_t y_stride;
    const uint8_t *x;
    int64_t x_stride;
    int32_t zero;
    float *scales;               /* if not NULL, they stand for the requantisation's */
    const mr_post_ops *post_ops; /* for real results; may be NULL */
    mr_arena *scratch;           /* the caller resets it afterwards */
    mr_pool *pool;
} mr_integer_io;

typedef struct mr_integer_layer {
    const char *kernel; /* for profiles */
    mr_status (*run)(const struct mr_integer_layer *layer, const mr_integer_io *io, mr_error *err);
    const mr_integer_form *form;
    const mr_integer_kernels *kernels;
} mr_integer_layer;

/* The form must outlive the layer. The weights, if it has any, are not read afterwards. */
mr_status mr_integer_layer_new(const mr_integer_layer **out, const mr_integer_form *form,
                               const void *weights, mr_arena *arena, mr_pool *pool, mr_error *err);

#endif
