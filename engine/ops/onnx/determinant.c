/* Determinants, by elimination with partial pivoting in float64. */
#include <math.h>

#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/op/loops/copy.h"
#include "engine/op/shape_helpers.h"

static mr_status infer_determinant(mr_call *call, mr_error *err)
{
    mr_shape shape = call->in[0]->shape;
    MR_TRY(mr_expect_min_rank(call, 0, 2, err));
    if (!mr_dim_merge(&shape.dims[shape.rank - 1], shape.dims[shape.rank - 2]))
        return mr_fail(err, MR_INVALID, "the matrices of %s are not square",
                       mr_shape_label(&shape).text);
    shape.rank -= 2;
    call->out[0]->shape = shape;
    return MR_OK;
}

static double eliminate(double *matrix, int64_t size)
{
    double determinant = 1;
    for (int64_t k = 0; k < size && !mr_should_stop(2 * size * size); k++) {
        double *top = matrix + k * size;
        double *pivot = top;
        for (int64_t row = k + 1; row < size; row++) {
            if (fabs(matrix[row * size + k]) > fabs(pivot[k]) || isnan(matrix[row * size + k]))
                pivot = matrix + row * size;
        }
        determinant *= pivot == top ? pivot[k] : -pivot[k];
        if (pivot[k] == 0)
            return 0;
        for (int64_t column = k; column < size; column++) {
            const double swapped = top[column];
            top[column] = pivot[column];
            pivot[column] = swapped;
        }
        for (int64_t row = k + 1; row < size; row++) {
            const double factor = matrix[row * size + k] / top[k];
            for (int64_t column = k + 1; column < size; column++)
                matrix[row * size + column] -= factor * top[column];
        }
    }
    return determinant;
}

static mr_status run_determinant(mr_call *call, mr_error *err)
{
    const mr_array *x = call->in[0];
    const mr_array *y = call->out[0];
    const int64_t size = x->shape.dims[x->shape.rank - 1];
    mr_array matrix;
    MR_TRY(mr_scratch_array(&matrix, call, MR_F64, &(mr_shape){2, {size, size}}, err));
    mr_array given = {.dtype = x->dtype, .shape = matrix.shape};
    for (int64_t i = 0, count = mr_shape_count(&y->shape); i < count && !mr_should_stop(64); i++) {
        given.data = mr_element(x, i * size * size);
        mr_loop_convert(call->runtime->pool, &matrix, &given);
        mr_set_double(y->data, y->dtype, i, eliminate(matrix.data, size));
    }
    return MR_OK;
}

const mr_op mr_ops_determinant[] = {
    {.name = "Det",
     .since = 11,
     .min_inputs = 1,
     .max_inputs = 1,
     .dtypes = MR_FLOATS,
     .infer = infer_determinant,
     .run = run_determinant},
    {0},
};
