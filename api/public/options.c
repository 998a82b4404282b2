/* Options, as callers of the C API make them. */
#include <stdlib.h>
#include <string.h>

#include "api/options.h"
#include "verify/arrays/ndarray.h"

mr_status mr_options_new(mr_options **out, mr_error *err)
{
    *out = calloc(1, sizeof **out);
    return *out ? MR_OK : mr_no_memory(err);
}

void mr_options_free(mr_options *options)
{
    if (options)
        mr_options_clear(options);
    free(options);
}

mr_status mr_options_add_arrays(mr_options *options, const char *name, const mr_ndarrays *arrays,
                                mr_error *err)
{
    const mr_side side = strcmp(name, "inputs") == 0 ? MR_INPUTS : MR_OUTPUTS;
    if (side == MR_OUTPUTS && strcmp(name, "outputs") != 0)
        return mr_fail(err, MR_INVALID, "option '%s' takes no arrays", name);
    if (mr_option_given(options, name))
        return mr_fail(err, MR_INVALID, "option '%s' takes one value", name);
    mr_tensor_map *map = mr_arena_alloc(&options->arena, 1, sizeof *map);
    if (!map)
        return mr_no_memory(err);
    mr_status status = mr_ndarrays_to_map(map, arrays, err);
    if (status == MR_OK)
        status = mr_options_add(options, name, "arrays in memory", err);
    if (status == MR_OK)
        options->arrays[side] = map;
    else
        mr_tensor_map_free(map);
    return status;
}

mr_status mr_options_add_runtime(mr_options *options, const char *name,
                                 mr_runtime_callback *runtime, void *context, mr_error *err)
{
    MR_TRY(mr_options_add(options, "runtime", name, err));
    options->function = (mr_function_runner){runtime, context};
    return MR_OK;
}

void mr_options_on_notice(mr_options *options, mr_notice_callback *callback, void *context)
{
    options->own_observer = (mr_observer){.notice = callback, .context = context};
}
