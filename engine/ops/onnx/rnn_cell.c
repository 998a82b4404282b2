/* Gates are made in place, from their two shares. */
#include "engine/ops/onnx/rnn_cell.h"

#include <string.h>

void mr_combine_spans(const mr_pass *run, char *y, const char *a, mr_post_op_kind op, const char *b,
                      int spans)
{
    const int64_t count = spans * run->hidden;
    if (run->dtype == MR_F32) {
        mr_span_binary((float *)y, op, (const float *)a, 1, (const float *)b, 1, count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const double left = ((const double *)a)[i];
        const double right = ((const double *)b)[i];
        ((double *)y)[i] =
            op == MR_POST_MUL ? left * right : left + (op == MR_POST_ADD ? right : -right);
    }
}

/* Turns `spans` sums, from gate `first` on, into gates. */
static char *open_gates(const mr_pass *run, const mr_cell_state *at, int first, int spans,
                        int activation)
{
    char *gates = at->given + first * run->span;
    mr_combine_spans(run, gates, gates, MR_POST_ADD, at->fed + first * run->span, spans);
    if (run->clip.real)
        mr_activate(gates, gates, run->dtype, spans * run->hidden, &run->clip, NULL);
    mr_activate(gates, gates, run->dtype, spans * run->hidden, &run->activations[activation], NULL);
    return gates;
}

static void update_rnn(const mr_pass *run, const mr_cell_state *at)
{
    memcpy(at->h, open_gates(run, at, 0, 1, 0), (size_t)run->span);
}

/* GRU's gates are update, reset and hidden. */
static void reset_gru(const mr_pass *run, const mr_cell_state *at)
{
    const char *reset = open_gates(run, at, 0, 2, 0) + run->span;
    mr_combine_spans(run, at->c, at->h, MR_POST_MUL, reset, 1);
}

static void update_gru(const mr_pass *run, const mr_cell_state *at)
{
    char *fed = at->fed + 2 * run->span;
    if (run->last_bias)
        mr_combine_spans(run, fed, fed, MR_POST_ADD, run->last_bias, 1);
    if (!run->split)
        mr_combine_spans(run, fed, fed, MR_POST_MUL, at->given + run->span, 1);
    const char *candidate = open_gates(run, at, 2, 1, 1);
    mr_combine_spans(run, at->h, at->h, MR_POST_SUB, candidate, 1);
    mr_combine_spans(run, at->h, at->h, MR_POST_MUL, at->given, 1);
    mr_combine_spans(run, at->h, at->h, MR_POST_ADD, candidate, 1);
}

/* LSTM's gates are input, output, forget and cell. h is spent by now, and serves as scratch. */
static char *lstm_gate(const mr_pass *run, const mr_cell_state *at, int gate)
{
    if (run->peepholes) {
        char *fed = at->fed + gate * run->span;
        mr_combine_spans(run, at->h, at->c, MR_POST_MUL, run->peepholes + gate * run->span, 1);
        mr_combine_spans(run, fed, fed, MR_POST_ADD, at->h, 1);
    }
    return open_gates(run, at, gate, 1, 0);
}

static void update_lstm(const mr_pass *run, const mr_cell_state *at)
{
    const char *input = lstm_gate(run, at, 0);
    char *candidate = open_gates(run, at, 3, 1, 1);
    if (run->coupled)
        mr_combine_spans(run, candidate, candidate, MR_POST_SUB, at->c, 1);
    else
        mr_combine_spans(run, at->c, at->c, MR_POST_MUL, lstm_gate(run, at, 2), 1);
    mr_combine_spans(run, candidate, candidate, MR_POST_MUL, input, 1);
    mr_combine_spans(run, at->c, at->c, MR_POST_ADD, candidate, 1);
    const char *output = lstm_gate(run, at, 1);
    mr_activate(at->h, at->c, run->dtype, run->hidden, &run->activations[2], NULL);
    mr_combine_spans(run, at->h, at->h, MR_POST_MUL, output, 1);
}

const mr_cell mr_cell_rnn = {1, 1, {"Tanh"}, NULL, update_rnn};
const mr_cell mr_cell_gru = {3, 2, {"Sigmoid", "Tanh"}, reset_gru, update_gru};
const mr_cell mr_cell_lstm = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, NULL, update_lstm};
