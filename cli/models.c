/* From operands and options to the store and the models in it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "api/open.h"
#include "base/file.h"
#include "cli/cli.h"

const char *cli_store_path(const cli *c)
{
    const char *path = cli_value(c, "db");
    if (!path)
        path = getenv("MODELREPO_DB");
    return path && *path ? path : "models.db";
}

mr_status cli_store(mr_store **out, cli *c, bool create, mr_error *err)
{
    if (!c->store)
        MR_TRY(mr_store_open_observed(&c->store, cli_store_path(c), create, &c->observer, err));
    *out = c->store;
    return MR_OK;
}

mr_status cli_store_if_present(mr_store **out, cli *c, mr_error *err)
{
    *out = NULL;
    return mr_path_exists(cli_store_path(c)) ? cli_store(out, c, false, err) : MR_OK;
}

mr_status cli_output_path(const char **path, const cli *c, mr_error *err)
{
    return cli_output_option(path, c, "output", err);
}

mr_status cli_output_option(const char **path, const cli *c, const char *option, mr_error *err)
{
    MR_TRY(cli_require(path, c, option, err));
    struct stat output;
    struct stat file;
    if (stat(*path, &output) == 0 && stat(cli_store_path(c), &file) == 0 &&
        output.st_dev == file.st_dev && output.st_ino == file.st_ino)
        return mr_fail(err, MR_INVALID, "%s is the store itself; choose another output", *path);
    return MR_OK;
}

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

static mr_status open_file(mr_loaded_model **out, cli *c, const char *path,
                           const mr_load_options *options, mr_error *err)
{
    /* The store is needed only for a target that was added to it. */
    mr_store *store = NULL;
    if (options->target && !mr_path_exists(options->target))
        MR_TRY(cli_store_if_present(&store, c, err));
    return mr_loaded_open_file(out, store, path, options, err);
}

mr_status cli_load_model(mr_loaded_model **out, cli *c, const char *ref, cli_accepts accepts,
                         mr_error *err)
{
    mr_load_options options;
    MR_TRY(cli_load_options(&options, c, err));

    /* A bare word is a model's name first, as a test folder is named like the model from it. */
    const bool exists = mr_path_exists(ref);
    const bool reads_as_path = strpbrk(ref, "./") != NULL;
    const bool takes_file = accepts == CLI_STORED_OR_FILE;
    const bool has_store = mr_path_exists(cli_store_path(c));
    if (takes_file &&
        (has_store ? reads_as_path && exists && !mr_path_is_folder(ref) : reads_as_path || exists))
        return open_file(out, c, ref, &options, err);

    mr_store *store = NULL;
    mr_version version;
    MR_TRY(cli_store(&store, c, false, err));
    const mr_status status = mr_version_find(&version, store, ref, err);
    if (status == MR_OK)
        return mr_loaded_open(out, store, &version, &options, err);
    if (!exists || (status != MR_NOT_FOUND && status != MR_INVALID))
        return status;
    if (takes_file)
        return open_file(out, c, ref, &options, err);
    return mr_fail(err, status, "%s works on stored models, but '%s' is a file; import it first",
                   c->command->name, ref);
}

mr_status cli_refs(const char ***refs, size_t *count, cli *c, mr_error *err)
{
    *refs = c->operands;
    *count = (size_t)c->operand_count;
    if (*count > 0)
        return MR_OK;
    mr_store *store = NULL;
    mr_version *versions = NULL;
    MR_TRY(cli_store(&store, c, false, err));
    MR_TRY(mr_version_list_latest(&versions, count, &c->arena, store, err));
    if (*count == 0)
        return mr_fail(err, MR_NOT_FOUND, "%s holds no models; see 'modelrepo import --help'",
                       cli_store_path(c));
    *refs = mr_arena_alloc(&c->arena, *count, sizeof **refs);
    if (!*refs)
        return mr_no_memory(err);
    for (size_t i = 0; i < *count; i++)
        (*refs)[i] = versions[i].label;
    return MR_OK;
}
