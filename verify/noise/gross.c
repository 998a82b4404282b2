#include "verify/noise/gross.h"

#include <math.h>

#include "engine/op/lowering.h"
#include "verify/noise/deviation.h"
#include "verify/noise/perturb.h"

/* Of the largest value: eight times the rounding of float16, and less than half of 1%. */
static const double ROUGH_SHARE = 0x1p-8;
static const double ROUGH_STEPS = 3;

/* As MatMulInteger gives. */
static bool holds_sums(const mr_tensor *result)
{
    const mr_op *op = mr_op_find(result->producer);
    return op && op->arithmetic == MR_QUANTISED && mr_op_lowering(op)->integer &&
           result->value.dtype == MR_I32;
}

double mr_grossness(const mr_tensor *result, const mr_array *actual, const mr_array *expected)
{
    const bool codes = mr_tensor_is_quantised(result);
    if (!actual || actual->dtype != expected->dtype ||
        !(codes || mr_dtype_is_float(expected->dtype) || holds_sums(result)))
        return (double)INFINITY;
    const mr_deviation d = mr_deviation_within(actual, expected, 0, mr_mask_threshold(expected));
    if (d.unlike)
        return (double)INFINITY;
    const double rough = fmax(ROUGH_SHARE * d.signal_largest, codes ? ROUGH_STEPS : 0);
    return d.largest > 0 ? d.largest / rough : 0;
}
