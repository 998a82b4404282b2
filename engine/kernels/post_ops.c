/* Planning lists of post-ops into epilogues, and running them as an element-wise pass. */
#include "engine/kernels/kernels.h"

#include <string.h>

static mr_operand *operand_at(mr_post_op *op, int index)
{
    mr_operand *operands[] = {&op->a, &op->b, &op->c};
    return operands[index];
}

static bool is_value(const mr_operand *operand, int value)
{
    return !operand->data && operand->value == value;
}

static bool is_columns(const mr_operand *operand)
{
    return operand->data && operand->row_stride == 0 && operand->column_stride == 1;
}

/* Whether any op from `first` on reads the value. */
static bool is_read(mr_post_ops *list, int value, int first)
{
    for (int i = first; i < list->count; i++)
        for (int j = 0; j < mr_post_op_arity(list->ops[i].kind); j++)
            if (is_value(operand_at(&list->ops[i], j), value))
                return true;
    return false;
}

/* Removes an op. Whatever read its result reads the value before it. */
static void remove_op(mr_post_ops *list, int index)
{
    list->count--;
    for (int i = index; i < list->count; i++) {
        list->ops[i] = list->ops[i + 1];
        for (int j = 0; j < mr_post_op_arity(list->ops[i].kind); j++) {
            mr_operand *operand = operand_at(&list->ops[i], j);
            operand->value -= !operand->data && operand->value > index;
        }
    }
}

/* The operand that a commutative op combines with `value`, or NULL if it does not read it. */
static const mr_operand *partner_of(const mr_post_op *op, int value)
{
    if (is_value(&op->a, value))
        return &op->b;
    return is_value(&op->b, value) ? &op->a : NULL;
}

/* Exporters write Swish and HardSwish as a gate and a product. One op saves a pass. */
static void join_gates(mr_post_ops *list)
{
    for (int i = 0; i + 1 < list->count; i++) {
        mr_post_op *gate = &list->ops[i];
        const mr_post_op *product = gate + 1;
        if ((gate->kind != MR_POST_SIGMOID && gate->kind != MR_POST_HARD_SIGMOID) || gate->a.data ||
            product->kind != MR_POST_MUL || is_read(list, i + 1, i + 2))
            continue;
        const mr_operand *gated = partner_of(product, i + 1);
        if (!gated || !is_value(gated, gate->a.value))
            continue;
        if (gate->kind == MR_POST_SIGMOID)
            *gate = (mr_post_op){.kind = MR_POST_SWISH, .alpha = 1, .a = gate->a};
        else
            gate->kind = MR_POST_HARD_SWISH;
        remove_op(list, i + 1);
    }
}

static bool is_scalar(const mr_operand *operand)
{
    return operand && operand->data && operand->row_stride == 0 && operand->column_stride == 0;
}

/* GELU is often a division, Erf and a sum. In one loop the divider works beside the FMA units. */
static void join_erf(mr_post_ops *list)
{
    for (int i = 0; i + 2 < list->count; i++) {
        mr_post_op *op = &list->ops[i];
        if (op->kind != MR_POST_DIV || !is_scalar(&op->b) || op[1].kind != MR_POST_ERF ||
            !is_value(&op[1].a, i + 1) || is_read(list, i + 1, i + 2) ||
            op[2].kind != MR_POST_ADD || is_read(list, i + 2, i + 3))
            continue;
        const mr_operand *addend = partner_of(&op[2], i + 2);
        if (!is_scalar(addend))
            continue;
        *op = (mr_post_op){MR_POST_ERF_GATE, *op->b.data, *addend->data, .a = op->a};
        remove_op(list, i + 1);
        remove_op(list, i + 1);
    }
}

/* The first op, if it is of this kind and nothing after it reads the list's input. */
static const mr_post_op *leading(mr_post_ops *list, mr_post_op_kind kind)
{
    return list->count > 0 && list->ops[0].kind == kind && !is_read(list, 0, 1) ? list->ops : NULL;
}

/* The memory that the first op adds to the list's input, or NULL. If the epilogue rounds, the
 * second op must round that sum. */
static const mr_operand *leading_addend(mr_epilogue *epilogue)
{
    mr_post_ops *list = &epilogue->rest;
    const mr_post_op *op = leading(list, MR_POST_ADD);
    const mr_operand *addend = op ? partner_of(op, 0) : NULL;
    if (op && epilogue->rounds &&
        (list->count < 2 || op[1].kind != MR_POST_ROUND_TO_HALF || !is_value(&op[1].a, 1) ||
         is_read(list, 1, 2)))
        return NULL;
    return addend && addend->data && addend->column_stride == 1 ? addend : NULL;
}

static void remove_addition(mr_epilogue *epilogue)
{
    for (int i = 0; i <= epilogue->rounds; i++)
        remove_op(&epilogue->rest, 0);
}

static void take_register_ops(mr_epilogue *epilogue)
{
    mr_post_ops *list = &epilogue->rest;
    const mr_post_op *op = leading(list, MR_POST_ROUND_TO_HALF);
    epilogue->rounds = op && is_value(&op->a, 0);
    if (epilogue->rounds)
        remove_op(list, 0);
    op = epilogue->rounds ? NULL : leading(list, MR_POST_FMA);
    const mr_operand *addend = leading_addend(epilogue);
    if (op && is_value(&op->a, 0) && is_columns(&op->b) && is_columns(&op->c)) {
        epilogue->scale = op->b.data;
        epilogue->shift = op->c.data;
        remove_op(list, 0);
    } else if (addend && is_columns(addend)) {
        epilogue->shift = addend->data;
        remove_addition(epilogue);
    }
    addend = leading_addend(epilogue);
    if (addend) {
        epilogue->residual = addend->data;
        epilogue->residual_stride = addend->row_stride;
        remove_addition(epilogue);
    }
    op = leading(list, MR_POST_CLIP);
    if (op && is_value(&op->a, 0)) {
        epilogue->clips = true;
        epilogue->low = op->alpha;
        epilogue->high = op->beta;
        remove_op(list, 0);
    }
}

/* Each value takes the lowest buffer that no live value holds, so that most lists need one. */
static void assign_buffers(mr_epilogue *epilogue)
{
    for (int value = 1; value < epilogue->rest.count; value++) {
        unsigned held = 0;
        for (int earlier = 1; earlier < value; earlier++)
            if (is_read(&epilogue->rest, earlier, value))
                held |= 1U << epilogue->buffers[earlier];
        epilogue->buffers[value] = __builtin_ctz(~held);
    }
}

/* Whether the matrix can be taken as one long row, which spares narrow matrices their tails. */
static bool is_flat(mr_post_ops *list, int64_t columns)
{
    for (int i = 0; i < list->count; i++)
        for (int j = 0; j < mr_post_op_arity(list->ops[i].kind); j++) {
            const mr_operand *operand = operand_at(&list->ops[i], j);
            if (operand->data && operand->row_stride != operand->column_stride * columns)
                return false;
        }
    return true;
}

const mr_epilogue *mr_epilogue_plan(mr_epilogue *out, const mr_post_ops *list, bool in_registers)
{
    if (!list || list->count == 0)
        return NULL;
    memset(out, 0, offsetof(mr_epilogue, rest));
    out->rest.count = list->count;
    memcpy(out->rest.ops, list->ops, (size_t)list->count * sizeof(mr_post_op));
    join_gates(&out->rest);
    join_erf(&out->rest);
    if (in_registers)
        take_register_ops(out);
    assign_buffers(out);
    /* Only a scalar is flat at two widths. */
    out->uniform = is_flat(&out->rest, 1) && is_flat(&out->rest, 2);
    return out;
}

typedef struct post_ops_job {
    mr_destination y;
    const float *x;
    int64_t x_stride;
    int64_t columns;
} post_ops_job;

/* Threads share a single row in pieces of this many elements, which keeps them off each other's
 * cache lines. */
enum {
    PIECE = 256
};

static void run_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const post_ops_job *job = context;
    const mr_destination y = mr_destination_at(&job->y, begin, 0);
    mr_kernels_get()->post_ops(&y, job->x + begin * job->x_stride, job->x_stride, end - begin,
                               job->columns);
}

static void run_pieces(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const post_ops_job *job = context;
    const mr_destination y = mr_destination_at(&job->y, 0, begin * PIECE);
    mr_kernels_get()->post_ops(&y, job->x + begin * PIECE, 0, 1,
                               mr_min(end * PIECE, job->columns) - begin * PIECE);
}

void mr_post_ops_run(float *y, int64_t y_stride, const float *x, int64_t x_stride, int64_t rows,
                     int64_t columns, const mr_post_ops *list, mr_pool *pool)
{
    static const mr_post_ops copy = {.count = 1, .ops = {{.kind = MR_POST_COPY}}};
    if (rows == 0 || columns == 0)
        return;
    mr_epilogue epilogue;
    if (!mr_epilogue_plan(&epilogue, list, false)) {
        if (y == x)
            return;
        mr_epilogue_plan(&epilogue, &copy, false);
    }
    post_ops_job job = {
        {NULL, y_stride, &epilogue, 0, 0}, x ? x : y, x ? x_stride : y_stride, columns};
    job.y.data = y;
    /* Moving an element takes about as long as eight operations in a matrix product. */
    const int64_t cost = 8 * (int64_t)epilogue.rest.count;
    if (rows == 1 ||
        (y_stride == columns && job.x_stride == columns && is_flat(&epilogue.rest, columns))) {
        job.columns *= rows;
        mr_pool_for(pool, mr_ceil_div(job.columns, PIECE), cost * PIECE, run_pieces, &job);
    } else {
        mr_pool_for(pool, rows, cost * columns, run_rows, &job);
    }
}

void mr_span_binary(float *y, mr_post_op_kind kind, const float *a, int a_stride, const float *b,
                    int b_stride, int64_t count)
{
    mr_epilogue epilogue;
    epilogue.uniform = false;
    epilogue.rest.count = 1;
    epilogue.rest.ops[0] = (mr_post_op){.kind = kind,
                                        .a = {.data = a, .column_stride = a_stride},
                                        .b = {.data = b, .column_stride = b_stride}};
    mr_destination destination = {.epilogue = &epilogue};
    destination.data = y;
    if (count > 0)
        mr_kernels_get()->post_ops(&destination, a, 0, 1, count);
}

void mr_span_unary(float *y, mr_post_op_kind kind, const float *a, int64_t count)
{
    mr_span_binary(y, kind, a, 1, NULL, 0, count);
}
