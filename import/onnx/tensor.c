/* A tensor's data may be raw, in a typed list, in another file, or sparse. Each becomes a weight
 * in the one canonical form, and is copied only if the file does not hold it in that form. */
#include "import/onnx/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "engine/graph/convert.h"
#include "gen/onnx.pb-c.h"
#include "import/onnx/fields.h"

enum {
    MAX_DENSIFIED_BYTES = 1 << 30
};

/* The list that holds a type when it is not raw, and the bytes that each entry stands for. */
typedef struct typed_list {
    uint32_t number;
    mr_wire_type type;
    int64_t width;
} typed_list;

static typed_list list_for(mr_dtype dtype)
{
    const int64_t width = mr_max(mr_dtype_bits(dtype) / 8, 1);
    switch (dtype) {
    case MR_F32:
    case MR_COMPLEX64:
        return (typed_list){TENSOR_FLOATS, MR_WIRE_FIXED32, 4};
    case MR_F64:
    case MR_COMPLEX128:
        return (typed_list){TENSOR_DOUBLES, MR_WIRE_FIXED64, 8};
    case MR_I64:
        return (typed_list){TENSOR_INT64S, MR_WIRE_VARINT, width};
    case MR_U32:
    case MR_U64:
        return (typed_list){TENSOR_UINT64S, MR_WIRE_VARINT, width};
    default: /* narrow floats as bit patterns, and 4- and 2-bit types a byte at a time */
        return (typed_list){TENSOR_INT32S, MR_WIRE_VARINT, width};
    }
}

static mr_status read_dims(mr_shape *out, mr_proto *proto, mr_span message, uint32_t number)
{
    *out = (mr_shape){0};
    mr_numbers dims = mr_numbers_start(proto, message, number, MR_WIRE_VARINT);
    while (mr_numbers_next(&dims)) {
        const int64_t dim = (int64_t)dims.wire.value;
        if (out->rank == MR_MAX_RANK)
            return mr_fail(proto->err, MR_LIMIT, "its rank is past the limit of %d", MR_MAX_RANK);
        if (dim < 0)
            return mr_fail(proto->err, MR_INVALID, "it has the negative dimension %" PRId64, dim);
        out->dims[out->rank++] = dim;
    }
    return dims.wire.status;
}

static mr_status wrong_size(const mr_onnx_tensor *tensor, int64_t found, int64_t needed,
                            const char *unit, mr_error *err)
{
    return mr_fail(err, MR_INVALID, "it has %" PRId64 " %s of data, but %s needs %" PRId64, found,
                   unit, mr_array_label(&tensor->type).text, needed);
}

static mr_status decode_list(mr_onnx_tensor *tensor, mr_onnx_tensors *from, mr_span message,
                             typed_list list)
{
    mr_proto *proto = from->proto;
    const bool six_bits = mr_dtype_in(tensor->type.dtype, MR_FLOAT6S);
    const int64_t needed =
        six_bits ? mr_shape_count(&tensor->type.shape) : tensor->weight.size_bytes / list.width;
    /* An entry takes a byte at least, so a shape alone cannot ask for memory. */
    const int64_t room = mr_min(needed, message.size);
    uint8_t *data = mr_arena_alloc(from->arena, (size_t)room, (size_t)list.width);
    if (!data)
        return mr_no_memory(proto->err);
    int64_t count = 0;
    mr_numbers numbers = mr_numbers_start(proto, message, list.number, list.type);
    for (; mr_numbers_next(&numbers); count++) {
        const uint64_t bits = numbers.wire.value;
        const uint64_t value = tensor->type.dtype == MR_BOOL ? bits != 0 : bits;
        if (count < room)
            memcpy(data + count * list.width, &value, (size_t)list.width);
    }
    MR_TRY(numbers.wire.status);
    if (count != needed)
        return wrong_size(tensor, count, needed, "values", proto->err);
    if (six_bits)
        mr_pack_elements(data, tensor->type.dtype, count);
    tensor->weight.memory = data;
    return MR_OK;
}

static mr_status read_inline(mr_onnx_tensor *tensor, mr_onnx_tensors *from, mr_span message)
{
    mr_proto *proto = from->proto;
    const typed_list list = list_for(tensor->type.dtype);
    const int64_t size_bytes = tensor->weight.size_bytes;
    mr_span raw = {0, 0};
    mr_span packed = {0, 0};
    int64_t pieces = 0;
    mr_wire wire = mr_wire_start(proto, message);
    while (mr_wire_next(&wire)) {
        if (wire.number == TENSOR_SEGMENT)
            return mr_fail(proto->err, MR_UNSUPPORTED, "tensors in segments are not supported");
        if (wire.number == TENSOR_RAW)
            raw = wire.body;
        if (wire.number == list.number && pieces++ == 0)
            packed = wire.body;
    }
    MR_TRY(wire.status);

    /* One packed run of floats is the same bytes as raw data. */
    if (raw.size == 0 && pieces == 1 && list.type != MR_WIRE_VARINT && packed.size == size_bytes)
        raw = packed;
    if (raw.size == 0)
        return decode_list(tensor, from, message, list);
    if (raw.size != size_bytes)
        return wrong_size(tensor, raw.size, size_bytes, "bytes", proto->err);
    tensor->weight.stream = proto->stream;
    tensor->weight.offset = raw.offset;
    return MR_OK;
}

/* The values of a repeated string field, laid out as a weight. */
static mr_status read_strings(mr_weight *out, int64_t *count, mr_onnx_tensors *from,
                              mr_span message, uint32_t number)
{
    mr_proto *proto = from->proto;
    size_t size = 0;
    mr_wire wire = mr_wire_start(proto, message);
    for (*count = 0; mr_wire_seek(&wire, number); ++*count) {
        if (wire.body.size > UINT32_MAX)
            return mr_fail(proto->err, MR_LIMIT, "a string is longer than 4 GB");
        size += sizeof(uint32_t) + (size_t)wire.body.size;
    }
    MR_TRY(wire.status);
    uint8_t *data = mr_arena_alloc(from->arena, size, 1);
    if (!data)
        return mr_no_memory(proto->err);
    *out = (mr_weight){.size_bytes = (int64_t)size, .memory = data};

    for (wire = mr_wire_start(proto, message); mr_wire_seek(&wire, number);) {
        const uint32_t length = (uint32_t)wire.body.size;
        if (sizeof length + length > size)
            return mr_fail(proto->err, MR_IO, "the file changed while it was being read");
        data = mempcpy(data, &length, sizeof length);
        MR_TRY(mr_proto_read(data, proto, wire.body));
        data += length;
        size -= sizeof length + length;
    }
    return wire.status;
}

static mr_status read_decimal(int64_t *out, const char *key, const char *text, mr_error *err)
{
    *out = 0;
    for (const char *digit = text; *digit; digit++)
        if (*digit < '0' || *digit > '9' || !mr_mul(out, *out, 10) ||
            !mr_add(out, *out, *digit - '0'))
            return mr_fail(err, MR_INVALID, "external data has the %s '%s', which is not a size",
                           key, text);
    return MR_OK;
}

mr_status mr_onnx_read_external(mr_onnx_external *out, mr_proto *proto, mr_arena *arena,
                                mr_span message)
{
    *out = (mr_onnx_external){0};
    MrOnnx__Tensor *tensor = NULL;
    MR_TRY(mr_proto_unpack(&tensor, proto, &mr_onnx__tensor__descriptor, message));
    if (tensor->location != LOCATION_EXTERNAL)
        return MR_OK;

    const char *location = "";
    mr_wire wire = mr_wire_start(proto, message);
    while (mr_wire_seek(&wire, TENSOR_EXTERNAL)) {
        MrOnnx__Entry *entry = NULL;
        MR_TRY(mr_proto_unpack(&entry, proto, &mr_onnx__entry__descriptor, wire.body));
        const char *key = mr_proto_name(&proto->unpacked, entry->key);
        const char *value = mr_proto_name(arena, entry->value);
        if (!key || !value)
            return mr_no_memory(proto->err);
        if (strcmp(key, "location") == 0)
            location = value;
        else if (strcmp(key, "offset") == 0)
            MR_TRY(read_decimal(&out->offset, key, value, proto->err));
        else if (strcmp(key, "length") == 0)
            MR_TRY(read_decimal(&out->length, key, value, proto->err));
    }
    MR_TRY(wire.status);
    return mr_data_location(&out->location, arena, location, proto->err);
}

static mr_status read_from_file(mr_onnx_tensor *tensor, mr_onnx_tensors *from, mr_span message)
{
    mr_error *err = from->proto->err;
    mr_weight *weight = &tensor->weight;
    mr_onnx_external external;
    if (!from->files)
        return mr_fail(err, MR_UNSUPPORTED, "its data is in another file");
    MR_TRY(mr_onnx_read_external(&external, from->proto, from->arena, message));
    if (!external.location)
        return mr_fail(err, MR_IO, "the file changed while it was being read");
    if (external.length != 0 && external.length != weight->size_bytes)
        return wrong_size(tensor, external.length, weight->size_bytes, "bytes", err);
    MR_TRY(mr_data_open(&weight->stream, from->files, external.location, err));
    if (!mr_within(external.offset, weight->size_bytes, weight->stream->size_bytes))
        return mr_fail(err, MR_INVALID,
                       "external data '%s' is truncated or the wrong file: it has %" PRId64
                       " bytes, but the tensor needs %" PRId64 " at offset %" PRId64,
                       external.location, weight->stream->size_bytes, weight->size_bytes,
                       external.offset);
    weight->offset = external.offset;
    return MR_OK;
}

static mr_status read_data(mr_onnx_tensor *out, mr_onnx_tensors *from, mr_span message,
                           int32_t dtype, bool external)
{
    mr_error *err = from->proto->err;
    if (dtype <= 0)
        return mr_fail(err, MR_INVALID, "it has no element type");
    if (dtype >= MR_DTYPE_COUNT)
        return mr_fail(err, MR_UNSUPPORTED, "element type %" PRId32 " is not supported", dtype);
    out->type.dtype = (mr_dtype)dtype;
    MR_TRY(read_dims(&out->type.shape, from->proto, message, TENSOR_DIMS));

    const int64_t needed = mr_shape_count(&out->type.shape);
    out->weight.size_bytes = dtype == MR_STRING ? 0 : mr_array_bytes(&out->type);
    if (needed < 0 || out->weight.size_bytes < 0)
        return mr_fail(err, MR_LIMIT, "%s is too large", mr_array_label(&out->type).text);
    if (dtype != MR_STRING)
        return external ? read_from_file(out, from, message) : read_inline(out, from, message);
    int64_t count = 0;
    MR_TRY(read_strings(&out->weight, &count, from, message, TENSOR_STRINGS));
    return count == needed ? MR_OK : wrong_size(out, count, needed, "strings", err);
}

static mr_status name_failure(const mr_onnx_tensor *tensor, mr_status status, mr_error *err)
{
    if (status == MR_OK)
        return MR_OK;
    return *tensor->name ? mr_fail_in(err, status, "tensor '%s'", tensor->name) : status;
}

mr_status mr_onnx_read_tensor(mr_onnx_tensor *out, mr_onnx_tensors *from, mr_span message)
{
    MrOnnx__Tensor *head = NULL;
    MR_TRY(mr_proto_unpack(&head, from->proto, &mr_onnx__tensor__descriptor, message));
    *out = (mr_onnx_tensor){.name = mr_proto_name(from->arena, head->name)};
    if (!out->name)
        return mr_no_memory(from->proto->err);
    const bool external = head->location == LOCATION_EXTERNAL;
    const mr_status status = read_data(out, from, message, head->dtype, external);
    return name_failure(out, status, from->proto->err);
}

/* An index is either one number into the flattened tensor, or one for each dimension. */
static mr_status flat_index(int64_t *out, const mr_onnx_tensor *indices, int64_t entry,
                            const mr_shape *shape, mr_error *err)
{
    const mr_shape flat = {1, {mr_shape_count(shape)}};
    const mr_shape *bounds = indices->type.shape.rank == 1 ? &flat : shape;
    const size_t size = (size_t)bounds->rank * sizeof(int64_t);
    int64_t index[MR_MAX_RANK];
    MR_TRY(mr_weight_read(index, &indices->weight, entry * (int64_t)size, size, err));
    *out = 0;
    for (int i = 0; i < bounds->rank; i++) {
        if (index[i] < 0 || index[i] >= bounds->dims[i] || flat.dims[0] == 0)
            return mr_fail(err, MR_INVALID, "the sparse index %" PRId64 " is out of range",
                           index[i]);
        *out = *out * bounds->dims[i] + index[i];
    }
    return MR_OK;
}

static bool indices_fit(const mr_array *indices, int64_t count, int rank)
{
    const mr_shape *shape = &indices->shape;
    return indices->dtype == MR_I64 && shape->dims[0] == count &&
           (shape->rank == 1 || (shape->rank == 2 && shape->dims[1] == rank));
}

/* `tensor` comes in as the list of values and leaves as the whole. */
static mr_status densify(mr_onnx_tensor *tensor, mr_onnx_tensors *from, mr_span message)
{
    mr_error *err = from->proto->err;
    const mr_onnx_tensor values = *tensor;
    const int64_t count = mr_shape_count(&values.type.shape);
    if (mr_dtype_in(values.type.dtype, MR_PACKED | MR_ONLY(MR_STRING)))
        return mr_fail(err, MR_UNSUPPORTED, "sparse tensors of %s are not supported",
                       mr_dtype_name(values.type.dtype));
    MR_TRY(read_dims(&tensor->type.shape, from->proto, message, SPARSE_DIMS));
    const int64_t size_bytes = mr_array_bytes(&tensor->type);
    if (size_bytes < 0 || size_bytes > MAX_DENSIFIED_BYTES - from->densified_bytes)
        return mr_fail(err, MR_LIMIT, "sparse tensors are past the limit of 1 GiB when made dense");
    from->densified_bytes += size_bytes;

    mr_span span;
    mr_onnx_tensor indices = {0};
    MR_TRY(mr_proto_find(&span, from->proto, message, SPARSE_INDICES));
    if (count > 0)
        MR_TRY(mr_onnx_read_tensor(&indices, from, span));
    if (count > 0 && !indices_fit(&indices.type, count, tensor->type.shape.rank))
        return mr_fail(err, MR_INVALID, "its sparse indices do not fit its values");

    uint8_t *data = mr_arena_alloc(from->arena, (size_t)size_bytes, 1);
    if (!data)
        return mr_no_memory(err);
    const int64_t width = (int64_t)mr_dtype_size(values.type.dtype);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = 0;
        MR_TRY(flat_index(&index, &indices, i, &tensor->type.shape, err));
        MR_TRY(mr_weight_read(data + index * width, &values.weight, i * width, (size_t)width, err));
    }
    tensor->weight = (mr_weight){.size_bytes = size_bytes, .memory = data};
    return MR_OK;
}

mr_status mr_onnx_read_sparse(mr_onnx_tensor *out, mr_onnx_tensors *from, mr_span message)
{
    mr_span values;
    MR_TRY(mr_proto_find(&values, from->proto, message, SPARSE_VALUES));
    MR_TRY(mr_onnx_read_tensor(out, from, values));
    return name_failure(out, densify(out, from, message), from->proto->err);
}
