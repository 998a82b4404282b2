/* From operands and options to the store and the models in it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/cli.h"

const char *cli_repo_path(const cli *c)
{
    const char *path = cli_value(c, "db");
    if (!path)
        path = getenv("MODELREPO_DB");
    return path && *path ? path : "models.db";
}

mr_status cli_repo(mr_repo **out, cli *c, mr_repo_mode mode, mr_error *err)
{
    if (!c->repo)
        MR_TRY(mr_repo_open(&c->repo, cli_repo_path(c), mode, err));
    *out = c->repo;
    return MR_OK;
}

mr_status cli_repo_if_present(mr_repo **out, cli *c, mr_error *err)
{
    *out = NULL;
    return mr_path_exists(cli_repo_path(c)) ? cli_repo(out, c, MR_REPO_EXISTING, err) : MR_OK;
}

mr_status cli_output_path(const char **path, const cli *c, mr_error *err)
{
    return cli_output_option(path, c, "output", err);
}

mr_status cli_output_option(const char **path, const cli *c, const char *option, mr_error *err)
{
    MR_TRY(cli_require(path, c, option, err));
    struct stat output;
    struct stat store;
    if (stat(*path, &output) == 0 && stat(cli_repo_path(c), &store) == 0 &&
        output.st_dev == store.st_dev && output.st_ino == store.st_ino)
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

mr_status cli_subject_options(mr_subject_options *out, cli *c, mr_error *err)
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
    *out = (mr_subject_options){cli_value(c, "target"), bindings, count, &c->observer};
    return MR_OK;
}

static mr_status open_file(mr_subject **out, cli *c, const char *path,
                           const mr_subject_options *options, mr_error *err)
{
    /* The store is needed only for a target that was added to it. */
    mr_repo *repo = NULL;
    if (options->target && !mr_path_exists(options->target))
        MR_TRY(cli_repo_if_present(&repo, c, err));
    return mr_subject_open_file(out, repo, path, options, err);
}

mr_status cli_subject(mr_subject **out, cli *c, const char *ref, cli_accepts accepts, mr_error *err)
{
    mr_subject_options options;
    MR_TRY(cli_subject_options(&options, c, err));

    /* A bare word is a model's name first, as a test folder is named like the model from it. */
    const bool exists = mr_path_exists(ref);
    const bool reads_as_path = strpbrk(ref, "./") != NULL;
    const bool takes_file = accepts == CLI_STORED_OR_FILE;
    const bool has_store = mr_path_exists(cli_repo_path(c));
    if (takes_file &&
        (has_store ? reads_as_path && exists && !mr_path_is_folder(ref) : reads_as_path || exists))
        return open_file(out, c, ref, &options, err);

    mr_repo *repo = NULL;
    mr_version version;
    MR_TRY(cli_repo(&repo, c, MR_REPO_EXISTING, err));
    const mr_status status = mr_version_find(&version, repo, ref, err);
    if (status == MR_OK)
        return mr_subject_open(out, repo, &version, &options, err);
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
    mr_repo *repo = NULL;
    mr_version *versions = NULL;
    MR_TRY(cli_repo(&repo, c, MR_REPO_EXISTING, err));
    MR_TRY(mr_version_list_latest(&versions, count, &c->arena, repo, err));
    if (*count == 0)
        return mr_fail(err, MR_NOT_FOUND, "%s holds no models; see 'modelrepo import --help'",
                       cli_repo_path(c));
    *refs = mr_arena_alloc(&c->arena, *count, sizeof **refs);
    if (!*refs)
        return mr_no_memory(err);
    for (size_t i = 0; i < *count; i++)
        (*refs)[i] = versions[i].label;
    return MR_OK;
}
