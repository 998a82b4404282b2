/* Results for programs: the one object that --json prints. */
#include <math.h>
#include <string.h>

#include "base/name.h"
#include "cli/cli.h"

void cli_json_set(cli *c, const char *key, json_t *value)
{
    if (!c->json)
        json_decref(value);
    else if (json_object_set_new(c->json, key, value) != 0)
        c->out_of_memory = true;
}

void cli_json_append(cli *c, const char *key, json_t *value)
{
    if (!c->json) {
        json_decref(value);
        return;
    }
    if (!json_object_get(c->json, key))
        cli_json_set(c, key, json_array());
    if (json_array_append_new(json_object_get(c->json, key), value) != 0)
        c->out_of_memory = true;
}

json_t *cli_json_string(const char *text)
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

json_t *cli_json_real(double value)
{
    if (isfinite(value))
        return json_real(value);
    return json_string(isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}
