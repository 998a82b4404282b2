/* Reading protobuf from a stream without holding it. A message is a span of the stream: its large
 * and nested fields are walked where they lie, and protobuf-c unpacks the small ones. */
#ifndef MR_IMPORT_ONNX_WIRE_H
#define MR_IMPORT_ONNX_WIRE_H

#include <protobuf-c/protobuf-c.h>

#include "engine/graph/graph.h"

/* A set of field numbers below 32. */
#define MR_FIELD(number) ((uint32_t)1 << (number))

typedef enum mr_wire_type {
    MR_WIRE_VARINT = 0,
    MR_WIRE_FIXED64 = 1,
    MR_WIRE_BYTES = 2,
    MR_WIRE_FIXED32 = 5
} mr_wire_type;

/* An open protobuf file. Every function that takes one reports to its `err`. */
typedef struct mr_proto {
    mr_stream *stream;
    mr_error *err;
    mr_span window_span;
    uint8_t window[4096];
    mr_text gathered; /* the small fields of the message last unpacked */
    mr_arena unpacked;
} mr_proto;

/* A walk over the fields of a message:
 *
 *     mr_wire wire = mr_wire_start(proto, message);
 *     while (mr_wire_next(&wire))
 *         ...
 *     return wire.status;
 */
typedef struct mr_wire {
    mr_proto *proto;
    int64_t at;
    int64_t end;
    mr_status status;
    uint32_t number; /* of the current field */
    mr_wire_type type;
    uint64_t value; /* unless the type is MR_WIRE_BYTES */
    mr_span body;   /* if it is */
    mr_span whole;  /* the field with its tag */
} mr_wire;

/* A walk over the values of a repeated number, be they packed, unpacked or both. */
typedef struct mr_numbers {
    mr_wire wire; /* has the value and the status */
    uint32_t number;
    mr_wire_type type;
    int64_t packed_at;
    int64_t packed_end;
} mr_numbers;

/* Borrows the stream, and gives the span of the outermost message. */
mr_span mr_proto_open(mr_proto *proto, mr_stream *stream, mr_error *err);
void mr_proto_close(mr_proto *proto);

mr_status mr_proto_read(void *out, mr_proto *proto, mr_span span);

/* Unpacks those fields that `type` describes. `out` is the address of a pointer to the generated
 * struct, which holds until the next call. */
mr_status mr_proto_unpack(void *out, mr_proto *proto, const ProtobufCMessageDescriptor *type,
                          mr_span message);

/* The body of a field that may stand once at most; its offset is 0 if there is none. Parsers
 * disagree on what a second one means, so that is refused. */
mr_status mr_proto_find(mr_span *out, mr_proto *proto, mr_span message, uint32_t number);

/* How often a string or message field stands. */
mr_status mr_proto_count(size_t *out, mr_proto *proto, mr_span message, uint32_t number);

/* An unpacked string as a name (base/name.h). NULL when out of memory. */
const char *mr_proto_name(mr_arena *arena, ProtobufCBinaryData bytes);

mr_wire mr_wire_start(mr_proto *proto, mr_span message);
bool mr_wire_next(mr_wire *wire);

/* Goes on to the next string or message with that number. */
bool mr_wire_seek(mr_wire *wire, uint32_t number);

mr_numbers mr_numbers_start(mr_proto *proto, mr_span message, uint32_t number, mr_wire_type type);
bool mr_numbers_next(mr_numbers *numbers);

#endif
