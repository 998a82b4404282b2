#include "verify/report/caption.h"

#include <stdio.h>
#include <string.h>

#include "base/name.h"

typedef struct glyph {
    size_t size;
    int columns;
} glyph;

/* Whatever takes three bytes may be wide, and whatever is not printable is spelled \xNN. */
static glyph glyph_at(const char *at)
{
    const size_t size = mr_utf8_length(at, strnlen(at, 4));
    if (size == 0 || (unsigned char)*at < ' ' || *at == '\x7f')
        return (glyph){1, 4};
    return (glyph){size, size >= 3 ? 2 : 1};
}

/* Moves past as many characters as fit in `room` columns. */
static const char *advance(const char *at, int room)
{
    for (; *at && glyph_at(at).columns <= room; at += glyph_at(at).size)
        room -= glyph_at(at).columns;
    return at;
}

mr_caption mr_caption_of(const char *name, int most_columns)
{
    mr_caption caption = {0};
    size_t columns = 0;
    for (const char *at = name; *at; at += glyph_at(at).size)
        columns += (size_t)glyph_at(at).columns;
    if (columns <= (size_t)most_columns) {
        snprintf(caption.text, sizeof caption.text, "%s", name);
        caption.columns = (int)columns;
        return caption;
    }
    const int head = most_columns / 3;
    const char *tail = name;
    for (; columns > (size_t)(most_columns - head - 1); tail += glyph_at(tail).size)
        columns -= (size_t)glyph_at(tail).columns;
    snprintf(caption.text, sizeof caption.text, "%.*s…%s", (int)(advance(name, head) - name), name,
             tail);
    caption.columns = most_columns;
    return caption;
}
