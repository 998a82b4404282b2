/* Results for programs: the one object that --json prints. */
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
