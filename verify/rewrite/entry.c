#include "verify/rewrite/entry.h"

#include <stdlib.h>
#include <string.h>

#include "verify/rewrite/clone.h"

static mr_status clone_unless_entry(mr_cloner *cloner, mr_block *block, const mr_node *node,
                                    mr_error *err)
{
    return mr_node_is_entry(node) ? MR_OK : mr_clone_node(cloner, block, node, err);
}

static bool concerns(const mr_binding *binding, const mr_block *entry)
{
    for (int i = 0; binding->is_shape && i < entry->input_count; i++)
        if (strcmp(entry->inputs[i]->name, binding->name) == 0)
            return true;
    return !binding->is_shape;
}

static mr_status clone_entry(mr_cloner *cloner, const mr_block *entry, mr_error *err)
{
    const mr_graph *graph = cloner->from;
    mr_block *main = cloner->blocks[entry->id] = cloner->to->main;
    main->name = entry->name;
    main->span = entry->span;
    for (int i = 0; i < graph->binding_count; i++)
        if (concerns(&graph->bindings[i], entry) && !mr_graph_bind(cloner->to, &graph->bindings[i]))
            return mr_no_memory(err);
    cloner->visit = clone_unless_entry;
    MR_TRY(mr_clone_block(cloner, main, entry, err));
    return mr_cloner_finish(cloner, err);
}

mr_status mr_entry_graph(mr_graph **out, const mr_graph *graph, const mr_block *entry,
                         mr_error *err)
{
    bool *wanted = calloc((size_t)graph->tensor_count + 1, sizeof *wanted);
    if (!wanted)
        return mr_no_memory(err);
    for (int id = 0; id < graph->tensor_count; id++)
        wanted[id] = mr_block_entry(graph->tensors[id]->block) == entry;
    mr_cloner cloner;
    mr_status status = mr_cloner_open(&cloner, graph, wanted, err);
    if (status == MR_OK)
        status = clone_entry(&cloner, entry, err);
    free(wanted);
    return mr_cloner_close(out, &cloner, status);
}

static mr_status refuse_name(const mr_loaded_model *loaded, const char *name, mr_error *err)
{
    const mr_graph *graph = loaded->graph;
    mr_text names = {0};
    for (const mr_block *entry = graph->main; entry; entry = mr_entry_next(graph, entry))
        mr_text_format(&names, "%s'%s'", names.size ? ", " : "", entry->name ? entry->name : "");
    mr_error_set(err, "%s has no signature '%s', only %s", loaded->label, name,
                 mr_text_string(&names));
    mr_text_free(&names);
    return MR_NOT_FOUND;
}

mr_status mr_loaded_choose_entry(mr_loaded_model *loaded, const char *name, mr_error *err)
{
    if (loaded->whole) {
        mr_graph_free(loaded->graph);
        loaded->graph = loaded->whole;
        loaded->whole = NULL;
        loaded->signature = NULL;
    }
    const mr_block *entry = loaded->graph->main;
    while (name && entry && !(entry->name && strcmp(entry->name, name) == 0))
        entry = mr_entry_next(loaded->graph, entry);
    if (!entry)
        return refuse_name(loaded, name, err);
    if (!entry->owner)
        return MR_OK;
    mr_graph *chosen = NULL;
    MR_TRY(mr_entry_graph(&chosen, loaded->graph, entry, err));
    loaded->whole = loaded->graph;
    loaded->graph = chosen;
    loaded->signature = entry->name;
    return MR_OK;
}
