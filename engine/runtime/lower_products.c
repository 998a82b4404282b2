/* MatMul and Gemm as steps that read their operands through strides, so that the Transposes and
 * Reshapes around attention cost nothing. A weight is packed once for all its readers and plans. */
#include "engine/runtime/fusion.h"

typedef struct product_work {
    mr_product product;
    mr_bound_post_ops post_ops;
    mr_address a;
    mr_address b;
    mr_address c;
    mr_address bias;
} product_work;

static mr_status run_product(void *context, mr_program *program, mr_error *err)
{
    product_work *work = context;
    mr_product product = work->product;
    mr_post_ops post_ops;
    product.a.data = mr_at(work->a);
    product.b.data = product.packed ? NULL : mr_at(work->b);
    product.c = mr_at(work->c);
    product.bias = work->bias.buffer ? mr_at(work->bias) : NULL;
    product.post_ops = mr_post_ops_for_run(&post_ops, &work->post_ops, 0);
    return mr_gemm(&product, &program->scratch, program->runtime.pool, err);
}

/* The last two axes as matrices, and the others broadcast to the batch of `result`. */
static mr_matrices as_matrices(mr_layout layout, const mr_shape *shape, const mr_shape *result,
                               bool transposed)
{
    const int last = shape->rank - 1;
    mr_matrices matrices = {.row_stride = layout.strides[last - !transposed],
                            .column_stride = layout.strides[last - transposed]};
    for (int i = 0; i < last - 1; i++)
        if (shape->dims[i] > 1)
            matrices.batch_strides[i + result->rank - shape->rank] = layout.strides[i];
    return matrices;
}

static mr_status pack_weight(mr_product *product, mr_program *program, const mr_node *node,
                             bool transposed, mr_error *err)
{
    const mr_tensor *weight = node->inputs[1];
    const mr_tensor *original = mr_plan_of(program, weight)->transposed_from;
    if (original) {
        weight = original;
        transposed = !transposed;
    }
    const bool per_session = mr_is_file_weight(program, weight);
    const mr_packed **packed = &mr_cache_of(program, weight)->packed[transposed];
    if (!*packed) {
        const mr_array *value = mr_value(program, weight);
        MR_TRY(original ? mr_load_constant(program, original, err)
                        : mr_load_operands(program, node, err));
        MR_TRY(mr_check_memory(program, mr_array_bytes(value), "the packed weight", err));
        if (per_session && program->packed.held_bytes == 0)
            mr_reserve_huge_pages(program, &program->packed);
        mr_matrices b =
            as_matrices(mr_layout_dense(&value->shape), &value->shape, &value->shape, transposed);
        b.data = value->data;
        MR_TRY(mr_gemm_pack(packed, &b, product->k, product->n,
                            per_session ? &program->packed : &program->plan_arena,
                            program->runtime.pool, err));
    }
    mr_drop_if_unused(program, weight);
    product->packed = *packed;
    return MR_OK;
}

static mr_status operand_view(mr_view **out, mr_program *program, const mr_node *node, int slot,
                              mr_error *err)
{
    const mr_tensor *tensor = node->inputs[slot];
    *out = mr_view_of(program, tensor);
    if (!*out)
        return mr_no_memory(err);
    for (int i = 0; i < mr_value(program, tensor)->shape.rank; i++)
        if ((*out)->layout.strides[i] < 0)
            return mr_view_in_format(out, program, node, tensor, MR_ROW_MAJOR, err);
    return MR_OK;
}

/* If the result's one reader is a Transpose that leaves the columns last, as when attention heads
 * are joined, lays the result out so that the transposed tensor is dense. */
static void anticipate_transpose(mr_layout *layout, mr_program *program, const mr_tensor *result)
{
    const mr_tensor_plan *plan = mr_plan_of(program, result);
    mr_axes order;
    if (plan->reader_count != 1 || plan->returned ||
        !mr_is_transpose(&order, program, plan->readers[0]) ||
        order.at[order.count - 1] != order.count - 1)
        return;
    *layout = mr_layout_ordered(&mr_value(program, result)->shape, order.at);
}

/* Against one weight, a batch of matrices is a single taller one if its rows are evenly spaced. */
static void merge_batch(mr_product *product, const mr_call *call, const mr_view *a,
                        const mr_view *c)
{
    const mr_shape *shape = &call->out[0]->shape;
    const int rows = shape->rank - 1;
    int64_t a_stride;
    int64_t c_stride;
    if (!product->packed || product->batch_rank == 0 ||
        !mr_layout_stride(&a_stride, &a->layout, &call->in[0]->shape, NULL, 0, rows, product->k) ||
        !mr_layout_stride(&c_stride, &c->layout, shape, NULL, 0, rows, product->n))
        return;
    product->m = mr_shape_product(shape, 0, rows);
    product->batch_rank = 0;
    product->a.row_stride = a_stride;
    product->c_row_stride = c_stride;
}

static mr_status describe_operands(product_work *work, mr_view **views, mr_program *program,
                                   const mr_call *call, const bool transposed[2], mr_error *err)
{
    const mr_node *node = call->node;
    const mr_shape *a = &call->in[0]->shape;
    const mr_shape *b = &call->in[1]->shape;
    const mr_shape *c = &call->out[0]->shape;
    mr_product *product = &work->product;
    product->m = c->dims[c->rank - 2];
    product->n = c->dims[c->rank - 1];
    product->k = a->dims[a->rank - 1 - transposed[0]];
    product->batch_rank = c->rank - 2;
    for (int i = 0; i < product->batch_rank; i++)
        product->batch[i] = c->dims[i];

    if (mr_call_input(call, 2))
        MR_TRY(mr_view_in_format(&views[2], program, node, node->inputs[2], MR_ROW_MAJOR, err));
    MR_TRY(operand_view(&views[0], program, node, 0, err));
    product->a = as_matrices(views[0]->layout, a, c, transposed[0]);
    if (b->rank == 2 && mr_plan_of(program, node->inputs[1])->constant)
        return pack_weight(product, program, node, transposed[1], err);
    MR_TRY(operand_view(&views[1], program, node, 1, err));
    product->b = as_matrices(views[1]->layout, b, c, transposed[1]);
    return MR_OK;
}

mr_status mr_lower_product(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const mr_lowering *lowering = mr_op_lowering(call->op);
    bool transposed[2];
    if (!lowering->matmul || call->in[0]->dtype != MR_F32 || call->in[0]->shape.rank < 2 ||
        call->in[1]->shape.rank < 2 || !lowering->matmul(transposed, call))
        return MR_OK;
    const mr_shape *shape = &call->out[0]->shape;
    product_work *work = mr_arena_alloc(&program->plan_arena, 1, sizeof *work);
    if (!work)
        return mr_no_memory(err);
    mr_view *operands[3] = {0};
    MR_TRY(describe_operands(work, operands, program, call, transposed, err));
    mr_view *c;
    MR_TRY(mr_fuse_epilogue(&c, &work->post_ops, program, node, MR_ROW_MAJOR, err));
    if (mr_plan_of(program, c->buffer->tensor)->view == c)
        anticipate_transpose(&c->layout, program, c->buffer->tensor);

    mr_product *product = &work->product;
    product->c_row_stride = c->layout.strides[shape->rank - 2];
    for (int i = 0; i < product->batch_rank; i++)
        product->c_batch_strides[i] = c->layout.strides[i];
    if (!transposed[0])
        merge_batch(product, call, operands[0], c);
    work->a = mr_use_view(program, operands[0]);
    if (operands[1])
        work->b = mr_use_view(program, operands[1]);
    if (operands[2])
        work->bias = mr_use_view(program, operands[2]);
    work->c = mr_use_view(program, c);
    const mr_step step = {.node = node,
                          .kernel = product->packed ? "packed product" : "product",
                          .flops = 2 * (double)mr_shape_count(shape) * (double)product->k,
                          .run = run_product,
                          .work = work};
    return mr_add_step(program, &step, err);
}
