#include "api/extract.h"

#include <string.h>

#include "verify/rewrite/extract.h"

/* What the names in one list may be, and the values of those that are in it. */
typedef struct lookup {
    const char *option;
    const char *what;
    mr_map known;
    void **found;
    size_t count;
} lookup;

/* Names may hold commas themselves, so the longest run of pieces that is known is one name. */
static mr_status look_up(lookup *l, mr_strings list, mr_loaded_model *loaded, mr_error *err)
{
    for (size_t i = 0; i < list.count; i++) {
        for (const char *rest = list.items[i]; rest;) {
            char *name = mr_arena_string(&loaded->arena, rest);
            if (!name ||
                !mr_arena_grow(&loaded->arena, (void *)&l->found, l->count, sizeof(void *)))
                return mr_no_memory(err);
            while (!mr_map_get(&l->known, name) && strrchr(name, ','))
                *strrchr(name, ',') = '\0';
            if (!mr_map_get(&l->known, name))
                return mr_fail(err, MR_NOT_FOUND, "--%s: %s has no %s '%s'", l->option,
                               loaded->label, l->what, name);
            l->found[l->count++] = mr_map_get(&l->known, name);
            rest += strlen(name);
            rest = *rest ? rest + 1 + strspn(rest + 1, " ") : NULL;
        }
    }
    return MR_OK;
}

static mr_status find_tensors(const mr_tensor *const **out, size_t *count, const char *option,
                              mr_strings list, mr_loaded_model *loaded, mr_error *err)
{
    const mr_graph *graph = loaded->graph;
    lookup l = {.option = option, .what = "tensor"};
    for (int id = 0; id < graph->tensor_count; id++) {
        mr_tensor *tensor = graph->tensors[id];
        if ((tensor->block == graph->main || !mr_map_get(&l.known, tensor->name)) &&
            !mr_map_put(&l.known, &loaded->arena, tensor->name, tensor))
            return mr_no_memory(err);
    }
    MR_TRY(look_up(&l, list, loaded, err));
    const mr_tensor **tensors =
        (const mr_tensor **)mr_arena_alloc(&loaded->arena, l.count, sizeof(mr_tensor *));
    if (!tensors)
        return mr_no_memory(err);
    for (*count = 0; *count < l.count; ++*count)
        tensors[*count] = l.found[*count];
    *out = tensors;
    return MR_OK;
}

/* A name that several nodes have chooses them all. */
static mr_status find_nodes(const bool **out, mr_strings list, mr_loaded_model *loaded,
                            mr_error *err)
{
    const mr_block *main = loaded->graph->main;
    bool *chosen = mr_arena_alloc(&loaded->arena, (size_t)loaded->graph->node_count, sizeof(bool));
    if (!chosen)
        return mr_no_memory(err);
    lookup l = {.option = "nodes", .what = "node in its main graph named"};
    for (int i = 0; i < main->node_count; i++)
        if (!mr_map_put(&l.known, &loaded->arena, mr_node_label(main->nodes[i]),
                        &chosen[main->nodes[i]->position]))
            return mr_no_memory(err);
    MR_TRY(look_up(&l, list, loaded, err));
    for (size_t i = 0; i < l.count; i++)
        *(bool *)l.found[i] = true;
    for (int i = 0; i < main->node_count; i++)
        chosen[main->nodes[i]->position] =
            *(bool *)mr_map_get(&l.known, mr_node_label(main->nodes[i]));
    *out = chosen;
    return MR_OK;
}

mr_status mr_extract(mr_loaded_model **out, mr_loaded_model *loaded,
                     const mr_extract_options *options, mr_error *err)
{
    *out = NULL;
    mr_cut cut = {0};
    MR_TRY(find_tensors(&cut.from, &cut.from_count, "from", options->from, loaded, err));
    MR_TRY(find_tensors(&cut.to, &cut.to_count, "to", options->to, loaded, err));
    if (options->nodes.count > 0)
        MR_TRY(find_nodes(&cut.nodes, options->nodes, loaded, err));
    mr_version version;
    MR_TRY(mr_extract_model(&version, loaded, &cut, options->name, err));
    MR_TRY(mr_loaded_open(out, loaded->store, &version, &(mr_load_options){0}, err));
    return mr_loaded_analyse(*out, false, err);
}
