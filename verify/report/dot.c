/* Nodes are identified by number, so names stand only in labels. */
#include "verify/report/dot.h"

#include <string.h>

#include "base/markup.h"
#include "verify/report/caption.h"

/* In a label, Graphviz gives a meaning to backslashes and to HTML's entities. */
static void add_name(mr_text *out, const char *name)
{
    const mr_caption caption = mr_caption_of(name, MR_CAPTION_MAX_COLUMNS);
    mr_text printable = {0};
    mr_markup_add_printable(&printable, caption.text, strlen(caption.text));
    for (const char *at = mr_text_string(&printable); *at; at++) {
        if (*at == '"' || *at == '\\')
            mr_text_add(out, "\\");
        mr_text_append(out, at, 1);
        if (*at == '&')
            mr_text_add(out, "amp;");
    }
    out->failed |= printable.failed;
    mr_text_free(&printable);
}

static void add_label(mr_text *out, const char *first, const char *second)
{
    mr_text_add(out, "label=\"");
    add_name(out, first);
    if (second) {
        mr_text_add(out, "\\n");
        add_name(out, second);
    }
    mr_text_add(out, "\"");
}

/* Leads from where `tensor` comes from to the node `prefix` and `number`. */
static void add_edge(mr_text *out, const mr_tensor *tensor, const char *prefix, int number)
{
    if (!tensor->producer) {
        mr_text_format(out, "  t%d -> %s%d;\n", tensor->id, prefix, number);
        return;
    }
    mr_text_format(out, "  n%d -> %s%d [", tensor->producer->position, prefix, number);
    add_label(out, tensor->name, mr_array_label(&tensor->value).text);
    mr_text_add(out, "];\n");
}

static void open_cluster(mr_text *out, const mr_block *block)
{
    mr_text_format(out, "subgraph cluster_%d { ", block->id);
    const char *role = "body";
    for (int i = 0; i < block->owner->attr_count; i++)
        if (block->owner->attrs[i].block == block)
            role = block->owner->attrs[i].name;
    add_label(out, mr_node_label(block->owner), role);
    mr_text_add(out, "; color=gray;\n");
}

/* Names the nodes and inputs of a block, and of those within it, so that they join its cluster. */
static void add_members(mr_text *out, const mr_block *block) // NOLINT(misc-no-recursion)
{
    for (int i = 0; i < block->input_count; i++)
        mr_text_format(out, "  t%d;\n", block->inputs[i]->id);
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        mr_text_format(out, "  n%d [", node->position);
        add_label(out, mr_node_label(node), node->op);
        mr_text_add(out, "];\n");
        for (int k = 0; k < node->attr_count; k++) {
            if (node->attrs[k].type != MR_ATTR_BLOCK)
                continue;
            open_cluster(out, node->attrs[k].block);
            add_members(out, node->attrs[k].block);
            mr_text_add(out, "}\n");
        }
    }
}

static void add_sources(mr_text *out, const mr_graph *graph)
{
    for (int id = 0; id < graph->tensor_count; id++) {
        const mr_tensor *tensor = graph->tensors[id];
        if (tensor->producer)
            continue;
        mr_text_format(out, "  t%d [%s, ", id,
                       tensor->role == MR_ROLE_CONSTANT ? "shape=plaintext, style=solid"
                                                        : "shape=ellipse");
        add_label(out, tensor->name, mr_array_label(&tensor->value).text);
        mr_text_add(out, "];\n");
    }
}

/* A body's outputs lead to the node that owns it. */
static void add_outputs(mr_text *out, const mr_block *block)
{
    for (int i = 0; i < block->output_count; i++) {
        if (block->owner) {
            add_edge(out, block->outputs[i], "n", block->owner->position);
            continue;
        }
        mr_text_format(out, "  o%d [shape=ellipse, ", i);
        add_label(out, block->outputs[i]->name, NULL);
        mr_text_add(out, "];\n");
        add_edge(out, block->outputs[i], "o", i);
    }
}

/* The node or, for an input that a plan misplaces, the tensor. */
static void open_writer(mr_text *out, const mr_hazard *hazard)
{
    const bool is_node = hazard->position >= 0;
    mr_text_format(out, "  %c%d [fillcolor=\"#fbdcd7\", xlabel=\"", is_node ? 'n' : 't',
                   is_node ? hazard->position : hazard->tensor_id);
}

/* Writers come last, so that a node which is both shows as a writer. */
static void mark_hazards(mr_text *out, const mr_hazard *hazards, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (hazards[i].reader_position >= 0)
            mr_text_format(out, "  n%d [fillcolor=\"#dbe9fb\"];\n", hazards[i].reader_position);
    for (size_t i = 0; i < count; i++) {
        open_writer(out, &hazards[i]);
        add_name(out, hazards[i].kind);
        while (i + 1 < count && hazards[i].position >= 0 &&
               hazards[i + 1].position == hazards[i].position) {
            mr_text_add(out, "\\n");
            add_name(out, hazards[++i].kind);
        }
        mr_text_add(out, "\"];\n");
    }
}

mr_status mr_dot_write(mr_text *out, const mr_loaded_model *loaded, mr_error *err)
{
    const mr_graph *graph = loaded->graph;
    mr_text_add(out, "digraph model {\n  ");
    add_label(out, loaded->label, NULL);
    mr_text_add(out, "; labelloc=t; fontname=Helvetica;\n"
                     "  node [shape=box, style=\"rounded,filled\", fillcolor=\"#f4f5f7\", "
                     "fontname=Helvetica, fontsize=11];\n"
                     "  edge [fontname=Helvetica, fontsize=9, color=gray40];\n");
    add_members(out, graph->main);
    add_sources(out, graph);
    for (int position = 0; position < graph->node_count; position++) {
        const mr_node *node = graph->nodes[position];
        for (int slot = 0; slot < node->input_count; slot++)
            if (node->inputs[slot])
                add_edge(out, node->inputs[slot], "n", position);
    }
    for (int id = 0; id < graph->block_count; id++)
        add_outputs(out, graph->blocks[id]);
    mark_hazards(out, loaded->hazards, loaded->hazard_count);
    mr_text_add(out, "}\n");
    return mr_text_status(out, err);
}
