/* A tied embedding: a weight whose rows are looked up, and whose transpose something multiplies by.
 * It is held once, packed for the product, and the rows are read out of that. A float16 one is
 * packed as float32. */
#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/graph/halves.h"
#include "engine/kernels/packed.h"
#include "engine/op/compose.h"
#include "engine/runtime/program.h"

typedef struct embedding_work {
    const mr_packed *table;
    mr_address indices;
    mr_dtype index_type;
    int64_t count;
    mr_address y;
    bool narrows; /* the result is float16 */
} embedding_work;

static mr_status run_embedding(void *context, mr_program *program, mr_error *err)
{
    const embedding_work *work = context;
    const mr_packed *table = work->table;
    float *wide = work->narrows ? mr_floats(&program->scratch, 1, table->k) : NULL;
    if (work->narrows && !wide)
        return mr_no_memory(err);
    for (int64_t i = 0; i < work->count && !mr_should_stop(16 * table->k); i++) {
        int64_t row = 0;
        MR_TRY(
            mr_index(&row, mr_get_int(mr_at(work->indices), work->index_type, i), table->n, err));
        mr_packed_read_column(wide ? wide : (float *)mr_at(work->y) + i * table->k, table, row);
        if (wide)
            mr_halves_narrow((uint16_t *)mr_at(work->y) + i * table->k, MR_F16, wide, table->k);
    }
    return MR_OK;
}

/* Whether a product takes the tensor as its right-hand matrix, transposed or not as given. */
static bool is_multiplied(mr_program *program, const mr_tensor *tensor, bool transposed)
{
    const mr_tensor_plan *plan = mr_plan_of(program, tensor);
    for (int i = 0; i < plan->reader_count; i++) {
        const mr_node *node = plan->readers[i];
        const mr_lowering *lowering = mr_op_lowering(mr_op_find(node));
        mr_call call;
        mr_error ignored;
        bool sides[2];
        if (lowering->matmul && node->input_count > 1 && node->inputs[1] == tensor &&
            mr_program_call(&call, program, node, &program->scratch, &ignored) == MR_OK &&
            mr_is_planned(program, node->inputs[0]) && node->outputs[0] &&
            mr_is_planned(program, node->outputs[0]) && lowering->matmul(sides, &call) &&
            sides[1] == transposed)
            return true;
    }
    return false;
}

static bool looks_up_weight(mr_program *program, const mr_call *call)
{
    const mr_node *node = call->node;
    if (!(call->op->flags & MR_OP_GATHERS) || mr_op_is_composed(call->op) ||
        mr_node_int(node, "axis", 0) != 0)
        return false;
    const mr_tensor_plan *plan = mr_plan_of(program, node->inputs[0]);
    return mr_is_file_weight(program, node->inputs[0]) && plan->constant && !plan->pinned &&
           call->in[0]->shape.rank == 2;
}

/* The float32 tensor with these values, if a product takes it as given. */
static const mr_tensor *factor_of(mr_program *program, const mr_tensor *tensor, bool transposed)
{
    if (tensor && mr_value(program, tensor)->dtype != MR_F32)
        tensor = mr_plan_of(program, tensor)->widened_as;
    return tensor && is_multiplied(program, tensor, transposed) ? tensor : NULL;
}

/* `count` elements from `first` on. `halves` is NULL unless the weight is float16. */
static mr_status read_rows(float *rows, uint16_t *halves, const mr_tensor *weight, int64_t first,
                           int64_t count, mr_error *err)
{
    const int64_t size = halves ? sizeof *halves : sizeof *rows;
    MR_TRY(mr_weight_read(halves ? (void *)halves : rows, &weight->weight, first * size,
                          (size_t)(count * size), err));
    if (halves)
        mr_halves_widen(rows, halves, MR_F16, count);
    return MR_OK;
}

/* A panel at a time, so that the weight is never in memory whole beside its packed form. */
static mr_status pack_table(const mr_packed **out, mr_program *program, const mr_tensor *weight,
                            mr_error *err)
{
    const mr_array *value = mr_value(program, weight);
    const bool widens = value->dtype == MR_F16;
    MR_TRY(mr_check_memory(program, mr_array_bytes(value) * (widens ? 2 : 1), "the packed weight",
                           err));
    mr_packed table = mr_packed_layout(1, value->shape.dims[1], value->shape.dims[0]);
    const mr_kernels *kernels = table.kernels;
    table.data = mr_floats(&program->packed, table.k, table.vectors * kernels->lanes);
    const int64_t width = mr_packed_widest(&table);
    float *rows = mr_floats(&program->staging, table.k, width);
    uint16_t *halves =
        widens ? mr_arena_buffer(&program->staging, (size_t)(table.k * width), sizeof *halves)
               : NULL;
    if (!table.data || !rows || (widens && !halves))
        return mr_no_memory(err);
    const mr_matrices strides = {.row_stride = 1, .column_stride = table.k};
    for (int64_t panel = 0; panel < table.panels; panel++) {
        const mr_columns columns = mr_packed_columns(&table, panel);
        MR_TRY(mr_deadline_check(&program->runtime.deadline, "the run", err));
        MR_TRY(
            read_rows(rows, halves, weight, columns.first * table.k, columns.count * table.k, err));
        mr_pack_rows(mr_packed_panel(&table, 0, columns), kernels, rows, &strides, table.k,
                     columns);
    }
    *out = mr_arena_copy(&program->packed, &table, sizeof table);
    return *out ? MR_OK : mr_no_memory(err);
}

mr_status mr_lower_embedding(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    if (!looks_up_weight(program, call))
        return MR_OK;
    const mr_tensor *weight = node->inputs[0];
    const mr_tensor *factors[2] = {
        factor_of(program, mr_plan_of(program, weight)->transposed_as, false),
        factor_of(program, weight, true)};
    if (!factors[0] && !factors[1])
        return MR_OK;
    const mr_packed **table = &mr_cache_of(program, weight)->packed[true];
    if (!*table)
        MR_TRY(pack_table(table, program, weight, err));
    for (int transposed = 0; transposed < 2; transposed++)
        if (factors[transposed])
            mr_cache_of(program, factors[transposed])->packed[transposed] = *table;
    mr_view *indices;
    MR_TRY(mr_view_in_format(&indices, program, node, node->inputs[1], MR_ROW_MAJOR, err));
    const mr_view *y = mr_result_view(program, node->outputs[0], MR_ROW_MAJOR);
    embedding_work *work = mr_arena_alloc(&program->plan_arena, 1, sizeof *work);
    if (!y || !work)
        return mr_no_memory(err);
    *work = (embedding_work){*table,
                             mr_use_view(program, indices),
                             call->in[1]->dtype,
                             mr_shape_count(&call->in[1]->shape),
                             mr_use_view(program, y),
                             call->in[0]->dtype == MR_F16};
    program->done[node->position] = true;
    const mr_step step = {.node = node, .kernel = "embedding", .run = run_embedding, .work = work};
    return mr_add_step(program, &step, err);
}
