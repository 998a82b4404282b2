#include "import/pte/program.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"

/* The slots of each table. A union has its tag in slot 0 and its table in slot 1. */
/* clang-format off */
enum { PROGRAM_METHODS = 1, PROGRAM_BUFFERS, PROGRAM_SEGMENTS = 4, PROGRAM_CONSTANTS, PROGRAM_STATES };
enum { METHOD_NAME, METHOD_VALUES = 2, METHOD_INPUTS, METHOD_OUTPUTS, METHOD_CHAINS, METHOD_OPERATORS,
       METHOD_DELEGATES, METHOD_ARENAS };
enum { CHAIN_INSTRUCTIONS = 2, CHAIN_TRACES };
enum { TENSOR_TYPE, TENSOR_STORAGE_OFFSET, TENSOR_SIZES, TENSOR_ORDER, TENSOR_DATA = 5, TENSOR_PLACE,
       TENSOR_DYNAMISM = 8, TENSOR_EXTRA };
enum { PLACE_ARENA, PLACE_LOW, PLACE_HIGH };
enum { EXTRA_STATES, EXTRA_NAME, EXTRA_LOCATION };
enum { SEGMENT_OFFSET, SEGMENT_SIZE };
enum { OFFSETS_SEGMENT, OFFSETS_LIST };
enum { CALL_CALLEE, CALL_ARGUMENTS, CALL_SCRATCH };
enum { SCRATCH_PLACE, SCRATCH_SIZE };
enum { FRAME_FILE, FRAME_LINE, FRAME_CODE = 3 };
/* clang-format on */

/* Quantised and packed types are given as the integers that hold them. */
mr_dtype mr_pte_dtype(int64_t code)
{
    static const mr_dtype dtypes[] = {MR_U8,         MR_I8,       MR_I16,
                                      MR_I32,        MR_I64,      MR_F16,
                                      MR_F32,        MR_F64,      [9] = MR_COMPLEX64,
                                      MR_COMPLEX128, MR_BOOL,     MR_I8,
                                      MR_U8,         MR_I32,      MR_BF16,
                                      MR_U8,         MR_U8,       [22] = MR_U16,
                                      MR_F8E5M2,     MR_F8E4M3FN, MR_F8E5M2FNUZ,
                                      MR_F8E4M3FNUZ, MR_U16,      MR_U32,
                                      MR_U64};
    return code >= 0 && code < (int64_t)MR_COUNT(dtypes) ? dtypes[code] : MR_DTYPE_UNKNOWN;
}

static int64_t unsigned_field(mr_flat *flat, int64_t table, int slot)
{
    return mr_flat_int(flat, table, slot, 4, 0) & UINT32_MAX;
}

static int64_t byte_count(mr_flat *flat, int64_t count)
{
    if (count >= 0 && count <= MR_PTE_MAX_BYTES)
        return count;
    mr_flat_fail(flat, MR_INVALID, "it is damaged: an offset or a size is out of range");
    return 0;
}

static mr_flat_vector segment(mr_pte_program *p, int64_t index)
{
    mr_flat *flat = &p->flat;
    const int64_t table =
        mr_flat_table_at(flat, mr_flat_list(flat, p->root, PROGRAM_SEGMENTS, 4), index, "segment");
    const mr_flat_vector bytes = {
        p->segments_at + byte_count(flat, mr_flat_int(flat, table, SEGMENT_OFFSET, 8, 0)),
        byte_count(flat, mr_flat_int(flat, table, SEGMENT_SIZE, 8, 0))};
    if (bytes.count > 0 &&
        (!p->segments_at || !mr_within(bytes.at, bytes.count, flat->stream->size_bytes)))
        mr_flat_fail(flat, MR_INVALID,
                     "it is damaged or cut short: segment %" PRId64 " is not in it", index);
    return bytes;
}

mr_status mr_pte_open(mr_pte_program *out, mr_stream *stream, mr_error *err)
{
    *out = (mr_pte_program){.flat = mr_flat_open(stream, err), .tables_end = stream->size_bytes};
    mr_flat *flat = &out->flat;
    char magic[8];
    mr_flat_read(magic, flat, MR_PTE_IDENTIFIER_AT, sizeof magic);
    if (memcmp(magic, "ET12", 4) != 0)
        return mr_flat_fail(flat, MR_UNSUPPORTED,
                            "it is in version %.2s of ExecuTorch's format, and modelrepo reads 12",
                            magic + 2);
    out->extended = memcmp(magic + 4, "eh00", 4) == 0;
    if (out->extended) {
        out->tables_end = mr_flat_signed(flat, MR_PTE_TABLES_END_AT, 8);
        out->segments_at = byte_count(flat, mr_flat_signed(flat, MR_PTE_SEGMENTS_AT, 8));
        if (mr_flat_signed(flat, MR_PTE_EXTENSION_SIZE_AT, 4) < MR_PTE_SEGMENTS_AT ||
            out->tables_end < MR_PTE_SEGMENTS_AT + 8 || out->tables_end > stream->size_bytes ||
            out->segments_at > stream->size_bytes ||
            (out->segments_at && out->segments_at < out->tables_end))
            return mr_flat_fail(flat, MR_INVALID, "it is cut short, or its header is damaged");
    }
    out->root = mr_flat_root(flat);
    out->methods = mr_flat_list(flat, out->root, PROGRAM_METHODS, 4);
    const int64_t segments = mr_flat_list(flat, out->root, PROGRAM_SEGMENTS, 4).count;
    for (int64_t i = 0; flat->status == MR_OK && i < segments; i++)
        segment(out, i);
    return out->methods.count ? flat->status : mr_flat_fail(flat, MR_INVALID, "it has no method");
}

/* Where the data with an index lie. `offsets` is the table that locates them in a segment. */
static int64_t find_data(mr_pte_program *p, int64_t offsets, int64_t index, int64_t size_bytes)
{
    mr_flat *flat = &p->flat;
    const mr_flat_vector list = mr_flat_list(flat, offsets, OFFSETS_LIST, 8);
    mr_flat_vector bytes = {0};
    int64_t offset = 0;
    if (list.count == 0) {
        const mr_flat_vector buffers = mr_flat_list(flat, p->root, PROGRAM_BUFFERS, 4);
        bytes = mr_flat_list(flat, mr_flat_table_at(flat, buffers, index, "constant"), 0, 1);
    } else {
        bytes = segment(p, unsigned_field(flat, offsets, OFFSETS_SEGMENT));
        offset = index < list.count ? mr_flat_signed(flat, list.at + 8 * index, 8) : -1;
    }
    if (mr_within(offset, size_bytes, bytes.count))
        return bytes.at + offset;
    mr_flat_fail(flat, MR_INVALID, "the data of constant %" PRId64 " are not in the file", index);
    return 0;
}

static mr_pte_place read_place(mr_flat *flat, const mr_pte_method *method, int64_t owner, int slot)
{
    const int64_t table = mr_flat_child(flat, owner, slot);
    if (!table)
        return (mr_pte_place){0};
    const int64_t arena = unsigned_field(flat, table, PLACE_ARENA);
    const uint64_t offset = (uint64_t)unsigned_field(flat, table, PLACE_HIGH) << 32 |
                            (uint64_t)unsigned_field(flat, table, PLACE_LOW);
    if (arena >= 1 && arena < method->arenas.count)
        return (mr_pte_place){(int)arena, byte_count(flat, (int64_t)offset),
                              mr_flat_field(flat, owner, slot)};
    mr_flat_fail(flat, MR_INVALID, "a tensor is in arena %" PRId64 ", which does not exist", arena);
    return (mr_pte_place){0};
}

static void read_type(mr_pte_tensor *tensor, mr_flat *flat, int64_t table)
{
    const int64_t code = mr_flat_int(flat, table, TENSOR_TYPE, 1, 0);
    const mr_flat_vector sizes = mr_flat_list(flat, table, TENSOR_SIZES, 4);
    const mr_flat_vector order = mr_flat_list(flat, table, TENSOR_ORDER, 1);
    mr_shape *shape = &tensor->type.shape;
    tensor->type.dtype = mr_pte_dtype(code);
    if (tensor->type.dtype == MR_DTYPE_UNKNOWN)
        mr_flat_fail(flat, MR_UNSUPPORTED, "a tensor has the unknown type %" PRId64, code);
    if (sizes.count > MR_MAX_RANK)
        mr_flat_fail(flat, MR_LIMIT, "a tensor has more than %d dimensions", MR_MAX_RANK);
    if (order.count != sizes.count || mr_flat_int(flat, table, TENSOR_STORAGE_OFFSET, 4, 0) != 0)
        mr_flat_fail(flat, MR_INVALID, "a tensor has a layout that ExecuTorch does not take");
    if (flat->status != MR_OK)
        return;
    shape->rank = (int)sizes.count;
    mr_flat_read(tensor->order, flat, order.at, (size_t)order.count);
    unsigned seen = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] = mr_flat_int_at(flat, sizes, axis);
        seen |= tensor->order[axis] < shape->rank ? 1U << tensor->order[axis] : 0;
    }
    if (seen != (1U << shape->rank) - 1 || !mr_shape_known(shape))
        mr_flat_fail(flat, MR_INVALID, "a tensor has a negative size, or repeats an axis");
    tensor->size_bytes = byte_count(flat, mr_array_bytes(&tensor->type));
    tensor->dynamic = mr_flat_int(flat, table, TENSOR_DYNAMISM, 1, 0) != 0;
}

static mr_pte_tensor *read_tensor(mr_pte_program *p, const mr_pte_method *method, int64_t table)
{
    mr_flat *flat = &p->flat;
    mr_pte_tensor *tensor = mr_flat_allocate(flat, &p->arena, 1, sizeof *tensor);
    if (!tensor)
        return NULL;
    read_type(tensor, flat, table);
    tensor->place = read_place(flat, method, table, TENSOR_PLACE);
    const int64_t extra = mr_flat_child(flat, table, TENSOR_EXTRA);
    const int64_t index = unsigned_field(flat, table, TENSOR_DATA);
    tensor->name = mr_flat_name(flat, &p->arena, extra, EXTRA_NAME);
    tensor->external = mr_flat_int(flat, extra, EXTRA_LOCATION, 1, 0) != 0;
    if (tensor->external || index == 0 || tensor->size_bytes == 0)
        return tensor;
    const int64_t offsets =
        tensor->place.arena
            ? mr_flat_table_at(flat, mr_flat_list(flat, p->root, PROGRAM_STATES, 4),
                               mr_flat_int(flat, extra, EXTRA_STATES, 8, 0), "segment of state")
            : mr_flat_child(flat, p->root, PROGRAM_CONSTANTS);
    tensor->data_at = find_data(p, offsets, index, tensor->size_bytes);
    return tensor;
}

static int value_index(mr_flat *flat, const mr_pte_method *method, int64_t index, int64_t least)
{
    if (index >= least && index < method->value_count)
        return (int)index;
    mr_flat_fail(flat, MR_INVALID, "there is no value %" PRId64 "; the method has %d", index,
                 method->value_count);
    return 0;
}

static mr_pte_indices new_indices(mr_pte_program *p, int64_t count)
{
    int *items = mr_flat_allocate(&p->flat, &p->arena, count, sizeof *items);
    return (mr_pte_indices){items, items ? (int)count : 0};
}

static mr_pte_indices read_indices(mr_pte_program *p, const mr_pte_method *method, int64_t table,
                                   int slot, mr_pte_tag tag)
{
    mr_flat *flat = &p->flat;
    const size_t size = tag == MR_PTE_INTS ? 8 : 4;
    const mr_flat_vector list = mr_flat_list(flat, table, slot, size);
    const mr_pte_indices indices = new_indices(p, list.count);
    for (int i = 0; i < indices.count; i++)
        indices.items[i] =
            value_index(flat, method, mr_flat_signed(flat, list.at + (int64_t)size * i, size),
                        tag == MR_PTE_OPTIONAL_TENSORS ? -1 : 0);
    return indices;
}

static void check_items(mr_flat *flat, const mr_pte_method *method, mr_pte_value *value)
{
    for (int i = 0; flat->status == MR_OK && i < value->list.count; i++) {
        int *index = &value->list.items[i];
        const mr_pte_tag tag = *index < 0 ? MR_PTE_NONE : method->values[*index].tag;
        if (value->tag == MR_PTE_OPTIONAL_TENSORS && tag == MR_PTE_NONE)
            *index = -1;
        else if (tag != (value->tag == MR_PTE_INTS ? MR_PTE_INT : MR_PTE_TENSOR))
            mr_flat_fail(flat, MR_INVALID, "value %d is in a list of another type", *index);
    }
}

static void read_values(mr_pte_method *method, mr_pte_program *p, mr_flat_vector values)
{
    mr_flat *flat = &p->flat;
    method->values = mr_flat_allocate(flat, &p->arena, values.count, sizeof *method->values);
    method->value_count = (int)values.count;
    for (int i = 0; flat->status == MR_OK && i < method->value_count; i++) {
        mr_pte_value *value = &method->values[i];
        const int64_t table = mr_flat_table_at(flat, values, i, "value");
        const int64_t tag = mr_flat_int(flat, table, 0, 1, 0);
        if (tag < MR_PTE_NONE || tag > MR_PTE_OPTIONAL_TENSORS)
            mr_flat_fail(flat, MR_UNSUPPORTED, "value %d is of the unknown kind %" PRId64, i, tag);
        *value = (mr_pte_value){.tag = (mr_pte_tag)tag, .table = mr_flat_child(flat, table, 1)};
        if (tag == MR_PTE_TENSOR)
            value->tensor = read_tensor(p, method, value->table);
        else if (tag == MR_PTE_INTS || mr_pte_is_tensor_list(value))
            value->list = read_indices(p, method, value->table, 0, value->tag);
    }
    for (int i = 0; flat->status == MR_OK && i < method->value_count; i++)
        check_items(flat, method, &method->values[i]);
}

static void read_scratch(mr_pte_instruction *out, mr_pte_program *p, const mr_pte_method *method,
                         int64_t call)
{
    mr_flat *flat = &p->flat;
    const mr_flat_vector list = mr_flat_list(flat, call, CALL_SCRATCH, 4);
    out->spaces = mr_flat_allocate(flat, &p->arena, list.count, sizeof *out->spaces);
    for (; flat->status == MR_OK && out->space_count < list.count; out->space_count++) {
        const int64_t table = mr_flat_table_at(flat, list, out->space_count, "scratch buffer");
        const int64_t size = byte_count(flat, mr_flat_int(flat, table, SCRATCH_SIZE, 8, 0));
        out->spaces[out->space_count] =
            (mr_pte_tensor){.type = {.dtype = MR_U8, .shape = {1, {size}}},
                            .size_bytes = size,
                            .place = read_place(flat, method, table, SCRATCH_PLACE)};
    }
}

static void read_call(mr_pte_instruction *out, mr_pte_program *p, const mr_pte_method *method,
                      int64_t method_table, int64_t call)
{
    mr_flat *flat = &p->flat;
    const bool kernel = out->action == MR_PTE_KERNEL;
    const int64_t callee = mr_flat_table_at(
        flat, mr_flat_list(flat, method_table, kernel ? METHOD_OPERATORS : METHOD_DELEGATES, 4),
        mr_flat_int(flat, call, CALL_CALLEE, 4, 0), kernel ? "operator" : "delegate");
    out->name = mr_flat_name(flat, &p->arena, callee, 0);
    out->overload = kernel ? mr_flat_name(flat, &p->arena, callee, 1) : "";
    out->arguments = read_indices(p, method, call, CALL_ARGUMENTS, MR_PTE_TENSORS);
    if (!*out->name || out->arguments.count == 0)
        mr_flat_fail(flat, MR_INVALID, "a call has no name or no arguments");
    if (!kernel)
        read_scratch(out, p, method, call);
}

/* `first` is the index of its chain's first instruction, from which jumps count. */
static void read_instruction(mr_pte_instruction *out, mr_pte_program *p,
                             const mr_pte_method *method, int64_t method_table, int64_t table,
                             int first, int64_t count)
{
    mr_flat *flat = &p->flat;
    const int64_t action = mr_flat_int(flat, table, 0, 1, 0);
    const int64_t fields = mr_flat_child(flat, table, 1);
    if (action < MR_PTE_KERNEL || action > MR_PTE_FREE)
        mr_flat_fail(flat, MR_UNSUPPORTED, "an instruction is of the unknown kind %" PRId64,
                     action);
    out->action = (mr_pte_action)action;
    if (action == MR_PTE_KERNEL || action == MR_PTE_DELEGATE) {
        read_call(out, p, method, method_table, fields);
        return;
    }
    out->arguments = new_indices(p, action == MR_PTE_MOVE ? 2 : 1);
    for (int i = 0; i < out->arguments.count; i++)
        out->arguments.items[i] = value_index(flat, method, mr_flat_int(flat, fields, i, 4, 0), 0);
    const int64_t to = action == MR_PTE_JUMP_IF_FALSE ? mr_flat_int(flat, fields, 1, 4, 0) : 0;
    if (to < 0 || to > count)
        mr_flat_fail(flat, MR_INVALID, "a jump leaves its method");
    else
        out->destination = first + (int)to;
}

/* The runtime runs the chains one after another. */
static void read_chains(mr_pte_method *method, mr_pte_program *p, int64_t table)
{
    mr_flat *flat = &p->flat;
    const mr_flat_vector chains = mr_flat_list(flat, table, METHOD_CHAINS, 4);
    int64_t total = 0;
    for (int64_t i = 0; flat->status == MR_OK && i < chains.count; i++)
        total +=
            mr_flat_list(flat, mr_flat_table_at(flat, chains, i, "chain"), CHAIN_INSTRUCTIONS, 4)
                .count;
    if (total > MR_MAX_NODES)
        mr_flat_fail(flat, MR_LIMIT, "it has more than %d instructions", MR_MAX_NODES);
    else
        method->instructions =
            mr_flat_allocate(flat, &p->arena, total, sizeof *method->instructions);
    for (int64_t i = 0; flat->status == MR_OK && i < chains.count; i++) {
        const int64_t chain = mr_flat_table_at(flat, chains, i, "chain");
        const mr_flat_vector list = mr_flat_list(flat, chain, CHAIN_INSTRUCTIONS, 4);
        const mr_flat_vector traces = mr_flat_list(flat, chain, CHAIN_TRACES, 4);
        const int first = method->instruction_count;
        for (int64_t k = 0; flat->status == MR_OK && k < list.count && first + k < total; k++) {
            mr_pte_instruction *next = &method->instructions[method->instruction_count++];
            read_instruction(next, p, method, table, mr_flat_table_at(flat, list, k, "instruction"),
                             first, list.count);
            if (k < traces.count)
                next->frames = mr_flat_table_at(flat, traces, k, "stack trace");
        }
    }
}

const char *mr_pte_method_name(mr_pte_program *program, int64_t index)
{
    mr_flat *flat = &program->flat;
    return mr_flat_name(flat, &program->arena,
                        mr_flat_table_at(flat, program->methods, index, "method"), METHOD_NAME);
}

mr_status mr_pte_read_method(mr_pte_method *out, mr_pte_program *program, int64_t index)
{
    mr_flat *flat = &program->flat;
    const int64_t table = mr_flat_table_at(flat, program->methods, index, "method");
    *out = (mr_pte_method){.name = mr_pte_method_name(program, index),
                           .arenas = mr_flat_list(flat, table, METHOD_ARENAS, 8)};
    for (int64_t i = 1; flat->status == MR_OK && i < out->arenas.count; i++)
        byte_count(flat, mr_flat_signed(flat, out->arenas.at + 8 * i, 8));
    read_values(out, program, mr_flat_list(flat, table, METHOD_VALUES, 4));
    out->inputs = read_indices(program, out, table, METHOD_INPUTS, MR_PTE_TENSORS);
    out->outputs = read_indices(program, out, table, METHOD_OUTPUTS, MR_PTE_TENSORS);
    read_chains(out, program, table);
    return flat->status;
}

int64_t mr_pte_integer(mr_pte_program *program, const mr_pte_value *value)
{
    return value->tag == MR_PTE_BOOL ? mr_flat_int(&program->flat, value->table, 0, 1, 0) != 0
                                     : mr_flat_int(&program->flat, value->table, 0, 8, 0);
}

double mr_pte_real(mr_pte_program *program, const mr_pte_value *value)
{
    const int64_t bits = mr_flat_int(&program->flat, value->table, 0, 8, 0);
    double real = 0;
    memcpy(&real, &bits, sizeof real);
    return real;
}

bool mr_pte_source(const char **source, const char **code, mr_pte_program *program,
                   const mr_pte_instruction *instruction)
{
    mr_flat *flat = &program->flat;
    const mr_flat_vector frames = mr_flat_list(flat, instruction->frames, 0, 4);
    for (int64_t i = frames.count - 1; flat->status == MR_OK && i >= 0; i--) {
        const int64_t frame = mr_flat_table_at(flat, frames, i, "frame");
        const char *file = mr_flat_name(flat, &program->arena, frame, FRAME_FILE);
        if (i > 0 && (strstr(file, "/torch/") || strstr(file, "\\torch\\") || *file == '<'))
            continue;
        *source = mr_arena_format(&program->arena, "%s:%" PRId64, file,
                                  mr_flat_int(flat, frame, FRAME_LINE, 4, 0));
        *code = mr_flat_name(flat, &program->arena, frame, FRAME_CODE);
        if (!*source)
            mr_flat_fail(flat, MR_NO_MEMORY, "out of memory");
        return flat->status == MR_OK;
    }
    return false;
}
