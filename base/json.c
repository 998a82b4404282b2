#include "base/json.h"

#include <math.h>
#include <string.h>

#include "base/name.h"

json_t *mr_json_string(const char *text)
{
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    if (string)
        return string;
    mr_arena arena = {0};
    string = json_string(mr_name_from_bytes(&arena, text, strlen(text)));
    mr_arena_free(&arena);
    return string;
}

json_t *mr_json_real(double value)
{
    if (isfinite(value))
        return json_real(value);
    return json_string(isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}
