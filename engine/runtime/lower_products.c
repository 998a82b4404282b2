/* MatMul and Gemm as steps that read their operands through strides, so that the Transposes and
 * Reshapes around attention cost nothing. A weight is packed once for all its readers and plans. */
#include "engine/layers/internal.h"
#include "engine/runtime/fusion.h"

typedef struct product_work {
    mr_product product;
    mr_bound_chain chain;
    mr_address a;
    mr_address b;
    mr_address c;
    mr_address bias;
} product_work;

static mr_status run_product(void *context, mr_program *program, mr_error *err)
{
    product_work *work = context;
    mr_product product = work->product;
    mr_chain chain;
    product.a.data = mr_at(work->a);
    product.b.data = product.packed ? NULL : mr_at(work->b);
    product.c = mr_at(work->c);
    product.bias = work->bias.region ? mr_at(work->bias) : NULL;
    product.chain = mr_chain_for_run(&chain, &work->chain, 0);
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
    const mr_tensor *original = mr_plan_of(program, weight)->turned_from;
    if (original) {
        weight = original;
        transposed = !transposed;
    }
    const bool lasts = weight->role == MR_ROLE_CONSTANT;
    const mr_packed **packed = lasts ? &program->weights[weight->id].packed[transposed]
                                     : &mr_plan_of(program, weight)->packed[transposed];
    if (!*packed) {
        const mr_array *value = mr_value(program, weight);
        MR_TRY(original ? mr_load_constant(program, original, err)
                        : mr_load_operands(program, node, err));
        MR_TRY(mr_check_room(program, mr_array_bytes(value), "the packed weight", err));
        if (lasts && program->packed.held_bytes == 0)
            mr_reserve(program, &program->packed);
        mr_matrices b = as_matrices(mr_form_layout(&value->shape, MR_FORM_DENSE), &value->shape,
                                    &value->shape, transposed);
        b.data = value->data;
        MR_TRY(mr_gemm_pack(packed, &b, product->k, product->n,
                            lasts ? &program->packed : &program->keep, program->runtime.pool, err));
    }
    mr_drop_if_unused(program, weight);
    product->packed = *packed;
    return MR_OK;
}

static mr_status place_operand(mr_view **out, mr_program *program, const mr_node *node, int slot,
                               mr_error *err)
{
    const mr_tensor *tensor = node->inputs[slot];
    *out = mr_place_of(program, tensor);
    if (!*out)
        return mr_no_memory(err);
    for (int i = 0; i < mr_value(program, tensor)->shape.rank; i++)
        if ((*out)->layout.strides[i] < 0)
            return mr_place_in_form(out, program, node, tensor, MR_FORM_DENSE, err);
    return MR_OK;
}

/* If the result's one reader is a Transpose that leaves the columns last, as when attention heads
 * are joined, lays the result out so that the transposed tensor is dense. */
static void anticipate_transpose(mr_layout *layout, const mr_program *program,
                                 const mr_tensor *result)
{
    const mr_tensor_plan *facts = mr_plan_of(program, result);
    if (facts->reader_count != 1 || facts->returned || !mr_node_is(facts->readers[0], "Transpose"))
        return;
    const mr_node *reader = facts->readers[0];
    const mr_attr *order = mr_node_attr(reader, "perm");
    const int rank = mr_value(program, result)->shape.rank;
    if (!order || !mr_is_planned(program, reader->outputs[0]) || order->ints[rank - 1] != rank - 1)
        return;
    const mr_layout dense =
        mr_form_layout(&mr_value(program, reader->outputs[0])->shape, MR_FORM_DENSE);
    for (int i = 0; i < rank; i++)
        layout->strides[(order->ints[i] + rank) % rank] = dense.strides[i];
}

/* Against one weight, a batch of matrices is a single taller one if its rows are evenly spaced. */
static void merge_batch(mr_product *product, const mr_call *call, const mr_view *a,
                        const mr_view *c)
{
    const mr_shape *shape = &call->out[0]->shape;
    int order[MR_MAX_RANK];
    mr_form_order(order, shape->rank, MR_FORM_DENSE);
    const int rows = shape->rank - 1;
    int64_t a_stride;
    int64_t c_stride;
    if (!product->packed || product->batch_rank == 0 ||
        !mr_single_stride(&a_stride, &a->layout, &call->in[0]->shape, order, 0, rows, product->k) ||
        !mr_single_stride(&c_stride, &c->layout, shape, order, 0, rows, product->n))
        return;
    product->m = mr_shape_product(shape, 0, rows);
    product->batch_rank = 0;
    product->a.row_stride = a_stride;
    product->c_row_stride = c_stride;
}

static bool is_plain_product(const mr_call *call)
{
    const mr_node *node = call->node;
    if (!mr_node_is(node, "MatMul") && !mr_node_is(node, "Gemm"))
        return false;
    return call->in[0]->dtype == MR_F32 && call->in[0]->shape.rank >= 2 &&
           call->in[1]->shape.rank >= 2 && mr_node_float(node, "alpha", 1) == 1 &&
           (!mr_call_input(call, 2) || mr_gemm_has_plain_bias(call));
}

static mr_status describe_operands(product_work *work, mr_view **places, mr_program *program,
                                   const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    const mr_shape *a = &call->in[0]->shape;
    const mr_shape *b = &call->in[1]->shape;
    const mr_shape *c = &call->out[0]->shape;
    const bool a_transposed = mr_node_int(node, "transA", 0) != 0;
    const bool b_transposed = mr_node_int(node, "transB", 0) != 0;
    mr_product *product = &work->product;
    product->m = c->dims[c->rank - 2];
    product->n = c->dims[c->rank - 1];
    product->k = a->dims[a->rank - 1 - a_transposed];
    product->batch_rank = c->rank - 2;
    for (int i = 0; i < product->batch_rank; i++)
        product->batch[i] = c->dims[i];

    if (mr_call_input(call, 2))
        MR_TRY(mr_place_in_form(&places[2], program, node, node->inputs[2], MR_FORM_DENSE, err));
    MR_TRY(place_operand(&places[0], program, node, 0, err));
    product->a = as_matrices(places[0]->layout, a, c, a_transposed);
    if (b->rank == 2 && mr_plan_of(program, node->inputs[1])->constant)
        return pack_weight(product, program, node, b_transposed, err);
    MR_TRY(place_operand(&places[1], program, node, 1, err));
    product->b = as_matrices(places[1]->layout, b, c, b_transposed);
    return MR_OK;
}

mr_status mr_lower_product(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    if (!is_plain_product(call))
        return MR_OK;
    const mr_shape *shape = &call->out[0]->shape;
    product_work *work = mr_arena_alloc(&program->keep, 1, sizeof *work);
    if (!work)
        return mr_no_memory(err);
    mr_view *operands[3] = {0};
    MR_TRY(describe_operands(work, operands, program, call, err));
    const mr_frame frame = mr_frame_of_rows(shape, MR_FORM_DENSE);
    mr_fusion fusion;
    mr_fusion_begin(&fusion, &frame, node->outputs[0]);
    MR_TRY(mr_fusion_extend(&fusion, program, false, err));
    MR_TRY(mr_fusion_commit(&work->chain, &fusion, program, node, err));
    mr_view *c = mr_place_result(program, mr_fusion_result(&fusion), MR_FORM_DENSE);
    if (!c)
        return mr_no_memory(err);
    anticipate_transpose(&c->layout, program, mr_fusion_result(&fusion));

    mr_product *product = &work->product;
    product->c_row_stride = c->layout.strides[shape->rank - 2];
    for (int i = 0; i < product->batch_rank; i++)
        product->c_batch_strides[i] = c->layout.strides[i];
    merge_batch(product, call, operands[0], c);
    work->a = mr_touch(program, operands[0]);
    if (operands[1])
        work->b = mr_touch(program, operands[1]);
    if (operands[2])
        work->bias = mr_touch(program, operands[2]);
    work->c = mr_touch(program, c);
    const mr_step step = {.node = node,
                          .kernel = product->packed ? "packed product" : "product",
                          .flops = 2 * (double)mr_shape_count(shape) * (double)product->k,
                          .run = run_product,
                          .work = work};
    return mr_add_step(program, &step, err);
}
