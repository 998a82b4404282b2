/* From options to the structs that jobs take. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "api/options.h"

enum {
    MAX_THREADS = 1024,
    MAX_JOBS = 1024
};

/* Reads "1,3,224,224". Brackets and "1x3x224x224" are understood too. */
static bool parse_dims(mr_shape *out, const char *text)
{
    const char *at = text + strspn(text, "[( ");
    for (out->rank = 0; *at >= '0' && *at <= '9' && out->rank < MR_MAX_RANK;) {
        char *end;
        errno = 0;
        out->dims[out->rank++] = strtoll(at, &end, 10);
        if (errno)
            return false;
        at = end + (*end == ',' || *end == 'x');
        at += strspn(at, " ");
    }
    return at[strspn(at, "]) ")] == '\0';
}

static mr_status parse_binding(mr_binding *out, mr_options *o, const char *text, bool is_shape,
                               mr_error *err)
{
    const char *equals = strrchr(text, '=');
    *out = (mr_binding){.is_shape = is_shape};
    if (!equals || equals == text || !parse_dims(&out->shape, equals + 1) ||
        (!is_shape && out->shape.rank != 1))
        return mr_fail(err, MR_INVALID, "%s, not '%s'",
                       is_shape ? "--shape needs an input's name and sizes, as in x=1,3,224,224"
                                : "--dim needs a name and a size, as in batch=1",
                       text);
    out->name = mr_arena_copy(&o->arena, text, (size_t)(equals - text));
    return out->name ? MR_OK : mr_no_memory(err);
}

mr_status mr_options_load(mr_load_options *out, mr_options *o, mr_error *err)
{
    mr_binding *bindings = mr_arena_alloc(&o->arena, o->count, sizeof *bindings);
    if (!bindings)
        return mr_no_memory(err);
    size_t count = 0;
    const char *text;
    for (size_t i = 0; (text = mr_option_at(o, "dim", i)); i++)
        MR_TRY(parse_binding(&bindings[count++], o, text, false, err));
    for (size_t i = 0; (text = mr_option_at(o, "shape", i)); i++)
        MR_TRY(parse_binding(&bindings[count++], o, text, true, err));
    *out = (mr_load_options){mr_option(o, "target"), bindings, count, o->observer,
                             mr_option(o, "signature")};
    return MR_OK;
}

static mr_status read_io(mr_runner *out, const mr_options *o, mr_error *err)
{
    static const char *const forms[] = {
        [MR_IO_NPZ] = "npz", [MR_IO_PB] = "pb", [MR_IO_RAW] = "raw"};
    const char *form = mr_option(o, "io");
    if (!form)
        return MR_OK;
    if (!mr_option_given(o, "runner"))
        return mr_fail(err, MR_INVALID, "--io goes with --runner");
    for (size_t i = 0; i < MR_COUNT(forms); i++) {
        if (strcmp(form, forms[i]) == 0) {
            out->io = (mr_io)i;
            return MR_OK;
        }
    }
    return mr_fail(err, MR_INVALID, "--io is npz, pb or raw, not '%s'", form);
}

mr_status mr_options_runner(mr_runner *out, mr_options *o, mr_error *err)
{
    *out = (mr_runner){.command = mr_option(o, "runner"),
                       .timeout_seconds = MR_RUNNER_TIMEOUT_SECONDS};
    MR_TRY(mr_options_exclusive(o, "runner", "runtime", err));
    MR_TRY(mr_option_real(&out->timeout_seconds, o, "timeout", err));
    MR_TRY(read_io(out, o, err));
    if (o->function.call) {
        out->command = mr_option(o, "runtime");
        out->function = o->function;
    } else if (mr_option_given(o, "runtime")) {
        MR_TRY(mr_adapter_find(&out->adapter, mr_option(o, "runtime"), err));
        out->command = out->adapter->name;
    }
    if (mr_option_given(o, "resident") && (!out->command || o->function.call))
        return mr_fail(err, MR_INVALID, "--resident goes with --runner");
    if (out->adapter || mr_option_given(o, "resident"))
        out->residents = &o->residents;

    MR_TRY(mr_option_values(&out->options, o, "runtime-option", err));
    if (out->options.count > 0 && !out->residents)
        return mr_fail(err, MR_INVALID, "--runtime-option goes with --runtime or --resident");
    for (size_t i = 0; i < out->options.count; i++)
        if (!strchr(out->options.items[i], '='))
            return mr_fail(err, MR_INVALID, "--runtime-option takes KEY=VALUE, not '%s'",
                           out->options.items[i]);
    return MR_OK;
}

mr_status mr_options_seed(uint64_t *seed, const mr_options *o, mr_error *err)
{
    int64_t given = (int64_t)*seed;
    MR_TRY(mr_options_exclusive(o, "inputs", "seed", err));
    MR_TRY(mr_option_int(&given, o, "seed", 0, INT64_MAX, err));
    *seed = (uint64_t)given;
    return MR_OK;
}

mr_status mr_options_stepping(mr_stepping *out, mr_options *o, mr_error *err)
{
    *out = (mr_stepping){0};
    MR_TRY(mr_option_int(&out->steps, o, "steps", 1, INT32_MAX - 1, err));
    return mr_option_values(&out->state, o, "state", err);
}

mr_status mr_options_tolerance(mr_tolerance *out, const mr_options *o, mr_error *err)
{
    *out = (mr_tolerance){.has_rtol = mr_option_given(o, "rtol"),
                          .has_atol = mr_option_given(o, "atol")};
    const char *kind = mr_option(o, "tolerance");
    const char *precision = mr_option(o, "precision");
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
    MR_TRY(mr_option_real(&out->rtol, o, "rtol", err));
    return mr_option_real(&out->atol, o, "atol", err);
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

mr_status mr_options_executor(mr_executor *out, mr_options *o, mr_error *err)
{
    int64_t threads = 0;
    *out = (mr_executor){.outputs_path = mr_option(o, "outputs"), .outputs = o->arrays[MR_OUTPUTS]};
    MR_TRY(mr_options_exclusive(o, "runner", "outputs", err));
    MR_TRY(mr_options_exclusive(o, "emulate", "outputs", err));
    MR_TRY(mr_options_exclusive(o, "emulate", "runner", err));
    MR_TRY(mr_options_exclusive(o, "runtime", "outputs", err));
    MR_TRY(mr_options_exclusive(o, "emulate", "runtime", err));
    MR_TRY(mr_options_exclusive(o, "emulate", "unverified", err));
    MR_TRY(mr_options_exclusive(o, "emulate", "profile", err));
    MR_TRY(mr_options_runner(&out->runner, o, err));
    MR_TRY(mr_option_int(&threads, o, "threads", 1, MAX_THREADS, err));

    if (mr_option_given(o, "max-memory"))
        MR_TRY(read_size(&out->session.memory_limit_bytes, mr_option(o, "max-memory"), err));
    out->session.timeout_seconds = out->runner.timeout_seconds;
    out->session.threads = (int)threads;
    out->session.profile = mr_option_given(o, "profile");
    if (mr_option_given(o, "emulate"))
        out->mode = MR_ENGINE_EMULATED;
    if (mr_option_given(o, "unverified"))
        out->mode = MR_ENGINE_UNVERIFIED;
    return MR_OK;
}

mr_status mr_options_record(mr_record_options *out, mr_executor *executor, mr_options *o,
                            mr_error *err)
{
    *out = (mr_record_options){.name = mr_option(o, "case"),
                               .inputs_path = mr_option(o, "inputs"),
                               .inputs = o->arrays[MR_INPUTS],
                               .seeded = mr_option_given(o, "seed"),
                               .layers = mr_option_given(o, "layers"),
                               .observer = o->observer};
    MR_TRY(mr_options_seed(&out->seed, o, err));
    MR_TRY(mr_options_stepping(&out->stepping, o, err));
    MR_TRY(mr_options_tolerance(&out->tolerance, o, err));
    return mr_options_executor(executor, o, err);
}

mr_status mr_options_compare(mr_case_options *out, const mr_options *o, mr_error *err)
{
    *out = (mr_case_options){.exact = mr_option_given(o, "exact"), .observer = o->observer};
    MR_TRY(mr_options_exclusive(o, "exact", "tolerance", err));
    MR_TRY(mr_options_exclusive(o, "exact", "precision", err));
    MR_TRY(mr_options_exclusive(o, "exact", "rtol", err));
    MR_TRY(mr_options_exclusive(o, "exact", "atol", err));
    return mr_options_tolerance(&out->tolerance, o, err);
}

static mr_status read_shard(mr_verify_options *out, const char *text, mr_error *err)
{
    char *end = NULL;
    const long index = strtol(text, &end, 10);
    const long count = *end == '/' ? strtol(end + 1, &end, 10) : 0;
    if (*end || index < 1 || index > count)
        return mr_fail(err, MR_INVALID, "--shard needs I/N with I from 1 to N, as in 2/4, not '%s'",
                       text);
    out->shard_index = (size_t)index - 1;
    out->shard_count = (size_t)count;
    return MR_OK;
}

mr_status mr_options_verify(mr_verify_options *out, mr_options *o, mr_error *err)
{
    int64_t jobs = 1;
    MR_TRY(mr_option_int(&jobs, o, "jobs", 1, MAX_JOBS, err));
    *out = (mr_verify_options){.case_name = mr_option(o, "case"),
                               .suite = {.jobs = (int)jobs, .target = mr_option(o, "target")},
                               .junit_path = mr_option(o, "junit"),
                               .inputs_path = mr_option(o, "inputs"),
                               .inputs = o->arrays[MR_INPUTS],
                               .seeded = mr_option_given(o, "seed")};
    MR_TRY(mr_options_seed(&out->seed, o, err));
    MR_TRY(mr_options_stepping(&out->stepping, o, err));
    MR_TRY(mr_options_load(&out->load, o, err));
    MR_TRY(mr_options_compare(&out->suite.compare, o, err));
    MR_TRY(mr_options_executor(&out->executor, o, err));
    return mr_option_given(o, "shard") ? read_shard(out, mr_option(o, "shard"), err) : MR_OK;
}
