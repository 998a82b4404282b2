/* The element-wise steps to and from codes. Each walks its result in the order of its memory. */
#include <string.h>

#include "engine/op/loops/walk.h"
#include "engine/runtime/quantised.h"

enum {
    Y,
    A,
    B
};

enum {
    BLOCK = 4096,
    COST = 16
};

typedef struct map_work map_work;

/* One row of the walk. */
typedef void row_function(const map_work *work, void *y, const void *a, const void *b,
                          int64_t count);

struct map_work {
    row_function *row;
    mr_walk walk;
    mr_address addresses[3];
    int64_t element_bytes[3];
    const void *table;
    mr_quantiser quantiser;
    uint8_t flip;
    mr_address parameters[2]; /* where a dynamic quantiser puts its scale and zero point */
};

static void map_blocks(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const map_work *work = context;
    char *data[3];
    for (int i = Y; i <= B; i++)
        data[i] = mr_at(work->addresses[i]);
    mr_cursor at;
    for (mr_cursor_start(&at, &work->walk, begin * BLOCK, mr_min(end * BLOCK, work->walk.count));
         at.length > 0; mr_cursor_next(&at, &work->walk))
        work->row(work, data[Y] + at.offsets[Y] * work->element_bytes[Y],
                  data[A] + at.offsets[A] * work->element_bytes[A], data[B] + at.offsets[B],
                  at.length);
}

static mr_status run_map(void *context, mr_program *program, mr_error *err)
{
    (void)err;
    const map_work *work = context;
    mr_pool_for(program->runtime.pool, mr_ceil_div(work->walk.count, BLOCK), (int64_t)BLOCK * COST,
                map_blocks, context);
    return MR_OK;
}

static bool is_contiguous(const map_work *work)
{
    const int64_t *steps = work->walk.strides[0];
    return work->walk.count == 1 || (steps[Y] == 1 && steps[A] == 1 && steps[B] == 1);
}

static void look_up_bytes(const map_work *work, void *y, const void *a, const void *b,
                          int64_t count)
{
    (void)b;
    const uint8_t *table = work->table;
    const uint8_t *from = a;
    uint8_t *to = y;
    const int64_t y_step = work->walk.strides[0][Y];
    const int64_t step = work->walk.strides[0][A];
    if (is_contiguous(work)) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < count; i++)
            to[i] = table[from[i]];
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i * y_step] = table[from[i * step]];
    }
}

static void look_up_reals(const map_work *work, void *y, const void *a, const void *b,
                          int64_t count)
{
    (void)b;
    const uint32_t *table = work->table;
    const int64_t y_step = work->walk.strides[0][Y];
    const int64_t step = work->walk.strides[0][A];
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy((uint32_t *)y + i * y_step, &table[((const uint8_t *)a)[i * step]], sizeof *table);
}

static void look_up_pairs(const map_work *work, void *y, const void *a, const void *b,
                          int64_t count)
{
    const uint8_t *table = work->table;
    const uint8_t *rows = a;
    const uint8_t *columns = b;
    uint8_t *to = y;
    const int64_t steps[] = {work->walk.strides[0][Y], work->walk.strides[0][A],
                             work->walk.strides[0][B]};
    if (is_contiguous(work)) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < count; i++)
            to[i] = table[(size_t)rows[i] * MR_CODE_COUNT + columns[i]];
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i * steps[Y]] =
                table[(size_t)rows[i * steps[A]] * MR_CODE_COUNT + columns[i * steps[B]]];
    }
}

static void dequantise_row(const map_work *work, void *y, const void *a, const void *b,
                           int64_t count)
{
    (void)b;
    mr_integer_kernels_get()->dequantise(y, a, count, work->flip, work->quantiser.zero + work->flip,
                                         work->quantiser.scale);
}

static void quantise_row(const map_work *work, void *y, const void *a, const void *b, int64_t count)
{
    (void)b;
    mr_integer_kernels_get()->quantise(y, a, count, &work->quantiser);
}

/* NULL when out of memory. A step with one operand has it as `a` and as `b`. */
static map_work *new_work(mr_program *program, const mr_view *y, const mr_view *a, const mr_view *b,
                          const mr_shape *shape)
{
    map_work *work = mr_arena_alloc(&program->plan_arena, 1, sizeof *work);
    if (!work)
        return NULL;
    const mr_view *views[] = {y, a, b};
    mr_layout layouts[3];
    for (int i = Y; i <= B; i++) {
        work->addresses[i] = mr_use_view(program, views[i]);
        work->element_bytes[i] =
            (int64_t)mr_dtype_size(mr_value(program, views[i]->buffer->tensor)->dtype);
        layouts[i] = views[i]->layout;
        layouts[i].offset = 0;
    }
    int order[MR_MAX_RANK];
    mr_layout merged[3];
    mr_layout_order(order, &y->layout, shape);
    const mr_shape sizes = mr_layout_merge(merged, layouts, 3, shape, order);
    mr_walk_init(&work->walk, &sizes, merged, 3);
    return work;
}

/* The result may take over an operand's buffer if each read of that is at the byte being written.
 */
static mr_status add_step(mr_program *program, const mr_node *node, map_work *work,
                          const mr_view *y, const mr_view *a, const mr_view *b,
                          const mr_shape *shape, mr_error *err)
{
    mr_step step = {.node = node, .kernel = "table", .run = run_map, .work = work};
    if (work->row == dequantise_row)
        step.kernel = "dequantise";
    const bool alike[] = {mr_layout_equal(&a->layout, &y->layout, shape),
                          mr_layout_equal(&b->layout, &y->layout, shape)};
    if (y->buffer->size_bytes == mr_shape_count(shape) &&
        (a->buffer != b->buffer || (alike[0] && alike[1]))) {
        step.result = y->buffer;
        step.reusable[0] = alike[0] ? a->buffer : alike[1] ? b->buffer : NULL;
        step.reusable[1] = alike[0] && alike[1] ? b->buffer : NULL;
    }
    return mr_add_step(program, &step, err);
}

/* Row-major if the layout repeats or reverses some axis. */
static mr_layout dense_like(const mr_layout *layout, const mr_shape *shape)
{
    int order[MR_MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1 && layout->strides[i] <= 0)
            return mr_layout_dense(shape);
    mr_layout_order(order, layout, shape);
    return mr_layout_ordered(shape, order);
}

mr_view *mr_result_like(mr_program *program, const mr_tensor *tensor, const mr_view *like)
{
    mr_view *view = mr_result_view(program, tensor, MR_ROW_MAJOR);
    if (view)
        view->layout = dense_like(&like->layout, &mr_value(program, tensor)->shape);
    return view;
}

bool mr_lookup_is_identity(const mr_lookup *lookup)
{
    for (int i = 0; i < MR_CODE_COUNT; i++)
        if (lookup->table.dtype != lookup->code_dtype || ((uint8_t *)lookup->table.data)[i] != i)
            return false;
    return true;
}

mr_status mr_add_lookup(mr_program *program, const mr_node *node, const mr_view *y,
                        const mr_lookup *x, const mr_shape *shape, mr_error *err)
{
    if (mr_lookup_is_identity(x))
        return mr_add_copy(program, node, y, &x->codes, shape, err);
    map_work *work = new_work(program, y, &x->codes, &x->codes, shape);
    if (!work)
        return mr_no_memory(err);
    work->table = x->table.data;
    work->quantiser = x->linear;
    work->flip = mr_code_flip(x->code_dtype);
    work->row = x->table.dtype != MR_F32                      ? look_up_bytes
                : x->linear.scale != 0 && is_contiguous(work) ? dequantise_row
                                                              : look_up_reals;
    return add_step(program, node, work, y, &x->codes, &x->codes, shape, err);
}

mr_status mr_add_pair_lookup(mr_program *program, const mr_node *node, const mr_view *y,
                             const mr_view operands[2], const uint8_t *table, const mr_shape *shape,
                             mr_error *err)
{
    map_work *work = new_work(program, y, &operands[0], &operands[1], shape);
    if (!work)
        return mr_no_memory(err);
    work->table = table;
    work->row = look_up_pairs;
    return add_step(program, node, work, y, &operands[0], &operands[1], shape, err);
}

static mr_status run_dynamic(void *context, mr_program *program, mr_error *err)
{
    map_work *work = context;
    MR_TRY(mr_quantiser_for(&work->quantiser, mr_at(work->addresses[A]), work->walk.count,
                            &program->scratch, program->runtime.pool, err));
    if (work->parameters[0].buffer)
        *(float *)mr_at(work->parameters[0]) = work->quantiser.scale;
    if (work->parameters[1].buffer)
        *(uint8_t *)mr_at(work->parameters[1]) = (uint8_t)work->quantiser.zero;
    return run_map(work, program, err);
}

/* Whether the innermost axis has no gaps, and with `wholly` all others too. */
static bool is_packed(const mr_view *view, const mr_shape *shape, bool wholly)
{
    const mr_layout dense = dense_like(&view->layout, shape);
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1 && (wholly || dense.strides[i] == 1) &&
            view->layout.strides[i] != dense.strides[i])
            return false;
    return true;
}

mr_status mr_lower_quantise(mr_program *program, const mr_call *call, const mr_integer_form *form,
                            mr_error *err)
{
    const mr_node *node = call->node;
    const mr_shape *shape = &call->in[0]->shape;
    const bool dynamic = form->kind == MR_INTEGER_QUANTISE_DYNAMIC;
    MR_TRY(mr_fill_lookup(program, node->inputs[0], err));
    mr_view *x = mr_view_of(program, node->inputs[0]);
    if (x && !is_packed(x, shape, dynamic))
        MR_TRY(mr_view_in_format(&x, program, node, node->inputs[0], MR_ROW_MAJOR, err));
    const mr_view *y = x ? mr_result_like(program, node->outputs[0], x) : NULL;
    map_work *work = y ? new_work(program, y, x, x, shape) : NULL;
    if (!work)
        return mr_no_memory(err);
    work->row = quantise_row;
    work->quantiser = form->requantisation.codes;
    for (int slot = 1; dynamic && slot < node->output_count; slot++) {
        if (!node->outputs[slot])
            continue;
        const mr_view *parameter = mr_result_view(program, node->outputs[slot], MR_ROW_MAJOR);
        if (!parameter)
            return mr_no_memory(err);
        work->parameters[slot - 1] = mr_use_view(program, parameter);
    }
    program->done[node->position] = true;
    const mr_step step = {
        .node = node, .kernel = "quantise", .run = dynamic ? run_dynamic : run_map, .work = work};
    return mr_add_step(program, &step, err);
}
