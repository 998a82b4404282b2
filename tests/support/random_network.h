/* Random networks as text: convolutions, products, element-wise runs, views and Concats on awkward
 * sizes, so that every way of fusing nodes and placing tensors meets every other. */
#ifndef MR_TESTS_RANDOM_NETWORK_H
#define MR_TESTS_RANDOM_NETWORK_H

#include "base/text.h"

typedef enum network_kind {
    FLOAT_ONNX,
    OTHER_FORMATS, /* half of the statements are of TFLite, PyTorch and SADL */
    QUANTISED      /* three in four are on 8-bit codes, in ONNX or TFLite */
} network_kind;

/* The input, each statement and the `return` have a line each. */
void random_network(mr_text *out, uint64_t seed, int statement_count, network_kind kind);

#endif
