/* `value` is for people's queries. `exact` is what is read back wherever `value` could lose
 * something: floats as their bits, a string as its bytes, and several strings each after its
 * length as a little-endian uint32. */
#include "repo/attribute.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/name.h"
#include "repo/handle.h"
#include "repo/type_text.h"

typedef struct decimal {
    char text[32];
} decimal;

/* The fewest digits that give the float back, so that `value = 0.1` finds 0.1f. */
static decimal shortest(float number)
{
    decimal result;
    for (int digits = 6; digits <= 9; digits++) {
        (void)snprintf(result.text, sizeof result.text, "%.*g", digits, (double)number);
        if (strtof(result.text, NULL) == number)
            break;
    }
    return result;
}

static void add_float(mr_text *out, float number)
{
    if (isnan(number)) {
        mr_text_add(out, "null");
    } else if (isinf(number)) {
        mr_text_add(out, number < 0 ? "-9e999" : "9e999");
    } else {
        decimal digits = shortest(number);
        char *comma = strchr(digits.text, ','); /* the host program may have set a locale */
        if (comma)
            *comma = '.';
        mr_text_add(out, digits.text);
        if (!strpbrk(digits.text, ".e"))
            mr_text_add(out, ".0");
    }
}

static bool add_string(mr_attr_columns *out, const mr_bytes *string)
{
    const uint32_t size = (uint32_t)string->size;
    const char *readable = mr_name_from_bytes(&out->arena, string->bytes, string->size);
    if (!readable)
        return false;
    mr_text_add_json_string(&out->text, readable);
    mr_text_append(&out->bytes, &size, sizeof size);
    mr_text_append(&out->bytes, string->bytes, string->size);
    return true;
}

static bool encode_list(mr_attr_columns *out, const mr_attr *attr)
{
    mr_text_add(&out->text, "[");
    for (size_t i = 0; i < attr->count; i++) {
        if (i > 0)
            mr_text_add(&out->text, ",");
        if (attr->type == MR_ATTR_INTS)
            mr_text_format(&out->text, "%" PRId64, attr->ints[i]);
        else if (attr->type == MR_ATTR_FLOATS)
            add_float(&out->text, attr->floats[i]);
        else if (!add_string(out, &attr->strings[i]))
            return false;
    }
    mr_text_add(&out->text, "]");
    out->value = mr_string(mr_text_string(&out->text));
    if (attr->type == MR_ATTR_FLOATS)
        out->exact = mr_blob(attr->floats, attr->count * sizeof(float));
    else if (attr->type == MR_ATTR_STRINGS)
        out->exact = mr_blob(out->bytes.bytes, out->bytes.size);
    return true;
}

mr_status mr_attr_encode(mr_attr_columns *out, const mr_graph *graph, const mr_attr *attr,
                         mr_error *err)
{
    mr_text_clear(&out->text);
    mr_text_clear(&out->bytes);
    mr_arena_reset(&out->arena);
    out->value = out->exact = mr_null();
    bool whole = true;
    switch (attr->type) {
    case MR_ATTR_INT:
        out->value = mr_int(attr->ints[0]);
        break;
    case MR_ATTR_FLOAT:
        out->value = mr_real(strtod(shortest(attr->floats[0]).text, NULL));
        out->exact = mr_blob(attr->floats, sizeof(float));
        break;
    case MR_ATTR_STRING:
        out->exact = mr_blob(attr->strings->bytes, attr->strings->size);
        out->value = mr_string(mr_name_from_bytes(&out->arena, out->exact.bytes, out->exact.size));
        whole = out->value.type == SQLITE_TEXT;
        break;
    case MR_ATTR_OPAQUE:
        out->exact = mr_blob(attr->strings->bytes, attr->strings->size);
        break;
    case MR_ATTR_INTS:
    case MR_ATTR_FLOATS:
    case MR_ATTR_STRINGS:
        whole = encode_list(out, attr);
        break;
    case MR_ATTR_ARRAY:
    case MR_ATTR_TYPE:
        mr_text_add_type(&out->text, graph, attr->array);
        out->value = mr_string(mr_text_string(&out->text));
        break;
    case MR_ATTR_BLOCK:
        break;
    }
    return whole && !out->text.failed && !out->bytes.failed ? MR_OK : mr_no_memory(err);
}

void mr_attr_columns_free(mr_attr_columns *columns)
{
    mr_text_free(&columns->text);
    mr_text_free(&columns->bytes);
    mr_arena_free(&columns->arena);
}

/* Takes "7" as well as "[7,8]". */
static mr_status decode_ints(mr_attr *attr, mr_arena *arena, const char *text, mr_error *err)
{
    size_t room = 1;
    for (const char *at = text; *at; at++)
        room += *at == ',';
    int64_t *ints = mr_arena_alloc(arena, room, sizeof *ints);
    if (!ints)
        return mr_no_memory(err);
    attr->ints = ints;
    for (text += *text == '['; *text && *text != ']';) {
        char *end = NULL;
        errno = 0;
        const int64_t number = strtoll(text, &end, 10);
        if (end == text || errno != 0 || attr->count == room)
            return mr_odd_rows(err, "attributes");
        ints[attr->count++] = number;
        text = end + (*end == ',');
    }
    return MR_OK;
}

static mr_status append_string(mr_attr *attr, mr_arena *arena, const void *bytes, size_t size,
                               mr_error *err)
{
    mr_bytes *strings = (mr_bytes *)attr->strings;
    const char *copy = mr_arena_copy(arena, bytes, size);
    if (!copy || !mr_arena_grow(arena, &strings, attr->count, sizeof *strings))
        return mr_no_memory(err);
    strings[attr->count++] = (mr_bytes){copy, size};
    attr->strings = strings;
    return MR_OK;
}

static mr_status decode_strings(mr_attr *attr, mr_arena *arena, const char *bytes, size_t left,
                                mr_error *err)
{
    while (left > 0) {
        uint32_t size = 0;
        if (left >= sizeof size)
            memcpy(&size, bytes, sizeof size);
        const size_t whole = sizeof size + size;
        if (whole > left)
            return mr_odd_rows(err, "attributes");
        MR_TRY(append_string(attr, arena, bytes + sizeof size, size, err));
        bytes += whole;
        left -= whole;
    }
    return MR_OK;
}

mr_status mr_attr_decode(mr_attr *attr, mr_arena *arena, mr_query *row, int column, mr_error *err)
{
    size_t size = 0;
    const void *exact = mr_column_blob(&size, row, column);
    switch (attr->type) {
    case MR_ATTR_INT:
    case MR_ATTR_INTS:
        MR_TRY(decode_ints(attr, arena, mr_column_text(row, column + 1), err));
        break;
    case MR_ATTR_FLOAT:
    case MR_ATTR_FLOATS:
        attr->count = size / sizeof(float);
        attr->floats = mr_arena_copy(arena, exact, size);
        if (!attr->floats)
            return mr_no_memory(err);
        break;
    case MR_ATTR_STRINGS:
        return decode_strings(attr, arena, exact, size, err);
    default:
        return append_string(attr, arena, exact, size, err);
    }
    const bool single = attr->type == MR_ATTR_INT || attr->type == MR_ATTR_FLOAT;
    return single && attr->count != 1 ? mr_odd_rows(err, "attributes") : MR_OK;
}
