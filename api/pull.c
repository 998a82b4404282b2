#include "api/pull.h"

#include <string.h>

#include "verify/model/loaded.h"

static mr_status analyse(mr_store *store, const mr_version *version, mr_error *err)
{
    mr_loaded_model *loaded = NULL;
    MR_TRY(mr_loaded_open(&loaded, store, version, &(mr_load_options){0}, err));
    const mr_status status = mr_loaded_analyse(loaded, true, err);
    mr_loaded_close(loaded);
    return status;
}

static mr_status add_target(mr_store *store, const char *name, const char *definition,
                            mr_error *err)
{
    mr_target *target = NULL;
    bool replaced;
    MR_TRY(mr_target_parse(&target, definition, name, err));
    const mr_status status =
        strcmp(target->name, name) == 0
            ? mr_target_add(&replaced, store, target, err)
            : mr_fail(err, MR_DAMAGED, "the target %s is listed as %s", target->name, name);
    mr_target_free(target);
    return status;
}

mr_status mr_pull_and_analyse(mr_exchange *exchange, mr_error *err)
{
    exchange->hooks = (mr_pull_hooks){.analyse = analyse, .add_target = add_target};
    return mr_pull(exchange, err);
}
