#include "base/name.h"

#include <string.h>

size_t mr_utf8_length(const char *bytes, size_t size)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (size == 0)
        return 0;
    const uint8_t lead = (uint8_t)bytes[0];
    if (lead < 0x80)
        return 1;
    const size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || length == 0 || length > size)
        return 0;
    uint32_t code = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (((uint8_t)bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | ((uint8_t)bytes[i] & 0x3fU);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

static int hex_digit(char c)
{
    return c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool starts_escape(const char *bytes, size_t size)
{
    return size >= 4 && bytes[0] == '\\' && bytes[1] == 'x' && hex_digit(bytes[2]) >= 0 &&
           hex_digit(bytes[3]) >= 0;
}

/* A backslash is escaped only where it would be read as the start of an escape. */
static bool breaks_name(const char *bytes, size_t size)
{
    return bytes[0] == '\0' || starts_escape(bytes, size);
}

static bool steers_terminal(const char *bytes, size_t size)
{
    (void)size; /* the character is known to be whole */
    const uint8_t *b = (const uint8_t *)bytes;
    const bool control = b[0] < 0x20 || b[0] == 0x7f || (b[0] == 0xc2 && b[1] < 0xa0);
    /* U+2028 to U+202E and U+2066 to U+2069: separators, and changes of writing direction. */
    const bool reorders = b[0] == 0xe2 && ((b[1] == 0x80 && b[2] >= 0xa8 && b[2] <= 0xae) ||
                                           (b[1] == 0x81 && b[2] >= 0xa6 && b[2] <= 0xa9));
    return control || reorders;
}

typedef bool unwanted_test(const char *bytes, size_t size);

/* How many bytes from the start need no escape. */
static size_t plain_length(const char *bytes, size_t size, unwanted_test *unwanted)
{
    size_t at = 0;
    while (at < size) {
        const size_t length = mr_utf8_length(bytes + at, size - at);
        if (length == 0 || unwanted(bytes + at, size - at))
            break;
        at += length;
    }
    return at;
}

static void add_escaped(mr_text *out, const char *bytes, size_t size, unwanted_test *unwanted)
{
    for (size_t at = 0; at < size;) {
        const size_t plain = plain_length(bytes + at, size - at, unwanted);
        mr_text_append(out, bytes + at, plain);
        at += plain;
        if (at < size)
            mr_text_format(out, "\\x%02x", (uint8_t)bytes[at++]);
    }
}

const char *mr_name_from_bytes(mr_arena *arena, const void *bytes, size_t size)
{
    if (plain_length(bytes, size, breaks_name) == size)
        return mr_arena_copy(arena, bytes, size);
    mr_text text = {0};
    add_escaped(&text, bytes, size, breaks_name);
    const char *name = text.failed ? NULL : mr_arena_copy(arena, text.bytes, text.size);
    mr_text_free(&text);
    return name;
}

void mr_name_to_bytes(mr_text *out, const char *name)
{
    const size_t size = strlen(name);
    size_t plain_from = 0;
    for (size_t at = 0; at < size; at++) {
        if (!starts_escape(name + at, size - at))
            continue;
        const uint8_t byte = (uint8_t)(hex_digit(name[at + 2]) * 16 + hex_digit(name[at + 3]));
        mr_text_append(out, name + plain_from, at - plain_from);
        mr_text_append(out, &byte, 1);
        plain_from = at + 4;
    }
    mr_text_append(out, name + plain_from, size - plain_from);
}

void mr_name_add_printable(mr_text *out, const char *bytes, size_t size)
{
    add_escaped(out, bytes, size, steers_terminal);
}
