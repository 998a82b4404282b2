/* From operands and options to models. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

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

static mr_status parse_binding(mr_binding *out, cli *c, const char *text, bool is_shape,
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
    out->name = mr_arena_copy(&c->arena, text, (size_t)(equals - text));
    return out->name ? MR_OK : mr_no_memory(err);
}

mr_status cli_load_options(mr_load_options *out, cli *c, mr_error *err)
{
    mr_binding *bindings = mr_arena_alloc(&c->arena, c->given_count, sizeof *bindings);
    if (!bindings)
        return mr_no_memory(err);
    size_t count = 0;
    const char *text;
    for (size_t i = 0; (text = cli_value_at(c, "dim", i)); i++)
        MR_TRY(parse_binding(&bindings[count++], c, text, false, err));
    for (size_t i = 0; (text = cli_value_at(c, "shape", i)); i++)
        MR_TRY(parse_binding(&bindings[count++], c, text, true, err));
    *out = (mr_load_options){cli_value(c, "target"), bindings, count, &c->observer};
    return MR_OK;
}

mr_status cli_load_model(mr_loaded_model **out, cli *c, const char *ref, mr_accepts accepts,
                         mr_error *err)
{
    mr_load_options options;
    MR_TRY(cli_load_options(&options, c, err));
    return mr_workspace_load(out, &c->workspace, ref, accepts, &options, err);
}

mr_status cli_refs(mr_strings *out, cli *c, mr_error *err)
{
    const mr_strings operands = {c->operands, (size_t)c->operand_count};
    return mr_workspace_refs(out, &c->arena, &c->workspace, operands, err);
}
