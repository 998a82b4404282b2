/* Unsigned LEB128, as protobuf, version digests and remotes use it. All three formats are fixed. */
#ifndef MR_BASE_VARINT_H
#define MR_BASE_VARINT_H

#include <stddef.h>
#include <stdint.h>

typedef struct mr_varint {
    uint8_t bytes[10];
    size_t size;
} mr_varint;

static inline mr_varint mr_varint_of(uint64_t value)
{
    mr_varint v = {{0}, 0};
    for (; value >= 0x80; value >>= 7)
        v.bytes[v.size++] = (uint8_t)(value | 0x80);
    v.bytes[v.size++] = (uint8_t)value;
    return v;
}

#endif
