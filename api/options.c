#include "api/options.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

mr_status mr_options_add(mr_options *o, const char *name, const char *value, mr_error *err)
{
    const mr_option_pair pair = {mr_arena_string(&o->arena, name),
                                 mr_arena_string(&o->arena, value ? value : "")};
    if (!pair.name || !pair.value ||
        !mr_arena_grow(&o->arena, (void *)&o->items, o->count, sizeof pair))
        return mr_no_memory(err);
    o->items[o->count++] = pair;
    return MR_OK;
}

void mr_options_clear(mr_options *o)
{
    mr_residents_stop(&o->residents);
    for (size_t side = 0; side < MR_COUNT(o->arrays); side++)
        if (o->arrays[side])
            mr_tensor_map_free(o->arrays[side]);
    mr_arena_free(&o->arena);
    *o = (mr_options){0};
}

const char *mr_option_at(const mr_options *o, const char *option, size_t index)
{
    for (size_t i = 0; i < o->count; i++)
        if (strcmp(o->items[i].name, option) == 0 && index-- == 0)
            return o->items[i].value;
    return NULL;
}

const char *mr_option(const mr_options *o, const char *option)
{
    return mr_option_at(o, option, 0);
}

bool mr_option_given(const mr_options *o, const char *option)
{
    return mr_option(o, option) != NULL;
}

mr_status mr_option_values(mr_strings *out, mr_options *o, const char *option, mr_error *err)
{
    const char **values = (const char **)mr_arena_alloc(&o->arena, o->count + 1, sizeof *values);
    if (!values)
        return mr_no_memory(err);
    *out = (mr_strings){values, 0};
    while ((values[out->count] = mr_option_at(o, option, out->count)))
        out->count++;
    return MR_OK;
}

mr_status mr_option_int(int64_t *out, const mr_options *o, const char *option, int64_t min,
                        int64_t max, mr_error *err)
{
    const char *text = mr_option(o, option);
    if (!text)
        return MR_OK;
    char *end;
    errno = 0;
    const int64_t value = strtoll(text, &end, 10);
    if (*end || errno || value < min || value > max)
        return mr_fail(err, MR_INVALID,
                       "--%s needs a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                       option, min, max, text);
    *out = value;
    return MR_OK;
}

mr_status mr_option_real(double *out, const mr_options *o, const char *option, mr_error *err)
{
    const char *text = mr_option(o, option);
    if (!text)
        return MR_OK;
    char *end;
    const double value = strtod(text, &end);
    if (*end || !isfinite(value) || value < 0)
        return mr_fail(err, MR_INVALID, "--%s needs a number of 0 or more, not '%s'", option, text);
    *out = value;
    return MR_OK;
}

mr_status mr_options_exclusive(const mr_options *o, const char *one, const char *other,
                               mr_error *err)
{
    if (mr_option_given(o, one) && mr_option_given(o, other))
        return mr_fail(err, MR_INVALID, "--%s and --%s do not go together", one, other);
    return MR_OK;
}
