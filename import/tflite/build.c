#include "import/tflite/build.h"

#include <string.h>

#include "base/checked.h"
#include "import/tflite/schema.h"

enum {
    VECTOR_ALIGNMENT = 16 /* what TFLite asks of weights */
};

typedef struct shift {
    int64_t at;
    size_t size;
} shift;

void mr_fields_set(mr_fields *fields, int slot, size_t size, int64_t value)
{
    fields->sizes[slot] = (uint8_t)size;
    fields->values[slot] = value;
}

void mr_fields_refer(mr_fields *fields, unsigned slots)
{
    for (int slot = 0; slot < MR_BUILD_MAX_SLOTS; slot++)
        if (slots & MR_SLOT(slot))
            mr_fields_set(fields, slot, 4, 0);
}

static int64_t end_of(const mr_flat_builder *builder)
{
    return (int64_t)builder->bytes.size;
}

static void add_zeros(mr_flat_builder *builder, int64_t count)
{
    static const char zeros[4096];
    for (; count > 0 && !builder->bytes.failed; count -= (int64_t)sizeof zeros)
        mr_text_append(&builder->bytes, zeros, (size_t)mr_min(count, sizeof zeros));
}

/* Pads so that the end will be aligned after `lead` more bytes. */
static void align(mr_flat_builder *builder, int64_t lead, int64_t alignment)
{
    add_zeros(builder, (alignment - (end_of(builder) + lead) % alignment) % alignment);
}

static int64_t add_value(mr_flat_builder *builder, size_t size, int64_t value)
{
    align(builder, 0, (int64_t)size);
    const int64_t at = end_of(builder);
    mr_text_append(&builder->bytes, &value, size);
    return at;
}

void mr_build_put(mr_flat_builder *builder, int64_t at, size_t size, int64_t value)
{
    if (mr_within(at, (int64_t)size, end_of(builder)))
        memcpy(builder->bytes.bytes + at, &value, size);
}

void mr_build_begin(mr_flat_builder *builder, const char identifier[4])
{
    add_value(builder, 4, 0);
    mr_text_append(&builder->bytes, identifier, 4);
}

void mr_build_table(mr_flat_builder *builder, int64_t from, mr_fields *fields)
{
    int64_t count = MR_BUILD_MAX_SLOTS;
    while (count > 0 && fields->sizes[count - 1] == 0)
        count--;
    const int64_t vtable = add_value(builder, 2, 4 + 2 * count);
    add_zeros(builder, 2 + 2 * count);
    const int64_t table = add_value(builder, 4, 0);
    for (int64_t slot = 0; slot < count; slot++) {
        if (fields->sizes[slot] == 0)
            continue;
        fields->at[slot] = add_value(builder, fields->sizes[slot], fields->values[slot]);
        mr_build_put(builder, vtable + 4 + 2 * slot, 2, fields->at[slot] - table);
    }
    mr_build_put(builder, vtable + 2, 2, end_of(builder) - table);
    mr_build_put(builder, table, 4, table - vtable);
    mr_build_put(builder, from, 4, table - from);
}

int64_t mr_build_vector(mr_flat_builder *builder, int64_t from, const void *items, int64_t count,
                        size_t item_bytes)
{
    align(builder, 4, item_bytes == 4 ? 4 : VECTOR_ALIGNMENT);
    const int64_t vector = add_value(builder, 4, count);
    mr_build_put(builder, from, 4, vector - from);
    if (items)
        mr_text_append(&builder->bytes, items, (size_t)count * item_bytes);
    else
        add_zeros(builder, count * (int64_t)item_bytes);
    return vector + 4;
}

void mr_build_string(mr_flat_builder *builder, int64_t from, const char *bytes, size_t size)
{
    mr_build_vector(builder, from, bytes, (int64_t)size, 1);
    add_zeros(builder, 1);
}

void mr_build_code(mr_flat_builder *builder, int64_t from, const mr_tfl_code_entry *entry)
{
    mr_fields fields = {0};
    mr_fields_set(&fields, MR_CODE_OLD, 1, mr_min(entry->code, MR_TFL_LAST_OLD_CODE));
    mr_fields_set(&fields, MR_CODE_VERSION, 4, entry->version);
    mr_fields_set(&fields, MR_CODE_BUILTIN, 4, entry->code);
    mr_fields_refer(&fields, entry->custom ? MR_SLOT(MR_CODE_CUSTOM) : 0);
    mr_build_table(builder, from, &fields);
    if (entry->custom)
        mr_build_string(builder, fields.at[MR_CODE_CUSTOM], entry->custom, strlen(entry->custom));
}

int64_t mr_build_buffer(mr_flat_builder *builder, int64_t from, int64_t size)
{
    mr_fields fields = {0};
    mr_fields_refer(&fields, size > 0 ? MR_SLOT(MR_BUFFER_DATA) : 0);
    mr_build_table(builder, from, &fields);
    return size > 0 ? mr_build_vector(builder, fields.at[MR_BUFFER_DATA], NULL, size, 1) : 0;
}

void mr_build_shift(mr_flat_builder *builder, int64_t at, size_t size)
{
    mr_text_append(&builder->shifts, &(shift){at, size}, sizeof(shift));
}

void mr_build_refer_to_old(mr_flat_builder *builder, int64_t from, int64_t position)
{
    mr_build_put(builder, from, 4, position - from);
    mr_build_shift(builder, from, 4);
}

mr_status mr_build_finish(mr_flat_builder *builder, mr_error *err)
{
    align(builder, 0, MR_BUILD_ALIGNMENT);
    MR_TRY(mr_text_status(&builder->bytes, err));
    MR_TRY(mr_text_status(&builder->shifts, err));
    bool fits = end_of(builder) <= INT32_MAX;
    for (size_t done = 0; done < builder->shifts.size; done += sizeof(shift)) {
        shift next;
        uint64_t value = 0;
        memcpy(&next, builder->shifts.bytes + done, sizeof next);
        memcpy(&value, builder->bytes.bytes + next.at, next.size);
        value += builder->bytes.size;
        fits = fits && (next.size == 8 || (int64_t)(uint32_t)value + next.at <= INT32_MAX);
        mr_build_put(builder, next.at, next.size, (int64_t)value);
    }
    return fits ? MR_OK : mr_fail(err, MR_LIMIT, "a FlatBuffer cannot be larger than 2 GB");
}

void mr_build_free(mr_flat_builder *builder)
{
    mr_text_free(&builder->bytes);
    mr_text_free(&builder->shifts);
}
