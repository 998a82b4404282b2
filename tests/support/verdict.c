#include "tests/support/verdict.h"

#include <stdlib.h>
#include <string.h>

#include "engine/infer/infer.h"
#include "verify/hazards/analysis.h"

static mr_target *open_target(const char *text)
{
    mr_target *target = NULL;
    char *json = strdup(text);
    assert_non_null(json);
    for (char *quote = strchr(json, '`'); quote; quote = strchr(quote, '`'))
        *quote = '"';
    assert_ok(json[0] == '{' ? mr_target_parse(&target, json, "test", &test_error)
                             : mr_target_open(&target, NULL, json, &test_error));
    free(json);
    return target;
}

static const char *describe(const char *target_text, const char *graph_text, bool evidence)
{
    static mr_text verdict;
    mr_target *target = open_target(target_text);
    mr_graph *graph = test_graph("%s", graph_text);
    mr_analysis analysis;
    mr_arena arena = {0};
    mr_hazard *hazards = NULL;
    size_t count = 0;
    assert_ok(mr_graph_infer(graph, &test_error));
    assert_ok(mr_analyse_apart(&analysis, graph, target, "test", 1, &test_error));
    assert_ok(mr_analysis_hazards(&hazards, &count, &arena, &analysis, &test_error));

    mr_text_clear(&verdict);
    for (const mr_hazard *h = hazards; count > 0; h++, count--) {
        mr_text_format(&verdict, "%s%s %s%s", verdict.size ? ", " : "", h->kind,
                       mr_node_label(graph->nodes[h->position]), h->certain ? "" : "?");
        if (evidence)
            mr_text_format(
                &verdict, " %s %s", graph->tensors[h->victim_id]->name,
                h->reader_position < 0 ? "-" : mr_node_label(graph->nodes[h->reader_position]));
    }
    mr_arena_free(&arena);
    mr_store_close(analysis.store);
    mr_graph_free(graph);
    mr_target_free(target);
    return mr_text_string(&verdict);
}

const char *test_verdict(const char *target, const char *graph)
{
    return describe(target, graph, false);
}

const char *test_evidence(const char *target, const char *graph)
{
    return describe(target, graph, true);
}
