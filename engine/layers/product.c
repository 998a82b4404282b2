/* MatMul and Gemm as matrix products, and as layers where the right-hand side is one constant. */
#include "engine/layers/layers.h"

#include <math.h>

#include "engine/loops/number.h"

typedef struct product_layer {
    mr_layer layer;
    int64_t m;
    const mr_packed *weights;
    const float *bias;
} product_layer;

static mr_product read_gemm(const mr_call *call)
{
    const int64_t *a = call->in[0]->shape.dims;
    const int64_t *b = call->in[1]->shape.dims;
    const bool a_turned = mr_node_int(call->node, "transA", 0) != 0;
    const bool b_turned = mr_node_int(call->node, "transB", 0) != 0;
    return (mr_product){.m = a[a_turned],
                        .n = b[!b_turned],
                        .k = a[!a_turned],
                        .a = {NULL, a_turned ? 1 : a[1], a_turned ? a[1] : 1, {0}},
                        .b = {NULL, b_turned ? 1 : b[1], b_turned ? b[1] : 1, {0}},
                        .c_row_stride = b[!b_turned]};
}

/* The strides of the `count` leading axes of `shape`, as the last of `rank` broadcast axes. */
static void batch_strides(int64_t *strides, int rank, const mr_shape *shape, int count)
{
    for (int i = 0; i < count; i++)
        strides[rank - count + i] =
            shape->dims[i] == 1 ? 0 : mr_shape_product(shape, i + 1, shape->rank);
}

mr_product mr_product_read(const mr_call *call)
{
    if (mr_node_is(call->node, "Gemm"))
        return read_gemm(call);
    const mr_shape *a = &call->in[0]->shape;
    const mr_shape *b = &call->in[1]->shape;
    const mr_shape *c = &call->out[0]->shape;
    mr_product product = {.m = a->rank > 1 ? a->dims[a->rank - 2] : 1,
                          .n = b->rank > 1 ? b->dims[b->rank - 1] : 1,
                          .k = a->dims[a->rank - 1]};
    product.a = (mr_matrices){.row_stride = product.k, .column_stride = 1};
    product.b = (mr_matrices){.row_stride = product.n, .column_stride = 1};
    product.c_row_stride = product.n;
    /* Against a single matrix, the whole batch is one tall matrix. */
    if (b->rank <= 2 || mr_shape_product(b, 0, b->rank - 2) == 1) {
        product.m = mr_shape_product(a, 0, a->rank - 1);
        return product;
    }
    product.batch_rank = (int)mr_max(a->rank, b->rank) - 2;
    for (int i = 0; i < product.batch_rank; i++)
        product.batch[i] = c->dims[i];
    batch_strides(product.a.batch_strides, product.batch_rank, a, a->rank - 2);
    batch_strides(product.b.batch_strides, product.batch_rank, b, b->rank - 2);
    batch_strides(product.c_batch_strides, product.batch_rank, c, product.batch_rank);
    return product;
}

typedef struct loop_job {
    const mr_array *c;
    const mr_array *a;
    const mr_array *b;
    const mr_product *product;
} loop_job;

static void loop_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const loop_job *job = context;
    const mr_product *p = job->product;
    for (int64_t item = begin; item < end; item++) {
        const int64_t matrix = item / p->m;
        const int64_t row = item % p->m;
        const int64_t a = mr_batch_offset(p, p->a.batch_strides, matrix) + row * p->a.row_stride;
        const int64_t b = mr_batch_offset(p, p->b.batch_strides, matrix);
        const int64_t c = mr_batch_offset(p, p->c_batch_strides, matrix) + row * p->c_row_stride;
        for (int64_t column = 0; column < p->n; column++) {
            mr_number sum = {0};
            for (int64_t k = 0; k < p->k; k++) {
                const int64_t left = a + k * p->a.column_stride;
                const int64_t right = b + k * p->b.row_stride + column * p->b.column_stride;
                if (job->c->dtype == MR_F64)
                    sum.real = fma(((const double *)job->a->data)[left],
                                   ((const double *)job->b->data)[right], sum.real);
                else
                    sum.natural += mr_number_load(job->a, left).natural *
                                   mr_number_load(job->b, right).natural;
            }
            mr_number_store(job->c, c + column, sum);
        }
    }
}

void mr_product_loop(const mr_array *c, const mr_array *a, const mr_array *b,
                     const mr_product *product, mr_pool *pool)
{
    int64_t rows = product->m;
    for (int axis = 0; axis < product->batch_rank; axis++)
        rows *= product->batch[axis];
    loop_job job = {c, a, b, product};
    mr_pool_for(pool, rows, 64 * product->n * product->k, loop_rows, &job);
}

bool mr_gemm_has_plain_bias(const mr_call *call)
{
    const mr_array *bias = mr_call_input(call, 2);
    const int64_t n = call->out[0]->shape.dims[1];
    return bias && bias->shape.rank > 0 && bias->shape.dims[bias->shape.rank - 1] == n &&
           mr_shape_count(&bias->shape) == n && mr_node_float(call->node, "alpha", 1) == 1 &&
           mr_node_float(call->node, "beta", 1) == 1;
}

static mr_status run_product(const mr_layer *layer, const mr_layer_io *io, mr_error *err)
{
    const product_layer *self = (const product_layer *)layer;
    const mr_product product = {.m = self->m,
                                .n = self->weights->n,
                                .k = self->weights->k,
                                .a = {io->x, io->x_stride, 1, {0}},
                                .packed = self->weights,
                                .c = io->y,
                                .c_row_stride = io->y_stride,
                                .bias = self->bias,
                                .chain = io->chain};
    return mr_gemm(&product, io->scratch, io->pool, err);
}

mr_status mr_product_layer(const mr_layer **out, const mr_call *call, mr_arena *keep, mr_error *err)
{
    mr_product product = mr_product_read(call);
    const mr_array *bias = mr_call_input(call, 2);
    if (product.batch_rank > 0 || call->in[1]->shape.rank < 2 ||
        mr_node_int(call->node, "transA", 0) != 0 || mr_node_float(call->node, "alpha", 1) != 1 ||
        (bias && !mr_gemm_has_plain_bias(call)))
        return MR_OK;
    product_layer *self = mr_arena_alloc(keep, 1, sizeof *self);
    if (!self)
        return mr_no_memory(err);
    self->layer =
        (mr_layer){"gemm", 2 * (double)(product.m * product.n) * (double)product.k, run_product};
    self->m = product.m;
    self->bias = bias ? mr_arena_copy(keep, bias->data, (size_t)product.n * sizeof(float)) : NULL;
    if (bias && !self->bias)
        return mr_no_memory(err);
    *out = &self->layer;
    product.b.data = call->in[1]->data;
    return mr_gemm_pack(&self->weights, &product.b, product.k, product.n, keep, mr_call_pool(call),
                        err);
}
