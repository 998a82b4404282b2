/* A tied embedding: a weight whose rows are looked up, and whose transpose something multiplies by.
 * It is held once, packed for the product, and the rows are read out of that. */
#include "base/budget.h"
#include "engine/graph/convert.h"
#include "engine/kernels/packed.h"
#include "engine/op/compose.h"
#include "engine/runtime/program.h"

typedef struct embedding_work {
    const mr_packed *table;
    mr_address indices;
    mr_dtype index_type;
    int64_t count;
    mr_address y;
} embedding_work;

static mr_status run_embedding(void *context, mr_program *program, mr_error *err)
{
    (void)program;
    const embedding_work *work = context;
    const mr_packed *table = work->table;
    float *y = mr_at(work->y);
    for (int64_t i = 0; i < work->count && !mr_should_stop(16 * table->k); i++) {
        int64_t row = 0;
        MR_TRY(
            mr_index(&row, mr_get_int(mr_at(work->indices), work->index_type, i), table->n, err));
        mr_packed_read_column(y + i * table->k, table, row);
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

static bool is_tied(mr_program *program, const mr_call *call)
{
    const mr_node *node = call->node;
    if (!(call->op->flags & MR_OP_GATHERS) || mr_op_is_composed(call->op) ||
        mr_node_int(node, "axis", 0) != 0)
        return false;
    const mr_tensor *weight = node->inputs[0];
    const mr_tensor_plan *plan = mr_plan_of(program, weight);
    if (!mr_is_file_weight(program, weight) || !plan->constant || plan->pinned ||
        call->in[0]->dtype != MR_F32 || call->in[0]->shape.rank != 2)
        return false;
    return is_multiplied(program, weight, true) ||
           (plan->transposed_as && is_multiplied(program, plan->transposed_as, false));
}

/* A panel at a time, so that the weight is never in memory whole beside its packed form. */
static mr_status pack_table(const mr_packed **out, mr_program *program, const mr_tensor *weight,
                            mr_error *err)
{
    const mr_array *value = mr_value(program, weight);
    MR_TRY(mr_check_memory(program, mr_array_bytes(value), "the packed weight", err));
    mr_packed table = mr_packed_layout(1, value->shape.dims[1], value->shape.dims[0]);
    const mr_kernels *kernels = table.kernels;
    table.data = mr_floats(&program->packed, table.k, table.vectors * kernels->lanes);
    float *rows = mr_floats(&program->staging, table.k, kernels->panel_vectors * kernels->lanes);
    if (!table.data || !rows)
        return mr_no_memory(err);
    const mr_matrices strides = {.row_stride = 1, .column_stride = table.k};
    const int64_t row_bytes = table.k * (int64_t)sizeof(float);
    for (int64_t panel = 0; panel < table.panels; panel++) {
        const mr_columns columns = mr_packed_columns(&table, panel);
        MR_TRY(mr_deadline_check(&program->runtime.deadline, "the run", err));
        MR_TRY(mr_weight_read(rows, &weight->weight, columns.first * row_bytes,
                              (size_t)(columns.count * row_bytes), err));
        mr_pack_rows(mr_packed_panel(&table, 0, columns), kernels, rows, &strides, table.k,
                     columns);
    }
    *out = mr_arena_copy(&program->packed, &table, sizeof table);
    return *out ? MR_OK : mr_no_memory(err);
}

mr_status mr_lower_embedding(mr_program *program, const mr_call *call, mr_error *err)
{
    const mr_node *node = call->node;
    if (!is_tied(program, call))
        return MR_OK;
    const mr_packed **table = &mr_cache_of(program, node->inputs[0])->packed[true];
    if (!*table)
        MR_TRY(pack_table(table, program, node->inputs[0], err));
    mr_view *indices;
    MR_TRY(mr_view_in_format(&indices, program, node, node->inputs[1], MR_ROW_MAJOR, err));
    const mr_view *y = mr_result_view(program, node->outputs[0], MR_ROW_MAJOR);
    embedding_work *work = mr_arena_alloc(&program->plan_arena, 1, sizeof *work);
    if (!y || !work)
        return mr_no_memory(err);
    *work = (embedding_work){*table, mr_use_view(program, indices), call->in[1]->dtype,
                             mr_shape_count(&call->in[1]->shape), mr_use_view(program, y)};
    program->done[node->position] = true;
    const mr_step step = {.node = node, .kernel = "embedding", .run = run_embedding, .work = work};
    return mr_add_step(program, &step, err);
}
