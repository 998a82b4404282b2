/* The cells of RNN, GRU and LSTM: what one step does to one example once the products are made.
 * They are written once for float32 and float64, on spans of `hidden` numbers. */
#ifndef MR_ENGINE_OPS_ONNX_RNN_CELL_H
#define MR_ENGINE_OPS_ONNX_RNN_CELL_H

#include "engine/kernels/gemm.h"
#include "engine/op/op.h"
#include "engine/ops/onnx/activation_functions.h"

typedef struct mr_pass mr_pass;

/* One example at one step. */
typedef struct mr_cell_state {
    char *given; /* the gates' share from the input, and then the gates themselves */
    char *fed;   /* their share from the state */
    char *h;
    char *c; /* LSTM's cell, or GRU's state after the reset gate */
} mr_cell_state;

typedef struct mr_cell {
    int gates;
    int activation_count;
    const char *activations[3];
    /* Opens GRU's first gates, which its last product may need; NULL for the others. */
    void (*before)(const mr_pass *run, const mr_cell_state *at);
    void (*update)(const mr_pass *run, const mr_cell_state *at);
} mr_cell;

/* One direction of one call. */
struct mr_pass {
    const mr_call *call;
    const mr_cell *cell;
    int64_t direction;
    mr_dtype dtype;
    int64_t steps;
    int64_t batch;
    int64_t hidden;
    int64_t span; /* the bytes of `hidden` numbers */
    bool batch_first;
    bool split; /* a GRU that resets its state before the product */
    bool coupled;
    mr_activation clip;
    mr_activation activations[3];
    const char *last_bias; /* of the state, for the last gate; or NULL */
    const char *peepholes; /* or NULL */
    mr_cell_state all;     /* the buffers of the whole batch; `given` has every step */
    const struct mr_packed_pass *packed;
};

extern const mr_cell mr_cell_rnn, mr_cell_gru, mr_cell_lstm;

/* y = a op b on a number of spans, for a sum, a difference or a product. */
void mr_combine_spans(const mr_pass *run, char *y, const char *a, mr_post_op_kind op, const char *b,
                      int spans);

#endif
