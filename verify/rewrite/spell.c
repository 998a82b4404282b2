/* Choosing how to spell copies. A target says which operator copies, but its own rules may make
 * that operator a view, so the spelled graph is analysed like any other and the next spelling is
 * tried while hazards remain. */
#include "verify/rewrite/spell.h"

#include <string.h>

#include "verify/rewrite/spell_onnx.h"

typedef struct spelled {
    mr_graph *graph;
    mr_hazard *hazards;
    size_t hazard_count;
} spelled;

bool mr_graph_has_copies(const mr_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        if (mr_node_is_copy(graph->nodes[i]))
            return true;
    return false;
}

static mr_spelling own_spelling(const mr_target *target)
{
    if (strcmp(target->copy, "Concat") == 0)
        return MR_SPELL_CONCAT;
    return strcmp(target->copy, "Identity") == 0 ? MR_SPELL_IDENTITY : MR_SPELL_SLICE;
}

static bool may_share(const mr_target *target, const char *op)
{
    for (size_t r = 0; r < target->rule_count; r++) {
        const mr_rule *rule = &target->rules[r];
        const bool shares = rule->effect != MR_RULE_NONE && rule->effect != MR_RULE_COPY;
        for (size_t i = 0; shares && i < rule->op_count; i++)
            if (strcmp(rule->ops[i], op) == 0 || strcmp(rule->ops[i], "*") == 0)
                return true;
    }
    return false;
}

/* The caller frees out->graph even on failure. */
static mr_status try_spelling(spelled *out, mr_arena *arena, const mr_graph *graph,
                              const mr_target *target, mr_spelling spelling, mr_error *err)
{
    int *stands_for = NULL;
    const mr_spell_options options = {
        .spelling = spelling,
        .ranks = spelling == own_spelling(target) ? target->copy_ranks : 0,
        .expand_copies = !may_share(target, "Expand") && !may_share(target, "Tile")};
    MR_TRY(mr_spell_onnx(&out->graph, &stands_for, arena, graph, &options, err));

    mr_analysis analysis;
    MR_TRY(mr_analyse_apart(&analysis, out->graph, target, "spelled", 1, err));
    const mr_status status =
        mr_analysis_hazards(&out->hazards, &out->hazard_count, arena, &analysis, err);
    mr_repo_close(analysis.repo);
    for (size_t i = 0; status == MR_OK && i < out->hazard_count; i++)
        out->hazards[i].position = stands_for[out->hazards[i].position];
    return status;
}

/* The caller frees best->graph even on failure. */
static mr_status choose(spelled *best, mr_arena *arena, const mr_graph *graph,
                        const mr_target *target, mr_error *err)
{
    if (strcmp(graph->format, "onnx") != 0)
        return mr_fail(err, MR_UNSUPPORTED, "a copy cannot be written in the format '%s'",
                       graph->format);
    const mr_spelling own = own_spelling(target);
    MR_TRY(try_spelling(best, arena, graph, target, own, err));

    /* A runtime that limits its own copy to some ranks is not trusted with another's. */
    const mr_spelling first = target->copy_ranks ? MR_SPELL_IDENTITY : MR_SPELL_SLICE;
    for (mr_spelling next = first; best->hazard_count && next <= MR_SPELL_HANDOVER; next++) {
        if (next == own)
            continue;
        spelled other = {0};
        const mr_status status = try_spelling(&other, arena, graph, target, next, err);
        const bool better = status == MR_OK && other.hazard_count < best->hazard_count;
        mr_graph_free(better ? best->graph : other.graph);
        MR_TRY(status);
        if (better)
            *best = other;
    }
    return MR_OK;
}

mr_status mr_spell(mr_graph **out, const mr_graph *graph, const mr_target *target, mr_error *err)
{
    mr_arena arena = {0};
    spelled best = {0};
    int *stands_for = NULL;
    const mr_status status =
        mr_graph_has_copies(graph)
            ? choose(&best, &arena, graph, target, err)
            : mr_spell_onnx(&best.graph, &stands_for, &arena, graph, &(mr_spell_options){0}, err);
    mr_arena_free(&arena);
    if (status == MR_OK)
        *out = best.graph;
    else
        mr_graph_free(best.graph);
    return status;
}

mr_status mr_spell_hazards(mr_hazard **out, size_t *count, mr_arena *arena, const mr_graph *graph,
                           const mr_target *target, mr_error *err)
{
    spelled best = {0};
    const mr_status status = choose(&best, arena, graph, target, err);
    mr_graph_free(best.graph);
    *out = best.hazards;
    *count = best.hazard_count;
    return status;
}
