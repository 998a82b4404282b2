#include "import/onnx/encode.h"

#include "base/name.h"
#include "base/varint.h"
#include "import/onnx/fields.h"
#include "import/onnx/wire.h"

/* With neither memory nor a stream, it stands for its own size_bytes as a varint. */
typedef struct mr_splice {
    size_t at;
    mr_weight bytes;
} splice;

static void put(mr_encoder *e, const void *bytes, size_t size)
{
    if (size > 0)
        mr_text_append(&e->bytes, bytes, size);
    e->size_bytes += (int64_t)size;
}

static void put_varint(mr_encoder *e, uint64_t value)
{
    const mr_varint v = mr_varint_of(value);
    put(e, v.bytes, v.size);
}

static void put_tag(mr_encoder *e, uint32_t number, mr_wire_type type)
{
    put_varint(e, (uint64_t)number << 3 | type);
}

static void add_splice(mr_encoder *e, const mr_weight *bytes)
{
    if (mr_arena_grow(&e->arena, &e->splices, e->splice_count, sizeof(splice)))
        e->splices[e->splice_count++] = (splice){e->bytes.size, *bytes};
    else
        e->bytes.failed = true;
}

void mr_encode_int(mr_encoder *e, uint32_t number, int64_t value)
{
    put_tag(e, number, MR_WIRE_VARINT);
    put_varint(e, (uint64_t)value);
}

void mr_encode_float(mr_encoder *e, uint32_t number, const float *value)
{
    put_tag(e, number, MR_WIRE_FIXED32);
    put(e, value, sizeof *value);
}

void mr_encode_bytes(mr_encoder *e, uint32_t number, const void *bytes, size_t size)
{
    put_tag(e, number, MR_WIRE_BYTES);
    put_varint(e, size);
    put(e, bytes, size);
}

void mr_encode_name(mr_encoder *e, uint32_t number, const char *name)
{
    mr_text bytes = {0};
    mr_name_to_bytes(&bytes, name);
    mr_encode_bytes(e, number, bytes.bytes, bytes.size);
    e->bytes.failed |= bytes.failed;
    mr_text_free(&bytes);
}

void mr_encode_verbatim(mr_encoder *e, const mr_weight *weight)
{
    if (weight->size_bytes > 0)
        add_splice(e, weight);
    e->size_bytes += weight->size_bytes;
}

void mr_encode_weight(mr_encoder *e, uint32_t number, const mr_weight *weight)
{
    put_tag(e, number, MR_WIRE_BYTES);
    put_varint(e, (uint64_t)weight->size_bytes);
    mr_encode_verbatim(e, weight);
}

size_t mr_encode_begin(mr_encoder *e, uint32_t number)
{
    put_tag(e, number, MR_WIRE_BYTES);
    add_splice(e, &(mr_weight){.offset = e->size_bytes});
    return e->splice_count - 1;
}

void mr_encode_end(mr_encoder *e, size_t message)
{
    if (e->bytes.failed)
        return;
    mr_weight *length = &e->splices[message].bytes;
    length->size_bytes = e->size_bytes - length->offset;
    e->size_bytes += (int64_t)mr_varint_of((uint64_t)length->size_bytes).size;
}

void mr_encode_tensor_head(mr_encoder *e, const char *name, const mr_array *type)
{
    for (int i = 0; i < type->shape.rank; i++)
        mr_encode_int(e, TENSOR_DIMS, type->shape.dims[i]);
    mr_encode_int(e, TENSOR_DTYPE, type->dtype);
    if (name)
        mr_encode_name(e, TENSOR_NAME, name);
}

static mr_status write_weight(mr_output *output, const mr_weight *weight, mr_error *err)
{
    if (weight->memory)
        return mr_output_write(output, weight->memory, (size_t)weight->size_bytes, err);
    return mr_output_copy(output, weight->stream, weight->offset, weight->size_bytes, err);
}

mr_status mr_encoder_write(mr_output *output, const mr_encoder *e, mr_error *err)
{
    MR_TRY(mr_text_status(&e->bytes, err));
    const char *bytes = mr_text_string(&e->bytes);
    size_t done = 0;
    for (size_t i = 0; i < e->splice_count; i++) {
        const splice *s = &e->splices[i];
        MR_TRY(mr_output_write(output, bytes + done, s->at - done, err));
        done = s->at;
        const mr_varint length = mr_varint_of((uint64_t)s->bytes.size_bytes);
        if (s->bytes.memory || s->bytes.stream)
            MR_TRY(write_weight(output, &s->bytes, err));
        else
            MR_TRY(mr_output_write(output, length.bytes, length.size, err));
    }
    return mr_output_write(output, bytes + done, e->bytes.size - done, err);
}

void mr_encoder_free(mr_encoder *e)
{
    mr_text_free(&e->bytes);
    mr_arena_free(&e->arena);
    *e = (mr_encoder){0};
}
