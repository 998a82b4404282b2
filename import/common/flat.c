#include "import/common/flat.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/name.h"

enum {
    MIN_BUDGET_BYTES = 32 << 20,
    BUDGET_PER_BYTE = 64
};

mr_flat mr_flat_open(mr_stream *stream, mr_error *err)
{
    const int64_t size = mr_min(stream->size_bytes, INT32_MAX);
    return (mr_flat){stream, MIN_BUDGET_BYTES + BUDGET_PER_BYTE * size, MR_OK, err};
}

mr_status mr_flat_fail(mr_flat *flat, mr_status status, const char *format, ...)
{
    if (flat->status == MR_OK) {
        va_list args;
        va_start(args, format);
        vsnprintf(flat->err->message, sizeof flat->err->message, format, args);
        va_end(args);
        flat->status = status;
    }
    return flat->status;
}

static bool holds(mr_flat *flat, int64_t at, int64_t size)
{
    if (!mr_within(at, size, flat->stream->size_bytes))
        mr_flat_fail(flat, MR_INVALID,
                     "it is damaged or cut short: it refers to %" PRId64 " bytes at %" PRId64
                     ", but has %" PRId64,
                     size, at, flat->stream->size_bytes);
    return flat->status == MR_OK;
}

bool mr_flat_spend(mr_flat *flat, int64_t bytes)
{
    if (flat->status == MR_OK && (flat->budget_bytes -= bytes) < 0)
        mr_flat_fail(flat, MR_LIMIT, "its shared parts stand for over %d times its size",
                     BUDGET_PER_BYTE);
    return flat->status == MR_OK;
}

void mr_flat_read(void *out, mr_flat *flat, int64_t at, size_t size)
{
    if (size > 0 && holds(flat, at, (int64_t)size) && mr_flat_spend(flat, (int64_t)size))
        flat->status = mr_stream_read(out, flat->stream, at, size, flat->err);
    if (size > 0 && flat->status != MR_OK)
        memset(out, 0, size);
}

static uint64_t read_unsigned(mr_flat *flat, int64_t at, size_t size)
{
    uint64_t bits = 0;
    mr_flat_read(&bits, flat, at, size);
    return bits;
}

int64_t mr_flat_signed(mr_flat *flat, int64_t at, size_t size)
{
    const uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return (int64_t)((read_unsigned(flat, at, size) ^ sign) - sign);
}

static int64_t follow(mr_flat *flat, int64_t at)
{
    const int64_t target = at + (int64_t)read_unsigned(flat, at, 4);
    return holds(flat, target, 4) ? target : 0;
}

int64_t mr_flat_root(mr_flat *flat)
{
    return follow(flat, 0);
}

static int64_t vtable_of(mr_flat *flat, int64_t table)
{
    return table - mr_flat_signed(flat, table, 4);
}

int mr_flat_slot_count(mr_flat *flat, int64_t table)
{
    return table ? (int)read_unsigned(flat, vtable_of(flat, table), 2) / 2 - 2 : 0;
}

int64_t mr_flat_field(mr_flat *flat, int64_t table, int slot)
{
    if (slot >= mr_flat_slot_count(flat, table))
        return 0;
    const uint64_t offset = read_unsigned(flat, vtable_of(flat, table) + 4 + 2 * (int64_t)slot, 2);
    return offset ? table + (int64_t)offset : 0;
}

int64_t mr_flat_int(mr_flat *flat, int64_t table, int slot, size_t size, int64_t otherwise)
{
    const int64_t field = mr_flat_field(flat, table, slot);
    return field ? mr_flat_signed(flat, field, size) : otherwise;
}

int64_t mr_flat_child(mr_flat *flat, int64_t table, int slot)
{
    const int64_t field = mr_flat_field(flat, table, slot);
    return field ? follow(flat, field) : 0;
}

mr_flat_vector mr_flat_list(mr_flat *flat, int64_t table, int slot, size_t item_bytes)
{
    const int64_t at = mr_flat_child(flat, table, slot);
    const int64_t count = at ? (int64_t)read_unsigned(flat, at, 4) : 0;
    if (!at || !holds(flat, at + 4, count * (int64_t)item_bytes))
        return (mr_flat_vector){0};
    if (count <= INT32_MAX)
        return (mr_flat_vector){at + 4, count};
    mr_flat_fail(flat, MR_INVALID, "it is damaged: a list is longer than a FlatBuffer can be");
    return (mr_flat_vector){0};
}

int64_t mr_flat_table_at(mr_flat *flat, mr_flat_vector tables, int64_t index, const char *what)
{
    if (index >= 0 && index < tables.count)
        return follow(flat, tables.at + 4 * index);
    mr_flat_fail(flat, MR_INVALID, "there is no %s %" PRId64 "; the file has %" PRId64, what, index,
                 tables.count);
    return 0;
}

int64_t mr_flat_int_at(mr_flat *flat, mr_flat_vector ints, int64_t index)
{
    return index >= 0 && index < ints.count ? mr_flat_signed(flat, ints.at + 4 * index, 4) : -1;
}

void *mr_flat_allocate(mr_flat *flat, mr_arena *arena, int64_t count, size_t item_bytes)
{
    if (!mr_flat_spend(flat, count * (int64_t)item_bytes))
        return NULL;
    void *memory = mr_arena_alloc(arena, (size_t)count, item_bytes);
    if (!memory)
        mr_flat_fail(flat, MR_NO_MEMORY, "out of memory");
    return memory;
}

const char *mr_flat_name(mr_flat *flat, mr_arena *arena, int64_t table, int slot)
{
    const mr_flat_vector string = mr_flat_list(flat, table, slot, 1);
    char *bytes = mr_flat_allocate(flat, arena, string.count, 1);
    if (!bytes)
        return "";
    mr_flat_read(bytes, flat, string.at, (size_t)string.count);
    const char *name = mr_name_from_bytes(arena, bytes, (size_t)string.count);
    if (!name)
        mr_flat_fail(flat, MR_NO_MEMORY, "out of memory");
    return flat->status == MR_OK ? name : "";
}
