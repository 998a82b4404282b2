/* Random networks as text: convolutions, products, element-wise runs, views and Concats on awkward
 * sizes, so that every way of fusing nodes and placing tensors meets every other. */
#ifndef MR_TESTS_RANDOM_NETWORK_H
#define MR_TESTS_RANDOM_NETWORK_H

#include "base/text.h"

/* The input, each statement and the `return` have a line each. With `other_formats`, half of the
 * statements are of TFLite, PyTorch and SADL. */
void random_network(mr_text *out, uint64_t seed, int statement_count, bool other_formats);

#endif
