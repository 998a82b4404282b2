#include "base/csv.h"

#include <string.h>

bool mr_csv_is_formula(const char *text)
{
    const char first = text[strspn(text, " ")];
    return first && strchr("=+-@\t\r\n", first);
}

void mr_csv_add_text(mr_text *line, const char *text, bool read_back)
{
    /* The last two bytes start the no-break spaces in UTF-8. */
    const bool quoted = strpbrk(text, "\",;\t\r\n") || (read_back && strpbrk(text, "| \xc2\xe2"));
    mr_text_add(line, quoted ? "\"" : "");
    mr_text_add(line, mr_csv_is_formula(text + (read_back ? strspn(text, "'") : 0)) ? "'" : "");
    for (; *text; text++)
        mr_text_append(line, *text == '"' ? "\"\"" : text, *text == '"' ? 2 : 1);
    mr_text_add(line, quoted ? "\"" : "");
}
