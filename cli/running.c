#include "cli/running.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_THREADS = 1024
};

mr_status cli_seed(uint64_t *seed, const cli *c, mr_error *err)
{
    int64_t given = (int64_t)*seed;
    MR_TRY(cli_exclusive(c, "inputs", "seed", err));
    MR_TRY(cli_int(&given, c, "seed", 0, INT64_MAX, err));
    *seed = (uint64_t)given;
    return MR_OK;
}

mr_status cli_stepping(mr_stepping *out, cli *c, mr_error *err)
{
    *out = (mr_stepping){0};
    MR_TRY(cli_int(&out->steps, c, "steps", 1, INT32_MAX - 1, err));
    return cli_values(&out->state, c, "state", err);
}

mr_status cli_tolerance(mr_tolerance *out, const cli *c, mr_error *err)
{
    *out = (mr_tolerance){.has_rtol = cli_has(c, "rtol"), .has_atol = cli_has(c, "atol")};
    const char *kind = cli_value(c, "tolerance");
    const char *precision = cli_value(c, "precision");
    const bool has_bounds = out->has_rtol || out->has_atol;
    if (precision && (out->precision = mr_precision_named(precision)) == MR_DTYPE_UNKNOWN)
        return mr_fail(err, MR_INVALID, "--precision needs float32, float16 or bfloat16, not '%s'",
                       precision);
    if (kind ? strcmp(kind, "measured") == 0 : precision && !has_bounds)
        out->kind = MR_TOLERANCE_MEASURED;
    else if (kind && strcmp(kind, "fixed") == 0)
        out->kind = MR_TOLERANCE_FIXED;
    else if (kind)
        return mr_fail(err, MR_INVALID, "--tolerance needs fixed or measured, not '%s'", kind);
    if (out->kind == MR_TOLERANCE_MEASURED && has_bounds)
        return mr_fail(err, MR_INVALID, "--tolerance measured takes no --rtol or --atol");
    MR_TRY(cli_real(&out->rtol, c, "rtol", err));
    return cli_real(&out->atol, c, "atol", err);
}

/* "512M", "1.5 GB" and "2GiB". Without the i, a unit is a power of 1000. */
static mr_status read_size(int64_t *out, const char *text, mr_error *err)
{
    static const char units[] = "KMGT";
    char *end = NULL;
    double size = strtod(text, &end);
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    const bool binary = unit && end[1] == 'i';
    for (const char *u = units; unit && u <= unit; u++)
        size *= binary ? 1024 : 1000;
    end += (unit != NULL) + binary;
    end += toupper((unsigned char)*end) == 'B';
    if (*end || !(size >= 1 && size < 0x1p62))
        return mr_fail(err, MR_INVALID, "--max-memory needs a size such as 512M or 2G, not '%s'",
                       text);
    *out = (int64_t)size;
    return MR_OK;
}

mr_status cli_executor(mr_executor *out, cli *c, mr_error *err)
{
    int64_t threads = 0;
    *out = (mr_executor){.outputs_path = cli_value(c, "outputs")};
    MR_TRY(cli_exclusive(c, "runner", "outputs", err));
    MR_TRY(cli_exclusive(c, "emulate", "outputs", err));
    MR_TRY(cli_exclusive(c, "emulate", "runner", err));
    MR_TRY(cli_exclusive(c, "runtime", "outputs", err));
    MR_TRY(cli_exclusive(c, "emulate", "runtime", err));
    MR_TRY(cli_exclusive(c, "emulate", "unverified", err));
    MR_TRY(cli_exclusive(c, "emulate", "profile", err));
    MR_TRY(cli_runner(&out->runner, c, err));
    MR_TRY(cli_int(&threads, c, "threads", 1, MAX_THREADS, err));

    if (cli_has(c, "max-memory"))
        MR_TRY(read_size(&out->session.memory_limit_bytes, cli_value(c, "max-memory"), err));
    out->session.timeout_seconds = out->runner.timeout_seconds;
    out->session.threads = (int)threads;
    out->session.profile = cli_has(c, "profile");
    if (cli_has(c, "emulate"))
        out->mode = MR_ENGINE_EMULATED;
    if (cli_has(c, "unverified"))
        out->mode = MR_ENGINE_UNVERIFIED;
    return MR_OK;
}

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
