/* The memory of a program: what counts against the limit, and the layout of the arena. */
#include <stdlib.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/runtime/arena_planner.h"
#include "engine/runtime/program.h"

enum {
    ALIGNMENT = 64,
    HUGE_PAGE_BYTES = 2 << 20,
    /* A huge page takes as long to fault in as this many bytes of small ones. */
    MIN_FOR_HUGE_PAGE = HUGE_PAGE_BYTES / 8,
    MAX_RESERVED_BYTES = 4 * HUGE_PAGE_BYTES
};

int64_t mr_held_bytes(const mr_array *array)
{
    if (!array->owned)
        return 0;
    if (array->kind == MR_DENSE)
        return mr_array_bytes(array);
    int64_t bytes = 0;
    for (int64_t i = 0; array->items && i < array->item_count; i++)
        bytes += (int64_t)sizeof *array + mr_array_bytes(&array->items[i]);
    return bytes;
}

void mr_release(mr_program *program, mr_array *value)
{
    if (value->owned) {
        program->heap_bytes -= mr_held_bytes(value);
        mr_array_free(value);
    }
}

int64_t mr_program_held_bytes(const mr_program *program)
{
    const size_t arenas = program->session_arena.held_bytes + program->packed.held_bytes +
                          program->plan_arena.held_bytes + program->staging.held_bytes +
                          program->scratch.held_bytes +
                          (program->expanded ? program->expanded->arena.held_bytes : 0);
    return program->heap_bytes + (int64_t)arenas;
}

mr_status mr_check_memory(const mr_program *program, int64_t bytes, const char *what, mr_error *err)
{
    const int64_t left_bytes = mr_budget_left_bytes();
    if (bytes >= 0 && bytes <= left_bytes)
        return MR_OK;
    return mr_fail_memory_limit(err, what, bytes, program->options.memory_limit_bytes, left_bytes);
}

/* Rounds a size up to whole huge pages, unless it is small or memory is scarce. */
static int64_t round_to_huge_pages(int64_t bytes)
{
    if (bytes < MIN_FOR_HUGE_PAGE || bytes > mr_budget_left_bytes() - 16 * MAX_RESERVED_BYTES)
        return bytes;
    return mr_ceil_div(bytes, HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES;
}

void mr_reserve_huge_pages(const mr_program *program, mr_arena *arena)
{
    const int64_t wanted = mr_min(mr_graph_weight_bytes(program->source), MAX_RESERVED_BYTES);
    const int64_t bytes = round_to_huge_pages(wanted - 1);
    if (arena->held_bytes == 0 && bytes >= wanted) {
        (void)mr_arena_buffer(arena, (size_t)bytes, 1);
        mr_arena_reset(arena);
    }
}

void mr_staging_to_scratch(mr_program *program)
{
    mr_arena_free(&program->scratch);
    if (program->staging.held_bytes > 2 * (size_t)MAX_RESERVED_BYTES)
        mr_arena_free(&program->staging);
    program->scratch = program->staging;
    program->staging = (mr_arena){0};
    mr_reserve_huge_pages(program, &program->scratch);
}

/* A result takes over an operand's buffer if no later step or view needs it. */
static void work_in_place(const mr_block_plan *block_plan)
{
    for (int i = 0; i < block_plan->count; i++) {
        const mr_step *step = &block_plan->steps[i];
        mr_buffer *result = step->result;
        for (size_t k = 0; k < MR_COUNT(step->reusable) && step->reusable[k]; k++) {
            mr_buffer *operand = mr_buffer_root(step->reusable[k]);
            if (operand->kind == MR_BUFFER_ARENA && operand->block_plan == block_plan &&
                operand->last == i && result->first == i &&
                operand->size_bytes == result->size_bytes) {
                result->in_place_parent = operand;
                operand->last = result->last;
                break;
            }
        }
    }
}

/* An output that fills its buffer is computed straight into the array that the caller gets. */
static mr_status detach_outputs(mr_program *program, const mr_block_plan *block_plan, mr_error *err)
{
    for (size_t i = 0; i < block_plan->returned_count; i++) {
        const mr_array *value = mr_value(program, block_plan->returned[i]);
        mr_buffer *buffer = mr_buffer_root(block_plan->results[i].buffer);
        if (buffer->kind != MR_BUFFER_ARENA || buffer->block_plan != block_plan ||
            buffer->size_bytes != mr_array_bytes(value))
            continue;
        buffer->kind = MR_BUFFER_OUTPUT;
        buffer->holder = mr_arena_copy(&program->plan_arena, value, sizeof *value);
        if (!buffer->holder)
            return mr_no_memory(err);
    }
    return MR_OK;
}

static bool needs_packing(const mr_buffer *buffer)
{
    return buffer->kind == MR_BUFFER_ARENA && !buffer->in_place_parent && buffer->first >= 0;
}

static mr_status refuse_arena(const mr_program *program, const mr_block_plan *block_plan,
                              mr_status status, mr_error *err)
{
    const mr_buffer *largest = NULL;
    for (const mr_buffer *buffer = block_plan->buffers; buffer; buffer = buffer->next)
        if (needs_packing(buffer) && (!largest || buffer->size_bytes >= largest->size_bytes))
            largest = buffer;
    if (status != MR_LIMIT || !largest || !largest->tensor->producer)
        return status;
    mr_error_prefix(err, "result %s", mr_array_label(mr_value(program, largest->tensor)).text);
    return mr_fail_at(err, status, largest->tensor->producer);
}

static mr_status lay_out(mr_program *program, mr_block_plan *block_plan, mr_arena_item *items,
                         mr_error *err)
{
    const bool reuses = !program->options.own_buffers;
    size_t count = 0;
    for (const mr_buffer *buffer = block_plan->buffers; buffer; buffer = buffer->next)
        if (needs_packing(buffer))
            items[count++] = (mr_arena_item){buffer->size_bytes, reuses ? buffer->first : 0,
                                             reuses ? buffer->last : 0, 0};
    const mr_status status = mr_pack(&block_plan->arena_bytes, items, count, ALIGNMENT, err);
    if (status != MR_OK)
        return refuse_arena(program, block_plan, status, err);
    for (mr_buffer *buffer = block_plan->buffers; buffer; buffer = buffer->next) {
        if (needs_packing(buffer)) {
            buffer->holder = block_plan->arena;
            buffer->offset_bytes = (items++)->offset;
        }
    }
    for (mr_buffer *buffer = block_plan->buffers; buffer; buffer = buffer->next) {
        if (buffer->in_place_parent) {
            buffer->holder = buffer->in_place_parent->holder;
            buffer->offset_bytes = buffer->in_place_parent->offset_bytes;
        }
    }
    return MR_OK;
}

mr_status mr_plan_memory(mr_program *program, mr_block_plan *block_plan, mr_error *err)
{
    if (!program->options.own_buffers)
        work_in_place(block_plan);
    MR_TRY(detach_outputs(program, block_plan, err));
    size_t count = 1;
    for (const mr_buffer *buffer = block_plan->buffers; buffer; buffer = buffer->next)
        count += needs_packing(buffer);
    mr_arena_item *items = calloc(count, sizeof *items);
    if (!items)
        return mr_no_memory(err);
    const mr_status status = lay_out(program, block_plan, items, err);
    free(items);
    return status;
}

mr_status mr_allocate_arena(mr_program *program, const mr_block_plan *block_plan, mr_error *err)
{
    mr_array *arena = block_plan->arena;
    if (arena->data && arena->shape.dims[0] >= block_plan->arena_bytes)
        return MR_OK;
    mr_release(program, arena);
    const mr_status status =
        mr_check_memory(program, block_plan->arena_bytes, "the tensors together", err);
    if (status != MR_OK)
        return refuse_arena(program, block_plan, status, err);
    const mr_shape bytes = {1, {round_to_huge_pages(block_plan->arena_bytes)}};
    MR_TRY(mr_array_new(arena, MR_U8, &bytes, err));
    program->heap_bytes += bytes.dims[0];
    return MR_OK;
}
