#include "cli/running.h"

const char *cli_samples(cli *c, int64_t count, bool has_state)
{
    return has_state ? cli_count(c, count, "step", "steps")
                     : cli_count(c, count, "sample", "samples");
}

json_t *cli_json_shape(const mr_shape *shape)
{
    json_t *dims = json_array();
    for (int axis = 0; axis < shape->rank; axis++) {
        if (json_array_append_new(dims, json_integer(shape->dims[axis])) != 0) {
            json_decref(dims);
            return NULL;
        }
    }
    return dims;
}
