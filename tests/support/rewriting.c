/* What the tests of rewrites and plans share. */
#include "tests/support/rewriting.h"

#include <stdio.h>
#include <string.h>

#include "engine/infer/infer.h"
#include "verify/rewrite/commit.h"

mr_target *rewriting_target(const char *name_or_keys)
{
    mr_target *target = NULL;
    if (!strchr(name_or_keys, ':')) {
        assert_ok(mr_target_open(&target, NULL, name_or_keys, &test_error));
        return target;
    }
    char json[1024];
    snprintf(json, sizeof json, "{'name': 'test', %s}", name_or_keys);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    assert_ok(mr_target_parse(&target, json, "test", &test_error));
    return target;
}

mr_graph *rewriting_graph(const char *text)
{
    mr_graph *graph = test_graph("%s", text);
    assert_ok(mr_graph_infer(graph, &test_error));
    return graph;
}

size_t rewriting_hazards(const mr_graph *graph, const mr_target *target)
{
    mr_arena arena = {0};
    mr_analysis analysis;
    mr_hazard *hazards = NULL;
    size_t count = 0;
    assert_ok(mr_analyse_apart(&analysis, graph, target, "test", 1, &test_error));
    assert_ok(mr_analysis_hazards(&hazards, &count, &arena, &analysis, &test_error));
    mr_store_close(analysis.store);
    mr_arena_free(&arena);
    return count;
}

static void add_names(mr_text *text, mr_tensor *const *tensors, int count)
{
    for (int i = 0; i < count; i++)
        mr_text_format(text, "%s%s", i ? "," : "", tensors[i] ? tensors[i]->name : "_");
}

static void add_block(mr_text *text, const mr_block *block)
{
    for (int i = 0; i < block->node_count; i++) {
        const mr_node *node = block->nodes[i];
        add_names(text, node->outputs, node->output_count);
        mr_text_format(text, "=%s(", node->op);
        add_names(text, node->inputs, node->input_count);
        mr_text_add(text, ")");
        for (int a = 0; a < node->attr_count; a++) {
            if (node->attrs[a].type != MR_ATTR_BLOCK)
                continue;
            mr_text_add(text, "{");
            add_block(text, node->attrs[a].block);
            mr_text_add(text, "}");
        }
        mr_text_add(text, "; ");
    }
    mr_text_add(text, "return ");
    add_names(text, block->outputs, block->output_count);
}

const char *rewriting_outline(const mr_graph *graph)
{
    static mr_text text;
    mr_text_clear(&text);
    add_block(&text, graph->main);
    return mr_text_string(&text);
}

void assert_same_under(const mr_graph *original, const mr_graph *rewritten, const mr_target *target)
{
    mr_arena arena = {0};
    mr_analysis analysis;
    mr_effect *effects = NULL;
    const char *unproved = NULL;
    const mr_loaded_model loaded = {
        .label = "test", .graph = (mr_graph *)original, .target = (mr_target *)target};
    assert_ok(mr_analyse_apart(&analysis, rewritten, target, "test", 1, &test_error));
    assert_ok(mr_analysis_effects(&effects, &arena, &analysis, rewritten, &test_error));
    assert_ok(mr_prove_same(&unproved, &arena, &loaded, rewritten, effects, &test_error));
    if (unproved)
        fail_msg("not compared: %s", unproved);
    mr_store_close(analysis.store);
    mr_arena_free(&arena);
}
