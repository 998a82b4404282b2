/* The protobuf wire format, read through a small window on a stream. */
#include "import/onnx/wire.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "base/name.h"

enum {
    MAX_VARINT_BYTES = 10,
    /* For the names and numbers of one message. Unpacking can take fifty times as much. */
    MAX_GATHERED_BYTES = 64 << 20,
    MAX_UNPACKED_BYTES = 192 << 20
};

mr_span mr_proto_open(mr_proto *proto, mr_stream *stream, mr_error *err)
{
    *proto = (mr_proto){.stream = stream, .err = err, .unpacked.limit_bytes = MAX_UNPACKED_BYTES};
    return (mr_span){0, stream->size_bytes};
}

void mr_proto_close(mr_proto *proto)
{
    mr_text_free(&proto->gathered);
    mr_arena_free(&proto->unpacked);
}

/* Makes a span no larger than the window readable. */
static inline mr_status look_at(const uint8_t **out, mr_proto *proto, int64_t offset, int64_t size)
{
    mr_span *window = &proto->window_span;
    if (!mr_within(offset - window->offset, size, window->size)) {
        const int64_t left = proto->stream->size_bytes - offset;
        const int64_t wanted = mr_max(size, mr_min(left, sizeof proto->window));
        window->size = 0;
        MR_TRY(mr_stream_read(proto->window, proto->stream, offset, (size_t)wanted, proto->err));
        *window = (mr_span){offset, wanted};
    }
    *out = proto->window + (offset - window->offset);
    return MR_OK;
}

mr_status mr_proto_read(void *out, mr_proto *proto, mr_span span)
{
    if (span.size > (int64_t)sizeof proto->window)
        return mr_stream_read(out, proto->stream, span.offset, (size_t)span.size, proto->err);
    if (span.size > 0) {
        const uint8_t *bytes = NULL;
        MR_TRY(look_at(&bytes, proto, span.offset, span.size));
        memcpy(out, bytes, (size_t)span.size);
    }
    return MR_OK;
}

static mr_status malformed(const mr_proto *proto, int64_t offset)
{
    return mr_fail(proto->err, MR_INVALID, "the file is damaged: bad protobuf at byte %" PRId64,
                   offset);
}

/* Something at `offset` runs past `end`, the end of its message. */
static mr_status overrun(const mr_proto *proto, int64_t offset, int64_t end)
{
    if (end != proto->stream->size_bytes)
        return malformed(proto, offset);
    return mr_fail(proto->err, MR_INVALID,
                   "the file is truncated: it ends after %" PRId64 " bytes, within a field", end);
}

static inline mr_status read_number(uint64_t *out, mr_proto *proto, int64_t *at, int64_t end,
                                    mr_wire_type type)
{
    const int64_t size = mr_min(end - *at, MAX_VARINT_BYTES);
    const uint8_t *bytes = NULL;
    MR_TRY(look_at(&bytes, proto, *at, size));
    uint64_t value = 0;
    if (type != MR_WIRE_VARINT) {
        const int64_t width = type == MR_WIRE_FIXED32 ? 4 : 8;
        if (size < width)
            return overrun(proto, *at, end);
        memcpy(&value, bytes, (size_t)width);
        *out = value;
        *at += width;
        return MR_OK;
    }
    for (int i = 0; i < size; i++) {
        value |= (uint64_t)(bytes[i] & 0x7f) << (7 * i);
        if (bytes[i] < 0x80) {
            *out = value;
            *at += i + 1;
            return MR_OK;
        }
    }
    return size == MAX_VARINT_BYTES ? malformed(proto, *at) : overrun(proto, *at, end);
}

static mr_status read_field(mr_wire *wire)
{
    const int64_t start = wire->at;
    uint64_t tag = 0;
    MR_TRY(read_number(&tag, wire->proto, &wire->at, wire->end, MR_WIRE_VARINT));
    const uint64_t type = tag & 7;
    if (tag < 8 || tag > UINT32_MAX || (type > MR_WIRE_BYTES && type != MR_WIRE_FIXED32))
        return malformed(wire->proto, start);
    wire->number = (uint32_t)(tag >> 3);
    wire->type = (mr_wire_type)type;
    MR_TRY(read_number(&wire->value, wire->proto, &wire->at, wire->end,
                       type == MR_WIRE_BYTES ? MR_WIRE_VARINT : wire->type));
    wire->body = (mr_span){wire->at, 0};
    if (type == MR_WIRE_BYTES) {
        if (wire->value > (uint64_t)(wire->end - wire->at))
            return overrun(wire->proto, start, wire->end);
        wire->body.size = (int64_t)wire->value;
        wire->at += wire->body.size;
    }
    wire->whole = (mr_span){start, wire->at - start};
    return MR_OK;
}

mr_wire mr_wire_start(mr_proto *proto, mr_span message)
{
    /* A span may have come back from a store. */
    if (!mr_within(message.offset, message.size, proto->stream->size_bytes))
        return (mr_wire){.proto = proto, .status = malformed(proto, message.offset)};
    return (mr_wire){.proto = proto, .at = message.offset, .end = message.offset + message.size};
}

bool mr_wire_next(mr_wire *wire)
{
    if (wire->status != MR_OK || wire->at == wire->end)
        return false;
    wire->status = read_field(wire);
    return wire->status == MR_OK;
}

bool mr_wire_seek(mr_wire *wire, uint32_t number)
{
    while (mr_wire_next(wire))
        if (wire->number == number && wire->type == MR_WIRE_BYTES)
            return true;
    return false;
}

mr_numbers mr_numbers_start(mr_proto *proto, mr_span message, uint32_t number, mr_wire_type type)
{
    return (mr_numbers){.wire = mr_wire_start(proto, message), .number = number, .type = type};
}

bool mr_numbers_next(mr_numbers *numbers)
{
    mr_wire *wire = &numbers->wire;
    while (numbers->packed_at == numbers->packed_end) {
        if (!mr_wire_next(wire))
            return false;
        if (wire->number != numbers->number)
            continue;
        if (wire->type == numbers->type)
            return true;
        numbers->packed_at = wire->body.offset;
        numbers->packed_end = wire->body.offset + wire->body.size;
    }
    wire->status = read_number(&wire->value, wire->proto, &numbers->packed_at, numbers->packed_end,
                               numbers->type);
    return wire->status == MR_OK;
}

mr_status mr_proto_find(mr_span *out, mr_proto *proto, mr_span message, uint32_t number)
{
    mr_wire wire = mr_wire_start(proto, message);
    *out = mr_wire_seek(&wire, number) ? wire.body : (mr_span){0, 0};
    if (mr_wire_seek(&wire, number))
        return mr_fail(proto->err, MR_INVALID,
                       "the file is damaged: field %" PRIu32 " is repeated at byte %" PRId64,
                       number, wire.whole.offset);
    return wire.status;
}

mr_status mr_proto_count(size_t *out, mr_proto *proto, mr_span message, uint32_t number)
{
    mr_wire wire = mr_wire_start(proto, message);
    for (*out = 0; mr_wire_seek(&wire, number);)
        ++*out;
    return wire.status;
}

static mr_status too_large(const mr_proto *proto, mr_span message)
{
    return mr_fail(proto->err, MR_LIMIT,
                   "the names in the message at byte %" PRId64 " are past the limit on their size",
                   message.offset);
}

static mr_status gather(mr_proto *proto, const ProtobufCMessageDescriptor *type, mr_span message)
{
    mr_text_clear(&proto->gathered);
    mr_wire wire = mr_wire_start(proto, message);
    while (mr_wire_next(&wire)) {
        if (!protobuf_c_message_descriptor_get_field(type, wire.number))
            continue;
        if (wire.whole.size > MAX_GATHERED_BYTES - (int64_t)proto->gathered.size)
            return too_large(proto, message);
        for (int64_t at = wire.whole.offset; at < wire.at; at += (int64_t)sizeof proto->window) {
            const int64_t size = mr_min(wire.at - at, sizeof proto->window);
            const uint8_t *bytes = NULL;
            MR_TRY(look_at(&bytes, proto, at, size));
            mr_text_append(&proto->gathered, bytes, (size_t)size);
        }
    }
    MR_TRY(wire.status);
    return mr_text_status(&proto->gathered, proto->err);
}

/* protobuf-c does not say why it failed, so the allocator remembers. */
typedef struct allocations {
    mr_arena *arena;
    bool failed;
} allocations;

static void *allocate(void *context, size_t size)
{
    allocations *from = context;
    void *memory = mr_arena_alloc(from->arena, size, 1);
    from->failed |= !memory;
    return memory;
}

static void keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

mr_status mr_proto_unpack(void *out, mr_proto *proto, const ProtobufCMessageDescriptor *type,
                          mr_span message)
{
    MR_TRY(gather(proto, type, message));
    mr_arena_reset(&proto->unpacked);
    allocations from = {.arena = &proto->unpacked};
    ProtobufCAllocator allocator = {allocate, keep, &from};
    const uint8_t *bytes = (const uint8_t *)mr_text_string(&proto->gathered);
    void *unpacked = protobuf_c_message_unpack(type, &allocator, proto->gathered.size, bytes);
    if (unpacked) {
        memcpy(out, (const void *)&unpacked, sizeof unpacked);
        return MR_OK;
    }
    if (!from.failed)
        return malformed(proto, message.offset);
    const bool capped = proto->unpacked.held_bytes > MAX_UNPACKED_BYTES / 4;
    return capped ? too_large(proto, message) : mr_no_memory(proto->err);
}

const char *mr_proto_name(mr_arena *arena, ProtobufCBinaryData bytes)
{
    return bytes.len ? mr_name_from_bytes(arena, bytes.data, bytes.len) : "";
}
