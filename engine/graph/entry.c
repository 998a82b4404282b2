#include "engine/graph/entry.h"

#include <string.h>

mr_block *mr_graph_add_entry(mr_graph *graph, const char *name)
{
    mr_node *node = mr_graph_add_node(graph, graph->main, "Entry", 0, 0);
    mr_block *body = node ? mr_graph_add_block(graph, node, "body") : NULL;
    if (!body)
        return NULL;
    node->domain = MR_DOMAIN;
    node->added = true;
    node->name = body->name = mr_arena_string(&graph->arena, name);
    return body->name ? body : NULL;
}

/* A file may give an operator of its own any name, but not make it an added one. */
bool mr_node_is_entry(const mr_node *node)
{
    return node->added && strcmp(node->domain, MR_DOMAIN) == 0 && strcmp(node->op, "Entry") == 0 &&
           mr_node_block(node, "body");
}

bool mr_block_is_entry(const mr_block *block)
{
    return !block->owner || mr_node_is_entry(block->owner);
}

const mr_block *mr_block_entry(const mr_block *block)
{
    while (!mr_block_is_entry(block))
        block = block->owner->block;
    return block;
}

const mr_block *mr_entry_next(const mr_graph *graph, const mr_block *entry)
{
    for (int i = entry->owner ? entry->owner->last_position + 1 : 0; i < graph->node_count; i++)
        if (mr_node_is_entry(graph->nodes[i]))
            return mr_node_block(graph->nodes[i], "body");
    return NULL;
}
