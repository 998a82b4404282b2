/* A sequence and an optional have the same fields, and are both called containers here. */
#include "import/onnx/pb.h"

#include <stdlib.h>

#include "gen/onnx.pb-c.h"
#include "import/onnx/encode.h"
#include "import/onnx/fields.h"
#include "import/onnx/tensor.h"

static mr_status read_dense(mr_array *out, const char **name, mr_onnx_tensors *from,
                            mr_span message)
{
    mr_error *err = from->proto->err;
    mr_onnx_tensor tensor;
    MR_TRY(mr_onnx_read_tensor(&tensor, from, message));
    if (tensor.type.dtype == MR_STRING)
        return mr_fail(err, MR_UNSUPPORTED, "it holds strings, not numbers");
    if (name)
        *name = tensor.name;
    MR_TRY(mr_array_new(out, tensor.type.dtype, &tensor.type.shape, err));
    return mr_weight_read(out->data, &tensor.weight, 0, (size_t)tensor.weight.size_bytes, err);
}

/* Bit n is set if the message has a string or message as field n, for n below 32. */
static mr_status list_fields(uint32_t *out, mr_proto *proto, mr_span message)
{
    mr_wire wire = mr_wire_start(proto, message);
    for (*out = 0; mr_wire_next(&wire);)
        if (wire.type == MR_WIRE_BYTES && wire.number < 32)
            *out |= MR_FIELD(wire.number);
    return wire.status;
}

static mr_status read_sequence(mr_array *out, mr_onnx_tensors *from, mr_span message)
{
    mr_proto *proto = from->proto;
    uint32_t fields = 0;
    size_t count = 0;
    MR_TRY(list_fields(&fields, proto, message));
    if (fields & (MR_FIELD(CONTAINER_LAST + 1) - MR_FIELD(CONTAINER_TENSOR + 1)))
        return mr_fail(proto->err, MR_UNSUPPORTED, "it holds other things than tensors");

    /* Room is made only for items that turn out to be tensors. */
    mr_wire wire = mr_wire_start(proto, message);
    for (mr_onnx_tensor item; mr_wire_seek(&wire, CONTAINER_TENSOR); count++)
        MR_TRY(mr_onnx_read_tensor(&item, from, wire.body));
    out->kind = MR_SEQUENCE;
    out->owned = true;
    out->items = calloc(count + 1, sizeof *out->items);
    if (!out->items)
        return mr_no_memory(proto->err);

    wire = mr_wire_start(proto, message);
    for (out->item_count = 0; count-- > 0 && mr_wire_seek(&wire, CONTAINER_TENSOR);) {
        mr_array *item = &out->items[out->item_count++];
        MR_TRY(read_dense(item, NULL, from, wire.body));
        out->dtype = out->items[0].dtype;
        if (item->dtype != out->dtype)
            return mr_fail(proto->err, MR_INVALID, "its tensors are of different types");
    }
    return wire.status;
}

static mr_status read_value(mr_array *out, const char **name, mr_onnx_tensors *from,
                            mr_span message, const mr_array *expected)
{
    mr_proto *proto = from->proto;
    uint32_t fields = 0;
    MR_TRY(list_fields(&fields, proto, message));
    const bool has_tensors = fields & MR_FIELD(CONTAINER_TENSOR);
    const bool surely_dense = fields & (MR_FIELD(TENSOR_NAME) | MR_FIELD(TENSOR_RAW));
    if (surely_dense || (!has_tensors && !expected->optional && expected->kind == MR_DENSE))
        return read_dense(out, name, from, message);

    MrOnnx__Container *head = NULL;
    MR_TRY(mr_proto_unpack(&head, proto, &mr_onnx__container__descriptor, message));
    *name = mr_proto_name(from->arena, head->name);
    if (!*name)
        return mr_no_memory(proto->err);
    out->dtype = expected->dtype;
    const bool bare_sequence =
        expected->kind == MR_SEQUENCE && (has_tensors || head->holds == CONTAINER_HOLDS_TENSOR);
    if (!expected->optional || bare_sequence)
        return read_sequence(out, from, message);
    if ((fields & ~MR_FIELD(CONTAINER_NAME)) == 0) {
        out->kind = MR_NOTHING;
        return MR_OK;
    }
    mr_span inner;
    MR_TRY(
        mr_proto_find(&inner, proto, message, has_tensors ? CONTAINER_TENSOR : CONTAINER_SEQUENCE));
    if (inner.offset == 0 || (!has_tensors && expected->kind != MR_SEQUENCE))
        return mr_fail(proto->err, MR_INVALID,
                       "it holds an optional of another kind than expected");
    return has_tensors ? read_dense(out, NULL, from, inner) : read_sequence(out, from, inner);
}

mr_status mr_pb_read(mr_array *out, const char **name, mr_arena *arena, mr_stream *stream,
                     const mr_array *expected, mr_error *err)
{
    mr_proto proto;
    mr_onnx_tensors from = {.proto = &proto, .arena = arena};
    *out = mr_array_unknown();
    const mr_status status =
        read_value(out, name, &from, mr_proto_open(&proto, stream, err), expected);
    mr_proto_close(&proto);
    out->optional = expected->optional && (out->kind == expected->kind || out->kind == MR_NOTHING);
    if (status != MR_OK)
        mr_array_free(out);
    return status;
}

static void encode_value(mr_encoder *out, const char *name, const mr_array *array, bool optional);

static void encode_item(mr_encoder *out, const mr_array *item)
{
    const size_t message =
        mr_encode_begin(out, item->kind == MR_SEQUENCE ? CONTAINER_SEQUENCE : CONTAINER_TENSOR);
    encode_value(out, NULL, item, false);
    mr_encode_end(out, message);
}

static void encode_value(mr_encoder *out, const char *name, const mr_array *array, bool optional)
{
    if (array->kind == MR_DENSE && !optional) {
        mr_encode_tensor_head(out, name, array);
        mr_encode_weight(out, TENSOR_RAW,
                         &(mr_weight){mr_array_bytes(array), .memory = array->data});
        return;
    }
    if (name)
        mr_encode_name(out, CONTAINER_NAME, name);
    if (array->kind == MR_NOTHING)
        return;
    const bool holds_sequence = optional && array->kind == MR_SEQUENCE;
    mr_encode_int(out, CONTAINER_HOLDS,
                  holds_sequence ? CONTAINER_HOLDS_SEQUENCE : CONTAINER_HOLDS_TENSOR);
    if (optional)
        encode_item(out, array);
    for (int64_t i = 0; !optional && i < array->item_count; i++)
        encode_item(out, &array->items[i]);
}

mr_status mr_pb_write(const char *path, const char *name, const mr_array *array, mr_error *err)
{
    mr_output *output = NULL;
    MR_TRY(mr_output_open(&output, path, err));
    mr_encoder encoder = {0};
    encode_value(&encoder, name, array, array->optional);
    const mr_status status = mr_encoder_write(output, &encoder, err);
    mr_encoder_free(&encoder);
    return mr_output_close(output, status, err);
}
