/* float16 and bfloat16 to and from float32, which every operator on them needs twice. These give
 * the bits of the general conversion (engine/graph/convert.h), in loops that vectorise. */
#ifndef MR_ENGINE_GRAPH_HALVES_H
#define MR_ENGINE_GRAPH_HALVES_H

#include "engine/graph/dtype.h"

void mr_halves_widen(float *to, const uint16_t *from, mr_dtype dtype, int64_t count);
void mr_halves_narrow(uint16_t *to, mr_dtype dtype, const float *from, int64_t count);

#endif
