/* Random networks as text: convolutions, products, element-wise runs, views and Concats on awkward
 * sizes, so that every way of fusing nodes and placing tensors meets every other. */
#ifndef MR_TESTS_RANDOM_NETWORK_H
#define MR_TESTS_RANDOM_NETWORK_H

#include "base/text.h"

void random_network(mr_text *out, uint64_t seed, int statement_count);

#endif
