/* Planning chains of element-wise steps, and running them by themselves. */
#include "engine/kernels/kernels.h"

#include <string.h>

static mr_operand *operand_at(mr_post_op *link, int index)
{
    mr_operand *operands[] = {&link->a, &link->b, &link->c};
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

/* Whether any link from `first` on reads the value. */
static bool is_read(mr_chain *chain, int value, int first)
{
    for (int i = first; i < chain->count; i++)
        for (int j = 0; j < mr_link_arity(chain->links[i].op); j++)
            if (is_value(operand_at(&chain->links[i], j), value))
                return true;
    return false;
}

/* Removes a link. Whatever read its result reads the value before it. */
static void remove_link(mr_chain *chain, int index)
{
    chain->count--;
    for (int i = index; i < chain->count; i++) {
        chain->links[i] = chain->links[i + 1];
        for (int j = 0; j < mr_link_arity(chain->links[i].op); j++) {
            mr_operand *operand = operand_at(&chain->links[i], j);
            operand->value -= !operand->data && operand->value > index;
        }
    }
}

/* The operand that a commutative link combines with `value`, or NULL if it does not read it. */
static const mr_operand *partner_of(const mr_post_op *link, int value)
{
    if (is_value(&link->a, value))
        return &link->b;
    return is_value(&link->b, value) ? &link->a : NULL;
}

/* Exporters spell Swish and HardSwish as a gate and a product. One link saves a pass. */
static void join_gates(mr_chain *chain)
{
    for (int i = 0; i + 1 < chain->count; i++) {
        mr_post_op *gate = &chain->links[i];
        const mr_post_op *product = gate + 1;
        if ((gate->op != MR_LINK_SIGMOID && gate->op != MR_LINK_HARD_SIGMOID) || gate->a.data ||
            product->op != MR_LINK_MUL || is_read(chain, i + 1, i + 2))
            continue;
        const mr_operand *gated = partner_of(product, i + 1);
        if (!gated || !is_value(gated, gate->a.value))
            continue;
        if (gate->op == MR_LINK_SIGMOID)
            *gate = (mr_post_op){.op = MR_LINK_SWISH, .alpha = 1, .a = gate->a};
        else
            gate->op = MR_LINK_HARD_SWISH;
        remove_link(chain, i + 1);
    }
}

static bool is_scalar(const mr_operand *operand)
{
    return operand && operand->data && operand->row_stride == 0 && operand->column_stride == 0;
}

/* GELU is often a division, Erf and a sum. In one loop the divider works beside the FMA units. */
static void join_erf(mr_chain *chain)
{
    for (int i = 0; i + 2 < chain->count; i++) {
        mr_post_op *link = &chain->links[i];
        if (link->op != MR_LINK_DIV || !is_scalar(&link->b) || link[1].op != MR_LINK_ERF ||
            !is_value(&link[1].a, i + 1) || is_read(chain, i + 1, i + 2) ||
            link[2].op != MR_LINK_ADD || is_read(chain, i + 2, i + 3))
            continue;
        const mr_operand *addend = partner_of(&link[2], i + 2);
        if (!is_scalar(addend))
            continue;
        *link = (mr_post_op){MR_LINK_ERF_GATE, *link->b.data, *addend->data, .a = link->a};
        remove_link(chain, i + 1);
        remove_link(chain, i + 1);
    }
}

/* The first link, if it has this op and nothing after it reads the chain's input. */
static const mr_post_op *leading(mr_chain *chain, mr_link_op op)
{
    return chain->count > 0 && chain->links[0].op == op && !is_read(chain, 0, 1) ? chain->links
                                                                                 : NULL;
}

/* The memory that the first link adds to the chain's input, or NULL. */
static const mr_operand *leading_addend(mr_chain *chain)
{
    const mr_post_op *link = leading(chain, MR_LINK_ADD);
    const mr_operand *addend = link ? partner_of(link, 0) : NULL;
    return addend && addend->data && addend->column_stride == 1 ? addend : NULL;
}

static void take_head(mr_epilogue *epilogue)
{
    mr_chain *chain = &epilogue->rest;
    const mr_post_op *link = leading(chain, MR_LINK_FMA);
    const mr_operand *addend = leading_addend(chain);
    if (link && is_value(&link->a, 0) && is_columns(&link->b) && is_columns(&link->c)) {
        epilogue->scale = link->b.data;
        epilogue->shift = link->c.data;
        remove_link(chain, 0);
    } else if (addend && is_columns(addend)) {
        epilogue->shift = addend->data;
        remove_link(chain, 0);
    }
    addend = leading_addend(chain);
    if (addend) {
        epilogue->residual = addend->data;
        epilogue->residual_stride = addend->row_stride;
        remove_link(chain, 0);
    }
    link = leading(chain, MR_LINK_CLIP);
    if (link && is_value(&link->a, 0)) {
        epilogue->clips = true;
        epilogue->low = link->alpha;
        epilogue->high = link->beta;
        remove_link(chain, 0);
    }
}

/* Each value takes the lowest buffer that no live value holds, so that most chains touch one. */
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
static bool is_flat(mr_chain *chain, int64_t columns)
{
    for (int i = 0; i < chain->count; i++)
        for (int j = 0; j < mr_link_arity(chain->links[i].op); j++) {
            const mr_operand *operand = operand_at(&chain->links[i], j);
            if (operand->data && operand->row_stride != operand->column_stride * columns)
                return false;
        }
    return true;
}

const mr_epilogue *mr_epilogue_plan(mr_epilogue *out, const mr_chain *chain, bool with_head)
{
    if (!chain || chain->count == 0)
        return NULL;
    memset(out, 0, offsetof(mr_epilogue, rest));
    out->rest.count = chain->count;
    memcpy(out->rest.links, chain->links, (size_t)chain->count * sizeof(mr_post_op));
    join_gates(&out->rest);
    join_erf(&out->rest);
    if (with_head)
        take_head(out);
    assign_buffers(out);
    /* Only a scalar is flat at two widths. */
    out->uniform = is_flat(&out->rest, 1) && is_flat(&out->rest, 2);
    return out;
}

typedef struct chain_job {
    mr_destination y;
    const float *x;
    int64_t x_stride;
    int64_t columns;
} chain_job;

/* Threads share a single row in pieces of this many elements, which keeps them off each other's
 * cache lines. */
enum {
    PIECE = 256
};

static void run_rows(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const chain_job *job = context;
    const mr_destination y = mr_target_at(&job->y, begin, 0);
    mr_kernels_get()->links(&y, job->x + begin * job->x_stride, job->x_stride, end - begin,
                            job->columns);
}

static void run_pieces(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const chain_job *job = context;
    const mr_destination y = mr_target_at(&job->y, 0, begin * PIECE);
    mr_kernels_get()->links(&y, job->x + begin * PIECE, 0, 1,
                            mr_min(end * PIECE, job->columns) - begin * PIECE);
}

void mr_chain_run(float *y, int64_t y_stride, const float *x, int64_t x_stride, int64_t rows,
                  int64_t columns, const mr_chain *chain, mr_pool *pool)
{
    static const mr_chain copy = {.count = 1, .links = {{.op = MR_LINK_COPY}}};
    if (rows == 0 || columns == 0)
        return;
    mr_epilogue epilogue;
    if (!mr_epilogue_plan(&epilogue, chain, false)) {
        if (y == x)
            return;
        mr_epilogue_plan(&epilogue, &copy, false);
    }
    chain_job job = {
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

void mr_span_binary(float *y, mr_link_op op, const float *a, int a_stride, const float *b,
                    int b_stride, int64_t count)
{
    mr_epilogue epilogue;
    epilogue.uniform = false;
    epilogue.rest.count = 1;
    epilogue.rest.links[0] = (mr_post_op){.op = op,
                                          .a = {.data = a, .column_stride = a_stride},
                                          .b = {.data = b, .column_stride = b_stride}};
    mr_destination target = {.epilogue = &epilogue};
    target.data = y;
    if (count > 0)
        mr_kernels_get()->links(&target, a, 0, 1, count);
}

void mr_span_unary(float *y, mr_link_op op, const float *a, int64_t count)
{
    mr_span_binary(y, op, a, 1, NULL, 0, count);
}
