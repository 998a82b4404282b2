#include "engine/graph/tensor_map.h"

#include <string.h>

mr_status mr_bundle_add(mr_bundle *bundle, const char *name, mr_array *array, mr_error *err)
{
    const char *copy = mr_arena_string(&bundle->arena, name);
    if (!copy ||
        !mr_arena_grow(&bundle->arena, &bundle->items, bundle->count, sizeof *bundle->items)) {
        mr_array_free(array);
        return mr_no_memory(err);
    }
    bundle->items[bundle->count++] = (mr_bundle_item){copy, *array};
    array->owned = false;
    return MR_OK;
}

mr_status mr_bundle_add_copy(mr_bundle *bundle, const char *name, const mr_array *array,
                             mr_error *err)
{
    mr_array copy;
    MR_TRY(mr_array_clone(&copy, array, err));
    return mr_bundle_add(bundle, name, &copy, err);
}

const mr_array *mr_bundle_find(const mr_bundle *bundle, const char *name)
{
    for (size_t i = 0; i < bundle->count; i++)
        if (strcmp(bundle->items[i].name, name) == 0)
            return &bundle->items[i].array;
    return NULL;
}

void mr_bundle_free(mr_bundle *bundle)
{
    for (size_t i = 0; i < bundle->count; i++)
        mr_array_free(&bundle->items[i].array);
    mr_arena_free(&bundle->arena);
    *bundle = (mr_bundle){0};
}
