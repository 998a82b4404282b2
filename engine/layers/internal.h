/* What the files of this folder share. */
#ifndef MR_ENGINE_LAYERS_INTERNAL_H
#define MR_ENGINE_LAYERS_INTERNAL_H

#include "engine/kernels/packed.h"
#include "engine/layers/layer.h"
#include "engine/op/call.h"

static inline mr_pool *mr_call_pool(const mr_call *call)
{
    return call->runtime ? call->runtime->pool : NULL;
}

/* Where a layer writes, with its post-ops planned into `epilogue`. */
static inline mr_destination mr_layer_output(const mr_layer_io *io, mr_epilogue *epilogue,
                                             bool in_registers)
{
    return (mr_destination){io->y, io->y_stride,
                            mr_epilogue_plan(epilogue, io->post_ops, in_registers), 0, 0};
}

/* Drops last axes that hold one pixel and one tap, as in TFLite's 1-D operators, since the work is
 * done in lines along the last axis. The pixels and the taps keep their order. */
static inline void mr_window_squeeze(mr_window *window)
{
    for (; window->rank > 1; window->rank--) {
        const mr_window_axis *last = &window->axes[window->rank - 1];
        if (last->in != 1 || last->out != 1 || last->kernel != 1 || last->pad_begin != 0)
            return;
    }
}

/* What every kind of convolution starts from. */
typedef struct mr_conv {
    mr_layer layer;
    mr_window window;
    int64_t batch;
    int64_t groups;
    int64_t channels;  /* of one group */
    int64_t filters;   /* of one group */
    const float *bias; /* zeros if there is none, and padded to whole vectors */
    mr_packed weights;
} mr_conv;

/* Reads all but `layer.run` and `weights`. */
mr_status mr_conv_new(mr_conv **out, const mr_call *call, bool transposed, mr_arena *arena,
                      mr_error *err);

/* Packs Conv's weights with the taps first, or as they come. */
mr_status mr_conv_pack(mr_conv *conv, const mr_call *call, bool taps_first, mr_arena *arena,
                       mr_error *err);

static inline bool mr_conv_is_depthwise(const mr_conv *conv)
{
    return conv->groups > 1 && conv->channels == 1 && conv->filters == 1;
}

/* Packs such weights as [tap][channel], with the channels padded to whole vectors. */
mr_status mr_conv_pack_depthwise(mr_conv *conv, const mr_call *call, mr_arena *arena,
                                 mr_error *err);

bool mr_winograd_suits(const mr_conv *conv);

/* Each finishes the layer as one algorithm. */
mr_status mr_direct_init(mr_conv *conv, const mr_call *call, mr_arena *arena, mr_error *err);
mr_status mr_winograd_init(mr_conv *conv, const mr_call *call, mr_arena *arena, mr_error *err);

/* Calls a function for each line of a window's output. `padded_taps` counts the taps over the
 * other axes that fall inside the padded image. */
typedef void mr_line_function(const mr_layer *layer, const mr_line *line, int64_t padded_taps);
mr_status mr_for_lines(const mr_layer *layer, const mr_window *window, int64_t batch,
                       int64_t channels, mr_line_function *function, const mr_layer_io *io,
                       mr_error *err);

#endif
