/* Setting, moving and deleting tags. */
#include "repo/tag.h"

#include <string.h>

#include "gen/sql.h"
#include "repo/handle.h"

static mr_status check_destination(mr_store *store, const char *tag, int64_t model_id,
                                   const mr_version *to, mr_error *err)
{
    mr_version still_there;
    MR_TRY(mr_version_get(&still_there, store, to->id, err));
    if (to->model_id != model_id)
        return mr_fail(err, MR_INVALID, "%s cannot point at %s, a version of another model", tag,
                       to->label);
    int64_t taken = 0;
    MR_TRY(mr_db_int(&taken, store, "SELECT 1 FROM model WHERE name = ?1", MR_ARGS(mr_string(tag)),
                     err));
    return taken ? mr_fail(err, MR_INVALID, "'%s' names a model already", tag) : MR_OK;
}

/* `name` is the part of `tag` after the '@'. */
static mr_status move(int64_t *from, mr_store *store, const char *tag, const char *name,
                      const mr_version *to, mr_error *err)
{
    const mr_arg model = {.type = SQLITE_TEXT, .bytes = tag, .size = (size_t)(name - 1 - tag)};
    int64_t model_id = 0;
    MR_TRY(
        mr_db_int(&model_id, store, "SELECT id FROM model WHERE name = ?1", MR_ARGS(model), err));
    MR_TRY(mr_db_int(from, store, "SELECT number FROM tag WHERE model_id = ?1 AND name = ?2",
                     MR_ARGS(mr_int(model_id), mr_string(name)), err));
    if (to)
        MR_TRY(check_destination(store, tag, model_id, to, err));
    else if (*from == 0)
        return mr_fail(err, MR_NOT_FOUND, "there is no tag %s", tag);
    if (to && to->number == *from)
        return MR_OK;
    return mr_db_run(store, mr_sql_store_move_tag,
                     MR_ARGS(mr_int(model_id), mr_string(name), mr_int(*from),
                             to ? mr_int(to->number) : mr_null(),
                             mr_string(to ? to->digest : NULL)),
                     err);
}

mr_status mr_tag_move(int64_t *from, mr_store *store, const char *tag, const mr_version *to,
                      mr_error *err)
{
    const char *mark = strrchr(tag, '@');
    if (!mark || strchr(mark, ':'))
        return mr_fail(err, MR_INVALID,
                       "'%s' is not NAME@TAG, such as resnet@stable; a tag has no ':'", tag);
    MR_TRY(mr_name_check(mark + 1, "tag", err));
    *from = 0;
    MR_TRY(mr_store_begin(store, err));
    return mr_store_end(store, move(from, store, tag, mark + 1, to, err), err);
}
