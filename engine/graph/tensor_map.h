/* A bundle is an ordered set of named arrays: the inputs or outputs of a run. */
#ifndef MR_ENGINE_GRAPH_TENSOR_MAP_H
#define MR_ENGINE_GRAPH_TENSOR_MAP_H

#include "engine/graph/array.h"

typedef struct mr_bundle_item {
    const char *name;
    mr_array array;
} mr_bundle_item;

/* A zeroed bundle is empty. A name may repeat, as a graph's outputs may. */
typedef struct mr_bundle {
    mr_bundle_item *items;
    size_t count;
    mr_arena arena;
} mr_bundle;

/* Copies the name and takes over `*array`, which is freed if the call fails. */
mr_status mr_bundle_add(mr_bundle *bundle, const char *name, mr_array *array, mr_error *err);

/* Adds a deep copy of `array`. */
mr_status mr_bundle_add_copy(mr_bundle *bundle, const char *name, const mr_array *array,
                             mr_error *err);

/* The first array of that name, or NULL. */
const mr_array *mr_bundle_find(const mr_bundle *bundle, const char *name);

void mr_bundle_free(mr_bundle *bundle);

#endif
